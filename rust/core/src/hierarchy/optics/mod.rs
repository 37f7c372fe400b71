//! OPTICS (Ankerst, Breunig, Kriegel and Sander, 1999), exact.
//!
//! Points are visited in the order in which a growing set reaches them, where a point reaches no
//! nearer than its core distance. Of equally near ones the first row is next, from the earliest point
//! that reaches it so. Time is well under O(n^2) in few dimensions, and memory is linear.

mod model;
mod order;
mod xi;

pub use model::{Extraction, Optics, Plot, Size};
