//! One point that answers for a packet of queries close around it.
//!
//! By the triangle inequality, what is well within the queries' radii of the hub is within them all,
//! and what is well beyond is beyond them all. Only the thin shell between is measured from each query.

use fearless_simd::{f64x8, prelude::*};
use smallvec::SmallVec;

use crate::distance::lanes::{Axis, Mask, distances_to_point, load};
use crate::distance::tile::{LANES, Line, set_lane};
use crate::distance::{Norm, OCTET, Octet};

/// Covers the rounding of distances in the triangle inequality.
const LEEWAY: f64 = 1e-9;
/// Fewer queries, or queries farther from the hub than this share of a radius, do better on their own.
const FEWEST_QUERIES: usize = 4;
const WIDEST: f64 = 0.125;

/// A panel of points, and their weights.
pub type WeightedPanel<'a> = (&'a [Axis<f64>], &'a [f64; LANES]);

pub struct Hub {
    place: Vec<f64>,
    /// The squared distances between which the shell lies.
    inner: f64,
    outer: f64,
    /// The weight within the shell, and then its pull from the hub along each axis.
    sums: Vec<Octet>,
    /// Points of the shell that are yet to be shown. Spare lanes have no weight.
    shell: Vec<Axis<f64>>,
    weights: [f64; LANES],
    len: usize,
}

impl Hub {
    pub fn new(width: usize) -> Self {
        let (inner, outer, weights, len) = Default::default();
        let (place, sums) = (vec![0.0; width], vec![Octet::default(); width + 1]);
        Self { place, inner, outer, sums, shell: vec![Line([0.0; LANES]); width], weights, len }
    }

    /// Starts afresh amid the first `count` queries of a panel, given their inner and outer squared
    /// radii. Returns whether they are close enough together.
    #[inline(always)]
    pub fn settle_amid(
        &mut self,
        queries: &[Axis<f64>],
        count: usize,
        radii: [&[f64; LANES]; 2],
    ) -> bool {
        let least = radii[0][..count].iter().copied().fold(f64::INFINITY, f64::min);
        // Far below this, squares lose their digits.
        if count < FEWEST_QUERIES || least < 1e-200 {
            return false;
        }
        let mut squares = [0.0; LANES];
        for (place, Line(values)) in self.place.iter_mut().zip(queries) {
            *place = values[..count].iter().sum::<f64>() / count as f64;
            squares
                .iter_mut()
                .zip(values)
                .for_each(|(sum, value)| *sum += (value - *place).powi(2));
        }
        let [spread, most] =
            [&squares, radii[1]].map(|all| all[..count].iter().copied().fold(0.0, f64::max).sqrt());
        self.inner = (least.sqrt() - spread).powi(2) * (1.0 - LEEWAY);
        self.outer = (most + spread).powi(2) * (1.0 + LEEWAY);
        self.sums.fill(Octet::default());
        self.clear_shell();
        spread <= WIDEST * least.sqrt()
    }

    /// Adds up the points of a leaf that are within the shell, and returns those that are in it.
    #[inline(always)]
    pub fn absorb<S: Simd>(&mut self, simd: S, (panel, weights): WeightedPanel) -> Mask {
        let squares = distances_to_point(simd, Norm::Squares, panel, &self.place);
        let (mut inside, mut shell) = ([f64x8::splat(simd, 0.0); 2], 0);
        for (part, inside) in inside.iter_mut().enumerate() {
            let (squares, weights) = (load(simd, &squares, part), load(simd, weights, part));
            let is_inside = squares.simd_le(self.inner);
            *inside = is_inside.select(weights, *inside);
            let is_shell = !is_inside & squares.simd_le(self.outer) & weights.simd_gt(0.0);
            shell |= is_shell.to_bitmask() << (OCTET * part);
        }
        if (inside[0] + inside[1]).simd_gt(0.0).any_true() {
            add_pulls(simd, &mut self.sums, panel, self.place.iter().copied(), inside);
        }
        shell as Mask
    }

    /// Keeps a point of the shell, and returns whether there is no room for another.
    #[inline(always)]
    pub fn set_aside(&mut self, (panel, weights): WeightedPanel, lane: usize) -> bool {
        set_lane(&mut self.shell, self.len, panel.iter().map(|axis| axis.0[lane]));
        self.weights[self.len] = weights[lane];
        self.len += 1;
        self.len == LANES
    }

    #[inline(always)]
    pub fn shell(&self) -> WeightedPanel<'_> {
        (&self.shell, &self.weights)
    }

    #[inline(always)]
    pub fn clear_shell(&mut self) {
        (self.weights, self.len) = ([0.0; LANES], 0);
    }

    /// The weight and the mean of all that was within the shell.
    #[inline(always)]
    pub fn core<S: Simd>(&self, simd: S) -> Option<(f64, SmallVec<[f64; 16]>)> {
        let weight = self.sums[0].load(simd).reduce_sum();
        let pulls = self.place.iter().zip(&self.sums[1..]);
        let mean = pulls.map(|(place, pull)| place + pull.0.iter().sum::<f64>() / weight);
        (weight > 0.0).then(|| (weight, mean.collect()))
    }
}

/// Adds the `weights` of a panel's points to the first sum, and their pulls from `origin` to the others.
#[inline(always)]
pub fn add_pulls<S: Simd>(
    simd: S,
    sums: &mut [Octet],
    panel: &[Axis<f64>],
    origin: impl Iterator<Item = f64>,
    weights: [f64x8<S>; 2],
) {
    let (mass, pulls) = sums.split_at_mut(1);
    mass[0] = (mass[0].load(simd) + (weights[0] + weights[1])).into();
    for ((pull, Line(values)), origin) in pulls.iter_mut().zip(panel).zip(origin) {
        let first = (load(simd, values, 0) - origin).mul_add(weights[0], pull.load(simd));
        *pull = (load(simd, values, 1) - origin).mul_add(weights[1], first).into();
    }
}
