//! The squared distances among a few rows, screened once and kept in a float32 matrix.
//!
//! An index of few long rows rules out little, and its searches meet each pair many times.

use fearless_simd::{f32x16, prelude::*};

use super::tile::{self, CONSECUTIVE, LANES, Line};
use super::{Frame, RowPanel, Rows, blocks};
use crate::base::simd::with_simd;
use crate::base::{Control, Result, ensure_memory};

/// The most that rounding moves two near points by, as a share of one's distance from the frame's origin.
const ROUNDING: f32 = 1.5 * f32::EPSILON;
/// Moving a length `L` by `e` moves its square by at most `SHARE L² + e² / SHARE`, to first order.
const SHARE: f32 = 1e-4;

/// An entry `s` in the line of a row stands for a squared distance within `relative s + floor` of it.
pub struct Chart {
    /// A line is padded with infinity to whole vectors, and the lines to a square.
    entries: Vec<[f32; LANES]>,
    vectors: usize,
    pub relative: f32,
    pub floors: Vec<f32>,
    /// The entry for a squared distance of 1.
    pub unit: f64,
}

impl Chart {
    /// Whether a chart is quicker than an index. It then takes at most 16 MiB, once it is made.
    pub fn suits(count: usize, width: usize) -> bool {
        count <= (24 * width).clamp(64, 2048)
    }

    /// `None` if it would leave too many close calls, as among ties or tight groups that are far apart.
    pub fn new(rows: &Rows, control: &Control) -> Result<Option<Self>> {
        let (count, width, vectors) = (rows.len(), rows.width(), rows.len().div_ceil(LANES));
        let bytes = 4.0 * (count * (count + width)) as f64;
        ensure_memory(bytes, "the distances among these rows", "use fewer rows")?;
        let frame = Frame::amid(rows, rows.magnitude());
        let panels = control.map(2 * count * width, blocks(0..count, LANES), |own| {
            let (mut panel, offsets) = (RowPanel::new(width), &CONSECUTIVE[..own.len()]);
            with_simd!(simd => panel.load(simd, &frame, rows, own.start, offsets));
            Ok(panel)
        })?;
        let norms = panels.iter().flat_map(|panel| with_simd!(simd => *panel.norms(simd)));
        let floors = norms.map(|norm| norm * (1.1 * ROUNDING * ROUNDING / SHARE) + 1e-30).collect();

        let mut entries = vec![[0.0; LANES]; LANES * vectors * vectors];
        let strips = entries.chunks_mut(LANES * vectors).enumerate().rev();
        control.map(count * count * (width + 8) / 32, strips, |(at, strip)| {
            with_simd!(simd => {
                let mut squares = [f32x16::splat(simd, 0.0); LANES];
                for (column, others) in panels[..=at].iter().enumerate() {
                    panels[at].squares_to(simd, others.lines(), LANES, &mut squares);
                    (0..LANES).for_each(|row| strip[row * vectors + column] = *squares[row]);
                }
            });
            Ok(())
        })?;
        mirror(&mut entries, vectors, control)?;
        for line in entries.chunks_exact_mut(vectors) {
            line[vectors - 1][count - (vectors - 1) * LANES..].fill(f32::INFINITY);
        }
        let relative = SHARE + (tile::roundings(width) + 24) as f32 * f32::EPSILON;
        let chart =
            Self { entries, vectors, relative, floors, unit: frame.scale() * frame.scale() };
        Ok(chart.is_sharp(count).then_some(chart))
    }

    /// Whether the lines of a few rows tell a near neighbour from most of the others.
    fn is_sharp(&self, count: usize) -> bool {
        const SAMPLE: usize = 9;
        let close_calls = |row: usize| {
            let mut entries = self.line(row).as_flattened()[..count].to_vec();
            let near = *entries.select_nth_unstable_by(count / 32, f32::total_cmp).1;
            let doubt = 3.0 * self.error(row, near);
            entries.iter().filter(|entry| (*entry - near).abs() <= doubt).count()
        };
        let rows = (0..SAMPLE).map(|pick| (2 * pick + 1) * count / (2 * SAMPLE));
        count <= 4 * LANES || rows.map(close_calls).sum::<usize>() <= SAMPLE * (count / 16)
    }

    #[inline(always)]
    pub fn line(&self, row: usize) -> &[[f32; LANES]] {
        &self.entries[row * self.vectors..][..self.vectors]
    }

    /// Those of different rows.
    pub fn lines_mut<const N: usize>(&mut self, rows: [usize; N]) -> [&mut [f32]; N] {
        let spans = rows.map(|row| row * self.vectors..(row + 1) * self.vectors);
        self.entries.get_disjoint_mut(spans).expect("rows differ").map(<[_]>::as_flattened_mut)
    }

    /// The most that an entry in a row's line can be off by, with room for the arithmetic around it.
    #[inline(always)]
    pub fn error(&self, row: usize, entry: f32) -> f32 {
        entry * self.relative + self.floors[row]
    }
}

/// Fills the tiles above the diagonal from those below.
fn mirror(entries: &mut [[f32; LANES]], vectors: usize, control: &Control) -> Result<()> {
    let lines = entries.chunks_exact_mut(vectors).enumerate();
    let halves = lines.map(|(row, line)| line.split_at_mut(row / LANES + 1));
    let (lefts, mut rights): (Vec<_>, Vec<_>) = halves.unzip();
    let strips = rights.chunks_exact_mut(LANES).enumerate();
    control.map(100 * vectors * vectors, strips, |(at, rights)| {
        with_simd!(simd => for (column, lefts) in lefts.chunks_exact(LANES).skip(at + 1).enumerate() {
            let turned = tile::turned(simd, &std::array::from_fn(|row| Line(lefts[row][at])));
            (0..LANES).for_each(|row| rights[row][column] = *turned[row]);
        });
        Ok(())
    })?;
    Ok(())
}
