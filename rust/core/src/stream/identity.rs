//! Keeps the labels of clusters as their number changes.
//!
//! A model says how much of each old cluster lives on in each of its new *pieces*. The largest
//! overlaps are matched first, so the larger side of a merge or a split keeps the label; ties go to
//! the lower label, then the earlier piece. Labels are never reused.

use serde::{Deserialize, Serialize};

use super::{ClusterInfo, Event, EventKind, Time};
use crate::base::{Result, Sorted, require};

pub type Label = i64;
pub const NOISE: Label = -1;

#[derive(Clone, Copy)]
pub struct Overlap {
    pub label: Label,
    pub piece: usize,
    pub weight: f64,
}

/// An event, but for its time and what the cluster is like.
pub struct Change {
    pub kind: EventKind,
    pub cluster: Label,
    pub others: Vec<Label>,
    /// The piece that has the label `cluster`, unless that died.
    pub piece: Option<usize>,
}

/// A stream can merge clusters without end, so the fates of only this many labels are kept.
const REMEMBERED: Label = 1 << 17;

/// Each living cluster has the set of labels that lead to it, its own and those that it absorbed,
/// as words of 64 bits. Labels that have outlived [`REMEMBERED`] others keep their entries, under
/// [`NOISE`] once they die.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(into = "Lineage", try_from = "Lineage")]
pub struct Tracker {
    next: Label,
    by_cluster: Sorted<(Label, i64), u64>,
    by_word: Sorted<(i64, Label), u64>,
}

impl Tracker {
    /// The living cluster that a label leads to, or noise.
    pub fn resolve(&self, label: Label) -> Result<Label> {
        let (word, bit) = place(label);
        let mut entries = self.by_word.from((word, NOISE)).take_while(|(key, _)| key.0 == word);
        let found = entries.find(|(_, bits)| bits & bit != 0).map(|(key, _)| key.1);
        require!(
            found.is_some() || !(0..self.first_whole_word()).contains(&word),
            "label {label} was retired too long ago to resolve: {REMEMBERED} labels have been made \
             since it was; resolve stored labels more often"
        );
        Ok(found.unwrap_or(NOISE))
    }

    fn first_whole_word(&self) -> i64 {
        place((self.next - REMEMBERED).max(0)).0
    }

    /// Keeps only the living labels of a word.
    fn forget(&mut self, word: i64) {
        let entries = self.by_word.from((word, NOISE)).take_while(|(key, _)| key.0 == word);
        for ((_, cluster), _) in entries.collect::<Vec<_>>() {
            self.by_cluster.remove((cluster, word));
            self.by_word.remove((word, cluster));
            if place(cluster).0 == word {
                self.add(cluster, place(cluster));
            }
        }
    }

