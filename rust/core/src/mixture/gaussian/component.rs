//! One component as the learner keeps it, and how rows reach it.

use std::ops::Range;

use fearless_simd::{f64x8, mask32x8, prelude::*, u32x8};
use serde::{Deserialize, Serialize};

use super::Gaussians;
use crate::base::simd::with_simd;
use crate::base::{Control, Result};
use crate::distance::{Batch, OCTET, RowPanel, Rows, Sheet, blocks};
use crate::mixture::Blend;
use crate::mixture::desk::Desk;
use crate::stream::{Cluster, Ellipsoid, Group, Predictor, Scatter, Scratch, Tally, difference};

/// A stream leaves out shares below this part of a row's largest. That costs a component under a
/// hundredth of its variance where it overlaps another, and spares most of the updates.
const MINOR: f64 = 1e-3;
const MOST_SHARES_AT_ONCE: usize = 1 << 19;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Component {
    /// These two hold the same rows with the same weights.
    pub moments: Ellipsoid,
    pub cluster: Cluster,
    /// The variances from when it last had rows enough. They stand in for rows that it lacks.
    pub reserve: Vec<f64>,
}

impl Component {
    pub fn empty_at(place: &[f64], is_diagonal: bool) -> Self {
        let (moments, cluster) =
            (Ellipsoid::empty_at(place, is_diagonal), Cluster::empty_at(place));
        Self { moments, cluster, reserve: vec![0.0; place.len()] }
    }

    pub fn is_sound(&self, width: usize, is_diagonal: bool) -> bool {
        self.moments.is_sound(width, is_diagonal)
            && (self.cluster.is_sound(width) && self.reserve.len() == width)
    }

    pub fn weight(&self) -> f64 {
        self.moments.weight
    }

    pub fn fade(&mut self, factor: f64) {
        self.cluster.fade(factor);
        self.moments.fade(if self.cluster.total().weight > 0.0 { factor } else { 0.0 });
    }

    pub fn absorb(&mut self, other: &Self) {
        if other.weight() > self.weight() {
            self.reserve.clone_from(&other.reserve);
        }
        self.moments.absorb(&other.moments);
        let parts = self.cluster.summary().parts().clone();
        let both = parts.iter().chain(other.cluster.summary().parts().iter());
        self.cluster.replace_parts(both, !parts.is_empty());
    }

    /// Two components: the parts of the summary whose bit in `side` is clear, and the others.
    ///
    /// Weights, means and traces are exact. Only the direction of the scatter within parts is not
    /// known for each, so the halves share it.
    pub fn halves(&self, side: u32) -> [Self; 2] {
        let (parts, is_diagonal) =
            (self.cluster.summary().parts(), self.moments.scatter.is_diagonal());
        let mut within = self.moments.scatter.clone();
        for part in parts.iter() {
            within.add_outer(-part.weight, &difference(part.mean, &self.moments.mean));
        }
        let trace = parts.total_scatter();
        // Far parts cancel all digits of the difference.
        if !((within.trace() - trace).abs() < 1e-3 * trace) {
            within = Scatter::zero(parts.width(), is_diagonal);
            within.add_diagonal(trace / parts.width() as f64, std::iter::repeat(1.0));
        }
        let mut halves = [0, 1].map(|bit| {
            let own = (0..).zip(parts.iter()).filter(|(at, _)| side >> at & 1 == bit);
            let own: Vec<Group> = own.map(|(_, part)| part).collect();
            let mut half = Self::empty_at(&self.cluster.anchor, is_diagonal);
            own.iter().for_each(|part| half.moments.add_point(part.weight, part.mean));
            if trace > 0.0 {
                half.moments
                    .scatter
                    .add(own.iter().map(|it| it.scatter).sum::<f64>() / trace, &within);
            }
            half.cluster.replace_parts(own, true);
            half
        });
        let [a, b] = halves.each_ref().map(|half| half.moments.scatter.diagonal());
        let pooled: Vec<_> = a.zip(b).map(|(a, b)| (a + b).max(0.0) / self.weight()).collect();
        halves.iter_mut().for_each(|half| half.reserve.clone_from(&pooled));
        halves
    }
}

/// The rows that have a share in one component.
#[derive(Clone, Default)]
pub struct Members {
    len: usize,
    /// Both have room beyond `len`.
    offsets: Vec<u32>,
    weights: Vec<f64>,
}

impl Members {
    pub fn clear(&mut self) {
        self.len = 0;
    }

    #[inline(always)]
    pub fn lists(&self) -> (&[u32], &[f64]) {
        (&self.offsets[..self.len], &self.weights[..self.len])
    }

