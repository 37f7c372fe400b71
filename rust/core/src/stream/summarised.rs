//! The learner of a method that has only a batch form: a digest of the rows, clustered now and then.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::digest::Digest;
use super::review::Review;
use super::{
    BatchMethod, Chunk, Clock, ClusterInfo, Edition, Event, Label, Labels, Lapse, LazyLabels,
    Learner, NOISE, Outcome, Predictor, Time, check_widths, same_kind,
};
use crate::base::{Control, Error, Result, ensure_memory, require};
use crate::distance::{Cloud, Metric, Rows};

/// The most rows between two clusterings, for each subcluster.
const PATIENCE: u64 = 64;
/// The half-lives between two: in a busy stream, and at most.
const STALE: [f64; 2] = [0.5, 2.0];

/// A larger chunk is labelled at once, rather than kept until its labels are read.
const MOST_VALUES_COPIED: usize = 1 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Streaming {
    pub budget: usize,
    pub clock: Clock,
    /// Whether a chunk of several rows is labelled.
    pub labels_rows: bool,
}

#[derive(Serialize, Deserialize)]
pub struct Summarised<Method: BatchMethod> {
    method: Method,
    streaming: Streaming,
    seen: u64,
    /// The largest coordinate learned.
    magnitude: f64,
    /// Missing until a stream needs it.
    digest: Option<Digest>,
    edition: Option<Arc<Edition<Method::Fitted>>>,
    backlog: Backlog,
}

/// What has passed since the last clustering.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
struct Backlog {
    rows: u64,
    half_lives: f64,
}

impl<Method: BatchMethod> Clone for Summarised<Method> {
    fn clone(&self) -> Self {
        let (method, streaming) = (self.method.clone(), self.streaming.clone());
        Self {
            method,
            streaming,
            digest: self.digest.clone(),
            edition: self.edition.clone(),
            ..*self
        }
    }
}

impl<Method: BatchMethod> Summarised<Method> {
    pub fn new(method: Method, streaming: Streaming) -> Self {
        let (seen, magnitude, digest, edition, backlog) = Default::default();
        Self { method, streaming, seen, magnitude, digest, edition, backlog }
    }

    /// The metric, if the method can stream.
    fn metric(&self) -> Result<Metric> {
        let metric = self.method.manner().metric;
        let served = metric.filter(|metric| *metric == Metric::Euclidean || metric.is_on_sphere());
        let refusal = || {
            Error::Invalid(format!(
                "metric={:?} works only in fit: a stream is kept as means, which need \
                 \"euclidean\", \"cosine\", \"haversine\" or \"geo\"",
                metric.map_or("precomputed", Metric::name)
            ))
        };
        served.ok_or_else(refusal)
    }

    fn width(&self) -> Option<usize> {
        self.edition.as_ref().map(|edition| edition.width())
    }

    fn review<'a>(&'a self, control: &'a Control) -> Review<'a, Method> {
        Review {
            method: &self.method,
            last: self.edition.as_deref(),
            clock: &self.streaming.clock,
            control,
        }
    }

    /// Whether it is time to cluster, after so many more rows and half-lives, if `novel` more rows
    /// were unlike the earlier ones.
    ///
    /// Clustering `m` subclusters takes between `m` and `m^2` steps. So the wait grows with them, and
    /// the share of a stream's time that goes into it is bounded whatever the size of its chunks.
    fn is_due(&self, more: Backlog, novel: u64) -> bool {
        let Some(digest) = self.digest.as_ref().filter(|_| self.edition.is_some()) else {
            return true;
        };
        let (rows, size) = (self.backlog.rows + more.rows, digest.len() as u64);
        let wait = (self.seen.saturating_sub(self.backlog.rows) / 2)
            .min(size * (1 + size / 16).min(PATIENCE));
        let novel = digest.novel_rows().saturating_add(novel);
        // Whoever wants no labels has little use for the clusters between the first and the last.
        let (wait, novel) =
            if self.streaming.labels_rows { (wait, novel) } else { (wait.saturating_mul(16), 0) };
        rows >= wait.max(1)
            || self.backlog.half_lives + more.half_lives >= STALE[usize::from(2 * rows < size)]
            || (!digest.is_exact() && novel >= size.max(rows / 8))
    }

