//! The learner of a Gaussian mixture, and its steps along a stream.

mod fits;

use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::component::Component;
use super::estimate::{Estimate, Evidence};
use super::feed::add_rows;
use super::repair::Repair;
use super::{Covariance, Gaussians, Prior, Settings};
use crate::base::{Control, Matrix, Result, ensure_memory, require};
use crate::distance::{Metric, Rows, Sheet};
use crate::mixture::intake::Intake;
use crate::stream::{
    Chunk, Clock, Event, EventKind, Labels, Lapse, Learner, Outcome, Predictor, Shift, Summary,
    Time, check_widths, same_kind,
};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct GaussianMixture {
    settings: Settings,
    /// That of the settings, completed from the rows of the last batch fit.
    prior: Option<Prior>,
    intake: Intake,
    /// All of them, from the first row with weight on.
    components: Vec<Component>,
    mixture: Option<Arc<Gaussians>>,
    /// Those of the call under way.
    #[serde(skip)]
    events: Vec<Event>,
}

impl GaussianMixture {
    pub fn new(settings: Settings, clock: Clock) -> Result<Self> {
        require!(
            (1..=i32::MAX as usize).contains(&settings.components),
            "n_components must be between 1 and {}",
            i32::MAX
        );
        // Several rows for each parameter, as far as memory allows.
        let rows_per_axis = if settings.covariance == Covariance::Full { 32 } else { 8 };
        let intake = Intake::new(clock, settings.components, rows_per_axis);
        Ok(Self {
            settings,
            prior: None,
            intake,
            components: Vec::new(),
            mixture: None,
            events: Vec::new(),
        })
    }

    fn width(&self) -> Option<usize> {
        self.mixture.as_ref().map(|mixture| mixture.width())
    }

