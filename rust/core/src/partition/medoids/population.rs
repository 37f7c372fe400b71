//! The points that medoids are sought among: all of them or a sample, worked out or stored.

use crate::base::{Control, Masses, Matrix, Random, Result, Values, ensure_memory};
use crate::distance::lanes::Lane;
use crate::distance::{Columns, OCTET, Source, blocks};

/// The most bytes for a matrix of distances.
const MOST_STORED: f64 = 1e9;
const BLOCK: usize = 64;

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
        let is_dear = Columns::new(self.source, vec![self.rows[0]]).cycles_per_row() > 7 * OCTET;
        if !is_dear || bytes > MOST_STORED || ensure_memory(bytes, "", "").is_err() {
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

    /// Each pair is measured once.
    fn distances<T: Lane>(self, control: &Control) -> Result<Vec<T>> {
        let count = self.rows.len();
        let mut all = vec![T::default(); count * count];
        let tasks = blocks(0..count, BLOCK).zip(all.chunks_mut(BLOCK * count));
        control.map(8 * count * count, tasks, |(block, out)| {
            let (columns, mut found) =
                (Columns::new(self.source, self.rows[block.clone()].to_vec()), Vec::new());
            for others in blocks(0..block.end, BLOCK) {
                control.check()?;
                columns.fill(&self.rows[others.clone()], &mut found);
                for (lane, out) in out.chunks_exact_mut(count).enumerate() {
                    let pairs = out[others.clone()]
                        .iter_mut()
                        .zip(found[lane..].iter().step_by(columns.stride()));
                    pairs.for_each(|(out, distance)| *out = T::from_f64(*distance));
                }
            }
            Ok(())
        })?;
        for rows in blocks(0..count, 16) {
            control.check()?;
            for column in rows.start..count {
                (rows.start..rows.end.min(column))
                    .for_each(|row| all[row * count + column] = all[column * count + row]);
            }
        }
        Ok(all)
    }
}
