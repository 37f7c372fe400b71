//! The rows that have a share in one component.

use fearless_simd::{f64x8, mask32x8, prelude::*, u32x8};

use crate::distance::OCTET;

#[derive(Clone, Default)]
pub struct Members {
    len: usize,
    /// Both have room beyond `len`.
    offsets: Vec<u32>,
    weights: Vec<f64>,
}

impl Members {
    pub fn clear(&mut self) {
        self.len = 0;
    }

    #[inline(always)]
    pub fn lists(&self) -> (&[u32], &[f64]) {
        (&self.offsets[..self.len], &self.weights[..self.len])
    }

    /// Adds the rows that have weight. The first row has offset `first`.
    #[inline(always)]
    pub fn extend<S: Simd>(
        &mut self,
        simd: S,
        weights: impl Iterator<Item = f64x8<S>>,
        first: u32,
    ) {
        let mut offsets = u32x8::from_fn(simd, |lane| first + lane as u32);
        let mut len = self.len;
        for weights in weights {
            let counts = weights.simd_gt(f64::MIN_POSITIVE);
            if self.offsets.len() < len + OCTET {
                if !counts.any_true() {
                    offsets += OCTET as u32;
                    continue;
                }
                self.offsets.resize(2 * len + OCTET, 0);
                self.weights.resize(2 * len + OCTET, 0.0);
            }
            let kept = offsets.compress(mask32x8::from_bitmask(simd, counts.to_bitmask()));
            kept.store_slice(&mut self.offsets[len..][..OCTET]);
            weights.compress(counts).store_slice(&mut self.weights[len..][..OCTET]);
            len += counts.to_bitmask().count_ones() as usize;
            offsets += OCTET as u32;
        }
        self.len = len;
    }
}
