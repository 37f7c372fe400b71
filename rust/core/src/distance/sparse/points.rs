//! Points that sparse rows are measured against, and that move towards them.
//!
//! Each column in use has one line with the values of all points, so an entry of a row meets eight
//! points in one instruction. A point is its values times a factor, so a move touches only the row's
//! entries. Distances come from dot products, unless those cancel: then they are direct differences on
//! the row's columns, plus the rest of the point's squared length, which is kept to twice the digits.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;
use serde::{Deserialize, Deserializer, Serialize, Serializer, de};

use super::{SparseRow, SparseRows, SparseVector};
use crate::base::simd::{prefetch, with_simd};
use crate::base::{Result, ensure_memory};
use crate::distance::tile::lanes_of;
use crate::distance::{Metric, OCTET, Octet};

/// A squared distance below this share of the squared lengths has lost too many digits.
const CANCELLED: f64 = 1e-3;
/// Below this share it is rounding alone.
const COINCIDENT: f64 = 1e-28;
/// A smaller factor is multiplied into the values, before their squares could overflow.
const LEAST_FACTOR: f64 = 1e-20;
/// The entries that pass while the line of a column comes from memory.
const AHEAD: usize = 32;

#[derive(Clone, Debug)]
pub struct SparsePoints {
    /// The line of each column. Line 0 is all zeros, and serves the columns that no point has.
    slots: Vec<u32>,
    /// One value for each point in each line, and an octet of zeros so that whole octets can be read.
    lines: Vec<f64>,
    points: Vec<Point>,
    /// The column of each line, and a bit for each line that has changed since [`Self::fork`].
    columns: Vec<u32>,
    changed: Vec<u64>,
}

#[derive(Clone, Debug)]
struct Point {
    /// The columns that it has touched. A touched value of zero is stored as -0.
    columns: Vec<u32>,
    /// How often those were dropped. Otherwise they only grow.
    clearings: u64,
    factor: f64,
    /// Of the values, without the factor.
    square: Sum,
}

/// A sum and its rounding error, so that terms which are taken out again leave no trace.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
struct Sum(f64, f64);

impl Sum {
    #[inline(always)]
    fn add(&mut self, term: f64) {
        let sum = self.0 + term;
        let taken = sum - self.0;
        *self = Self(sum, self.1 + ((self.0 - (sum - taken)) + (term - taken)));
    }

    #[inline(always)]
    fn value(self) -> f64 {
        (self.0 + self.1).max(0.0)
    }
}

/// One row's dot products with all points, and its squared distances from them.
#[derive(Default)]
pub struct Workspace {
    dots: Vec<f64>,
    /// For each eight points: the factors that make centres of them, and the squared lengths of those.
    scales: Vec<[Octet; 2]>,
    pub squares: Vec<f64>,
}

impl SparsePoints {
    /// `count` points at the origin. There must be one.
    pub fn new(width: usize, count: usize) -> Self {
        let point =
            Point { columns: Vec::new(), clearings: 0, factor: 1.0, square: Sum::default() };
        let (slots, lines) = (vec![0; width], vec![0.0; count + OCTET]);
        Self { slots, lines, points: vec![point; count], columns: vec![0], changed: vec![0] }
    }

    /// A copy. Given the points that these were forked from, it costs only what has changed since.
    pub fn fork(&self, origin: Option<Self>) -> Self {
        let Some(mut copy) = origin else {
            return Self { changed: vec![0; self.changed.len()], ..self.clone() };
        };
        for (slot, &column) in self.columns.iter().enumerate().skip(copy.columns.len()) {
            copy.slots[column as usize] = slot as u32;
            copy.columns.push(column);
        }
        copy.lines.resize(self.lines.len(), 0.0);
        for (word, &bits) in self.changed.iter().enumerate() {
            // One long copy is faster than many that are scattered.
            if bits.count_ones() > 16 {
                let span =
                    64 * word * self.count()..self.lines.len().min(64 * (word + 1) * self.count());
                copy.lines[span.clone()].copy_from_slice(&self.lines[span]);
                continue;
            }
            for start in lanes_of(bits).map(|bit| (64 * word + bit) * self.count()) {
                copy.lines[start..][..self.count()]
                    .copy_from_slice(&self.lines[start..][..self.count()]);
            }
        }
        for (old, new) in copy.points.iter_mut().zip(&self.points) {
            old.columns.truncate(if old.clearings == new.clearings { usize::MAX } else { 0 });
            old.columns.extend(&new.columns[old.columns.len()..]);
            (old.clearings, old.factor, old.square) = (new.clearings, new.factor, new.square);
        }
        Self { changed: vec![0; self.changed.len()], ..copy }
    }

