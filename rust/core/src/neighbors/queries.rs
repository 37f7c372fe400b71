//! Rows with an index, that answer for the nearest ones or those within a radius.
//!
//! Among equally near rows the lowest index comes first. Under cosine, a zero row is at distance 1
//! from everything, which no place in space is: such *blank* rows stay out of the index.

use std::sync::Mutex;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::collectors::{Detail, Neighbor, Within};
use super::nearest::{Enough, Few, Many, Nearest, core_among};
use super::{Algorithm, Index};
use crate::base::{Control, Error, Matrix, Result, ensure_memory, require};
use crate::distance::tile::LANES;
use crate::distance::{Cloud, Metric, Rows};

/// The reduced form of a cosine distance of 1.
const TO_BLANK: f64 = 2.0;

pub struct Neighbors<'a> {
    cloud: Cloud<'a>,
    index: Index,
    blanks: Vec<u32>,
}

/// What a search within a radius found for one query.
#[derive(Clone, Default)]
pub struct Found {
    pub count: usize,
    pub points: Vec<i64>,
    pub distances: Vec<f64>,
}

impl<'a> Neighbors<'a> {
    pub fn new(cloud: Cloud<'a>, algorithm: Algorithm, control: &Control) -> Result<Self> {
        let is_blank = |point: usize| cloud.row(point).has_no_direction();
        let index = Index::new(&cloud, |point| !is_blank(point), algorithm, control)?;
        let blanks = blanks_of(&cloud).map(|point| point as u32).collect();
        Ok(Self { cloud, index, blanks })
    }

    /// Checks a matrix that is to be indexed.
    pub fn admit(matrix: Matrix<'a>, metric: Metric, control: &Control) -> Result<Cloud<'a>> {
        require!(matrix.height > 0, "X has no rows (n_samples=0), but an index needs some");
        let rows = Rows::new(matrix, None, metric, control)?;
        rows.check_resolution(0.0)?;
        Cloud::new(&rows, metric, control)
    }

    pub fn cloud(&self) -> &Cloud<'a> {
        &self.cloud
    }

    pub fn index(&self) -> &Index {
        &self.index
    }

    pub fn cycles_per_query(&self) -> usize {
        self.index.cycles_per_query(self.cloud.width())
    }

