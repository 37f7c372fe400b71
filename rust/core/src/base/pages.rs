//! A vector whose clones share every page that neither has changed.
//!
//! A clone costs one pointer for each book of 64 pages, and the first write to a page copies it.

use std::array::from_fn;
use std::ops::{Index, IndexMut};
use std::sync::Arc;

const BOOK: usize = 64;

type Book<T, const PAGE: usize> = [Arc<[T; PAGE]>; BOOK];

/// Places beyond the length hold copies of some value.
#[derive(Clone, Debug)]
pub struct Pages<T, const PAGE: usize = 128> {
    books: Vec<Arc<Book<T, PAGE>>>,
    len: usize,
}

impl<T, const PAGE: usize> Default for Pages<T, PAGE> {
    fn default() -> Self {
        Self { books: Vec::new(), len: 0 }
    }
}

impl<T: Clone, const PAGE: usize> Pages<T, PAGE> {
    /// This takes one page, whatever the length.
    pub fn repeat(value: T, len: usize) -> Self {
        Self { books: vec![book_of(value); len.div_ceil(BOOK * PAGE)], len }
    }

    pub fn from_fn(len: usize, mut value: impl FnMut(usize) -> T) -> Self {
        let mut last: Option<Arc<[T; PAGE]>> = None;
        let mut page = |first: usize| match len.saturating_sub(first) {
            0 => last.clone().expect("a book starts with a page that has values"),
            rest if rest >= PAGE => last.insert(Arc::new(from_fn(|at| value(first + at)))).clone(),
            rest => {
                let values: Vec<_> = (first..len).map(&mut value).collect();
                last.insert(Arc::new(from_fn(|at| values[at.min(rest - 1)].clone()))).clone()
            }
        };
        let book = |first| Arc::new(from_fn(|at| page(first + at * PAGE)));
        Self { books: (0..len).step_by(BOOK * PAGE).map(book).collect(), len }
    }

    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Some values that lie on one page.
    #[inline(always)]
    pub fn run(&self, first: usize, len: usize) -> &[T] {
        &self.books[first / (BOOK * PAGE)][first / PAGE % BOOK][first % PAGE..][..len]
    }

    pub fn to_vec(&self) -> Vec<T> {
        let mut all = Vec::with_capacity(self.len);
        for first in (0..self.len).step_by(PAGE) {
            all.extend_from_slice(self.run(first, PAGE.min(self.len - first)));
        }
        all
    }

    /// Overwrites a value, or adds the next one.
    pub fn set(&mut self, index: usize, value: T) {
        if index == self.len {
            self.len += 1;
            if index == self.books.len() * BOOK * PAGE {
                return self.books.push(book_of(value));
            }
        }
        self[index] = value;
    }

    /// [`Self::set`], which copies no page for a value that is there already.
    #[inline]
    pub fn set_if_changed(&mut self, index: usize, value: T)
    where
        T: PartialEq,
    {
        self.len += usize::from(index == self.len && index < self.books.len() * BOOK * PAGE);
        if index == self.len || self[index] != value {
            self.set(index, value);
        }
    }
}

fn book_of<T: Clone, const PAGE: usize>(value: T) -> Arc<Book<T, PAGE>> {
    let page = Arc::new(from_fn(|_| value.clone()));
    Arc::new(from_fn(|_| page.clone()))
}

impl<T, const PAGE: usize> Index<usize> for Pages<T, PAGE> {
    type Output = T;

    #[inline(always)]
    fn index(&self, index: usize) -> &T {
        debug_assert!(index < self.len);
        &self.books[index / (BOOK * PAGE)][index / PAGE % BOOK][index % PAGE]
    }
}

impl<T: Clone, const PAGE: usize> IndexMut<usize> for Pages<T, PAGE> {
    #[inline]
    fn index_mut(&mut self, index: usize) -> &mut T {
        debug_assert!(index < self.len);
        let book = Arc::make_mut(&mut self.books[index / (BOOK * PAGE)]);
        &mut Arc::make_mut(&mut book[index / PAGE % BOOK])[index % PAGE]
    }
}
