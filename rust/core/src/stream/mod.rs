//! What every streaming model is made of: time, moments, the bounded summary, the identity of
//! clusters, and the two halves of a model.

mod batch;
mod clock;
mod cluster;
mod ellipsoid;
mod events;
mod guide;
mod identity;
mod learner;
mod moments;
mod summary;
mod tally;

pub use batch::{BatchMethod, FitOnce};
pub use clock::{Clock, Lapse, Span, Time, Timestamps};
pub use cluster::Cluster;
pub use ellipsoid::{Ellipsoid, Scatter, difference};
pub use events::{Event, EventKind, Shift};
pub use identity::{Change, Label, NOISE, Overlap, Tracker};
pub use learner::{
    Chunk, ClusterInfo, Labels, Learner, Outcome, Predictor, Reach, check_widths, same_kind,
};
pub use moments::{Group, Moments};
pub use summary::Summary;
pub use tally::{Scratch, Tally};

#[cfg(test)]
mod tests;
