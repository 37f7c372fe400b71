//! Copies of chosen rows of a matrix, side by side and of the same float type.

use super::simd::prefetch;
use super::{Control, Matrix, Result, Values};

/// Space that is reused from copy to copy.
#[derive(Default)]
pub struct Gatherer {
    singles: Vec<f32>,
    doubles: Vec<f64>,
}

impl Gatherer {
    pub fn rows(
        &mut self,
        all: Matrix,
        chosen: &[impl Into<u64> + Copy + Sync],
        control: &Control,
    ) -> Result<Matrix<'_>> {
        let shape = (chosen, all.width);
        let values = match all.values {
            Values::F32(all) => Values::F32(copy(all, shape, &mut self.singles, control)?),
            Values::F64(all) => Values::F64(copy(all, shape, &mut self.doubles, control)?),
        };
        Ok(Matrix { values, height: chosen.len(), width: all.width })
    }
}

fn copy<'a, T: Copy + Default + Send + Sync>(
    all: &[T],
    (chosen, width): (&[impl Into<u64> + Copy + Sync], usize),
    out: &'a mut Vec<T>,
    control: &Control,
) -> Result<&'a [T]> {
    let size = 4096.min(1 + (1 << 16) / width);
    out.resize(out.len().max(chosen.len() * width), T::default());
    let tasks = chosen.chunks(size).zip(out.chunks_mut(size * width));
    control.map(chosen.len() * (width + 8), tasks, |(chosen, out)| {
        let start = |at: usize| chosen[at.min(chosen.len() - 1)].into() as usize * width;
        for (at, out) in out.chunks_exact_mut(width).take(chosen.len()).enumerate() {
            [0, width - 1].iter().for_each(|end| prefetch(&all[start(at + 24) + end]));
            out.copy_from_slice(&all[start(at)..][..width]);
        }
        Ok(())
    })?;
    Ok(&out[..chosen.len() * width])
}
