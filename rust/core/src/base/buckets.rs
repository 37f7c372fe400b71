//! A stable counting sort, with space that is reused.

#[derive(Default)]
pub struct Buckets {
    ends: Vec<u32>,
    items: Vec<u32>,
    unsorted: Vec<u32>,
}

impl Buckets {
    /// Sorts `items` into `count` buckets by `key`. Items with a larger key are left out.
    #[inline]
    pub fn sort(
        &mut self,
        count: usize,
        items: impl ExactSizeIterator<Item = u32>,
        key: impl Fn(u32) -> usize,
    ) {
        // Each item is written, and only those that stay are kept, which spares a branch.
        self.unsorted.resize(items.len(), 0);
        let (unsorted, mut len) = (&mut self.unsorted[..], 0);
        for item in items {
            unsorted[len] = item;
            len += usize::from(key(item) < count);
        }
        let items = &unsorted[..len];
        self.ends.clear();
        self.ends.resize(count, 0);
        let ends = &mut self.ends[..];
        items.iter().for_each(|&item| ends[key(item)] += 1);
        let mut total = 0;
        for end in ends.iter_mut() {
            (*end, total) = (total, total + *end);
        }
        self.items.resize(total as usize, 0);
        let sorted = &mut self.items[..];
        for &item in items {
            let end = &mut ends[key(item)];
            sorted[*end as usize] = item;
            *end += 1;
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        let starts = [0].iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.items[start as usize..end as usize])
    }
}
