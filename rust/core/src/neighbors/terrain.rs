//! Weighted points, for questions about all that lies within a large Euclidean radius.
//!
//! A node that is wholly within the radius answers from its cached weight and mean, so only the
//! leaves on the rim are read: about the square root of them in two dimensions, and all in many.
//! Queries that are close together read those once between them, through a [`Hub`].

use fearless_simd::{f64x8, prelude::*};

use super::Shape;
use super::hub::{Hub, WeightedPanel};
use super::layout::{Leaf, packets};
use super::tree::{Bound, Tree, fill_panel};
use crate::base::{Control, Result, ensure_memory};
use crate::distance::lanes::{Axis, Mask, Probe, Readings, first_lanes, lanes, load};
use crate::distance::tile::{LANES, Line};
use crate::distance::{Cloud, Gauge, Norm, OCTET};

pub struct Terrain {
    shape: Shape,
    tree: Tree<f64>,
    /// For each leaf. Spare lanes have none.
    weights: Vec<Axis<f64>>,
    /// For each node, its weight and then its mean.
    sums: Vec<f64>,
}

/// Up to sixteen queries, each with two squared radii. What lies between those is its rim.
pub struct Packet {
    pub panel: Vec<Axis<f64>>,
    pub inner: [f64; LANES],
    pub outer: [f64; LANES],
    lanes: Mask,
    readings: Readings<f64>,
    stack: Vec<(usize, Mask)>,
    hub: Hub,
}

/// What a leaf holds for one query.
pub struct Sighting<'a> {
    pub panel: &'a [Axis<f64>],
    pub weights: &'a [f64; LANES],
    pub squared: &'a [f64; LANES],
}

/// Each query is shown every point within its outer radius once, alone or as a part of a whole.
pub trait Surveyor {
    /// Takes points that are all within the inner radius of some `lanes`.
    fn take_whole<S: Simd>(
        &mut self,
        simd: S,
        packet: &Packet,
        lanes: Mask,
        weight: f64,
        mean: &[f64],
    );

    /// Takes a leaf that has a point within the outer radius of one lane.
    fn take_leaf<S: Simd>(&mut self, simd: S, packet: &Packet, lane: usize, leaf: Sighting);
}

impl Terrain {
    /// Leaves out points without weight.
    pub fn new(cloud: &Cloud, weight: impl Fn(usize) -> f64, control: &Control) -> Result<Self> {
        let width = cloud.width();
        ensure_memory(
            (cloud.len() * (12 * width + 32)) as f64,
            "an index of these rows",
            "use fewer rows",
        )?;
        let shape = Shape::new(packets(cloud, |point| weight(point) > 0.0, control)?);
        let tree =
            Tree::new(cloud, &shape, Gauge::exact(Norm::Squares, width), Bound::Box, control)?;
        let weigh = |leaf: &Leaf| {
            Line(std::array::from_fn(|lane| {
                leaf.points().get(lane).map_or(0.0, |&at| weight(at as usize))
            }))
        };
        let weights = shape.leaves.iter().map(weigh).collect();
        let mut terrain = Self { shape, tree, weights, sums: Vec::new() };
        terrain.add_up(width);
        Ok(terrain)
    }

    fn add_up(&mut self, width: usize) {
        for node in 0..self.shape.nodes.len() {
            if let Some(children) = self.shape.children(node) {
                let [left, right] = children.map(|child| child * (width + 1));
                let weight = self.sums[left] + self.sums[right];
                self.sums.push(weight);
                for axis in 1..=width {
                    let (from, to) = (self.sums[left + axis], self.sums[right + axis]);
                    self.sums.push(from + (to - from) * (self.sums[right] / weight));
                }
                continue;
            }
            let leaf = self.shape.first_leaf(node);
            let weights = self.weights[leaf].0;
            let weight: f64 = weights.iter().sum();
            self.sums.push(weight);
            for Line(values) in self.tree.panel(leaf) {
                let pulls =
                    values.iter().zip(weights).map(|(value, weight)| (value - values[0]) * weight);
                self.sums.push(values[0] + pulls.sum::<f64>() / weight);
            }
        }
    }

    /// The points with weight, in groups of near ones, near groups first.
    pub fn leaves(&self) -> &[Leaf] {
        &self.shape.leaves
    }

    /// Roughly the cycles that a query takes.
    pub fn cycles_per_query(&self) -> usize {
        let (leaves, width) = (self.shape.leaves.len(), self.tree.gauge.width());
        (if width <= 3 { 4 * leaves.isqrt() } else { leaves }) * (4 * width + 12)
    }

    pub fn packet(&self) -> Packet {
        let panel = vec![Line([0.0; LANES]); self.tree.gauge.width()];
        let (inner, outer, lanes, readings, stack) = Default::default();
        Packet { hub: Hub::new(panel.len()), panel, inner, outer, lanes, readings, stack }
    }