    /// Labels `count` pieces, which replace the clusters of `old`. Those are in order, and include
    /// every label that overlaps.
    pub fn reconcile(
        &mut self,
        old: &[Label],
        count: usize,
        mut overlaps: Vec<Overlap>,
    ) -> (Vec<Label>, Vec<Change>) {
        overlaps.sort_unstable_by(|a, b| {
            b.weight.total_cmp(&a.weight).then((a.label, a.piece).cmp(&(b.label, b.piece)))
        });
        let position = |label| old.partition_point(|other| *other < label);
        // For each label and each piece: its match, and the other end of its largest overlap.
        let (mut heirs, mut successors) = (vec![None; old.len()], vec![None; old.len()]);
        let (mut labels, mut sources) = (vec![NOISE; count], vec![None; count]);
        for Overlap { label, piece, .. } in overlaps {
            let at = position(label);
            successors[at].get_or_insert(piece);
            sources[piece].get_or_insert(at);
            if heirs[at].is_none() && labels[piece] == NOISE {
                (heirs[at], labels[piece]) = (Some(piece), label);
            }
        }

        // A label or a piece without a match lost to one at the other end, which so has a match.
        let (mut changes, mut merges, mut splits) = (Vec::new(), Vec::new(), Vec::new());
        for (at, &label) in old.iter().enumerate().filter(|(at, _)| heirs[*at].is_none()) {
            self.retire(label, successors[at].map(|piece| labels[piece]));
            match successors[at] {
                Some(piece) => merges.push((piece, label)),
                None => changes.push(Change::alone(EventKind::Died, label, None)),
            }
        }
        let (mut births, first_whole_word) = (Vec::new(), self.first_whole_word());
        for (piece, label) in labels.iter_mut().enumerate().filter(|(_, label)| **label == NOISE) {
            *label = self.next;
            self.next += 1;
            self.add(*label, place(*label));
            match sources[piece].and_then(|at| heirs[at]) {
                Some(source) => splits.push((source, *label)),
                None => births.push(Change::alone(EventKind::Born, *label, Some(piece))),
            }
        }
        for (kind, mut pairs) in [(EventKind::Merged, merges), (EventKind::Split, splits)] {
            pairs.sort_unstable_by_key(|&(piece, other)| (labels[piece], other));
            changes.extend(pairs.chunk_by(|a, b| a.0 == b.0).map(|group| Change {
                others: group.iter().map(|(_, other)| *other).collect(),
                ..Change::alone(kind, labels[group[0].0], Some(group[0].0))
            }));
        }
        (first_whole_word..self.first_whole_word()).for_each(|word| self.forget(word));
        changes.append(&mut births);
        (labels, changes)
    }

    /// The same for a given number of clusters, whose labels are those below `count`.
    pub fn reuse(
        old: &[Label],
        count: usize,
        mut overlaps: Vec<Overlap>,
    ) -> (Vec<Label>, Vec<Change>) {
        let next = count as Label;
        overlaps.retain(|overlap| overlap.label < next);
        let (kept, surplus) = old.split_at(old.partition_point(|label| *label < next));
        let (mut labels, mut changes) =
            Self { next, ..Self::default() }.reconcile(kept, count, overlaps);
        let mut free = Vec::from_iter(0..next);
        labels
            .iter()
            .filter(|label| **label < next)
            .for_each(|&label| free[label as usize] = NOISE);
        free.retain(|label| *label != NOISE);
        let told = changes.iter_mut().flat_map(|it| it.others.iter_mut().chain([&mut it.cluster]));
        for label in told.chain(&mut labels).filter(|label| **label >= next) {
            *label = free[(*label - next) as usize];
        }
        changes
            .splice(..0, surplus.iter().map(|&label| Change::alone(EventKind::Died, label, None)));
        (labels, changes)
    }

    fn add(&mut self, cluster: Label, (word, bits): (i64, u64)) {
        let bits = bits | self.by_cluster.get((cluster, word)).unwrap_or(0);
        self.by_cluster.insert((cluster, word), bits);
        self.by_word.insert((word, cluster), bits);
    }

    fn retire(&mut self, cluster: Label, successor: Option<Label>) {
        let entries = self.by_cluster.from((cluster, 0)).take_while(|(key, _)| key.0 == cluster);
        for ((_, word), bits) in entries.collect::<Vec<_>>() {
            self.by_cluster.remove((cluster, word));
            self.by_word.remove((word, cluster));
            if successor.is_some() || word < self.first_whole_word() {
                self.add(successor.unwrap_or(NOISE), (word, bits));
            }
        }
    }
}

fn place(label: Label) -> (i64, u64) {
    (label >> 6, 1 << (label & 63))
}

impl Change {
    /// A dead cluster is told of where it was among those `before`, which are in the order of their labels.
    pub fn event(self, time: Time, pieces: &[ClusterInfo], before: &[ClusterInfo]) -> Event {
        let Self { kind, cluster, others, piece } = self;
        let last =
            || before.binary_search_by_key(&cluster, |it| it.label).ok().map(|at| &before[at]);
        let center = piece.map(|at| &pieces[at]).or_else(last).map(|it| it.center.clone());
        let weight = piece.map_or(0.0, |at| pieces[at].weight);
        Event { kind, cluster, others, time, weight, center: center.unwrap_or_default() }
    }

