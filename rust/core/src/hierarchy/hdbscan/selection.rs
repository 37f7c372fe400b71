//! Chooses clusters from the condensed tree, by scikit-learn's rules.

use serde::{Deserialize, Serialize};

use super::condensed::Branch;
use crate::graph::NOBODY;

#[derive(Clone, Copy, Debug, Serialize, Deserialize)]
pub struct Selection {
    /// Whether to take the leaves, and not the clusters of most stability.
    pub takes_leaves: bool,
    pub allows_root: bool,
    /// Splits below this height are undone (Malzer and Baum, 2020).
    pub epsilon: f64,
    pub most_weight: f64,
}

impl Selection {
    /// For each cluster, the chosen one that holds it, or [`NOBODY`].
    pub(super) fn owners(self, clusters: &[Branch]) -> Vec<u32> {
        let mut is_chosen = vec![true; clusters.len()];
        if self.takes_leaves {
            clusters.iter().for_each(|cluster| is_chosen[cluster.parent] = false);
        } else {
            self.choose_by_stability(clusters, &mut is_chosen);
        }
        let owners = topmost(clusters, &is_chosen);
        // Where a cluster that is born too low is replaced from.
        let mut heirs = Vec::with_capacity(clusters.len());
        is_chosen.fill(false);
        for (at, &Branch { parent, birth, .. }) in clusters.iter().enumerate() {
            heirs.push(match parent {
                0 if !self.allows_root => at,
                _ if parent == 0 || clusters[parent].birth > self.epsilon => parent,
                _ => heirs[parent],
            });
            if owners[at] == at as u32 {
                is_chosen[if birth < self.epsilon { heirs[at] } else { at }] = true;
            }
        }
        topmost(clusters, &is_chosen)
    }

    fn choose_by_stability(self, clusters: &[Branch], is_chosen: &mut [bool]) {
        let mut offspring = vec![Vec::new(); clusters.len()];
        for (at, cluster) in clusters.iter().enumerate().rev() {
            // In order of size, so that the sum does not depend on the order of the rows.
            offspring[at].sort_unstable_by(f64::total_cmp);
            let below: f64 = offspring[at].iter().sum();
            let children = clusters[1..].iter().filter(|child| child.parent == 0);
            let weight =
                if at == 0 { children.map(|child| child.weight).sum() } else { cluster.weight };
            is_chosen[at] = !(below > cluster.stability || weight > self.most_weight);
            offspring[cluster.parent].push(if is_chosen[at] { cluster.stability } else { below });
        }
        is_chosen[0] &= self.allows_root;
    }
}

fn topmost(clusters: &[Branch], is_chosen: &[bool]) -> Vec<u32> {
    let mut owners = vec![NOBODY; clusters.len()];
    for (at, cluster) in clusters.iter().enumerate() {
        owners[at] = match owners[cluster.parent] {
            NOBODY if is_chosen[at] => at as u32,
            above => above,
        };
    }
    owners
}
