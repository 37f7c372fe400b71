//! Quantiles of weighted values, by selection in linear time.

/// The least value at which the weight up to it reaches a `share` of all. The pairs are of value and
/// positive weight, and are reordered.
pub fn weighted_quantile(pairs: &mut [(f64, f64)], share: f64) -> Option<f64> {
    let wanted = share * pairs.iter().map(|pair| pair.1).sum::<f64>();
    (!pairs.is_empty()).then(|| {
        let at = select(pairs, wanted).0;
        pairs[at].0
    })
}

/// The median of values that were each repeated by its weight: midway between two where the weight
/// divides evenly. There must be a pair.
pub fn weighted_median(pairs: &mut [(f64, f64)]) -> f64 {
    let half = 0.5 * pairs.iter().map(|pair| pair.1).sum::<f64>();
    // Ten times 0.1 rounds below 1.
    let slack = 1e-13 * half;
    let (at, reached) = select(pairs, half - slack);
    let next = pairs[at + 1..].iter().map(|pair| pair.0).reduce(f64::min);
    next.filter(|_| reached <= half + slack).map_or(pairs[at].0, |next| pairs[at].0.midpoint(next))
}

/// The same for values of equal weight.
pub fn median(values: &mut [f64]) -> f64 {
    let (middle, is_even) = (values.len() / 2, values.len().is_multiple_of(2));
    let (below, &mut upper, _) = values.select_nth_unstable_by(middle, f64::total_cmp);
    if is_even { below.iter().copied().fold(f64::MIN, f64::max).midpoint(upper) } else { upper }
}

/// Partitions about the first position in sorted order at which the weight reaches `wanted`. Returns
/// that, and the weight up to and with it.
fn select(pairs: &mut [(f64, f64)], wanted: f64) -> (usize, f64) {
    let (mut range, mut before) = (0..pairs.len(), 0.0);
    while range.len() > 1 {
        let (part, middle) = (&mut pairs[range.clone()], range.len() / 2);
        let (lower, ..) = part.select_nth_unstable_by(middle, |a, b| a.0.total_cmp(&b.0));
        let reached = before + lower.iter().map(|pair| pair.1).sum::<f64>();
        if reached >= wanted {
            range.end = range.start + middle;
        } else {
            (range.start, before) = (range.start + middle, reached);
        }
    }
    (range.start, before + pairs[range.start].1)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(crate::testing::config(300))]

        #[test]
        fn weights_are_repeats(pairs in prop::collection::vec((-5..5i32, 1..4usize), 1..40)) {
            let repeats = pairs.iter().flat_map(|&(value, count)| vec![f64::from(value); count]);
            let mut sorted = Vec::from_iter(repeats);
            let found = median(&mut sorted);
            sorted.sort_by(f64::total_cmp);
            let count = sorted.len();
            prop_assert_eq!(found, (sorted[(count - 1) / 2] + sorted[count / 2]) / 2.0);
            for unit in [1.0, 0.1] {
                let mut pairs = Vec::from_iter(pairs.iter().map(|it| (it.0.into(), it.1 as f64 * unit)));
                prop_assert_eq!(weighted_median(&mut pairs), found);
            }
            let mut pairs = Vec::from_iter(pairs.iter().map(|it| (it.0.into(), it.1 as f64)));
            prop_assert_eq!(weighted_quantile(&mut pairs, 0.75), Some(sorted[(3 * count).div_ceil(4) - 1]));
        }
    }
}
