//! Keeps rows assigned to their nearest centre as centres move, without redoing most distances.
//!
//! Each row has an upper bound on the distance to its centre, and for each group of centres a
//! lower bound on the distance to the others. Moves loosen the bounds by the triangle inequality,
//! and only rows whose bounds cross are searched again. Labels equal those of a full search.
//!
//! Bounds are float32 in the centres' frame, and always rounded to the safe side.

mod drift;
mod grouped;
mod halves;
mod single;

use std::ops::Range;

pub use drift::Drift;
pub use halves::{Halves, Transfer};

use crate::base::{Control, Result};
use crate::distance::tile::LANES;
use crate::distance::{Centers, CoarseScreen, GroupScreen, LARGEST_GROUP, QUARTET, Rows};

/// The label of a row that has none yet.
pub const UNASSIGNED: u32 = u32::MAX;

const UP: f32 = 1.0 + 2.0 * f32::EPSILON;
const DOWN: f32 = 1.0 - 2.0 * f32::EPSILON;

/// Which centres share a lower bound.
#[derive(Clone, Copy, PartialEq)]
pub enum Grouping {
    All,
    /// Runs of this many consecutive centres.
    By(usize),
}

impl Grouping {
    /// Groups repay their upkeep where rows are long. They are as small as they can be while their
    /// bounds take no more than about a sixth of the space of float32 rows.
    pub fn best(centers: &Centers, has_coarse_rows: bool) -> Self {
        let (count, width) = (centers.len(), centers.points().width());
        let size = count.div_ceil(LANES * width.div_ceil(96)).next_multiple_of(QUARTET);
        let pays = has_coarse_rows && width >= 128 && count >= 32 && size <= LARGEST_GROUP;
        if pays { Self::By(size) } else { Self::All }
    }

    /// The lower bounds that a row keeps. Groups are padded to whole vectors.
    pub fn bounds_per_row(self, centers: usize) -> usize {
        match self {
            Self::All => 1,
            Self::By(size) => centers.div_ceil(size).next_multiple_of(LANES),
        }
    }

    fn of(self, center: usize) -> usize {
        match self {
            Self::All => 0,
            Self::By(size) => center / size,
        }
    }
}

/// A squared distance as a distance in the frame of the centres.
#[inline(always)]
fn in_frame(squared: f64, centers: &Centers) -> f32 {
    (squared.sqrt() * centers.frame().scale()) as f32
}

/// The labels and bounds of all rows.
pub struct Assignment {
    pub labels: Vec<u32>,
    upper: Vec<f32>,
    lower: Vec<f32>,
    groups: usize,
}

impl Assignment {
    pub fn new(rows: usize, centers: usize, grouping: Grouping) -> Self {
        let (labels, upper) = (vec![UNASSIGNED; rows], vec![f32::INFINITY; rows]);
        let groups = grouping.bounds_per_row(centers);
        Self { labels, upper, lower: vec![0.0; rows * groups], groups }
    }

    /// Cuts a range of rows into pieces of `size`, for threads to share.
    pub fn pieces(
        &mut self,
        rows: Range<usize>,
        size: usize,
    ) -> impl ExactSizeIterator<Item = Piece<'_>> {
        let lower = &mut self.lower[rows.start * self.groups..rows.end * self.groups];
        let bounds =
            self.upper[rows.clone()].chunks_mut(size).zip(lower.chunks_mut(size * self.groups));
        let labels = self.labels[rows.clone()].chunks_mut(size);
        (rows.step_by(size).zip(labels).zip(bounds))
            .map(|((first, labels), (upper, lower))| Piece { first, labels, upper, lower })
    }
}

/// The labels and bounds of consecutive rows, from `first` on.
pub struct Piece<'a> {
    pub first: usize,
    pub labels: &'a mut [u32],
    upper: &'a mut [f32],
    lower: &'a mut [f32],
}

/// A row that changed its label.
#[derive(Clone, Copy)]
pub struct Move {
    pub row: usize,
    pub from: u32,
    pub to: u32,
}

/// What an update works with.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    pub rows: &'a Rows<'a>,
    pub centers: &'a Centers,
    /// The same rows and centres in 16 bits. Groups need it.
    pub coarse: Option<&'a CoarseScreen<'a>>,
    pub drift: &'a Drift,
    pub control: &'a Control<'a>,
}

impl Piece<'_> {
    /// Brings labels and bounds up to date. Rows without a label must come first. `on_moves` sees
    /// the changes a block at a time, while those rows are still in cache.
    pub fn update(&mut self, context: Context, on_moves: &mut dyn FnMut(&[Move])) -> Result<()> {
        match (context.drift.grouping, context.coarse) {
            (Grouping::By(size), Some(coarse)) => {
                grouped::update(self, context, GroupScreen::new(coarse, size), on_moves)
            }
            _ => single::update(self, context, on_moves),
        }
    }
}
