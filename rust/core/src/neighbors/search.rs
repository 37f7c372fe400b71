//! The search of a packet of queries, each for what its collector wants.

use fearless_simd::{prelude::*, u32x16};
use fearless_simd_macros::simd;

use super::collectors::Collector;
use super::tree::{Tree, fill_panel};
use super::{Quest, Shape, Walk};
use crate::base::{Control, Result};
use crate::distance::Cloud;
use crate::distance::lanes::{
    Axis, Lane, Mask, Probe, Readings, first_lanes, lanes, not_above, settle,
};
use crate::distance::tile::{LANES, Line};

/// A search, with space that is reused from packet to packet.
pub struct Search<'a, T> {
    walk: Walk<'a, T>,
    state: State<'a, T>,
}

struct State<'a, T> {
    tree: &'a Tree<T>,
    shape: &'a Shape,
    cloud: &'a Cloud<'a>,
    panel: Vec<Axis<T>>,
    point: Vec<T>,
    readings: Readings<T>,
    limits: Limits<T>,
}

struct Packet<'a, 'b, T, C> {
    state: &'b mut State<'a, T>,
    queries: &'b Cloud<'b>,
    points: &'b [u32],
    collectors: &'b mut [C],
    size: f32,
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
        let (readings, limits) = Default::default();
        Self {
            walk: Walk::new(tree, shape),
            state: State { tree, shape, cloud, panel, point, readings, limits },
        }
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
        let state = &mut self.state;
        let size =
            fill_panel(&state.tree.gauge, queries, points, &mut state.point, &mut state.panel);
        for (lane, collector) in collectors.iter().enumerate().take(points.len()) {
            state.limits.set(state.tree, lane, size, collector.limit());
        }
        let mut packet = Packet { state, queries, points, collectors, size };
        self.walk.down_from_root(simd, &mut packet, first_lanes(points.len()), control)
    }
}

impl<T: Lane, C: Collector> Quest<T> for Packet<'_, '_, T, C> {
    #[inline(always)]
    fn panel(&self) -> &[Axis<T>] {
        &self.state.panel
    }

    #[inline(always)]
    fn open<S: Simd>(&self, simd: S, node: usize, gaps: &[T; LANES]) -> Mask {
        let State { tree, shape, limits, .. } = &*self.state;
        let last_points = u32x16::load_array_ref(simd, &limits.last_point);
        let loses_ties = last_points.simd_lt(shape.nodes[node].least_point).to_bitmask() as Mask;
        let least = if tree.radius(node) == T::default() { gaps } else { &[T::default(); LANES] };
        tree.within(simd, node, gaps, &limits.outer)
            & !(loses_ties & not_above(simd, &limits.tie, least))
    }

    #[inline(always)]
    fn unlimited(&self) -> Mask {
        self.state.limits.unlimited
    }

    #[inline(always)]
    fn take<S: Simd>(&mut self, simd: S, node: usize, open: Mask) {
        let State { tree, shape, cloud, panel, readings, limits, .. } = &mut *self.state;
        let (gauge, leaf) = (&tree.gauge, shape.first_leaf(node));
        let probe = Probe { panel, lanes: open, limits: &limits.outer };
        probe.measure(simd, gauge.screen(), tree.panel(leaf), readings);
        let (found, occupied) = (&shape.leaves[leaf].points, shape.occupied(leaf));
        for lane in lanes(readings.points_with_hits(occupied)) {
            let (collector, distances) = (&mut self.collectors[lane], &readings.distances[lane]);
            let hits = readings.hits[lane] & occupied;
            let query = self.queries.row(self.points[lane] as usize);
            let exact = |at: usize| gauge.norm().between(query, cloud.row(found[at] as usize));
            if gauge.is_exact() {
                collector.offer(simd, hits, found, |at| distances[at].into());
            } else if collector.needs_distances() {
                collector.offer(simd, hits, found, exact);
            } else {
                let is_within = |at| exact(at) <= collector.limit().0;
                let hits = settle(hits, distances, limits.inner[lane], is_within);
                collector.offer(simd, hits, found, |_| 0.0);
            }
            limits.set(tree, lane, self.size, collector.limit());
        }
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
