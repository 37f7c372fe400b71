//! The learner of a method that has only a batch form.

use std::fmt;
use std::sync::Arc;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use super::{Chunk, Event, Label, Labels, Learner, Outcome, Predictor, Time};
use crate::base::{Control, Error, Result};

pub trait BatchMethod: Clone + Send + 'static {
    type Fitted: Predictor + Serialize + DeserializeOwned;

    /// The predictor, and the labels of the rows.
    fn fit(&self, chunk: Chunk, control: &Control) -> Result<(Self::Fitted, Vec<Label>)>;

    /// As [`Learner::is_sound`].
    fn is_sound(fitted: &Self::Fitted) -> bool;
}

#[derive(Serialize, Deserialize)]
pub struct FitOnce<Method: BatchMethod> {
    method: Method,
    seen: u64,
    fitted: Option<Arc<Method::Fitted>>,
}

impl<Method: BatchMethod> FitOnce<Method> {
    pub fn new(method: Method) -> Self {
        Self { method, seen: 0, fitted: None }
    }
}

impl<Method: BatchMethod> Clone for FitOnce<Method> {
    fn clone(&self) -> Self {
        Self { method: self.method.clone(), seen: self.seen, fitted: self.fitted.clone() }
    }
}

impl<Method: BatchMethod> fmt::Debug for FitOnce<Method> {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "a fit of {} rows", self.seen)
    }
}

fn cannot_stream<T>() -> Result<T> {
    Err(Error::Invalid("this model learns only by fit".into()))
}

impl<Method: BatchMethod> Learner for FitOnce<Method> {
    fn predictor(&self) -> Option<Arc<dyn Predictor>> {
        self.fitted.clone().map(|fitted| fitted as _)
    }

    fn seen(&self) -> u64 {
        self.seen
    }

    fn cycles(&self, _: Chunk) -> usize {
        0
    }

    fn fit(&mut self, chunk: Chunk, control: &Control) -> Result<Outcome> {
        let (fitted, labels) = self.method.fit(chunk, control)?;
        let events = fitted.clusters().into_iter().map(Event::of_fit).collect();
        (self.seen, self.fitted) = (labels.len() as u64, Some(Arc::new(fitted)));
        Ok(Outcome { labels: Labels::Long(labels), events })
    }

    fn learn(&mut self, _: Chunk, _: &Control) -> Result<Outcome> {
        cannot_stream()
    }

    fn advance(&mut self, _: Time, _: &Control) -> Result<Vec<Event>> {
        cannot_stream()
    }

    fn merge(&mut self, _: &dyn Learner, _: &Control) -> Result<Vec<Event>> {
        cannot_stream()
    }

    fn is_sound(&self) -> bool {
        self.fitted.as_deref().is_none_or(Method::is_sound)
    }
}
