//! [`Targets`] that are rows of a source, whether their distances are worked out or read.

use super::{OCTET, Source, Targets};
use crate::base::{Points, Values};

pub struct Columns<'a> {
    source: Source<'a>,
    rows: Vec<u32>,
    targets: Option<Targets>,
}

impl<'a> Columns<'a> {
    /// There must be a row.
    pub fn new(source: Source<'a>, rows: Vec<u32>) -> Self {
        let Source::Points(cloud) = source else { return Self { source, rows, targets: None } };
        let mut points = Points::with_capacity(cloud.width(), rows.len());
        rows.iter().for_each(|&row| cloud.row(row as usize).copy_to(points.grow()));
        Self { source, rows, targets: Some(Targets::new(points, cloud.metric())) }
    }

    /// Whether working out a distance to a row costs more than reading it from a large matrix.
    pub fn are_dear(source: Source, row: u32) -> bool {
        Columns::new(source, vec![row]).cycles_per_row() > 7 * OCTET
    }

    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    pub fn stride(&self) -> usize {
        self.rows.len().next_multiple_of(OCTET)
    }

    pub fn cycles_per_row(&self) -> usize {
        self.targets.as_ref().map_or(2 * self.stride(), Targets::cycles_per_row)
    }

    /// How many rows to ask for at once, so that their distances stay in the cache.
    pub fn batch(&self) -> usize {
        OCTET * (1024 / self.stride()).max(1)
    }

    /// As [`Targets::fill`].
    pub fn fill(&self, rows: &[u32], out: &mut Vec<f64>) {
        let stride = self.stride();
        match (self.source, &self.targets) {
            (Source::Points(cloud), Some(targets)) => targets.fill(cloud, rows, out),
            (Source::Square(matrix), _) => {
                out.resize(rows.len() * stride, 0.0);
                match matrix.values {
                    Values::F32(all) => self.read((all, matrix.width), rows, out),
                    Values::F64(all) => self.read((all, matrix.width), rows, out),
                }
            }
            (source, _) => {
                out.resize(rows.len() * stride, 0.0);
                for (out, &row) in out.chunks_exact_mut(stride).zip(rows) {
                    for (out, &column) in out.iter_mut().zip(&self.rows) {
                        *out = source.between(column as usize, row as usize);
                    }
                }
            }
        }
    }

    /// Reads along eight of our own rows of a square matrix at a time, and writes whole vectors.
    fn read<T: Copy + Into<f64>>(
        &self,
        (all, width): (&[T], usize),
        rows: &[u32],
        out: &mut [f64],
    ) {
        for (panel, columns) in self.rows.chunks(OCTET).enumerate() {
            let columns: [u32; OCTET] =
                std::array::from_fn(|at| columns[at.min(columns.len() - 1)]);
            let own = columns.map(|column| &all[column as usize * width..][..width]);
            for (out, &row) in out.chunks_exact_mut(self.stride()).zip(rows) {
                let out = &mut out[panel * OCTET..][..OCTET];
                for at in 0..OCTET {
                    out[at] =
                        if row == columns[at] { 0.0 } else { own[at][row as usize].into().abs() };
                }
            }
        }
    }
}
