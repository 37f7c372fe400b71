//! Takes a packet of up to sixteen queries through a tree together, one in each lane.
//!
//! A packet enters a node if any lane may find something there, so its queries should lie near each
//! other. A lane that has found too little to have a limit goes to its nearer child first. The
//! others follow the majority.

use fearless_simd::{prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::Shape;
use super::collectors::Collector;
use super::tree::{Bound, Tree, fill_panel};
use crate::base::{Control, Result};
use crate::distance::lanes::{
    Axis, Lane, Mask, Probe, Readings, first_lanes, lanes, load, not_above, settle,
};
use crate::distance::tile::{LANES, Line};
use crate::distance::{Cloud, Norm};

/// A search, with space that is reused from packet to packet.
pub struct Search<'a, T> {
    tree: &'a Tree<T>,
    shape: &'a Shape,
    cloud: &'a Cloud<'a>,
    panel: Vec<Axis<T>>,
    point: Vec<T>,
    readings: Readings<T>,
    stack: Vec<Visit<T>>,
    limits: Limits<T>,
}

#[derive(Clone, Copy)]
struct Visit<T> {
    /// From each query to the node's box.
    gaps: [T; LANES],
    node: usize,
    lanes: Mask,
}

/// The collectors' limits, as screened distances.
#[derive(Default)]
struct Limits<T> {
    inner: [T; LANES],
    outer: [T; LANES],
    /// From here on, a point can at best tie.
    tie: [T; LANES],
    last_point: [u32; LANES],
    unlimited: Mask,
}

impl<'a, T: Lane> Search<'a, T> {
    pub fn new(tree: &'a Tree<T>, shape: &'a Shape, cloud: &'a Cloud<'a>) -> Self {
        let width = tree.gauge.width();
        let (panel, point) = (vec![Line([T::default(); LANES]); width], vec![T::default(); width]);
        let (readings, stack, limits) = Default::default();
        Self { tree, shape, cloud, panel, point, readings, stack, limits }
    }

    /// Searches for some `points` of `queries`, each with its collector.
    #[simd]
    pub fn run<S: Simd>(
        &mut self,
        simd: S,
        queries: &Cloud,
        points: &[u32],
        collectors: &mut [impl Collector],
        control: &Control,
    ) -> Result<()> {
        let Self { tree, shape, cloud, .. } = *self;
        let gauge = &tree.gauge;
        let size = fill_panel(gauge, queries, points, &mut self.point, &mut self.panel);
        for (lane, collector) in collectors.iter().enumerate().take(points.len()) {
            self.limits.set(tree, lane, size, collector.limit());
        }
        let (gaps, all) = ([T::default(); LANES], first_lanes(points.len()));
        self.stack.extend(shape.root().map(|node| Visit { gaps, node, lanes: all }));
        let mut leaves_seen = 0;
        while let Some(visit) = self.stack.pop() {
            let open = visit.lanes & self.open_lanes(simd, &visit);
            if open == 0 {
                continue;
            }
            if let Some(children) = shape.children(visit.node) {
                self.descend(simd, children, open);
                continue;
            }
            leaves_seen += 1;
            if leaves_seen % 1024 == 0 {
                control.check()?;
            }
            let leaf = shape.first_leaf(visit.node);
            let probe = Probe { panel: &self.panel, lanes: open, limits: &self.limits.outer };
            probe.measure(simd, gauge.screen(), tree.panel(leaf), &mut self.readings);
            let (found, occupied) = (&shape.leaves[leaf].points, shape.occupied(leaf));
            for lane in lanes(self.readings.points_with_hits(occupied)) {
                let (collector, distances) =
                    (&mut collectors[lane], &self.readings.distances[lane]);
                let hits = self.readings.hits[lane] & occupied;
                let query = queries.row(points[lane] as usize);
                let exact = |at: usize| gauge.norm().between(query, cloud.row(found[at] as usize));
                if gauge.is_exact() {
                    collector.offer(simd, hits, found, |at| distances[at].into());
                } else if collector.needs_distances() {
                    collector.offer(simd, hits, found, exact);
                } else {
                    let is_within = |at| exact(at) <= collector.limit().0;
                    let hits = settle(hits, distances, self.limits.inner[lane], is_within);
                    collector.offer(simd, hits, found, |_| 0.0);
                }
                self.limits.set(tree, lane, size, collector.limit());
            }
        }
        Ok(())
    }

    /// The lanes that may find something in a node.
    #[inline(always)]
    fn open_lanes<S: Simd>(&self, simd: S, Visit { gaps, node, .. }: &Visit<T>) -> Mask {
        let (limits, radius) = (&self.limits, self.tree.radius(*node));
        let last_points = u32x16::load_array_ref(simd, &limits.last_point);
        let loses_ties =
            last_points.simd_lt(self.shape.nodes[*node].least_point).to_bitmask() as Mask;
        if radius == T::default() {
            let at_best_ties = not_above(simd, &limits.tie, gaps);
            return not_above(simd, gaps, &limits.outer) & !(loses_ties & at_best_ties);
        }
        let (mut widened, leeway) = (limits.outer, T::from_f64(self.tree.gauge.leeway()));
        for (part, out) in widened.chunks_exact_mut(LANES / T::PARTS).enumerate() {
            let outer = load(simd, &limits.outer, part);
            if self.tree.gauge.screen() == Norm::Squares {
                let length = (outer.sqrt() + radius) * leeway;
                (length * length).store_slice(out);
            } else {
                ((outer + radius) * leeway).store_slice(out);
            }
        }
        let at_best_ties = not_above(simd, &limits.tie, &[T::default(); LANES]);
        not_above(simd, gaps, &widened) & !(loses_ties & at_best_ties)
    }

    #[inline(always)]
    fn descend<S: Simd>(&mut self, simd: S, children: [usize; 2], open: Mask) {
        let (tree, mut gaps) = (self.tree, [[T::default(); LANES]; 2]);
        if tree.bound != Bound::None {
            let probe = Probe { panel: &self.panel, lanes: open, limits: &self.limits.outer };
            let boxes = [tree.corners(children[0]), tree.corners(children[1])];
            gaps = probe.distances_to_boxes(simd, tree.gauge.screen(), boxes);
        }
        let to_left = open & not_above(simd, &gaps[0], &gaps[1]);
        let first = usize::from(2 * to_left.count_ones() < open.count_ones());
        let strays = self.limits.unlimited & if first == 0 { open & !to_left } else { to_left };
        let visit = |child: usize, lanes| Visit { gaps: gaps[child], node: children[child], lanes };
        if strays != 0 {
            self.stack.push(visit(first, strays));
        }
        self.stack.push(visit(1 - first, open));
        self.stack.push(visit(first, open & !strays));
    }
}

impl<T: Lane> Limits<T> {
    #[inline(always)]
    fn set(&mut self, tree: &Tree<T>, lane: usize, size: f32, (limit, last_point): (f64, u32)) {
        let band = tree.gauge.band(limit, size);
        let knows_ties = tree.gauge.is_exact() || limit == 0.0;
        (self.inner[lane], self.outer[lane]) = (band.inner, band.outer);
        self.tie[lane] = T::from_f64(limit);
        self.last_point[lane] = if knows_ties { last_point } else { u32::MAX };
        self.unlimited = self.unlimited & !(1 << lane) | Mask::from(limit == f64::INFINITY) << lane;
    }
}
