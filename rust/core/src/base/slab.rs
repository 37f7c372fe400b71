//! Memory for a large matrix, straight from the system.

use std::marker::PhantomData;
use std::ops::{Deref, DerefMut};

use bytemuck::Pod;
use memmap2::MmapMut;

use super::{Error, Result};

/// Zeros, in huge pages if possible. In small ones, touching them costs a quarter of a whole fit.
pub struct Slab<T>(MmapMut, PhantomData<T>);

impl<T> Slab<T> {
    pub fn new(size: usize) -> Result<Self> {
        let refused =
            |error| Error::Memory(format!("the matrix of distances does not fit: {error}"));
        let memory = MmapMut::map_anon(size * size_of::<T>()).map_err(refused)?;
        // Only a hint, which a system without huge pages declines.
        #[cfg(target_os = "linux")]
        let _ = memory.advise(memmap2::Advice::HugePage);
        Ok(Self(memory, PhantomData))
    }
}

impl<T: Pod> Deref for Slab<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        bytemuck::cast_slice(&self.0)
    }
}

impl<T: Pod> DerefMut for Slab<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        bytemuck::cast_slice_mut(&mut self.0)
    }
}
