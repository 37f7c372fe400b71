//! Finds the parts of clusters that lost cores have cut off.
//!
//! Nearly always, the cores around a lost one are connected among themselves, and nothing breaks.
//! Otherwise one of each group is an *end*, and those ends are *tied*: they must be shown to be
//! connected or apart. A front grows from each end, and fronts that meet become one. Among tied
//! fronts all but the largest grow, until only that is open. A front that closes is a whole part, so
//! a split costs as much as its smaller side, and a giant cluster is never walked for a small loss.

use std::collections::VecDeque;

use rustc_hash::FxHashMap;

use super::super::window::Status;
use super::Update;
use crate::base::Result;
use crate::graph::Unions;
use crate::neighbors::dynamic::{Crowd, Dynamic};

#[derive(Default)]
pub struct Breaks {
    /// The ends, and the lost cores that tie them.
    slots: Vec<u32>,
    numbers: FxHashMap<u32, u32>,
    ties: Unions,
}

impl Breaks {
    fn number(&mut self, slot: u32) -> u32 {
        *self.numbers.entry(slot).or_insert_with(|| {
            self.slots.push(slot);
            self.ties.add()
        })
    }
}

/// A whole connected set of cores, and the border points near it.
#[derive(Default)]
pub struct Part {
    pub cores: Vec<u32>,
    pub borders: Vec<u32>,
}

/// A core, or all the cores of a crowd.
#[derive(Clone, Copy)]
enum Vertex<'a> {
    Point(u32),
    Crowd(Crowd<'a>),
}

#[derive(Default)]
struct Front {
    waiting: VecDeque<u32>,
    borders: Vec<u32>,
}

#[derive(Default)]
struct Fronts<'a> {
    vertices: Vec<Vertex<'a>>,
    /// By slot, or by the key of a crowd.
    numbers: FxHashMap<(bool, u32), u32>,
    /// For each root of `met`.
    fronts: Vec<Front>,
    met: Unions,
    ties: Unions,
}

impl Update<'_> {
    /// Looks at the `cores` that were near a core that is lost.
    pub fn mend(&mut self, lost: u32, cores: &[u32]) {
        self.huddle.gather(cores);
        // Comparing on would soon cost more than a search does.
        let search = Dynamic::cycles_per_search(self.store.kind().width(), self.window.len);
        let ends = self
            .huddle
            .one_of_each_group(256 + 4 * cores.len() + search / (4 * self.store.kind().width()));
        // A lost end hands its ties on.
        if ends.len() > 1 || self.breaks.numbers.contains_key(&lost) {
            let lost = self.breaks.number(lost);
            for end in ends {
                let end = self.breaks.number(end);
                self.breaks.ties.unite(lost, end);
            }
        }
    }

    pub fn find_parts(&mut self, index: &Dynamic) -> Result<Vec<Part>> {
        let (mut breaks, mut fronts) = (std::mem::take(&mut self.breaks), Fronts::default());
        let mut first_of_tie = FxHashMap::default();
        for (number, &slot) in (0..).zip(&breaks.slots) {
            if self.window.is_core(slot) {
                let end = fronts.number(
                    index.crowd_of(self.store, slot).map_or(Vertex::Point(slot), Vertex::Crowd),
                );
                fronts
                    .ties
                    .unite(end, *first_of_tie.entry(breaks.ties.find(number)).or_insert(end));
            }
        }
        let mut open: Vec<_> = (0..fronts.vertices.len() as u32).collect();
        loop {
            let (mut points, mut crowds) = (Vec::new(), Vec::new());
            for number in fronts.next_round(&mut open) {
                match fronts.vertices[number as usize] {
                    Vertex::Point(slot) => points.push(slot),
                    Vertex::Crowd(crowd) => crowds.push(crowd),
                }
            }
            if open.is_empty() {
                return Ok(fronts.closed());
            }
            self.search(index, &points, true, |this, slot, near| {
                let own = fronts.number(Vertex::Point(slot));
                near.points.iter().for_each(|&other| this.reach(&mut fronts, own, other, || true));
                for &crowd in near.crowds {
                    fronts.meet(own, Vertex::Crowd(crowd), || true);
                }
            })?;
            for crowd in crowds {
                self.control.check()?;
                let (own, (points, crowds)) =
                    (fronts.number(Vertex::Crowd(crowd)), crowd.surroundings());
                for other in points {
                    self.reach(&mut fronts, own, other, || crowd.touches(self.store.row(other)));
                }
                for other in crowds {
                    fronts.meet(own, Vertex::Crowd(other), || crowd.meets(other));
                }
            }
        }
    }

    fn reach(&self, fronts: &mut Fronts, own: u32, slot: u32, is_near: impl FnOnce() -> bool) {
        match self.window.status(slot) {
            Status::Core(_) | Status::Rising(_) => fronts.meet(own, Vertex::Point(slot), is_near),
            Status::Border(_) => fronts.fronts[fronts.met.find(own) as usize].borders.push(slot),
            Status::Noise | Status::Free => {}
        }
    }
}

