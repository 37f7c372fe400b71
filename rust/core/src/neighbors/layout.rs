//! Sorts points into the leaves of a binary tree, sixteen at most to a leaf.
//!
//! A split at the median is balanced whatever the order or the repeats of the points, as equal keys
//! go by index. The grid instead gives each point the code of its cell, with the bits of the axes
//! interleaved, and splits at the highest bit that differs: a radix sort, which reads the points
//! only once. A cell that is still full gets a finer grid of its own. Time is O(n log n).

use fearless_simd::{f64x8, prelude::*};

use super::check_size;
use crate::base::simd::{inlined, with_simd};
use crate::base::{Control, Points, Result};
use crate::distance::tile::LANES;
use crate::distance::{Cloud, exact, larger, smaller};

#[derive(Clone, Copy, PartialEq)]
pub enum Cut {
    /// At the median of the axis along which a sample varies most.
    Axis,
    /// At the median of the line between two far points.
    Direction,
    Cells,
    /// In the order given.
    Anywhere,
}

/// Splits at the median fill their leaves, so they take over from the grid at this size.
const LEAST_CELL: usize = 4 * LANES;
/// They also take over at this depth, which bounds that of the tree.
const DEEPEST_CELL: u8 = 48;

/// The items whose cells are worked out side by side.
const RUN: usize = 64;

/// A point's index in the low half, and its key for the current split in the high half.
type Item = u64;

#[derive(Clone, Copy)]
pub struct Leaf {
    /// Spare lanes repeat the first.
    pub points: [u32; LANES],
    pub len: u8,
    pub depth: u8,
}

impl Leaf {
    pub fn points(&self) -> &[u32] {
        &self.points[..self.len.into()]
    }
}

/// The points that `includes` picks, in groups of near ones.
pub fn packets(
    cloud: &Cloud,
    includes: impl Fn(usize) -> bool,
    control: &Control,
) -> Result<Vec<Leaf>> {
    check_size(cloud.len())?;
    leaves(cloud, includes, if cloud.width() <= 3 { Cut::Cells } else { Cut::Axis }, control)
}

/// The leaves from left to right. With their depths, that is the whole tree.
pub fn leaves(
    cloud: &Cloud,
    includes: impl Fn(usize) -> bool,
    cut: Cut,
    control: &Control,
) -> Result<Vec<Leaf>> {
    let mut items = Vec::with_capacity(cloud.len());
    items.extend((0..cloud.len()).filter(|&point| includes(point)).map(|point| point as Item));
    let (count, splitter) = (items.len(), Splitter { cloud, cut, control });
    let cycles = count * if cut == Cut::Direction { cloud.width() + 16 } else { 16 };
    let is_large = |part: &Part| part.items.len() > (count / 32).clamp(2048, 1 << 14);
    let mut parts = vec![Part { items: &mut items, depth: 0, has_cells: false }];
    while parts.iter().any(is_large) {
        let halve =
            |part| Ok(if is_large(&part) { splitter.split(part)?.into() } else { vec![part] });
        parts = control.map(cycles, parts.into_iter(), halve)?.into_iter().flatten().collect();
    }
    let leaves = control.map(8 * cycles, parts.into_iter(), |part| {
        let (mut leaves, mut waiting) = (Vec::new(), vec![part]);
        while let Some(part) = waiting.pop() {
            match *part.items {
                [] => {}
                [first, ..] if part.items.len() <= LANES => {
                    let mut points = [first as u32; LANES];
                    points.iter_mut().zip(&*part.items).for_each(|(to, item)| *to = *item as u32);
                    leaves.push(Leaf { points, len: part.items.len() as u8, depth: part.depth });
                }
                _ => waiting.extend(splitter.split(part)?.into_iter().rev()),
            }
        }
        Ok(leaves)
    })?;
    Ok(leaves.concat())
}

struct Part<'a> {
    items: &'a mut [Item],
    depth: u8,
    /// Whether the keys are the codes of cells.
    has_cells: bool,
}

struct Splitter<'a> {
    cloud: &'a Cloud<'a>,
    cut: Cut,
    control: &'a Control<'a>,
}

