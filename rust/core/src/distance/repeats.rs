//! Finds the rows of a matrix that have the same bits. A row that is repeated is one row with weight.

use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::base::{Control, Matrix, Result, Values};

pub struct Repeats {
    /// The first row of each kind, in order.
    pub firsts: Vec<u32>,
    /// For each row, its position among those.
    pub kinds: Vec<u32>,
}

impl Repeats {
    pub fn of(matrix: Matrix, control: &Control) -> Result<Self> {
        Ok(Self::within(matrix, |_| matrix.height, control)?.expect("no rows are too many"))
    }

    /// `None` unless three rows in four are repeats, and that shows early: it gives up after about
    /// `9 sqrt n` rows that are all distinct.
    pub fn if_common(matrix: Matrix, control: &Control) -> Result<Option<Self>> {
        let count = matrix.height;
        let (patience, most) = (8 * count.isqrt(), if count < 1 << 32 { count / 4 } else { 0 });
        Self::within(matrix, |seen| most.min(patience + seen / 8), control)
    }

    /// Gives up once there are more kinds than `most` allows for the rows seen.
    fn within(
        matrix: Matrix,
        most: impl Fn(usize) -> usize,
        control: &Control,
    ) -> Result<Option<Self>> {
        let mut known = FxHashMap::with_capacity_and_hasher(most(0) + most(0) / 4, FxBuildHasher);
        let (mut firsts, mut kinds) = (Vec::new(), Vec::new());
        for row in 0..matrix.height {
            if row % 1024 == 1023 {
                control.check()?;
            }
            let bytes: &[u8] = match matrix.row(row) {
                Values::F32(values) => bytemuck::cast_slice(values),
                Values::F64(values) => bytemuck::cast_slice(values),
            };
            kinds.push(*known.entry(bytes).or_insert_with(|| {
                firsts.push(row as u32);
                firsts.len() as u32 - 1
            }));
            if firsts.len() > most(row) {
                return Ok(None);
            }
        }
        Ok(Some(Self { firsts, kinds }))
    }

    /// The total weight of each kind.
    pub fn weights(&self, of_row: impl Fn(usize) -> f64) -> Vec<f64> {
        let mut totals = vec![0.0; self.firsts.len()];
        self.kinds.iter().enumerate().for_each(|(row, &kind)| totals[kind as usize] += of_row(row));
        totals
    }

    /// Values of the kinds as values of the rows.
    pub fn by_row<T: Copy>(&self, values: &[T]) -> Vec<T> {
        self.kinds.iter().map(|&kind| values[kind as usize]).collect()
    }

    /// Each row that is not the first of its kind, after that first.
    pub fn pairs(&self) -> impl Iterator<Item = [u32; 2]> {
        let pairs = (0..).zip(&self.kinds).map(|(row, &kind)| [self.firsts[kind as usize], row]);
        pairs.filter(|[first, row]| first != row)
    }
}
