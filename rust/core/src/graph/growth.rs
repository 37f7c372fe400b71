//! Prim's algorithm (1957) on all pairs, in O(n^2) time and linear memory.

use crate::base::{Control, Result};
use crate::distance::Roster;

pub const NOBODY: u32 = u32::MAX;

/// Points in the order in which they were reached. The other two are by point.
pub struct Growth {
    pub order: Vec<u32>,
    /// Infinite for a point that starts afresh, whose predecessor is [`NOBODY`].
    pub costs: Vec<f64>,
    pub predecessors: Vec<u32>,
}

/// Always takes the point that is cheapest to reach by `cost(from, to, distance)`: the first of equals,
/// and from the earliest point that offers that.
pub fn grow(
    roster: &Roster,
    cost: impl Fn(usize, usize, f64) -> f64,
    control: &Control,
) -> Result<Growth> {
    let count = roster.count();
    let (mut costs, mut predecessors) = (vec![f64::INFINITY; count], vec![NOBODY; count]);
    let (mut order, mut waiting, mut next) =
        (Vec::with_capacity(count), Vec::from_iter(0..count), 0);
    while next < waiting.len() {
        control.check()?;
        let from = waiting.remove(next);
        order.push(from as u32);
        control.report("rows", order.len(), count);
        let mut least = f64::INFINITY;
        next = 0;
        for (at, &to) in waiting.iter().enumerate() {
            let offer = cost(from, to, roster.between(from, to));
            if offer < costs[to] {
                (costs[to], predecessors[to]) = (offer, from as u32);
            }
            if costs[to] < least {
                (least, next) = (costs[to], at);
            }
        }
    }
    Ok(Growth { order, costs, predecessors })
}
