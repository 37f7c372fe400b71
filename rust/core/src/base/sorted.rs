//! A sorted map whose clones share every node that neither has changed: a B+ tree.
//!
//! Nodes split when full and go when empty. They are not merged, but give back unused space.

use std::sync::Arc;

const MOST: usize = 64;

#[derive(Clone, Debug)]
pub struct Sorted<K, V> {
    root: Arc<Node<K, V>>,
}

#[derive(Clone, Debug)]
enum Node<K, V> {
    Leaf(Vec<(K, V)>),
    /// No key in a child is below the child's own, except in the first child.
    Branch(Vec<(K, Arc<Node<K, V>>)>),
}

impl<K, V> Default for Sorted<K, V> {
    fn default() -> Self {
        Self { root: Arc::new(Node::Leaf(Vec::new())) }
    }
}

impl<K: Ord + Copy, V: Copy> Sorted<K, V> {
    /// The keys must rise.
    pub fn from_sorted(entries: &[(K, V)]) -> Self {
        let leaf = |leaf: &[(K, V)]| (leaf[0].0, Arc::new(Node::Leaf(leaf.to_vec())));
        let mut level: Vec<_> = entries.chunks(MOST).map(leaf).collect();
        while level.len() > 1 {
            let branch = |all: &[(K, _)]| (all[0].0, Arc::new(Node::Branch(all.to_vec())));
            level = level.chunks(MOST).map(branch).collect();
        }
        level.pop().map_or_else(Self::default, |(_, root)| Self { root })
    }

    pub fn get(&self, key: K) -> Option<V> {
        let mut node = &*self.root;
        loop {
            match node {
                Node::Leaf(entries) => return find(entries, key).ok().map(|at| entries[at].1),
                Node::Branch(children) => node = &children[child_for(children, key)].1,
            }
        }
    }

    pub fn insert(&mut self, key: K, value: V) {
        if let Some(right) = Arc::make_mut(&mut self.root).insert(key, value) {
            self.root = Arc::new(Node::Branch(vec![(key, self.root.clone()), right]));
        }
    }

    pub fn remove(&mut self, key: K) {
        Arc::make_mut(&mut self.root).remove(key);
        while let Node::Branch(children) = &*self.root
            && let [(_, only)] = &children[..]
        {
            self.root = only.clone();
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, V)> {
        self.after(None)
    }

    /// The entries from `key` on.
    pub fn from(&self, key: K) -> impl Iterator<Item = (K, V)> {
        self.after(Some(key))
    }

    fn after(&self, mut key: Option<K>) -> impl Iterator<Item = (K, V)> {
        let (mut root, mut path) = (Some(&*self.root), Vec::<std::slice::Iter<(K, Arc<_>)>>::new());
        let leaves = std::iter::from_fn(move || {
            loop {
                let node = match root.take() {
                    Some(root) => root,
                    None => match path.last_mut()?.next() {
                        Some((_, child)) => &**child,
                        None => {
                            path.pop();
                            continue;
                        }
                    },
                };
                match node {
                    Node::Branch(children) => {
                        path.push(children[key.map_or(0, |key| child_for(children, key))..].iter());
                    }
                    Node::Leaf(entries) => {
                        let skipped = |key| entries.partition_point(|entry| entry.0 < key);
                        return Some(&entries[key.take().map_or(0, skipped)..]);
                    }
                }
            }
        });
        leaves.flatten().copied()
    }
}

impl<K: Ord + Copy, V: Copy> Node<K, V> {
    /// Returns the new right half, if the node splits.
    fn insert(&mut self, key: K, value: V) -> Option<(K, Arc<Self>)> {
        match self {
            Self::Leaf(entries) => {
                match find(entries, key) {
                    Ok(at) => entries[at].1 = value,
                    Err(at) => entries.insert(at, (key, value)),
                }
                split(entries, Self::Leaf)
            }
            Self::Branch(children) => {
                let at = child_for(children, key);
                let right = Arc::make_mut(&mut children[at].1).insert(key, value)?;
                children.insert(at + 1, right);
                split(children, Self::Branch)
            }
        }
    }

    /// Returns whether the node is left empty.
    fn remove(&mut self, key: K) -> bool {
        match self {
            Self::Leaf(entries) => find(entries, key).is_ok_and(|at| take_out(entries, at)),
            Self::Branch(children) => {
                let at = child_for(children, key);
                Arc::make_mut(&mut children[at].1).remove(key) && take_out(children, at)
            }
        }
    }
}

fn find<K: Ord, T>(entries: &[(K, T)], key: K) -> Result<usize, usize> {
    entries.binary_search_by(|entry| entry.0.cmp(&key))
}

fn child_for<K: Ord, T>(children: &[(K, T)], key: K) -> usize {
    children[1..].partition_point(|child| child.0 <= key)
}

fn split<K: Copy, T, N>(all: &mut Vec<(K, T)>, node: fn(Vec<(K, T)>) -> N) -> Option<(K, Arc<N>)> {
    (all.len() > MOST).then(|| {
        let right = all.split_off(MOST * 3 / 4);
        all.shrink_to_fit();
        (right[0].0, Arc::new(node(right)))
    })
}

fn take_out<T>(all: &mut Vec<T>, at: usize) -> bool {
    all.remove(at);
    if all.len() < all.capacity() / 4 {
        all.shrink_to_fit();
    }
    all.is_empty()
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;
    use crate::base::Random;

    #[test]
    fn it_is_a_map_and_its_clones_do_not_change() {
        let mut expected: BTreeMap<_, _> = (0..5000).map(|key| (3 * key, key)).collect();
        let mut map = Sorted::from_sorted(&Vec::from_iter(expected.clone()));
        let (first, first_expected, mut random) = (map.clone(), expected.clone(), Random::new(0));
        for step in 0..200_000 {
            let key = random.below(15_000);
            if random.below(50_000) > step {
                map.insert(key, step);
                expected.insert(key, step);
            } else {
                map.remove(key);
                expected.remove(&key);
            }
            let key = random.below(15_000);
            assert_eq!(map.get(key), expected.get(&key).copied());
            assert!(map.from(key).take(3).eq(expected.range(key..).take(3).map(|(k, v)| (*k, *v))));
        }
        assert!(map.iter().eq(expected));
        assert!(first.iter().eq(first_expected));
    }
}
