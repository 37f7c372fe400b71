//! Distances between panels of sixteen points, by direct differences, in any norm.
//!
//! Short rows sit in f64 lanes, whose sums are the distance itself. Long rows sit in float32 lanes,
//! which screen: a [`super::Band`] says what they prove.

use std::borrow::Borrow;

use fearless_simd::{SimdFloatElement, f32x16, f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::Norm;
use super::step::{Step, with_step};
use super::tile::{LANES, Line, Operands, crossed, lanes_of, tile, with_tile_height};
use crate::base::simd::{inlined, prefetch, with_simd};

/// Long rows are abandoned after any run of this many coordinates that shows all to be too far.
const RUN: usize = 32;

pub trait Lane: SimdFloatElement + Into<f64> + Send + Sync + 'static {
    type Vector<S: Simd>: SimdFloat<S, Element = Self>;
    /// The vectors that sixteen lanes take.
    const PARTS: usize = size_of::<Self>() / size_of::<f32>();

    fn from_f64(value: f64) -> Self;
}

impl Lane for f32 {
    type Vector<S: Simd> = f32x16<S>;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value as f32
    }
}

impl Lane for f64 {
    type Vector<S: Simd> = f64x8<S>;

    #[inline(always)]
    fn from_f64(value: f64) -> Self {
        value
    }
}

/// One coordinate of sixteen points. A panel is one of these for each coordinate.
pub type Axis<T> = Line<[T; LANES]>;
/// A bit for each lane.
pub type Mask = u16;

#[inline(always)]
pub fn first_lanes(count: usize) -> Mask {
    ((1u32 << count) - 1) as Mask
}

#[inline(always)]
pub fn lanes(mask: Mask) -> impl Iterator<Item = usize> {
    lanes_of(mask.into()).map(|lane| lane % LANES)
}

#[inline(always)]
pub fn lanes_where(test: impl Fn(usize) -> bool) -> Mask {
    (0..LANES).fold(0, |mask, lane| mask | if test(lane) { 1 << lane } else { 0 })
}

/// Those of some lanes that pass a test, which is not run on the others.
#[inline(always)]
pub fn lanes_among(mask: Mask, test: impl Fn(usize) -> bool) -> Mask {
    lanes(mask).fold(0, |passed, lane| passed | Mask::from(test(lane)) << lane)
}

#[inline(always)]
pub fn load<S: Simd, T: Lane>(simd: S, values: &[T; LANES], part: usize) -> T::Vector<S> {
    let len = LANES / T::PARTS;
    T::Vector::from_slice(simd, &values[part * len..][..len])
}

#[inline(always)]
pub fn widened<T: Lane>(values: &[T; LANES]) -> [f64; LANES] {
    let mut wide = [0.0; LANES];
    wide.iter_mut().zip(values).for_each(|(to, from)| *to = (*from).into());
    wide
}

/// The lanes in which `values` are not known to exceed `limits`.
#[inline(always)]
pub fn not_above<S: Simd, T: Lane>(simd: S, values: &[T; LANES], limits: &[T; LANES]) -> Mask {
    let mut above = 0;
    for part in 0..T::PARTS {
        let bits = load(simd, values, part).simd_gt(load(simd, limits, part)).to_bitmask();
        above |= bits << (part * LANES / T::PARTS);
    }
    !above as Mask
}

/// Some points of one panel, to be measured against others.
#[derive(Clone, Copy)]
pub struct Probe<'a, T> {
    pub panel: &'a [Axis<T>],
    pub lanes: Mask,
    /// For each point, the screened distance above which others are of no interest.
    pub limits: &'a [T; LANES],
}

/// For each point of a probe, the lanes within its limit, and the screened distances to those.
#[derive(Clone, Default)]
pub struct Readings<T> {
    pub hits: [Mask; LANES],
    pub distances: [[T; LANES]; LANES],
}

impl<T> Readings<T> {
    /// The points of the probe that have a hit among some lanes.
    #[inline(always)]
    pub fn points_with_hits(&self, among: Mask) -> Mask {
        lanes_where(|point| self.hits[point] & among != 0)
    }
}

/// The `hits` that are really within a limit: those below `inner`, and the others that pass a test.
#[inline(always)]
pub fn settle<T: Lane>(
    hits: Mask,
    distances: &[T; LANES],
    inner: T,
    is_within: impl Fn(usize) -> bool,
) -> Mask {
    let sure = lanes_where(|lane| distances[lane] < inner);
    hits & sure | lanes_among(hits & !sure, is_within)
}