    /// Refuses points that could not be held, with `copies` of them, if they took so many `entries`.
    pub fn ensure_room(width: usize, count: usize, entries: usize, copies: f64) -> Result<()> {
        let bytes = 4.0 * width as f64 + 8.0 * count as f64 * (entries.min(width) + 8) as f64;
        ensure_memory(copies * bytes, "the centres of these rows", "use fewer clusters or features")
    }

    pub fn width(&self) -> usize {
        self.slots.len()
    }

    pub fn count(&self) -> usize {
        self.points.len()
    }

    /// The number of columns that any point has touched.
    pub fn columns(&self) -> usize {
        self.columns.len() - 1
    }

    /// The squared length of a point.
    pub fn square(&self, at: usize) -> f64 {
        let Point { factor, square, .. } = self.points[at];
        factor * (factor * square.value())
    }

    #[inline(always)]
    fn place(&self, column: usize, at: usize) -> usize {
        self.slots[column] as usize * self.count() + at
    }

    fn stored(&self, at: usize) -> SparseVector {
        let columns = self.points[at].columns.clone();
        let value = |&column: &u32| self.lines[self.place(column as usize, at)];
        SparseVector { values: columns.iter().map(value).collect(), columns }
    }

    pub fn point(&self, at: usize) -> SparseVector {
        let mut point = self.stored(at);
        point.values.iter_mut().for_each(|value| *value *= self.points[at].factor);
        point
    }

    /// Writes the centre that a point stands for into zeros.
    pub fn write_center(&self, at: usize, metric: Metric, out: &mut [f64]) {
        let factor = self.factor(at, metric);
        for column in self.points[at].columns.iter().map(|&column| column as usize) {
            out[column] = self.lines[self.place(column, at)] * factor + 0.0;
        }
    }

    /// Makes a point `kept` times itself plus `share` times a row.
    pub fn blend(&mut self, at: usize, kept: f64, row: SparseRow, share: f64) {
        self.points[at].factor *= kept;
        if !(LEAST_FACTOR..=LEAST_FACTOR.recip()).contains(&self.points[at].factor) {
            self.apply_factor(at);
        }
        let (count, point) = (self.count(), &mut self.points[at]);
        let (step, [mut added, mut removed]) = (share / point.factor, [Sum::default(); 2]);
        for (index, (column, value)) in row.entries().enumerate() {
            if let Some(&ahead) = row.columns.get(index + AHEAD) {
                prefetch(&self.lines[self.slots[ahead as usize] as usize * count + at]);
            }
            if self.slots[column] == 0 {
                self.slots[column] = self.columns.len() as u32;
                self.columns.push(column as u32);
                self.changed.resize(self.columns.len().div_ceil(64), 0);
                self.lines.resize(self.lines.len() + count, 0.0);
            }
            let slot = self.slots[column] as usize;
            self.changed[slot / 64] |= 1 << (slot % 64);
            let stored = &mut self.lines[slot * count + at];
            if stored.to_bits() == 0 {
                point.columns.push(column as u32);
            }
            removed.add(*stored * *stored);
            *stored = touched(*stored + step * value);
            added.add(*stored * *stored);
        }
        [added.0, -removed.0, added.1, -removed.1].into_iter().for_each(|it| point.square.add(it));
    }

    pub fn set(&mut self, at: usize, row: SparseRow) {
        self.blend(at, 0.0, row, 1.0);
    }

