//! DIANA (Kaufman and Rousseeuw, 1990): split the widest cluster until all are single points.
//!
//! The point that is farthest from the others on average starts a splinter group. The point that is
//! most nearer to that group than to the rest joins it, until none is. A split's height is the
//! cluster's diameter, and ties go to the first point. With running sums a split of `m` points takes
//! O(m^2), or O(m) for each point of a small splinter, in linear memory.

use std::collections::BinaryHeap;

use super::{Corpus, Cut};
use crate::base::math::{dot, greatest, least};
use crate::base::simd::with_simd;
use crate::base::{Control, Matrix, Result};
use crate::distance::{Roster, larger, smaller};
use crate::graph::{Dendrogram, Edge};

/// Sums that have shrunk to this share of their first size are added up again.
const LEAST_REMAINDER: f64 = 1e-3;

/// The tree, true down to `cut` if there is one. Below it, points are joined at height 0.
pub fn divide(
    corpus: &Corpus,
    given: Matrix,
    cut: Option<Cut>,
    control: &Control,
) -> Result<Dendrogram> {
    let divider = Divider { corpus, given, control };
    let mut groups = vec![divider.survey((0..corpus.count() as u32).collect())?];
    let key = |group: &Group, at: usize| {
        (group.diameter.to_bits(), std::cmp::Reverse(group.points[0]), at)
    };
    let (mut widest, mut edges) = (BinaryHeap::from([key(&groups[0], 0)]), Vec::new());
    while let Some((_, _, at)) = widest.pop() {
        let height = groups[at].diameter;
        let is_deep = match cut {
            Some(Cut::Count(count)) => groups.len() >= count,
            Some(Cut::Height(least)) => height < least,
            None => false,
        };
        if is_deep || height == 0.0 {
            break;
        }
        let [splinter, rest] = divider.split(std::mem::take(&mut groups[at]))?;
        edges.push(Edge { ends: [splinter.points[0], rest.points[0]], height });
        widest.extend([key(&splinter, at), key(&rest, groups.len())]);
        groups[at] = splinter;
        groups.push(rest);
        control.report("splits", edges.len(), None);
    }
    for Group { points, .. } in &groups {
        edges.extend(
            points[1..].iter().map(|&point| Edge { ends: [points[0], point], height: 0.0 }),
        );
    }
    edges.reverse();
    Ok(Dendrogram::new(edges))
}

#[derive(Default)]
struct Group {
    /// In rising order.
    points: Vec<u32>,
    views: Vec<View>,
    diameter: f64,
}

/// What one point sees of its group.
#[derive(Clone, Copy)]
struct View {
    /// The weighted sum of its distances, now and when that was last added up.
    sum: f64,
    first_sum: f64,
    /// The farthest point, and its distance. If that one has left, this is a bound.
    farthest: (f64, u32),
}

struct Divider<'a> {
    corpus: &'a Corpus,
    given: Matrix<'a>,
    control: &'a Control<'a>,
}

impl Divider<'_> {
    fn roster(&self, points: &[u32]) -> (Roster<'_>, Vec<f64>) {
        let weights = points.iter().map(|&point| self.corpus.weight(point as usize)).collect();
        (self.corpus.roster(self.given, points.iter().copied()), weights)
    }

    fn survey(&self, points: Vec<u32>) -> Result<Group> {
        let (roster, weights) = self.roster(&points);
        let views = roster.map(0..points.len(), self.control, |_, distances| {
            view(distances, &weights, &points)
        })?;
        let diameter = views.iter().fold(0.0, |most, view| larger(most, view.farthest.0));
        Ok(Group { points, views, diameter })
    }

    fn split(&self, Group { points, views, .. }: Group) -> Result<[Group; 2]> {
        let ((roster, weights), count) = (self.roster(&points), points.len());
        let (mut to_splinter, mut is_out, mut line) =
            (vec![0.0; count], vec![false; count], [Vec::new()]);
        let (mut out_weight, mut in_weight, mut moved) = (0.0, weights.iter().sum::<f64>(), 0);
        let (sums, mut leads) =
            (Vec::from_iter(views.iter().map(|view| view.sum)), vec![0.0; count]);
        while moved + 1 < count {
            self.control.check()?;
            let per_out = if moved > 0 { f64::recip(out_weight) } else { 0.0 };
            // A point's weight beyond 1 stands for repeats, which are among its others.
            with_simd!(_ => {
                let rows = sums.iter().zip(&to_splinter).zip(weights.iter().zip(&is_out));
                for (lead, ((sum, out), (weight, &is_out))) in leads.iter_mut().zip(rows) {
                    let found = (sum - out) / larger(in_weight - smaller(*weight, 1.0), f64::MIN_POSITIVE) - out * per_out;
                    *lead = if is_out { f64::INFINITY } else { -found };
                }
            });
            let (lag, next) = least(&leads);
            if moved > 0 && !(lag < 0.0) {
                break;
            }
            let weight = weights[next as usize];
            roster.fill(&[next], count, &mut line);
            to_splinter
                .iter_mut()
                .zip(&line[0])
                .for_each(|(sum, distance)| *sum += weight * distance);
            (is_out[next as usize], out_weight, moved) = (true, out_weight + weight, moved + 1);
            in_weight -= weight;
        }
        let side = |out: bool| (0..count).filter(|&at| is_out[at] == out).collect::<Vec<_>>();
        let [splinter, rest] = [true, false].map(side);
        let points_at = |places: &[usize]| Vec::from_iter(places.iter().map(|&at| points[at]));
        let rest = match 8 * moved > count {
            true => self.survey(points_at(&rest))?,
            false => {
                let shrunk = |&at: &usize| View { sum: sums[at] - to_splinter[at], ..views[at] };
                self.update(points_at(&rest), rest.iter().map(shrunk).collect())?
            }
        };
        Ok([self.survey(points_at(&splinter))?, rest])
    }

    /// A group that has lost a few points, for which only some must look again.
    fn update(&self, points: Vec<u32>, mut views: Vec<View>) -> Result<Group> {
        if views.iter().any(|view| view.sum < LEAST_REMAINDER * view.first_sum) {
            return self.survey(points);
        }
        let ((roster, weights), mut line) = (self.roster(&points), [Vec::new()]);
        let mut bounds = BinaryHeap::from_iter(
            views.iter().zip(0u32..).map(|(view, at)| (view.farthest.0.to_bits(), at)),
        );
        loop {
            self.control.check()?;
            let (_, at) = bounds.pop().expect("a point that looks again comes back");
            let (diameter, farthest) = views[at as usize].farthest;
            if points.binary_search(&farthest).is_ok() {
                return Ok(Group { points, views, diameter });
            }
            roster.fill(&[at], points.len(), &mut line);
            views[at as usize] = view(&line[0], &weights, &points);
            bounds.push((views[at as usize].farthest.0.to_bits(), at));
        }
    }
}

fn view(distances: &[f64], weights: &[f64], points: &[u32]) -> View {
    let (sum, (distance, at)) = (dot(distances, weights), greatest(distances));
    View { sum, first_sum: sum, farthest: (distance.abs(), points[at as usize]) }
}
