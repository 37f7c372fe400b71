//! A codebook that is changed while readers hold it.
//!
//! Two copies take turns, since a new one for each chunk would cost far more than learning the chunk.

use std::ops::Deref;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::SparseCodebook;

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Versions {
    pub current: Arc<SparseCodebook>,
    /// That which the current one was forked from.
    #[serde(skip)]
    previous: Option<Arc<SparseCodebook>>,
}

impl Versions {
    pub fn new(codebook: SparseCodebook) -> Self {
        Self { current: Arc::new(codebook), previous: None }
    }

    #[inline]
    pub fn edit(&mut self) -> &mut SparseCodebook {
        if Arc::get_mut(&mut self.current).is_none() {
            let origin = self.previous.take().and_then(Arc::into_inner).map(|it| it.means);
            let (means, sizes) = (self.means.fork(origin), self.sizes.clone());
            let next = Arc::new(SparseCodebook { means, sizes, ..*self.current });
            self.previous = Some(std::mem::replace(&mut self.current, next));
        }
        Arc::make_mut(&mut self.current)
    }
}

impl Deref for Versions {
    type Target = SparseCodebook;

    fn deref(&self) -> &SparseCodebook {
        &self.current
    }
}
