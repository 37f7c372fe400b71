//! Shares the rows of a stream among components.
//!
//! Threads split the rows to find the shares, and then the components, so each component sees its
//! rows in order whatever their number.

use std::ops::Range;

use super::Gaussians;
use super::component::Component;
use super::members::Members;
use crate::base::simd::with_simd;
use crate::base::{Control, Points, Result};
use crate::distance::{Batch, OCTET, RowPanel, Rows, Sheet, blocks};
use crate::mixture::Blend;
use crate::mixture::desk::Desk;
use crate::stream::{Predictor, Scratch, Tally};

/// A stream leaves out shares below this part of a row's largest. That costs a component under a
/// hundredth of its variance where it overlaps another, and spares most of the updates.
const MINOR: f64 = 1e-3;
const MOST_SHARES_AT_ONCE: usize = 1 << 19;

/// What some consecutive rows hold for each component.
struct Portion {
    members: Vec<Members>,
    /// Each one's first row that is far out in its tail.
    strangers: Vec<Option<u32>>,
    /// The end of the first block in which many rows are.
    upset: Option<usize>,
}

/// Adds rows as `mixture` shares them, and writes their `labels` under it.
///
/// If it `may_stop`, it does so after a block that is mostly from somewhere new, so that the new
/// group gets its own component before it has blurred another. Returns the end of what it added.
pub fn add_rows(
    components: &mut [Component],
    mixture: &Gaussians,
    (rows, range): (&Rows, Range<usize>),
    (labels, may_stop): (&mut [i32], bool),
    control: &Control,
) -> Result<usize> {
    let (count, width, capacity) = (components.len(), rows.width(), Sheet::capacity(rows.width()));
    let size = capacity * (1 + 200_000 / mixture.cycles(capacity)).max(count / 8).min(16);
    let most = (MOST_SHARES_AT_ONCE / count.max(width / 2)).max(8 * size);
    for mut round in blocks(range.clone(), most) {
        let tasks = blocks(round.clone(), size).zip(labels[round.clone()].chunks_mut(size));
        let portions = control.map(mixture.cycles(round.len()), tasks, |(task, labels)| {
            Portion::of(mixture, (rows, task), round.start, labels, control)
        })?;
        let upset = portions.iter().find_map(|portion| portion.upset).filter(|_| may_stop);
        round.end = upset.unwrap_or(round.end);
        let copy = stretched(rows, round.clone(), &components[0].stretch);
        let copy = copy.as_ref().map(|points| Rows::of_points(points, None));
        let summarised = copy.as_ref().map_or((rows, round.start), |copy| (copy, 0));
        let cycles = round.len() * (100 + 4 * width + mixture.covariance.size(width) / 16);
        let size = count.div_ceil(4 * control.threads_for(cycles) - 3);
        control.map(cycles, components.chunks_mut(size).enumerate(), |(task, components)| {
            let mut feeder = Feeder::new(rows, summarised, round.clone(), control);
            let mut labelled = (task * size..).zip(components);
            labelled.try_for_each(|(label, component)| feeder.feed(component, &portions, label))
        })?;
        if upset.is_some() {
            return Ok(round.end);
        }
    }
    Ok(range.end)
}

/// A copy of some rows, unless no axis is stretched.
fn stretched(rows: &Rows, range: Range<usize>, stretch: &[f64]) -> Option<Points> {
    stretch.iter().any(|factor| *factor != 1.0).then(|| {
        let mut points = Points::from(rows.matrix().slice(range));
        for point in points.values_mut().chunks_exact_mut(stretch.len()) {
            point.iter_mut().zip(stretch).for_each(|(value, factor)| *value *= factor);
        }
        points
    })
}

