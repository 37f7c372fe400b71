//! The extension module `shoal._core`: arrays in, arrays out, and no algorithm.

mod arrays;
mod density;
mod error;
mod file;
mod grid;
mod hdbscan;
mod hierarchy;
#[cfg(target_os = "linux")]
mod huge_pages;
mod kmeans;
mod mixture;
mod model;
mod modes;
mod neighbors;
mod optics;
mod prototypes;
mod run;
mod scores;
mod shared;
mod summary;
mod table;

use pyo3::prelude::*;

#[pymodule]
mod _core {
    use shoal_core::base::{pool, simd};

    #[pymodule_export]
    use super::{
        arrays::{is_readable, transposed},
        density::{
            Points, dbscan, dbscan_delete, dbscan_types, precomputed, precomputed_fit,
            precomputed_place, suggest_eps,
        },
        file::{decode, encode},
        grid::{clique_bounds, clique_clusters, new_clique, new_grid},
        hdbscan::{DensityTree, hdbscan},
        hierarchy::{Dendrogram, agglomerative, divisive, linkage},
        kmeans::{
            bisecting, kmeans, kmeans_centers, kmeans_cost, kmeans_progress, kmeans_transform,
        },
        mixture::{
            Mixture, fuzzy_centers, fuzzy_cmeans, fuzzy_distinct, gaussian_mixture, soft_labels,
        },
        model::Model,
        modes::{estimate_bandwidth, mean_shift, mean_shift_modes},
        neighbors::{Tree, pairwise_distances},
        optics::{ReachabilityPlot, optics},
        prototypes::{Prototypes, new_medians, new_medoids},
        scores::{
            adjusted_rand, calinski_harabasz, davies_bouldin, normalized_mutual_information,
            silhouettes,
        },
        summary::{denstream, subclusters},
        table::{answer, fit_table},
    };
    use super::{error::OrRaise, *};

    #[pymodule_init]
    fn init(module: &Bound<'_, PyModule>) -> PyResult<()> {
        module.add("__version__", env!("CARGO_PKG_VERSION"))?;
        module.add("SIMD_LEVEL", simd::name().or_raise()?)
    }

    #[pyfunction]
    #[pyo3(signature = (count, /))]
    fn set_num_threads(count: Option<usize>) {
        pool::set_threads(count);
    }

    #[pyfunction]
    fn get_num_threads() -> usize {
        pool::threads(None)
    }
}
