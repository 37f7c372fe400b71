//! Points that are all within the distance of each other, and have enough mass together.

use fearless_simd::Simd;
use smallvec::{SmallVec, smallvec};

use super::ruler::Point;
use super::tree::NodeId;
use super::walk::Walker;
use crate::base::simd::with_simd;
use crate::distance::lanes::lanes;
use crate::distance::{Row, larger};

type Stack<T> = SmallVec<[T; 32]>;

#[derive(Clone, Copy)]
pub struct Crowd<'tree> {
    walker: &'tree Walker,
    id: NodeId,
}

impl<'tree> Crowd<'tree> {
    pub(super) fn new(walker: &'tree Walker, id: NodeId) -> Self {
        Self { walker, id }
    }

    /// Tells crowds apart for as long as the index does not change.
    pub fn key(self) -> u32 {
        self.id
    }

    /// Any one member.
    pub fn member(self) -> u32 {
        let (tree, mut id) = (&self.walker.tree, self.id);
        while let Some([left, _]) = tree.node(id).children {
            id = left;
        }
        tree.bucket(id).panels().next().map_or(0, |panel| panel.slot(0))
    }

    pub fn members(self) -> impl Iterator<Item = u32> {
        self.walker.tree.points(self.id).map(|(slot, ..)| slot)
    }

    /// Whether any member is within the distance of a row.
    pub fn touches(self, row: Row) -> bool {
        self.mass_near(row, 1, |_| 1) > 0
    }

    /// The mass within the distance of a row, or at least `enough` of it.
    pub fn mass_near(self, row: Row, enough: u64, mass_of: impl Fn(u32) -> u64) -> u64 {
        with_simd!(simd => self.weigh(simd, &Point::of(row), enough, &mass_of))
    }

    #[inline(always)]
    pub(super) fn weigh<S: Simd>(
        self,
        simd: S,
        point: &[f64],
        enough: u64,
        mass_of: impl Fn(u32) -> u64,
    ) -> u64 {
        let Walker { tree, ruler } = self.walker;
        let (mut mass, mut next, mut waiting) = (0u64, Some(self.id), Stack::new());
        while let Some(id) = next.take().or_else(|| waiting.pop()).filter(|_| mass < enough) {
            let (node, bounds) = (tree.node(id), tree.bounds(id));
            let farthest = bounds.iter().zip(point).map(|(it, x)| larger(x - it[0], it[1] - x));
            if ruler.gap_to(bounds, point) > ruler.outer {
                continue;
            } else if ruler.spans(farthest) {
                mass = mass.saturating_add(tree.totals(id).mass);
            } else if let Some(children) = node.children {
                let side = node.pivot.side(point, 0);
                waiting.push(children[1 - side]);
                next = Some(children[side]);
            } else {
                for panel in tree.bucket(id).panels() {
                    let hits = lanes(ruler.hits(simd, panel, point));
                    mass += hits.map(|lane| mass_of(panel.slot(lane))).sum::<u64>();
                }
            }
        }
        mass
    }

    /// Whether any two members of two crowds are within the distance.
    pub fn meets(self, other: Self) -> bool {
        let Walker { tree, ruler } = self.walker;
        let mut waiting: Stack<_> = smallvec![(self.id, other.id)];
        while let Some((a, b)) = waiting.pop() {
            let (large, small) =
                if tree.totals(a).height >= tree.totals(b).height { (a, b) } else { (b, a) };
            if let Some(children) = tree.node(large).children {
                let gap = |child| ruler.gap(tree.bounds(child), tree.bounds(small).iter().copied());
                let [a, b] = children.map(|child| (gap(child), child));
                let nearer_last = if a.0 <= b.0 { [b, a] } else { [a, b] };
                let near = nearer_last.into_iter().filter(|(gap, _)| *gap <= ruler.outer);
                waiting.extend(near.map(|(_, child)| (child, small)));
                continue;
            }
            let places = tree.bucket(large).places();
            let mut points = places
                .map(|(panel, lane)| Point::from_fn(tree.width, |axis| panel.axes[axis][lane]));
            if points.any(|point| Self { id: small, ..self }.touches(point[..].into())) {
                return true;
            }
        }
        false
    }

    /// The points and the crowds that may be near some member.
    pub fn surroundings(self) -> (Vec<u32>, Vec<Self>) {
        let Walker { tree, ruler } = self.walker;
        let (mut points, mut crowds, mut waiting) = (Vec::new(), Vec::new(), vec![tree.root]);
        while let Some(id) = waiting.pop() {
            if ruler.gap(tree.bounds(id), tree.bounds(self.id).iter().copied()) > ruler.outer {
                continue;
            }
            match tree.node(id).children {
                _ if tree.node(id).is_crowd => crowds.push(Self { id, ..self }),
                Some(children) => waiting.extend(children),
                None => {
                    points.extend(tree.bucket(id).places().map(|(panel, lane)| panel.slot(lane)))
                }
            }
        }
        (points, crowds)
    }
}
