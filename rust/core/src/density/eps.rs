//! Suggests `eps` from the k-distance curve (Ester et al., 1996).
//!
//! The curve is each row's distance to its k-th nearest row, itself included, in rising order. Its
//! knee is the point farthest below the chord between its ends (Satopää et al., 2011).

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use crate::base::{Control, Matrix, Result, require};
use crate::distance::Metric;
use crate::neighbors::{Algorithm, Neighbors};

/// Distances of more than this many times the 95th percentile would alone decide the chord.
const WILD: f64 = 20.0;

pub fn suggest_eps(
    matrix: Matrix,
    metric: Metric,
    min_samples: usize,
    control: &Control,
) -> Result<f64> {
    let count = matrix.height;
    // With k = 1 every distance is 0.
    let k = min_samples.max(2);
    require!(k <= count, "X has {count} rows, but min_samples={min_samples} needs at least {k}");
    let neighbors =
        Neighbors::new(Neighbors::admit(matrix, metric, control)?, Algorithm::Auto, control)?;
    let curve: Vec<_> = (0..count).map(|_| AtomicU64::new(0)).collect();
    neighbors.for_each_nearest(neighbors.cloud(), k, control, &|row, nearest| {
        curve[row].store(metric.of_reduced(nearest[k - 1].reduced()).to_bits(), Relaxed);
    })?;
    let mut curve: Vec<_> =
        curve.into_iter().map(|bits| f64::from_bits(bits.into_inner())).collect();
    curve.sort_unstable_by(f64::total_cmp);
    Ok(knee(&curve))
}

fn knee(curve: &[f64]) -> f64 {
    let usual = curve[(curve.len() - 1) * 95 / 100];
    let tame =
        &curve[..curve.partition_point(|distance| usual == 0.0 || *distance <= WILD * usual)];
    let slope = (tame[tame.len() - 1] - tame[0]) / (tame.len() - 1).max(1) as f64;
    let depths =
        tame.iter().enumerate().map(|(at, distance)| (slope * at as f64 - distance, *distance));
    let (_, knee) = depths.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
    // Where duplicates make the clusters, anything short of the next distance finds them.
    let least_positive = curve.iter().find(|distance| **distance > 0.0);
    if knee > 0.0 { knee } else { least_positive.map_or(f64::MIN_POSITIVE, |next| next / 2.0) }
}