    #[inline(always)]
    fn leaf(&self, leaf: usize) -> WeightedPanel<'_> {
        (self.tree.panel(leaf), &self.weights[leaf].0)
    }

    /// Shows `surveyor` all that is within the outer radii of some `points` of `queries`.
    #[inline(always)]
    pub fn survey<S: Simd>(
        &self,
        simd: S,
        (queries, points): (&Cloud, &[u32]),
        packet: &mut Packet,
        surveyor: &mut impl Surveyor,
        control: &Control,
    ) -> Result<()> {
        let width = packet.panel.len();
        fill_panel(&self.tree.gauge, queries, points, &mut [], &mut packet.panel);
        packet.lanes = first_lanes(points.len());
        packet.stack.extend(self.shape.root().map(|root| (root, packet.lanes)));
        let is_tight =
            packet.hub.settle_amid(&packet.panel, points.len(), [&packet.inner, &packet.outer]);
        while let Some((node, open)) = packet.stack.pop() {
            let leaves = self.shape.nodes[node].leaves();
            // The more axes, the less the boxes within a small node tell.
            let is_small = leaves.len() <= (width / 2).max(1);
            if is_small && is_tight && open == packet.lanes {
                for leaf in leaves {
                    packet.sift(simd, self.leaf(leaf), surveyor);
                }
                continue;
            }
            let [touched, whole] = packet.relation(simd, self.tree.corners(node));
            if open & whole != 0 {
                let sums = &self.sums[node * (width + 1)..][..width + 1];
                surveyor.take_whole(simd, packet, open & whole, sums[0], &sums[1..]);
            }
            let open = open & touched & !whole;
            if open == 0 {
                continue;
            }
            if let Some([left, right]) = self.shape.children(node).filter(|_| !is_small) {
                if leaves.len() > 512 {
                    control.check()?;
                }
                packet.stack.extend([(right, open), (left, open)]);
                continue;
            }
            for leaf in leaves {
                packet.show(simd, open, Some(self.leaf(leaf)), surveyor);
            }
        }
        if is_tight {
            packet.show(simd, packet.lanes, None, surveyor);
            if let Some((weight, mean)) = packet.hub.core(simd) {
                surveyor.take_whole(simd, packet, packet.lanes, weight, &mean);
            }
        }
        Ok(())
    }
}

impl Packet {
    /// Shows a leaf, or else the hub's shell, to those of some lanes that reach it.
    #[inline(always)]
    fn show<S: Simd>(
        &mut self,
        simd: S,
        open: Mask,
        leaf: Option<WeightedPanel>,
        surveyor: &mut impl Surveyor,
    ) {
        let (panel, weights) = leaf.unwrap_or_else(|| self.hub.shell());
        let probe = Probe { panel: &self.panel, lanes: open, limits: &self.outer };
        probe.measure(simd, Norm::Squares, panel, &mut self.readings);
        for lane in lanes(self.readings.points_with_hits(Mask::MAX)) {
            let squared = &self.readings.distances[lane];
            surveyor.take_leaf(simd, self, lane, Sighting { panel, weights, squared });
        }
    }

    /// Passes a leaf through the hub.
    #[inline(always)]
    fn sift<S: Simd>(&mut self, simd: S, leaf: WeightedPanel, surveyor: &mut impl Surveyor) {
        for lane in lanes(self.hub.absorb(simd, leaf)) {
            if self.hub.set_aside(leaf, lane) {
                self.show(simd, self.lanes, None, surveyor);
                self.hub.clear_shell();
            }
        }
    }

    /// The lanes whose outer radius reaches a box, and those whose inner radius covers it.
    #[inline(always)]
    fn relation<S: Simd>(&self, simd: S, (low, high): (&[f64], &[f64])) -> [Mask; 2] {
        let zero = f64x8::splat(simd, 0.0);
        let (mut near, mut far) = ([zero; 2], [zero; 2]);
        for ((Line(values), &low), &high) in self.panel.iter().zip(low).zip(high) {
            for part in 0..2 {
                let values = load(simd, values, part);
                let (above, below) = (values - high, f64x8::splat(simd, low) - values);
                let (least, most) = (above.max(below).max(zero), above.min(below));
                // Unfused, as distances are, so that rounding cannot put a point outside these.
                (near[part], far[part]) = (near[part] + least * least, far[part] + most * most);
            }
        }
        let mut masks = [0; 2];
        for part in 0..2 {
            masks[0] |=
                near[part].simd_le(load(simd, &self.outer, part)).to_bitmask() << (OCTET * part);
            masks[1] |=
                far[part].simd_le(load(simd, &self.inner, part)).to_bitmask() << (OCTET * part);
        }
        masks.map(|mask| mask as Mask)
    }
}
