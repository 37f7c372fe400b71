//! Makes room in a digest by merging subclusters into their nearest, the nearest first.
//!
//! Far outliers would never be merged that way, and would crowd out everything else. So *strays*,
//! whose rows are much sparser than most are, get only a share of the room, and are
//! merged among themselves to stay within it.

use super::Subclusters;
use crate::base::{Control, Points, Random, Result, weighted_quantile};
use crate::neighbors::Landmarks;

/// A stray has this many times the volume of the median weight's subcluster, and at least this many
/// times its squared size.
const STRAY_VOLUME: f64 = 200.0;
const STRAY_SQUARE: f64 = 1.6;
/// Strays may have this share of the room, or their share of the weight if that is more.
const STRAY_SHARE: f64 = 0.25;

/// A subcluster, its nearest, and their squared distance.
#[derive(Clone, Copy, Default)]
struct Pair {
    from: usize,
    to: usize,
    squared: f64,
}

/// Merges until about `target` are left, which is at least 1, and if possible makes none that would
/// soon pass `most_weight`. Returns the squared distance within which rows should join from now on.
pub fn thin(
    all: &mut Subclusters,
    target: usize,
    (most_weight, dimension): (f64, f64),
    control: &Control,
) -> Result<f64> {
    let (mut reach, random) = (0.0f64, &mut Random::new(0));
    // A round costs the same however few it merges, and the last few can take many.
    let enough = target + target / 12;
    while all.len() > enough {
        let pairs = pairs_among(all, &Vec::from_iter(0..all.len()), random, control)?;
        let is_stray = find_strays(all, &pairs, dimension);
        let left = all.len() - crowd_strays(all, &is_stray, target, random, control)?;
        if left > enough {
            let excess = left - target;
            let pairs = plain_pairs(all, pairs, (&is_stray, most_weight), excess, random, control)?;
            // A row sees only one twig, so it may have leapt much farther than the merge that takes it back.
            let (longest, mut leaps) = merge(all, pairs, excess, 0.0);
            reach = reach.max(longest).max(weighted_quantile(&mut leaps, 1.0 / 3.0).unwrap_or(0.0));
        }
        all.retain(|_, _| true);
    }
    Ok(reach)
}

/// Merges strays among themselves until they are within their share of `target`, even if that frees more
/// room than is needed, since more are sure to come. Returns how many it emptied.
fn crowd_strays(
    all: &mut Subclusters,
    is_stray: &[bool],
    target: usize,
    random: &mut Random,
    control: &Control,
) -> Result<usize> {
    let mut strays = Vec::from_iter((0..all.len()).filter(|&at| is_stray[at]));
    let (weights, before) = (all.moments.weights(), strays.len());
    let share = strays.iter().map(|&at| weights[at]).sum::<f64>() / weights.iter().sum::<f64>();
    // Half the budget must be left in all, which is enough for any given number of clusters.
    let needed = (2 * target).div_ceil(3).saturating_sub(all.len() - before);
    let room = ((share.max(STRAY_SHARE) * target as f64) as usize).max(needed).max(1);
    while strays.len() > room {
        merge(all, pairs_among(all, &strays, random, control)?, strays.len() - room, 0.0);
        strays.retain(|&at| all.moments.weights()[at] > 0.0);
    }
    Ok(before - strays.len())
}

/// The pairs that are best merged, of which `excess` are wanted: those of no stray, and not too heavy.
fn plain_pairs(
    all: &Subclusters,
    mut pairs: Vec<Pair>,
    (is_stray, most_weight): (&[bool], f64),
    excess: usize,
    random: &mut Random,
    control: &Control,
) -> Result<Vec<Pair>> {
    let weights = all.moments.weights();
    pairs.retain(|pair| weights[pair.from] > 0.0 && weights[pair.to] > 0.0);
    let is_plain = |&Pair { from, to, squared }: &Pair| {
        let (light, heavy) = (weights[from].min(weights[to]), weights[from].max(weights[to]));
        let is_light = light + heavy <= 0.6 * most_weight || light <= most_weight / 16.0;
        squared == 0.0 || (is_light && !is_stray[from] && !is_stray[to])
    };
    if pairs.iter().any(is_plain) {
        pairs.retain(is_plain);
    }
    if pairs.len() < excess {
        // In many dimensions most have a full subcluster for their nearest, so they look again.
        let mut is_open = Vec::from_iter(
            (0..all.len()).map(|at| !is_stray[at] && weights[at] <= 0.3 * most_weight),
        );
        pairs.iter().for_each(|pair| is_open[pair.from] = false);
        let open = Vec::from_iter((0..all.len()).filter(|&at| is_open[at]));
        if open.len() > 1 {
            pairs.extend(pairs_among(all, &open, random, control)?);
        }
    }
    Ok(pairs)
}

