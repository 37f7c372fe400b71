//! The row source: checked rows with weights, as their metric sees them.
//!
//! Algorithms reach coordinates only through [`Row`], which only this layer looks into.

use std::ops::Range;

use super::{Metric, exact};
use crate::base::simd::{self, with_simd};
use crate::base::{Control, Error, Gatherer, Matrix, Points, Result, Values, require};

/// Values up to this size keep every weighted sum of squares finite.
pub(super) const LARGEST_VALUE: f64 = 1e100;
const LARGEST_WEIGHT: f64 = 1e50;
/// Data smaller than this throughout would lose its squared differences to underflow.
const SMALLEST_MAGNITUDE: f64 = 1e-100;

/// One row. Its coordinates are `values` times `scale`, which spares a normalised copy.
#[derive(Clone, Copy, Debug)]
pub struct Row<'a> {
    pub(super) values: Values<'a>,
    pub(super) scale: f64,
}

impl<'a> From<&'a [f64]> for Row<'a> {
    #[inline(always)]
    fn from(point: &'a [f64]) -> Self {
        Self::plain(Values::F64(point))
    }
}

impl<'a> Row<'a> {
    #[inline(always)]
    pub fn plain(values: Values<'a>) -> Self {
        Self { values, scale: 1.0 }
    }

    /// A zero row under the cosine metric: at distance 1 from everything.
    #[inline(always)]
    pub fn has_no_direction(self) -> bool {
        self.scale == 0.0
    }

    #[inline(always)]
    pub fn at(self, axis: usize) -> f64 {
        match self.values {
            Values::F32(values) => f64::from(values[axis]) * self.scale,
            Values::F64(values) => values[axis] * self.scale,
        }
    }

    #[inline(always)]
    pub fn width(self) -> usize {
        self.values.len()
    }

    #[inline(always)]
    pub fn copy_to(self, point: &mut [f64]) {
        #[inline(always)]
        fn copy<T: Copy + Into<f64>>(values: &[T], scale: f64, point: &mut [f64]) {
            point.iter_mut().zip(values).for_each(|(to, from)| *to = (*from).into() * scale);
        }
        match self.values {
            Values::F32(values) => copy(values, self.scale, point),
            Values::F64(values) => copy(values, self.scale, point),
        }
    }
}

/// Rows whose values and weights are known to be finite and in range.
pub struct Rows<'a> {
    matrix: Matrix<'a>,
    weights: Option<&'a [f64]>,
    /// The factor that gives each row length 1, under the cosine metric.
    scales: Option<Vec<f64>>,
    magnitude: f64,
}

impl<'a> Rows<'a> {
    pub fn new(
        matrix: Matrix<'a>,
        weights: Option<&'a [f64]>,
        metric: Metric,
        control: &Control,
    ) -> Result<Self> {
        if let Some(weights) = weights {
            check_weights(weights, matrix.height)?;
        }
        // Rows that come from memory take longer to fetch than to check.
        let cycles = 3 * matrix.height * matrix.width / 2;
        let step = matrix
            .height
            .div_ceil(control.threads_for(cycles))
            .min(1 + (1 << 16) / matrix.width.max(1));
        if matrix.height <= step {
            return Ok(Self { weights, ..Self::part(matrix, 0..matrix.height, metric)? });
        }
        let check = |range| Self::part(matrix, range, metric);
        let parts = control.map(cycles, blocks(0..matrix.height, step), check)?;
        let magnitude = parts.iter().fold(0.0, |most, part| part.magnitude.max(most));
        let scales = (metric == Metric::Cosine)
            .then(|| parts.into_iter().filter_map(|part| part.scales).flatten().collect());
        Ok(Self { matrix, weights, scales, magnitude })
    }

    /// Some rows of a matrix, with weight 1. Errors count rows from the start of the matrix.
    pub fn part(whole: Matrix<'a>, range: Range<usize>, metric: Metric) -> Result<Self> {
        let matrix = whole.slice(range.clone());
        let magnitude = largest(matrix.values);
        if !(magnitude <= LARGEST_VALUE) {
            return Err(bad_value(range.map(|row| (row, largest(whole.row(row))))));
        }
        if metric.is_on_globe() && !range.is_empty() {
            let width = matrix.width;
            require!(width == 2, "rows must be (latitude, longitude), but X has {width} features");
            for index in range {
                metric.check_place(index, Row::plain(whole.row(index)))?;
            }
        }
        let plain = Self { matrix, weights: None, scales: None, magnitude };
        Ok(match metric {
            Metric::Cosine => {
                let mut scales = vec![0.0; matrix.height];
                with_simd!(simd => for (index, scale) in scales.iter_mut().enumerate() {
                    *scale = exact::unit_scale(simd, Row::plain(matrix.row(index)));
                });
                Self { scales: Some(scales), magnitude: 1.0, ..plain }
            }
            _ => plain,
        })
    }

