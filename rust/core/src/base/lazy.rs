//! Values that the first reader builds.
//!
//! `OnceLock::get_or_init` holds a lock while it builds, which a child forked meanwhile would wait on
//! for ever. Here threads that race each build their own, and the first to finish is kept.

use std::sync::OnceLock;

use super::Result;

pub trait Lazy<T> {
    fn get_or_build(&self, build: impl FnOnce() -> T) -> &T;

    fn get_or_try(&self, build: impl FnOnce() -> Result<T>) -> Result<&T>;
}

impl<T> Lazy<T> for OnceLock<T> {
    #[inline]
    fn get_or_build(&self, build: impl FnOnce() -> T) -> &T {
        self.get().unwrap_or_else(|| {
            let value = build();
            self.get_or_init(|| value)
        })
    }

    fn get_or_try(&self, build: impl FnOnce() -> Result<T>) -> Result<&T> {
        self.get().map_or_else(|| build().map(|value| self.get_or_init(|| value)), Ok)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_build_under_way_holds_up_nobody() {
        let cell = OnceLock::new();
        let other = || std::thread::scope(|scope| scope.spawn(|| *cell.get_or_build(|| 1)).join());
        assert_eq!(*cell.get_or_build(|| other().unwrap() + 1), 1);
    }
}
