//! Every kind of learner, under the name that saved files know it by.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use crate::density::{Dbscan, DenStream, Precomputed};
use crate::grid::Grid;
use crate::grid::clique::Clique;
use crate::hierarchy::Hierarchy;
use crate::hierarchy::hdbscan::Hdbscan;
use crate::hierarchy::optics::Optics;
use crate::mixture::fuzzy::FuzzyCMeans;
use crate::mixture::gaussian::GaussianMixture;
use crate::modes::MeanShift;
use crate::partition::Bisecting;
use crate::partition::kmeans::KMeans;
use crate::partition::medians::Medians;
use crate::partition::medoids::Medoids;
use crate::stream::{Learner, Summarised};

macro_rules! any_learner {
    ($($name:ident($learner:ty)),* $(,)?) => {
        #[derive(Clone, Debug, Serialize, Deserialize)]
        #[serde(rename_all = "lowercase")]
        pub enum AnyLearner {
            $($name($learner)),*
        }

        impl Deref for AnyLearner {
            type Target = dyn Learner;

            fn deref(&self) -> &Self::Target {
                match self {
                    $(Self::$name(learner) => learner),*
                }
            }
        }

        impl DerefMut for AnyLearner {
            fn deref_mut(&mut self) -> &mut Self::Target {
                match self {
                    $(Self::$name(learner) => learner),*
                }
            }
        }
    };
}

any_learner! {
    KMeans(KMeans),
    Dbscan(Dbscan),
    Precomputed(Precomputed),
    Gaussian(GaussianMixture),
    Fuzzy(FuzzyCMeans),
    MeanShift(Summarised<MeanShift>),
    Bisecting(Summarised<Bisecting>),
    Hierarchy(Summarised<Hierarchy>),
    Hdbscan(Summarised<Hdbscan>),
    Optics(Summarised<Optics>),
    Medoids(Summarised<Medoids>),
    Medians(Summarised<Medians>),
    DenStream(Summarised<DenStream>),
    Grid(Grid),
    Clique(Clique),
}
