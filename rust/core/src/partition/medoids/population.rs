//! The points that medoids are sought among: all of them or a sample, worked out or stored.

use bytemuck::Pod;

use crate::base::{Control, Masses, Matrix, Random, Result, Slab, Values, ensure_memory};
use crate::distance::lanes::Lane;
use crate::distance::{Columns, Source, symmetric};

/// The most bytes for a matrix of distances.
const MOST_STORED: f64 = 1e9;

/// Rows of a source in rising order, with positive weights.
#[derive(Clone, Copy)]
pub struct Population<'a> {
    pub source: Source<'a>,
    pub rows: &'a [u32],
    pub weights: &'a [f64],
}

/// Some points of a population.
pub struct Sample {
    rows: Vec<u32>,
    weights: Vec<f64>,
}

impl Sample {
    pub fn of<'a>(&'a self, source: Source<'a>) -> Population<'a> {
        Population { source, rows: &self.rows, weights: &self.weights }
    }
}

impl Population<'_> {
    /// `count` rows by weight, of which there must be that many.
    pub fn draw_distinct(self, count: usize, random: &mut Random) -> Vec<u32> {
        let chosen = random.distinct(self.rows.len(), |at| self.weights[at], count);
        chosen.into_iter().map(|at| self.rows[at]).collect()
    }

    pub fn shuffled(self, random: &mut Random) -> Vec<u32> {
        let mut rows = self.rows.to_vec();
        random.shuffle(&mut rows);
        rows
    }

    /// All points if they are at most `size`. Otherwise so many draws by weight, each of which weighs 1,
    /// and the `required` rows.
    pub fn sample(self, size: usize, required: &[u32], random: &mut Random) -> Sample {
        if self.rows.len() <= size {
            return Sample { rows: self.rows.to_vec(), weights: self.weights.to_vec() };
        }
        let masses: Masses = self.weights.iter().copied().collect();
        let drawn = (0..size).filter_map(|_| random.pick(&masses)).map(|at| self.rows[at]);
        let mut drawn = Vec::from_iter(drawn.chain(required.iter().copied()));
        drawn.sort_unstable();
        let (rows, weights) =
            drawn.chunk_by(|a, b| a == b).map(|run| (run[0], run.len() as f64)).unzip();
        Sample { rows, weights }
    }

    /// Runs a search that reads every distance several times, from some rows to others. If distances are
    /// dear and fit, it gets the same points as a matrix, in the precision of their rows.
    pub fn search(
        self,
        start: Vec<u32>,
        control: &Control,
        search: impl FnOnce(Population, Vec<u32>) -> Result<Vec<u32>>,
    ) -> Result<Vec<u32>> {
        let (Source::Points(cloud), count) = (self.source, self.rows.len()) else {
            return search(self, start);
        };
        let is_single = cloud.is_float32() && (1e-20..1e20).contains(&cloud.magnitude());
        let bytes = if is_single { 4.0 } else { 8.0 } * (count as f64).powi(2);
        if !Columns::are_dear(self.source, self.rows[0])
            || bytes > MOST_STORED
            || ensure_memory(bytes, "", "").is_err()
        {
            return search(self, start);
        }
        let (singles, doubles);
        let values = if is_single {
            singles = self.distances(control)?;
            Values::F32(&singles)
        } else {
            doubles = self.distances(control)?;
            Values::F64(&doubles)
        };
        let source = Source::Square(Matrix { values, height: count, width: count });
        let start =
            start.iter().map(|row| self.rows.partition_point(|other| other < row) as u32).collect();
        let found =
            search(Population { source, rows: &Vec::from_iter(0..count as u32), ..self }, start)?;
        Ok(found.into_iter().map(|at| self.rows[at as usize]).collect())
    }

    fn distances<T: Lane + Pod>(self, control: &Control) -> Result<Slab<T>> {
        let mut all = Slab::new(self.rows.len().pow(2))?;
        symmetric(self.source, self.rows, &mut all, control).map(|()| all)
    }
}
