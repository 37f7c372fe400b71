//! Checked copies of sparse rows, as their metric sees them.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::base::simd::prefetch;
use crate::base::{Compressed, Control, Error, Input, Result, Values, ensure_memory};
use crate::distance::rows::{LARGEST_VALUE, bad_value, largest};
use crate::distance::{Metric, blocks, check_weights, exact};

/// The rows that are read, and later searched, as one task.
const BLOCK: usize = 128;

/// No column comes twice, but they can be in any order.
#[derive(Clone, Copy)]
pub struct SparseRow<'a> {
    pub columns: &'a [u32],
    pub values: &'a [f64],
    /// The squared length.
    pub square: f64,
}

impl SparseRow<'_> {
    #[inline(always)]
    pub fn entries(self) -> impl Iterator<Item = (usize, f64)> {
        self.columns.iter().zip(self.values).map(|(&column, &value)| (column as usize, value))
    }
}

/// The entries of one or more rows.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct SparseVector {
    pub columns: Vec<u32>,
    pub values: Vec<f64>,
}

impl SparseVector {
    pub fn as_row(&self) -> SparseRow<'_> {
        let square = self.values.iter().map(|value| value * value).sum();
        SparseRow { columns: &self.columns, values: &self.values, square }
    }

    /// Adds the values of a dense row that are not zero.
    pub fn extend<T: Copy + Into<f64>>(&mut self, dense: &[T]) {
        for (column, value) in (0..).zip(dense).filter(|(_, value)| (**value).into() != 0.0) {
            self.columns.push(column);
            self.values.push((*value).into());
        }
    }

    /// Adds a row, with repeated columns summed. `None` if the matrix does not hold together.
    fn extend_from(&mut self, matrix: Compressed, row: usize, marks: &mut Vec<u64>) -> Option<()> {
        let [start, end] = [row, row + 1].map(|at| usize::try_from(matrix.starts[at]).ok());
        let (span, first) = (start?..end?, self.columns.len());
        self.columns.extend(matrix.columns.get(span.clone())?.iter().map(|&at| at as u32));
        match matrix.values {
            Values::F32(values) => {
                self.values.extend(values.get(span)?.iter().map(|&it| it as f64))
            }
            Values::F64(values) => self.values.extend(values.get(span)?),
        }
        let columns = &self.columns[first..];
        if columns.iter().fold(0, |most, &at| at.max(most)) as usize >= matrix.width {
            return None;
        }
        if !columns.is_sorted_by(|a, b| a < b) && has_repeats(columns, matrix.width, marks) {
            self.sum_repeats(first);
        }
        Some(())
    }

    #[cold]
    fn sum_repeats(&mut self, first: usize) {
        let mut entries =
            Vec::from_iter(self.columns.drain(first..).zip(self.values.drain(first..)));
        entries.sort_by_key(|(column, _)| *column);
        for same in entries.chunk_by(|a, b| a.0 == b.0) {
            self.columns.push(same[0].0);
            self.values.push(same.iter().map(|(_, value)| value).sum());
        }
    }
}

/// Text vectorisers leave columns unsorted, and marking them is far cheaper than sorting them.
fn has_repeats(columns: &[u32], width: usize, marks: &mut Vec<u64>) -> bool {
    if marks.is_empty() {
        *marks = vec![0; width.div_ceil(64)];
    }
    let mut repeats = 0;
    for &column in columns {
        let (word, bit) = (&mut marks[column as usize / 64], 1 << (column % 64));
        repeats |= *word & bit;
        *word |= bit;
    }
    columns.iter().for_each(|&column| marks[column as usize / 64] = 0);
    repeats != 0
}

struct Block {
    entries: SparseVector,
    /// The entries and the squared length of each row.
    rows: Vec<(Range<usize>, f64)>,
    magnitude: f64,
}

