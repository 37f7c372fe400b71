//! What every streaming model is made of: time, moments, the bounded summary, the identity of
//! clusters, and the two halves of a model.

mod batch;
mod clock;
mod cluster;
mod description;
mod digest;
mod edition;
mod ellipsoid;
mod events;
mod guide;
mod identity;
mod learner;
mod moments;
mod review;
mod summarised;
mod summary;
mod table;
mod tally;

pub use batch::{BatchMethod, Manner, Weighted};
pub use clock::{Clock, Lapse, Span, Time, Timestamps};
pub use cluster::Cluster;
pub use description::{ClusterInfo, Reach, means_of};
pub use digest::{FORGOTTEN, Grain};
pub use edition::{Edition, Parts};
pub use ellipsoid::{Ellipsoid, Scatter, difference};
pub use events::{Event, EventKind, Shift};
pub use identity::{Change, Label, NOISE, Overlap, Tracker};
pub use learner::{
    Chunk, Labels, LazyLabels, Learner, Outcome, Predictor, check_widths, same_kind,
};
pub use moments::{Group, Moments, reduced_weight};
pub use summarised::{Streaming, Summarised};
pub use summary::Summary;
pub use table::{Census, Question, Stock, Table};
pub use tally::{Scratch, Tally};

/// A sum of weights that is short of a limit by this share still reaches it, since ten times 0.1
/// rounds below 1.
pub const WEIGHT_SLACK: f64 = 1e-10;

/// A weight that has faded below this is about to underflow, and becomes 0.
pub const VANISHING_WEIGHT: f64 = 1e-290;

#[cfg(test)]
mod tests;
