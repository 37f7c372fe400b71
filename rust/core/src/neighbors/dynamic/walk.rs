//! Searches of the k-d tree that changes, one query at a time.

use fearless_simd::Simd;
use fearless_simd_macros::simd;
use smallvec::{SmallVec, smallvec};

use super::Dynamic;
use super::node::{Kind, Leaf, Node};
use crate::base::simd::with_simd;
use crate::base::{Control, Result};
use crate::distance::lanes::{Mask, distances_to_point, lanes, not_above};
use crate::distance::tile::LANES;
use crate::distance::{NARROW, Norm, Row, larger};

type Point = SmallVec<[f64; NARROW]>;
type Stack<T> = SmallVec<[T; 32]>;
/// Covers the rounding of a norm that its screen only bounds.
const LEEWAY: f64 = 1.0 + 1e-13;

/// What is near one query.
#[derive(Clone, Copy)]
pub struct Near<'list, 'tree> {
    /// The points within the distance that are in none of the crowds.
    pub points: &'list [u32],
    /// The crowds that may have a point within the distance.
    pub crowds: &'list [Crowd<'tree>],
}

/// What is near each of some queries.
#[derive(Default)]
pub struct Finds<'tree> {
    pub points: Vec<u32>,
    pub crowds: Vec<Crowd<'tree>>,
    /// Where each query's points and crowds end.
    pub ends: Vec<(usize, usize)>,
}

impl<'tree> Finds<'tree> {
    pub fn iter(&self) -> impl Iterator<Item = Near<'_, 'tree>> {
        let starts = [(0, 0)].iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(start, end)| Near {
            points: &self.points[start.0..end.0],
            crowds: &self.crowds[start.1..end.1],
        })
    }
}

/// Compares distances with one reduced limit.
#[derive(Clone, Copy)]
pub struct Ruler {
    norm: Norm,
    limit: f64,
    /// The screened distance beyond which nothing is within the limit.
    outer: f64,
}

impl Ruler {
    #[inline(always)]
    pub fn new(norm: Norm, limit: f64) -> Self {
        let outer =
            if norm.screen() == norm { limit } else { norm.screen().reduced(limit * LEEWAY) };
        Self { norm, limit, outer }
    }

    /// Whether every vector with no coordinate larger than these is within the limit.
    #[inline(always)]
    pub fn spans(self, extents: impl Iterator<Item = f64> + Clone) -> bool {
        self.norm.of(extents) * LEEWAY <= self.limit
    }

    /// The screened distance between a node and a box.
    #[inline(always)]
    fn gap(self, node: &Node, bounds: impl Iterator<Item = [f64; 2]> + Clone) -> f64 {
        let gaps = node.bounds.iter().zip(bounds);
        self.norm.screen().of(gaps.map(|(a, b)| larger(larger(a[0] - b[1], b[0] - a[1]), 0.0)))
    }

    #[inline(always)]
    fn gap_to(self, node: &Node, point: &[f64]) -> f64 {
        self.gap(node, point.iter().map(|&x| [x, x]))
    }

    /// The lanes of a leaf that may be within the limit, and their screened distances.
    #[inline(always)]
    fn screen<S: Simd>(self, simd: S, leaf: &Leaf, point: &[f64]) -> (Mask, [f64; LANES]) {
        let distances = distances_to_point(simd, self.norm.screen(), &leaf.panel, point);
        (not_above(simd, &distances, &[self.outer; LANES]), distances)
    }

    fn between(self, leaf: &Leaf, lane: usize, point: &[f64]) -> f64 {
        self.norm.of(point.iter().zip(&leaf.panel).map(|(x, axis)| x - axis.0[lane]))
    }

    #[inline(always)]
    fn hits<S: Simd>(self, simd: S, node: &Node, leaf: &Leaf, point: &[f64]) -> Mask {
        let hits = self.screen(simd, leaf, point).0 & node.occupied();
        if self.norm.screen() == self.norm {
            return hits;
        }
        let within = lanes(hits).filter(|&lane| self.between(leaf, lane, point) <= self.limit);
        within.fold(0, |hits, lane| hits | 1 << lane)
    }