impl Vertex<'_> {
    fn key(self) -> (bool, u32) {
        match self {
            Self::Point(slot) => (false, slot),
            Self::Crowd(crowd) => (true, crowd.key()),
        }
    }
}

impl<'a> Fronts<'a> {
    /// An end that is new starts a front of its own.
    fn number(&mut self, vertex: Vertex<'a>) -> u32 {
        self.numbers.get(&vertex.key()).copied().unwrap_or_else(|| {
            let number = self.add(vertex);
            self.fronts[number as usize].waiting.push_back(number);
            number
        })
    }

    fn add(&mut self, vertex: Vertex<'a>) -> u32 {
        self.numbers.insert(vertex.key(), self.vertices.len() as u32);
        self.vertices.push(vertex);
        self.fronts.push(Front::default());
        self.ties.add();
        self.met.add()
    }

    /// Takes another vertex, and its front if it has one, into the front of `own` if it `is_near`.
    fn meet(&mut self, own: u32, vertex: Vertex<'a>, is_near: impl FnOnce() -> bool) {
        let known = self.numbers.get(&vertex.key()).copied();
        if known.is_some_and(|other| self.met.find(other) == self.met.find(own)) || !is_near() {
            return;
        }
        let other = known.unwrap_or_else(|| self.add(vertex));
        self.ties.unite(own, other);
        if let Some([kept, absorbed]) = self.met.unite(own, other) {
            let mut absorbed = std::mem::take(&mut self.fronts[absorbed as usize]);
            let front = &mut self.fronts[kept as usize];
            front
                .waiting
                .extend(absorbed.waiting.into_iter().chain(known.is_none().then_some(other)));
            front.borders.append(&mut absorbed.borders);
        }
    }

    /// Leaves in `open` the fronts that are tied to another open one, and returns the vertices to
    /// grow from. Fronts grow by a share of their size, so that the rounds are few.
    fn next_round(&mut self, open: &mut Vec<u32>) -> Vec<u32> {
        let mut ranked = Vec::with_capacity(open.len());
        for front in open.drain(..) {
            let front = self.met.find(front);
            if !self.fronts[front as usize].waiting.is_empty() {
                ranked.push((self.ties.find(front), self.met.size(front), front));
            }
        }
        ranked.sort_unstable();
        ranked.dedup();
        let mut round = Vec::new();
        for tied in ranked.chunk_by(|a, b| a.0 == b.0).filter(|tied| tied.len() > 1) {
            open.extend(tied.iter().map(|(.., front)| front));
            for &(_, size, front) in &tied[..tied.len() - 1] {
                let waiting = &mut self.fronts[front as usize].waiting;
                round.extend(waiting.drain(..waiting.len().min(1 + size / 8)));
            }
        }
        round
    }

    fn closed(mut self) -> Vec<Part> {
        let (mut parts, mut of_front) = (Vec::new(), FxHashMap::default());
        for (number, vertex) in (0..).zip(self.vertices) {
            let root = self.met.find(number);
            let front = &mut self.fronts[root as usize];
            if front.waiting.is_empty() {
                let at = *of_front.entry(root).or_insert_with(|| {
                    parts.push(Part {
                        cores: Vec::new(),
                        borders: std::mem::take(&mut front.borders),
                    });
                    parts.len() - 1
                });
                match vertex {
                    Vertex::Point(slot) => parts[at].cores.push(slot),
                    Vertex::Crowd(crowd) => parts[at].cores.extend(crowd.members()),
                }
            }
        }
        parts
    }
}
