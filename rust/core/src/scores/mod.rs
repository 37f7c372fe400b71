//! Scores of a clustering: from the rows alone, or against other labels. All equal scikit-learn's.

mod agreement;
mod dispersion;
mod labelling;
mod silhouette;

pub use agreement::{Average, adjusted_rand, normalized_mutual_information};
pub use dispersion::{calinski_harabasz, davies_bouldin};
pub use silhouette::silhouettes;
