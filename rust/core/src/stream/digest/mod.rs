//! The bounded summary in its tree form: any number of rows as a budget of weighted subclusters.
//!
//! A row goes to the nearest twig's router, and there joins the nearest subcluster if that is within
//! reach, or starts a new one, as in BIRCH (Zhang et al., 1996) with the moments of BETULA (Lang and
//! Schubert, 2020). Over the budget, [`thinning`] merges the nearest subclusters, and the reach grows
//! to spare such merges. A subcluster that grows too heavy is halved. Among `m` subclusters a row costs O(d sqrt m). Ties go to the first.

mod arrivals;
mod subclusters;
mod thinning;
mod twig;

use arrivals::{Arrivals, Positions, with_arrivals};
use serde::{Deserialize, Serialize};
pub use subclusters::Subclusters;
use twig::{Limits, Signs, Twig, sprout, twig_size};

use super::{Label, Lapse, NOISE};
use crate::base::simd::with_simd;
use crate::base::{Buckets, Control, Points, Result};
use crate::distance::{Centers, Metric, Rows};

/// A subcluster is forgotten once its rows together have faded to this share of one new row.
pub const FORGOTTEN: f64 = 1.0 / 1024.0;

/// The most that a subcluster may weigh, as a multiple of its share of the budget. In many dimensions a
/// mean is nearer to all rows than they are to each other, so without this a few would take them all.
const HEAVIEST: f64 = 6.0;

/// How fine a digest is while its budget lasts.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Grain {
    /// Every row is kept.
    Rows,
    /// The same, and an exemplar is not the row nearest its mean but one drawn by weight. Exemplars
    /// then have the quantiles of the rows, which means do not.
    Sample,
    /// Subclusters take rows up to this variance.
    Variance(f64),
    /// They take rows within this squared distance. Those under a weight are dropped to make room.
    Reach { squared: f64, least_weight: f64 },
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Digest {
    metric: Metric,
    width: usize,
    budget: usize,
    grain: Grain,
    /// The squared distance within which the budget has forced rows together.
    reach: f64,
    /// The stored weight of all rows.
    weight: f64,
    /// One for each twig. While there are none, there is one twig, and rows are only appended to it.
    routers: Option<Centers>,
    twigs: Vec<Twig>,
    /// The rows that were added, and the number at which the twigs are next made afresh.
    added: u64,
    replant_at: u64,
    signs: Signs,
}

impl Digest {
    pub fn new(metric: Metric, width: usize, budget: usize, grain: Grain) -> Self {
        let (twigs, signs) = (
            vec![Twig::new(Subclusters::new(metric, width, grain == Grain::Sample))],
            Signs::default(),
        );
        Self {
            metric,
            width,
            budget,
            grain,
            reach: 0.0,
            weight: 0.0,
            routers: None,
            twigs,
            added: 0,
            replant_at: 0,
            signs,
        }
    }

    pub fn is_sound(&self, metric: Metric) -> bool {
        let has_routes = |routers: &Centers| {
            (routers.len() == self.twigs.len() && routers.points().width() == self.placed_width())
                && self.twigs.iter().all(|twig| !twig.members.is_empty() && twig.planted < 1 << 40)
        };
        (self.metric == metric && self.budget > 0 && self.added < 1 << 62 && !self.twigs.is_empty())
            && (!metric.is_on_globe() || self.width == 2)
            && self.twigs.iter().all(|twig| twig.members.is_sound(metric, self.width))
            && self.routers.as_ref().map_or(self.twigs.len() == 1, has_routes)
    }

    pub fn width(&self) -> usize {
        self.width
    }

    fn placed_width(&self) -> usize {
        self.metric.placed_width(self.width)
    }

