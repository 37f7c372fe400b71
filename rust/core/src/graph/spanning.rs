//! The minimum spanning tree of points, by Borůvka's rounds (1926) on an index.
//!
//! An edge weighs the largest of its length and its ends' core distances. In each round every part
//! takes a lightest edge out of itself, so there are at most log n. A point remembers its nearest
//! outsider or a bound on that, and searches again only if it might beat what its part has. Of equal
//! edges any may be taken, since every such tree has the same clusters at every height. Tasks share
//! nothing within a round, so the choice does not depend on the threads.

use std::ops::Range;

use super::contraction::{Contracted, Contraction};
use super::scout::{Lead, Scout};
use super::{Edge, NOBODY};
use crate::base::simd::with_simd;
use crate::base::{Control, Result};
use crate::distance::lanes::{Lane, Mask, lanes, lanes_where};
use crate::distance::tile::LANES;
use crate::distance::{Cloud, blocks, larger};
use crate::neighbors::{Cores, Neighbor, Neighbors, Shape, Tree, TreeJob, Walk};

/// The part of a node whose points are in several.
pub(super) const MIXED: u32 = u32::MAX;

/// The edges, in no order and with reduced heights.
pub fn spanning_tree(neighbors: &Neighbors, cores: Cores, control: &Control) -> Result<Vec<Edge>> {
    neighbors.index().with_tree(Rounds { cloud: neighbors.cloud(), cores, control })
}

struct Rounds<'a> {
    cloud: &'a Cloud<'a>,
    cores: Cores,
    control: &'a Control<'a>,
}

/// The parts so far. A slot is a lane of a leaf, and spare ones copy their leaf's first.
pub(super) struct Forest<'a> {
    pub cloud: &'a Cloud<'a>,
    pub shape: &'a Shape,
    pub cores: Vec<[f64; LANES]>,
    pub parts: Vec<[u32; LANES]>,
    /// For each node.
    pub least_cores: Vec<f64>,
    pub node_parts: Vec<u32>,
    /// Whether any part has more than one point.
    pub has_joined: bool,
    /// For each part: its number of points, and its lightest edge yet, between slots.
    sizes: Vec<u32>,
    best: Vec<Edge>,
}

/// The nearest of each point, as their reduced distances and their slots.
struct Lists<'a> {
    shape: &'a Shape,
    len: usize,
    entries: Vec<(f64, u32)>,
}

impl<'a> Lists<'a> {
    fn new(shape: &'a Shape, count: usize, lists: Vec<Neighbor>) -> Self {
        let (len, slots) =
            (lists.len() / count, if lists.is_empty() { Vec::new() } else { shape.slots(count) });
        Self {
            shape,
            len,
            entries: lists
                .into_iter()
                .map(|it| (it.reduced(), slots[it.point() as usize]))
                .collect(),
        }
    }

    fn of(&self, slot: u32) -> &[(f64, u32)] {
        &self.entries[self.shape.point_in(slot) as usize * self.len..][..self.len]
    }
}

const NO_EDGE: Edge = Edge { ends: [NOBODY; 2], height: f64::INFINITY };

impl TreeJob for Rounds<'_> {
    type Output = Result<Vec<Edge>>;

    fn run<T: Lane>(self, tree: &Tree<T>, shape: &Shape) -> Self::Output {
        let Self { cloud, cores, control } = self;
        let mut forest = Forest::new(cloud, shape, cores.distances);
        let listed = if cores.lists.is_empty() { 0 } else { Mask::MAX };
        let new_lead =
            |cores: &[f64; LANES]| Lead { floors: *cores, partners: [NOBODY; LANES], listed };
        let mut leads = Vec::from_iter(forest.cores.iter().map(new_lead));
        let lists = Lists::new(shape, cloud.len(), cores.lists);
        let size = (leads.len() / 64).clamp(if cloud.width() > 8 { 4 } else { 32 }, 512);
        let (mut edges, cycles) = (Vec::with_capacity(cloud.len()), cloud.len() * cloud.width());
        while forest.sizes.len() > 1 {
            // The others' edges are enough, and this one's search is the longest.
            let idle =
                (0..forest.sizes.len() as u32).max_by_key(|&part| forest.sizes[part as usize]);
            let tasks = blocks(0..leads.len(), size).zip(leads.chunks_mut(size));
            let offers = control.map(4 * cycles, tasks, |task| Ok(forest.recall(task, &lists)))?;
            forest.accept(offers);
            forest.best[idle.unwrap_or(0) as usize] = Edge { height: 0.0, ..NO_EDGE };
            // In waves, since the first round's offers are as many as the points.
            for wave in blocks(0..leads.len(), 32 * size) {
                let tasks = blocks(wave.clone(), size).zip(leads[wave].chunks_mut(size));
                let search = |task| forest.search(tree, task, control);
                forest.accept(control.map(50 * cycles, tasks, search)?);
            }
            forest.join(&mut edges, control)?;
            control.report("edges", edges.len(), cloud.len() - 1);
        }
        Ok(edges)
    }
}