    fn apply_factor(&mut self, at: usize) {
        let (count, Point { columns, clearings, factor, square }) =
            (self.count(), &mut self.points[at]);
        *square = Sum::default();
        for &column in columns.iter() {
            let slot = self.slots[column as usize] as usize;
            self.changed[slot / 64] |= 1 << (slot % 64);
            let stored = &mut self.lines[slot * count + at];
            *stored = if *factor == 0.0 { 0.0 } else { touched(*stored * *factor) };
            square.add(*stored * *stored);
        }
        if *factor == 0.0 {
            columns.clear();
            *clearings += 1;
        }
        *factor = 1.0;
    }

    /// That which turns the values of a point into its centre. Under cosine that has length 1.
    #[inline]
    fn factor(&self, at: usize, metric: Metric) -> f64 {
        let Point { factor, square, .. } = self.points[at];
        if metric == Metric::Cosine && square.value() > 0.0 {
            square.value().sqrt().recip()
        } else {
            factor
        }
    }

    /// The dot product of a row and one point.
    pub fn dot(&self, row: SparseRow, at: usize) -> f64 {
        self.stored_dot(row, at) * self.points[at].factor
    }

    fn stored_dot(&self, row: SparseRow, at: usize) -> f64 {
        row.entries().map(|(column, value)| value * self.lines[self.place(column, at)]).sum()
    }

    /// The squared distance from a row to `times` one point.
    pub fn between(&self, row: SparseRow, at: usize, times: f64) -> f64 {
        let (factor, square) = (times * self.points[at].factor, times * times * self.square(at));
        self.squared(row, at, self.stored_dot(row, at), (factor, square))
    }

    /// Finds the squared distances from a row to the centres of the first `count` points.
    pub fn measure(&self, row: SparseRow, count: usize, metric: Metric, space: &mut Workspace) {
        space.dots.resize(count.next_multiple_of(OCTET), 0.0);
        with_simd!(simd => self.dots(simd, row, &mut space.dots));
        self.measure_again(row, count, metric, space);
    }

    /// As [`Self::measure`], for the row that it last had, under another metric.
    pub fn measure_again(
        &self,
        row: SparseRow,
        count: usize,
        metric: Metric,
        space: &mut Workspace,
    ) {
        self.scale(count, metric, space);
        with_simd!(simd => self.square_up(simd, row, count, space));
    }

    /// The same for many rows, each of which `visit` gets with its squared distances.
    pub fn measure_all(
        &self,
        (rows, range): (&SparseRows, Range<usize>),
        count: usize,
        mut visit: impl FnMut(usize, &[f64]),
    ) {
        let mut space =
            Workspace { dots: vec![0.0; count.next_multiple_of(OCTET)], ..Workspace::default() };
        self.scale(count, rows.metric, &mut space);
        with_simd!(simd => for row in range {
            self.dots(simd, rows.row(row), &mut space.dots);
            self.square_up(simd, rows.row(row), count, &mut space);
            visit(row, &space.squares);
        });
    }

    fn scale(&self, count: usize, metric: Metric, space: &mut Workspace) {
        space.scales.resize(count.div_ceil(OCTET), Default::default());
        for at in 0..count {
            let [factors, squares] = &mut space.scales[at / OCTET];
            factors.0[at % OCTET] = self.factor(at, metric);
            // Exactly 1, so that centres tie for a row that has no column of theirs.
            squares.0[at % OCTET] = if metric == Metric::Cosine { 1.0 } else { self.square(at) };
        }
    }

    /// [`Self::squared`] for eight points at a time.
    #[simd]
    fn square_up<S: Simd>(&self, simd: S, row: SparseRow, count: usize, space: &mut Workspace) {
        space.squares.clear();
        for (dots, [factors, squares]) in space.dots.as_chunks().0.iter().zip(&space.scales) {
            let (first, both) = (space.squares.len(), squares.load(simd) + row.square);
            let quick = both - factors.load(simd) * 2.0 * f64x8::load_array_ref(simd, dots);
            space.squares.extend_from_slice(quick.as_array());
            let is_used = (1 << (count - first).min(OCTET)) - 1;
            for lane in lanes_of(is_used & !quick.simd_ge(both * CANCELLED).to_bitmask()) {
                space.squares[first + lane] = self.differences(row, first + lane, factors.0[lane]);
            }
        }
        space.squares.truncate(count);
    }

