//! Where the nodes of an index lie: a panel for each leaf, and a bound for each node.
//!
//! A bound is all that is within a radius of a box. A k-d tree's and a grid's have no radius, and a
//! ball tree's boxes are single points, so one search serves them all.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::Shape;
use crate::base::simd::with_simd;
use crate::base::{Control, Random, Result};
use crate::distance::lanes::{
    Axis, Lane, Mask, Probe, Readings, between_boxes, distances_to_point, load, not_above, settle,
};
use crate::distance::tile::{LANES, Line, set_lane};
use crate::distance::{Cloud, Gauge, Norm, blocks, larger, smaller};

#[derive(Clone, Copy, PartialEq)]
pub enum Bound {
    Box,
    Ball,
    /// Every search looks at every leaf.
    None,
}

pub struct Tree<T> {
    pub gauge: Gauge,
    pub bound: Bound,
    panels: Vec<Axis<T>>,
    /// For each node, its low corner and then its high one, each of `stride` values.
    corners: Vec<T>,
    stride: usize,
    /// For a ball tree, a length in lane units for each node.
    radii: Vec<T>,
    /// For each node, the largest size of its points, as the gauge defines it.
    sizes: Vec<f32>,
    leaf_sizes: Vec<f32>,
}

impl<T: Lane> Tree<T> {
    pub fn new(
        cloud: &Cloud,
        shape: &Shape,
        gauge: Gauge,
        bound: Bound,
        control: &Control,
    ) -> Result<Self> {
        let (width, count) = (gauge.width(), shape.leaves.len());
        let stride = if gauge.is_narrow() { width } else { width.next_multiple_of(LANES) };
        let mut panels = vec![Line([T::default(); LANES]); count * width];
        let task = 1 + 1024 / width;
        let tasks = shape.leaves.chunks(task).zip(panels.chunks_mut(task * width));
        let sizes = control.map(count * LANES * (2 * width + 8), tasks, |(leaves, panels)| {
            let mut point = vec![T::default(); width];
            let fill = |(leaf, panel): (&super::layout::Leaf, _)| {
                fill_panel(&gauge, cloud, &leaf.points, &mut point, panel)
            };
            Ok(leaves.iter().zip(panels.chunks_mut(width)).map(fill).collect::<Vec<_>>())
        })?;
        let corners = vec![T::default(); shape.nodes.len() * 2 * stride];
        let mut tree = Self {
            gauge,
            bound,
            panels,
            corners,
            stride,
            radii: vec![],
            sizes: vec![],
            leaf_sizes: sizes.concat(),
        };
        with_simd!(simd => tree.find_boxes(simd, shape));
        if bound == Bound::Ball {
            let tasks = blocks(0..shape.nodes.len(), 256);
            let radii = control.map(count * 100 * (width + 4), tasks, |nodes| {
                let radius = |node| with_simd!(simd => tree.find_radius(simd, shape, node));
                Ok(nodes.map(radius).collect::<Vec<_>>())
            })?;
            tree.radii = radii.concat();
        }
        Ok(tree)
    }

    /// For a ball, both corners become the mean.
    #[simd]
    fn find_boxes<S: Simd>(&mut self, simd: S, shape: &Shape) {
        let (width, stride, is_ball) = (self.gauge.width(), self.stride, self.bound == Bound::Ball);
        for node in 0..shape.nodes.len() {
            let (before, own) = self.corners.split_at_mut(node * 2 * stride);
            let (low, high) = own[..2 * stride].split_at_mut(stride);
            if let Some([left, right]) = shape.children(node) {
                self.sizes.push(self.sizes[left].max(self.sizes[right]));
                let share = |child: usize| shape.nodes[child].leaves().len() as f64;
                let share = T::from_f64(share(right) / share(node));
                let [left, right] =
                    [left, right].map(|at| &before[at * 2 * stride..][..2 * stride]);
                for axis in 0..stride {
                    (low[axis], high[axis]) = if is_ball {
                        [left[axis] + (right[axis] - left[axis]) * share; 2].into()
                    } else {
                        let top = stride + axis;
                        (smaller(left[axis], right[axis]), larger(left[top], right[top]))
                    };
                }
                continue;
            }
            let leaf = shape.first_leaf(node);
            self.sizes.push(self.leaf_sizes[leaf]);
            for (axis, Line(values)) in self.panels[leaf * width..][..width].iter().enumerate() {
                let [a, b] = [0, T::PARTS - 1].map(|part| load(simd, values, part));
                (low[axis], high[axis]) = if is_ball {
                    // Differences from one point keep equal points at radius 0.
                    let sum = ((a - values[0]) + (b - values[0])).reduce_sum();
                    [values[0] + sum / T::from_f64((2 * LANES / T::PARTS) as f64); 2].into()
                } else {
                    (a.min(b).reduce_min(), a.max(b).reduce_max())
                };
            }
        }
    }