    /// Checks the rows of queries.
    pub fn queries<'b>(&self, matrix: Matrix<'b>, control: &Control) -> Result<Cloud<'b>> {
        Error::unless_width(matrix.width, self.cloud.given().width)?;
        Cloud::of(matrix, self.cloud.metric(), control)
    }

    /// Calls `consume` with each query and its `count` nearest rows, nearest first, in any order
    /// and from many threads.
    pub fn for_each_nearest(
        &self,
        queries: &Cloud,
        count: usize,
        control: &Control,
        consume: &(dyn Fn(usize, &[Neighbor]) + Sync),
    ) -> Result<()> {
        self.check_count(count)?;
        match count {
            ..=LANES => self.search_nearest::<Few>(queries, count, control, consume)?,
            _ => self.search_nearest::<Many>(queries, count, control, consume)?,
        }
        let first: Vec<_> = (0..count as u32).map(|point| Neighbor::new(TO_BLANK, point)).collect();
        blanks_of(queries).for_each(|query| consume(query, &first));
        Ok(())
    }

    /// As [`Self::for_each_nearest`], for at least `fewest` rows and the `wanted` weight. `consume`
    /// also gets the position at which that weight is reached. The cloud must have no blank rows.
    pub fn for_each_around(
        &self,
        queries: &Cloud,
        (weights, wanted): (Option<&[f64]>, f64),
        fewest: usize,
        control: &Control,
        consume: &(dyn Fn(usize, &[Neighbor], usize) + Sync),
    ) -> Result<()> {
        let Some(weights) = weights else {
            let count = (wanted.ceil() as usize).clamp(1, self.cloud.len());
            return self.for_each_nearest(queries, count.max(fewest), control, &|query, found| {
                consume(query, found, count - 1)
            });
        };
        let new = || Enough {
            weights,
            wanted,
            fewest: fewest.max(1),
            heap: Default::default(),
            total: 0.0,
        };
        let finish = |query, enough: &mut _, (): &mut ()| {
            let found = std::mem::replace(enough, new()).heap.into_sorted_vec();
            consume(
                query,
                &found,
                core_among(found.iter().map(|it| weights[it.point() as usize]), wanted),
            );
            Ok(())
        };
        self.index.search((&self.cloud, queries, control), new, |_, _| {}, finish)?;
        blanks_of(queries).for_each(|query| consume(query, &[Neighbor::new(TO_BLANK, 0)], 0));
        Ok(())
    }

    pub fn check_count(&self, count: usize) -> Result<()> {
        let rows = self.cloud.len();
        require!(
            (1..=rows).contains(&count),
            "k must be between 1 and the number of rows, {rows}; got {count}"
        );
        Ok(())
    }

    fn search_nearest<Kept: Nearest>(
        &self,
        queries: &Cloud,
        count: usize,
        control: &Control,
        consume: &(dyn Fn(usize, &[Neighbor]) + Sync),
    ) -> Result<()> {
        let finish = |query, nearest: &mut Kept, found: &mut Vec<Neighbor>| {
            nearest.finish(found);
            if !self.blanks.is_empty() {
                found.extend(
                    self.blanks.iter().take(count).map(|&blank| Neighbor::new(TO_BLANK, blank)),
                );
                found.sort_unstable();
            }
            consume(query, &found[..count]);
            found.clear();
            // Each task hands its notes back, which need not hold on to space.
            found.shrink_to(LANES);
            Ok(())
        };
        self.index
            .search((&self.cloud, queries, control), || Kept::new(count), |_, _| {}, finish)
            .map(drop)
    }

    /// Writes the distances and the indices of the `count` nearest rows, for one query after another.
    pub fn nearest(
        &self,
        queries: &Cloud,
        count: usize,
        (distances, points): (&mut [f64], &mut [i64]),
        control: &Control,
    ) -> Result<()> {
        self.check_count(count)?;
        let metric = self.cloud.metric();
        // Queries are answered in the order of space, so threads share the output, a block a lock.
        const BLOCK: usize = 64;
        let blocks = distances.chunks_mut(BLOCK * count).zip(points.chunks_mut(BLOCK * count));
        let blocks: Vec<_> = blocks.map(Mutex::new).collect();
        self.for_each_nearest(queries, count, control, &|query, found| {
            let (distances, points) = &mut *blocks[query / BLOCK].lock().expect("no writer panics");
            for (at, neighbor) in (query % BLOCK * count..).zip(found) {
                distances[at] = metric.of_reduced(neighbor.reduced());
                points[at] = neighbor.point().into();
            }
        })
    }

    /// Calls `consume` with each query and the rows within its reduced `limit`, in any order and from
    /// many threads. There must be no blank rows.
    pub fn for_each_within(
        &self,
        queries: &Cloud,
        limit: &(dyn Fn(usize) -> f64 + Sync),
        control: &Control,
        consume: &(dyn Fn(usize, &[Neighbor]) + Sync),
    ) -> Result<()> {
        let new = || Within { limit: 0.0, detail: Detail::Distances, count: 0, found: Vec::new() };
        let finish = |query, within: &mut Within, (): &mut ()| {
            consume(query, &within.found);
            within.found.clear();
            Ok(())
        };
        let start = |query, within: &mut Within| within.limit = limit(query);
        self.index.search((&self.cloud, queries, control), new, start, finish).map(drop)
    }

    /// The rows within a radius of each query. There is one radius for all, or one for each.
    pub fn within(
        &self,
        queries: &Cloud,
        radii: &[f64],
        detail: Detail,
        control: &Control,
    ) -> Result<Vec<Found>> {
        let metric = self.cloud.metric();
        require!([1, queries.len()].contains(&radii.len()), "r must be one radius, or one a row");
        require!(radii.iter().all(|radius| *radius >= 0.0), "r must not be negative or NaN");
        let shared = radii.first().map_or(0.0, |radius| metric.limit(*radius));
        let new = || Within { limit: 0.0, detail, count: 0, found: Vec::new() };
        let start = |query: usize, within: &mut Within| {
            within.limit = if radii.len() == 1 { shared } else { metric.limit(radii[query]) };
            if within.limit >= TO_BLANK {
                self.blanks.iter().for_each(|&blank| within.add(Neighbor::new(TO_BLANK, blank)));
            }
        };
        let total = AtomicUsize::new(0);
        let finish = |query, within: &mut Within, answers: &mut Vec<(usize, Found)>| {
            // The size of the answer is known only as it grows, so ask again whenever it doubles.
            let before = total.fetch_add(within.found.len(), Relaxed);
            if (before + within.found.len()).leading_zeros() < before.leading_zeros() {
                let alternative = "use a smaller r, or count_only";
                ensure_memory(32.0 * before as f64, "the answer to this query", alternative)?;
            }
            answers.push((query, report(within, metric)));
            Ok(())
        };
        let mut answers = self.index.search((&self.cloud, queries, control), new, start, finish)?;
        let mut blank = new();
        answers.push(Vec::new());
        for query in blanks_of(queries) {
            let reach = if radii[query % radii.len()] >= 1.0 { self.cloud.len() as u32 } else { 0 };
            (0..reach).for_each(|point| blank.add(Neighbor::new(TO_BLANK, point)));
            finish(query, &mut blank, &mut answers[0])?;
        }
        let mut ordered = vec![Found::default(); queries.len()];
        answers.into_iter().flatten().for_each(|(query, found)| ordered[query] = found);
        Ok(ordered)
    }
}

fn blanks_of(cloud: &Cloud) -> impl Iterator<Item = usize> {
    (0..cloud.len()).filter(|&point| cloud.row(point).has_no_direction())
}

/// Empties a collector.
fn report(within: &mut Within, metric: Metric) -> Found {
    let found = &mut within.found;
    match within.detail {
        Detail::SortedDistances => found.sort_unstable(),
        _ => found.sort_unstable_by_key(|neighbor| neighbor.point()),
    }
    let measured = if within.detail == Detail::Points { &[][..] } else { &found[..] };
    let distances = measured.iter().map(|it| metric.of_reduced(it.reduced())).collect();
    let points = found.drain(..).map(|neighbor| neighbor.point().into()).collect();
    Found { count: std::mem::take(&mut within.count), points, distances }
}