    /// Whether learning a chunk may end in a clustering. One that this did not foresee waits for the next.
    fn may_cluster(&self, chunk: Chunk) -> bool {
        let (rows, lapse) = (chunk.matrix.height as u64, self.streaming.clock.foresee(chunk));
        self.is_due(Backlog { rows, half_lives: lapse.half_lives }, rows)
    }

    fn new_digest(&self, metric: Metric, width: usize) -> Digest {
        Digest::new(metric, width, self.streaming.budget, self.method.manner().grain)
    }

    /// A new digest of all the rows of a fit. Their offsets are as in [`Digest::add`].
    fn digest_of(
        &self,
        chunk: Chunk,
        (offsets, labels): (Option<&[u32]>, Option<&[Label]>),
        control: &Control,
    ) -> Result<Digest> {
        let (metric, width) = (self.metric()?, chunk.matrix.width);
        let rows = Rows::to_fit(chunk.matrix, chunk.weights, metric, control)?;
        self.check_memory(rows.len(), width)?;
        let mut digest = self.new_digest(metric, width);
        match labels.zip(self.method.manner().count) {
            // Most fits are never continued, and a few parts for each centre are enough for that.
            Some(clusters) if rows.len() > self.streaming.budget => {
                digest.sketch(&rows, clusters, control)?
            }
            _ => digest.add(&rows, None, (0, offsets), self.streaming.clock.unit(), control)?,
        }
        if let Some(labels) = labels {
            digest.label_as_rows(labels);
        } else if let Some(edition) = &self.edition {
            digest.label(edition.label(digest.subclusters().exemplars.as_matrix(), control)?);
        }
        Ok(digest)
    }

    fn check_memory(&self, rows: usize, width: usize) -> Result<()> {
        let known = self.digest.as_ref().map_or(0, Digest::len);
        let growth = rows.min(self.streaming.budget.saturating_mul(5).saturating_sub(known));
        let bytes = growth as f64 * (64 * width + 128) as f64 + 16.0 * rows as f64;
        ensure_memory(bytes, "a summary of these rows", "lower max_subclusters")
    }

    /// Makes the digest that a fit left for later.
    fn resume(&mut self, control: &Control) -> Result<()> {
        let kept = self.edition.as_ref().filter(|_| self.digest.is_none());
        if let Some((matrix, weighted)) = kept.and_then(|edition| Method::kept(&edition.fitted)) {
            let (offsets, weights) = weighted.as_ref().map(|(a, b)| (&a[..], &b[..])).unzip();
            self.digest =
                Some(self.digest_of(Chunk::plain(matrix, weights), (offsets, None), control)?);
        }
        Ok(())
    }

    fn age(&mut self, lapse: Lapse, control: &Control) -> Result<()> {
        self.backlog.half_lives = (self.backlog.half_lives + lapse.half_lives).min(1e9);
        self.digest.as_mut().map_or(Ok(()), |digest| digest.age(lapse, control))
    }

    fn recluster(&mut self, control: &Control) -> Result<Vec<Event>> {
        let Some(mut digest) = self.digest.take() else { return Ok(Vec::new()) };
        if self.streaming.clock.fades() {
            digest.forget_faded(self.streaming.clock.unit(), control)?;
        }
        let Some((edition, events)) =
            self.review(control).of_digest(&mut digest, self.metric()?)?
        else {
            return Ok(Vec::new());
        };
        (self.digest, self.edition, self.backlog) =
            (Some(digest), Some(Arc::new(edition)), Backlog::default());
        Ok(events)
    }

