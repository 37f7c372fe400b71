//! What every streaming model is made of: time, moments, the bounded summary, and the two halves
//! of a model.

mod clock;
mod events;
mod guide;
mod learner;
mod moments;
mod summary;

pub use clock::{Clock, Lapse, Span, Time, Timestamps};
pub use events::{Event, EventKind};
pub use learner::{Chunk, ClusterInfo, Learner, Outcome, Predictor};
pub use moments::{Group, Moments};
pub use summary::Summary;

#[cfg(test)]
mod tests;
