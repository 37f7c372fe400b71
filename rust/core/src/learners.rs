//! Every kind of learner, under the name that saved files know it by.

use std::ops::{Deref, DerefMut};

use serde::{Deserialize, Serialize};

use crate::base::{Control, Error, Input, Result};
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
use crate::partition::kmeans::{KMeans, SparseKMeans};
use crate::partition::medians::Medians;
use crate::partition::medoids::Medoids;
use crate::stream::{Chunk, Event, LazyLabels, Learner, Outcome, Summarised};

macro_rules! any_learner {
    ($($name:ident($learner:ty)),* $(,)?) => {
        #[derive(Clone, Serialize, Deserialize)]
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
    SparseKMeans(SparseKMeans),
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

/// Calls that take rows in either storage. A k-means model turns sparse with its first sparse rows.
impl AnyLearner {
    #[inline]
    pub fn cycles_for(&self, chunk: Chunk<Input>) -> usize {
        match (self, chunk.matrix) {
            (_, Input::Dense(matrix)) => self.cycles(chunk.with(matrix)),
            (Self::SparseKMeans(sparse), input) => sparse.cycles_for(input),
            _ => usize::MAX,
        }
    }

    pub fn fit_input(&mut self, chunk: Chunk<Input>, control: &Control) -> Result<Outcome> {
        match chunk.matrix {
            Input::Dense(matrix) => self.fit(chunk.with(matrix), control),
            Input::Sparse(_) => self.sparsely(|sparse| sparse.fit_input(chunk, control)),
        }
    }

    #[inline]
    pub fn learn_input(&mut self, chunk: Chunk<Input>, control: &Control) -> Result<Outcome> {
        match chunk.matrix {
            Input::Dense(matrix) => self.learn(chunk.with(matrix), control),
            Input::Sparse(_) => self.sparsely(|sparse| sparse.learn_input(chunk, control)),
        }
    }

    #[inline]
    pub fn learn_input_lazily(
        &mut self,
        chunk: Chunk<Input>,
        control: &Control,
    ) -> Result<Outcome<LazyLabels>> {
        match chunk.matrix {
            Input::Dense(matrix) => self.learn_lazily(chunk.with(matrix), control),
            Input::Sparse(_) => self.learn_input(chunk, control).map(Outcome::from),
        }
    }

    pub fn absorb(&mut self, mut other: Self, control: &Control) -> Result<Vec<Event>> {
        if [&*self, &other].iter().any(|learner| matches!(learner, Self::SparseKMeans(_))) {
            return other.sparsely(|theirs| self.sparsely(|ours| ours.merge(theirs, control)));
        }
        self.merge(&*other, control)
    }

    fn sparsely<T>(&mut self, change: impl FnOnce(&mut SparseKMeans) -> Result<T>) -> Result<T> {
        match self {
            Self::SparseKMeans(sparse) => change(sparse),
            Self::KMeans(dense) => {
                let mut sparse = SparseKMeans::of_dense(dense)?;
                let changed = change(&mut sparse)?;
                *self = Self::SparseKMeans(sparse);
                Ok(changed)
            }
            _ => Err(Error::Invalid("only the k-means family takes sparse rows".into())),
        }
    }
}