    /// Has `answer` fill in `each` places of `out` for every row, `size` rows at a time and in
    /// parallel. Rows are checked as they are read, which spares a pass over them.
    pub fn answer_in_parts<T: Send>(
        (matrix, metric): (Matrix<'a>, Metric),
        (out, each): (&mut [T], usize),
        (cycles, size): (usize, usize),
        control: &Control,
        answer: impl Fn(Self, &mut [T]) -> Result<()> + Sync,
    ) -> Result<()> {
        let run = |(task, out)| answer(Self::part(matrix, task, metric)?, out);
        if matrix.height == 1 {
            return run((0..1, out));
        }
        let tasks = blocks(0..matrix.height, size).zip(out.chunks_mut(size * each));
        control.map(cycles, tasks, run).map(drop)
    }

    /// Points that the library computed itself.
    pub fn of_points(points: &'a Points, weights: Option<&'a [f64]>) -> Self {
        Self {
            weights,
            magnitude: largest(Values::F64(points.values())),
            ..Self::unmeasured(points)
        }
    }

    /// The same without a pass over them, for work that needs no [`Self::magnitude`].
    pub fn unmeasured(points: &'a Points) -> Self {
        Self { matrix: points.as_matrix(), weights: None, scales: None, magnitude: LARGEST_VALUE }
    }

    /// Rows that were checked before.
    pub(super) fn known(matrix: Matrix<'a>, scales: Option<Vec<f64>>, magnitude: f64) -> Self {
        Self { matrix, weights: None, scales, magnitude }
    }

    /// Copies of the chosen rows, of the same float type and with these weights.
    pub fn select<'b>(
        &self,
        (chosen, weights): (&[impl Into<u64> + Copy + Sync], Option<&'b [f64]>),
        space: &'b mut Gatherer,
        control: &Control,
    ) -> Result<Rows<'b>> {
        let metric = if self.scales.is_some() { Metric::Cosine } else { Metric::Euclidean };
        let matrix = space.rows(self.matrix, chosen, control)?;
        Ok(Rows { weights, ..Rows::new(matrix, None, metric, control)? })
    }

    /// As [`Self::new`], for all the rows of a batch fit, which must have something to fit.
    pub fn to_fit(
        matrix: Matrix<'a>,
        weights: Option<&'a [f64]>,
        metric: Metric,
        control: &Control,
    ) -> Result<Self> {
        let rows = Self::new(matrix, weights, metric, control)?;
        rows.check_resolution(0.0)?;
        rows.check_weight()?;
        Ok(rows)
    }

    /// Some of the rows, with other weights.
    pub fn reweighted<'b>(&'b self, range: Range<usize>, weights: &'b [f64]) -> Rows<'b> {
        let scales = self.scales.as_ref().map(|scales| scales[range.clone()].to_vec());
        let (matrix, weights) = (self.matrix.slice(range), Some(weights));
        Rows { matrix, weights, scales, magnitude: self.magnitude }
    }

    pub fn has_weight(&self) -> bool {
        (0..self.len()).any(|row| self.weight(row) > 0.0)
    }

    /// Refuses a batch that has nothing to fit.
    pub fn check_weight(&self) -> Result<()> {
        check_weight(self.has_weight(), self.scales.is_some())
    }

    /// Refuses rows too tiny to tell apart, unless they join data of a usable `known` magnitude.
    pub fn check_resolution(&self, known: f64) -> Result<()> {
        check_resolution(self.magnitude.max(known))
    }

    pub fn len(&self) -> usize {
        self.matrix.height
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn width(&self) -> usize {
        self.matrix.width
    }

    /// An upper bound on the size of any coordinate.
    pub fn magnitude(&self) -> f64 {
        self.magnitude
    }

    pub fn matrix(&self) -> Matrix<'a> {
        self.matrix
    }

    /// Those that the caller gave.
    pub fn weights(&self) -> Option<&'a [f64]> {
        self.weights
    }

    pub fn is_float32(&self) -> bool {
        matches!(self.matrix.values, Values::F32(_))
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'a> {
        Row { values: self.matrix.row(index), scale: self.scale(index) }
    }

    #[inline(always)]
    pub(super) fn scale(&self, index: usize) -> f64 {
        self.scales.as_ref().map_or(1.0, |scales| scales[index])
    }

    /// All values, if rows are just those.
    #[inline(always)]
    pub(super) fn unscaled_values(&self) -> Option<Values<'a>> {
        self.scales.is_none().then_some(self.matrix.values)
    }

    /// Asks the processor to fetch the start of a row that will be read soon.
    #[inline(always)]
    pub fn prefetch(&self, index: usize) {
        let (first, size) = match self.matrix.values {
            Values::F32(values) => (values.as_ptr().cast::<u8>(), size_of::<f32>()),
            Values::F64(values) => (values.as_ptr().cast(), size_of::<f64>()),
        };
        let bytes = self.width() * size;
        let row = first.wrapping_add(index * bytes);
        // 128 bytes can lie in three lines.
        for offset in [0, 64, 127] {
            simd::prefetch(row.wrapping_add(offset.min(bytes - 1)));
        }
    }

    /// Whether every row is known to have weight 1.
    #[inline(always)]
    pub fn is_unweighted(&self) -> bool {
        self.weights.is_none() && self.scales.is_none()
    }

    /// The weight that the caller gave a row.
    #[inline(always)]
    pub fn given_weight(&self, index: usize) -> f64 {
        self.weights.map_or(1.0, |weights| weights[index])
    }

    /// The weight with which a row pulls on a centre: none if it has no direction.
    #[inline(always)]
    pub fn weight(&self, index: usize) -> f64 {
        match &self.scales {
            Some(scales) if scales[index] == 0.0 => 0.0,
            _ => self.given_weight(index),
        }
    }

    /// Those of the rows at `first` plus each of `offsets` that have weight. They are about to be read.
    #[inline(always)]
    pub fn batch<'b>(
        &self,
        first: usize,
        offsets: &'b mut [u32],
        weights: &'b mut Vec<f64>,
    ) -> Batch<'b> {
        weights.resize(offsets.len(), 0.0);
        let mut count = 0;
        for at in 0..offsets.len() {
            let index = first + offsets[at] as usize;
            self.prefetch(index);
            (offsets[count], weights[count]) = (offsets[at], self.weight(index));
            count += usize::from(weights[count] > 0.0);
        }
        Batch { first, offsets: &offsets[..count], weights: &weights[..count] }
    }

    /// Copies of the chosen rows.
    pub fn gather(&self, indices: impl IntoIterator<Item = usize>) -> Points {
        let indices = indices.into_iter();
        let mut points = Points::with_capacity(self.width(), indices.size_hint().0);
        indices.for_each(|index| self.row(index).copy_to(points.grow()));
        points
    }
}

