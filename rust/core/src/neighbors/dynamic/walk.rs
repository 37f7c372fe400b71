//! Searches of the k-d tree that changes.

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::finds::Finds;
use super::ruler::{Point, Ruler};
use super::tree::{NodeId, Tree};
use super::{Crowd, Dynamic};
use crate::base::simd::with_simd;
use crate::base::{Buckets, Control, Result};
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
        let (tree, width) = (&self.tree, self.tree.width);
        let mut points = Vec::with_capacity(queries.len() * width);
        queries.iter().for_each(|row| points.extend((0..width).map(|axis| row.at(axis))));
        let mut reached = self.descend(&points, stops_at_crowds);
        let gap =
            |query: u32, id| self.ruler.gap_to(tree.bounds(id), &points[query as usize * width..]);
        reached.retain(|&(query, id)| gap(query, id) <= self.ruler.outer);
        for &(_, id) in
            reached.iter().filter(|(_, id)| !(stops_at_crowds && tree.node(*id).is_crowd))
        {
            tree.bucket(id).prefetch();
        }
        let (mut finds, mut by_query) = (Finds::default(), Buckets::default());
        by_query.sort(queries.len(), 0..reached.len() as u32, |at| reached[at as usize].0 as usize);
        finds.points.reserve(32 * queries.len());
        for (point, own) in points.chunks_exact(width).zip(by_query.iter()) {
            for (_, id) in own.iter().map(|&at| reached[at as usize]) {
                if stops_at_crowds && tree.node(id).is_crowd {
                    let crowd = Crowd::new(self, id);
                    finds.crowds.extend((crowd.weigh(simd, point, 1, |_| 1) > 0).then_some(crowd));
                    continue;
                }
                for panel in tree.bucket(id).panels() {
                    panel.list(simd, self.ruler.hits(simd, panel, point), &mut finds.points);
                }
            }
            finds.end_query();
        }
        finds
    }

    /// Each query with each leaf or crowd that it may reach. They go down level by level, so that no
    /// step waits for the one before.
    #[inline(always)]
    fn descend(&self, points: &[f64], stops_at_crowds: bool) -> Vec<(u32, NodeId)> {
        let (Self { tree, ruler }, reach, width) = (self, self.ruler.reach(), self.tree.width);
        let count = points.len() / width;
        let (mut level, mut next, mut reached) =
            [(); 3].map(|()| Vec::with_capacity(8 * count)).into();
        level.extend((0..count as u32).map(|query| (query, tree.root)));
        while !level.is_empty() {
            next.resize(2 * level.len(), (0, 0));
            let mut len = 0;
            for &(query, id) in &level {
                let node = tree.node(id);
                let Some(children) = node.children.filter(|_| !(stops_at_crowds && node.is_crowd))
                else {
                    reached.push((query, id));
                    continue;
                };
                let point = &points[query as usize * width..][..width];
                let offset = point[usize::from(node.pivot.axis)] - node.pivot.coordinate;
                let side = usize::from(offset >= 0.0);
                next[len..len + 2]
                    .copy_from_slice(&[(query, children[side]), (query, children[1 - side])]);
                let mut is_in_reach = offset.abs() <= reach;
                // In few dimensions the pivot rules out nearly all that a box would.
                if width > 3 && is_in_reach {
                    is_in_reach =
                        ruler.gap_to(tree.bounds(children[1 - side]), point) <= ruler.outer;
                }
                len += 1 + usize::from(is_in_reach);
            }
            next.truncate(len);
            std::mem::swap(&mut level, &mut next);
        }
        reached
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
            if gap >= best.outer || !tree.node(id).has_sought {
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
