//! Finds the cheapest merges among many centroids, in linear memory, on an index that follows them.

use super::centroids::{Centroids, Finder, Step};
use super::hunt::Hunt;
use super::places::Places;
use super::sieve::Sieve;
use crate::base::simd::with_simd;
use crate::base::{Control, Result};
use crate::distance::RowPanel;
use crate::distance::tile::LANES;
use crate::graph::NOBODY;
use crate::neighbors::{Neighbor, Walk};

pub struct Indexed {
    index: Places,
    sieve: Option<Sieve>,
}

impl Indexed {
    pub fn new(all: &Centroids, control: &Control) -> Result<Self> {
        let index = Places::new(all, control)?;
        let living = index.shape.leaves.iter().flat_map(|leaf| leaf.points()).copied().collect();
        Ok(Self { sieve: Sieve::of(all, living), index })
    }

    fn hunt(&self, all: &Centroids, clusters: &[u32], control: &Control) -> Result<Vec<Neighbor>> {
        let (index, mut found) = (&self.index, Vec::with_capacity(clusters.len()));
        let mut walk = Walk::new(&index.tree, &index.shape);
        let mut hunt = Hunt::new(index, all.places.width());
        for packet in clusters.chunks(LANES) {
            with_simd!(simd => hunt.run(simd, &mut walk, all, packet, control))?;
            let nearest = |lane| Neighbor::new(hunt.costs[lane], hunt.partners[lane]);
            found.extend((0..packet.len()).map(nearest));
        }
        Ok(found)
    }

    /// The same partners, with only the close calls hunted.
    fn sift(
        &self,
        sieve: &Sieve,
        all: &Centroids,
        clusters: &[u32],
        control: &Control,
    ) -> Result<Vec<Neighbor>> {
        let mut partners = Vec::with_capacity(clusters.len());
        let mut panel = RowPanel::new(all.places.width());
        for packet in clusters.chunks(LANES) {
            let found = with_simd!(simd => sieve.partners(simd, all, packet, &mut panel));
            partners.extend_from_slice(&found[..packet.len()]);
        }
        let nearest = |own, other| {
            Neighbor::new(if other == NOBODY { 0.0 } else { all.cost([own, other]) }, other)
        };
        let mut found = Vec::from_iter(clusters.iter().zip(partners).map(|(&a, b)| nearest(a, b)));
        // Costs that underflow tie in a hunt, and both searches must keep one order.
        let open = Vec::from_iter((0..clusters.len()).filter(|&at| found[at].reduced() < 1e-280));
        if !open.is_empty() {
            let hunted =
                self.hunt(all, &Vec::from_iter(open.iter().map(|&at| clusters[at])), control)?;
            for (at, other) in open.into_iter().zip(hunted) {
                found[at] = nearest(clusters[at], other.point());
            }
        }
        Ok(found)
    }
}

impl Finder for Indexed {
    fn is_stale(&self, living: usize) -> bool {
        3 * living < 2 * self.index.built_for
    }

    fn follow(&mut self, all: &Centroids, ends: [u32; 2], _: Step) {
        self.index.follow(all, ends);
        self.sieve.iter_mut().for_each(|sieve| sieve.follow(all, ends));
    }

    fn search(
        &mut self,
        all: &Centroids,
        clusters: &mut [u32],
        control: &Control,
    ) -> Result<Vec<Neighbor>> {
        let index = &self.index;
        clusters.sort_unstable_by_key(|&cluster| index.slots[cluster as usize]);
        let width = all.places.width();
        let cycles = index.shape.leaves.len().min(2 << width.min(20)) * (width + 8) + 200;
        let tasks = clusters.chunks(LANES * (1 + 20_000 / cycles));
        let found = control.map(clusters.len() * cycles, tasks, |own| match &self.sieve {
            // A screen costs as much for one cluster as for sixteen.
            Some(sieve) if own.len() * width >= 48 => self.sift(sieve, all, own, control),
            _ => self.hunt(all, own, control),
        })?;
        Ok(found.concat())
    }
}
