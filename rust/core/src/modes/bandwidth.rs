//! The mean distance at which a row has a given share of all rows around it, exactly.
//!
//! That distance differs between two rows by no more than they are apart. So each row needs to rank
//! only a thin shell of the others, which it knows from the rows just before.

use fearless_simd::{f64x8, prelude::*};
use fearless_simd_macros::simd;

use crate::base::simd::with_simd;
use crate::base::{Control, Matrix, Random, Result, require};
use crate::distance::lanes::{Mask, lanes, load};
use crate::distance::tile::LANES;
use crate::distance::{Cloud, Metric, Norm, OCTET, Octet, Rows};
use crate::neighbors::{Packet, Sighting, Surveyor, Terrain};
use crate::stream::WEIGHT_SLACK;

/// Covers the rounding of distances in the triangle inequality.
const LEEWAY: f64 = 1e-12;

pub fn estimate_bandwidth(matrix: Matrix, quantile: f64, control: &Control) -> Result<f64> {
    require!(matrix.height > 0, "X has no rows (n_samples=0), but a bandwidth needs some");
    let rows = Rows::new(matrix, None, Metric::Euclidean, control)?;
    rows.check_resolution(0.0)?;
    let cloud = Cloud::new(&rows, Metric::Euclidean, control)?;
    bandwidth_of(&rows, &cloud, &Terrain::new(&cloud, |_| 1.0, control)?, quantile, control)
}

/// The cloud and the terrain are those of the rows, which must have weight.
pub(super) fn bandwidth_of(
    rows: &Rows,
    cloud: &Cloud,
    terrain: &Terrain,
    quantile: f64,
    control: &Control,
) -> Result<f64> {
    let weights = || (0..rows.len()).map(|row| rows.weight(row));
    let total: f64 = weights().sum();
    // Whole weights stand for so many rows, of which scikit-learn takes a whole number.
    let are_counts = weights().all(|weight| weight.fract() == 0.0);
    let wanted = if are_counts {
        (total * quantile).floor().max(1.0)
    } else {
        total * quantile * (1.0 - WEIGHT_SLACK)
    };
    let (leaves, cycles) = (terrain.leaves(), 4 * rows.len() * terrain.cycles_per_query());
    let sums = control.map(cycles, leaves.chunks(leaves.len().div_ceil(64).max(8)), |leaves| {
        let mut ranking =
            Ranking { cloud, terrain, wanted, known: Vec::new(), shells: Default::default() };
        let (mut packet, mut sum) = (terrain.packet(), 0.0);
        // With nothing known a shell is everything, so one row goes ahead.
        with_simd!(simd => ranking.rank(simd, &leaves[0].points()[..1], &mut packet, control))?;
        for leaf in leaves {
            with_simd!(simd => ranking.rank(simd, leaf.points(), &mut packet, control))?;
            sum +=
                ranking.known.iter().map(|&(row, radius)| rows.weight(row) * radius).sum::<f64>();
        }
        Ok(sum)
    })?;
    Ok(sums.iter().sum::<f64>() / total)
}

struct Ranking<'a> {
    cloud: &'a Cloud<'a>,
    terrain: &'a Terrain,
    wanted: f64,
    /// The last rows, and their radii.
    known: Vec<(usize, f64)>,
    shells: Shells,
}

impl Ranking<'_> {
    #[simd]
    fn rank<S: Simd>(
        &mut self,
        simd: S,
        points: &[u32],
        packet: &mut Packet,
        control: &Control,
    ) -> Result<()> {
        for (lane, &point) in points.iter().enumerate() {
            let (mut least, mut most) = (0.0, f64::INFINITY);
            for &(other, radius) in &self.known {
                let apart = Norm::Squares
                    .between(self.cloud.row(point as usize), self.cloud.row(other))
                    .sqrt();
                let slack = apart + LEEWAY * (apart + radius);
                (least, most) = (f64::max(least, radius - slack), f64::min(most, radius + slack));
            }
            (packet.inner[lane], packet.outer[lane]) = (least * least, most * most);
            self.shells.0[lane].clear();
        }
        self.terrain.survey(simd, (self.cloud, points), packet, &mut self.shells, control)?;
        self.known.clear();
        for (lane, (&point, shell)) in points.iter().zip(&mut self.shells.0).enumerate() {
            let squared = shell.select(simd, self.wanted, packet.inner[lane]);
            self.known.push((point as usize, squared.sqrt()));
        }
        control.check()
    }
}

#[derive(Default)]
struct Shells([Shell; LANES]);

