//! Takes rows through a soft model a block at a time, to answer for them or to add them up.

use std::ops::Range;

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use crate::base::simd::{inlined, with_simd};
use crate::base::{Control, Error, Matrix, Result};
use crate::distance::{Metric, OCTET, Octet, Rows, Sheet, Table, blocks};
use crate::stream::{Labels, Predictor};

/// A model that gives each row a share in every cluster.
pub trait Blend: Predictor {
    fn count(&self) -> usize;

    /// Fills the table with what each row costs in each cluster. The first of the least is its label.
    fn measure(&self, desk: &mut Desk);

    /// Turns those costs into shares that sum to 1, and scores the rows.
    fn share(&self, desk: &mut Desk);
}

/// A block of rows, and what is known of them. Lanes past the last row have weight 0.
pub struct Desk {
    pub sheet: Sheet,
    pub table: Table,
    pub weights: Vec<Octet>,
    pub scores: Vec<Octet>,
}

impl Desk {
    pub fn new(width: usize) -> Self {
        Self { sheet: Sheet::new(width), table: Table::default(), weights: vec![], scores: vec![] }
    }

    /// Loads some rows, one block after another, and calls `visit` with each.
    pub fn work_through(
        &mut self,
        rows: &Rows,
        range: Range<usize>,
        control: &Control,
        mut visit: impl FnMut(&mut Self, Range<usize>),
    ) -> Result<()> {
        for block in blocks(range.clone(), Sheet::capacity(rows.width())) {
            control.check()?;
            with_simd!(simd => self.load(simd, rows, block.clone()));
            self.sheet.expect(rows, block.end..range.end.min(block.end + block.len()));
            visit(self, block);
        }
        Ok(())
    }

    #[simd]
    fn load<S: Simd>(&mut self, simd: S, rows: &Rows, block: Range<usize>) {
        self.sheet.load(simd, rows, block.clone());
        self.sheet.turn(simd);
        self.weights.clear();
        self.weights.extend(blocks(block, OCTET).map(|panel| {
            let mut weights = Octet::default();
            if rows.is_unweighted() && panel.len() == OCTET {
                weights.0 = [1.0; OCTET];
            } else {
                weights
                    .0
                    .iter_mut()
                    .zip(panel)
                    .for_each(|(weight, row)| *weight = rows.weight(row));
            }
            weights
        }));
        self.scores.resize(self.weights.len(), Octet::default());
    }

    /// For each eight rows, their weights times their shares in one cluster.
    #[inline(always)]
    pub fn weights_in<S: Simd>(&self, simd: S, label: usize) -> impl Iterator<Item = f64x8<S>> {
        let product = inlined!(move |(shares, weights): (&[Octet], &Octet)| shares[label]
            .load(simd)
            * weights.load(simd));
        self.table.panels().zip(&self.weights).map(product)
    }

    /// Writes the labels of measured rows.
    pub fn label(&self, labels: &mut [i32]) {
        with_simd!(simd => for (costs, labels) in self.table.panels().zip(labels.chunks_mut(OCTET)) {
            let (mut least, mut found) = (costs[0].load(simd), f64x8::splat(simd, 0.0));
            for (label, cost) in (0..).zip(costs) {
                found = cost.load(simd).simd_lt(least).select(f64x8::splat(simd, f64::from(label)), found);
                least = least.min(cost.load(simd));
            }
            labels.iter_mut().zip(*found).for_each(|(label, found)| *label = found as i32);
        });
    }
}

#[inline(always)]
pub fn least<S: Simd>(simd: S, costs: &[Octet]) -> f64x8<S> {
    let mut least = costs[0].load(simd);
    for cost in &costs[1..] {
        least = least.min(cost.load(simd));
    }
    least
}

/// Cuts rows into shards, each of which keeps a state of about `size` numbers. The cut depends on
/// the data alone, so merging the states in order gives the same bits on any number of threads.
pub fn shards(
    rows: &Rows,
    cycles: usize,
    size: usize,
) -> impl ExactSizeIterator<Item = Range<usize>> {
    let by_memory = (rows.len() * rows.width() / (8 * size)).max(4);
    // A shard costs some set-up, which more than eight must each repay many times over.
    let by_work = (cycles / 100_000).min(8).max(cycles / 4_000_000);
    let count = 1 << by_work.min(by_memory).clamp(1, 64).ilog2();
    blocks(0..rows.len(), rows.len().div_ceil(count).next_multiple_of(4 * OCTET))
}

/// Measures all rows, and has `write` fill `per_row` answers for each. Rows are checked as they
/// are read.
fn answer<T: Send>(
    blend: &impl Blend,
    matrix: Matrix,
    (out, per_row): (&mut [T], usize),
    control: &Control,
    write: impl Fn(&mut Desk, &mut [T]) + Sync,
) -> Result<()> {
    Error::unless_width(matrix.width, blend.width())?;
    let size = 4 * OCTET * (4000 / blend.cycles(1)).clamp(2, 64);
    let work = (blend.cycles(matrix.height), size);
    Rows::answer_in_parts(
        (matrix, Metric::Euclidean),
        (out, per_row),
        work,
        control,
        |rows, out| {
            Desk::new(matrix.width).work_through(&rows, 0..rows.len(), control, |desk, block| {
                blend.measure(desk);
                write(desk, &mut out[block.start * per_row..block.end * per_row]);
            })
        },
    )
}

pub fn labels(blend: &impl Blend, matrix: Matrix, control: &Control) -> Result<Labels> {
    let mut labels = vec![0; matrix.height];
    answer(blend, matrix, (&mut labels, 1), control, |desk, out| desk.label(out))?;
    Ok(Labels::Short(labels))
}

pub fn scores(
    blend: &impl Blend,
    matrix: Matrix,
    out: &mut [f64],
    control: &Control,
) -> Result<()> {
    answer(blend, matrix, (out, 1), control, |desk, out| {
        blend.share(desk);
        out.iter_mut()
            .zip(desk.scores.iter().flat_map(|it| it.0))
            .for_each(|(to, from)| *to = from);
    })
}

/// Fills `out`, row by row, with the share in each cluster.
pub fn shares(
    blend: &impl Blend,
    matrix: Matrix,
    out: &mut [f64],
    control: &Control,
) -> Result<()> {
    let count = blend.count();
    answer(blend, matrix, (out, count), control, |desk, out| {
        blend.share(desk);
        for (shares, out) in desk.table.panels().zip(out.chunks_mut(OCTET * count)) {
            for (lane, out) in (0..OCTET).zip(out.chunks_exact_mut(count)) {
                out.iter_mut().zip(shares).for_each(|(to, from)| *to = from.0[lane]);
            }
        }
    })
}
