//! The regions of a variable that operands touch, and their bit masks.

use std::ops::Range;

/// The units that one mask stands for.
const WORD: u64 = u64::BITS as u64;

/// Storage that overlaps no other: a register, a flag, a slot, the memory at one base. Its units
/// are bytes, or bits if it is a flag.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Var(pub u32);

/// Evenly spaced elements of a variable. Element `i` belongs to its instruction's `i`th lane.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Region {
    /// The variable.
    pub var: Var,
    /// Where the first element starts.
    pub offset: u32,
    /// The units in an element.
    pub size: u32,
    /// From one element's start to the next one's. At zero, all lanes share one element.
    pub stride: u32,
    /// The number of elements.
    pub count: u32,
}

impl Region {
    /// `count` elements of `size` units, `stride` apart.
    pub fn strided(var: Var, offset: u32, size: u32, stride: u32, count: u32) -> Self {
        Self {
            var,
            offset,
            size,
            stride,
            count,
        }
    }

    /// One element.
    pub fn contiguous(var: Var, offset: u32, size: u32) -> Self {
        Self::strided(var, offset, size, size, 1)
    }

    pub(super) fn element(self, index: u32) -> Range<u64> {
        let start = u64::from(self.offset) + u64::from(index) * u64::from(self.stride);
        start..start + u64::from(self.size)
    }

    /// The part of an element that no other element shares.
    pub(super) fn exclusive(self, index: u32) -> Range<u64> {
        let Range { mut start, mut end } = self.element(index);
        if index > 0 {
            start = start.max(self.element(index - 1).end);
        }
        if index + 1 < self.count {
            end = end.min(self.element(index + 1).start);
        }
        start..end
    }

    /// Each word that the region touches, with its mask there.
    pub(super) fn words(self) -> impl Iterator<Item = (u64, u64)> {
        let span = match self.count {
            0 => 0..0,
            count => self.element(0).start..self.element(count - 1).end,
        };
        let words = span.start / WORD..span.end.div_ceil(WORD);
        let masks = words.map(move |word| {
            if self.stride <= self.size {
                return (word, mask(span.clone(), word));
            }
            let elements = self.elements_in(word).map(|index| self.element(index));
            (word, elements.fold(0, |all, units| all | mask(units, word)))
        });
        masks.filter(|&(_, mask)| mask != 0)
    }

    /// A range that holds every element which touches `word`.
    pub(super) fn elements_in(self, word: u64) -> Range<u32> {
        if self.stride == 0 {
            return 0..self.count;
        }
        let first_from = |unit: u64, origin: u64| {
            let index = unit.saturating_sub(origin).div_ceil(self.stride.into());
            index.min(self.count.into()) as u32
        };
        let first = self.element(0);
        first_from(word * WORD + 1, first.end)..first_from((word + 1) * WORD, first.start)
    }
}

/// The mask of `units` in `word`.
pub(super) fn mask(units: Range<u64>, word: u64) -> u64 {
    let below = |unit: u64| match unit.saturating_sub(word * WORD) {
        bits @ 0..WORD => (1 << bits) - 1,
        _ => u64::MAX,
    };
    below(units.end) & !below(units.start)
}
