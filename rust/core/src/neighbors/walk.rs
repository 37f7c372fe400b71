//! Takes a packet of up to sixteen queries through a tree together, one in each lane.
//!
//! A packet enters a node if any lane may find something there, so its queries should lie near each
//! other. A lane that has found too little to have a limit goes to its nearer child first. The
//! others follow the majority.

use fearless_simd::Simd;

use super::Shape;
use super::tree::{Bound, Tree};
use crate::base::{Control, Result};
use crate::distance::lanes::{Axis, Lane, Mask, Probe, not_above};
use crate::distance::tile::LANES;

/// What a packet looks for.
pub trait Quest<T: Lane> {
    fn panel(&self) -> &[Axis<T>];

    /// Whether a node is of no use, however near.
    #[inline(always)]
    fn ignores(&self, _node: usize) -> bool {
        false
    }

    /// The lanes that may find something in a node, given their screened distances to its box.
    fn open<S: Simd>(&self, simd: S, node: usize, gaps: &[T; LANES]) -> Mask;

    /// The lanes that would take anything.
    #[inline(always)]
    fn unlimited(&self) -> Mask {
        0
    }

    fn take<S: Simd>(&mut self, simd: S, node: usize, lanes: Mask);
}

/// Space that is reused from packet to packet.
pub struct Walk<'a, T> {
    tree: &'a Tree<T>,
    shape: &'a Shape,
    stack: Vec<Visit<T>>,
    /// The way to the last leaf that a packet set out from: each node below the root, and its sibling.
    path: Vec<(usize, usize)>,
    /// The lanes that have lately come to leaves by their bounds, and those that went in.
    arrived: u64,
    entered: u64,
    /// The packets that are still to go without the bounds of small nodes.
    blind_for: u32,
}

#[derive(Clone, Copy)]
#[repr(C, align(64))]
struct Visit<T> {
    gaps: [T; LANES],
    node: usize,
    lanes: Mask,
}

impl<'a, T: Lane> Walk<'a, T> {
    pub fn new(tree: &'a Tree<T>, shape: &'a Shape) -> Self {
        Self {
            tree,
            shape,
            stack: Vec::new(),
            path: Vec::new(),
            arrived: 0,
            entered: 0,
            blind_for: 0,
        }
    }

    /// In many dimensions the bounds of small nodes can cost more than they spare.
    #[inline(always)]
    fn judge_bounds(&mut self) {
        self.blind_for = self.blind_for.saturating_sub(1);
        if self.arrived > 2048 {
            self.blind_for = if 8 * self.entered > 7 * self.arrived { 32 } else { 0 };
            (self.arrived, self.entered) = (0, 0);
        }
    }

    #[inline(always)]
    pub fn down_from_root<S: Simd>(
        &mut self,
        simd: S,
        quest: &mut impl Quest<T>,
        lanes: Mask,
        control: &Control,
    ) -> Result<()> {
        self.judge_bounds();
        let gaps = [T::default(); LANES];
        self.stack.extend(self.shape.root().map(|node| Visit { gaps, node, lanes }));
        self.finish(simd, quest, control)
    }

    /// For queries in or near one leaf: that first, and then ever larger subtrees around it.
    #[inline(always)]
    pub fn out_from_leaf<S: Simd>(
        &mut self,
        simd: S,
        quest: &mut impl Quest<T>,
        (leaf, lanes): (usize, Mask),
        control: &Control,
    ) -> Result<()> {
        self.judge_bounds();
        let home = self.shape.redirect(&mut self.path, leaf);
        if !quest.ignores(home) {
            quest.take(simd, home, lanes);
        }
        let mut depth = self.path.len();
        while let Some(near) = self.next_sibling(quest, &mut depth) {
            let far = self.next_sibling(quest, &mut depth);
            let gaps = self.gaps(simd, quest, [near, far.unwrap_or(near)]);
            if let Some(node) = far {
                self.push_if_open(simd, quest, Visit { gaps: gaps[1], node, lanes });
            }
            self.push_if_open(simd, quest, Visit { gaps: gaps[0], node: near, lanes });
            self.finish(simd, quest, control)?;
        }
        Ok(())
    }

    /// Climbs the path from `depth` to a sibling that may be of use.
    #[inline(always)]
    fn next_sibling(&self, quest: &impl Quest<T>, depth: &mut usize) -> Option<usize> {
        let found = self.path[..*depth].iter().rposition(|(_, sibling)| !quest.ignores(*sibling));
        *depth = found.unwrap_or(0);
        found.map(|at| self.path[at].1)
    }

    #[inline(always)]
    fn push_if_open<S: Simd>(&mut self, simd: S, quest: &impl Quest<T>, visit: Visit<T>) {
        if visit.lanes & quest.open(simd, visit.node, &visit.gaps) != 0 {
            self.stack.push(visit);
        }
    }

    #[inline(always)]
    fn finish<S: Simd>(
        &mut self,
        simd: S,
        quest: &mut impl Quest<T>,
        control: &Control,
    ) -> Result<()> {
        let mut leaves_seen = 0;
        while let Some(visit) = self.stack.pop() {
            let open = visit.lanes & quest.open(simd, visit.node, &visit.gaps);
            let children = self.shape.children(visit.node);
            if children.is_none() && self.blind_for == 0 {
                self.arrived += u64::from(visit.lanes.count_ones());
                self.entered += u64::from(open.count_ones());
            }
            if open == 0 {
                continue;
            }
            if let Some(children) = children {
                self.descend(simd, quest, children, open);
                continue;
            }
            leaves_seen += 1;
            if leaves_seen % 256 == 0 {
                control.check()?;
            }
            quest.take(simd, visit.node, open);
        }
        Ok(())
    }

    #[inline(always)]
    fn gaps<S: Simd>(&self, simd: S, quest: &impl Quest<T>, [a, b]: [usize; 2]) -> [[T; LANES]; 2] {
        let (tree, zeros) = (self.tree, [T::default(); LANES]);
        if tree.bound == Bound::None
            || self.blind_for > 0 && self.shape.nodes[a].leaves().len() < 16
        {
            return [zeros; 2];
        }
        let probe = Probe { panel: quest.panel(), lanes: Mask::MAX, limits: &zeros };
        probe.distances_to_boxes(simd, tree.gauge.screen(), [tree.corners(a), tree.corners(b)])
    }

    #[inline(always)]
    fn descend<S: Simd>(
        &mut self,
        simd: S,
        quest: &impl Quest<T>,
        children: [usize; 2],
        open: Mask,
    ) {
        let gaps = self.gaps(simd, quest, children);
        let to_left = open & not_above(simd, &gaps[0], &gaps[1]);
        let first = usize::from(2 * to_left.count_ones() < open.count_ones());
        let strays = quest.unlimited() & if first == 0 { open & !to_left } else { to_left };
        let visit = |child: usize, lanes| Visit { gaps: gaps[child], node: children[child], lanes };
        if strays != 0 && !quest.ignores(children[first]) {
            self.stack.push(visit(first, strays));
        }
        for (child, lanes) in [(1 - first, open), (first, open & !strays)] {
            if !quest.ignores(children[child]) {
                self.stack.push(visit(child, lanes));
            }
        }
    }
}