    fn recluster_if_due(&mut self, control: &Control) -> Result<Vec<Event>> {
        if self.is_due(Backlog::default(), 0) { self.recluster(control) } else { Ok(Vec::new()) }
    }

    /// Learns a chunk, and returns its checked rows and the events.
    fn take<'a>(&mut self, chunk: Chunk<'a>, control: &Control) -> Result<(Rows<'a>, Vec<Event>)> {
        let (metric, width) = (self.metric()?, chunk.matrix.width);
        self.width().map_or(Ok(()), |own| Error::unless_width(width, own))?;
        let rows = Rows::new(chunk.matrix, chunk.weights, metric, control)?;
        if rows.is_empty() {
            return Ok((rows, Vec::new()));
        }
        rows.check_resolution(self.magnitude)?;
        self.streaming.clock.admit(chunk.timestamps, rows.len())?;
        self.check_memory(rows.len(), width)?;

        let may_cluster = self.may_cluster(chunk);
        self.resume(control)?;
        let lapse = self.streaming.clock.pass(chunk.timestamps, 0..rows.len());
        self.age(lapse, control)?;
        let factors = self.streaming.clock.factors(chunk.timestamps, rows.len());
        let mut digest = self.digest.take().unwrap_or_else(|| self.new_digest(metric, width));
        digest.add(
            &rows,
            factors.as_deref(),
            (self.seen, None),
            self.streaming.clock.unit(),
            control,
        )?;
        (self.digest, self.magnitude) = (Some(digest), self.magnitude.max(rows.magnitude()));
        self.seen += rows.len() as u64;
        self.backlog.rows += rows.len() as u64;
        let events = if may_cluster { self.recluster_if_due(control)? } else { Vec::new() };
        Ok((rows, events))
    }

    fn outcome(&self, chunk: Chunk, events: Vec<Event>, control: &Control) -> Result<Outcome> {
        let labels = match &self.edition {
            _ if chunk.matrix.height == 0 => Vec::new(),
            _ if !self.streaming.labels_rows && chunk.matrix.height > 1 => Vec::new(),
            Some(edition) => edition.label(chunk.matrix, control)?,
            None => vec![NOISE; chunk.matrix.height],
        };
        Ok(Outcome { labels: Labels::Long(labels), events })
    }
}

impl<Method: BatchMethod> Learner for Summarised<Method> {
    fn predictor(&self) -> Option<Arc<dyn Predictor>> {
        self.edition.clone().map(|edition| edition as _)
    }

    fn seen(&self) -> u64 {
        self.seen
    }

    /// A batch method can fail, so a call that may run one counts as long and works on a clone.
    fn cycles(&self, chunk: Chunk) -> usize {
        let rows = chunk.matrix.height;
        let is_advance = rows == 0 && chunk.timestamps.is_some();
        match (&self.digest, &self.edition) {
            (Some(digest), Some(edition)) if !is_advance && !self.may_cluster(chunk) => {
                let is_labelled = self.streaming.labels_rows || rows == 1;
                digest.cycles(rows).saturating_add(if is_labelled {
                    edition.cycles(rows)
                } else {
                    0
                })
            }
            _ => usize::MAX,
        }
    }

    fn fit(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        let outcome = if self.method.manner().grain.keeps_rows() {
            let ((edition, events), labels) = self.review(control).of_rows(chunk)?;
            let is_kept = Method::kept(&edition.fitted).is_some();
            self.edition = Some(Arc::new(edition));
            if !is_kept && self.metric().is_ok() {
                self.digest = Some(self.digest_of(chunk, (None, Some(&labels)), control)?);
            }
            Outcome { labels: Labels::Long(labels), events }
        } else {
            self.digest = Some(self.digest_of(chunk, (None, None), control)?);
            let events = self.recluster(control)?;
            self.outcome(chunk, events, control)?
        };
        self.seen = chunk.matrix.height as u64;
        // The fit was of a usable magnitude, or of none.
        self.magnitude = 1.0;
        Ok(outcome)
    }

