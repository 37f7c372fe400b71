//! The order of OPTICS on an index, in reduced distances.
//!
//! Each node knows the least and the greatest reachability among its waiting points. The first picks
//! the next point. The second spares a node the visit of any point that is too far to improve it.
//! A point also leaves out what is beyond its horizon, and goes on from there only if the next
//! reachability would be greater. By then most of what it left out is done.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use crate::base::simd::with_simd;
use crate::base::{Control, Result};
use crate::distance::lanes::{Lane, between_boxes, distances_to_point, lanes, load, not_above};
use crate::distance::tile::LANES;
use crate::distance::{Cloud, OCTET, larger, smaller};
use crate::graph::{Growth, NOBODY};
use crate::neighbors::{Neighbor, Shape, Tree, TreeJob};

/// The reachability of a lane that holds no waiting point. Nothing improves on it.
const DONE: f64 = -1.0;
/// How much each visit of a point widens its reduced horizon.
const WIDENING: f64 = 4.0;

pub struct Order<'a> {
    pub cloud: &'a Cloud<'a>,
    /// Infinite for a point that reaches none.
    pub cores: &'a [f64],
    /// The longest distance that counts.
    pub limit: f64,
    pub control: &'a Control<'a>,
}

impl TreeJob for Order<'_> {
    type Output = Result<Growth>;

    /// The tree must be of boxes.
    fn run<T: Lane>(self, tree: &Tree<T>, shape: &Shape) -> Result<Growth> {
        let (count, unreached) = (self.cloud.len(), self.limit.next_up());
        let start =
            |len: u8| std::array::from_fn(|lane| if lane < len.into() { unreached } else { DONE });
        let mut front = Front {
            tree,
            shape,
            cloud: self.cloud,
            reaches: shape.leaves.iter().map(|leaf| start(leaf.len)).collect(),
            predecessors: vec![[NOBODY; LANES]; shape.leaves.len()],
            nodes: Vec::new(),
            place: vec![T::default(); tree.corners(0).0.len()],
            visited: Vec::new(),
        };
        front.nodes =
            shape.fold(|leaf| with_simd!(simd => front.extremes(simd, leaf)), Extremes::join);
        let slots = shape.slots(count);
        let (costs, predecessors) = (vec![f64::INFINITY; count], vec![NOBODY; count]);
        let mut growth = Growth { order: Vec::with_capacity(count), costs, predecessors };
        // Points with a horizon, by their places in the order.
        let (mut unfinished, mut steps) = (BinaryHeap::<Reverse<Neighbor>>::new(), 0u32);
        while growth.order.len() < count {
            steps = steps.wrapping_add(1);
            if steps % 16 == 0 {
                self.control.check()?;
                self.control.report("rows", growth.order.len(), count);
            }
            let next = front.nodes[shape.nodes.len() - 1].least;
            let resumed = unfinished.peek().filter(|it| it.0.reduced() <= next.reduced());
            let (rank, horizon, leaf) = if let Some(&Reverse(resumed)) = resumed {
                unfinished.pop();
                (resumed.point(), resumed.reduced(), usize::MAX)
            } else {
                let (point, slot) = (next.point() as usize, slots[next.point() as usize] as usize);
                if next.reduced() < unreached {
                    growth.costs[point] = next.reduced();
                    growth.predecessors[point] =
                        growth.order[front.predecessors.as_flattened()[slot] as usize];
                }
                growth.order.push(next.point());
                front.reaches.as_flattened_mut()[slot] = DONE;
                (growth.order.len() as u32 - 1, self.cores[point], slot / LANES)
            };
            let point = growth.order[rank as usize] as usize;
            let horizon = if tree.gauge.is_narrow() { WIDENING * horizon } else { f64::INFINITY };
            // A repeat of an earlier point has nothing more to offer.
            let core = if growth.costs[point] == 0.0 { f64::INFINITY } else { self.cores[point] };
            let visitor = Visitor { point, rank, core, horizon };
            let beyond = with_simd!(simd => front.visit(simd, visitor, leaf));
            if beyond < unreached {
                unfinished.push(Reverse(Neighbor::new(beyond, rank)));
            }
        }
        Ok(growth)
    }
}

#[derive(Clone, Copy)]
struct Visitor {
    point: usize,
    /// Its place in the order.
    rank: u32,
    core: f64,
    horizon: f64,
}

#[derive(Clone, Copy)]
struct Extremes {
    least: Neighbor,
    most: f64,
}

impl Extremes {
    #[inline(always)]
    fn join(self, other: Self) -> Self {
        Self { least: smaller(self.least, other.least), most: larger(self.most, other.most) }
    }
}

