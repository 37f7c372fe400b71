//! Greedy k-means++ (Arthur and Vassilvitskii, 2007).
//!
//! Candidates are drawn in proportion to weight times squared distance from the centres so far,
//! and the one that lowers the cost most is kept; the first drawn wins a tie. Reading the rows costs
//! more than judging a candidate, so each pass over the rows keeps up to three of sixteen, and
//! corrects the others' gains after each. That is about as greedy as the usual `2 + ln k`
//! candidates for each centre. Time is O(n k d).

use fearless_simd::{f32x16, prelude::*, u32x16};
use fearless_simd_macros::simd;

use crate::base::simd::with_simd;
use crate::base::{Control, Masses, Random, Result};
use crate::distance::tile::{CONSECUTIVE, LANES, Line, lanes_of};
use crate::distance::{Frame, RowPanel, Rows, blocks};

/// A draw picks a cell of this many rows, then a row in it.
const CELL: usize = 32;
/// The cost of every row before the first centre: beyond any distance in a frame.
const FAR: f32 = (1u128 << 110) as f32;
/// Rows keep their panels from pass to pass if they have up to this many coordinates: each, or in all.
const SHORT: usize = 4;
const FEW: usize = 1 << 21;
/// Rows of at least this many keep their squares, from judging the candidates to keeping some.
const LONG: usize = 32;

/// How much each candidate would lower the cost.
type Gains = [f64; LANES];

/// The memory that seeding takes for each row of this width.
pub fn bytes_per_row(width: usize) -> usize {
    match width {
        ..=SHORT => 6 + 4 * width,
        LONG.. => 6 + 4 * LANES,
        _ => 6,
    }
}

/// Up to `count` rows: fewer if all others coincide with those.
pub fn plus_plus(
    rows: &Rows,
    count: usize,
    random: &mut Random,
    control: &Control,
) -> Result<Vec<usize>> {
    let kept_per_pass = (LANES as f64 / (2.0 + (count as f64).ln())).ceil().min(3.0) as usize;
    let mut field = Field::new(rows);
    let mut chosen = Vec::with_capacity(count);
    while let Some(candidates) = field.draw(random, control)? {
        // The first centre is a plain draw, and no other can be drawn without it.
        let (mut gains, quota) = match chosen.len() {
            0 => ([0.0; LANES], 1),
            _ => (field.sweep(&candidates, Aim::Judge, control)?, kept_per_pass),
        };
        for left in (0..quota).rev() {
            // A candidate that a kept one has come close to would hardly be drawn again.
            let is_fresh =
                |&lane: &usize| field.costs[candidates.rows[lane]] > 0.5 * candidates.costs[lane];
            let fresh = (0..LANES).rev().filter(is_fresh);
            let Some(best) = fresh.max_by(|&a, &b| gains[a].total_cmp(&gains[b])) else {
                break;
            };
            chosen.push(candidates.rows[best]);
            control.advance("seeds", 1);
            if chosen.len() == count {
                return Ok(chosen);
            }
            let aim = if left > 0 { Aim::Keep(best) } else { Aim::KeepLast(best) };
            let lost = field.sweep(&candidates, aim, control)?;
            gains = std::array::from_fn(|lane| gains[lane] - lost[lane]);
        }
    }
    Ok(chosen)
}

/// What a pass over the rows does, and returns.
#[derive(Clone, Copy, PartialEq)]
enum Aim {
    /// The gains of the candidates.
    Judge,
    /// Makes the one in a lane a centre: how much of their gains that takes.
    Keep(usize),
    /// The same, where nobody reads the result.
    KeepLast(usize),
}

struct Candidates {
    rows: [usize; LANES],
    /// Their own costs when they were drawn.
    costs: [f32; LANES],
    panel: RowPanel,
}

/// How far every row is from the centres so far.
struct Field<'a> {
    rows: WeightedRows<'a>,
    /// Squared distances to the nearest centre, in frame units.
    costs: Vec<f32>,
    /// For each row, a bit for each candidate that is nearer than that.
    nearer: Vec<u16>,
    /// For each task.
    stores: Vec<Store>,
}

/// What a task keeps of its rows, a panel after another.
#[derive(Clone, Default)]
struct Store {
    /// If they are short or few: their panels, which cost as much to arrange as to measure.
    panels: Vec<Line>,
    /// If they are long: their squares to the candidates.
    squares: Vec<Line>,
}

struct WeightedRows<'a> {
    rows: &'a Rows<'a>,
    frame: Frame,
    /// Brings weights into the range of float32.
    weight_scale: f64,
}

impl WeightedRows<'_> {
    #[inline(always)]
    fn weight(&self, row: usize) -> f64 {
        self.rows.weight(row) * self.weight_scale
    }
}

impl<'a> Field<'a> {
    fn new(rows: &'a Rows<'a>) -> Self {
        let weights = (0..rows.len()).map(|row| rows.weight(row));
        let weight_scale = weights.fold(f64::MIN_POSITIVE, f64::max).recip();
        Self {
            rows: WeightedRows { rows, frame: Frame::amid(rows, rows.magnitude()), weight_scale },
            costs: vec![FAR; rows.len()],
            nearer: vec![u16::MAX; rows.len()],
            stores: Vec::new(),
        }
    }

