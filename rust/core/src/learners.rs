//! Every kind of learner, under the name that saved files know it by.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use crate::density::{Dbscan, Precomputed};
use crate::partition::kmeans::KMeans;
use crate::stream::Learner;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AnyLearner {
    KMeans(KMeans),
    Dbscan(Dbscan),
    Precomputed(Precomputed),
}

impl Deref for AnyLearner {
    type Target = dyn Learner;

    fn deref(&self) -> &Self::Target {
        match self {
            Self::KMeans(learner) => learner,
            Self::Dbscan(learner) => learner,
            Self::Precomputed(learner) => learner,
        }
    }
}

impl DerefMut for AnyLearner {
    fn deref_mut(&mut self) -> &mut Self::Target {
        match self {
            Self::KMeans(learner) => learner,
            Self::Dbscan(learner) => learner,
            Self::Precomputed(learner) => learner,
        }
    }
}