    fn alone(kind: EventKind, cluster: Label, piece: Option<usize>) -> Self {
        Self { kind, cluster, others: Vec::new(), piece }
    }
}

/// A tracker in a file.
#[derive(Serialize, Deserialize)]
struct Lineage {
    next: Label,
    /// A cluster, a word, and its bits.
    words: Vec<(Label, i64, u64)>,
}

impl From<Tracker> for Lineage {
    fn from(tracker: Tracker) -> Self {
        let words = tracker.by_cluster.iter().map(|((cluster, word), bits)| (cluster, word, bits));
        Self { next: tracker.next, words: words.collect() }
    }
}

impl TryFrom<Lineage> for Tracker {
    type Error = &'static str;

    fn try_from(Lineage { next, words }: Lineage) -> std::result::Result<Self, Self::Error> {
        if !(0..1 << 62).contains(&next) {
            return Err("the next label is out of range");
        }
        let mut tracker = Self { next, ..Self::default() };
        words.into_iter().for_each(|(cluster, word, bits)| tracker.add(cluster, (word, bits)));
        Ok(tracker)
    }
}

#[cfg(test)]
mod tests {
    use super::{EventKind::*, *};

    type Told = Vec<(EventKind, Label, Vec<Label>)>;

    fn step(
        tracker: &mut Tracker,
        old: &[Label],
        count: usize,
        overlaps: &[(Label, usize, f64)],
    ) -> (Vec<Label>, Told) {
        let overlaps =
            overlaps.iter().map(|&(label, piece, weight)| Overlap { label, piece, weight });
        let (labels, changes) = tracker.reconcile(old, count, overlaps.collect());
        (labels, changes.into_iter().map(|it| (it.kind, it.cluster, it.others)).collect())
    }

    #[test]
    fn the_larger_side_keeps_the_label_and_old_labels_resolve() {
        let tracker = &mut Tracker::default();
        assert_eq!(step(tracker, &[], 3, &[]).0, [0, 1, 2]);
        let merged = step(tracker, &[0, 1, 2], 1, &[(0, 0, 1.0), (1, 0, 5.0)]);
        assert_eq!(merged, (vec![1], vec![(Died, 2, vec![]), (Merged, 1, vec![0])]));
        let split = step(tracker, &[1], 3, &[(1, 0, 2.0), (1, 1, 4.0)]);
        assert_eq!(split, (vec![3, 1, 4], vec![(Split, 1, vec![3]), (Born, 4, vec![])]));
        step(tracker, &[1, 4], 1, &[(1, 0, 1.0), (4, 0, 2.0)]);
        assert_eq!(
            [-1, 0, 1, 2, 3, 4, 5].map(|label| tracker.resolve(label).unwrap()),
            [-1, 4, 4, -1, 3, 4, -1]
        );
        step(tracker, &[4], 0, &[]);
        assert_eq!(tracker.resolve(0).unwrap(), NOISE);
    }

    #[test]
    fn only_labels_that_were_retired_long_ago_are_forgotten() {
        let tracker = &mut Tracker::default();
        step(tracker, &[], 4, &[]);
        for label in 3..2 * REMEMBERED {
            step(tracker, &[0, label], 2, &[(0, 0, 2.0), (label, 0, 1.0)]);
        }
        assert!(tracker.by_word.iter().count() < REMEMBERED as usize / 60);
        step(tracker, &[0, 1, 2], 1, &[(0, 0, 2.0), (1, 0, 1.0)]);
        let labels = [-1, 0, 1, 2, REMEMBERED + 64];
        assert_eq!(labels.map(|label| tracker.resolve(label).unwrap()), [-1, 0, 0, -1, 0]);
        assert!(tracker.resolve(3).is_err());
    }
}
