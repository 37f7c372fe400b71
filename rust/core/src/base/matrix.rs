//! Row-major matrices: the caller's, read in place, and our own.

use std::ops::{Index, IndexMut, Range};

use serde::{Deserialize, Serialize};

use super::{Control, transpose};

/// Borrowed numbers of either float type.
#[derive(Clone, Copy, Debug)]
pub enum Values<'a> {
    F32(&'a [f32]),
    F64(&'a [f64]),
}

impl Values<'_> {
    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        match self {
            Self::F32(values) => values.len(),
            Self::F64(values) => values.len(),
        }
    }

    #[inline(always)]
    fn slice(self, range: Range<usize>) -> Self {
        match self {
            Self::F32(values) => Self::F32(&values[range]),
            Self::F64(values) => Self::F64(&values[range]),
        }
    }
}

/// A borrowed matrix whose values have not been checked.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    pub values: Values<'a>,
    pub height: usize,
    pub width: usize,
}

impl<'a> Matrix<'a> {
    #[inline(always)]
    pub fn row(&self, index: usize) -> Values<'a> {
        self.values.slice(index * self.width..(index + 1) * self.width)
    }

    pub fn slice(&self, rows: Range<usize>) -> Self {
        let values = self.values.slice(rows.start * self.width..rows.end * self.width);
        Self { values, height: rows.len(), width: self.width }
    }
}

/// A borrowed sparse matrix, as SciPy's CSR format holds it. Nothing about it has been checked.
#[derive(Clone, Copy, Debug)]
pub struct Compressed<'a> {
    pub width: usize,
    /// Where each row's entries begin, and where the last row's end.
    pub starts: &'a [i64],
    pub columns: &'a [i32],
    pub values: Values<'a>,
}

/// Rows in either storage.
#[derive(Clone, Copy, Debug)]
pub enum Input<'a> {
    Dense(Matrix<'a>),
    Sparse(Compressed<'a>),
}

impl Input<'_> {
    #[inline]
    pub fn height(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.height,
            Self::Sparse(matrix) => matrix.starts.len().saturating_sub(1),
        }
    }

    pub fn width(&self) -> usize {
        let (Self::Dense(Matrix { width, .. }) | Self::Sparse(Compressed { width, .. })) = self;
        *width
    }

    pub fn entries(&self) -> usize {
        match self {
            Self::Dense(matrix) => matrix.height * matrix.width,
            Self::Sparse(matrix) => matrix.columns.len(),
        }
    }

    pub fn is_float32(&self) -> bool {
        let (Self::Dense(Matrix { values, .. }) | Self::Sparse(Compressed { values, .. })) = self;
        matches!(values, Values::F32(_))
    }
}

/// Owned points of one width, which is at least 1.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Points {
    width: usize,
    values: Vec<f64>,
}

impl Points {
    pub fn new(width: usize, values: Vec<f64>) -> Self {
        assert!(width > 0 && values.len().is_multiple_of(width));
        Self { width, values }
    }

    pub fn zeros(width: usize, count: usize) -> Self {
        Self::new(width, vec![0.0; width * count])
    }

    /// No points, but room for `count`.
    pub fn with_capacity(width: usize, count: usize) -> Self {
        Self::new(width, Vec::with_capacity(width * count))
    }

    pub fn collect<'a>(width: usize, points: impl IntoIterator<Item = &'a [f64]>) -> Self {
        let points = points.into_iter();
        let mut all = Self::with_capacity(width, points.size_hint().0);
        points.for_each(|point| all.push(point));
        all
    }

    /// Whether points read from a file are finite and have this width.
    pub fn is_sound(&self, width: usize) -> bool {
        (self.width == width && width > 0 && self.values.len().is_multiple_of(width))
            && self.values.iter().all(|value| value.is_finite())
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn len(&self) -> usize {
        self.values.len() / self.width
    }

    pub fn is_empty(&self) -> bool {
        self.values.is_empty()
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    pub fn into_values(self) -> Vec<f64> {
        self.values
    }

    pub fn values_mut(&mut self) -> &mut [f64] {
        &mut self.values
    }

    /// There must be a point.
    pub fn transposed(&self) -> Self {
        let mut turned = Self::zeros(self.len(), self.width);
        transpose(&self.values, self.len(), &mut turned.values, &Control::new(1))
            .expect("nothing cancels it");
        turned
    }

    /// Two different points.
    #[inline]
    pub fn pair_mut(&mut self, indices: [usize; 2]) -> [&mut [f64]; 2] {
        let spans = indices.map(|index| index * self.width..(index + 1) * self.width);
        self.values.get_disjoint_mut(spans).expect("the points differ")
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[f64]> + Clone {
        self.values.chunks_exact(self.width)
    }

    pub fn as_matrix(&self) -> Matrix<'_> {
        Matrix { values: Values::F64(&self.values), height: self.len(), width: self.width }
    }

    pub fn push(&mut self, point: &[f64]) {
        assert_eq!(point.len(), self.width);
        self.values.extend_from_slice(point);
    }

    pub fn truncate(&mut self, count: usize) {
        self.values.truncate(count * self.width);
    }

    /// Adds a point at the origin and returns it.
    pub fn grow(&mut self) -> &mut [f64] {
        let end = self.values.len();
        self.values.resize(end + self.width, 0.0);
        &mut self.values[end..]
    }
}

impl From<Matrix<'_>> for Points {
    fn from(matrix: Matrix) -> Self {
        let values = match matrix.values {
            Values::F32(values) => values.iter().copied().map(f64::from).collect(),
            Values::F64(values) => values.to_vec(),
        };
        Self::new(matrix.width, values)
    }
}

impl Index<usize> for Points {
    type Output = [f64];

    #[inline(always)]
    fn index(&self, index: usize) -> &[f64] {
        &self.values[index * self.width..][..self.width]
    }
}

impl IndexMut<usize> for Points {
    #[inline(always)]
    fn index_mut(&mut self, index: usize) -> &mut [f64] {
        &mut self.values[index * self.width..][..self.width]
    }
}
