//! Long rows in panels by slot. A batch of queries meets them all, in tiles.

use std::sync::Arc;

use fearless_simd::Simd;
use fearless_simd_macros::simd;

use super::Store;
use super::finds::Finds;
use crate::base::simd::with_simd;
use crate::base::{Control, Result};
use crate::distance::lanes::{
    Axis, Mask, Probe, Readings, first_lanes, lanes, lanes_among, settle,
};
use crate::distance::tile::{LANES, Line, set_lane};
use crate::distance::{Band, Gauge, Row, blocks};

#[derive(Clone, Debug)]
pub struct Shelf {
    gauge: Arc<Gauge>,
    panels: Vec<Arc<[Axis<f32>]>>,
    occupied: Vec<Mask>,
    /// The gauge is chosen anew once this many more points have come, or any beyond this magnitude.
    patience: usize,
    magnitude: f64,
}

/// Up to sixteen queries, side by side.
struct Packet<'a> {
    rows: &'a [Row<'a>],
    panel: Vec<Axis<f32>>,
    sizes: [f32; LANES],
}

/// One query's hits in one panel of the shelf.
struct Hits<'a> {
    query: usize,
    row: Row<'a>,
    size: f32,
    first_slot: u32,
    lanes: Mask,
    distances: &'a [f32; LANES],
}

impl Shelf {
    pub fn new(store: &Store, slots: impl Iterator<Item = u32>, control: &Control) -> Result<Self> {
        let (slots, kind, magnitude) = (Vec::from_iter(slots), store.kind(), store.magnitude());
        let row = |at: usize| store.row(slots[at]);
        let gauge = Gauge::new(kind.metric().norm(), kind.width(), magnitude, slots.len(), row);
        let mut occupied = vec![0; slots.iter().max().map_or(0, |last| *last as usize / LANES + 1)];
        slots
            .iter()
            .for_each(|&slot| occupied[slot as usize / LANES] |= 1 << (slot as usize % LANES));
        let cycles = 4 * slots.len() * kind.width();
        let panels = control.map(cycles, occupied.iter().enumerate(), |(panel, &occupied)| {
            let rows = lanes(occupied).map(|lane| (lane, store.row((panel * LANES + lane) as u32)));
            Ok(Arc::from(panel_of(&gauge, rows).0))
        })?;
        Ok(Self { gauge: gauge.into(), panels, occupied, patience: slots.len(), magnitude })
    }

    pub fn update(
        &mut self,
        store: &Store,
        removed: &[u32],
        added: &[u32],
        control: &Control,
    ) -> Result<()> {
        let place = |slot: u32| (slot as usize / LANES, slot as usize % LANES);
        for (panel, lane) in removed.iter().copied().map(place) {
            self.occupied[panel] &= !(1 << lane);
        }
        if added.len() > self.patience || store.magnitude() > 256.0 * self.magnitude {
            let panels = (0..).step_by(LANES).zip(&self.occupied);
            let kept =
                panels.flat_map(|(first, &mask)| lanes(mask).map(move |lane| first + lane as u32));
            *self = Self::new(store, kept.chain(added.iter().copied()), control)?;
            return Ok(());
        }
        self.patience -= added.len();
        let mut point = vec![0.0; self.gauge.width()];
        for &slot in added {
            let (panel, lane) = place(slot);
            while self.panels.len() <= panel {
                self.panels.push(panel_of(&self.gauge, std::iter::empty()).0.into());
                self.occupied.push(0);
            }
            self.gauge.place(store.row(slot), &mut point);
            set_lane(Arc::make_mut(&mut self.panels[panel]), lane, point.iter().copied());
            self.occupied[panel] |= 1 << lane;
        }
        Ok(())
    }

