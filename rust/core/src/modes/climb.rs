//! Takes seeds uphill, all in step, so that those that have come together share their searches.

use fearless_simd::{f64x8, mask64x8, prelude::*};
use fearless_simd_macros::simd;
use serde::{Deserialize, Serialize};

use crate::base::math::exp;
use crate::base::simd::with_simd;
use crate::base::{Control, Points, Result, weighted_quantile};
use crate::distance::lanes::{Axis, Mask, load};
use crate::distance::tile::{LANES, Line};
use crate::distance::{Cloud, Extents, Metric, OCTET, Octet, Rows};
use crate::neighbors::{Packet, Sighting, Surveyor, Terrain, add_pulls, packets};

/// A seed stops once a step is at most this share of the bandwidth.
const LEAST_STEP: f64 = 1e-3;
/// The Gaussian kernel is cut off at this many bandwidths, where it is down to 1.5e-8.
const GAUSSIAN_REACH: f64 = 6.0;

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kernel {
    Flat,
    Gaussian,
}

pub struct Climb<'a> {
    pub terrain: &'a Terrain,
    pub kernel: Kernel,
    pub bandwidth: f64,
    pub blur: Blur,
    pub max_iterations: usize,
}

/// For points that are means of other rows: the typical variance of those, in all and along one line.
///
/// The rim of the flat kernel then fades over their depth. A sharp one would stop seeds between points.
#[derive(Clone, Copy, Default)]
pub struct Blur {
    variance: f64,
    along: f64,
}

impl Blur {
    pub fn of(extents: &Extents, rows: &Rows) -> Self {
        let pairs = extents.variances.iter().enumerate().map(|(row, it)| (*it, rows.weight(row)));
        let variance = weighted_quantile(&mut Vec::from_iter(pairs), 0.5).unwrap_or(0.0);
        Self { variance, along: variance / extents.dimension }
    }
}

/// Where seeds ended.
pub struct Summits {
    pub points: Points,
    /// The weight in each one's last window: 0 if that was empty.
    pub masses: Vec<f64>,
    /// The most steps that a seed took before its last.
    pub iterations: usize,
}

impl Climb<'_> {
    pub fn run(&self, mut seeds: Points, control: &Control) -> Result<Summits> {
        let width = seeds.width();
        let mut summits =
            Summits { points: Points::zeros(width, 0), masses: Vec::new(), iterations: 0 };
        loop {
            control.report("iterations", summits.iterations, None);
            let cloud = Cloud::new(&Rows::of_points(&seeds, None), Metric::Euclidean, control)?;
            let (groups, cycles) =
                (packets(&cloud, |_| true, control)?, self.terrain.cycles_per_query());
            let steps = control.map(seeds.len() * cycles, groups.chunks(1 + 10_000 / cycles), |groups| {
                let (mut window, mut packet) = (Window::new(self, width), self.terrain.packet());
                let mut steps = Points::zeros(width + 2, 0);
                for group in groups {
                    with_simd!(simd => self.step(simd, (&cloud, group.points()), &mut packet, &mut window, control))?;
                    (0..group.points().len()).for_each(|lane| window.finish(&packet, lane, steps.grow()));
                }
                Ok(steps)
            })?;
            let mut climbing = Points::zeros(width, 0);
            for step in steps.iter().flat_map(Points::iter) {
                let ([mass, length], point) = step.split_first_chunk().expect("a step has both");
                if *length > LEAST_STEP * self.bandwidth && summits.iterations < self.max_iterations
                {
                    climbing.push(point);
                } else {
                    summits.points.push(point);
                    summits.masses.push(*mass);
                }
            }
            if climbing.is_empty() {
                return Ok(summits);
            }
            (seeds, summits.iterations) = (climbing, summits.iterations + 1);
        }
    }

    #[simd]
    fn step<S: Simd>(
        &self,
        simd: S,
        seeds: (&Cloud, &[u32]),
        packet: &mut Packet,
        window: &mut Window,
        control: &Control,
    ) -> Result<()> {
        (packet.inner, packet.outer) = ([window.inner; LANES], [window.outer; LANES]);
        window.whole.fill(Line([0.0; LANES]));
        window.rim.fill(Octet::default());
        self.terrain.survey(simd, seeds, packet, window, control)
    }
}

