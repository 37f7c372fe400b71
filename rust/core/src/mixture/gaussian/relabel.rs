//! Gives the components of a new fit the labels that their rows had.

use std::collections::BTreeMap;

use crate::distance::Rows;

/// What became of one label.
#[derive(Clone, Copy, Default)]
pub struct Fate {
    /// The new component that takes it.
    pub taker: usize,
    /// Whether that one has any of its rows.
    pub is_continued: bool,
    /// The label that most of its rows have now, if it had any.
    pub heir: Option<usize>,
}

/// Pairs old and new labels of the first rows, those with the most weight in common first. If the new
/// ones `are_final`, each is paired with itself.
pub fn fates(rows: &Rows, [old, new]: [&[i32]; 2], count: usize, are_final: bool) -> Vec<Fate> {
    let mut overlaps = BTreeMap::new();
    for row in (0..old.len()).filter(|&row| rows.weight(row) > 0.0) {
        *overlaps.entry((old[row] as usize, new[row] as usize)).or_insert(0.0) += rows.weight(row);
    }
    let mut overlaps = Vec::from_iter(overlaps);
    overlaps.sort_by(|a: &(_, f64), b| b.1.total_cmp(&a.1));

    let (mut fates, mut labels) = (vec![Fate::default(); count], vec![None; count]);
    for &((old, new), _) in &overlaps {
        if !fates[old].is_continued && labels[new].is_none() && (old == new || !are_final) {
            (fates[old].taker, fates[old].is_continued, labels[new]) = (new, true, Some(old));
        }
    }
    let free = Vec::from_iter((0..count).filter(|&old| !fates[old].is_continued));
    let unlabelled = labels.iter_mut().enumerate().filter(|(_, label)| label.is_none());
    for (old, (new, label)) in free.into_iter().zip(unlabelled) {
        (fates[old].taker, *label) = (new, Some(old));
    }
    for &((old, new), _) in overlaps.iter().rev() {
        fates[old].heir = labels[new];
    }
    fates
}
