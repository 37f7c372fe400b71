//! Turns columns into rows, as data frames and Fortran order need.

use super::{Control, Result};

/// The columns that are read side by side: a cache line of each row, and few enough streams to be foreseen.
const BAND: usize = 8;

/// Fills `rows` from `width` columns, at least one, that lie one after another.
pub fn transpose<T: Copy>(
    columns: &[T],
    width: usize,
    rows: &mut [T],
    control: &Control,
) -> Result<()> {
    let (height, size) = (columns.len() / width, (8192 / width).max(64));
    for (first, rows) in (0..height).step_by(size).zip(rows.chunks_mut(size * width)) {
        control.check()?;
        let (count, banded) = (rows.len() / width, width / BAND * BAND);
        let column = |axis: usize| &columns[axis * height + first..][..count];
        for axis in (0..banded).step_by(BAND) {
            let band: [_; BAND] = std::array::from_fn(|at| column(axis + at));
            for row in 0..count {
                rows[row * width + axis..][..BAND].copy_from_slice(&band.map(|own| own[row]));
            }
        }
        for axis in banded..width {
            rows.chunks_exact_mut(width)
                .zip(column(axis))
                .for_each(|(row, value)| row[axis] = *value);
        }
    }
    Ok(())
}
