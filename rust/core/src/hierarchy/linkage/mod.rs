//! Agglomerative clustering: merge the two nearest clusters until one is left (Müllner, 2011).
//! Time is about O(n^2 d), and near O(n log n) with an index in few dimensions.
//!
//! | linkage | from points | memory |
//! | --- | --- | --- |
//! | single | the spanning tree | linear |
//! | Ward, centroid, median | [`swarm`]: an index of the centroids, and a chart once they are few | linear |
//! | complete, average, weighted | [`matrix`] | quadratic |
//!
//! Heights and their order are SciPy's. Among equal distances the choice is fixed by the input, but
//! need not be SciPy's.

mod blended;
mod centroids;
mod connected;
mod hunt;
mod indexed;
mod matrix;
mod places;
mod rule;
mod sieve;
mod swarm;
mod triangle;

pub use connected::Links;
pub use rule::Linkage;

use super::reachability::Reachability;
use crate::base::{Control, Result, require};
use crate::distance::{Bubble, Metric, Roster, Source};
use crate::graph::{Dendrogram, Edge};
use crate::neighbors::packets;

/// The tree of some `members` of a source, which for points must be all of them in order.
pub fn agglomerate(
    linkage: Linkage,
    (source, members): (Source, Vec<u32>),
    (weights, bubbles): (&[f64], Option<&[Bubble]>),
    links: Option<&Links>,
    control: &Control,
) -> Result<Dendrogram> {
    let cloud = if let Source::Points(cloud) = source { Some(cloud) } else { None };
    require!(
        !linkage.needs_centroids()
            || cloud.map_or(links.is_none(), |it| it.metric() == Metric::Euclidean),
        "{} linkage needs metric=\"euclidean\"",
        linkage.name()
    );
    let edges = match (links, cloud) {
        (Some(links), _) => {
            connected::merge(linkage, &Roster::new(source, members), weights, links, control)?
        }
        (_, Some(cloud)) if linkage == Linkage::Single => {
            Reachability::PLAIN.span(cloud, control)?.1
        }
        (_, None) if linkage == Linkage::Single => Reachability::PLAIN.span_roster(
            &Roster::new(source, members),
            &vec![0.0; weights.len()],
            control,
        )?,
        (_, Some(cloud)) if linkage.needs_centroids() => {
            in_order(linkage, swarm::merge(linkage, cloud, weights, control)?)
        }
        _ => {
            // The matrix is read fastest if clusters that merge are near each other in it.
            let order: Vec<_> = match source {
                Source::Points(cloud) => packets(cloud, |_| true, control)?
                    .iter()
                    .flat_map(|it| it.points().to_vec())
                    .collect(),
                Source::Square(_) => (0..members.len() as u32).collect(),
                Source::Condensed(..) => (0..members.len() as u32).rev().collect(),
            };
            let roster =
                Roster::new(source, order.iter().map(|&at| members[at as usize]).collect())
                    .with(bubbles);
            let weights = order.iter().map(|&at| weights[at as usize]);
            in_order(
                linkage,
                matrix::merge(linkage, &roster, order.iter().copied().zip(weights), control)?,
            )
        }
    };
    Ok(Dendrogram::new(edges))
}

/// The tree of SciPy's condensed matrix of distances.
pub fn of_condensed(linkage: Linkage, values: &[f64], control: &Control) -> Result<Dendrogram> {
    let source = Source::condensed(values)?;
    let members = (0..source.count() as u32).collect();
    agglomerate(linkage, (source, members), (&vec![1.0; source.count()], None), None, control)
}

/// Sorts merges that were made as soon as they were certain. Each names the points that stand for
/// its two clusters, the one that goes on to stand for both first.
fn in_order(linkage: Linkage, mut edges: Vec<Edge>) -> Vec<Edge> {
    if linkage.is_monotone() {
        // Rounding could put a merge below one that it depends on.
        let mut heights = vec![0.0; edges.len() + 1];
        for Edge { ends, height } in &mut edges {
            *height = height.max(heights[ends[0] as usize]).max(heights[ends[1] as usize]);
            heights[ends[0] as usize] = *height;
        }
        edges.sort_by_key(|edge| edge.height.abs().to_bits());
    }
    edges
}
