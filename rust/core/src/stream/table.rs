//! Rows that a fit can only ask questions of, because they may be spread over many machines.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::base::{Control, Error, Result};
use crate::distance::{Metric, Rows, check_resolution, check_weight};

/// A statistic of rows, such that the answers for parts merge into that for the whole.
pub trait Question: Serialize + DeserializeOwned {
    /// What it is known by on the way.
    const NAME: &str;
    type Answer: Serialize + DeserializeOwned;

    /// There must be a row, though none needs weight.
    fn answer(&self, rows: &Rows, control: &Control) -> Result<Self::Answer>;

    fn merge(&self, ours: &mut Self::Answer, theirs: Self::Answer) -> Result<()>;

    /// That under which the rows are read.
    fn metric(&self) -> Metric {
        Metric::Euclidean
    }
}

pub trait Table {
    fn ask<Q: Question>(&self, question: Q, control: &Control) -> Result<Q::Answer>;
}

impl Table for Rows<'_> {
    fn ask<Q: Question>(&self, question: Q, control: &Control) -> Result<Q::Answer> {
        question.answer(self, control)
    }
}

/// Asks what there is.
#[derive(Serialize, Deserialize)]
pub struct Census(pub Metric);

#[derive(Clone, Copy, Serialize, Deserialize)]
pub struct Stock {
    pub rows: usize,
    pub width: usize,
    pub magnitude: f64,
    pub is_float32: bool,
    has_weight: bool,
}

impl Stock {
    /// Also refuses a table that has nothing to fit.
    pub fn of(table: &impl Table, metric: Metric, control: &Control) -> Result<Self> {
        let stock = table.ask(Census(metric), control)?;
        check_resolution(stock.magnitude)?;
        check_weight(stock.has_weight, metric == Metric::Cosine).map(|()| stock)
    }
}

impl Question for Census {
    const NAME: &str = "census";
    type Answer = Stock;

    fn answer(&self, rows: &Rows, _: &Control) -> Result<Stock> {
        let (magnitude, is_float32, has_weight) =
            (rows.magnitude(), rows.is_float32(), rows.has_weight());
        Ok(Stock { rows: rows.len(), width: rows.width(), magnitude, is_float32, has_weight })
    }

    fn merge(&self, ours: &mut Stock, theirs: Stock) -> Result<()> {
        ours.rows += theirs.rows;
        ours.magnitude = ours.magnitude.max(theirs.magnitude);
        ours.is_float32 &= theirs.is_float32;
        ours.has_weight |= theirs.has_weight;
        Error::unless_width(theirs.width, ours.width)
    }

    fn metric(&self) -> Metric {
        self.0
    }
}