#[derive(Default)]
struct Shell {
    /// The weight within the inner radius, and that in the shell, in lanes that are yet to be added up.
    inside: Octet,
    held: Octet,
    len: usize,
    /// Of the points beyond it. Both have room past `len`.
    squares: Vec<f64>,
    weights: Vec<f64>,
}

impl Shell {
    fn clear(&mut self) {
        (self.inside, self.held, self.len) = Default::default();
    }

    /// A square near that at a `share` of the weight, and a little towards the middle, so that the longer
    /// side is likely the one to go.
    #[inline(always)]
    fn pivot(&self, share: f64, random: &mut Random) -> f64 {
        let mut sample = [0.0; 15];
        let sample = &mut sample[..if self.len > 256 { 15 } else { 3 }];
        sample.iter_mut().for_each(|square| *square = self.squares[random.below(self.len)]);
        let rank = 1 + ((share * (sample.len() - 2) as f64) as usize).min(sample.len() - 3);
        *sample.select_nth_unstable_by_key(rank, |square| square.to_bits()).1
    }

    /// Writes at `len`, which may be before what is being read.
    #[inline(always)]
    fn keep<S: Simd>(
        &mut self,
        squares: f64x8<S>,
        weights: f64x8<S>,
        chosen: fearless_simd::mask64x8<S>,
    ) {
        squares.compress(chosen).store_slice(&mut self.squares[self.len..][..OCTET]);
        weights.compress(chosen).store_slice(&mut self.weights[self.len..][..OCTET]);
        self.len += chosen.to_bitmask().count_ones() as usize;
    }

    /// The least squared distance within which there is the `wanted` weight, by quickselect.
    #[inline(always)]
    fn select<S: Simd>(&mut self, simd: S, wanted: f64, inner: f64) -> f64 {
        let (mut lacking, mut found) = (wanted - self.inside.load(simd).reduce_sum(), inner);
        let mut held = self.held.load(simd).reduce_sum();
        let (mut random, zero) = (Random::new(0), f64x8::splat(simd, 0.0));
        while lacking > 0.0 && self.len > 0 {
            found = self.pivot(lacking / held, &mut random);
            let end = self.len.next_multiple_of(OCTET);
            // NaN is on neither side.
            self.squares[self.len..end].fill(f64::NAN);
            let (mut below, mut equal) = (zero, zero);
            let vectors = self.squares[..end].as_chunks().0.iter().zip(self.weights.as_chunks().0);
            for (squares, weights) in vectors {
                let (squares, weights) =
                    (f64x8::load_array_ref(simd, squares), f64x8::load_array_ref(simd, weights));
                below += squares.simd_lt(found).select(weights, zero);
                equal += squares.simd_eq(found).select(weights, zero);
            }
            let is_below = below.reduce_sum() >= lacking;
            if is_below {
                held = below.reduce_sum();
            } else {
                let passed = below.reduce_sum() + equal.reduce_sum();
                (lacking, held) = (lacking - passed, held - passed);
            }
            self.len = 0;
            for at in (0..if lacking > 0.0 { end } else { 0 }).step_by(OCTET) {
                let squares = f64x8::from_slice(simd, &self.squares[at..][..OCTET]);
                let weights = f64x8::from_slice(simd, &self.weights[at..][..OCTET]);
                self.keep(
                    squares,
                    weights,
                    if is_below { squares.simd_lt(found) } else { squares.simd_gt(found) },
                );
            }
        }
        found
    }
}

impl Surveyor for Shells {
    #[inline(always)]
    fn take_whole<S: Simd>(&mut self, _: S, _: &Packet, open: Mask, weight: f64, _: &[f64]) {
        lanes(open).for_each(|lane| self.0[lane].inside.0[0] += weight);
    }

    #[inline(always)]
    fn take_leaf<S: Simd>(&mut self, simd: S, packet: &Packet, lane: usize, leaf: Sighting) {
        let (shell, zero) = (&mut self.0[lane], f64x8::splat(simd, 0.0));
        if shell.squares.len() < shell.len + 2 * LANES {
            shell.squares.resize(2 * (shell.len + LANES), 0.0);
            shell.weights.resize(2 * (shell.len + LANES), 0.0);
        }
        let (mut inside, mut held) = (shell.inside.load(simd), shell.held.load(simd));
        for part in 0..2 {
            let (squares, weights) =
                (load(simd, leaf.squared, part), load(simd, leaf.weights, part));
            let is_beyond = squares.simd_gt(packet.inner[lane]);
            let is_held = is_beyond & squares.simd_le(packet.outer[lane]) & weights.simd_gt(zero);
            inside += is_beyond.select(zero, weights);
            held += is_held.select(weights, zero);
            shell.keep(squares, weights, is_held);
        }
        (shell.inside, shell.held) = (inside.into(), held.into());
    }
}