/// Some rows, those at `first` plus each of `offsets`, with the positive weights they count with.
#[derive(Clone, Copy)]
pub struct Batch<'a> {
    pub first: usize,
    pub offsets: &'a [u32],
    pub weights: &'a [f64],
}

impl Batch<'_> {
    #[inline(always)]
    pub fn slice(self, range: Range<usize>) -> Self {
        Self { offsets: &self.offsets[range.clone()], weights: &self.weights[range], ..self }
    }

    /// The index and the weight of each row.
    #[inline(always)]
    pub fn iter(self) -> impl Iterator<Item = (usize, f64)> {
        let rows = self.offsets.iter().zip(self.weights);
        rows.map(move |(&offset, &weight)| (self.first + offset as usize, weight))
    }
}

/// Cuts a range into consecutive pieces of `size`.
pub fn blocks(range: Range<usize>, size: usize) -> impl ExactSizeIterator<Item = Range<usize>> {
    let end = range.end;
    range.step_by(size).map(move |start| start..end.min(start.saturating_add(size)))
}

/// The largest absolute value, or NaN if there is one. Bit patterns sort that way, and vectorise.
pub(super) fn largest(values: Values) -> f64 {
    with_simd!(_ => match values {
        Values::F32(values) => {
            let bits = values.iter().fold(0, |most, x| most.max(x.abs().to_bits() as i32));
            f32::from_bits(bits as u32).into()
        }
        Values::F64(values) => {
            let bits = values.iter().fold(0, |most, x| most.max(x.abs().to_bits() as i64));
            f64::from_bits(bits as u64)
        }
    })
}

/// The complaint about the first row whose largest value is out of range.
#[cold]
pub(super) fn bad_value(mut sizes: impl Iterator<Item = (usize, f64)>) -> Error {
    Error::Invalid(match sizes.find(|(_, size)| !(*size <= LARGEST_VALUE)) {
        Some((row, size)) if size.is_nan() => format!("row {row} of X contains NaN"),
        Some((row, size)) if size.is_infinite() => format!("row {row} of X contains infinity"),
        Some((row, size)) => format!(
            "row {row} of X contains a value of size {size:e}, outside the supported range \
             -{LARGEST_VALUE:e} to {LARGEST_VALUE:e}; rescale the data"
        ),
        None => "X was changed while it was being read".into(),
    })
}

pub fn check_weight(has_weight: bool, needs_direction: bool) -> Result<()> {
    require!(
        has_weight,
        "there is nothing to fit: the sample weight of every row is zero{}",
        if needs_direction { ", or the row itself is" } else { "" }
    );
    Ok(())
}

pub fn check_count(rows: usize, clusters: usize) -> Result<()> {
    require!((1..=rows).contains(&clusters), "n_samples={rows} should be >= n_clusters={clusters}");
    Ok(())
}

pub fn check_resolution(magnitude: f64) -> Result<()> {
    require!(
        magnitude == 0.0 || magnitude >= SMALLEST_MAGNITUDE,
        "the largest value in X is {magnitude:e}, below the supported range \
         {SMALLEST_MAGNITUDE:e} to {LARGEST_VALUE:e}; rescale the data"
    );
    Ok(())
}

pub fn check_weights(weights: &[f64], rows: usize) -> Result<()> {
    require!(weights.len() == rows, "sample_weight has {} values for {rows} rows", weights.len());
    for (row, weight) in weights.iter().enumerate() {
        require!(
            (0.0..=LARGEST_WEIGHT).contains(weight),
            "sample_weight of row {row} is {weight:?}; weights must be finite, not negative, \
             and at most {LARGEST_WEIGHT:e}"
        );
    }
    Ok(())
}