/// Merges subclusters into their nearest where that is within a squared distance.
pub fn merge_within(all: &mut Subclusters, reach: f64, control: &Control) -> Result<()> {
    let random = &mut Random::new(0);
    // A pair that is near can fall in one half, but hardly ever ten times.
    for _ in 0..10 {
        if all.len() > 1 {
            merge(all, pairs_among(all, &Vec::from_iter(0..all.len()), random, control)?, 0, reach);
            all.retain(|_, _| true);
        }
    }
    Ok(())
}

/// Each of at least two `members` with the nearest in the other of two random halves. That is nearly as
/// near as the nearest of all, and no search has to pass over the point itself.
fn pairs_among(
    all: &Subclusters,
    members: &[usize],
    random: &mut Random,
    control: &Control,
) -> Result<Vec<Pair>> {
    let (means, mut order) = (all.moments.means(), Vec::from_iter(0..members.len()));
    random.shuffle(&mut order);
    let halves = <[_; 2]>::from(order.split_at(order.len() / 2));
    let points = halves
        .map(|half| Points::collect(means.width(), half.iter().map(|&at| &means[members[at]])));
    let mut pairs = vec![Pair::default(); members.len()];
    for (own, other) in [(0, 1), (1, 0)] {
        let (landmarks, mut found) =
            (Landmarks::new(points[other].clone().into()), vec![(0, 0.0); halves[own].len()]);
        landmarks.answer(
            points[own].as_matrix(),
            (&mut found, true),
            control,
            |at, distance| (at, distance),
        )?;
        for (&at, (nearest, distance)) in halves[own].iter().zip(found) {
            pairs[at] = Pair {
                from: members[at],
                to: members[halves[other][nearest]],
                squared: distance * distance,
            };
        }
    }
    Ok(pairs)
}

fn find_strays(all: &Subclusters, pairs: &[Pair], dimension: f64) -> Vec<bool> {
    // The squared distance between two of its rows, or from a lone row to the next.
    let size = |at: usize| match all.moments.get(at).variance() {
        0.0 => pairs[at].squared,
        variance => 2.0 * variance / (1.0 - all.notes[at].count.max(2.0).recip()),
    };
    let sizes = (0..all.len()).map(|at| (size(at), all.moments.weights()[at]));
    let typical =
        weighted_quantile(&mut Vec::from_iter(sizes.filter(|(size, _)| *size > 0.0)), 0.5);
    let limit =
        typical.unwrap_or(0.0) * STRAY_VOLUME.powf(2.0 / dimension.max(2.0)).max(STRAY_SQUARE);
    (0..all.len()).map(|at| size(at) > limit).collect()
}

/// Merges all pairs within `free`, and the nearest others until `wanted` are merged. None that took
/// another moves on, so no chain forms. Returns the longest squared distance, and the leap of each that
/// went. Those keep their places, without weight.
fn merge(
    all: &mut Subclusters,
    mut pairs: Vec<Pair>,
    wanted: usize,
    free: f64,
) -> (f64, Vec<(f64, f64)>) {
    // Further on in the order, the next round offers nearer pairs.
    let wanted = wanted.min(pairs.len().div_ceil(3));
    pairs.sort_unstable_by_key(|pair| (pair.squared.to_bits(), std::cmp::Reverse(pair.from)));
    let (mut has_taken, mut leaps, mut longest) = (vec![false; all.len()], Vec::new(), 0.0);
    for &Pair { from, to, squared } in &pairs[..] {
        if leaps.len() >= wanted && squared > free {
            break;
        }
        if !has_taken[from] && all.moments.weights()[to] > 0.0 {
            all.join(to, from);
            (has_taken[to], longest) = (true, squared);
            leaps.push((all.notes[from].leap, 1.0));
        }
    }
    (longest, leaps)
}

/// Drops subclusters under a weight, the lightest and then the oldest first, while more than `target` are left.
pub fn drop_lightest(all: &mut Subclusters, target: usize, least_weight: f64) {
    let weights = all.moments.weights();
    let mut light = Vec::from_iter((0..all.len()).filter(|&at| weights[at] < least_weight));
    light.sort_unstable_by_key(|&at| (weights[at].to_bits(), all.notes[at].position));
    let mut is_dropped = vec![false; all.len()];
    light.into_iter().take(all.len() - target).for_each(|at| is_dropped[at] = true);
    all.retain(|at, _| !is_dropped[at]);
}
