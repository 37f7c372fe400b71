//! A leaf of the digest: some subclusters that are near each other, and how they take in rows.

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use super::{Arrivals, Subclusters};
use crate::base::simd::with_simd;
use crate::base::{Buckets, Control, Points, Result, weighted_quantile};
use crate::distance::tile::LANES;
use crate::distance::{Centers, Cloud, Metric, Row, RowPanel, Rows, exact};
use crate::neighbors::packets;
use crate::stream::Moments;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Twig {
    pub members: Subclusters,
    /// How many there were when it was made.
    pub planted: usize,
    /// The means as they were before the block of rows under way.
    #[serde(skip)]
    guide: Option<Centers>,
}

/// A subcluster takes a row within the squared distance `reach`, or one that leaves it within `variance`.
#[derive(Clone, Copy)]
pub struct Limits {
    pub reach: f64,
    pub variance: f64,
    /// One of more weight is halved, as if its rows varied in this many directions.
    pub weight: f64,
    pub dimension: f64,
}

/// Fewer rows than this are never halved.
const FEWEST_TO_DIVIDE: f64 = 16.0;

/// What rows showed as they came.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct Signs {
    /// How many went to subclusters that the last clustering did not know.
    pub novel: u64,
    /// For a sample of them: the sum of the squared cosines between their offsets from their means,
    /// and the direction to another subcluster. That averages one over the intrinsic dimension.
    pub cosines: f64,
    pub samples: f64,
}

impl Signs {
    pub fn add(&mut self, other: Self) {
        self.novel = self.novel.saturating_add(other.novel);
        (self.cosines, self.samples) = (self.cosines + other.cosines, self.samples + other.samples);
    }

    fn sample(&mut self, row: Row, mean: &[f64], landmark: &[f64]) {
        let (own, other) = (exact::between(row, mean), exact::between(landmark, mean));
        let along = 0.5 * (own + other - exact::between(row, landmark));
        let cosine = (along / own) * (along / other);
        if cosine.is_finite() {
            (self.cosines, self.samples) = (self.cosines + cosine.min(1.0), self.samples + 1.0);
        }
    }
}

impl Twig {
    pub fn new(members: Subclusters) -> Self {
        Self { planted: members.len(), members, guide: None }
    }

    /// Takes the rows at `first` plus each of `offsets`, in order. They have weight, and the twig has a member.
    #[simd]
    pub(super) fn take<S: Simd>(
        &mut self,
        simd: S,
        arrivals: &Arrivals,
        (first, offsets): (usize, &[u32]),
        limits: Limits,
    ) -> Signs {
        let (rows, members) = (arrivals.placed, &mut self.members);
        let means = || Points::clone(members.moments.means());
        let guide = self.guide.get_or_insert_with(|| Centers::new(means(), rows.magnitude()));
        guide.reframe_if_stale(rows.magnitude());
        let (mut signs, mut panel) = (Signs::default(), None);
        let mut touched = smallvec::SmallVec::<[u32; LANES]>::with_capacity(offsets.len());
        let mut ahead = offsets.chunks(LANES).skip(1);
        for offsets in offsets.chunks(LANES) {
            ahead
                .next()
                .unwrap_or_default()
                .iter()
                .for_each(|&next| rows.prefetch(first + next as usize));
            let nearest = match *offsets {
                [offset] => [guide.nearest(rows.row(first + offset as usize)).0; LANES],
                _ => {
                    let panel = panel.get_or_insert_with(|| RowPanel::new(rows.width()));
                    guide.search(simd, rows, first, offsets, panel).labels.to_array()
                }
            };
            let known = members.len();
            for (&offset, nearest) in offsets.iter().zip(nearest) {
                let (index, mut at) = (first + offset as usize, nearest as usize);
                let (row, (weight, factor)) = (rows.row(index), arrivals.weigh(index));
                let mut squared = exact::squared(simd, row, &members.moments.means()[at]);
                for fresh in known..members.len() {
                    let other = exact::squared(simd, row, &members.moments.means()[fresh]);
                    (at, squared) = if other < squared { (fresh, other) } else { (at, squared) };
                }
                let (group, position) = (members.moments.get(at), arrivals.position(index));
                let total = group.weight + weight;
                let fits = squared <= limits.reach
                    || group.scatter + group.weight * (weight / total) * squared
                        <= limits.variance * total;
                if !fits {
                    members.open(arrivals, index, squared);
                    guide.push(row);
                    signs.novel += 1;
                    continue;
                }
                if position % 32 == 0 {
                    signs.sample(
                        row,
                        group.mean,
                        &members.moments.means()[(at + 1) % members.len()],
                    );
                }
                members.moments.add(simd, at, row, weight);
                let is_exemplar =
                    members.prefers(squared < members.notes[at].offset, weight / total, position);
                let note = &mut members.notes[at];
                (note.rows, note.count) = (note.rows + factor, note.count + 1.0);
                signs.novel += u64::from(note.labelled == 0.0);
                if is_exemplar {
                    (note.position, note.offset) = (position, squared);
                    arrivals.given(index).copy_to(&mut members.exemplars[at]);
                }
                touched.push(at as u32);
                if total > limits.weight && note.count >= FEWEST_TO_DIVIDE {
                    // A row that is much nearer than most shows no direction in which they vary.
                    let group = members.moments.get(at);
                    let is_telling =
                        exact::squared(simd, row, group.mean) > 0.25 * group.variance();
                    if is_telling && group.variance() > limits.variance.max(0.0) {
                        members.divide(at, (arrivals, index), limits.dimension);
                        guide.push(members.moments.means()[members.len() - 1].into());
                        guide.set(at, members.moments.means()[at].into());
                    }
                }
            }
        }
        if 3 * touched.len() > members.len() {
            guide.set_all(members.moments.means());
        } else {
            for at in touched.into_iter().map(|at| at as usize) {
                guide.set(at, members.moments.means()[at].into());
            }
        }
        signs
    }

