//! Checked rows, both as they were given and as their metric places them.

use std::borrow::Cow;

use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{Metric, Row, Rows, blocks};
use crate::base::simd::prefetch;
use crate::base::{Control, Matrix, Points, Result, Values};

#[derive(Clone, Debug)]
pub struct Cloud<'a> {
    metric: Metric,
    width: usize,
    given: Given<'a>,
    /// For each row, its scale under cosine, or its three coordinates on the globe.
    placing: Vec<f64>,
    magnitude: f64,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Given<'a> {
    F32(Cow<'a, [f32]>),
    F64(Cow<'a, [f64]>),
}

impl<'a> From<Values<'a>> for Given<'a> {
    fn from(values: Values<'a>) -> Self {
        match values {
            Values::F32(values) => Self::F32(values.into()),
            Values::F64(values) => Self::F64(values.into()),
        }
    }
}

impl<'a> Cloud<'a> {
    /// The rows must have been checked for the same metric, and have a width.
    pub fn new(rows: &Rows<'a>, metric: Metric, control: &Control) -> Result<Self> {
        let mut placing = Vec::new();
        if metric.is_on_globe() {
            const TASK: usize = 4096;
            placing.resize(3 * rows.len(), 0.0);
            let tasks = blocks(0..rows.len(), TASK).zip(placing.chunks_mut(3 * TASK));
            control.map(150 * rows.len(), tasks, |(block, out)| {
                let places = block.zip(out.as_chunks_mut().0);
                places.for_each(|(index, out)| *out = metric.lift(rows.row(index)));
                Ok(())
            })?;
        } else if metric == Metric::Cosine {
            placing.extend((0..rows.len()).map(|index| rows.row(index).scale));
        }
        let given = Given::from(rows.matrix().values);
        let magnitude = if metric.is_on_globe() { 1.0 } else { rows.magnitude() };
        Ok(Self { metric, width: rows.width().max(1), given, placing, magnitude })
    }

    /// Checks a matrix, and places its rows.
    pub fn of(matrix: Matrix<'a>, metric: Metric, control: &Control) -> Result<Self> {
        Self::new(&Rows::new(matrix, None, metric, control)?, metric, control)
    }

