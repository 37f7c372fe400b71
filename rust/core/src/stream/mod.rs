//! What every streaming model is made of: time, moments, the bounded summary, the identity of
//! clusters, and the two halves of a model.

mod clock;
mod events;
mod guide;
mod identity;
mod learner;
mod moments;
mod summary;

pub use clock::{Clock, Lapse, Span, Time, Timestamps};
pub use events::{Event, EventKind};
pub use identity::{Change, Label, NOISE, Overlap, Tracker};
pub use learner::{Chunk, ClusterInfo, Labels, Learner, Outcome, Predictor, Reach};
pub use moments::{Group, Moments};
pub use summary::Summary;

#[cfg(test)]
mod tests;
