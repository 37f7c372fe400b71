//! Linkage in which only clusters that a graph joins may merge, as in scikit-learn.
//!
//! Linkages without centroids know only the distances along the graph's edges. Where just one side
//! of a merge has an edge to a third cluster, the union keeps that one.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::collections::hash_map::Entry;

use rustc_hash::FxHashMap;

use super::Linkage;
use super::centroids::Centroids;
use crate::base::{Control, Result, ensure_memory};
use crate::distance::{Roster, Source, blocks};
use crate::graph::{Edge, Unions, number_groups, sort_edges};

/// Pairs of points that may merge, in either order.
#[derive(Clone, Debug, Default)]
pub struct Links(pub Vec<[u32; 2]>);

impl Links {
    /// For each of `count` points, the number of its connected part, and the number of those.
    pub fn parts(&self, count: usize) -> (Vec<crate::stream::Label>, usize) {
        let mut unions = Unions::apart(count);
        let joined = self.0.iter().filter(|[a, b]| unions.unite(*a, *b).is_some()).count();
        let roots = (0..count as u32).map(|point| unions.find(point));
        (number_groups(roots, count), count - joined)
    }

    /// The shortest edge between every two parts.
    fn bridges(&self, roster: &Roster, control: &Control) -> Result<Vec<[u32; 2]>> {
        let (parts, count) = self.parts(roster.count());
        if count == 1 {
            return Ok(Vec::new());
        }
        let job = format!("joining the {count} parts of connectivity");
        ensure_memory(64.0 * (count as f64).powi(2), &job, "give a graph that is connected")?;
        let mut shortest = vec![(f64::INFINITY, [0; 2]); count * (count - 1) / 2];
        for rows in blocks(0..roster.count(), 1024) {
            let found = roster.map(rows.clone(), control, |row, distances| {
                let mut nearest = vec![(f64::INFINITY, 0); parts[row] as usize];
                for ((other, &distance), &part) in (0..).zip(&*distances).zip(&parts) {
                    if let Some(known) =
                        nearest.get_mut(part as usize).filter(|known| distance < known.0)
                    {
                        *known = (distance, other);
                    }
                }
                nearest
            })?;
            for (row, nearest) in rows.zip(found) {
                let known = &mut shortest[nearest.len() * nearest.len().saturating_sub(1) / 2..];
                for (known, (distance, other)) in
                    known.iter_mut().zip(nearest).filter(|(known, it)| it.0 < known.0)
                {
                    *known = (distance, [row as u32, other]);
                }
            }
        }
        Ok(shortest.into_iter().map(|(_, ends)| ends).collect())
    }
}

pub fn merge(
    linkage: Linkage,
    roster: &Roster,
    weights: &[f64],
    links: &Links,
    control: &Control,
) -> Result<Vec<Edge>> {
    let (count, bridges) = (roster.count(), links.bridges(roster, control)?);
    let mut centroids = match roster.source {
        Source::Points(cloud) if linkage.needs_centroids() => {
            Some(Centroids::new(linkage, cloud, weights))
        }
        _ => None,
    };
    let pairs = links.0.iter().chain(&bridges).filter(|[a, b]| a != b).map(|&ends| {
        let plain = || roster.between(ends[0] as usize, ends[1] as usize);
        Edge { ends, height: centroids.as_ref().map_or_else(plain, |it| it.cost(ends)) }
    });
    let mut pairs = Vec::from_iter(pairs);
    if linkage == Linkage::Single {
        sort_edges(&mut pairs, control)?;
        let mut unions = Unions::apart(count);
        pairs.retain(|edge| unions.unite(edge.ends[0], edge.ends[1]).is_some());
        return Ok(pairs);
    }

    // An entry of the heap is current if it equals the one in the graph.
    let mut graph = vec![FxHashMap::<u32, f64>::default(); count];
    let entry = |[a, b]: [u32; 2], cost: f64| Reverse((cost.abs().to_bits(), a.max(b), a.min(b)));
    let mut waiting = BinaryHeap::with_capacity(pairs.len());
    for Edge { ends: [a, b], height } in pairs {
        if let Entry::Vacant(place) = graph[a as usize].entry(b) {
            place.insert(height);
            graph[b as usize].insert(a, height);
            waiting.push(entry([a, b], height));
        }
    }
    let (mut weights, mut edges) = (weights.to_vec(), Vec::with_capacity(count));
    while let Some(Reverse((bits, a, b))) = waiting.pop() {
        let Some(&cost) = graph[a as usize].get(&b).filter(|cost| cost.abs().to_bits() == bits)
        else {
            continue;
        };
        control.check()?;
        control.report("merges", edges.len(), count - 1);
        let ends @ [kept, gone] =
            if graph[a as usize].len() >= graph[b as usize].len() { [a, b] } else { [b, a] };
        let share = linkage.share(ends.map(|end| weights[end as usize]));
        weights[kept as usize] += weights[gone as usize];
        edges.push(Edge { ends, height: if centroids.is_some() { cost.sqrt() } else { cost } });
        if let Some(centroids) = &mut centroids {
            centroids.join(ends);
        }
        let mut own = std::mem::take(&mut graph[kept as usize]);
        own.remove(&gone);
        let mut changed = Vec::new();
        for (other, cost) in
            std::mem::take(&mut graph[gone as usize]).into_iter().filter(|it| it.0 != kept)
        {
            graph[other as usize].remove(&gone);
            own.entry(other)
                .and_modify(|known| *known = linkage.blend([*known, cost], share))
                .or_insert(cost);
            changed.push(other);
        }
        if let Some(centroids) = &centroids {
            own.iter_mut().for_each(|(&other, cost)| *cost = centroids.cost([kept, other]));
            changed = own.keys().copied().collect();
        }
        for other in changed {
            graph[other as usize].insert(kept, own[&other]);
            waiting.push(entry([kept, other], own[&other]));
        }
        graph[kept as usize] = own;
    }
    Ok(edges)
}
