//! Joins cells that have become dense to their neighbours, and to the clusters of those.

use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use super::cells::{Cells, State};
use super::map::{Map, describe};
use crate::base::{Control, Result};
use crate::graph::{Unions, number_groups};
use crate::stream::{ClusterInfo, Event, Label, Moments, NOISE, Overlap, Time};

/// In up to this many dimensions cells that touch are neighbours. In more, they must share a face.
const MOST_WITH_CORNERS: usize = 4;

/// One group for each cluster.
pub type Totals = BTreeMap<Label, Moments>;

pub struct Regrouping<'a> {
    pub map: &'a mut Map,
    pub totals: &'a mut Totals,
    /// Cells that are dense but in no cluster, in rising order, each with the label that it last had.
    pub loose: &'a [(u32, Label)],
    /// The clusters that were taken apart to give those, in the order of their labels.
    pub dissolved: &'a [ClusterInfo],
    pub now: Time,
}

/// The steps from a cell to its neighbours, as changes along some axes. The second half reverses the first.
fn steps(width: usize) -> Vec<Vec<(usize, f64)>> {
    if width > MOST_WITH_CORNERS {
        return [-1.0, 1.0]
            .into_iter()
            .flat_map(|change| (0..width).map(move |axis| vec![(axis, change)]))
            .collect();
    }
    let count = 3usize.pow(width as u32);
    let step = |code: usize| {
        (0..width).map(move |axis| (axis, (code / 3usize.pow(axis as u32) % 3) as f64 - 1.0))
    };
    (0..count).filter(|code| *code != count / 2).map(|code| step(code).collect()).collect()
}

impl Regrouping<'_> {
    pub fn run(self, control: &Control) -> Result<Vec<Event>> {
        let Self { map, totals, loose, dissolved, now } = self;
        let (roots, pieces) = connect(&mut map.cells, loose, !dissolved.is_empty(), control)?;
        let count = pieces.iter().max().map_or(0, |most| *most as usize + 1);
        let (cells, mut sums) = (&mut map.cells, Moments::empty(map.sizes.len(), count));
        let (mut shared, mut tops) = (BTreeMap::<_, f64>::new(), vec![None; count]);
        let mut old = Vec::from_iter(dissolved.iter().map(|cluster| cluster.label));
        for (node, (&root, &piece)) in roots.iter().zip(&pieces).enumerate() {
            let (piece, label) =
                (piece as usize, loose.get(node).map_or(cells.state(root).label, |it| it.1));
            let total = if node < loose.len() { None } else { totals.remove(&label) };
            old.extend(total.as_ref().map(|_| label));
            let rows = total.as_ref().map_or(cells.group(root), |total| total.get(0));
            sums.absorb(piece, rows);
            if total.is_some() || dissolved.binary_search_by_key(&label, |it| it.label).is_ok() {
                *shared.entry((label, piece)).or_default() += rows.weight;
            }
            tops[piece] = Some(tops[piece].map_or(root, |top| hang(cells, top, root)));
        }
        old.sort_unstable();
        let overlaps =
            shared.into_iter().map(|((label, piece), weight)| Overlap { label, piece, weight });
        let (labels, changes) = map.tracker.reconcile(&old, count, overlaps.collect());
        for ((top, &label), sum) in tops.into_iter().flatten().zip(&labels).zip(sums.iter()) {
            cells.state_mut(top).label = label;
            totals.insert(label, Moments::collect(sums.width(), [sum]));
        }
        map.middles = Default::default();
        let pieces = Vec::from_iter(sums.iter().map(|sum| describe(NOISE, sum, map.unit)));
        Ok(changes.into_iter().map(|change| change.event(now, &pieces, dissolved)).collect())
    }
}

/// The roots that take part, the loose cells first, and the connected piece of each. If loose cells
/// `are_apart` from all clusters, each pair of neighbours need be found from one side only.
fn connect(
    cells: &mut Cells,
    loose: &[(u32, Label)],
    are_apart: bool,
    control: &Control,
) -> Result<(Vec<u32>, Vec<Label>)> {
    // Until it has a label, a loose cell is a root that holds its own number, counted down from -2.
    for (node, &(slot, _)) in (0..).zip(loose) {
        *cells.state_mut(slot) =
            State { parent: slot, label: -2 - node, rank: 0, ..cells.state(slot) };
    }
    let (mut roots, mut unions) =
        (Vec::from_iter(loose.iter().map(|it| it.0)), Unions::apart(loose.len()));
    let (steps, mut nodes) = (steps(cells.width()), FxHashMap::default());
    for (node, &(slot, _)) in (0..).zip(loose) {
        if node % 64 == 63 {
            control.check()?;
        }
        for neighbor in cells.around(slot, &steps[..steps.len() >> u8::from(are_apart)]) {
            if let Some(root) = cells.root(neighbor) {
                let other = match cells.state(root).label {
                    number @ ..NOISE => (-2 - number) as u32,
                    _ => *nodes.entry(root).or_insert_with(|| {
                        roots.push(root);
                        unions.add()
                    }),
                };
                unions.unite(node, other);
            }
        }
    }
    let pieces = number_groups((0..roots.len() as u32).map(|node| unions.find(node)), roots.len());
    Ok((roots, pieces))
}

/// Joins two trees by rank, and returns the root.
fn hang(cells: &mut Cells, a: u32, b: u32) -> u32 {
    let (high, low) = if cells.state(a).rank >= cells.state(b).rank { (a, b) } else { (b, a) };
    let below = cells.state(low).rank;
    (cells.state_mut(low).parent, cells.state_mut(low).label) = (high, NOISE);
    cells.state_mut(high).rank = cells.state(high).rank.max(below + 1);
    high
}