    /// Adds the rows that have weight. The first row has offset `first`.
    #[inline(always)]
    pub fn extend<S: Simd>(
        &mut self,
        simd: S,
        weights: impl Iterator<Item = f64x8<S>>,
        first: u32,
    ) {
        let mut offsets = u32x8::from_fn(simd, |lane| first + lane as u32);
        let mut len = self.len;
        for weights in weights {
            let counts = weights.simd_gt(f64::MIN_POSITIVE);
            if self.offsets.len() < len + OCTET {
                if !counts.any_true() {
                    offsets += OCTET as u32;
                    continue;
                }
                self.offsets.resize(2 * len + OCTET, 0);
                self.weights.resize(2 * len + OCTET, 0.0);
            }
            let kept = offsets.compress(mask32x8::from_bitmask(simd, counts.to_bitmask()));
            kept.store_slice(&mut self.offsets[len..][..OCTET]);
            weights.compress(counts).store_slice(&mut self.weights[len..][..OCTET]);
            len += counts.to_bitmask().count_ones() as usize;
            offsets += OCTET as u32;
        }
        self.len = len;
    }
}

/// Shares rows among components as `mixture` says, and returns their labels under it.
///
/// Threads split the rows to find the shares, and then the components, so each component sees its
/// rows in order whatever their number.
pub fn add_rows(
    components: &mut [Component],
    mixture: &Gaussians,
    rows: &Rows,
    control: &Control,
) -> Result<Vec<i32>> {
    let (count, width, capacity) = (components.len(), rows.width(), Sheet::capacity(rows.width()));
    let mut labels = vec![0; rows.len()];
    let size = capacity * (1 + 400_000 / mixture.cycles(capacity)).max(count / 8).min(16);
    for round in blocks(0..rows.len(), (MOST_SHARES_AT_ONCE / count).max(8 * size)) {
        let cycles = mixture.cycles(round.len());
        let tasks = blocks(round.clone(), size).zip(labels[round.clone()].chunks_mut(size));
        let found = control.map(cycles, tasks, |(task, labels)| {
            let mut members = vec![Members::default(); count];
            Desk::new(width).work_through(rows, task.clone(), control, |desk, block| {
                mixture.measure(desk);
                desk.label(&mut labels[block.start - task.start..block.end - task.start]);
                Gaussians::share_above(desk, MINOR);
                with_simd!(simd => for (label, members) in members.iter_mut().enumerate() {
                    members.extend(simd, desk.weights_in(simd, label), (block.start - round.start) as u32);
                });
            })?;
            Ok(members)
        })?;
        let cycles = round.len() * (100 + 4 * width + mixture.covariance.size(width) / 16);
        let size = count.div_ceil(4 * control.threads_for(cycles) - 3);
        control.map(cycles, components.chunks_mut(size).enumerate(), |(task, components)| {
            let mut feeder = Feeder::new(rows, round.clone(), control);
            for (label, component) in (task * size..).zip(components) {
                let lists = found.iter().map(|members| members[label].lists());
                feeder.feed(component, lists.filter(|(offsets, _)| !offsets.is_empty()))?;
            }
            Ok(())
        })?;
    }
    Ok(labels)
}

/// Adds listed rows of one round to components.
struct Feeder<'a> {
    rows: &'a Rows<'a>,
    first: usize,
    control: &'a Control<'a>,
    sheet: Sheet,
    scratch: Scratch,
    panel: Option<RowPanel>,
    /// The offsets of all rows of a sheet.
    in_order: Vec<u32>,
}

impl<'a> Feeder<'a> {
    fn new(rows: &'a Rows<'a>, round: Range<usize>, control: &'a Control<'a>) -> Self {
        let (sheet, scratch) = (Sheet::new(rows.width()), Scratch::default());
        let panel = (round.len() > 1).then(|| RowPanel::new(rows.width()));
        let in_order = (0..Sheet::capacity(rows.width()).min(round.len()) as u32).collect();
        Self { rows, first: round.start, control, sheet, scratch, panel, in_order }
    }

    fn feed<'b>(
        &mut self,
        Component { moments, cluster, .. }: &mut Component,
        lists: impl Iterator<Item = (&'b [u32], &'b [f64])> + Clone,
    ) -> Result<()> {
        let (first, size) = (self.first, self.in_order.len());
        let pieces =
            lists.flat_map(|(offsets, weights)| offsets.chunks(size).zip(weights.chunks(size)));
        let batches = pieces.map(|(offsets, weights)| Batch { first, offsets, weights });
        let mut count = 0;
        for batch in batches.clone() {
            self.control.check()?;
            with_simd!(simd => cluster.add(simd, self.rows, batch, self.panel.as_mut()));
            count += batch.offsets.len();
        }
        if count == 1 {
            for (row, weight) in batches.flat_map(Batch::iter) {
                moments.add_point(weight, &self.rows.gather([row])[0]);
            }
        } else if count > 1 {
            // The summary knows the new mean, so nothing cancels that the old rows do not bring back.
            let mut tally = Tally::about(cluster.total().mean, moments.scatter.is_diagonal());
            for Batch { offsets, weights, .. } in batches {
                self.control.check()?;
                with_simd!(simd => {
                    self.sheet.load(simd, self.rows, offsets.iter().map(|&at| first + at as usize));
                    let lists = (&self.in_order[..offsets.len()], weights);
                    tally.add(simd, &self.sheet, lists, &mut self.scratch);
                });
            }
            moments.absorb(&tally.finish(0.0).0);
        }
        Ok(())
    }
}