    fn admit<'a>(&self, chunk: Chunk<'a>, control: &Control) -> Result<Rows<'a>> {
        let rows = self.intake.admit(chunk, self.width(), control)?;
        if !rows.is_empty()
            && self.intake.is_early()
            && (self.mixture.is_none() || self.is_fit_due(chunk.matrix))
        {
            self.ensure_room(rows.width())?;
            self.settings.fixed(rows.width())?;
        }
        Ok(rows)
    }

    fn ensure_room(&self, width: usize) -> Result<()> {
        let Settings { components, covariance, .. } = self.settings;
        // The moments of some shards, and the matrices of two versions.
        let each = 80.0 * covariance.size(width) as f64
            + (2 * Summary::BYTES_PER_AXIS * width + 2048) as f64;
        let alternative = "use fewer components, or covariance_type=\"diag\"";
        ensure_memory(components as f64 * each, "a mixture of these rows", alternative)
    }

    fn is_fit_due(&self, Matrix { height, width, .. }: Matrix) -> bool {
        self.intake.fit_due_within(height, width) > 0
    }

    /// The stored weight of the fewest typical rows that make a usable covariance.
    fn least_weight(&self) -> f64 {
        let total: f64 = self.components.iter().map(Component::weight).sum();
        let rows = self.settings.covariance.least_rows(self.width().unwrap_or(1));
        rows * total / self.intake.clock.horizon().max(1.0)
    }

    /// One step of online EM, or several growing ones once rows come from somewhere new.
    fn step(&mut self, rows: &Rows, control: &Control) -> Result<()> {
        let (mut done, mut size, mut labels) = (0, rows.len(), vec![0; rows.len()]);
        while let Some(mixture) = self.mixture.as_deref().filter(|_| done < rows.len()) {
            let was_empty = Vec::from_iter(self.components.iter().map(|it| it.weight() == 0.0));
            let range = done..rows.len().min(done + size);
            done = add_rows(
                &mut self.components,
                mixture,
                (rows, range.clone()),
                (&mut labels, true),
                control,
            )?;
            size = if done < range.end { Sheet::capacity(rows.width()) } else { 2 * size };
            self.report_births(|label| was_empty[label]);
            self.publish(control)?;
            self.maintain(control)?;
        }
        Ok(())
    }

    /// Brings the mixture up to date with the components.
    fn publish(&mut self, control: &Control) -> Result<()> {
        // While all rows are kept, the next fit mends any collapse.
        let least = if self.intake.is_early() { 0.0 } else { self.least_weight() };
        let (total, unit) =
            (self.components.iter().map(Component::weight).sum::<f64>(), self.intake.clock.unit());
        let is_pooled = self.settings.covariance == Covariance::Tied && total >= least;
        let lack =
            |component: &Component| if is_pooled { 0.0 } else { component.lack(least, unit) };
        let evidence = Vec::from_iter(self.components.iter().map(|it| Evidence {
            moments: &it.moments,
            is_new: it.cluster.has_changed,
            filler: (lack(it), &it.reserve),
        }));
        if let Some(mixture) = self.mixture.as_mut().map(Arc::make_mut) {
            estimate(&self.settings, &self.prior, &self.intake)
                .update(mixture, &evidence, control)?;
        }
        self.record();
        Ok(())
    }

    /// Notes the sizes of the components that have changed.
    fn record(&mut self) {
        let least = self.least_weight();
        let Some(mixture) = self.mixture.as_mut().map(Arc::make_mut) else {
            return;
        };
        let unit = self.intake.clock.unit();
        for (size, component) in mixture.sizes.iter_mut().zip(&mut self.components) {
            if std::mem::take(&mut component.cluster.has_changed) {
                let (weight, scatter) = (component.weight(), &component.moments.scatter);
                *size = (weight, component.moments.group().variance());
                component.prime = component.prime.max(weight / unit);
                if weight > 0.0 && component.lack(least, unit) == 0.0 {
                    component
                        .reserve
                        .iter_mut()
                        .zip(scatter.diagonal())
                        .for_each(|(to, sum)| *to = sum / weight);
                }
            }
        }
    }

    /// Reviews the components that are due. Returns whether any moved.
    fn maintain(&mut self, control: &Control) -> Result<bool> {
        let mut moves = 0;
        while moves < 2 * self.components.len()
            && let Some(label) =
                self.components.iter().position(|it| it.cluster.is_due_for_review())
            && let Some(mixture) = self.mixture.clone()
        {
            if self.repair(control, |repair| repair.review(label, mixture.shape(label)))? {
                moves += 1;
                // Others may have rows that belong with the newcomer.
                self.components.iter_mut().for_each(|it| it.cluster.headroom *= 0.25);
                drop(mixture);
                self.publish(control)?;
            }
        }
        Ok(moves > 0)
    }

    fn repair<T>(&mut self, control: &Control, work: impl FnOnce(&mut Repair) -> T) -> T {
        let (least_weight, estimate) =
            (self.least_weight(), estimate(&self.settings, &self.prior, &self.intake));
        let components = &mut self.components;
        let mut repair = Repair { components, estimate, least_weight, control, shifts: Vec::new() };
        let result = work(&mut repair);
        let clock = &self.intake.clock;
        self.events.extend(repair.shifts.into_iter().map(|it| it.event(clock, Metric::Euclidean)));
        result
    }

    fn report(&mut self, kind: EventKind, label: usize, absorbed: Option<usize>) {
        let shift = Shift::new(kind, label, absorbed, self.components[label].moments.group());
        self.events.push(shift.event(&self.intake.clock, Metric::Euclidean));
    }

    fn report_births(&mut self, is_new: impl Fn(usize) -> bool) {
        for label in 0..self.components.len() {
            if is_new(label) && self.components[label].weight() > 0.0 {
                self.report(EventKind::Born, label, None);
            }
        }
    }

    /// Applies what a move of the clock asks for.
    fn age(&mut self, lapse: Lapse) {
        let (Some(factor), Some(_)) = (lapse.rescale, &self.mixture) else {
            return;
        };
        for label in 0..self.components.len() {
            let had_weight = self.components[label].weight() > 0.0;
            self.components[label].fade(factor);
            if let Some(mixture) = self.mixture.as_mut().map(Arc::make_mut) {
                mixture.sizes[label].0 = self.components[label].weight();
            }
            if had_weight && self.components[label].weight() == 0.0 {
                self.report(EventKind::Died, label, None);
            }
        }
    }

    /// Ends a call, and returns its events.
    fn finish(&mut self) -> Vec<Event> {
        if let Some(mixture) = self.mixture.as_mut().map(Arc::make_mut) {
            mixture.unit = self.intake.clock.unit();
        }
        std::mem::take(&mut self.events)
    }
}