    /// Changes the members in a way that may remove some.
    pub fn edit(&mut self, change: impl FnOnce(&mut Subclusters)) {
        let before = self.members.len();
        change(&mut self.members);
        self.guide.take_if(|_| self.members.len() != before);
    }
}

/// A few subclusters are all in one twig.
pub fn twig_size(subclusters: usize) -> usize {
    if subclusters <= 64 { 64 } else { subclusters.isqrt().max(40) }
}

/// Routers, and for each the subclusters that are nearest to it: about `size`, and at least one.
///
/// Routers start at the heaviest of each run in a spatial order, and take two steps of k-means. A row
/// sees only one twig, so twigs should follow the clusters. And in many dimensions a few smooth means
/// among noisy ones would be nearest to everything.
pub fn sprout(
    all: &Subclusters,
    size: usize,
    metric: Metric,
    control: &Control,
) -> Result<(Points, Vec<Twig>)> {
    let (rows, weights) = (Rows::of_points(all.moments.means(), None), all.moments.weights());
    let order = packets(&Cloud::new(&rows, Metric::Euclidean, control)?, |_| true, control)?;
    let order =
        Vec::from_iter(order.iter().flat_map(|packet| packet.points()).map(|&at| at as usize));
    let heaviest =
        |run: &[usize]| run.iter().copied().max_by(|&a, &b| weights[a].total_cmp(&weights[b]));
    let mut routers = rows.gather(order.chunks(size).filter_map(heaviest));
    let cycles = all.len() * (40 + rows.width());
    for _ in 0..2 {
        let (centers, buckets) = route(&rows, routers, control)?;
        let moved = control.map(cycles, in_use(&centers, &buckets), |(router, own)| {
            Ok(trimmed_mean(&all.moments, own, router))
        })?;
        routers = Points::collect(rows.width(), moved.iter().map(Vec::as_slice));
    }
    let (centers, buckets) = route(&rows, routers, control)?;
    let twigs = control.map(2 * cycles, in_use(&centers, &buckets), |(_, own)| {
        let mut members = all.with_room(own.len() + size / 2);
        members.append(all, own.iter().map(|&at| at as usize));
        members.measure_offsets(metric);
        Ok(Twig::new(members))
    })?;
    Ok((Points::collect(rows.width(), in_use(&centers, &buckets).map(|(router, _)| router)), twigs))
}

/// Sorts rows by their nearest router.
fn route(rows: &Rows, routers: Points, control: &Control) -> Result<(Centers, Buckets)> {
    let (centers, mut buckets) = (Centers::among(routers, rows), Buckets::default());
    let routes = centers.label(rows, 0..rows.len(), control)?;
    buckets.sort(centers.len(), 0..rows.len() as u32, |at| routes[at as usize] as usize);
    Ok((centers, buckets))
}

fn in_use<'a>(
    routers: &'a Centers,
    buckets: &'a Buckets,
) -> impl Iterator<Item = (&'a [f64], &'a [u32])> {
    routers.points().iter().zip(buckets.iter()).filter(|(_, own)| !own.is_empty())
}

/// The mean of some groups, without those so far from a point that they would drag it away.
fn trimmed_mean(all: &Moments, own: &[u32], point: &[f64]) -> Vec<f64> {
    let groups = own.iter().map(|&at| all.get(at as usize));
    let (mut squares, mut near) = (Vec::with_capacity(own.len()), Moments::empty(all.width(), 1));
    with_simd!(simd => for group in groups.clone() {
        squares.push((exact::squared(simd, group.mean.into(), point), group.weight));
    });
    let limit = 9.0 * weighted_quantile(&mut squares.clone(), 0.75).unwrap_or(f64::INFINITY);
    with_simd!(simd => for (group, _) in groups.zip(squares).filter(|(_, it)| it.0 <= limit) {
        near.absorb_with(simd, 0, group);
    });
    near.get(0).mean.to_vec()
}