    pub fn len(&self) -> usize {
        self.twigs.iter().map(|twig| twig.members.len()).sum()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// Whether every subcluster is one row.
    pub fn is_exact(&self) -> bool {
        self.routers.is_none()
    }

    /// The squared distance within which a row joins a subcluster.
    pub fn reach(&self) -> f64 {
        self.reach.max(self.grain.reach())
    }

    /// The number of directions in which rows really vary about their means.
    pub fn dimension(&self) -> f64 {
        let most = self.placed_width() - usize::from(self.metric.is_on_sphere());
        let most = most.max(1) as f64;
        ((self.signs.samples + 4.0) / (self.signs.cosines + 4.0 / most)).max(1.0).min(most)
    }

    /// The rows since the last labelling that went to subclusters which it did not know.
    pub fn novel_rows(&self) -> u64 {
        self.signs.novel
    }

    /// Roughly the most cycles that this many more rows take.
    pub fn cycles(&self, rows: usize) -> usize {
        let (len, width) = (self.len(), self.placed_width() + 8);
        let each = width * (8 + len.isqrt() / 4);
        let may_thin = len + rows > self.budget;
        rows.saturating_mul(each).saturating_add(if may_thin {
            len * (1000 + len * width / 32)
        } else {
            0
        })
    }

    pub fn subclusters(&self) -> Subclusters {
        let mut all = self.twigs[0].members.with_room(self.len());
        self.twigs.iter().for_each(|twig| all.append(&twig.members, 0..twig.members.len()));
        all
    }

    /// Notes a label for each of [`Self::subclusters`].
    pub fn label(&mut self, labels: impl IntoIterator<Item = Label>) {
        let mut labels = labels.into_iter();
        for Twig { members, .. } in &mut self.twigs {
            for (note, &weight) in members.notes.iter_mut().zip(members.moments.weights()) {
                (note.label, note.labelled) = (labels.next().unwrap_or(NOISE), weight);
            }
        }
        self.signs.novel = 0;
    }

    /// The same after a fit, given the label of the row at each position.
    pub fn label_as_rows(&mut self, labels: &[Label]) {
        let notes = self.twigs.iter().flat_map(|twig| &twig.members.notes);
        self.label(Vec::from_iter(notes.map(|note| labels[note.position as usize])));
    }

    /// Makes all subclusters new to the next clustering.
    pub fn forget_labels(&mut self) {
        let notes = self.twigs.iter_mut().flat_map(|twig| &mut twig.members.notes);
        notes.for_each(|note| (note.label, note.labelled) = (NOISE, 0.0));
    }

    /// `factors` are the rows' stored weights for each unit of their own, and `unit` is the stored weight
    /// that counts as 1.
    pub fn add(
        &mut self,
        rows: &Rows,
        factors: Option<&[f64]>,
        positions: Positions,
        unit: f64,
        control: &Control,
    ) -> Result<()> {
        with_arrivals(rows, self.metric, (factors, positions), control, |arrivals| {
            self.admit(arrivals, unit, control)
        })
    }

    /// Fills a new digest from rows that a fit has put into `count` clusters. That takes one cheap pass:
    /// a few rows of each cluster start its subclusters, and the others join the nearest of those.
    pub fn sketch(
        &mut self,
        rows: &Rows,
        (labels, count): (&[Label], usize),
        control: &Control,
    ) -> Result<()> {
        let each = if self.grain == Grain::Sample { 128 } else { 16 };
        let (each, mut members) =
            (each.max(256 / count).min(self.budget / count).max(1), Buckets::default());
        let cluster = |row: u32| {
            if rows.weight(row as usize) > 0.0 { labels[row as usize] as usize } else { usize::MAX }
        };
        members.sort(count, 0..rows.len() as u32, cluster);
        let limits = Limits { reach: f64::INFINITY, ..self.limits() };
        let empty = self.subclusters();
        let twigs = with_arrivals(rows, self.metric, (None, (0, None)), control, |arrivals| {
            let clusters = members.iter().filter(|own| !own.is_empty());
            control.map(rows.len() * (40 + 4 * rows.width()), clusters, |own| {
                let (mut seeds, runs) = (empty.clone(), own.chunks(own.len().div_ceil(each)));
                runs.clone().for_each(|run| seeds.open(arrivals, run[0] as usize, 0.0));
                let mut twig = Twig::new(seeds);
                for others in Vec::from_iter(runs.flat_map(|run| &run[1..]).copied()).chunks(1024) {
                    control.check()?;
                    twig.edit(|members| members.measure_offsets(self.metric));
                    with_simd!(simd => twig.take(simd, arrivals, (0, others), limits));
                }
                Ok(twig)
            })
        })?;
        self.twigs = twigs;
        let all = self.subclusters();
        (self.added, self.weight) = (rows.len() as u64, all.moments.weights().iter().sum());
        self.replant(all, 1.0, control)
    }

    fn admit(&mut self, arrivals: &Arrivals, unit: f64, control: &Control) -> Result<()> {
        let (mut done, count) = (0, arrivals.placed.len());
        while done < count {
            control.check()?;
            let size = match (&self.routers, self.grain) {
                (None, Grain::Rows | Grain::Sample) => {
                    self.budget.saturating_add(1).saturating_sub(self.len()).max(1)
                }
                (None, _) => 1,
                _ => self.block_size(),
            };
            let block = done..count.min(done.saturating_add(size));
            (done, self.added) = (block.end, self.added + block.len() as u64);
            self.weight += block.clone().map(|index| arrivals.weigh(index).0).sum::<f64>();
            if self.routers.is_some() {
                self.take(arrivals, block, control)?;
            } else {
                if self.is_empty() {
                    self.twigs[0].members = self.twigs[0].members.with_room(block.len());
                }
                for index in block {
                    if arrivals.weigh(index).0 > 0.0 {
                        self.twigs[0].members.open(arrivals, index, 0.0);
                        self.signs.novel += 1;
                    }
                }
            }
            self.tidy(unit, control)?;
        }
        Ok(())
    }

    /// The rows that are taken at once. The first move the means most, so they go one by one. Blocks then
    /// grow quickly to the budget, and slowly beyond, since every row may start a subcluster.
    fn block_size(&self) -> usize {
        let (added, budget) =
            ((self.added as usize).saturating_sub(512), self.budget.clamp(64, 1 << 12));
        (added / 8).min(budget).max(added / 32).clamp(1, 4 * budget)
    }

    fn limits(&self) -> Limits {
        let variance = if let Grain::Variance(variance) = self.grain { variance } else { -1.0 };
        let divides = self.reach > 0.0 && !matches!(self.grain, Grain::Reach { .. });
        let weight = if divides { self.most_weight() } else { f64::INFINITY };
        Limits { reach: self.reach(), variance, weight, dimension: self.dimension() }
    }

    fn most_weight(&self) -> f64 {
        HEAVIEST * self.weight / self.budget as f64
    }

    fn take(
        &mut self,
        arrivals: &Arrivals,
        block: std::ops::Range<usize>,
        control: &Control,
    ) -> Result<()> {
        let limits = self.limits();
        let (routers, rows) = (self.routers.as_mut().expect("rows are routed"), arrivals.placed);
        routers.reframe_if_stale(rows.magnitude());
        let (routers, first) = (&*routers, block.start);
        if block.len() == 1 {
            if arrivals.weigh(first).0 > 0.0 {
                let twig = &mut self.twigs[routers.nearest(rows.row(first)).0 as usize];
                self.signs
                    .add(with_simd!(simd => twig.take(simd, arrivals, (first, &[0]), limits)));
            }
            return Ok(());
        }
        let (routes, mut buckets) =
            (routers.label(rows, block.clone(), control)?, Buckets::default());
        let has_weight = |offset: &u32| arrivals.weigh(first + *offset as usize).0 > 0.0;
        let offsets = Vec::from_iter((0..block.len() as u32).filter(has_weight));
        buckets.sort(self.twigs.len(), offsets.into_iter(), |at| routes[at as usize] as usize);
        let tasks =
            self.twigs.iter_mut().zip(buckets.iter()).filter(|(_, offsets)| !offsets.is_empty());
        let signs =
            control.map(block.len() * (80 + 6 * rows.width()), tasks, |(twig, offsets)| {
                Ok(with_simd!(simd => twig.take(simd, arrivals, (first, offsets), limits)))
            })?;
        signs.into_iter().for_each(|signs| self.signs.add(signs));
        Ok(())
    }

    /// Keeps the budget, and keeps the twigs small and true to their routers.
    #[inline]
    fn tidy(&mut self, unit: f64, control: &Control) -> Result<()> {
        let len = self.len();
        if len > self.budget {
            return self.replant(self.subclusters(), unit, control);
        }
        if self.routers.is_none() {
            let should_start = !self.grain.keeps_rows() && len > 0;
            return if should_start { self.plant(self.subclusters(), control) } else { Ok(()) };
        }
        let size = twig_size(len);
        let is_overgrown = |twig: &Twig| twig.members.len() > 2 * (twig.planted + size);
        if self.added >= self.replant_at {
            return self.plant(self.subclusters(), control);
        }
        while let Some(at) = self.twigs.iter().position(is_overgrown) {
            let (added, twigs) = sprout(&self.twigs[at].members, size, self.metric, control)?;
            let old = self.routers.as_ref().expect("just checked").points();
            let routers = old.iter().take(at).chain(added.iter()).chain(old.iter().skip(at + 1));
            self.routers = Some(Centers::new(Points::collect(old.width(), routers), 0.0));
            self.twigs.splice(at..=at, twigs);
        }
        Ok(())
    }

    /// Starts again from some subclusters, which are thinned if they are too many.
    fn replant(&mut self, mut all: Subclusters, unit: f64, control: &Control) -> Result<()> {
        let target = self.budget - self.budget / 4;
        if all.len() > self.budget {
            if let Grain::Reach { least_weight, .. } = self.grain {
                thinning::drop_lightest(&mut all, target, least_weight * unit);
            }
            self.reach = self.reach.max(thinning::thin(
                &mut all,
                target,
                (self.most_weight(), self.dimension()),
                control,
            )?);
        }
        self.plant(all, control)
    }

    fn plant(&mut self, all: Subclusters, control: &Control) -> Result<()> {
        if all.is_empty() {
            *self = Self::new(self.metric, self.width, self.budget, self.grain);
            return Ok(());
        }
        let (routers, twigs) = sprout(&all, twig_size(all.len()), self.metric, control)?;
        (self.routers, self.twigs) = (Some(Centers::new(routers, 0.0)), twigs);
        self.replant_at = self.added + self.added.min(256 * all.len() as u64);
        // Older samples were of finer subclusters.
        (self.signs.cosines, self.signs.samples) =
            (0.9 * self.signs.cosines, 0.9 * self.signs.samples);
        Ok(())
    }

    /// Applies a move of the clock. The reach fades too, so that a stream that has become tighter
    /// gets its detail back.
    pub fn age(&mut self, lapse: Lapse, control: &Control) -> Result<()> {
        if lapse.half_lives > 0.0 {
            self.reach *= (-lapse.half_lives / self.dimension().clamp(2.0, 16.0)).exp2();
        }
        self.weight *= lapse.rescale.unwrap_or(1.0);
        lapse.rescale.map_or(Ok(()), |factor| self.edit(|members| members.fade(factor), control))
    }

    pub fn forget_faded(&mut self, unit: f64, control: &Control) -> Result<()> {
        self.edit(|members| members.retain(|_, note| note.rows >= FORGOTTEN * unit), control)
    }

    fn edit(&mut self, change: impl Fn(&mut Subclusters), control: &Control) -> Result<()> {
        self.twigs.iter_mut().for_each(|twig| twig.edit(&change));
        let has_gap =
            self.routers.is_some() && self.twigs.iter().any(|twig| twig.members.is_empty());
        if has_gap { self.plant(self.subclusters(), control) } else { Ok(()) }
    }

    /// Absorbs a digest of the same width, whose rows come after our `seen` and weigh `factor` times
    /// what they did.
    pub fn merge(
        &mut self,
        other: &Self,
        (seen, factor): (u64, f64),
        unit: f64,
        control: &Control,
    ) -> Result<()> {
        let (was_empty, mut all, mut theirs) =
            (self.is_empty(), self.subclusters(), other.subclusters());
        theirs.fade(factor);
        theirs.notes.iter_mut().for_each(|note| note.position += seen);
        all.append(&theirs, 0..theirs.len());
        (self.reach, self.added) = (self.reach.max(other.reach), self.added + other.added);
        self.weight += other.weight * factor;
        self.signs.add(other.signs);
        if self.is_exact() && other.is_exact() && all.len() <= self.budget {
            self.twigs = vec![Twig::new(all)];
            return Ok(());
        }
        if !was_empty {
            thinning::merge_within(&mut all, self.reach().max(self.limits().variance), control)?;
        }
        self.replant(all, unit, control)
    }
}

impl Grain {
    pub fn keeps_rows(self) -> bool {
        matches!(self, Self::Rows | Self::Sample)
    }

    fn reach(self) -> f64 {
        if let Self::Reach { squared, .. } = self { squared } else { 0.0 }
    }
}