    /// `None` once every row with weight lies on a centre.
    fn draw(&self, random: &mut Random, control: &Control) -> Result<Option<Candidates>> {
        let (count, WeightedRows { rows, frame, .. }) = (self.costs.len(), &self.rows);
        let mass = |row: usize| self.rows.weight(row) * f64::from(self.costs[row]);
        let cells = control.map(2 * count, blocks(0..count, CELL << 8), |task| {
            Ok(blocks(task, CELL).map(|cell| cell.map(mass).sum()).collect::<Vec<f64>>())
        })?;
        let cells: Masses = cells.into_iter().flatten().collect();

        let panel = RowPanel::new(rows.width());
        let mut drawn = Candidates { rows: [0; LANES], costs: [0.0; LANES], panel };
        let mut point = vec![0.0; rows.width()];
        for lane in 0..LANES {
            let Some(first) = random.pick(&cells).map(|cell| cell * CELL) else {
                return Ok(None);
            };
            let cell = (first..count.min(first + CELL)).map(mass).collect();
            let row = first + random.pick(&cell).unwrap_or(0);
            (drawn.rows[lane], drawn.costs[lane]) = (row, self.costs[row]);
            with_simd!(simd => frame.project(simd, rows.row(row), &mut point));
            drawn.panel.set_lane(lane, &point);
        }
        Ok(Some(drawn))
    }

    fn sweep(&mut self, candidates: &Candidates, aim: Aim, control: &Control) -> Result<Gains> {
        let (rows, count, width) = (&self.rows, self.costs.len(), self.rows.frame.width());
        let size = LANES * (4096 / (width + 12)).max(4);
        let is_first = self.stores.is_empty();
        self.stores.resize(count.div_ceil(size), Store::default());
        let pieces =
            self.costs.chunks_mut(size).zip(self.nearer.chunks_mut(size)).zip(&mut self.stores);
        let cycles = count * (2 * width + 16) / if aim == Aim::Judge || is_first { 1 } else { 4 };
        let keeps_panels = width <= SHORT || count * width <= FEW;
        let is_quick_to_scan = is_first || keeps_panels || width >= LONG;
        let parts =
            control.map(cycles, pieces.enumerate(), |(task, ((costs, nearer), store))| {
                let (first, panel) = (task * size, RowPanel::new(width));
                let panels =
                    Panels { rows, first, panel, kept: keeps_panels.then_some(&mut store.panels) };
                let mut sweep =
                    Sweep { panels, candidates, costs, nearer, squares: &mut store.squares };
                Ok(with_simd!(simd => match aim {
                    Aim::Judge => sweep.judge(simd),
                    Aim::KeepLast(lane) if is_quick_to_scan => sweep.lower_all(simd, lane),
                    Aim::Keep(lane) | Aim::KeepLast(lane) => sweep.lower_nearer(simd, lane),
                }))
            })?;
        Ok(std::array::from_fn(|lane| parts.iter().map(|gains| gains[lane]).sum()))
    }
}

/// The rows of one task, from `first` on, sixteen at a time.
struct Panels<'a> {
    rows: &'a WeightedRows<'a>,
    first: usize,
    panel: RowPanel,
    kept: Option<&'a mut Vec<Line>>,
}

impl Panels<'_> {
    #[inline(always)]
    fn of<S: Simd>(&mut self, simd: S, offsets: &[u32]) -> &[Line] {
        self.panel.load(simd, &self.rows.frame, self.rows.rows, self.first, offsets);
        self.panel.lines()
    }

    /// The panel at an `index`, which has `len` rows. The first pass must ask for all in order.
    #[inline(always)]
    fn at<S: Simd>(&mut self, simd: S, index: usize, len: usize) -> &[Line] {
        let WeightedRows { rows, frame, .. } = self.rows;
        if self.kept.as_ref().is_none_or(|kept| kept.len() == index * frame.width()) {
            self.panel.load(simd, frame, rows, self.first + index * LANES, &CONSECUTIVE[..len]);
            self.kept.iter_mut().for_each(|kept| kept.extend_from_slice(self.panel.lines()));
        }
        self.kept
            .as_ref()
            .map_or(self.panel.lines(), |kept| &kept[index * frame.width()..][..frame.width()])
    }
}

/// One task of [`Field::sweep`].
struct Sweep<'a> {
    panels: Panels<'a>,
    candidates: &'a Candidates,
    costs: &'a mut [f32],
    nearer: &'a mut [u16],
    squares: &'a mut Vec<Line>,
}

