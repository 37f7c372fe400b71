//! Whole rows of distances, for methods that need every pair: worked out, or read from a matrix.

use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd_macros::simd;

use super::lanes::{Axis, Probe, Readings, distances_to_point, first_lanes, load};
use super::powers::minkowski;
use super::tile::{LANES, Line, set_lane};
use super::{Bubble, Cloud, Metric, Norm, Octet, Source, blocks};
use crate::base::simd::with_simd;
use crate::base::{Control, Result};

/// Some rows of a source, in an order. Distances are by position in that.
pub struct Roster<'a> {
    pub source: Source<'a>,
    pub members: Vec<u32>,
    panels: Vec<Axis<f64>>,
    bubbles: Option<&'a [Bubble]>,
}

impl<'a> Roster<'a> {
    pub fn new(source: Source<'a>, members: Vec<u32>) -> Self {
        let mut panels = Vec::new();
        if let Source::Points(cloud) = source {
            let width = cloud.width();
            panels.resize(members.len().div_ceil(LANES) * width, Line([0.0; LANES]));
            for (at, row) in members.iter().map(|&member| cloud.row(member as usize)).enumerate() {
                set_lane(
                    &mut panels[at / LANES * width..],
                    at,
                    (0..width).map(|axis| row.at(axis)),
                );
            }
        }
        Self { source, members, panels, bubbles: None }
    }

    /// If the points of the source are bubbles, [`Self::fill`] gives the typical distances of their rows.
    pub fn with(self, bubbles: Option<&'a [Bubble]>) -> Self {
        Self { bubbles, ..self }
    }

    pub fn count(&self) -> usize {
        self.members.len()
    }

    #[inline]
    pub fn between(&self, a: usize, b: usize) -> f64 {
        self.source.between(self.members[a] as usize, self.members[b] as usize)
    }

    /// Roughly the cycles that one distance takes.
    pub fn cycles(&self) -> usize {
        match self.source {
            Source::Points(cloud) if matches!(cloud.metric(), Metric::Minkowski(_)) => {
                8 + 3 * cloud.width()
            }
            Source::Points(cloud) => 2 + cloud.width() / 8,
            _ => 2,
        }
    }

    /// How many rows to ask for at once: enough to share the reading of long rows.
    pub fn batch(&self) -> usize {
        (self.cycles() * 2).clamp(4, LANES)
    }

    /// Fills each of `out` with the distances from one of up to sixteen `rows` to the first `count`.
    pub fn fill(&self, rows: &[u32], count: usize, out: &mut [Vec<f64>]) {
        let out = &mut out[..rows.len()];
        out.iter_mut().for_each(|line| line.resize(count.next_multiple_of(LANES), 0.0));
        match self.source {
            Source::Points(cloud) => {
                with_simd!(simd => self.measure(simd, cloud, rows, out))
            }
            source => {
                for (line, &row) in out.iter_mut().zip(rows) {
                    let own = self.members[row as usize] as usize;
                    line.iter_mut()
                        .zip(&self.members)
                        .for_each(|(out, &other)| *out = source.between(own, other as usize));
                }
            }
        }
        out.iter_mut().for_each(|line| line.truncate(count));
    }

    #[simd]
    fn measure<S: Simd>(&self, simd: S, cloud: &Cloud, rows: &[u32], out: &mut [Vec<f64>]) {
        let (width, metric) = (cloud.width(), cloud.metric());
        let point = |row: u32| {
            self.panels[row as usize / LANES * width..][..width]
                .iter()
                .map(move |line| line.0[row as usize % LANES])
        };
        let panels = self.panels.chunks_exact(width);
        if let Norm::Power(power) = metric.norm() {
            let mut sizes = vec![Octet::default(); width];
            for (line, &row) in out.iter_mut().zip(rows) {
                for (at, out) in line.as_chunks_mut().0.iter_mut().enumerate() {
                    let others = &self.panels[at / 2 * width..];
                    for ((size, others), own) in sizes.iter_mut().zip(others).zip(point(row)) {
                        *size = (load::<S, f64>(simd, &others.0, at % 2) - own).abs().into();
                    }
                    minkowski(simd, &mut sizes, power).store_array(out);
                }
            }
        } else if let ([row], [line]) = (rows, &mut *out) {
            let point = Vec::from_iter(point(*row));
            for (out, panel) in line.as_chunks_mut().0.iter_mut().zip(panels) {
                *out = distances_to_point(simd, metric.norm(), panel, &point);
            }
        } else {
            let (mut own, mut readings) = (vec![Line([0.0; LANES]); width], Readings::default());
            rows.iter().enumerate().for_each(|(lane, &row)| set_lane(&mut own, lane, point(row)));
            let probe = Probe {
                panel: &own,
                lanes: first_lanes(rows.len()),
                limits: &[f64::INFINITY; LANES],
            };
            for (at, panel) in panels.take(out[0].len() / LANES).enumerate() {
                probe.measure(simd, metric.norm(), panel, &mut readings);
                for (line, found) in out.iter_mut().zip(&readings.distances) {
                    line.as_chunks_mut().0[at] = *found;
                }
            }
        }
        for (line, &row) in out.iter_mut().zip(rows) {
            if let Some(bubbles) = self.bubbles {
                let own = self.members[row as usize];
                for (it, &other) in line.iter_mut().zip(&self.members).filter(|(_, it)| **it != own)
                {
                    *it = bubbles[own as usize].typical(bubbles[other as usize], *it);
                }
            }
            match metric {
                Metric::Euclidean => line.iter_mut().for_each(|it| *it = it.sqrt()),
                Metric::Cosine => {
                    line.iter_mut().for_each(|it| *it = Metric::Cosine.of_reduced(*it))
                }
                _ => line.iter_mut().for_each(|it| *it = metric.of_reduced(*it)),
            }
        }
    }

    /// `answer(row, its distances to all)` for some rows, in parallel.
    pub fn map<T: Send>(
        &self,
        rows: Range<usize>,
        control: &Control,
        answer: impl Fn(usize, &mut [f64]) -> T + Sync,
    ) -> Result<Vec<T>> {
        let cycles = self.count() * (self.cycles() + 1);
        let tasks = blocks(rows.clone(), LANES * (1 + 30_000 / cycles));
        let parts = control.map(rows.len().saturating_mul(cycles), tasks, |task| {
            let (mut lines, mut answers) =
                (vec![Vec::new(); self.batch()], Vec::with_capacity(task.len()));
            for batch in blocks(task, self.batch()) {
                self.fill(
                    &Vec::from_iter(batch.start as u32..batch.end as u32),
                    self.count(),
                    &mut lines,
                );
                answers.extend(batch.zip(&mut lines).map(|(row, line)| answer(row, line)));
            }
            Ok(answers)
        })?;
        Ok(parts.into_iter().flatten().collect())
    }
}