impl Block {
    fn read(input: Input, range: Range<usize>, metric: Metric) -> Result<Self> {
        let (mut entries, mut marks) = (SparseVector::default(), Vec::new());
        if let Input::Sparse(Compressed { starts, columns, .. }) = input {
            let count =
                (starts[range.end].abs_diff(starts[range.start]) as usize).min(columns.len());
            entries.columns.reserve(count);
            entries.values.reserve(count);
        }
        let (mut rows, mut magnitude) = (Vec::with_capacity(range.len()), 0f64);
        for row in range {
            let first = entries.values.len();
            match input {
                Input::Dense(matrix) => match matrix.row(row) {
                    Values::F32(values) => entries.extend(values),
                    Values::F64(values) => entries.extend(values),
                },
                Input::Sparse(matrix) => {
                    entries.extend_from(matrix, row, &mut marks).ok_or_else(|| {
                        Error::Invalid(format!(
                            "row {row} of X has sparse indices that are out of range"
                        ))
                    })?
                }
            }
            let values = &mut entries.values[first..];
            let size = largest(Values::F64(values));
            if !(size <= LARGEST_VALUE) {
                return Err(bad_value([(row, size)].into_iter()));
            }
            let square = if metric == Metric::Cosine {
                let scale = exact::to_unit_length(values[..].into()).scale;
                values.iter_mut().for_each(|value| *value *= scale);
                f64::from(scale > 0.0)
            } else {
                magnitude = magnitude.max(size);
                exact::squared_length(values)
            };
            rows.push((first..entries.values.len(), square));
        }
        Ok(Self { entries, rows, magnitude })
    }
}

pub struct SparseRows<'a> {
    blocks: Vec<Block>,
    weights: Option<&'a [f64]>,
    pub metric: Metric,
    pub width: usize,
}

impl<'a> SparseRows<'a> {
    pub fn new(
        input: Input,
        weights: Option<&'a [f64]>,
        metric: Metric,
        control: &Control,
    ) -> Result<Self> {
        weights.map(|weights| check_weights(weights, input.height())).transpose()?;
        let bytes = 12.0 * input.entries() as f64 + 48.0 * input.height() as f64;
        ensure_memory(bytes, "learning these rows", "use smaller chunks")?;
        let read = |range| Block::read(input, range, metric);
        let blocks = control.map(6 * input.entries(), Self::tasks(input.height()), read)?;
        Ok(Self { blocks, weights, metric, width: input.width() })
    }

    /// One of the [`Self::tasks`] of a matrix, with weight 1. Errors count rows from its start.
    pub fn part(input: Input, range: Range<usize>, metric: Metric) -> Result<Self> {
        let blocks = vec![Block::read(input, range, metric)?];
        Ok(Self { blocks, weights: None, metric, width: input.width() })
    }

    /// Copies of the chosen rows, with weight 1.
    pub fn select(&self, chosen: impl Iterator<Item = usize>) -> Self {
        let copy = |chosen: &[usize]| {
            let (mut entries, mut rows) = (SparseVector::default(), Vec::new());
            for SparseRow { columns, values, square } in chosen.iter().map(|&row| self.row(row)) {
                rows.push((entries.values.len()..entries.values.len() + values.len(), square));
                entries.columns.extend(columns);
                entries.values.extend(values);
            }
            Block { entries, rows, magnitude: 0.0 }
        };
        let blocks = Vec::from_iter(chosen).chunks(BLOCK).map(copy).collect();
        Self { blocks, weights: None, ..*self }
    }

    pub fn tasks(height: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
        blocks(0..height, BLOCK)
    }

    pub fn len(&self) -> usize {
        self.blocks.last().map_or(0, |last| (self.blocks.len() - 1) * BLOCK + last.rows.len())
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn entries(&self) -> usize {
        self.blocks.iter().map(|block| block.entries.columns.len()).sum()
    }

    /// The largest value, or 0 under the cosine metric, where size does not matter.
    pub fn magnitude(&self) -> f64 {
        self.blocks.iter().fold(0.0, |most, block| block.magnitude.max(most))
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> SparseRow<'_> {
        let Block { entries, rows, .. } = &self.blocks[index / BLOCK];
        let (span, square) = rows[index % BLOCK].clone();
        SparseRow { columns: &entries.columns[span.clone()], values: &entries.values[span], square }
    }

    /// Asks the processor to fetch the start of a row that will be read soon.
    #[inline(always)]
    pub fn prefetch(&self, index: usize) {
        let SparseRow { columns, values, .. } = self.row(index);
        [0, 16].into_iter().for_each(|at| prefetch(columns.as_ptr().wrapping_add(at)));
        [0, 8, 16, 24].into_iter().for_each(|at| prefetch(values.as_ptr().wrapping_add(at)));
    }

    /// The weight that the caller gave a row.
    #[inline]
    pub fn given_weight(&self, index: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[index])
    }

    /// The weight with which a row pulls on a centre: none if it has no direction.
    #[inline]
    pub fn weight(&self, index: usize) -> f64 {
        let is_blank = self.metric == Metric::Cosine && self.row(index).square == 0.0;
        if is_blank { 0.0 } else { self.given_weight(index) }
    }
}
