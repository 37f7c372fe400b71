//! The batch fits of the learner: of a whole table, and of the early rows of a stream.

use std::sync::Arc;

use super::{GaussianMixture, estimate};
use crate::base::{Control, Error, Points, Result, require};
use crate::distance::{Metric, Rows};
use crate::mixture::gaussian::batch::Batch;
use crate::mixture::gaussian::expectation::{Components, Sharing};
use crate::mixture::gaussian::relabel::fates;
use crate::mixture::gaussian::{Gaussians, Prior};
use crate::stream::{Chunk, Event, EventKind, Labels, Outcome, Predictor, Stock, Table};

/// How often a fit of the early rows is repaired and iterated again.
const MOST_REPAIRS: usize = 2;

impl GaussianMixture {
    fn complete_prior(
        &mut self,
        table: &impl Table,
        width: usize,
        control: &Control,
    ) -> Result<()> {
        let count = self.settings.components;
        let complete = |prior: &Prior| prior.completed((table, width), count, control);
        self.prior = self.settings.prior.as_ref().map(complete).transpose()?;
        Ok(())
    }

    /// Starts afresh from a fitted mixture and its rows, and returns their labels.
    fn begin(&mut self, mixture: Gaussians, rows: &Rows, control: &Control) -> Result<Vec<i32>> {
        let question = Components(mixture);
        let (components, labels) = question.of(rows, control)?;
        (self.components, self.mixture) = (components, Some(Arc::new(question.0)));
        self.record();
        Ok(labels)
    }

    fn check_count(&self, count: usize) -> Result<()> {
        let components = self.settings.components;
        require!(count >= components, "n_samples={count} should be >= n_components={components}");
        Ok(())
    }

    pub(super) fn fit_rows(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        self.check_count(chunk.matrix.height)?;
        let rows = self.admit(chunk, control)?;
        rows.check_weight()?;
        self.intake.hold(rows.len(), rows.magnitude());
        self.complete_prior(&rows, rows.width(), control)?;
        let batch = Batch {
            estimate: estimate(&self.settings, &self.prior, &self.intake),
            rows: &rows,
            control,
        };
        let labels = self.begin(batch.fit()?, &rows, control)?;
        Ok(Outcome { labels: Labels::Short(labels), events: self.finish_fit(control) })
    }

    /// Fits from the given means. The learner must be new.
    pub fn fit_table(&mut self, rows: &impl Table, control: &Control) -> Result<Vec<Event>> {
        let stock = Stock::of(rows, Metric::Euclidean, control)?;
        self.check_count(stock.rows)?;
        self.ensure_room(stock.width)?;
        let means = self.settings.fixed(stock.width)?.means;
        let means = means.ok_or_else(|| Error::Invalid("this fit needs means_init".into()))?;
        self.intake.hold(stock.rows, stock.magnitude);
        self.complete_prior(rows, stock.width, control)?;
        let batch =
            Batch { estimate: estimate(&self.settings, &self.prior, &self.intake), rows, control };
        let mixture = batch.iterate(batch.start_at(means, Sharing::ToNearest)?)?;
        self.components = rows.ask(Components(mixture.clone()), control)?;
        self.components.iter_mut().for_each(|component| component.cluster.has_changed = true);
        self.mixture = Some(Arc::new(mixture));
        self.record();
        Ok(self.finish_fit(control))
    }

    fn finish_fit(&mut self, control: &Control) -> Vec<Event> {
        // The fit stands until there is news.
        let count = self.components.len();
        self.repair(control, |repair| (0..count).for_each(|label| repair.put_off(label)));
        // The start is of no more use, and can be as large as the model.
        self.settings.given = Default::default();
        self.report_births(|_| true);
        self.finish()
    }

    /// Fits the early rows afresh, and keeps the labels of the first `known` where it can.
    fn refit(&mut self, rows: &Rows, known: usize, control: &Control) -> Result<()> {
        self.complete_prior(rows, rows.width(), control)?;
        let (settings, prior) = (self.settings.clone(), self.prior.clone());
        let batch = Batch { estimate: estimate(&settings, &prior, &self.intake), rows, control };
        let had_weight = self.components.iter().map(|it| it.weight() > 0.0).collect::<Vec<_>>();
        let (before, reported) = (self.mixture.clone(), self.events.len());
        let mut labels = self.begin(batch.fit()?, rows, control)?;
        for _ in 0..MOST_REPAIRS {
            if !self.maintain(control)? {
                break;
            }
            let mixture = Arc::unwrap_or_clone(self.mixture.take().expect("the model has begun"));
            labels = self.begin(batch.iterate(mixture)?, rows, control)?;
        }
        self.events.truncate(reported);
        let Some(before) = before else {
            self.report_births(|_| true);
            return Ok(());
        };
        let Labels::Short(old) = before.predict(rows.matrix().slice(0..known), control)? else {
            unreachable!("the labels of a mixture are short");
        };
        let fates =
            fates(rows, [&old, &labels], settings.components, settings.given.means.is_some());
        self.reorder(&Vec::from_iter(fates.iter().map(|fate| fate.taker)));
        for (label, fate) in fates.iter().enumerate().filter(|(_, fate)| !fate.is_continued) {
            if let Some(heir) = fate.heir.filter(|_| had_weight[label]) {
                self.report(EventKind::Merged, heir, Some(label));
            }
        }
        self.report_births(|label| !(fates[label].is_continued && had_weight[label]));
        Ok(())
    }

    fn reorder(&mut self, order: &[usize]) {
        fn pick<T: Clone>(items: &mut Vec<T>, order: &[usize]) {
            if items.len() == order.len() {
                *items = order.iter().map(|&at| items[at].clone()).collect();
            }
        }
        pick(&mut self.components, order);
        if let Some(mixture) = self.mixture.as_mut().map(Arc::make_mut) {
            pick(&mut mixture.weights, order);
            pick(&mut mixture.shapes, order);
            pick(&mut mixture.sizes, order);
            mixture.means =
                Points::collect(mixture.width(), order.iter().map(|&at| &mixture.means[at]));
            mixture.prepare();
        }
    }

    /// Fits the early rows if there are any. Returns whether there were.
    pub(super) fn refit_early(&mut self, known: usize, control: &Control) -> Result<bool> {
        let intake = self.intake.clone();
        intake
            .early_rows()
            .map_or(Ok(false), |rows| self.refit(&rows, known, control).map(|()| true))
    }
}
