//! Core distances and the spanning tree of few points, by Prim's algorithm (1957) on their [`Chart`].
//!
//! Distances are reduced, and are worked out exactly wherever they may count.

use fearless_simd::{f32x16, prelude::*};

use crate::base::math::least;
use crate::base::simd::with_simd;
use crate::base::{Control, Result};
use crate::distance::tile::{LANES, lanes_of};
use crate::distance::{Chart, Cloud, Norm, blocks};
use crate::graph::Edge;

pub struct Charted<'a> {
    cloud: &'a Cloud<'a>,
    chart: Chart,
}

impl<'a> Charted<'a> {
    /// `None` where an index is quicker.
    pub fn new(cloud: &'a Cloud<'a>, control: &Control) -> Result<Option<Self>> {
        if cloud.metric().norm() != Norm::Squares || !Chart::suits(cloud.len(), cloud.width()) {
            return Ok(None);
        }
        Ok(Chart::new(&cloud.as_rows(), control)?.map(|chart| Self { cloud, chart }))
    }

    fn exact(&self, a: usize, b: usize) -> f64 {
        Norm::Squares.between(self.cloud.row(a), self.cloud.row(b))
    }

    /// How far each point must look to see `count`, itself included. All weigh 1.
    pub fn cores(&self, count: usize, control: &Control) -> Result<Vec<f64>> {
        let (len, width) = (self.cloud.len(), self.cloud.width());
        if count <= 1 {
            return Ok(vec![0.0; len]);
        }
        let parts = control.map(
            len * (4 * len + width),
            blocks(0..len, (8192 / width).clamp(1, 32)),
            |points| {
                let mut space = Default::default();
                Ok(Vec::from_iter(points.map(|point| self.core(point, count.min(len), &mut space))))
            },
        )?;
        Ok(parts.concat())
    }

    fn core(&self, point: usize, count: usize, (keys, close): &mut (Vec<u32>, Vec<u64>)) -> f64 {
        let line = &self.chart.line(point).as_flattened()[..self.cloud.len()];
        keys.clear();
        keys.extend(line.iter().map(|entry| entry.to_bits()));
        let (nearer, &mut key, _) = keys.select_nth_unstable(count - 1);
        // Entries farther from that one than this are on their side of the true core distance.
        let (entry, doubt) =
            (f32::from_bits(key), 3.0 * self.chart.error(point, f32::from_bits(key)));
        let wanted =
            count - nearer.iter().filter(|&&it| f32::from_bits(it) < entry - doubt).count();
        let (band, mut repeats) = (entry - doubt..=entry + doubt, 0);
        close.clear();
        for (other, _) in line.iter().enumerate().filter(|(_, entry)| band.contains(entry)) {
            close.push(self.exact(point, other).to_bits());
            repeats += usize::from(close.last() == Some(&0));
            if repeats == wanted {
                break;
            }
        }
        f64::from_bits(*close.select_nth_unstable(wanted - 1).1)
    }

    /// The edges, in no order. Each weighs the largest of its length and the `cores` at its ends.
    pub fn spanning_tree(&self, cores: &[f64], control: &Control) -> Result<Vec<Edge>> {
        let Chart { relative, unit, .. } = self.chart;
        let (count, mut from) = (cores.len(), 0);
        // For each point outside the tree: its lightest edge into it, and the entry that could beat that.
        let (mut costs, mut partners) = (vec![f64::INFINITY; count], vec![0; count]);
        let mut limits = vec![f32::MAX; count];
        limits.resize(count.next_multiple_of(LANES), f32::NEG_INFINITY);
        let mut edges = Vec::with_capacity(count);
        for _ in 1..count {
            control.check()?;
            (costs[from], limits[from]) = (f64::INFINITY, f32::NEG_INFINITY);
            let (core, floor) = (cores[from], self.chart.floors[from]);
            let least_entry = ((core * unit) as f32).min(f32::MAX) * (1.0 - relative);
            with_simd!(simd => for (at, entries) in self.chart.line(from).iter().enumerate() {
                let lower = f32x16::load_array_ref(simd, entries).mul_sub(1.0 - relative, floor);
                let known = f32x16::from_slice(simd, &limits[at * LANES..][..LANES]);
                for lane in lanes_of(lower.max(least_entry).simd_le(known).to_bitmask()) {
                    let (to, entry) = (at * LANES + lane, entries[lane]);
                    let mut cost = core.max(cores[to]);
                    if cost < costs[to] && f64::from(entry + self.chart.error(from, entry)) > cost * unit {
                        cost = cost.max(self.exact(from, to));
                    }
                    if cost < costs[to] {
                        (costs[to], partners[to]) = (cost, from as u32);
                        let can_fall = cost > cores[to];
                        limits[to] = if can_fall { (cost * unit) as f32 } else { f32::NEG_INFINITY };
                    }
                }
            });
            let (height, next) = least(&costs);
            edges.push(Edge { ends: [partners[next as usize], next], height });
            from = next as usize;
        }
        Ok(edges)
    }
}
