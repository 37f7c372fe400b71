//! Points on their way into a window, and a new window made of such points.

use std::borrow::Cow;
use std::sync::{Arc, OnceLock};

use super::rule::Rule;
use super::window::{Ids, Link, Status, Window};
use crate::base::Pages;
use crate::distance::Cloud;
use crate::neighbors::dynamic::Store;
use crate::stream::{Label, Tracker};

/// Rows with what each carries. Without weights all are 1, and without times all are 0.
pub struct Incoming<'a> {
    pub cloud: Cloud<'a>,
    pub ids: Ids,
    pub weights: Option<Cow<'a, [f64]>>,
    pub times: Option<Cow<'a, [f64]>>,
}

impl Incoming<'static> {
    /// Copies of all points of a window, oldest first.
    pub fn of_window(window: &Window) -> Self {
        let sources = window.slots().into_iter().map(|slot| Source::Slot(window, slot));
        gather(window.store.kind().clone(), sources)
    }
}

impl Incoming<'_> {
    pub fn weight(&self, row: usize) -> f64 {
        self.weights.as_ref().map_or(1.0, |weights| weights[row])
    }

    pub fn time(&self, row: usize) -> f64 {
        self.times.as_ref().map_or(0.0, |times| times[row])
    }

    /// A window of all these rows, which are in order of age. Handles are positions in `labels`.
    pub fn to_window(
        &self,
        rule: Rule,
        statuses: impl Fn(usize) -> Status,
        labels: &[Label],
        tracker: Tracker,
    ) -> Window {
        let len = self.cloud.len();
        let column = |values: &Option<Cow<[f64]>>, default| match values {
            Some(values) => Pages::from_fn(len, |row| values[row]),
            None => Pages::repeat(default, len),
        };
        Window {
            rule,
            store: Store::new(&self.cloud),
            ids: Pages::from_fn(len, |row| self.ids.of(row)),
            times: column(&self.times, 0.0),
            weights: column(&self.weights, 1.0),
            is_weighted: self.weights.is_some(),
            statuses: Pages::from_fn(len, |row| statuses(row).into()),
            links: Pages::from_fn(labels.len(), |handle| Link::Cluster(labels[handle])),
            tracker,
            len,
            last: Arc::default(),
            directory: OnceLock::new(),
            index: OnceLock::new(),
        }
    }
}

/// A point of a window, or a row that is not in it yet.
#[derive(Clone, Copy)]
pub enum Source<'a> {
    Slot(&'a Window, u32),
    Row(&'a Incoming<'a>, usize),
}

impl Source<'_> {
    pub fn time(self) -> f64 {
        match self {
            Self::Slot(window, slot) => window.times[slot as usize],
            Self::Row(incoming, row) => incoming.time(row),
        }
    }
}

/// Copies of points, into a `cloud` that is empty.
pub fn gather<'a>(
    mut cloud: Cloud<'static>,
    sources: impl Iterator<Item = Source<'a>>,
) -> Incoming<'static> {
    let (mut ids, mut weights, mut times) = (Vec::new(), Vec::new(), Vec::new());
    for (at, source) in sources.enumerate() {
        let ((from, row), id, weight) = match source {
            Source::Slot(window, slot) => {
                (window.store.find(slot), window.ids[slot as usize], window.weights[slot as usize])
            }
            Source::Row(incoming, row) => {
                ((&incoming.cloud, row), incoming.ids.of(row), incoming.weight(row))
            }
        };
        cloud.set(at, from, row);
        ids.push(id);
        weights.push(weight);
        times.push(source.time());
    }
    let unless_all =
        |values: Vec<f64>, default| values.iter().any(|it| *it != default).then_some(values.into());
    let (weights, times) = (unless_all(weights, 1.0), unless_all(times, 0.0));
    Incoming { cloud, ids: Ids::Given(ids), weights, times }
}