    pub fn search<'tree>(
        self,
        root: &'tree Node,
        queries: &[Row],
        stops_at_crowds: bool,
        control: &Control,
    ) -> Result<Vec<Finds<'tree>>> {
        let cycles = Dynamic::cycles_per_search(root.bounds.len(), root.size as usize);
        control.map(queries.len() * cycles, queries.chunks(32), |queries| {
            let mut finds = Finds::default();
            finds.points.reserve(32 * queries.len());
            for &query in queries {
                let point = point_of(query);
                with_simd!(simd => self.collect(simd, root, &point, stops_at_crowds, &mut finds));
                finds.ends.push((finds.points.len(), finds.crowds.len()));
            }
            Ok(finds)
        })
    }

    #[simd]
    fn collect<'tree, S: Simd>(
        self,
        simd: S,
        root: &'tree Node,
        point: &[f64],
        stops_at_crowds: bool,
        finds: &mut Finds<'tree>,
    ) {
        let reach = self.norm.screen().length(self.outer) * LEEWAY + 1e-150;
        let mut waiting: Stack<_> = smallvec![root];
        while let Some(mut node) = waiting.pop() {
            loop {
                match &node.kind {
                    Kind::Branch(pivot, children) if !(node.is_crowd && stops_at_crowds) => {
                        // The pivot alone rules out most far sides, which spares fetching them.
                        let offset = point[pivot.axis] - pivot.key.0;
                        let side = usize::from(offset >= 0.0);
                        let far = &*children[1 - side];
                        if offset.abs() <= reach && self.gap_to(far, point) <= self.outer {
                            waiting.push(far);
                        }
                        node = &children[side];
                        continue;
                    }
                    Kind::Branch(..) if self.gap_to(node, point) <= self.outer => {
                        finds.crowds.push(Crowd::new(node, self));
                    }
                    Kind::Branch(..) => {}
                    Kind::Leaf(leaf) => {
                        let hits = lanes(self.hits(simd, node, leaf, point));
                        finds.points.extend(hits.map(|lane| leaf.slots[lane]));
                    }
                }
                break;
            }
        }
    }

    pub fn nearest(
        self,
        root: &Node,
        queries: &[Row],
        accepts: &(dyn Fn(u32) -> bool + Sync),
        control: &Control,
    ) -> Result<Vec<f64>> {
        let cycles = Dynamic::cycles_per_search(root.bounds.len(), root.size as usize);
        let nearest = |&query: &Row| with_simd!(simd => self.nearest_to(simd, root, &point_of(query), accepts));
        let tasks = queries.chunks(32);
        let parts = control.map(queries.len() * cycles, tasks, |task| {
            Ok(task.iter().map(nearest).collect::<Vec<_>>())
        });
        Ok(parts?.concat())
    }

    #[simd]
    fn nearest_to<S: Simd>(
        self,
        simd: S,
        root: &Node,
        point: &[f64],
        accepts: &(dyn Fn(u32) -> bool + Sync),
    ) -> f64 {
        let (mut best, mut waiting): (_, Stack<_>) =
            (Self::new(self.norm, f64::INFINITY), smallvec![(0.0, root)]);
        while let Some((gap, node)) = waiting.pop() {
            match &node.kind {
                _ if gap >= best.outer => {}
                Kind::Branch(_, children) => {
                    let [a, b] = children.each_ref().map(|it| (self.gap_to(it, point), &**it));
                    waiting.extend(if a.0 <= b.0 { [b, a] } else { [a, b] });
                }
                Kind::Leaf(leaf) => {
                    let (hits, screened) = best.screen(simd, leaf, point);
                    for lane in lanes(hits & node.occupied()) {
                        if screened[lane] < best.outer && accepts(leaf.slots[lane]) {
                            best = Self::new(
                                self.norm,
                                best.limit.min(self.between(leaf, lane, point)),
                            );
                        }
                    }
                }
            }
        }
        best.limit
    }
}

#[inline(always)]
fn point_of(row: Row) -> Point {
    (0..row.width()).map(|axis| row.at(axis)).collect()
}

/// Points that are all within the distance of each other, and have enough mass together.
#[derive(Clone, Copy)]
pub struct Crowd<'tree> {
    node: &'tree Node,
    ruler: Ruler,
}

