//! Gaussian mixtures, by expectation and maximisation (Dempster, Laird and Rubin, 1977).
//!
//! A batch fit iterates over all rows. A stream adds each row's shares to the components' moments
//! once, and updates the mixture from those (stepwise EM; Cappé and Moulines, 2009). As in k-means,
//! each component also keeps a summary of its rows, on which [`repair`] moves components to where
//! they are needed. A row costs O(k d^2), or O(k d) with diagonal covariances. Of equally likely
//! components, the lowest label wins.

mod batch;
mod component;
mod estimate;
mod expectation;
mod feed;
mod gaussians;
mod members;
mod model;
mod prior;
mod relabel;
mod repair;
mod settings;
mod shape;

pub use expectation::{Components, Expectation};
pub use gaussians::Gaussians;
pub use model::GaussianMixture;
pub use prior::{Bulk, Prior};
pub use settings::{Covariance, Given, Settings, Start};