    /// No rows, but the same kind. `is_float32` is only for rows that all are.
    pub fn empty_like(&self, is_float32: bool) -> Cloud<'static> {
        let given = if is_float32 { Given::F32(vec![].into()) } else { Given::F64(vec![].into()) };
        Cloud { given, placing: Vec::new(), magnitude: 0.0, metric: self.metric, width: self.width }
    }

    /// The same rows, without a copy of their values.
    pub fn borrowed(&self) -> Cloud<'_> {
        Cloud { given: self.given().values.into(), placing: self.placing.clone(), ..*self }
    }

    /// A copy of consecutive rows.
    pub fn part(&self, rows: std::ops::Range<usize>) -> Cloud<'static> {
        let given = match self.given().slice(rows.clone()).values {
            Values::F32(values) => Given::F32(values.to_vec().into()),
            Values::F64(values) => Given::F64(values.to_vec().into()),
        };
        let placing = self.placing[rows.start * self.extras()..rows.end * self.extras()].to_vec();
        Cloud { given, placing, metric: self.metric, width: self.width, magnitude: self.magnitude }
    }

    /// A copy of any rows.
    pub fn select(&self, rows: impl IntoIterator<Item = usize>) -> Cloud<'static> {
        let mut cloud = self.empty_like(self.is_float32());
        rows.into_iter().enumerate().for_each(|(at, row)| cloud.set(at, self, row));
        cloud
    }

    /// Overwrites the row at `at`, or adds the next one, with a row of another cloud.
    pub fn set(&mut self, at: usize, other: &Cloud, index: usize) {
        fn write<T: Copy + Default, U: Copy + Into<T>>(all: &mut Vec<T>, at: usize, row: &[U]) {
            all.resize(all.len().max((at + 1) * row.len()), T::default());
            all[at * row.len()..].iter_mut().zip(row).for_each(|(to, from)| *to = (*from).into());
        }
        match (&mut self.given, other.given().row(index)) {
            (Given::F32(all), Values::F32(row)) => write(all.to_mut(), at, row),
            (Given::F64(all), Values::F32(row)) => write(all.to_mut(), at, row),
            (Given::F64(all), Values::F64(row)) => write(all.to_mut(), at, row),
            (Given::F32(_), Values::F64(_)) => unreachable!("float32 clouds take float32 rows"),
        }
        let extras = self.extras();
        write(&mut self.placing, at, &other.placing[index * extras..][..extras]);
        self.magnitude = self.magnitude.max(other.magnitude);
    }

    fn extras(&self) -> usize {
        if self.metric.is_on_globe() { 3 } else { usize::from(self.metric == Metric::Cosine) }
    }

    pub fn metric(&self) -> Metric {
        self.metric
    }

    pub fn len(&self) -> usize {
        self.given().height
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// The width of placed rows.
    pub fn width(&self) -> usize {
        self.metric.placed_width(self.width)
    }

    pub fn is_float32(&self) -> bool {
        matches!(self.given, Given::F32(_))
    }

    /// An upper bound on the size of any placed coordinate.
    pub fn magnitude(&self) -> f64 {
        self.magnitude
    }

    /// The rows as they were given.
    #[inline]
    pub fn given(&self) -> Matrix<'_> {
        let (values, len) = match &self.given {
            Given::F32(values) => (Values::F32(values), values.len()),
            Given::F64(values) => (Values::F64(values), values.len()),
        };
        Matrix { values, height: len / self.width, width: self.width }
    }

    /// Calls `visit` with each item, and one coordinate of the placed row that the item names.
    #[inline(always)]
    pub fn for_each_along<Item>(
        &self,
        axis: usize,
        items: impl Iterator<Item = (usize, Item)>,
        mut visit: impl FnMut(Item, f64),
    ) {
        let width = self.width;
        match &self.given {
            _ if !self.placing.is_empty() => {
                items.for_each(|(at, item)| visit(item, self.row(at).at(axis)))
            }
            Given::F32(values) => {
                items.for_each(|(at, item)| visit(item, values[at * width + axis].into()))
            }
            Given::F64(values) => {
                items.for_each(|(at, item)| visit(item, values[at * width + axis]))
            }
        }
    }

    /// Asks the processor to fetch the start of a row that will be read soon.
    #[inline(always)]
    pub fn prefetch(&self, index: usize) {
        match self.row(index).values {
            Values::F32(values) => values.iter().step_by(16).take(4).for_each(|it| prefetch(it)),
            Values::F64(values) => values.iter().step_by(8).take(4).for_each(|it| prefetch(it)),
        }
    }

    /// The placed rows.
    pub fn as_rows(&self) -> Rows<'_> {
        let (values, height) = (Values::F64(&self.placing), self.len());
        let matrix = if self.metric.is_on_globe() {
            Matrix { values, height, width: 3 }
        } else {
            self.given()
        };
        let scales = (self.metric == Metric::Cosine).then(|| self.placing.clone());
        Rows::known(matrix, scales, self.magnitude)
    }

    /// A copy of all placed rows.
    pub fn placed(&self) -> Points {
        let mut points = Points::zeros(self.width(), self.len());
        (0..self.len()).for_each(|index| self.row(index).copy_to(&mut points[index]));
        points
    }

    /// A placed row.
    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'_> {
        if self.metric.is_on_globe() {
            return self.placing[3 * index..][..3].into();
        }
        let values = match &self.given {
            Given::F32(values) => Values::F32(&values[index * self.width..][..self.width]),
            Given::F64(values) => Values::F64(&values[index * self.width..][..self.width]),
        };
        Row { values, scale: self.placing.get(index).copied().unwrap_or(1.0) }
    }
}

/// Euclidean points that the library computed itself.
impl From<Points> for Cloud<'static> {
    fn from(points: Points) -> Self {
        let (width, magnitude) = (points.width(), Rows::of_points(&points, None).magnitude());
        let given = Given::F64(points.into_values().into());
        Self { metric: Metric::Euclidean, width, given, placing: Vec::new(), magnitude }
    }
}

/// Only the given rows are saved. Loading checks and places them again.
impl Serialize for Cloud<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        (self.metric, self.width, &self.given).serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for Cloud<'static> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let (metric, width, given): (Metric, usize, Given) =
            Deserialize::deserialize(deserializer)?;
        if width == 0 || !metric.is_sound() {
            return Err(de::Error::custom("the rows have no width or no metric"));
        }
        let raw = Cloud { metric, width, given, placing: Vec::new(), magnitude: 0.0 };
        let whole = raw.given().slice(0..raw.len());
        if whole.values.len() != raw.given().values.len() {
            return Err(de::Error::custom("the rows are not a matrix"));
        }
        let Cloud { placing, magnitude, .. } =
            Cloud::of(whole, metric, &Control::new(1)).map_err(de::Error::custom)?;
        Ok(Cloud { placing, magnitude, ..raw })
    }
}