    fn learn(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        let (_, events) = self.take(chunk, control)?;
        self.outcome(chunk, events, control)
    }

    /// A label can cost more than learning its row did, and a copy of the row costs far less.
    fn learn_lazily(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome<LazyLabels>> {
        let (rows, events) = self.take(chunk, control)?;
        let is_copied = rows.len() > 1 && rows.len() * rows.width() <= MOST_VALUES_COPIED;
        let Some(edition) =
            self.edition.clone().filter(|_| is_copied && self.streaming.labels_rows)
        else {
            return self.outcome(chunk, events, control).map(Outcome::from);
        };
        // The first search builds an index, which no reader should have to wait for.
        if edition.cycles(1) == usize::MAX {
            edition.label(chunk.matrix.slice(0..1), control)?;
        }
        let copy = Cloud::new(&rows, Metric::Euclidean, control)?.part(0..rows.len());
        Ok(Outcome { labels: LazyLabels::Pending(edition, Arc::new(copy)), events })
    }

    fn advance(&mut self, now: Time, control: &Control) -> Result<Vec<Event>> {
        self.metric()?;
        self.resume(control)?;
        let lapse = self.streaming.clock.advance(now)?;
        self.age(lapse, control)?;
        self.recluster_if_due(control)
    }

    fn refresh(&mut self, control: &Control) -> Result<Vec<Event>> {
        let is_behind = self.backlog.rows > 0 || self.backlog.half_lives > 0.0;
        if is_behind { self.recluster(control) } else { Ok(Vec::new()) }
    }

    fn merge(&mut self, other: &dyn Learner, control: &Control) -> Result<Vec<Event>> {
        let (metric, mut other) = (self.metric()?, same_kind::<Self>(other)?.clone());
        other.resume(control)?;
        let Some(mut theirs) = other.digest.take() else {
            // A model that takes over from another must not go back in time.
            if self.edition.is_none() && !self.streaming.clock.has_started() {
                self.streaming.clock = other.streaming.clock;
            }
            self.seen += other.seen;
            return Ok(Vec::new());
        };
        require!(other.metric()? == metric, "the models differ in metric");
        check_widths(self.width(), theirs.width())?;
        self.resume(control)?;
        let (lapse, factor) = self.streaming.clock.merge(&other.streaming.clock)?;
        self.age(lapse, control)?;
        let mut digest =
            self.digest.take().unwrap_or_else(|| self.new_digest(metric, theirs.width()));
        match self.edition {
            Some(_) => theirs.forget_labels(),
            // With no labels of our own to keep, theirs are kept.
            None => self.edition = other.edition,
        }
        digest.merge(&theirs, (self.seen, factor), self.streaming.clock.unit(), control)?;
        (self.digest, self.seen) = (Some(digest), self.seen + other.seen);
        self.magnitude = self.magnitude.max(other.magnitude);
        self.recluster(control)
    }

    fn is_sound(&self) -> bool {
        let has_sound_digest = |digest: &Digest| {
            self.metric().is_ok_and(|metric| digest.is_sound(metric))
                && self.width() == Some(digest.width())
        };
        let has_sound_edition = |edition: &Arc<Edition<_>>| {
            // Among distances, an exemplar names a column.
            let is_column =
                |it: &ClusterInfo| it.exemplar.is_none_or(|at| at < edition.width() as u64);
            (Method::is_sound(&edition.fitted) && edition.is_sound())
                && (self.method.manner().metric.is_some() || edition.clusters.iter().all(is_column))
        };
        (self.streaming.clock.is_sound() && self.streaming.budget > 0)
            && [self.seen, self.backlog.rows].iter().all(|count| *count < 1 << 62)
            && self.edition.as_ref().is_none_or(has_sound_edition)
            && self.digest.as_ref().is_none_or(has_sound_digest)
    }
}
