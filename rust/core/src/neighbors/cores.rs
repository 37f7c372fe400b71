//! Core distances: how far each point must look to have a given weight around it, its own included.

use std::sync::Mutex;

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use super::{Neighbor, Neighbors, Quest, Shape, Tree, Walk};
use crate::base::simd::with_simd;
use crate::base::{Control, Result, ensure_memory};
use crate::distance::lanes::{Axis, Mask, Probe, Readings, lanes, load, not_above};
use crate::distance::tile::{LANES, Line};
use crate::distance::{OCTET, blocks};

/// Up to these, ranking distances in lanes beats keeping the neighbours of each point.
const WIDEST_IN_LANES: usize = 6;
const MOST_IN_LANES: usize = 256;

/// All distances are reduced.
pub struct Cores {
    pub distances: Vec<f64>,
    /// If finding those took a search for each point: the same number of its nearest for each.
    pub lists: Vec<Neighbor>,
}

impl Neighbors<'_> {
    /// The cloud has no blank rows, and the `wanted` weight. At least `listed` nearest are sought.
    pub fn cores(
        &self,
        weights: Option<&[f64]>,
        wanted: f64,
        listed: usize,
        control: &Control,
    ) -> Result<Cores> {
        let (cloud, count) = (self.cloud(), wanted.ceil() as usize);
        let mut distances = vec![0.0; cloud.len()];
        if let Some(tree) = self.index().exact_tree().filter(|_| cloud.width() <= WIDEST_IN_LANES)
            && (weights.is_none() && count <= MOST_IN_LANES)
        {
            if count > 1 {
                rank_in_lanes(tree, self.index().shape(), count, &mut distances, control)?;
            }
            return Ok(Cores { distances, lists: Vec::new() });
        }
        let listed = listed.min(cloud.len());
        ensure_memory(
            (16 * listed * cloud.len()) as f64,
            "the neighbours of these rows",
            "use fewer rows",
        )?;
        let mut lists = vec![Neighbor::new(0.0, 0); listed * cloud.len()];
        const BLOCK: usize = 64;
        let mut parts = lists.chunks_mut((BLOCK * listed).max(1));
        let shared = distances
            .chunks_mut(BLOCK)
            .map(|it| Mutex::new((it, parts.next().unwrap_or_default())));
        let shared: Vec<_> = shared.collect();
        self.for_each_around(cloud, (weights, wanted), listed, control, &|point, found, core| {
            let (distances, lists) = &mut *shared[point / BLOCK].lock().expect("no writer panics");
            distances[point % BLOCK] = found[core].reduced();
            lists[point % BLOCK * listed..][..listed].copy_from_slice(&found[..listed]);
        })?;
        drop(shared);
        Ok(Cores { distances, lists })
    }
}

fn rank_in_lanes(
    tree: &Tree<f64>,
    shape: &Shape,
    count: usize,
    out: &mut [f64],
    control: &Control,
) -> Result<()> {
    let tasks = blocks(0..shape.leaves.len(), 128);
    let found = control.map(out.len() * (100 + 10 * count), tasks, |leaves| {
        let mut walk = Walk::new(tree, shape);
        let ranks = vec![Line([0.0; LANES]); count];
        let mut quest = Ranks { tree, shape, panel: &[], ranks, readings: Readings::default() };
        leaves
            .map(|leaf| with_simd!(simd => quest.run(simd, &mut walk, leaf, control)))
            .collect::<Result<Vec<_>>>()
    })?;
    for (leaf, distances) in shape.leaves.iter().zip(found.iter().flatten()) {
        leaf.points()
            .iter()
            .zip(distances)
            .for_each(|(&point, distance)| out[point as usize] = *distance);
    }
    Ok(())
}

/// The least distances from the points of one leaf, in order, with a point in each lane.
struct Ranks<'a> {
    tree: &'a Tree<f64>,
    shape: &'a Shape,
    panel: &'a [Axis<f64>],
    ranks: Vec<Axis<f64>>,
    readings: Readings<f64>,
}

impl Ranks<'_> {
    #[simd]
    fn run<S: Simd>(
        &mut self,
        simd: S,
        walk: &mut Walk<f64>,
        leaf: usize,
        control: &Control,
    ) -> Result<[f64; LANES]> {
        self.panel = self.tree.panel(leaf);
        self.ranks.fill(Line([f64::INFINITY; LANES]));
        walk.out_from_leaf(simd, self, (leaf, Mask::MAX), control)?;
        Ok(*self.limits())
    }

    #[inline(always)]
    fn limits(&self) -> &[f64; LANES] {
        &self.ranks[self.ranks.len() - 1].0
    }
}

impl Quest<f64> for Ranks<'_> {
    #[inline(always)]
    fn panel(&self) -> &[Axis<f64>] {
        self.panel
    }

    #[inline(always)]
    fn open<S: Simd>(&self, simd: S, _: usize, gaps: &[f64; LANES]) -> Mask {
        !not_above(simd, self.limits(), gaps)
    }

    #[inline(always)]
    fn take<S: Simd>(&mut self, simd: S, node: usize, _: Mask) {
        let leaf = self.shape.first_leaf(node);
        let (occupied, limits) = (self.shape.occupied(leaf), &[f64::INFINITY; LANES]);
        // Their points against our lanes, so that each reading is one more distance for every lane.
        let probe = Probe { panel: self.tree.panel(leaf), lanes: occupied, limits };
        probe.measure(simd, self.tree.gauge.screen(), self.panel, &mut self.readings);
        let mut useful = 0;
        for (point, distances) in self.readings.distances.iter().enumerate() {
            useful |= Mask::from(not_above(simd, self.limits(), distances) != Mask::MAX) << point;
        }
        for point in lanes(useful & occupied) {
            let distances = &self.readings.distances[point];
            let mut carried: [f64x8<S>; 2] = [load(simd, distances, 0), load(simd, distances, 1)];
            for Line(rank) in &mut self.ranks {
                for (part, carried) in carried.iter_mut().enumerate() {
                    let own = load(simd, rank, part);
                    own.min(*carried).store_slice(&mut rank[part * OCTET..][..OCTET]);
                    *carried = own.max(*carried);
                }
            }
        }
    }
}
