//! What searches of a dynamic index find.

use super::Crowd;

/// What is near one query.
#[derive(Clone, Copy)]
pub struct Near<'list, 'tree> {
    /// The points within the distance that are in none of the crowds.
    pub points: &'list [u32],
    /// The crowds that have a point within the distance.
    pub crowds: &'list [Crowd<'tree>],
}

impl Near<'_, '_> {
    /// The points, and one member of each crowd.
    pub fn delegates(self) -> impl Iterator<Item = u32> {
        self.points.iter().copied().chain(self.crowds.iter().map(|crowd| crowd.member()))
    }
}

/// What is near each of some queries.
#[derive(Default)]
pub struct Finds<'tree> {
    pub points: Vec<u32>,
    pub crowds: Vec<Crowd<'tree>>,
    ends: Vec<(usize, usize)>,
}

impl<'tree> Finds<'tree> {
    pub fn end_query(&mut self) {
        self.ends.push((self.points.len(), self.crowds.len()));
    }

    pub fn iter(&self) -> impl Iterator<Item = Near<'_, 'tree>> {
        let starts = [(0, 0)].iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(start, end)| Near {
            points: &self.points[start.0..end.0],
            crowds: &self.crowds[start.1..end.1],
        })
    }
}
