//! NumPy arrays, read in place.

use numpy::{
    Element, PyArray1, PyArray2, PyArrayDyn, PyReadwriteArray2, PyUntypedArray, prelude::*,
};
use pyo3::exceptions::PyTypeError;
use pyo3::prelude::*;
use shoal_core::base::{Compressed, Input, Matrix, Values, ensure_memory, transpose};
use shoal_core::stream::Labels;

use crate::error::OrRaise;
use crate::run::Call;

pub type Array<'py> = Bound<'py, PyUntypedArray>;
pub type Vector<'py, T> = Bound<'py, PyArray1<T>>;

/// Whether `array` is a plain array of `dimensions` that the core can read as it is.
#[pyfunction]
#[pyo3(signature = (array, dimensions, /))]
pub fn is_readable(array: &Bound<'_, PyAny>, dimensions: usize) -> bool {
    readable(array, dimensions).is_some()
}

#[inline]
pub fn readable<'a>(array: &'a Bound<'_, PyAny>, dimensions: usize) -> Option<Matrix<'a>> {
    // Subclasses may mean more than their buffer says, as masked arrays do.
    view(array.cast_exact::<PyUntypedArray>().ok().filter(|array| array.ndim() == dimensions)?)
}

/// An array, or the parts of a sparse matrix.
#[derive(FromPyObject)]
pub enum Given<'py> {
    Dense(Bound<'py, PyUntypedArray>),
    Sparse {
        width: u32,
        starts: Bound<'py, PyUntypedArray>,
        columns: Bound<'py, PyUntypedArray>,
        values: Bound<'py, PyUntypedArray>,
    },
}

impl<'py> Given<'py> {
    #[inline]
    pub fn py(&self) -> Python<'py> {
        let (Self::Dense(array) | Self::Sparse { values: array, .. }) = self;
        array.py()
    }

    #[inline]
    pub fn input(&self) -> PyResult<Input<'_>> {
        Ok(match self {
            Self::Dense(array) => Input::Dense(matrix(array)?),
            Self::Sparse { width, starts, columns, values: entries } => Input::Sparse(Compressed {
                width: *width as usize,
                starts: values(starts)?,
                columns: values(columns)?,
                values: floats(entries).ok_or_else(unreadable)?,
            }),
        })
    }
}

#[inline]
fn floats<'a>(array: &'a Bound<'_, PyUntypedArray>) -> Option<Values<'a>> {
    slice(array).map(Values::F64).or_else(|| slice(array).map(Values::F32))
}

/// The rows of a 2-d array, or a 1-d array as one row. Only a matrix without rows has width 0.
#[inline]
pub fn matrix<'a>(array: &'a Bound<'_, PyUntypedArray>) -> PyResult<Matrix<'a>> {
    view(array).ok_or_else(unreadable)
}

#[inline]
fn view<'a>(array: &'a Bound<'_, PyUntypedArray>) -> Option<Matrix<'a>> {
    let shape = match *array.shape() {
        [width] if width > 0 => Some((1, width)),
        [height, width] if width > 0 => Some((height, width)),
        [0, 0] => Some((0, 0)),
        _ => None,
    };
    let ((height, width), values) = shape.zip(floats(array))?;
    Some(Matrix { values, height, width })
}

pub fn values<'a, T: Element>(array: &'a Bound<'_, PyUntypedArray>) -> PyResult<&'a [T]> {
    slice(array).ok_or_else(unreadable)
}

pub fn column<'a, T: Element>(
    array: Option<&'a Bound<'_, PyUntypedArray>>,
) -> PyResult<Option<&'a [T]>> {
    array.map(values).transpose()
}

fn unreadable() -> PyErr {
    PyTypeError::new_err("expected an aligned, C-ordered array of the right type")
}

#[inline]
#[expect(unsafe_code)]
fn slice<'a, T: Element>(array: &'a Bound<'_, PyUntypedArray>) -> Option<&'a [T]> {
    // Comparing sizes first spares float32 a slow comparison with the type of float64.
    if !array.is_c_contiguous() || array.dtype().itemsize() != size_of::<T>() {
        return None;
    }
    let array = array.cast::<PyArrayDyn<T>>().ok()?;
    // SAFETY: the slice cannot outlive our reference to the array, and this crate never writes to
    // an array that a caller holds. The numpy crate's borrow registry would guard against other
    // Rust code only, not against Python, and costs as much as a whole one-row prediction.
    unsafe { array.as_slice() }.ok()
}

/// A new array with the contents of `values`.
pub fn array_of<T: Element>(py: Python<'_>, values: Vec<T>) -> Bound<'_, PyArray1<T>> {
    // Handing over the buffer takes a second Python object, which is dearer than a short copy.
    if values.len() <= 256 { PyArray1::from_slice(py, &values) } else { values.into_pyarray(py) }
}

pub fn array_of_labels(py: Python<'_>, labels: Labels) -> Bound<'_, PyAny> {
    match labels {
        Labels::Short(labels) => array_of(py, labels).into_any(),
        Labels::Long(labels) => array_of(py, labels).into_any(),
    }
}

pub fn labels_in(array: &Bound<'_, PyAny>) -> PyResult<Labels> {
    Ok(match array.cast::<PyArray1<i32>>() {
        Ok(short) => Labels::Short(short.to_vec()?),
        Err(_) => Labels::Long(array.cast::<PyArray1<i64>>()?.to_vec()?),
    })
}

/// A copy, of the same float type.
pub fn array_of_rows<'py>(py: Python<'py>, matrix: Matrix) -> PyResult<Bound<'py, PyAny>> {
    let shape = [matrix.height, matrix.width];
    Ok(match matrix.values {
        Values::F32(values) => PyArray1::from_slice(py, values).reshape(shape)?.into_any(),
        Values::F64(values) => PyArray1::from_slice(py, values).reshape(shape)?.into_any(),
    })
}

/// The transpose of a 2-d array that is readable, as a new one. NumPy takes several times as long.
#[pyfunction]
#[pyo3(signature = (columns, /))]
pub fn transposed<'py>(columns: Array<'py>) -> PyResult<Bound<'py, PyAny>> {
    fn of<'py, T: Element + Copy>(
        py: Python<'py>,
        values: &[T],
        shape: [usize; 2],
    ) -> PyResult<Bound<'py, PyAny>> {
        let mut rows = zeros::<T>(py, shape, "a copy of X in C order")?;
        let out = rows.as_slice_mut()?;
        Call::plain(py, Some(1))
            .read(values.len(), |control| transpose(values, shape[1].max(1), out, control))?;
        Ok(rows.as_any().clone())
    }
    let Matrix { values, height, width } = matrix(&columns)?;
    match values {
        Values::F32(values) => of(columns.py(), values, [width, height]),
        Values::F64(values) => of(columns.py(), values, [width, height]),
    }
}

/// A large result. NumPy asks the system for huge pages, which makes filling it much faster.
pub fn zeros<'py, T: Element>(
    py: Python<'py>,
    shape: [usize; 2],
    job: &str,
) -> PyResult<PyReadwriteArray2<'py, T>> {
    let bytes = shape[0] as f64 * shape[1] as f64 * size_of::<T>() as f64;
    ensure_memory(bytes, job, "ask for a chunk of rows at a time").or_raise()?;
    Ok(PyArray2::zeros(py, shape, false).into_readwrite())
}