impl Splitter<'_> {
    fn split<'a>(&self, Part { items, depth, has_cells }: Part<'a>) -> Result<[Part<'a>; 2]> {
        let mut bit = None;
        if self.cut == Cut::Cells && items.len() > LEAST_CELL && depth < DEEPEST_CELL {
            bit = has_cells.then(|| highest_differing_bit(items)).flatten();
            if bit.is_none() {
                self.key_by_cell(items)?;
                bit = highest_differing_bit(items);
            }
        }
        let coded_axis = (has_cells && bit.is_none() && items.len() <= LEAST_CELL)
            .then(|| widest_coded_axis(items, self.cloud.width().min(3)))
            .flatten();
        let middle = match bit {
            Some(bit) => partition(items, |item| item >> bit & 1 == 0),
            None => {
                let middle = (items.len() / 2).next_multiple_of(LANES);
                match self.cut {
                    Cut::Anywhere => {}
                    Cut::Cells if coded_axis.is_some() => {}
                    Cut::Direction => self.key_by_direction(items),
                    Cut::Axis | Cut::Cells => self.key_by_axis(items),
                }
                let order = coded_axis.map_or(Item::MAX, |bits| bits | Item::from(u32::MAX));
                items.select_nth_unstable_by_key(middle, |item| item & order);
                middle
            }
        };
        let halves: [_; 2] = items.split_at_mut(middle).into();
        let has_cells = bit.is_some() || coded_axis.is_some();
        Ok(halves.map(|items| Part { items, depth: depth + 1, has_cells }))
    }

    #[inline(always)]
    fn along(&self, axis: usize, items: impl Iterator<Item = Item>, mut visit: impl FnMut(f64)) {
        self.cloud.for_each_along(axis, items.map(|item| (point(item), ())), |(), x| visit(x));
    }

    fn key_by_axis(&self, items: &mut [Item]) {
        let middle = self.cloud.row(point(items[items.len() / 2]));
        let scatter = |axis| {
            let (origin, [mut count, mut sum, mut squares]) = (middle.at(axis), [0.0; 3]);
            self.along(axis, sample(items), |x| {
                (count, sum, squares) =
                    (count + 1.0, sum + (x - origin), squares + (x - origin) * (x - origin));
            });
            (squares - sum * sum / count, axis)
        };
        let widest = (0..self.cloud.width()).map(scatter).max_by(|a, b| a.0.total_cmp(&b.0));
        let (scatter, axis) = widest.unwrap_or_default();
        let (origin, scale) =
            (middle.at(axis), if scatter > 0.0 { scatter.sqrt().recip() } else { 1.0 });
        let items = items.iter_mut().map(|item| (point(*item), item));
        self.cloud
            .for_each_along(axis, items, |item, x| set_key(item, key_of((x - origin) * scale)));
    }

    fn key_by_direction(&self, items: &mut [Item]) {
        let row = |item: Item| self.cloud.row(point(item));
        let mut ends = Points::zeros(self.cloud.width(), 2);
        row(items[0]).copy_to(&mut ends[1]);
        for end in 0..2 {
            let distances =
                sample(items).map(|item| (exact::between(row(item), &ends[1 - end]), item));
            let (_, farthest) = distances.max_by(|a, b| a.0.total_cmp(&b.0)).unwrap_or_default();
            row(farthest).copy_to(&mut ends[end]);
        }
        let scale = exact::between(&ends[0], &ends[1]).max(f64::MIN_POSITIVE).recip();
        let to = |item, end: usize| exact::between(row(item), &ends[end]);
        items
            .iter_mut()
            .for_each(|item| set_key(item, key_of((to(*item, 0) - to(*item, 1)) * scale)));
    }

    /// Cubic cells over the first three axes.
    fn key_by_cell(&self, items: &mut [Item]) -> Result<()> {
        const TASK: usize = 1 << 13;
        let (axes, cycles) = (self.cloud.width().min(3), 8 * items.len());
        let extents = self.control.map(cycles, items.chunks(TASK), |items| {
            let mut extents = [(f64::MAX, f64::MIN); 3];
            for (items, axis) in items.chunks(RUN).flat_map(|it| (0..axes).map(move |at| (it, at))) {
                let (values, (least, most)) = (self.run_along(axis, items), extents[axis]);
                extents[axis] = with_simd!(simd => {
                    let values = values.as_chunks().0.iter().map(|it| f64x8::load_array_ref(simd, it));
                    let ends = [least, most].map(|end| f64x8::splat(simd, end));
                    let [least, most] = values.fold(ends, inlined!(|[a, b]: [f64x8<_>; 2], it| [a.min(it), b.max(it)]));
                    (least.reduce_min(), most.reduce_max())
                });
            }
            Ok(extents)
        })?;
        let (mut low, mut side) = ([0.0; 3], f64::MIN_POSITIVE);
        for (axis, low) in low.iter_mut().enumerate().take(axes) {
            *low = extents.iter().map(|it| it[axis].0).fold(f64::MAX, smaller);
            side = extents.iter().map(|it| it[axis].1 - *low).fold(side, larger);
        }
        let last = f64::from(last_cell(axes));
        let scale = (last / side).min(f64::MAX);
        self.control.map(cycles, items.chunks_mut(TASK), |items| {
            for items in items.chunks_mut(RUN) {
                let mut codes = [0; RUN];
                for (axis, low) in low.into_iter().enumerate().take(axes) {
                    let values = self.run_along(axis, items);
                    with_simd!(_ => for at in 0..RUN {
                        // Adding 2^52 leaves the nearest whole number in the low bits.
                        let cell = smaller((values[at] - low) * scale, last) + (1u64 << 52) as f64;
                        let cell = cell.to_bits() as u32;
                        let bits = if axes == 3 { every_third_bit(cell) } else { every_second_bit(cell) };
                        codes[at] = codes[at] << 1 | bits;
                    });
                }
                items.iter_mut().zip(codes).for_each(|(item, code)| set_key(item, code));
            }
            Ok(())
        })?;
        Ok(())
    }

    /// One coordinate of some items. Spare places repeat the first.
    #[inline]
    fn run_along(&self, axis: usize, items: &[Item]) -> [f64; RUN] {
        let mut values = [self.cloud.row(point(items[0])).at(axis); RUN];
        let places = items.iter().map(|&item| point(item)).zip(&mut values);
        self.cloud.for_each_along(axis, places, |value, x| *value = x);
        values
    }
}