/// The screened distance from each point of a panel to one point.
#[inline(always)]
pub fn distances_to_point<S: Simd, T: Lane>(
    simd: S,
    norm: Norm,
    panel: &[impl Borrow<[T; LANES]>],
    point: &[T],
) -> [T; LANES] {
    let (operands, zeros) = (
        ToPoint { panel, point: &point[..panel.len()] },
        [T::Vector::splat(simd, T::default()); 2],
    );
    let sums = with_step!(norm, step => tile(simd, step, zeros, panel.len(), operands));
    let mut out = [T::default(); LANES];
    for (out, sum) in out.chunks_exact_mut(LANES / T::PARTS).zip(sums) {
        sum.store_slice(out);
    }
    out
}

impl<T: Lane> Probe<'_, T> {
    /// `norm` is a screen. Points that are not in the probe get no hits.
    #[simd]
    pub fn measure<S: Simd>(&self, simd: S, norm: Norm, panel: &[Axis<T>], out: &mut Readings<T>) {
        out.hits = [0; LANES];
        with_step!(norm, step => {
            let measuring = Measuring { probe: self, step, panel: &panel[..self.panel.len()] };
            let has_room = T::PARTS == 1 && S::f32s::LEN == LANES;
            if has_room && self.panel.len() > RUN && self.lanes.count_ones() > 8 {
                measuring.run_all(simd, out);
            } else {
                with_tile_height!(S, measuring.run(simd, out));
            }
        });
    }

    /// The screened distance from each point to each of two boxes, given by opposite corners.
    #[inline(always)]
    pub fn distances_to_boxes<S: Simd>(
        &self,
        simd: S,
        norm: Norm,
        boxes: [(&[T], &[T]); 2],
    ) -> [[T; LANES]; 2] {
        let width = self.panel.len();
        let boxes = boxes.map(|(low, high)| (&low[..width], &high[..width]));
        let (operands, zeros) =
            (ToBoxes { panel: self.panel, boxes }, [T::Vector::splat(simd, T::default()); 4]);
        let sums = with_step!(norm, step => tile(simd, step, zeros, width, operands));
        let mut out = [[T::default(); LANES]; 2];
        for (out, sum) in out.as_flattened_mut().chunks_exact_mut(LANES / T::PARTS).zip(sums) {
            sum.store_slice(out);
        }
        out
    }
}

struct Measuring<'a, T, Take> {
    probe: &'a Probe<'a, T>,
    step: Take,
    panel: &'a [Axis<T>],
}

impl<T: Lane, Take> Measuring<'_, T, Take> {
    /// All sixteen points in one tile, which reads a long panel once and at half the pace.
    #[inline(always)]
    fn run_all<S: Simd>(&self, simd: S, out: &mut Readings<T>)
    where
        Take: Step<S, T::Vector<S>>,
    {
        let Probe { panel: points, lanes: open, limits } = *self.probe;
        let zero = T::Vector::splat(simd, T::default());
        let mut sums = [zero; LANES];
        for (panel, points) in self.panel.chunks(2 * RUN).zip(points.chunks(2 * RUN)) {
            let points = &points[..panel.len()];
            let lines = inlined!(|axis: usize, _| load(simd, &panel[axis].0, 0));
            let coordinates = inlined!(|axis: usize, at: usize| {
                if at == LANES - 1 {
                    prefetch(panel.as_ptr().wrapping_add(axis + 2 * RUN));
                }
                T::Vector::splat(simd, points[axis].0[at])
            });
            let step = inlined!(|a, b, sum| self.step.take(a, b, sum));
            let [more]: [[_; LANES]; 1] = crossed(zero, panel.len(), (lines, coordinates), step);
            let mut near = 0;
            for at in 0..LANES {
                sums[at] = self.step.join(sums[at], more[at]);
                out.hits[at] = if open >> at & 1 == 1 {
                    !sums[at].simd_gt(limits[at]).to_bitmask() as Mask
                } else {
                    0
                };
                near |= out.hits[at];
            }
            if near == 0 {
                return;
            }
        }
        sums.iter().zip(&mut out.distances).for_each(|(sum, out)| sum.store_slice(out));
    }

    #[inline(always)]
    fn run<S: Simd, const HEIGHT: usize>(&self, simd: S, out: &mut Readings<T>)
    where
        Take: Step<S, T::Vector<S>>,
    {
        let (Probe { panel: points, lanes: mut rest, limits }, len) =
            (*self.probe, LANES / T::PARTS);
        'tiles: while rest != 0 {
            // A tile that is not full repeats the first point.
            let (mut rows, spare) = ([0; HEIGHT], rest.trailing_zeros() as usize);
            for row in &mut rows[..HEIGHT / T::PARTS] {
                *row = if rest == 0 { spare } else { rest.trailing_zeros() as usize };
                rest &= rest.wrapping_sub(1);
            }
            let limit = |n: usize| limits[rows[n / T::PARTS] % LANES];
            let mut sums = [T::Vector::splat(simd, T::default()); HEIGHT];
            for (run, (panel, points)) in self.panel.chunks(RUN).zip(points.chunks(RUN)).enumerate()
            {
                if run > 0 {
                    let mut are_far = sums[0].simd_gt(limit(0));
                    (1..HEIGHT).for_each(|n| are_far &= sums[n].simd_gt(limit(n)));
                    if are_far.all_true() {
                        continue 'tiles;
                    }
                }
                let operands = ToPoints { panel, points: &points[..panel.len()], rows };
                sums = tile(simd, self.step, sums, panel.len(), operands);
            }
            let mut above = 0;
            for (n, sum) in sums.into_iter().enumerate() {
                let (row, part) = (rows[n / T::PARTS] % LANES, n % T::PARTS);
                sum.store_slice(&mut out.distances[row][part * len..][..len]);
                above |= sum.simd_gt(limit(n)).to_bitmask() << (part * len);
                if part + 1 == T::PARTS {
                    out.hits[row] = !std::mem::take(&mut above) as Mask;
                }
            }
        }
    }
}

