//! Where distances come from: points, or a matrix that the caller gave, which is checked here.

use super::rows::LARGEST_VALUE;
use super::{Cloud, Metric, NARROW, Norm, Row, blocks};
use crate::base::simd::with_simd;
use crate::base::{Control, Error, Matrix, Result, Values, require};

/// The share of the largest given distance that any may be off by. Libraries that go through dot
/// products round the two triangles differently, and zeros to either side.
const ROUNDING: f64 = 1e-5;

#[derive(Clone, Copy)]
pub enum Source<'a> {
    /// Without blank rows.
    Points(&'a Cloud<'a>),
    /// Symmetric. Its diagonal is not read.
    Square(Matrix<'a>),
    /// The entries above the diagonal of a matrix of so many rows, row by row.
    Condensed(&'a [f64], usize),
}

impl<'a> Source<'a> {
    pub fn square(matrix: Matrix<'a>, control: &Control) -> Result<Self> {
        const TILE: usize = 64;
        let Matrix { height, width, .. } = matrix;
        require!(
            height == width,
            "a precomputed matrix must be square, but X has shape ({height}, {width})"
        );
        let entry = |row, column| Row::plain(matrix.row(row)).at(column);
        let largest = control.map(height * width, blocks(0..height, TILE), |rows| {
            rows.map(|row| largest_distance(matrix, row))
                .try_fold(0.0, |most, it| it.map(|it| it.max(most)))
        })?;
        let slack = ROUNDING * largest.into_iter().fold(0.0, f64::max);
        control.map(height * width, blocks(0..height, TILE), |rows| {
            for (columns, row) in blocks(0..rows.end, TILE)
                .flat_map(|it| rows.clone().map(move |row| (it.clone(), row)))
            {
                let differs =
                    |&column: &usize| (entry(row, column) - entry(column, row)).abs() > slack;
                let column = columns.clone().find(differs);
                require!(
                    column.is_none(),
                    "a precomputed matrix must be symmetric, but X is not at row {row}, column {}",
                    column.unwrap_or(0)
                );
            }
            Ok(())
        })?;
        Ok(Self::Square(matrix))
    }

    pub fn condensed(values: &'a [f64]) -> Result<Self> {
        let count = (2 * values.len()).isqrt() + 1;
        require!(
            count * (count - 1) / 2 == values.len(),
            "a condensed matrix has n (n - 1) / 2 entries, but X has {}",
            values.len()
        );
        largest_among(Values::F64(values), |at| format!("entry {at}"))?;
        Ok(Self::Condensed(values, count))
    }

    pub fn count(self) -> usize {
        match self {
            Self::Points(cloud) => cloud.len(),
            Self::Square(matrix) => matrix.height,
            Self::Condensed(_, count) => count,
        }
    }

    #[inline]
    pub fn between(self, a: usize, b: usize) -> f64 {
        match self {
            _ if a == b => 0.0,
            Self::Points(cloud) => {
                cloud.metric().of_reduced(cloud.metric().norm().between(cloud.row(a), cloud.row(b)))
            }
            Self::Square(matrix) => Row::plain(matrix.row(a)).at(b).abs(),
            Self::Condensed(values, count) => {
                let (low, high) = (a.min(b), a.max(b));
                values[low * (2 * count - low - 3) / 2 + high - 1].abs()
            }
        }
    }

    /// Makes `out` the distances from one row to some others.
    pub fn fill(self, from: usize, rows: &[u32], out: &mut Vec<f64>) {
        out.clear();
        match self {
            Self::Points(cloud)
                if cloud.width() <= NARROW && cloud.metric().norm() == Norm::Squares =>
            {
                // An axis at a time, which decides the kind of row once and gives the same sums.
                out.resize(rows.len(), 0.0);
                for axis in 0..cloud.width() {
                    let (own, sums) = (
                        cloud.row(from).at(axis),
                        rows.iter().map(|&it| it as usize).zip(&mut *out),
                    );
                    cloud.for_each_along(axis, sums, |sum, value| {
                        *sum += (value - own) * (value - own)
                    });
                }
                match cloud.metric() {
                    Metric::Euclidean => {
                        with_simd!(_ => out.iter_mut().for_each(|it| *it = it.sqrt()))
                    }
                    metric => out.iter_mut().for_each(|it| *it = metric.of_reduced(*it)),
                }
            }
            _ => out.extend(rows.iter().map(|&row| self.between(from, row as usize))),
        }
    }
}

/// Checks one row of distances.
pub fn largest_distance(matrix: Matrix, row: usize) -> Result<f64> {
    largest_among(matrix.row(row), |column| format!("row {row}, column {column}"))
}

fn largest_among(distances: Values, place: impl Fn(usize) -> String) -> Result<f64> {
    let largest = super::rows::largest(distances);
    let floor = -ROUNDING * largest.min(LARGEST_VALUE);
    let has_negative = match distances {
        Values::F32(values) => values.iter().fold(false, |any, it| any | (f64::from(*it) < floor)),
        Values::F64(values) => values.iter().fold(false, |any, it| any | (*it < floor)),
    };
    if largest <= LARGEST_VALUE && !has_negative {
        return Ok(largest);
    }
    let row = Row::plain(distances);
    let Some(at) = (0..row.width()).find(|&at| !(floor..=LARGEST_VALUE).contains(&row.at(at)))
    else {
        return Err(super::rows::bad_value(std::iter::empty()));
    };
    let cause = if row.at(at) < 0.0 { "Negative values in data: " } else { "" };
    let (value, place) = (row.at(at), place(at));
    Err(Error::Invalid(format!(
        "{cause}X has {value:?} at {place}, but distances are 0 to {LARGEST_VALUE:e}"
    )))
}
