//! A few points that many rows are measured against, in f64 tiles.
//!
//! Long Euclidean rows go through dot products about an origin amid the points, which is twice as fast.
//! A distance that has cancelled more than five bits that way is worked out by direct differences.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;
use smallvec::SmallVec;

use super::powers::minkowski;
use super::step::{Product, Step, with_step};
use super::tile::{self, Line, crossed, lanes_of, with_tile_height};
use super::{Cloud, Metric, NARROW, Norm, OCTET, Octet, Row, exact};
use crate::base::Points;
use crate::base::math::sum_of_products;
use crate::base::simd::{inlined, with_simd};

const LEAST_REMAINDER: f64 = 1.0 / 32.0;
/// The rows that are copied together, and share the reading of the points.
const MOST_AT_ONCE: usize = 64;

/// For dot products: the origin that the lines are about, and their squared lengths.
type Products = (Vec<f64>, Vec<f64>);

pub struct Targets {
    metric: Metric,
    /// As the metric places them.
    points: Points,
    /// Eight points side by side, a line for each coordinate.
    lines: Vec<Line<[f64; OCTET]>>,
    products: Option<Products>,
    /// The zero points under cosine.
    blanks: Vec<usize>,
}

impl Targets {
    /// There must be a point.
    pub fn new(points: Points, metric: Metric) -> Self {
        let (count, width) = (points.len(), points.width());
        let mut lines = vec![Line([0.0; OCTET]); count.div_ceil(OCTET) * width];
        let mut products = (metric.norm() == Norm::Squares && width > NARROW).then(|| {
            let [a, b, c] = [0, count / 2, count - 1].map(|at| &points[at]);
            let middle = |axis: usize| c[axis].clamp(a[axis].min(b[axis]), a[axis].max(b[axis]));
            (Vec::from_iter((0..width).map(middle)), vec![0.0; count.next_multiple_of(OCTET)])
        });
        let mut moved = vec![0.0; width];
        for (index, point) in points.iter().enumerate() {
            moved.copy_from_slice(point);
            if let Some((origin, squares)) = &mut products {
                squares[index] = with_simd!(simd => subtract(simd, origin, &mut moved));
            }
            tile::set_lane(&mut lines[index / OCTET * width..], index, moved.iter().copied());
        }
        let is_blank =
            |&at: &usize| metric == Metric::Cosine && points[at].iter().all(|x| *x == 0.0);
        Self { metric, blanks: (0..count).filter(is_blank).collect(), points, lines, products }
    }

    pub fn metric(&self) -> Metric {
        self.metric
    }

    pub fn count(&self) -> usize {
        self.points.len()
    }

    /// The length of a row's distances, which are followed by meaningless ones up to a whole vector.
    pub fn stride(&self) -> usize {
        self.points.len().next_multiple_of(OCTET)
    }

    pub fn cycles_per_row(&self) -> usize {
        let per_vector = match self.metric {
            Metric::Minkowski(_) => 20 * self.points.width() + 60,
            Metric::Haversine | Metric::Geo => 200,
            _ if self.products.is_some() => self.points.width() / 2 + 12,
            _ => self.points.width() + 10,
        };
        self.stride() / OCTET * per_vector + 10
    }

    /// How many rows to ask for at once: few if their distances outweigh the points.
    pub fn batch(&self) -> usize {
        OCTET * (256 / self.stride()).max(self.points.width() / 16).clamp(1, MOST_AT_ONCE / OCTET)
    }

    /// Makes `out` the distances from one of `rows` after another. None depends on the other rows.
    pub fn fill(&self, cloud: &Cloud, rows: &[u32], out: &mut Vec<f64>) {
        out.resize(rows.len() * self.stride(), 0.0);
        if let Norm::Power(power) = self.metric.norm() {
            return with_simd!(simd => self.measure_powers(simd, power, cloud, rows, out));
        }
        // Points that stay in the cache need no sharing, and many long rows would push them out.
        let are_few = self.points.width() > 128 && self.lines.len() <= 8192;
        let at_once = if are_few { OCTET } else { MOST_AT_ONCE };
        for (rows, out) in rows.chunks(at_once).zip(out.chunks_mut(at_once * self.stride())) {
            with_simd!(simd => self.measure(simd, cloud, rows, out));
        }
        if self.metric == Metric::Cosine {
            for (&row, out) in rows.iter().zip(out.chunks_exact_mut(self.stride())) {
                self.blanks.iter().for_each(|&at| out[at] = 1.0);
                if cloud.row(row as usize).has_no_direction() {
                    out.fill(1.0);
                }
            }
        }
    }

    #[simd]
    fn measure_powers<S: Simd>(
        &self,
        simd: S,
        power: f64,
        cloud: &Cloud,
        rows: &[u32],
        out: &mut [f64],
    ) {
        let mut sizes = SmallVec::<[Octet; NARROW]>::from_elem(Octet::default(), cloud.width());
        for (&row, out) in rows.iter().zip(out.chunks_exact_mut(self.stride())) {
            let row = cloud.row(row as usize);
            for (panel, out) in self.lines.chunks_exact(sizes.len()).zip(out.as_chunks_mut().0) {
                for (axis, (size, line)) in sizes.iter_mut().zip(panel).enumerate() {
                    *size = (line.load(simd) - row.at(axis)).abs().into();
                }
                minkowski(simd, &mut sizes, power).store_array(out);
            }
        }
    }