/// About eight items of a small part, and more of a large one.
fn sample(items: &[Item]) -> impl Iterator<Item = Item> {
    items.iter().copied().step_by(items.len() / (items.len() / 32).clamp(8, 64))
}

#[inline(always)]
fn point(item: Item) -> usize {
    item as u32 as usize
}

#[inline(always)]
fn set_key(item: &mut Item, key: u32) {
    *item = u64::from(key) << 32 | u64::from(*item as u32);
}

#[inline(always)]
fn key_of(value: f64) -> u32 {
    let bits = (value as f32).to_bits();
    bits ^ ((bits as i32 >> 31) as u32 | 1 << 31)
}

fn highest_differing_bit(items: &[Item]) -> Option<u32> {
    let differing = with_simd!(_ => items.iter().fold(0, |bits, item| bits | (item ^ items[0])));
    differing.checked_ilog2().filter(|bit| *bit >= 32)
}

/// The bits of the axis along which the codes of cells reach farthest, unless that is only a few
/// cells. It spares a split the reading of the points.
fn widest_coded_axis(items: &[Item], axes: usize) -> Option<Item> {
    const FEWEST_CELLS: u32 = 16;
    let spread = if axes == 3 { every_third_bit } else { every_second_bit };
    let last_axis = Item::from(spread(last_cell(axes))) << 32;
    let reach = |shift: usize| {
        let cells = items.iter().map(|item| item >> shift & last_axis);
        let (least, most) = cells.fold((Item::MAX, 0), |(a, b), it| (a.min(it), b.max(it)));
        // A borrow passes through the bits between, so spread numbers subtract as others do.
        ((most - least) & last_axis, shift)
    };
    let (cells, shift) = with_simd!(_ => (1..axes).map(reach).fold(reach(0), Ord::max));
    (cells >> 32 >= spread(FEWEST_CELLS).into()).then_some(last_axis << shift)
}

fn last_cell(axes: usize) -> u32 {
    if axes == 3 { 1023 } else { 65_535 }
}

/// Moves some items to the front, and counts them. It takes no branch.
#[inline(always)]
pub(super) fn partition<T: Copy>(items: &mut [T], is_front: impl Fn(T) -> bool) -> usize {
    let mut front = 0;
    for at in 0..items.len() {
        let item = items[at];
        items.swap(at, front);
        front += usize::from(is_front(item));
    }
    front
}

#[inline(always)]
fn every_second_bit(cell: u32) -> u32 {
    let steps = [(8, 0x00ff_00ff), (4, 0x0f0f_0f0f), (2, 0x3333_3333), (1, 0x5555_5555)];
    steps.into_iter().fold(cell, |bits, (shift, mask)| (bits | bits << shift) & mask)
}

#[inline(always)]
fn every_third_bit(cell: u32) -> u32 {
    let steps = [(16, 0x0300_00ff), (8, 0x0300_f00f), (4, 0x030c_30c3), (2, 0x0924_9249)];
    steps.into_iter().fold(cell, |bits, (shift, mask)| (bits | bits << shift) & mask)
}