impl<'tree> Crowd<'tree> {
    pub(super) fn new(node: &'tree Node, ruler: Ruler) -> Self {
        Self { node, ruler }
    }

    /// Tells crowds apart for as long as the index does not change.
    pub fn key(self) -> usize {
        std::ptr::from_ref(self.node).addr()
    }

    /// Any one member.
    pub fn member(self) -> u32 {
        let mut node = self.node;
        loop {
            match &node.kind {
                Kind::Leaf(leaf) => return leaf.slots[0],
                Kind::Branch(_, children) => node = &children[0],
            }
        }
    }

    pub fn members(self) -> impl Iterator<Item = u32> {
        self.node.leaves().flat_map(|(leaf, size, _)| leaf.slots.into_iter().take(size))
    }

    /// Whether any member is within the distance of a row.
    pub fn touches(self, row: Row) -> bool {
        self.mass_near(row, 1) > 0
    }

    /// The mass within the distance of a row, or at least `enough` of it.
    pub fn mass_near(self, row: Row, enough: u64) -> u64 {
        with_simd!(simd => self.weigh(simd, &point_of(row), enough))
    }

    #[simd]
    fn weigh<S: Simd>(self, simd: S, point: &[f64], enough: u64) -> u64 {
        let (ruler, mut mass, mut waiting): (_, u64, Stack<_>) =
            (self.ruler, 0, smallvec![self.node]);
        while let Some(node) = waiting.pop().filter(|_| mass < enough) {
            let farthest =
                node.bounds.iter().zip(point).map(|(it, x)| larger(x - it[0], it[1] - x));
            match &node.kind {
                _ if ruler.gap_to(node, point) > ruler.outer => {}
                _ if ruler.spans(farthest) => mass = mass.saturating_add(node.mass),
                Kind::Leaf(leaf) => {
                    let hits = lanes(ruler.hits(simd, node, leaf, point));
                    mass += hits.map(|lane| leaf.masses[lane]).sum::<u64>();
                }
                Kind::Branch(pivot, children) => {
                    let side = usize::from(point[pivot.axis] >= pivot.key.0);
                    waiting.extend([&*children[1 - side], &*children[side]]);
                }
            }
        }
        mass
    }

    /// Whether any two members of two crowds are within the distance.
    pub fn meets(self, other: Self) -> bool {
        let mut waiting: Stack<_> = smallvec![(self.node, other.node)];
        while let Some((a, b)) = waiting.pop() {
            let (large, small) = if a.height >= b.height { (a, b) } else { (b, a) };
            match &large.kind {
                Kind::Branch(_, children) => {
                    let gap = |child| self.ruler.gap(child, small.bounds.iter().copied());
                    let [a, b] = children.each_ref().map(|child| (gap(child), &**child));
                    let nearer_last = if a.0 <= b.0 { [b, a] } else { [a, b] };
                    let near = nearer_last.into_iter().filter(|(gap, _)| *gap <= self.ruler.outer);
                    waiting.extend(near.map(|(_, child)| (child, small)));
                }
                Kind::Leaf(leaf) => {
                    let point =
                        |lane| leaf.panel.iter().map(|axis| axis.0[lane]).collect::<Point>();
                    let touches =
                        |lane| Self { node: small, ..self }.touches(point(lane)[..].into());
                    if lanes(large.occupied()).any(touches) {
                        return true;
                    }
                }
            }
        }
        false
    }

    pub(super) fn surroundings(self, root: &'tree Node) -> (Vec<u32>, Vec<Self>) {
        let (mut points, mut crowds, mut waiting) = (Vec::new(), Vec::new(), vec![root]);
        while let Some(node) = waiting.pop() {
            match &node.kind {
                _ if self.ruler.gap(node, self.node.bounds.iter().copied()) > self.ruler.outer => {}
                Kind::Branch(..) if node.is_crowd => crowds.push(Self { node, ..self }),
                Kind::Branch(_, children) => waiting.extend(children.iter().map(|child| &**child)),
                Kind::Leaf(leaf) => points.extend(&leaf.slots[..node.size as usize]),
            }
        }
        (points, crowds)
    }
}
