//! A window as plain columns, oldest point first: its form in a file.
//!
//! Indexes and counts are left out. No result depends on them, and they are made again on demand.

use std::borrow::Cow;

use serde::{Deserialize, Serialize};

use super::incoming::Incoming;
use super::rule::Rule;
use super::window::{Ids, LastChunk, Status, Window};
use crate::base::{Control, Matrix, Result, Values, require};
use crate::distance::{Cloud, Rows};
use crate::stream::{Label, NOISE, Tracker};

/// Without rows, nothing else in a file bounds the width, and so the memory that it can claim.
const WIDEST_EMPTY: usize = 1 << 24;

#[derive(Serialize, Deserialize)]
pub struct Census {
    width: usize,
    rows: Coordinates,
    ids: Vec<i64>,
    weights: Option<Vec<f64>>,
    times: Option<Vec<f64>>,
    labels: Vec<Label>,
    are_cores: Vec<bool>,
    tracker: Tracker,
    last: LastChunk,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Coordinates {
    F32(Vec<f32>),
    F64(Vec<f64>),
}

impl Census {
    pub fn of(window: &Window) -> Self {
        let points = Incoming::of_window(window);
        let Matrix { values, width, .. } = points.cloud.given();
        Self {
            width,
            rows: match values {
                Values::F32(values) => Coordinates::F32(values.to_vec()),
                Values::F64(values) => Coordinates::F64(values.to_vec()),
            },
            ids: window.live_ids(),
            weights: points.weights.map(Cow::into_owned),
            times: points.times.map(Cow::into_owned),
            labels: window.live_labels(),
            are_cores: window.map_slots(|slot| window.is_core(slot)),
            tracker: window.tracker.clone(),
            last: LastChunk::clone(&window.last),
        }
    }

    /// Changes every time, in a way that keeps their order.
    pub fn retimed(mut self, change: impl Fn(f64) -> f64) -> Self {
        let times = self.times.get_or_insert_with(|| vec![0.0; self.ids.len()]);
        times.iter_mut().for_each(|time| *time = change(*time));
        self
    }

    /// Checks all that the window's methods rely on not to panic.
    pub fn into_window(self, rule: Rule) -> Result<Window> {
        let (values, len) = match &self.rows {
            Coordinates::F32(values) => (Values::F32(values), values.len()),
            Coordinates::F64(values) => (Values::F64(values), values.len()),
        };
        let (height, width) = (self.ids.len(), self.width);
        let is_ordered = |times: &Vec<f64>| {
            times.len() == height && times.is_sorted() && times.iter().all(|time| time.is_finite())
        };
        let mut distinct = self.ids.clone();
        distinct.sort_unstable();
        distinct.dedup();
        require!(
            ((1..=len.max(WIDEST_EMPTY)).contains(&width)
                && height.checked_mul(width) == Some(len)
                && (width == 2 || !rule.metric.is_on_globe()))
                && [self.labels.len(), self.are_cores.len(), distinct.len()] == [height; 3]
                && self.times.as_ref().is_none_or(is_ordered)
                && self.weights.iter().flatten().all(|weight| *weight > 0.0)
                && !matches!(&self.last.ids, Ids::Given(ids) if ids.len() != self.last.types.len()),
            "its points do not fit together"
        );
        let control = &Control::new(1);
        let rows = Rows::new(
            Matrix { values, height, width },
            self.weights.as_deref(),
            rule.metric,
            control,
        )?;

        let mut labels: Vec<_> =
            self.labels.iter().copied().filter(|label| *label > NOISE).collect();
        labels.sort_unstable();
        labels.dedup();
        let status = |point: usize| match labels.binary_search(&self.labels[point]) {
            Ok(handle) if self.are_cores[point] => Status::Core(handle as u32),
            Ok(handle) => Status::Border(handle as u32),
            Err(_) => Status::Noise,
        };
        let points = Incoming {
            cloud: Cloud::new(&rows, rule.metric, control)?,
            ids: Ids::Given(self.ids),
            weights: self.weights.as_deref().map(Cow::Borrowed),
            times: self.times.map(Cow::Owned),
        };
        Ok(Window {
            last: self.last.into(),
            ..points.to_window(rule, status, &labels, self.tracker)
        })
    }
}
