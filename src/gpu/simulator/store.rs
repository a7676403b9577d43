//! Simulated storage, which tracks whether each byte has been written.

use crate::gpu::isa::Ty;

/// An element, with all bits set in `defined` for each byte that has a value.
#[derive(Clone, Copy, Default)]
pub(super) struct Cell {
    pub bits: u64,
    pub defined: u64,
}

impl Cell {
    pub fn known(bits: u64) -> Self {
        let defined = u64::MAX;
        Self { bits, defined }
    }

    pub fn value(self, ty: Ty) -> Option<u64> {
        (self.defined & ty.ones() == ty.ones()).then_some(self.bits & ty.ones())
    }
}

/// A register file or some scratch memory.
pub(super) struct Store {
    /// The contents. Both vectors have a word to spare, so that every element is reached as part of
    /// a whole word.
    bits: Vec<u8>,
    defined: Vec<u8>,
}

impl Store {
    pub fn undefined(size: u32) -> Self {
        Self {
            bits: vec![0; size as usize + 8],
            defined: vec![0; size as usize + 8],
        }
    }

    pub fn holds(&self, at: u64, ty: Ty) -> bool {
        at.saturating_add(ty.bytes().into()) <= self.bits.len() as u64 - 8
    }

    pub fn read(&self, at: u32) -> Cell {
        let word = |bytes: &[u8]| {
            bytes[at as usize..]
                .first_chunk()
                .map_or(0, |&w| u64::from_le_bytes(w))
        };
        Cell {
            bits: word(&self.bits),
            defined: word(&self.defined),
        }
    }

    pub fn write(&mut self, at: u32, ty: Ty, cell: Cell) {
        let old = self.read(at);
        let merge = |bytes: &mut [u8], old: u64, new: u64| {
            let word = old & !ty.ones() | new & ty.ones();
            bytes[at as usize..][..8].copy_from_slice(&word.to_le_bytes());
        };
        merge(&mut self.bits, old.bits, cell.bits);
        merge(&mut self.defined, old.defined, cell.defined);
    }
}