    #[simd]
    fn find_radius<S: Simd>(&self, simd: S, shape: &Shape, node: usize) -> T {
        let (screen, mut farthest) = (self.gauge.screen(), [T::default(); LANES]);
        for leaf in shape.nodes[node].leaves() {
            let distances =
                distances_to_point(simd, screen, self.panel(leaf), self.corners(node).0);
            farthest.iter_mut().zip(distances).for_each(|(most, it)| *most = larger(*most, it));
        }
        let farthest = farthest.into_iter().fold(T::default(), larger);
        T::from_f64(screen.length(farthest.into()) * self.gauge.leeway())
    }

    #[inline(always)]
    pub fn panel(&self, leaf: usize) -> &[Axis<T>] {
        &self.panels[leaf * self.gauge.width()..][..self.gauge.width()]
    }

    #[inline(always)]
    pub fn corners(&self, node: usize) -> (&[T], &[T]) {
        self.corners[node * 2 * self.stride..][..2 * self.stride].split_at(self.stride)
    }

    #[inline(always)]
    pub fn radius(&self, node: usize) -> T {
        self.radii.get(node).copied().unwrap_or_default()
    }

    #[inline(always)]
    pub fn size_of_leaf(&self, leaf: usize) -> f32 {
        self.leaf_sizes[leaf]
    }

    /// The lanes that may have a point of a node within their screened `limits`, given their `gaps`
    /// to its box.
    #[inline(always)]
    pub fn within<S: Simd>(
        &self,
        simd: S,
        node: usize,
        gaps: &[T; LANES],
        limits: &[T; LANES],
    ) -> Mask {
        let radius = self.radius(node);
        if radius == T::default() {
            return not_above(simd, gaps, limits);
        }
        let (mut widened, leeway) = (*limits, T::from_f64(self.gauge.leeway()));
        for (part, out) in widened.chunks_exact_mut(LANES / T::PARTS).enumerate() {
            let limit = load(simd, limits, part);
            if self.gauge.screen() == Norm::Squares {
                let length = (limit.sqrt() + radius) * leeway;
                (length * length).store_slice(out);
            } else {
                ((limit + radius) * leeway).store_slice(out);
            }
        }
        not_above(simd, gaps, &widened)
    }

    /// Puts the point in a leaf's lane at a new place, and grows the boxes around it to hold that.
    pub fn move_point(&mut self, shape: &Shape, (leaf, lane): (usize, usize), place: &[T]) {
        let (width, stride) = (self.gauge.width(), self.stride);
        set_lane(&mut self.panels[leaf * width..], lane, place.iter().copied());
        let mut grow = |node: usize| {
            let (low, high) = self.corners[node * 2 * stride..].split_at_mut(stride);
            for ((low, high), &value) in low.iter_mut().zip(high).zip(place) {
                (*low, *high) = (smaller(*low, value), larger(*high, value));
            }
        };
        let own = shape.descend_to(leaf, |above, _| grow(above));
        grow(own);
    }

    /// The screened distance from a box beyond which nothing within `radius` of it is within the
    /// screened distance `limit`.
    #[inline(always)]
    fn widened(&self, limit: T, radius: T) -> T {
        if radius == T::default() {
            return limit;
        }
        let screen = self.gauge.screen();
        let length = (screen.length(limit.into()) + radius.into()) * self.gauge.leeway();
        T::from_f64(screen.reduced(length))
    }

    /// How far apart two nodes seem, or `None` if no points of theirs are within the reduced `limit`.
    #[inline]
    pub fn gap(&self, a: usize, b: usize, limit: f64) -> Option<f64> {
        let gap = between_boxes(self.gauge.screen(), self.corners(a), self.corners(b));
        let outer = self.gauge.band::<T>(limit, self.sizes[a]).outer;
        (!(gap > self.widened(outer, self.radius(a) + self.radius(b)).into())).then_some(gap)
    }

