//! The neighbours of points that have few, which spares an index that scans from looking again.

/// With its length, a list takes 128 bytes.
const MOST: usize = 31;

#[derive(Clone, Copy, Debug)]
struct List {
    len: Option<u8>,
    slots: [u32; MOST],
}

const UNKNOWN: List = List { len: None, slots: [0; MOST] };

/// A list that is known is complete, and includes its own point.
#[derive(Clone, Debug, Default)]
pub struct Memo {
    lists: Vec<List>,
}

impl Memo {
    pub fn get(&self, slot: u32) -> Option<&[u32]> {
        let list = self.lists.get(slot as usize)?;
        Some(&list.slots[..list.len?.into()])
    }

    /// Keeps all neighbours of a point, unless they are too many.
    pub fn learn(&mut self, slot: u32, neighbors: &[u32]) {
        if neighbors.len() <= MOST {
            self.lists.resize(self.lists.len().max(slot as usize + 1), UNKNOWN);
            let list = &mut self.lists[slot as usize];
            list.slots[..neighbors.len()].copy_from_slice(neighbors);
            list.len = Some(neighbors.len() as u8);
        }
    }

    /// Tells the neighbours of a new point about it.
    pub fn introduce(&mut self, slot: u32, neighbors: &[u32]) {
        self.edit(neighbors, |slots, len| match len {
            _ if slots[..len].contains(&slot) => Some(len),
            MOST => None,
            _ => {
                slots[len] = slot;
                Some(len + 1)
            }
        });
    }

    /// Forgets a point that has these neighbours.
    pub fn dismiss(&mut self, slot: u32, neighbors: &[u32]) {
        self.edit(neighbors, |slots, len| {
            let Some(at) = slots[..len].iter().position(|other| *other == slot) else {
                return Some(len);
            };
            slots[at] = slots[len - 1];
            Some(len - 1)
        });
        self.edit(&[slot], |_, _| None);
    }

    /// Applies `change`, which gives the new length, to those lists of `points` that are known.
    fn edit(&mut self, points: &[u32], change: impl Fn(&mut [u32; MOST], usize) -> Option<usize>) {
        for &point in points {
            if let Some(List { len: known @ Some(_), slots }) = self.lists.get_mut(point as usize) {
                *known = known.and_then(|len| change(slots, len.into())).map(|len| len as u8);
            }
        }
    }
}
