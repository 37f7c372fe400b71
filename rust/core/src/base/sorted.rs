//! A sorted map whose clones share every node that neither has changed: a B+ tree.
//!
//! Nodes split when full and go when empty. They are not merged, but give back unused space.

use std::sync::Arc;

const MOST: usize = 128;

/// A key that sorts like a float that is not NaN.
#[inline(always)]
pub fn sortable(value: f64) -> u64 {
    let bits = (value + 0.0).to_bits();
    bits ^ ((bits as i64 >> 63) as u64 | 1 << 63)
}

#[derive(Clone, Debug)]
pub struct Sorted<K, V> {
    root: Arc<Node<K, V>>,
}

/// Keys lie apart from what they lead to, so that a pass over the values reads only those.
#[derive(Clone, Debug)]
enum Node<K, V> {
    Leaf(Vec<K>, Vec<V>),
    /// No key in a child is below the child's own, except in the first child.
    Branch(Vec<K>, Vec<Arc<Node<K, V>>>),
}

impl<K, V> Default for Sorted<K, V> {
    fn default() -> Self {
        Self { root: Arc::new(Node::Leaf(Vec::new(), Vec::new())) }
    }
}

impl<K: Ord + Copy, V: Copy> Sorted<K, V> {
    /// The keys must rise.
    pub fn from_sorted(entries: &[(K, V)]) -> Self {
        let mut level = nodes_of(entries, Node::Leaf);
        while level.len() > 1 {
            level = nodes_of(&level, Node::Branch);
        }
        level.pop().map_or_else(Self::default, |(_, root)| Self { root })
    }

    pub fn get(&self, key: K) -> Option<V> {
        let mut node = &*self.root;
        loop {
            match node {
                Node::Leaf(keys, values) => {
                    return keys.binary_search(&key).ok().map(|at| values[at]);
                }
                Node::Branch(keys, children) => node = &children[child_for(keys, key)],
            }
        }
    }

    pub fn insert(&mut self, key: K, value: V) {
        if let Some((first, right)) = Arc::make_mut(&mut self.root).insert(key, value) {
            self.root = Arc::new(Node::Branch(vec![key, first], vec![self.root.clone(), right]));
        }
    }

    pub fn remove(&mut self, key: K) {
        Arc::make_mut(&mut self.root).remove(key);
        while let Node::Branch(_, children) = &*self.root
            && let [only] = &children[..]
        {
            self.root = only.clone();
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (K, V)> {
        self.leaves(None).flat_map(entries)
    }

    /// The entries from `key` on.
    pub fn from(&self, key: K) -> impl Iterator<Item = (K, V)> {
        self.leaves(Some(key)).flat_map(entries)
    }

    /// All values in order, a leaf at a time.
    pub fn values(&self) -> impl Iterator<Item = &[V]> {
        self.leaves(None).map(|(_, values)| values)
    }

    fn leaves(&self, mut from: Option<K>) -> impl Iterator<Item = (&[K], &[V])> {
        let mut path = vec![std::slice::from_ref(&self.root).iter()];
        std::iter::from_fn(move || {
            loop {
                match path.last_mut()?.next().map(|node| &**node) {
                    None => _ = path.pop(),
                    Some(Node::Branch(keys, children)) => {
                        path.push(children[from.map_or(0, |key| child_for(keys, key))..].iter());
                    }
                    Some(Node::Leaf(keys, values)) => {
                        let first =
                            from.take().map_or(0, |key| keys.partition_point(|it| *it < key));
                        return Some((&keys[first..], &values[first..]));
                    }
                }
            }
        })
    }
}

impl<K: Ord + Copy, V: Copy> Node<K, V> {
    /// Returns the new right half, if the node splits.
    fn insert(&mut self, key: K, value: V) -> Option<(K, Arc<Self>)> {
        match self {
            Self::Leaf(keys, values) => match keys.binary_search(&key) {
                Ok(at) => {
                    values[at] = value;
                    None
                }
                Err(at) => put_in(keys, values, at, (key, value), Self::Leaf),
            },
            Self::Branch(keys, children) => {
                let at = child_for(keys, key);
                let right = Arc::make_mut(&mut children[at]).insert(key, value)?;
                put_in(keys, children, at + 1, right, Self::Branch)
            }
        }
    }

    /// Returns whether the node is left empty.
    fn remove(&mut self, key: K) -> bool {
        match self {
            Self::Leaf(keys, values) => {
                keys.binary_search(&key).is_ok_and(|at| take_out(keys, values, at))
            }
            Self::Branch(keys, children) => {
                let at = child_for(keys, key);
                Arc::make_mut(&mut children[at]).remove(key) && take_out(keys, children, at)
            }
        }
    }
}

fn entries<'a, K: Copy, V: Copy>(
    (keys, values): (&'a [K], &'a [V]),
) -> impl Iterator<Item = (K, V)> {
    keys.iter().copied().zip(values.iter().copied())
}

fn nodes_of<K: Copy, T: Clone, N>(
    all: &[(K, T)],
    node: fn(Vec<K>, Vec<T>) -> N,
) -> Vec<(K, Arc<N>)> {
    let of_chunk = |chunk: &[(K, T)]| {
        let (keys, items) = chunk.iter().cloned().unzip();
        (chunk[0].0, Arc::new(node(keys, items)))
    };
    all.chunks(MOST).map(of_chunk).collect()
}

fn child_for<K: Ord>(keys: &[K], key: K) -> usize {
    keys[1..].partition_point(|first| *first <= key)
}

/// Keys mostly come in rising order, so a split leaves the left half the fuller.
fn put_in<K: Copy, T, N>(
    keys: &mut Vec<K>,
    items: &mut Vec<T>,
    at: usize,
    (key, item): (K, T),
    node: fn(Vec<K>, Vec<T>) -> N,
) -> Option<(K, Arc<N>)> {
    keys.insert(at, key);
    items.insert(at, item);
    (keys.len() > MOST).then(|| {
        let right = (keys.split_off(MOST * 7 / 8), items.split_off(MOST * 7 / 8));
        keys.shrink_to_fit();
        items.shrink_to_fit();
        (right.0[0], Arc::new(node(right.0, right.1)))
    })
}

fn take_out<K, T>(keys: &mut Vec<K>, items: &mut Vec<T>, at: usize) -> bool {
    keys.remove(at);
    items.remove(at);
    if keys.len() < keys.capacity() / 4 {
        keys.shrink_to_fit();
        items.shrink_to_fit();
    }
    keys.is_empty()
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
