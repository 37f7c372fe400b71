//! Searches of the k-d tree that changes.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::finds::Finds;
use super::ruler::{Point, Ruler};
use super::tree::{NodeId, Tree};
use super::{Crowd, Dynamic};
use crate::base::simd::with_simd;
use crate::base::{Control, Result};
use crate::distance::Row;
use crate::distance::lanes::lanes;

/// The queries of one task. All go down the tree before any reads a bucket, so that the buckets
/// are on their way from memory meanwhile.
const TASK: usize = 32;

#[derive(Clone, Debug)]
pub struct Walker {
    pub tree: Tree,
    pub ruler: Ruler,
}

impl Walker {
    fn cycles(&self, queries: &[Row]) -> usize {
        let size = self.tree.totals(self.tree.root).size;
        queries.len() * Dynamic::cycles_per_search(self.tree.width, size as usize)
    }

    pub fn search(
        &self,
        queries: &[Row],
        stops_at_crowds: bool,
        control: &Control,
    ) -> Result<Vec<Finds<'_>>> {
        let search = |queries| Ok(with_simd!(simd => self.collect(simd, queries, stops_at_crowds)));
        control.map(self.cycles(queries), queries.chunks(TASK), search)
    }

    #[simd]
    fn collect<S: Simd>(&self, simd: S, queries: &[Row], stops_at_crowds: bool) -> Finds<'_> {
        let (tree, mut waiting) = (&self.tree, Vec::with_capacity(32));
        let (mut ends, mut nodes) = ([0; TASK], Vec::with_capacity(8 * queries.len()));
        for (&query, end) in queries.iter().zip(&mut ends) {
            self.descend(&Point::of(query), stops_at_crowds, &mut waiting, &mut nodes);
            *end = nodes.len();
        }
        let (mut finds, mut start) = (Finds::default(), 0);
        finds.points.reserve(32 * queries.len());
        for (&query, end) in queries.iter().zip(ends) {
            let point = Point::of(query);
            for &id in &nodes[std::mem::replace(&mut start, end)..end] {
                if stops_at_crowds && tree.node(id).is_crowd {
                    let crowd = Crowd::new(self, id);
                    finds.crowds.extend((crowd.weigh(simd, &point, 1) > 0).then_some(crowd));
                    continue;
                }
                for panel in tree.bucket(id).panels() {
                    for lane in lanes(self.ruler.hits(simd, panel, &point)) {
                        finds.points.push(panel.slot(lane));
                    }
                }
            }
            finds.end_query();
        }
        finds
    }

    /// Adds the leaves and the crowds that a point may reach to `found`.
    #[inline(always)]
    fn descend(
        &self,
        point: &[f64],
        stops_at_crowds: bool,
        waiting: &mut Vec<NodeId>,
        found: &mut Vec<NodeId>,
    ) {
        let (Self { tree, ruler }, reach) = (self, self.ruler.reach());
        waiting.push(tree.root);
        while let Some(mut id) = waiting.pop() {
            let mut node = tree.node(id);
            while let Some(children) = node.children.filter(|_| !(stops_at_crowds && node.is_crowd))
            {
                let offset = point[usize::from(node.pivot.axis)] - node.pivot.coordinate;
                let side = usize::from(offset >= 0.0);
                // In few dimensions the pivot rules out nearly all that a box would.
                if offset.abs() <= reach
                    && (point.len() <= 2
                        || ruler.gap_to(tree.bounds(children[1 - side]), point) <= ruler.outer)
                {
                    waiting.push(children[1 - side]);
                }
                id = children[side];
                node = tree.node(id);
            }
            if !(stops_at_crowds && node.is_crowd) {
                tree.bucket(id).prefetch();
            }
            found.push(id);
        }
    }

    pub fn nearest(
        &self,
        queries: &[Row],
        accepts: &(dyn Fn(u32) -> bool + Sync),
        control: &Control,
    ) -> Result<Vec<f64>> {
        let parts = control.map(self.cycles(queries), queries.chunks(TASK), |queries| {
            let mut waiting = Vec::with_capacity(32);
            let nearest = |&query| with_simd!(simd => self.nearest_to(simd, &Point::of(query), accepts, &mut waiting));
            Ok(queries.iter().map(nearest).collect::<Vec<_>>())
        });
        Ok(parts?.concat())
    }

    #[simd]
    fn nearest_to<S: Simd>(
        &self,
        simd: S,
        point: &[f64],
        accepts: &(dyn Fn(u32) -> bool + Sync),
        waiting: &mut Vec<(f64, NodeId)>,
    ) -> f64 {
        let (tree, mut best) = (&self.tree, Ruler::new(self.ruler.norm, f64::INFINITY));
        waiting.push((0.0, tree.root));
        while let Some((gap, id)) = waiting.pop() {
            if gap >= best.outer {
                continue;
            } else if let Some(children) = tree.node(id).children {
                let [a, b] = children.map(|child| (best.gap_to(tree.bounds(child), point), child));
                waiting.extend(if a.0 <= b.0 { [b, a] } else { [a, b] });
                continue;
            }
            for panel in tree.bucket(id).panels() {
                let (hits, screened) = best.screen(simd, panel, point);
                for lane in lanes(hits) {
                    if screened[lane] < best.outer && accepts(panel.slot(lane)) {
                        best =
                            Ruler::new(best.norm, best.limit.min(best.between(panel, lane, point)));
                    }
                }
            }
        }
        best.limit
    }
}