    /// The points of the leaf at node `a` that may be within `limit` of node `b`.
    #[inline(always)]
    fn in_reach<S: Simd>(&self, simd: S, shape: &Shape, [a, b]: [usize; 2], limit: f64) -> Mask {
        let (leaf, screen, outer) =
            (shape.first_leaf(a), self.gauge.screen(), self.gauge.band(limit, self.sizes[a]).outer);
        let (panel, limits) = (self.panel(leaf), &[self.widened(outer, self.radius(b)); LANES]);
        let gaps = match self.bound {
            Bound::Ball => distances_to_point(simd, screen, panel, self.corners(b).0),
            _ => Probe { panel, lanes: Mask::MAX, limits }.distances_to_boxes(
                simd,
                screen,
                [self.corners(b); 2],
            )[0],
        };
        shape.occupied(leaf) & not_above(simd, &gaps, limits)
    }

    /// Whether bounds rule out enough pairs at this limit to repay their tests, in a sample.
    pub fn prunes(&self, shape: &Shape, limit: f64) -> bool {
        const TRIALS: u32 = 64;
        let mut random = Random::new(0);
        let mut leaf = || {
            let first = random.below(shape.nodes.len());
            (0..=first).rev().find(|&node| shape.children(node).is_none()).unwrap_or(0)
        };
        let mut trial =
            || with_simd!(simd => self.in_reach(simd, shape, [leaf(), leaf()], limit)).count_ones();
        self.bound != Bound::None
            && (self.gauge.is_narrow()
                || shape.nodes.len() < 64
                || (0..TRIALS).map(|_| trial()).sum::<u32>() < TRIALS * 10)
    }

    /// For each point of the leaf at node `a`, those of the leaf at node `b` within `limit`.
    #[simd]
    pub fn meet<S: Simd>(
        &self,
        simd: S,
        cloud: &Cloud,
        shape: &Shape,
        [a, b]: [usize; 2],
        (limit, prunes): (f64, bool),
        readings: &mut Readings<T>,
    ) -> [Mask; LANES] {
        let (gauge, ours, theirs) = (&self.gauge, shape.first_leaf(a), shape.first_leaf(b));
        let band = gauge.band(limit, self.sizes[a]);
        let limits = [band.outer; LANES];
        let lanes = if prunes && a != b {
            self.in_reach(simd, shape, [a, b], limit)
        } else {
            shape.occupied(ours)
        };
        let probe = Probe { panel: self.panel(ours), lanes, limits: &limits };
        probe.measure(simd, gauge.screen(), self.panel(theirs), readings);
        let (mut hits, occupied) = (readings.hits, shape.occupied(theirs));
        hits.iter_mut().for_each(|hits| *hits &= occupied);
        if !gauge.is_exact() && hits != [0; LANES] {
            let row =
                |leaf: usize, lane: usize| cloud.row(shape.leaves[leaf].points[lane] as usize);
            for (lane, hits) in hits.iter_mut().enumerate().filter(|(_, hits)| **hits != 0) {
                let distances = &readings.distances[lane];
                let exact = |other| gauge.norm().between(row(ours, lane), row(theirs, other));
                *hits = settle(*hits, distances, band.inner, |other| exact(other) <= limit);
            }
        }
        hits
    }
}

/// Puts points of a cloud into the first lanes of a panel, and returns their largest size.
#[inline]
pub fn fill_panel<T: Lane>(
    gauge: &Gauge,
    cloud: &Cloud,
    points: &[u32],
    scratch: &mut [T],
    panel: &mut [Axis<T>],
) -> f32 {
    let mut largest = 0f32;
    if gauge.is_narrow() {
        for (axis, Line(lanes)) in panel.iter_mut().enumerate() {
            let places = points.iter().map(|&point| point as usize).zip(lanes);
            cloud.for_each_along(axis, places, |lane, x| *lane = T::from_f64(x));
        }
        return largest;
    }
    for (lane, &point) in points.iter().enumerate() {
        largest = larger(largest, gauge.place(cloud.row(point as usize), scratch));
        set_lane(panel, lane, scratch.iter().copied());
    }
    largest
}
