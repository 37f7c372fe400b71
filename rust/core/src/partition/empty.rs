//! What becomes of a cluster without rows, in every form of Lloyd's iteration.
//!
//! As in scikit-learn, it takes one of the rows that are farthest from their centres.

use crate::base::{Control, Points, Result};
use crate::distance::{Rows, blocks, exact};
use crate::stream::Moments;

/// The labels that have no weight.
pub fn empty_among(weights: &[f64]) -> Vec<usize> {
    (0..weights.len()).filter(|&at| weights[at] == 0.0).collect()
}

/// The `count` largest of some distances, in order. Of equals, the earlier row is first.
pub fn keep_farthest(mut found: Vec<(f64, usize)>, count: usize) -> Vec<(f64, usize)> {
    let farther = |a: &(f64, usize), b: &(f64, usize)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
    if found.len() > count {
        found.select_nth_unstable_by(count, farther);
        found.truncate(count);
        found.shrink_to_fit();
    }
    found.sort_unstable_by(farther);
    found
}

/// The squared distances and indices of the rows with weight that are farthest from their centres.
pub fn farthest_rows(
    rows: &Rows,
    centers: &Points,
    labels: &[u32],
    count: usize,
    control: &Control,
) -> Result<Vec<(f64, usize)>> {
    let tasks = blocks(0..rows.len(), 1 << 14);
    let found = control.map(rows.len() * (rows.width() + 20), tasks, |block| {
        let distance = |row| exact::between(rows.row(row), &centers[labels[row] as usize]);
        let weighty = block.filter(|&row| rows.weight(row) > 0.0);
        Ok(keep_farthest(weighty.map(|row| (distance(row), row)).collect(), count))
    })?;
    Ok(keep_farthest(found.concat(), count))
}

/// Where the centre of a cluster that stays empty waits: on the heaviest cluster.
///
/// When relocation took a cluster's last row and the heaviest has a higher label, scikit-learn
/// copies that cluster's centred sum before dividing it. Later labels depend on it, so we follow.
pub fn parking_place(totals: &Moments, label: usize, has_relocated: bool) -> Vec<f64> {
    let heaviest = totals.heaviest();
    let mut place = totals.means()[heaviest].to_vec();
    if has_relocated && heaviest > label {
        let all = Moments::union(totals.width(), totals.iter());
        let stretch = totals.weights()[heaviest].min(f64::from(u32::MAX));
        for (value, middle) in place.iter_mut().zip(all.get(0).mean) {
            *value = middle + (*value - middle) * stretch;
        }
    }
    place
}