struct Front<'a, T> {
    tree: &'a Tree<T>,
    shape: &'a Shape,
    cloud: &'a Cloud<'a>,
    reaches: Vec<[f64; LANES]>,
    /// By their places in the order.
    predecessors: Vec<[u32; LANES]>,
    nodes: Vec<Extremes>,
    /// The point being visited, as lanes hold it.
    place: Vec<T>,
    /// The nodes that it has entered, parents first.
    visited: Vec<usize>,
}

impl<T: Lane> Front<'_, T> {
    #[inline(always)]
    fn extremes<S: Simd>(&self, simd: S, leaf: usize) -> Extremes {
        let [low, high] = [load(simd, &self.reaches[leaf], 0), load(simd, &self.reaches[leaf], 1)];
        let never = fearless_simd::f64x8::splat(simd, f64::INFINITY);
        let least = low
            .simd_eq(DONE)
            .select(never, low)
            .min(high.simd_eq(DONE).select(never, high))
            .reduce_min();
        let places = low.simd_eq(least).to_bitmask() | high.simd_eq(least).to_bitmask() << OCTET;
        let first = lanes(places as u16).map(|lane| self.shape.leaves[leaf].points[lane]).min();
        Extremes {
            least: Neighbor::new(least, first.unwrap_or(NOBODY)),
            most: low.max(high).reduce_max(),
        }
    }

    /// Lets a point reach the others, and brings a leaf that has changed up to date. Returns a lower
    /// bound on the distances that it left out.
    #[simd]
    fn visit<S: Simd>(&mut self, simd: S, visitor: Visitor, changed: usize) -> f64 {
        let (Visitor { point, core, horizon, .. }, mut beyond) = (visitor, f64::INFINITY);
        let Self { tree, shape, .. } = *self;
        let size = tree.gauge.place(self.cloud.row(point), &mut self.place[..tree.gauge.width()]);
        self.visited.clear();
        self.visited.push(shape.nodes.len() - 1);
        let mut done = 0;
        while let Some(&node) = self.visited.get(done) {
            done += 1;
            let Some(children) = shape.children(node) else {
                self.reach(simd, visitor, size, shape.first_leaf(node));
                self.nodes[node] = self.extremes(simd, shape.first_leaf(node));
                continue;
            };
            for child in children {
                let most = self.nodes[child].most;
                let mut is_near = core < most;
                if is_near {
                    let (screen, place) = (tree.gauge.screen(), &self.place[..]);
                    let gap = between_boxes(screen, tree.corners(child), (place, place));
                    is_near = gap <= tree.gauge.band::<T>(most, size).outer.into();
                    let least = if screen == tree.gauge.norm() {
                        gap
                    } else {
                        screen.length(gap) / tree.gauge.leeway()
                    };
                    if is_near && least > horizon {
                        (is_near, beyond) = (false, smaller(beyond, least));
                    }
                }
                if is_near || shape.nodes[child].leaves().contains(&changed) {
                    self.visited.push(child);
                }
            }
        }
        for &node in self.visited.iter().rev() {
            if let Some([left, right]) = shape.children(node) {
                self.nodes[node] = self.nodes[left].join(self.nodes[right]);
            }
        }
        beyond
    }

    #[inline(always)]
    fn reach<S: Simd>(&mut self, simd: S, visitor: Visitor, size: f32, leaf: usize) {
        let Visitor { point, rank, core, .. } = visitor;
        let (gauge, reaches) = (&self.tree.gauge, &mut self.reaches[leaf]);
        let screened = distances_to_point(simd, gauge.screen(), self.tree.panel(leaf), &self.place);
        let mut offers = [core; LANES];
        if gauge.is_exact() {
            offers
                .iter_mut()
                .zip(screened)
                .for_each(|(offer, length)| *offer = larger(*offer, length.into()));
        } else {
            for lane in lanes(not_above(simd, &offers, reaches)) {
                let other = self.cloud.row(self.shape.leaves[leaf].points[lane] as usize);
                offers[lane] = match screened[lane] > gauge.band(reaches[lane], size).outer {
                    true => f64::INFINITY,
                    false => larger(core, gauge.norm().between(self.cloud.row(point), other)),
                };
            }
        }
        for ((reach, predecessor), offer) in
            reaches.iter_mut().zip(&mut self.predecessors[leaf]).zip(offers)
        {
            let tied = if offer == *reach { smaller(rank, *predecessor) } else { *predecessor };
            *predecessor = if offer < *reach { rank } else { tied };
            *reach = smaller(offer, *reach);
        }
    }
}