struct ToPoints<'a, T, const HEIGHT: usize> {
    panel: &'a [Axis<T>],
    points: &'a [Axis<T>],
    rows: [usize; HEIGHT],
}

impl<S: Simd, T: Lane, const HEIGHT: usize> Operands<S, T::Vector<S>> for ToPoints<'_, T, HEIGHT> {
    #[inline(always)]
    fn get(&self, simd: S, axis: usize, n: usize) -> (T::Vector<S>, T::Vector<S>) {
        let coordinate = self.points[axis].0[self.rows[n / T::PARTS] % LANES];
        (load(simd, &self.panel[axis].0, n % T::PARTS), T::Vector::splat(simd, coordinate))
    }
}

struct ToPoint<'a, T, A> {
    panel: &'a [A],
    point: &'a [T],
}

impl<S: Simd, T: Lane, A: Borrow<[T; LANES]>> Operands<S, T::Vector<S>> for ToPoint<'_, T, A> {
    #[inline(always)]
    fn get(&self, simd: S, axis: usize, n: usize) -> (T::Vector<S>, T::Vector<S>) {
        (
            load(simd, self.panel[axis].borrow(), n % T::PARTS),
            T::Vector::splat(simd, self.point[axis]),
        )
    }
}

#[derive(Clone, Copy)]
struct ToBoxes<'a, T> {
    panel: &'a [Axis<T>],
    boxes: [(&'a [T], &'a [T]); 2],
}

impl<S: Simd, T: Lane> Operands<S, T::Vector<S>> for ToBoxes<'_, T> {
    #[inline(always)]
    fn get(&self, simd: S, axis: usize, n: usize) -> (T::Vector<S>, T::Vector<S>) {
        let (low, high) = self.boxes[n / T::PARTS % 2];
        let coordinates = load(simd, &self.panel[axis].0, n % T::PARTS);
        (coordinates, coordinates.max(low[axis]).min(high[axis]))
    }
}

/// The screened distance between two boxes. Long corners are padded to whole lines.
#[inline(always)]
pub fn between_boxes<T: Lane>(norm: Norm, a: (&[T], &[T]), b: (&[T], &[T])) -> f64 {
    if T::PARTS == 1 {
        return with_simd!(simd => between_long_boxes(simd, norm, a, b));
    }
    let corners = a.0.iter().zip(a.1).zip(b.0.iter().zip(b.1));
    norm.of(corners.map(|((&low, &high), (&other_low, &other_high))| {
        super::larger(super::larger((low - other_high).into(), (other_low - high).into()), 0.0)
    }))
}

#[simd]
fn between_long_boxes<S: Simd, T: Lane>(
    simd: S,
    norm: Norm,
    a: (&[T], &[T]),
    b: (&[T], &[T]),
) -> f64 {
    let zero = T::Vector::<S>::splat(simd, T::default());
    let (lines, mut sums) = ([a.0, a.1, b.0, b.1].map(|corner| corner.as_chunks().0), zero);
    with_step!(norm, step => for (line, _) in lines[0].iter().enumerate() {
        let at = |corner: usize| load(simd, &lines[corner][line], 0);
        sums = step.take((at(0) - at(3)).max(at(2) - at(1)).max(zero), zero, sums);
    });
    if norm == Norm::Largest { sums.reduce_max() } else { sums.reduce_sum() }.into()
}