fn estimate<'a>(settings: &'a Settings, prior: &'a Option<Prior>, intake: &Intake) -> Estimate<'a> {
    Estimate {
        settings,
        prior: prior.as_ref(),
        magnitude: intake.magnitude,
        unit: intake.clock.unit(),
    }
}

impl Learner for GaussianMixture {
    fn predictor(&self) -> Option<Arc<dyn Predictor>> {
        self.mixture.clone().map(|mixture| mixture as _)
    }

    fn seen(&self) -> u64 {
        self.intake.seen
    }

    fn cycles(&self, Chunk { matrix: Matrix { height, width, .. }, .. }: Chunk) -> usize {
        let Settings { components, covariance, max_iterations, starts, .. } = self.settings;
        let passes = max_iterations.saturating_add(10).saturating_mul(starts);
        let fitted = self.intake.fit_due_within(height, width).saturating_mul(passes);
        // A factorisation costs as much as some rows do.
        let rows =
            fitted.saturating_add(height + if covariance.is_diagonal() { 1 } else { width / 2 });
        rows.saturating_mul(components).saturating_mul(covariance.size(width) / 6 + 16)
    }

    fn fit(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        self.fit_rows(chunk, control)
    }

    fn learn(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        let rows = self.admit(chunk, control)?;
        if !rows.is_empty() {
            self.intake.clock.admit(chunk.timestamps, rows.len())?;
        }
        let mut done = 0;
        while done < rows.len() {
            let known = self.intake.kept();
            let stride = self.intake.take(&rows, chunk.timestamps, done);
            done = stride.range.end;
            self.age(stride.lapse);
            let is_due = self.intake.fit_due_within(0, rows.width()) > 0;
            let has_fitted = is_due && self.refit_early(known, control)?;
            self.intake.settle(has_fitted);
            if !has_fitted {
                self.step(&rows.reweighted(stride.range, &stride.weights), control)?;
            }
        }
        let labels = match &self.mixture {
            Some(mixture) => mixture.predict(chunk.matrix, control)?,
            None => Labels::Short(vec![-1; rows.len()]),
        };
        Ok(Outcome { labels, events: self.finish() })
    }

    fn advance(&mut self, now: Time, control: &Control) -> Result<Vec<Event>> {
        let lapse = self.intake.advance(now)?;
        self.age(lapse);
        if self.settings.prior.is_some() {
            self.publish(control)?;
        }
        Ok(self.finish())
    }

    fn merge(&mut self, other: &dyn Learner, control: &Control) -> Result<Vec<Event>> {
        let other: &Self = same_kind(other)?;
        let Some(width) = other.width() else {
            self.intake.seen += other.intake.seen;
            return Ok(Vec::new());
        };
        check_widths(self.width(), width)?;
        self.settings.fixed(width)?;
        require!(
            (self.settings.components, self.settings.covariance)
                == (other.settings.components, other.settings.covariance),
            "the models differ in n_components or covariance_type"
        );
        let known = self.intake.kept();
        let (lapse, factor) = self.intake.merge(&other.intake)?;
        self.age(lapse);
        let theirs = other.components.iter().cloned().map(|mut component| {
            component.fade(factor);
            component.cluster.has_changed = true;
            component
        });
        if self.mixture.is_none() {
            (self.components, self.mixture) = (theirs.collect(), other.mixture.clone());
            self.prior.clone_from(&other.prior);
            self.record();
            self.report_births(|_| true);
        } else if !self.refit_early(known, control)? {
            for component in theirs.filter(|component| component.weight() > 0.0) {
                control.check()?;
                self.repair(control, |repair| repair.adopt(component));
            }
            self.publish(control)?;
            self.maintain(control)?;
        }
        self.intake.settle(true);
        Ok(self.finish())
    }

    fn is_sound(&self) -> bool {
        let Settings { components, covariance, .. } = self.settings;
        let is_sound = |mixture: &Arc<Gaussians>| {
            let width = mixture.width();
            (mixture.is_sound(components, covariance) && self.components.len() == components)
                && self.components.iter().all(|it| it.is_sound(width, covariance.is_diagonal()))
                && self.settings.fixed(width).is_ok()
        };
        Self::new(self.settings.clone(), Clock::default()).is_ok()
            && self.mixture.as_ref().map_or(self.components.is_empty(), is_sound)
            && self.intake.is_sound(components, self.width())
    }
}
