//! Clusters as valleys of the reachability plot with steep walls, by scikit-learn's reading of the
//! paper, and with the correction of Schubert and Gertz (2018).

use crate::base::{Control, Result};

pub struct Valleys<'a> {
    /// The reachabilities in order, and then infinity. An entry is as wide as its weight, and flat.
    pub plot: &'a [f64],
    /// The position of each point's predecessor, if the correction is wanted.
    pub predecessors: Option<&'a [u32]>,
    /// The weight before each position, and then all of it.
    pub weights_before: &'a [f64],
    /// One minus xi.
    pub slope: f64,
    /// The most weight in a row that a wall may have without being steep.
    pub patience: f64,
    pub least_weight: f64,
}

/// A wall on the left of a valley.
struct Descent {
    start: usize,
    end: usize,
    /// The highest point since.
    highest: f64,
}

impl Valleys<'_> {
    /// The first and last position of each, by their ends and then from the smallest.
    pub fn find(&self, control: &Control) -> Result<Vec<[usize; 2]>> {
        let (plot, mut descents, mut valleys) = (self.plot, Vec::<Descent>::new(), Vec::new());
        let (mut at, mut highest) = (0, 0f64);
        while at + 1 < plot.len() {
            highest = highest.max(plot[at]);
            let falls = self.is_steep(at, true);
            if !(falls || self.is_steep(at, false)) {
                at += 1;
                continue;
            }
            control.check()?;
            descents.retain(|descent| {
                highest.is_finite() && highest <= plot[descent.start] * self.slope
            });
            descents.iter_mut().for_each(|descent| descent.highest = descent.highest.max(highest));
            let end = self.end_of_wall(at, falls);
            if falls {
                descents.push(Descent { start: at, end, highest: 0.0 });
            } else {
                valleys.extend(
                    descents.iter().rev().filter_map(|descent| self.between(descent, at, end)),
                );
            }
            (at, highest) = (end + 1, 0.0);
        }
        Ok(valleys)
    }

    fn is_steep(&self, at: usize, falls: bool) -> bool {
        let ratio = self.plot[at] / self.plot[at + 1];
        if falls { ratio >= self.slope.recip() } else { ratio <= self.slope }
    }

    fn end_of_wall(&self, start: usize, falls: bool) -> usize {
        let mut end = start;
        for at in start..self.plot.len() - 1 {
            let turns = if falls {
                self.plot[at] < self.plot[at + 1]
            } else {
                self.plot[at] > self.plot[at + 1]
            };
            let passed = self.weights_before[at + 1] - self.weights_before[end + 1];
            if self.is_steep(at, falls) && passed - 1.0 <= self.patience {
                end = at;
            } else if turns || passed > self.patience {
                break;
            }
        }
        end
    }

    /// The valley from a descent to an ascent, with the higher wall cut down to the lower.
    fn between(&self, descent: &Descent, ascent: usize, mut last: usize) -> Option<[usize; 2]> {
        let (plot, mut first) = (self.plot, descent.start);
        let (left, right) = (plot[first], plot[last + 1]);
        if right * self.slope < descent.highest {
            return None;
        }
        if left * self.slope >= right {
            first = (first..descent.end).find(|&at| plot[at + 1] <= right).unwrap_or(descent.end);
        } else if right * self.slope >= left {
            last = (ascent + 1..=last).rfind(|&at| plot[at - 1] <= left).unwrap_or(ascent);
        }
        if let Some(predecessors) = self.predecessors {
            let belongs = |&at: &usize| {
                plot[first] > plot[at] || (first..at).contains(&(predecessors[at] as usize))
            };
            last = (ascent..=last).rfind(belongs)?;
        }
        // Of a wide entry, only the edge is part of the wall.
        let before = self.weights_before[first].max(self.weights_before[first + 1] - 1.0);
        (self.weights_before[last + 1] - before >= self.least_weight).then_some([first, last])
    }
}
