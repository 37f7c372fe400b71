//! The index of points that come and go, for searches at one fixed distance.
//!
//! Points have slots in a [`Store`]. Short rows are kept in a k-d tree, and long ones on a shelf
//! that is scanned in tiles. A clone of either shares all that does not change afterwards.
//!
//! The tree knows *crowds*: nodes of enough mass whose points are all within the distance of each
//! other. A search can report a crowd without listing it, so its cost does not grow with density.

mod crowd;
mod finds;
mod growth;
mod huddle;
mod memo;
mod ruler;
mod shelf;
mod store;
mod tree;
mod walk;

pub use crowd::Crowd;
pub use finds::Near;
use growth::Grower;
pub use growth::{Cover, Crowding};
pub use huddle::Huddle;
pub use memo::Memo;
use ruler::{Point, Ruler};
use shelf::Shelf;
pub use store::Store;
use tree::Tree;
use walk::Walker;

use crate::base::{Control, Result};
use crate::distance::{NARROW, Row};

#[derive(Clone, Debug)]
pub struct Dynamic {
    crowding: Crowding,
    form: Form,
}

#[derive(Clone, Debug)]
enum Form {
    Tree(Walker),
    Shelf(Shelf),
}

/// What the index asks of its points.
#[derive(Clone, Copy)]
pub struct Weighed<'a> {
    pub store: &'a Store,
    pub mass_of: &'a dyn Fn(u32) -> u64,
    /// Whether [`Dynamic::nearest`] may want a point. It skips the nodes that have none.
    pub is_sought: &'a dyn Fn(u32) -> bool,
}

impl Dynamic {
    pub fn new(
        points: Weighed,
        slots: &[u32],
        crowding: Crowding,
        control: &Control,
    ) -> Result<Self> {
        let store = points.store;
        let form = if store.kind().width() <= NARROW {
            let mut tree = Tree::new(store.kind().width());
            Grower::new(&mut tree, points, crowding, control).plant(slots)?;
            Form::Tree(Walker { tree, ruler: Ruler::new(crowding.norm, crowding.limit) })
        } else {
            Form::Shelf(Shelf::new(store, slots.iter().copied(), control)?)
        };
        Ok(Self { crowding, form })
    }

    /// Roughly the cycles that one search takes.
    pub fn cycles_per_search(width: usize, count: usize) -> usize {
        if width <= NARROW {
            (200 << width).min(count * width / 2 + 800)
        } else {
            count * width / 8 + 2000
        }
    }

    /// Whether every search reads every point.
    pub fn scans(&self) -> bool {
        matches!(self.form, Form::Shelf(_))
    }

    /// Removes points and adds others. The store must have the rows of both. Returns the points
    /// that may have come under a crowd or out from one.
    pub fn update(
        &mut self,
        points: Weighed,
        removed: &[u32],
        added: &[u32],
        control: &Control,
    ) -> Result<Vec<(u32, Cover)>> {
        match &mut self.form {
            Form::Tree(walker) => {
                Grower::new(&mut walker.tree, points, self.crowding, control).update(removed, added)
            }
            Form::Shelf(shelf) => {
                shelf.update(points.store, removed, added, control).map(|()| Vec::new())
            }
        }
    }

    /// Calls `visit`, in order, with the position of each query and what is near it. That includes
    /// the query's own point, if it is in the index. Unless `stops_at_crowds`, there are no crowds.
    pub fn search<'a>(
        &'a self,
        store: &Store,
        queries: &[Row],
        stops_at_crowds: bool,
        control: &Control,
        mut visit: impl FnMut(usize, Near<'_, 'a>),
    ) -> Result<()> {
        // What a batch finds is held at once, and in a dense place that is much.
        let size = if self.scans() { 256 } else { 1024 };
        for (batch, queries) in queries.chunks(size).enumerate() {
            let parts = match &self.form {
                Form::Tree(walker) => walker.search(queries, stops_at_crowds, control)?,
                Form::Shelf(shelf) => {
                    vec![shelf.search(store, queries, self.crowding.limit, control)?]
                }
            };
            for (at, near) in parts.iter().flat_map(|part| part.iter()).enumerate() {
                visit(batch * size + at, near);
            }
        }
        Ok(())
    }

    /// About how much a search for all these queries would list. A crowd counts as a few points.
    pub fn listed_near(&self, store: &Store, queries: &[Row], control: &Control) -> Result<usize> {
        if let Form::Shelf(shelf) = &self.form {
            return Ok(shelf.estimate_hits(store, queries, self.crowding.limit));
        }
        let mut listed = 0;
        self.search(store, queries, true, control, |_, near| {
            listed += near.points.len() + 4 * near.crowds.len()
        })?;
        Ok(listed)
    }

    /// Says that some points of the index have become sought.
    pub fn mark(&mut self, store: &Store, slots: impl Iterator<Item = u32>) {
        if let Form::Tree(walker) = &mut self.form {
            slots.for_each(|slot| walker.tree.mark(&Point::of(store.row(slot)), slot));
        }
    }

    /// The reduced distance from each query to the nearest point that `accepts` picks, which must all
    /// be sought.
    pub fn nearest(
        &self,
        store: &Store,
        queries: &[Row],
        accepts: &(dyn Fn(u32) -> bool + Sync),
        control: &Control,
    ) -> Result<Vec<f64>> {
        match &self.form {
            Form::Tree(walker) => walker.nearest(queries, accepts, control),
            Form::Shelf(shelf) => shelf.nearest(store, queries, accepts, control),
        }
    }

    /// The crowd that a point of the index is in.
    pub fn crowd_of(&self, store: &Store, slot: u32) -> Option<Crowd<'_>> {
        let Form::Tree(walker) = &self.form else {
            return None;
        };
        walker.tree.crowd_of(&Point::of(store.row(slot)), slot).map(|id| Crowd::new(walker, id))
    }
}