impl Sweep<'_> {
    #[simd]
    fn judge<S: Simd>(&mut self, simd: S) -> Gains {
        let [mut gains, mut squares] = [[f32x16::splat(simd, 0.0); LANES]; 2];
        let keeps_squares = self.panels.rows.frame.width() >= LONG;
        self.squares.clear();
        self.squares.reserve_exact(if keeps_squares {
            self.costs.len().next_multiple_of(LANES)
        } else {
            0
        });
        for (index, own) in blocks(0..self.costs.len(), LANES).enumerate() {
            let lines = self.panels.at(simd, index, own.len());
            self.candidates.panel.squares_to(simd, lines, LANES, &mut squares);
            if keeps_squares {
                self.squares.extend(squares.iter().map(|line| Line(line.to_array())));
            }
            let offsets = u32x16::load_array(simd, CONSECUTIVE) + own.start as u32;
            self.consume(simd, (&squares, None), &offsets.as_array()[..own.len()], &mut gains);
        }
        total(gains)
    }

    /// Lowers the costs of the rows that the candidate in a lane is nearer to.
    #[simd]
    fn lower_nearer<S: Simd>(&mut self, simd: S, lane: usize) -> Gains {
        let mut offsets = Vec::with_capacity(self.costs.len());
        for (index, nearer) in self.nearer.chunks(LANES).enumerate() {
            let bits =
                nearer.iter().rev().fold(0, |bits, row| bits << 1 | u64::from(row >> lane & 1));
            offsets.extend(lanes_of(bits).map(|lane| (index * LANES + lane) as u32));
        }
        let [mut gains, mut squares] = [[f32x16::splat(simd, 0.0); LANES]; 2];
        for offsets in offsets.chunks(LANES) {
            if self.squares.is_empty() {
                self.candidates.panel.squares_to(
                    simd,
                    self.panels.of(simd, offsets),
                    LANES,
                    &mut squares,
                );
            } else {
                self.recall(offsets, &mut squares);
            }
            self.consume(simd, (&squares, Some(lane)), offsets, &mut gains);
        }
        total(gains)
    }

    /// The same by looking at every row, but at no other candidate.
    #[simd]
    fn lower_all<S: Simd>(&mut self, simd: S, lane: usize) -> Gains {
        if let Some(kept) = self.panels.kept.as_mut().filter(|kept| kept.is_empty()) {
            kept.reserve_exact(self.costs.len().div_ceil(LANES) * self.panels.rows.frame.width());
        }
        for (index, costs) in self.costs.chunks_mut(LANES).enumerate() {
            let squares = match self.squares.get(index * LANES + lane) {
                Some(known) => f32x16::load_array_ref(simd, &known.0),
                None => self.candidates.panel.square_to(
                    simd,
                    self.panels.at(simd, index, costs.len()),
                    lane,
                ),
            };
            match <&mut [f32; LANES]>::try_from(&mut *costs) {
                Ok(whole) => *whole = *squares.min(f32x16::load_array_ref(simd, whole)),
                Err(_) => costs
                    .iter_mut()
                    .zip(*squares)
                    .for_each(|(cost, square)| *cost = square.min(*cost)),
            }
        }
        Gains::default()
    }

    #[inline(always)]
    fn recall<S: Simd>(&self, offsets: &[u32], squares: &mut [f32x16<S>; LANES]) {
        for (lane, &at) in offsets.iter().enumerate() {
            let known = &self.squares[at as usize / LANES * LANES..][..LANES];
            for (squares, known) in squares.iter_mut().zip(known) {
                squares[lane] = known.0[at as usize % LANES];
            }
        }
    }

    #[inline(always)]
    fn consume<S: Simd>(
        &mut self,
        simd: S,
        (squares, kept): (&[f32x16<S>; LANES], Option<usize>),
        offsets: &[u32],
        gains: &mut [f32x16<S>; LANES],
    ) {
        let (mut costs, mut weights) = (f32x16::splat(simd, 0.0), f32x16::splat(simd, 0.0));
        let (start, is_run) = (offsets[0] as usize, kept.is_none() && offsets.len() == LANES);
        if is_run && self.panels.rows.rows.is_unweighted() {
            costs = f32x16::from_slice(simd, &self.costs[start..][..LANES]);
            weights += 1.0;
        } else {
            for (lane, &at) in offsets.iter().enumerate() {
                costs[lane] = self.costs[at as usize];
                weights[lane] = self.panels.rows.weight(self.panels.first + at as usize) as f32;
            }
        }
        let floor = kept.map_or(f32x16::splat(simd, 0.0), |lane| squares[lane].min(costs));
        let mut nearer = u32x16::splat(simd, 0);
        for (lane, (squares, gains)) in squares.iter().zip(gains).enumerate() {
            *gains = (costs - squares.max(floor)).max(0.0).mul_add(weights, *gains);
            nearer |= squares.simd_lt(costs).to_vector().bitcast::<u32x16<S>>() & (1 << lane);
        }
        if is_run {
            return self.nearer[start..][..LANES].copy_from_slice(&nearer.map(|bits| bits as u16));
        }
        for (lane, &at) in offsets.iter().enumerate() {
            match kept {
                None => self.nearer[at as usize] = nearer[lane] as u16,
                Some(_) => self.costs[at as usize] = floor[lane],
            }
        }
    }
}

#[inline(always)]
fn total<S: Simd>(gains: [f32x16<S>; LANES]) -> Gains {
    gains.map(|lanes| lanes.to_array().into_iter().map(f64::from).sum())
}