/// For each seed of a packet: the weight around it, and then its pull along each axis.
struct Window {
    inner: f64,
    outer: f64,
    /// The factor from a squared distance to the Gaussian kernel's exponent.
    decay: Option<f64>,
    /// From whole nodes, with a seed in each lane.
    whole: Vec<Axis<f64>>,
    /// From leaves, for one seed after another, with lanes that are yet to be added up.
    rim: Vec<Octet>,
}

impl Window {
    fn new(&Climb { kernel, bandwidth, blur, .. }: &Climb, width: usize) -> Self {
        let limit = |radius| Metric::Euclidean.limit(radius);
        let (inner, outer, decay) = match kernel {
            Kernel::Flat if blur.variance > 0.0 => {
                let middle = (bandwidth * bandwidth - blur.variance)
                    .max(0.25 * bandwidth * bandwidth)
                    .sqrt();
                let depth = (3.0 * blur.along).sqrt().min(middle);
                (limit(middle - depth), limit(middle + depth), None)
            }
            Kernel::Flat => (limit(bandwidth), limit(bandwidth), None),
            Kernel::Gaussian => {
                let decay = (-0.5 / (bandwidth * bandwidth + blur.along)).max(f64::MIN);
                (0.0, limit(GAUSSIAN_REACH * bandwidth), Some(decay))
            }
        };
        let (whole, rim) =
            (vec![Line([0.0; LANES]); width + 1], vec![Octet::default(); LANES * (width + 1)]);
        Self { inner, outer, decay, whole, rim }
    }

    /// Writes a seed's weight, the length of its step, and its new place.
    fn finish(&self, packet: &Packet, lane: usize, out: &mut [f64]) {
        let rim = &self.rim[lane * self.whole.len()..];
        let sum = |at: usize| self.whole[at].0[lane] + rim[at].0.iter().sum::<f64>();
        let (mass, mut squared) = (sum(0), 0.0);
        for (axis, (out, seeds)) in out[2..].iter_mut().zip(&packet.panel).enumerate() {
            *out = seeds.0[lane] + if mass > 0.0 { sum(axis + 1) / mass } else { 0.0 };
            squared += (*out - seeds.0[lane]).powi(2);
        }
        (out[0], out[1]) = (mass, squared.sqrt());
    }
}

impl Surveyor for Window {
    #[inline(always)]
    fn take_whole<S: Simd>(
        &mut self,
        simd: S,
        packet: &Packet,
        lanes: Mask,
        weight: f64,
        mean: &[f64],
    ) {
        let (masses, pulls) = self.whole.split_at_mut(1);
        for part in 0..2 {
            let (own, zero) = (part * OCTET..(part + 1) * OCTET, f64x8::splat(simd, 0.0));
            let is_open = mask64x8::from_bitmask(simd, u64::from(lanes) >> own.start);
            let weights = is_open.select(f64x8::splat(simd, weight), zero);
            (load(simd, &masses[0].0, part) + weights).store_slice(&mut masses[0].0[own.clone()]);
            for ((Line(pulls), Line(seeds)), &mean) in pulls.iter_mut().zip(&packet.panel).zip(mean)
            {
                let gaps = f64x8::splat(simd, mean) - load(simd, seeds, part);
                gaps.mul_add(weights, load(simd, pulls, part)).store_slice(&mut pulls[own.clone()]);
            }
        }
    }

    #[inline(always)]
    fn take_leaf<S: Simd>(&mut self, simd: S, packet: &Packet, lane: usize, leaf: Sighting) {
        let mut weights = [f64x8::splat(simd, 0.0); 2];
        for (part, weights) in weights.iter_mut().enumerate() {
            let (squared, mut own) =
                (load(simd, leaf.squared, part), load(simd, leaf.weights, part));
            if let Some(decay) = self.decay {
                own *= exp(squared * decay);
            } else if self.inner < self.outer {
                own *= ((squared - self.outer) / (self.inner - self.outer)).min(1.0);
            }
            *weights = squared.simd_le(self.outer).select(own, *weights);
        }
        let seed = packet.panel.iter().map(|seeds| seeds.0[lane]);
        add_pulls(simd, &mut self.rim[lane * self.whole.len()..], leaf.panel, seed, weights);
    }
}