impl Portion {
    /// Offsets count from the row `first`.
    fn of(
        mixture: &Gaussians,
        (rows, task): (&Rows, Range<usize>),
        first: usize,
        labels: &mut [i32],
        control: &Control,
    ) -> Result<Self> {
        let count = mixture.count();
        let (mut members, mut strangers, mut upset) =
            (vec![Members::default(); count], vec![None; count], None);
        // About one row of a Gaussian in a million costs this much more than its mean does.
        let half = 0.5 * rows.width() as f64;
        let far = half + 5.0 * half.sqrt() + 8.0;
        Desk::new(rows.width()).work_through(rows, task.clone(), control, |desk, block| {
            let labels = &mut labels[block.start - task.start..block.end - task.start];
            mixture.measure(desk);
            desk.label(labels);
            let mut strange = 0;
            for ((costs, labels), start) in
                desk.table.panels().zip(labels.chunks(OCTET)).zip(block.clone().step_by(OCTET))
            {
                for (lane, label) in labels.iter().map(|&label| label as usize).enumerate() {
                    if costs[label].0[lane] > mixture.least_cost(label) + far
                        && rows.weight(start + lane) > 0.0
                    {
                        strangers[label].get_or_insert((start + lane - first) as u32);
                        strange += 1;
                    }
                }
            }
            upset = upset.or((4 * strange > block.len()).then_some(block.end));
            Gaussians::share_above(desk, MINOR);
            with_simd!(simd => for (label, members) in members.iter_mut().enumerate() {
                members.extend(simd, desk.weights_in(simd, label), (block.start - first) as u32);
            });
        })?;
        Ok(Self { members, strangers, upset })
    }
}

/// Adds the rows of one round to components.
struct Feeder<'a> {
    rows: &'a Rows<'a>,
    /// The same as summaries take them, and the first of the round there.
    summarised: (&'a Rows<'a>, usize),
    round: Range<usize>,
    control: &'a Control<'a>,
    sheet: Sheet,
    scratch: Scratch,
    panel: Option<RowPanel>,
    /// The offsets of all rows of a sheet.
    in_order: Vec<u32>,
}

impl<'a> Feeder<'a> {
    fn new(
        rows: &'a Rows<'a>,
        summarised: (&'a Rows<'a>, usize),
        round: Range<usize>,
        control: &'a Control<'a>,
    ) -> Self {
        let (sheet, scratch) = (Sheet::new(rows.width()), Scratch::default());
        let panel = (round.len() > 1).then(|| RowPanel::new(rows.width()));
        let in_order = (0..Sheet::capacity(rows.width()).min(round.len()) as u32).collect();
        Self { rows, summarised, round, control, sheet, scratch, panel, in_order }
    }

    fn feed(
        &mut self,
        component: &mut Component,
        portions: &[Portion],
        label: usize,
    ) -> Result<()> {
        let (first, len) = (self.round.start, self.round.len() as u32);
        let batches = portions.iter().map(|portion| {
            let (offsets, weights) = portion.members[label].lists();
            Batch { first, offsets, weights }
                .slice(0..offsets.partition_point(|&offset| offset < len))
        });
        let mut count = 0;
        for (batch, portion) in
            batches.clone().zip(portions).filter(|(batch, _)| !batch.offsets.is_empty())
        {
            self.control.check()?;
            let (cluster, (rows, first)) = (&mut component.cluster, self.summarised);
            let batch = Batch { first, ..batch };
            // In many dimensions the summary would take long to notice a new group by itself.
            let usual = batch
                .offsets
                .partition_point(|&offset| offset < portion.strangers[label].unwrap_or(len));
            with_simd!(simd => cluster.add(simd, rows, batch.slice(0..usual), self.panel.as_mut()));
            if usual < batch.offsets.len() {
                cluster.expect_new_part();
                let rest = batch.slice(usual..batch.offsets.len());
                with_simd!(simd => cluster.add(simd, rows, rest, self.panel.as_mut()));
            }
            count += batch.offsets.len();
        }
        // The summary knows the new mean, so nothing cancels that the old rows do not bring back.
        let (mean, moments) = (component.cluster.total().mean, &component.moments);
        let tally = (count > 1)
            .then(|| Tally::about(&component.unstretched(mean), moments.scatter.is_diagonal()));
        let moments = &mut component.moments;
        if count == 1 {
            for (row, weight) in batches.flat_map(Batch::iter) {
                moments.add_point(weight, &self.rows.gather([row])[0]);
            }
        } else if let Some(mut tally) = tally {
            let size = self.in_order.len();
            for (offsets, weights) in
                batches.flat_map(|it| it.offsets.chunks(size).zip(it.weights.chunks(size)))
            {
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
