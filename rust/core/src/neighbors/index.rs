//! An index of points that do not change. Every algorithm gives the same answers.

use super::collectors::Collector;
use super::layout::{self, Cut};
use super::pairs::{Geometry, Meetings};
use super::search::Search;
use super::tree::{Bound, Tree};
use super::{PairVisitor, Shape};
use crate::base::simd::with_simd;
use crate::base::{Control, Error, Result, ensure_memory, require};
use crate::distance::lanes::Lane;
use crate::distance::tile::LANES;
use crate::distance::{Cloud, Gauge, NARROW};

/// This leaves room in 32 bits for the padding of leaves, and for a few flags beside an index.
const MOST_POINTS: usize = 1 << 28;

pub fn check_size(count: usize) -> Result<()> {
    require!(count <= MOST_POINTS, "{count} rows are more than the {MOST_POINTS} supported");
    Ok(())
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Algorithm {
    #[default]
    Auto,
    BallTree,
    KdTree,
    Grid,
    Brute,
}

impl Algorithm {
    pub fn named(name: &str) -> Result<Self> {
        match name {
            "auto" => Ok(Self::Auto),
            "ball_tree" => Ok(Self::BallTree),
            "kd_tree" => Ok(Self::KdTree),
            "grid" => Ok(Self::Grid),
            "brute" => Ok(Self::Brute),
            _ => Err(Error::Invalid(format!("unknown algorithm {name:?}"))),
        }
    }

    fn plan(self, count: usize, width: usize) -> (Cut, Bound) {
        match self {
            Self::Auto if count <= 4 * LANES => (Cut::Anywhere, Bound::None),
            Self::Auto | Self::Grid if width <= 3 => (Cut::Cells, Bound::Box),
            Self::Auto | Self::BallTree if width > NARROW => (Cut::Direction, Bound::Ball),
            // In few dimensions a ball is mostly empty space, and a box rules out more.
            Self::Auto | Self::Grid | Self::KdTree | Self::BallTree => (Cut::Axis, Bound::Box),
            Self::Brute => (Cut::Anywhere, Bound::None),
        }
    }
}

/// It holds no rows, so every search takes the cloud that it was built from.
pub struct Index {
    shape: Shape,
    lanes: Lanes,
    cut: Cut,
}

/// Work that goes through the tree of an index in its own way, whatever the lanes hold.
pub trait TreeJob {
    type Output;

    fn run<T: Lane>(self, tree: &Tree<T>, shape: &Shape) -> Self::Output;
}

/// Runs a packet of queries.
type Searcher<'a, C> = dyn FnMut(&[u32], &mut [C]) -> Result<()> + 'a;

enum Lanes {
    Narrow(Tree<f64>),
    Wide(Tree<f32>),
}

impl Index {
    /// Indexes the points of a cloud that `includes` picks.
    pub fn new(
        cloud: &Cloud,
        includes: impl Fn(usize) -> bool,
        algorithm: Algorithm,
        control: &Control,
    ) -> Result<Self> {
        let (count, width) = (cloud.len(), cloud.width());
        check_size(count)?;
        let bytes = count as f64 * (10 * width + 32) as f64;
        ensure_memory(bytes, "an index of these rows", "use fewer rows")?;
        let (cut, bound) = algorithm.plan(count, width);
        let shape = Shape::new(layout::leaves(cloud, includes, cut, control)?);
        let norm = cloud.metric().norm();
        let gauge = Gauge::new(norm, width, cloud.magnitude(), count, |point| cloud.row(point));
        let lanes = match gauge.is_narrow() {
            true => Lanes::Narrow(Tree::new(cloud, &shape, gauge, bound, control)?),
            false => Lanes::Wide(Tree::new(cloud, &shape, gauge, bound, control)?),
        };
        Ok(Self { shape, lanes, cut })
    }

    pub fn shape(&self) -> &Shape {
        &self.shape
    }

    pub fn with_tree<Job: TreeJob>(&self, job: Job) -> Job::Output {
        match &self.lanes {
            Lanes::Narrow(tree) => job.run(tree, &self.shape),
            Lanes::Wide(tree) => job.run(tree, &self.shape),
        }
    }

    /// The tree, if the sums of its lanes are the reduced distances themselves.
    pub(super) fn exact_tree(&self) -> Option<&Tree<f64>> {
        if let Lanes::Narrow(tree) = &self.lanes {
            Some(tree).filter(|it| it.gauge.is_exact())
        } else {
            None
        }
    }

    /// The highest nodes whose boxes show all their points to be within a reduced `limit` of each other.
    pub fn tight_nodes(&self, limit: f64) -> Vec<usize> {
        let Some(tree) = self.exact_tree() else { return Vec::new() };
        let (mut tight, mut waiting) = (Vec::new(), Vec::from_iter(self.shape.root()));
        while let Some(node) = waiting.pop() {
            let (low, high) = tree.corners(node);
            // Rounding never makes a smaller difference the larger.
            if tree.gauge.norm().of(high.iter().zip(low).map(|(high, low)| high - low)) <= limit {
                tight.push(node);
            } else {
                waiting.extend(self.shape.children(node).into_iter().flatten());
            }
        }
        tight
    }

    /// Roughly the most cycles that one query takes.
    pub fn cycles_per_query(&self, width: usize) -> usize {
        self.shape.leaves.len().min(4 << width.min(24)) * (width + 16) + 500
    }

    /// Shows `visitor` every two leaves that have points within the reduced `limit`, once, and
    /// every leaf with itself. Leaves close in the tree tend to come first.
    pub fn pairs<V: PairVisitor>(
        &self,
        cloud: &Cloud,
        limit: f64,
        visitor: &V,
        control: &Control,
    ) -> Result<Vec<V::Notes>> {
        let geometry: &dyn Geometry = match &self.lanes {
            Lanes::Narrow(tree) => tree,
            Lanes::Wide(tree) => tree,
        };
        let cycles = cloud.len() * self.cycles_per_query(cloud.width()) / 8;
        let prunes = geometry.prunes(&self.shape, limit);
        Meetings { shape: &self.shape, geometry, cloud, limit, prunes, control }
            .visit(visitor, cycles)
    }

    /// Runs the queries that have a direction, in packets of near ones. Each task makes sixteen
    /// collectors, readies one for each query with `start`, and empties it with `finish`.
    pub(super) fn search<C: Collector, Notes: Default + Send>(
        &self,
        (cloud, queries, control): (&Cloud, &Cloud, &Control),
        new: impl Fn() -> C + Sync,
        start: impl Fn(usize, &mut C) + Sync,
        finish: impl Fn(usize, &mut C, &mut Notes) -> Result<()> + Sync,
    ) -> Result<Vec<Notes>> {
        let (count, width) = (queries.len(), queries.width());
        check_size(count)?;
        let cut = if self.cut == Cut::Axis && width <= 3 { Cut::Cells } else { self.cut };
        let has_direction = |query| !queries.row(query).has_no_direction();
        let packets = layout::leaves(queries, has_direction, cut, control)?;
        let cycles = self.cycles_per_query(width);
        control.map(
            count * cycles,
            packets.chunks((1 + 20_000 / cycles).max(packets.len() / 64)),
            |packets| {
                let mut collectors: Vec<_> = (0..LANES.min(count)).map(|_| new()).collect();
                let mut notes = Notes::default();
                let mut run = |search: &mut Searcher<C>| {
                    packets.iter().map(layout::Leaf::points).try_for_each(|points| {
                        let queries = points.iter().map(|&point| point as usize);
                        queries
                            .clone()
                            .zip(&mut collectors)
                            .for_each(|(query, it)| start(query, it));
                        search(points, &mut collectors)?;
                        queries
                            .zip(&mut collectors)
                            .try_for_each(|(at, it)| finish(at, it, &mut notes))
                    })
                };
                match &self.lanes {
                    Lanes::Narrow(tree) => run(&mut self.searcher(tree, cloud, queries, control)),
                    Lanes::Wide(tree) => run(&mut self.searcher(tree, cloud, queries, control)),
                }?;
                Ok(notes)
            },
        )
    }

    fn searcher<'a, T: Lane, C: Collector>(
        &'a self,
        tree: &'a Tree<T>,
        cloud: &'a Cloud,
        queries: &'a Cloud,
        control: &'a Control,
    ) -> impl FnMut(&[u32], &mut [C]) -> Result<()> {
        let mut search = Search::new(tree, &self.shape, cloud);
        move |points, collectors| with_simd!(simd => search.run(simd, queries, points, collectors, control))
    }
}