impl<'a> Forest<'a> {
    fn new(cloud: &'a Cloud<'a>, shape: &'a Shape, cores: Vec<f64>) -> Self {
        let cores = Vec::from_iter(
            shape.leaves.iter().map(|leaf| leaf.points.map(|point| cores[point as usize])),
        );
        let mut count = 0;
        let number = |len: u8| {
            let first = count;
            count += u32::from(len);
            std::array::from_fn(|lane| first + if lane < len.into() { lane as u32 } else { 0 })
        };
        let parts = shape.leaves.iter().map(|leaf| leaf.len).map(number).collect();
        let least_cores =
            shape.fold(|leaf| cores[leaf].into_iter().fold(f64::INFINITY, f64::min), f64::min);
        let (sizes, best) = (vec![1; cloud.len()], vec![NO_EDGE; cloud.len()]);
        Self {
            cloud,
            shape,
            cores,
            parts,
            least_cores,
            node_parts: vec![MIXED; shape.nodes.len()],
            has_joined: false,
            sizes,
            best,
        }
    }

    #[inline(always)]
    fn part(&self, slot: u32) -> u32 {
        self.parts.as_flattened()[slot as usize]
    }

    /// Offers the edges that are known without a search, and forgets those that have gone inside.
    fn recall(&self, (leaves, leads): (Range<usize>, &mut [Lead]), lists: &Lists) -> Offers {
        let mut offers = Offers::default();
        for (leaf, lead) in leaves.zip(leads) {
            let known = lead.listed | lanes_where(|lane| lead.partners[lane] != NOBODY);
            for lane in lanes(known & self.shape.occupied(leaf)) {
                let (slot, part, partner) =
                    ((leaf * LANES + lane) as u32, self.parts[leaf][lane], lead.partners[lane]);
                if partner != NOBODY && self.part(partner) != part {
                    offers.add(part, Edge { ends: [slot, partner], height: lead.floors[lane] });
                    continue;
                }
                lead.partners[lane] = NOBODY;
                if lead.listed >> lane & 1 == 1 {
                    offers.add(part, self.consult(lists.of(slot), slot, lead));
                }
            }
        }
        offers
    }

    /// The lightest edge out that a point's list of neighbours has.
    fn consult(&self, list: &[(f64, u32)], slot: u32, lead: &mut Lead) -> Edge {
        let (lane, part, cores) =
            (slot as usize % LANES, self.part(slot), self.cores.as_flattened());
        let (core, mut lightest) = (cores[slot as usize], NO_EDGE);
        for &(length, other) in list {
            let height = larger(length, larger(core, cores[other as usize]));
            if height < lightest.height && self.part(other) != part {
                lightest = Edge { ends: [slot, other], height };
            }
        }
        let (unlisted, (nearest, first)) = (larger(list[list.len() - 1].0, core), list[0]);
        if nearest == 0.0 && first != slot && self.part(first) == part {
            // An earlier repeat of this point searches for both.
            (lead.floors[lane], lightest) = (f64::INFINITY, NO_EDGE);
        }
        lead.floors[lane] = larger(lead.floors[lane], lightest.height.min(unlisted));
        match lightest.height <= unlisted {
            true => lead.partners[lane] = lightest.ends[1],
            false => lead.listed &= !(1 << lane),
        }
        lightest
    }

    fn search<T: Lane>(
        &self,
        tree: &Tree<T>,
        (leaves, leads): (Range<usize>, &mut [Lead]),
        control: &Control,
    ) -> Result<Offers> {
        let (mut offers, mut walk, mut scout) =
            (Offers::default(), Walk::new(tree, self.shape), Scout::new(tree, self));
        for (leaf, lead) in leaves.zip(leads) {
            let parts = &self.parts[leaf];
            let to_beat = |part: u32| self.best[part as usize].height.min(offers.lightest(part));
            let is_whole = is_uniform(parts);
            let mut bounds = [to_beat(parts[0]); LANES];
            if !is_whole {
                bounds
                    .iter_mut()
                    .zip(parts)
                    .for_each(|(bound, &part)| *bound = self.best[part as usize].height);
            }
            let found = with_simd!(simd => scout.search(simd, &mut walk, (leaf, is_whole), bounds, lead, control))?;
            for lane in lanes(found) {
                let ends = [(leaf * LANES + lane) as u32, lead.partners[lane]];
                offers.add(parts[lane], Edge { ends, height: lead.floors[lane] });
            }
        }
        Ok(offers)
    }