    pub fn search<'tree>(
        &self,
        store: &Store,
        queries: &[Row],
        limit: f64,
        control: &Control,
    ) -> Result<Finds<'tree>> {
        let keep = |hits: Hits, band: &mut Band<f32>, found: &mut Vec<u32>| {
            let slot = |lane: usize| hits.first_slot + lane as u32;
            let is_within =
                |lane| self.gauge.norm().between(hits.row, store.row(slot(lane))) <= limit;
            found
                .extend(lanes(settle(hits.lanes, hits.distances, band.inner, is_within)).map(slot));
        };
        let (parts, mut finds) =
            (self.scan(queries, limit, &|_| Mask::MAX, keep, control)?, Finds::default());
        for query in 0..queries.len() {
            parts.iter().for_each(|part| finds.points.extend(&part[query]));
            finds.end_query();
        }
        Ok(finds)
    }

    /// From a few panels.
    pub fn estimate_hits(&self, store: &Store, queries: &[Row], limit: f64) -> usize {
        let step = self.panels.len().div_ceil(8).max(1);
        let panels = self.occupied.iter().enumerate().step_by(step);
        let rows = panels.flat_map(|(at, mask)| {
            lanes(*mask).map(move |lane| store.row((at * LANES + lane) as u32))
        });
        let hits = |row| {
            queries.iter().filter(|query| self.gauge.norm().between(**query, row) <= limit).count()
        };
        step * rows.map(hits).sum::<usize>()
    }

    pub fn nearest(
        &self,
        store: &Store,
        queries: &[Row],
        accepts: &(dyn Fn(u32) -> bool + Sync),
        control: &Control,
    ) -> Result<Vec<f64>> {
        let wanted = |panel: usize| {
            lanes_among(self.occupied[panel], |lane| accepts((panel * LANES + lane) as u32))
        };
        let keep = |hits: Hits, band: &mut Band<f32>, best: &mut Option<f64>| {
            for lane in lanes(hits.lanes) {
                if !(hits.distances[lane] > band.outer) && *best != Some(0.0) {
                    let other = store.row(hits.first_slot + lane as u32);
                    let reduced = self.gauge.norm().between(hits.row, other);
                    *band = self
                        .gauge
                        .band(*best.insert(reduced.min(best.unwrap_or(reduced))), hits.size);
                }
            }
        };
        let mut nearest = Vec::with_capacity(queries.len());
        for queries in queries.chunks(256) {
            let parts = self.scan(queries, f64::INFINITY, &wanted, keep, control)?;
            let least = |at| {
                parts
                    .iter()
                    .filter_map(|part: &Vec<Option<f64>>| part[at])
                    .fold(f64::INFINITY, f64::min)
            };
            nearest.extend((0..queries.len()).map(least));
        }
        Ok(nearest)
    }

    /// Threads share out the panels. For each share, returns what `keep` made of each query's hits
    /// among the `wanted` lanes. `keep` may narrow a query's band.
    fn scan<Kept: Clone + Default + Send>(
        &self,
        queries: &[Row],
        limit: f64,
        wanted: &(dyn Fn(usize) -> Mask + Sync),
        keep: impl Fn(Hits, &mut Band<f32>, &mut Kept) + Sync,
        control: &Control,
    ) -> Result<Vec<Vec<Kept>>> {
        let packet = |rows| {
            let (panel, sizes) = panel_of(&self.gauge, <[Row]>::iter(rows).copied().enumerate());
            Packet { rows, panel, sizes }
        };
        let packets: Vec<_> = queries.chunks(LANES).map(packet).collect();
        let cycles = self.panels.len() * queries.len().max(8) * self.gauge.width();
        let share = self.panels.len().div_ceil(2 * control.threads_for(cycles)).max(1);
        control.map(cycles, blocks(0..self.panels.len(), share), |panels| {
            let bands = |packet: &Packet| packet.sizes.map(|size| self.gauge.band(limit, size));
            let mut bands: Vec<_> = packets.iter().map(bands).collect();
            let (mut kept, mut readings) = (vec![Kept::default(); queries.len()], Readings::default());
            for panel in panels {
                if panel % 16 == 0 {
                    control.check()?;
                }
                let open = self.occupied[panel] & wanted(panel);
                let mut keep = |hits: Hits, band: &mut _| {
                    let query = hits.query;
                    keep(hits, band, &mut kept[query]);
                };
                if open != 0 {
                    with_simd!(simd => self.meet(simd, (panel, open), &packets, &mut bands, &mut readings, &mut keep));
                }
            }
            Ok(kept)
        })
    }

    #[simd]
    fn meet<S: Simd>(
        &self,
        simd: S,
        panel: (usize, Mask),
        packets: &[Packet],
        bands: &mut [[Band<f32>; LANES]],
        readings: &mut Readings<f32>,
        keep: &mut dyn FnMut(Hits, &mut Band<f32>),
    ) {
        let (panel, open) = panel;
        for (index, (packet, bands)) in packets.iter().zip(bands).enumerate() {
            let limits = bands.map(|band| band.outer);
            let probe = Probe {
                panel: &packet.panel,
                lanes: first_lanes(packet.rows.len()),
                limits: &limits,
            };
            probe.measure(simd, self.gauge.screen(), &self.panels[panel], readings);
            for lane in lanes(readings.points_with_hits(open)) {
                let hits = Hits {
                    query: index * LANES + lane,
                    row: packet.rows[lane],
                    size: packet.sizes[lane],
                    first_slot: (panel * LANES) as u32,
                    lanes: readings.hits[lane] & open,
                    distances: &readings.distances[lane],
                };
                keep(hits, &mut bands[lane]);
            }
        }
    }
}

/// A panel with rows in some lanes, and their sizes.
fn panel_of<'a>(
    gauge: &Gauge,
    rows: impl Iterator<Item = (usize, Row<'a>)>,
) -> (Vec<Axis<f32>>, [f32; LANES]) {
    let (mut panel, mut sizes) = (vec![Line([0.0; LANES]); gauge.width()], [0.0; LANES]);
    let mut point = vec![0.0; gauge.width()];
    for (lane, row) in rows {
        sizes[lane] = gauge.place(row, &mut point);
        set_lane(&mut panel, lane, point.iter().copied());
    }
    (panel, sizes)
}
