//! Makes room in a digest by merging subclusters into their nearest, the nearest first.
//!
//! Far outliers would never be merged that way, and would crowd out everything else. So *strays*,
//! whose rows are much sparser than most are, get only a share of the room, and are
//! merged among themselves to stay within it.

use super::Subclusters;
use crate::base::{Control, Points, Result, weighted_quantile};
use crate::distance::{Cloud, Metric, Rows};
use crate::neighbors::{Algorithm, Neighbors};

/// A stray has this many times the volume of the median weight's subcluster, and at least this many
/// times its squared size.
const STRAY_VOLUME: f64 = 200.0;
const STRAY_SQUARE: f64 = 1.6;
/// Strays may have this share of the room, or their share of the weight if that is more.
const STRAY_SHARE: f64 = 0.25;

/// A subcluster, its nearest, and their squared distance.
#[derive(Clone, Copy)]
struct Pair {
    from: usize,
    to: usize,
    squared: f64,
}

/// Merges until at most `target` are left, which is at least 1. Returns the longest squared distance
/// of a merge that was not among strays.
pub fn thin(
    all: &mut Subclusters,
    target: usize,
    dimension: f64,
    control: &Control,
) -> Result<f64> {
    let mut reach = 0.0f64;
    while all.len() > target {
        let (mut pairs, excess) =
            (pairs_among(all, (0..all.len()).collect(), control)?, all.len() - target);
        let is_stray = find_strays(all, &pairs, dimension);
        let strays = Vec::from_iter((0..all.len()).filter(|&at| is_stray[at]));
        let weights = all.moments.weights();
        let share = strays.iter().map(|&at| weights[at]).sum::<f64>() / weights.iter().sum::<f64>();
        let room = ((share.max(STRAY_SHARE) * target as f64) as usize).max(1);
        if strays.len() > room {
            let excess = excess.min(strays.len() - room);
            merge(all, pairs_among(all, strays, control)?, excess, 0.0);
        } else {
            let is_plain = |pair: &Pair| !is_stray[pair.from] && !is_stray[pair.to];
            if pairs.iter().any(is_plain) {
                pairs.retain(is_plain);
            }
            reach = reach.max(merge(all, pairs, excess, 0.0));
        }
    }
    Ok(reach)
}

/// Merges subclusters into their nearest where that is within a squared distance.
pub fn merge_within(all: &mut Subclusters, reach: f64, control: &Control) -> Result<()> {
    if all.len() > 1 {
        merge(all, pairs_among(all, (0..all.len()).collect(), control)?, 0, reach);
    }
    Ok(())
}

/// Each of at least two `members` with the nearest other.
fn pairs_among(all: &Subclusters, members: Vec<usize>, control: &Control) -> Result<Vec<Pair>> {
    let means = all.moments.means();
    let means = Points::collect(means.width(), members.iter().map(|&at| &means[at]));
    let cloud = Cloud::new(&Rows::of_points(&means, None), Metric::Euclidean, control)?;
    let neighbors = Neighbors::new(cloud.borrowed(), Algorithm::Auto, control)?;
    let (mut distances, mut found) = (vec![0.0; 2 * members.len()], vec![0; 2 * members.len()]);
    neighbors.nearest(&cloud, 2, (&mut distances, &mut found), control)?;
    let pair = |at: usize| {
        let other = 2 * at + usize::from(found[2 * at] == at as i64);
        let (from, to) = (members[at], members[found[other] as usize]);
        Pair { from, to, squared: distances[other] * distances[other] }
    };
    Ok((0..members.len()).map(pair).collect())
}

fn find_strays(all: &Subclusters, pairs: &[Pair], dimension: f64) -> Vec<bool> {
    // The squared distance between two of its rows, or from a lone row to the next.
    let size = |at: usize| match all.moments.get(at).variance() {
        0.0 => pairs[at].squared,
        variance => 2.0 * variance,
    };
    let sizes = (0..all.len()).map(|at| (size(at), all.moments.weights()[at]));
    let typical =
        weighted_quantile(&mut Vec::from_iter(sizes.filter(|(size, _)| *size > 0.0)), 0.5);
    let limit =
        typical.unwrap_or(0.0) * STRAY_VOLUME.powf(2.0 / dimension.max(2.0)).max(STRAY_SQUARE);
    (0..all.len()).map(|at| size(at) > limit).collect()
}

/// Merges all pairs within `free`, and the nearest others until `wanted` are merged. None that took
/// another moves on, so no chain forms. Returns the longest squared distance.
fn merge(all: &mut Subclusters, mut pairs: Vec<Pair>, wanted: usize, free: f64) -> f64 {
    // Further on in the order, the next round offers nearer pairs.
    let wanted = wanted.min(pairs.len().div_ceil(3));
    pairs.sort_unstable_by_key(|pair| (pair.squared.to_bits(), std::cmp::Reverse(pair.from)));
    let (mut has_taken, mut merged, mut longest) = (vec![false; all.len()], 0, 0.0);
    for &Pair { from, to, squared } in &pairs[..] {
        if merged >= wanted && squared > free {
            break;
        }
        if !has_taken[from] && all.moments.weights()[to] > 0.0 {
            all.join(to, from);
            (has_taken[to], merged, longest) = (true, merged + 1, squared);
        }
    }
    all.retain(|_, _| true);
    longest
}