    #[simd]
    fn measure<S: Simd>(&self, simd: S, cloud: &Cloud, rows: &[u32], out: &mut [f64]) {
        match self.metric.norm() {
            Norm::Squares if self.products.is_some() => {
                with_tile_height!(
                    S,
                    self.sum(simd, Product, (cloud, rows, self.products.as_ref()), out)
                )
            }
            norm => {
                with_step!(norm, step => with_tile_height!(S, self.sum(simd, step, (cloud, rows, None), out)))
            }
        }
        match self.metric {
            Metric::Cosine => out.iter_mut().for_each(|it| *it = Metric::Cosine.of_reduced(*it)),
            Metric::Haversine | Metric::Geo => {
                out.iter_mut().for_each(|it| *it = self.metric.of_reduced(*it))
            }
            _ => {}
        }
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "counted loops are sure to be unrolled")]
    fn sum<S: Simd, const HEIGHT: usize>(
        &self,
        simd: S,
        step: impl Step<S, f64x8<S>>,
        (cloud, rows, products): (&Cloud, &[u32], Option<&Products>),
        out: &mut [f64],
    ) {
        let (width, stride, takes_root) =
            (cloud.width(), self.stride(), self.metric == Metric::Euclidean);
        // Each row is followed by its squared length.
        let mut copies = SmallVec::<[f64; 128]>::from_elem(
            0.0,
            (width + 1) * rows.len().next_multiple_of(HEIGHT),
        );
        for (at, (&row, copy)) in rows.iter().zip(copies.chunks_exact_mut(width + 1)).enumerate() {
            cloud.prefetch(rows[(at + OCTET).min(rows.len() - 1)] as usize);
            cloud.row(row as usize).copy_to(&mut copy[..width]);
        }
        if let Some((origin, _)) = products {
            for copy in copies.chunks_exact_mut(width + 1) {
                copy[width] = subtract(simd, origin, &mut copy[..width]);
            }
        }
        let mut store = inlined!(|mut sum: f64x8<S>, at: usize, index: usize| {
            if let Some(out) =
                out.get_mut(at * stride + index * OCTET..).and_then(<[_]>::first_chunk_mut)
            {
                if let Some((_, others)) = products {
                    let both = f64x8::from_slice(simd, &others[index * OCTET..][..OCTET])
                        + copies[at * (width + 1) + width];
                    sum = sum.mul_add(-2.0, both);
                    let unsure = sum.simd_le(both * LEAST_REMAINDER).to_bitmask();
                    if unsure != 0 {
                        let row = cloud.row(rows[at] as usize);
                        sum = f64x8::load_array(
                            simd,
                            self.settle(row, index, unsure, sum.to_array()),
                        );
                    }
                }
                if takes_root { sum.sqrt() } else { sum }.store_array(out);
            }
        });
        let (zero, panels, take) =
            (f64x8::splat(simd, 0.0), stride / OCTET, inlined!(|a, b, sum| step.take(a, b, sum)));
        let mut index = 0;
        while index < panels {
            // Where registers allow, two panels share each coordinate that is loaded.
            let is_paired = HEIGHT == OCTET && index + 1 < panels;
            let lines = [index, index + usize::from(is_paired)];
            let lines = [
                &self.lines[lines[0] * width..][..width],
                &self.lines[lines[1] * width..][..width],
            ];
            let line = inlined!(|axis: usize, side: usize| f64x8::load_array_ref(
                simd,
                &lines[side][axis].0
            ));
            for first in (0..rows.len()).step_by(HEIGHT) {
                let mut own = [&[][..]; HEIGHT];
                for at in 0..HEIGHT {
                    own[at] = &copies[(first + at) * (width + 1)..][..width];
                }
                let coordinate =
                    inlined!(|axis: usize, at: usize| f64x8::splat(simd, own[at][axis]));
                if is_paired {
                    let sums: [[_; 2]; HEIGHT] = crossed(zero, width, (coordinate, line), take);
                    for at in 0..HEIGHT {
                        store(sums[at][0], first + at, index);
                        store(sums[at][1], first + at, index + 1);
                    }
                } else {
                    let sums: [[_; 1]; HEIGHT] = crossed(zero, width, (coordinate, line), take);
                    for at in 0..HEIGHT {
                        store(sums[at][0], first + at, index);
                    }
                }
            }
            index += 1 + usize::from(is_paired);
        }
    }

    #[cold]
    fn settle(
        &self,
        row: Row,
        panel: usize,
        unsure: u64,
        mut squares: [f64; OCTET],
    ) -> [f64; OCTET] {
        for lane in lanes_of(unsure).filter(|lane| panel * OCTET + lane < self.count()) {
            squares[lane] = exact::between(row, &self.points[panel * OCTET + lane]);
        }
        squares
    }
}

/// Moves a point to be about an origin, and returns its squared length there.
#[inline(always)]
fn subtract<S: Simd>(simd: S, origin: &[f64], point: &mut [f64]) -> f64 {
    point.iter_mut().zip(origin).for_each(|(value, origin)| *value -= origin);
    let (whole, rest) = point.as_chunks::<OCTET>();
    let twice = inlined!(|values| [f64x8::load_array_ref(simd, values); 2].into());
    sum_of_products(simd, whole.iter(), twice).reduce_sum()
        + rest.iter().map(|it| it * it).sum::<f64>()
}
