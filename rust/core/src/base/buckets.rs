//! A stable counting sort, with space that is reused.

#[derive(Default)]
pub struct Buckets {
    ends: Vec<u32>,
    items: Vec<u32>,
}

impl Buckets {
    /// Sorts `items` into `count` buckets by `key`. Items with a larger key are left out.
    #[inline]
    pub fn sort(
        &mut self,
        count: usize,
        items: impl Iterator<Item = u32> + Clone,
        key: impl Fn(u32) -> usize,
    ) {
        // One more bucket takes what is left out, which spares a branch.
        let bucket = |item| key(item).min(count);
        self.ends.clear();
        self.ends.resize(count + 1, 0);
        let ends = &mut self.ends[..];
        items.clone().for_each(|item| ends[bucket(item)] += 1);
        let mut total = 0;
        for end in ends.iter_mut() {
            (*end, total) = (total, total + *end);
        }
        self.items.resize(total as usize, 0);
        let sorted = &mut self.items[..];
        for item in items {
            let end = &mut ends[bucket(item)];
            sorted[*end as usize] = item;
            *end += 1;
        }
        self.ends.pop();
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u32]> {
        let starts = [0].iter().chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.items[start as usize..end as usize])
    }
}