    fn accept(&mut self, offers: Vec<Offers>) {
        for (part, edge) in offers.into_iter().flat_map(|offers| offers.edges) {
            if edge.height < self.best[part as usize].height {
                self.best[part as usize] = edge;
            }
        }
    }

    /// Takes each part's edge, and numbers the new parts. Parts are in the order of the index, so
    /// blocks of them have most edges to themselves.
    fn join(&mut self, edges: &mut Vec<Edge>, control: &Control) -> Result<()> {
        const BLOCK: usize = 1 << 13;
        let count = self.sizes.len();
        let mut inner = control.map(60 * count, blocks(0..count, BLOCK), |block| {
            let (mut contraction, mut crossing) = (Contraction::new(block.len()), Vec::new());
            for part in block.clone().filter(|&part| self.best[part].ends[0] != NOBODY) {
                let Edge { ends, height } = self.best[part];
                let edge = Edge { ends: ends.map(|slot| self.shape.point_in(slot)), height };
                match self.part(ends[1]) as usize {
                    other if block.contains(&other) => {
                        contraction.take([part - block.start, other - block.start], edge)
                    }
                    other => crossing.push(([part, other], edge)),
                }
            }
            Ok((contraction.finish(&self.sizes[block]), crossing))
        })?;
        self.best = Vec::new();
        let (mut firsts, mut sizes) = (Vec::new(), Vec::new());
        for (block, _) in &mut inner {
            firsts.push(sizes.len());
            sizes.append(&mut block.sizes);
            edges.extend(std::mem::take(&mut block.edges));
        }
        let group = |part: usize| {
            firsts[part / BLOCK] + inner[part / BLOCK].0.numbers[part % BLOCK] as usize
        };
        let mut contraction = Contraction::new(sizes.len());
        for (parts, edge) in inner.iter().flat_map(|(_, crossing)| crossing) {
            contraction.take(parts.map(group), *edge);
        }
        let Contracted { numbers, sizes, edges: crossing } = contraction.finish(&sizes);
        edges.extend(crossing);
        let mut all = Vec::with_capacity(count);
        for ((block, _), first) in inner.iter().zip(firsts) {
            all.extend(block.numbers.iter().map(|&own| numbers[first + own as usize]));
        }
        let renumber = |parts: &mut [u32; LANES]| {
            match is_uniform(parts) {
                true => *parts = [all[parts[0] as usize]; LANES],
                false => parts.iter_mut().for_each(|part| *part = all[*part as usize]),
            }
            if is_uniform(parts) { parts[0] } else { MIXED }
        };
        let (cycles, tasks) = (40 * self.parts.len(), self.parts.chunks_mut(1024));
        let leaves = control
            .map(cycles, tasks, |task| Ok(Vec::from_iter(task.iter_mut().map(renumber))))?
            .concat();
        self.node_parts =
            self.shape.fold(|leaf| leaves[leaf], |a, b| if a == b { a } else { MIXED });
        self.best = vec![NO_EDGE; sizes.len()];
        (self.sizes, self.has_joined) = (sizes, true);
        Ok(())
    }
}

#[inline(always)]
fn is_uniform(parts: &[u32; LANES]) -> bool {
    parts.iter().fold(0, |differences, part| differences | part ^ parts[0]) == 0
}

/// The edges that one task has for parts. It keeps only the lightest of the parts that it met lately.
struct Offers {
    edges: Vec<(u32, Edge)>,
    /// Positions in `edges`, by the low bits of their parts.
    recent: [u32; 256],
}

impl Default for Offers {
    fn default() -> Self {
        Self { edges: Vec::new(), recent: [NOBODY; 256] }
    }
}

impl Offers {
    #[inline(always)]
    fn lightest(&self, part: u32) -> f64 {
        let known = self.edges.get(self.recent[usize::from(part as u8)] as usize);
        known.filter(|known| known.0 == part).map_or(f64::INFINITY, |known| known.1.height)
    }

    #[inline(always)]
    fn add(&mut self, part: u32, edge: Edge) {
        let recent = &mut self.recent[usize::from(part as u8)];
        match self.edges.get_mut(*recent as usize) {
            Some((known, lightest)) if *known == part => {
                if edge.height < lightest.height {
                    *lightest = edge;
                }
            }
            _ => {
                *recent = self.edges.len() as u32;
                self.edges.push((part, edge));
            }
        }
    }
}
