//! Checked rows on their way into a digest.

use crate::base::{Control, Matrix, Result};
use crate::distance::{Cloud, Metric, Row, Rows};

/// That of the first row in the stream, and each row's offset from it unless they follow on.
pub type Positions<'a> = (u64, Option<&'a [u32]>);

pub struct Arrivals<'a> {
    given: Matrix<'a>,
    /// With their weights.
    pub placed: &'a Rows<'a>,
    factors: Option<&'a [f64]>,
    positions: Positions<'a>,
}

impl Arrivals<'_> {
    #[inline(always)]
    pub fn given(&self, index: usize) -> Row<'_> {
        Row::plain(self.given.row(index))
    }

    /// A row's stored weight, and what that would be had it been given 1.
    #[inline(always)]
    pub fn weigh(&self, index: usize) -> (f64, f64) {
        let factor = self.factors.map_or(1.0, |factors| factors[index]);
        (self.placed.weight(index) * factor, factor)
    }

    #[inline(always)]
    pub fn position(&self, index: usize) -> u64 {
        self.positions.0 + self.positions.1.map_or(index as u64, |offsets| offsets[index].into())
    }
}

/// The arguments are those of [`super::Digest::add`].
pub fn with_arrivals<T>(
    rows: &Rows,
    metric: Metric,
    (factors, positions): (Option<&[f64]>, Positions),
    control: &Control,
    work: impl FnOnce(&Arrivals) -> Result<T>,
) -> Result<T> {
    let lifted = metric.is_on_globe().then(|| Cloud::new(rows, metric, control)).transpose()?;
    let lifted = lifted.map(|cloud| cloud.placed());
    let lifted = lifted.as_ref().map(|points| Rows::of_points(points, rows.weights()));
    work(&Arrivals {
        given: rows.matrix(),
        placed: lifted.as_ref().unwrap_or(rows),
        factors,
        positions,
    })
}
