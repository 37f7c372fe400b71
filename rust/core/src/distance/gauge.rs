//! How rows get into the lanes of a panel, and what the sums of those lanes prove.
//!
//! Float32 lanes hold coordinates in a [`Frame`]. Rounding them moves a point by a tiny share of
//! its distance from the frame's origin, which is its *size*. By the triangle inequality, a screened
//! length is then off by at most that for both points, plus the relative error of the sum.

use super::lanes::Lane;
use super::{Frame, NARROW, Norm, Row, Rows, with_scratch};
use crate::base::Points;
use crate::base::simd::with_simd;

const ROUNDOFF: f64 = f32::EPSILON as f64 / 2.0;

#[derive(Clone, Debug)]
pub struct Gauge {
    norm: Norm,
    width: usize,
    /// For long rows alone.
    frame: Option<Frame>,
    /// Lane units for one unit of the data.
    scale: f64,
    per_size: f64,
    relative: f64,
}

/// The screened distances at which a reduced one is surely within a limit, and surely beyond it.
/// Those between are close calls, which [`Norm::between`] decides.
#[derive(Clone, Copy)]
pub struct Band<T> {
    pub inner: T,
    pub outer: T,
}

impl Gauge {
    /// A gauge for rows like the `count` that `row` gives, with coordinates of up to `magnitude`.
    pub fn new<'a>(
        norm: Norm,
        width: usize,
        magnitude: f64,
        count: usize,
        row: impl Fn(usize) -> Row<'a>,
    ) -> Self {
        let mut gauge = Self::exact(norm, width);
        if width > NARROW {
            let mut sample = Points::zeros(width, 0);
            let picks = count.min(9);
            (0..picks)
                .for_each(|pick| row((2 * pick + 1) * count / (2 * picks)).copy_to(sample.grow()));
            let frame = Frame::amid(&Rows::of_points(&sample, None), magnitude);
            let stretch = if norm == Norm::Sum { (width as f64).sqrt() } else { 1.0 };
            gauge.per_size = 10.0 * ROUNDOFF * stretch;
            gauge.relative = (width + 16) as f64 * ROUNDOFF + gauge.per_size;
            (gauge.scale, gauge.frame) = (frame.scale(), Some(frame));
        }
        gauge
    }

    /// A gauge for f64 lanes, whatever the width.
    pub fn exact(norm: Norm, width: usize) -> Self {
        Self { norm, width, frame: None, scale: 1.0, per_size: 0.0, relative: 1e-13 }
    }

    pub fn norm(&self) -> Norm {
        self.norm
    }

    /// The norm that lanes are summed in.
    #[inline(always)]
    pub fn screen(&self) -> Norm {
        self.norm.screen()
    }

    pub fn width(&self) -> usize {
        self.width
    }

    pub fn is_narrow(&self) -> bool {
        self.frame.is_none()
    }

    /// Whether a screened distance is the reduced distance itself.
    #[inline(always)]
    pub fn is_exact(&self) -> bool {
        self.is_narrow() && !matches!(self.norm, Norm::Power(_))
    }

    /// A factor that covers the rounding of any screened length.
    #[inline(always)]
    pub fn leeway(&self) -> f64 {
        1.0 + self.relative
    }

    /// Writes the coordinates that a row has in a lane, and returns its size.
    #[inline(always)]
    pub fn place<T: Lane>(&self, row: Row, point: &mut [T]) -> f32 {
        let Some(frame) = &self.frame else {
            (0..self.width).for_each(|axis| point[axis] = T::from_f64(row.at(axis)));
            return 0.0;
        };
        with_scratch(self.width, |scratch| {
            let squared = with_simd!(simd => frame.project(simd, row, scratch));
            point.iter_mut().zip(scratch).for_each(|(to, from)| *to = T::from_f64((*from).into()));
            squared.sqrt()
        })
    }

    /// The band around a reduced `limit`, for distances from points of up to this size.
    #[inline(always)]
    pub fn band<T: Lane>(&self, limit: f64, size: f32) -> Band<T> {
        if self.is_exact() {
            return Band { inner: T::from_f64(limit), outer: T::from_f64(limit) };
        }
        // Squares of lengths outside these underflow or overflow in float32.
        let (least, most) = if self.is_narrow() { (1e-150, 1e150) } else { (1e-17, 1e18) };
        let (length, slack) =
            (self.norm.length(limit) * self.scale, f64::from(size) * self.per_size + least);
        let inner = (length.min(most) - slack) / self.leeway();
        let is_bound = inner > 0.0 && self.screen() == self.norm;
        Band {
            inner: T::from_f64(if is_bound { self.screen().reduced(inner) } else { -1.0 }),
            outer: T::from_f64(self.screen().reduced((length + slack) * self.leeway())),
        }
    }
}