    #[inline(always)]
    fn squared(&self, row: SparseRow, at: usize, dot: f64, (factor, square): (f64, f64)) -> f64 {
        let quick = (row.square + square) - 2.0 * factor * dot;
        if quick >= CANCELLED * (row.square + square) {
            quick
        } else {
            self.differences(row, at, factor)
        }
    }

    #[cold]
    fn differences(&self, row: SparseRow, at: usize, factor: f64) -> f64 {
        let (mut within, mut rest) = (0.0, self.points[at].square);
        for (column, value) in row.entries() {
            let stored = self.lines[self.place(column, at)];
            within += (value - stored * factor).powi(2);
            rest.add(-(stored * stored));
        }
        let squared = within + factor * (factor * rest.value());
        if squared > COINCIDENT * row.square { squared } else { 0.0 }
    }

    #[simd]
    fn dots<S: Simd>(&self, simd: S, row: SparseRow, out: &mut [f64]) {
        for (group, out) in out.chunks_mut(4 * OCTET).enumerate() {
            let first = 4 * OCTET * group;
            match out.len() / OCTET {
                1 => self.tile::<S, 1>(simd, row, first, out),
                2 => self.tile::<S, 2>(simd, row, first, out),
                3 => self.tile::<S, 3>(simd, row, first, out),
                _ => self.tile::<S, 4>(simd, row, first, out),
            }
        }
    }

    /// The dot products with `N` octets of points. Without fused multiply-add, as in `exact`.
    #[inline(always)]
    fn tile<S: Simd, const N: usize>(
        &self,
        simd: S,
        row: SparseRow,
        first: usize,
        out: &mut [f64],
    ) {
        let mut sums = [f64x8::splat(simd, 0.0); N];
        for (column, value) in row.entries() {
            let line = &self.lines[self.place(column, first)..][..N * OCTET];
            for (at, sum) in sums.iter_mut().enumerate() {
                *sum += f64x8::from_slice(simd, &line[at * OCTET..][..OCTET]) * value;
            }
        }
        for (out, sum) in out.chunks_exact_mut(OCTET).zip(sums) {
            out.copy_from_slice(sum.as_array());
        }
    }
}

#[inline(always)]
fn touched(value: f64) -> f64 {
    if value == 0.0 { -0.0 } else { value }
}

/// A file holds each point's own entries, and no result depends on the order of the lines.
#[derive(Serialize, Deserialize)]
struct Saved {
    width: u32,
    points: Vec<(SparseVector, f64, Sum)>,
}

impl Serialize for SparsePoints {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        let points = self.points.iter().enumerate();
        let points = points.map(|(at, point)| (self.stored(at), point.factor, point.square));
        Saved { width: self.width() as u32, points: points.collect() }.serialize(serializer)
    }
}

impl<'de> Deserialize<'de> for SparsePoints {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> std::result::Result<Self, D::Error> {
        let Saved { width, points } = Saved::deserialize(deserializer)?;
        let fits =
            |(vector, ..): &(SparseVector, _, _)| vector.columns.iter().all(|&it| it < width);
        if points.is_empty() || width == 0 || !points.iter().all(fits) {
            return Err(de::Error::custom("the centres are not a matrix"));
        }
        let entries = points.iter().map(|(vector, ..)| vector.columns.len()).sum();
        Self::ensure_room(width as usize, points.len(), entries, 2.0).map_err(de::Error::custom)?;
        let mut all = Self::new(width as usize, points.len());
        for (at, (vector, factor, square)) in points.into_iter().enumerate() {
            all.set(at, vector.as_row());
            (all.points[at].factor, all.points[at].square) = (factor, square);
        }
        Ok(all)
    }
}
