//! What a run of the program showed of one function.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Value};
use rustc_hash::FxHashMap;

/// A block is rare if another of its function ran this many times as often.
const RARITY: u64 = 1000;

/// Measurements of a function as it is handed to the passes. They steer only guesses, so wrong ones
/// cost speed and never change a result. What is left out is estimated.
#[derive(Clone, Debug, Default)]
pub struct FunctionProfile {
    counts: SecondaryMap<Block, Option<u64>>,
    greatest: u64,
    strides: FxHashMap<Value, i64>,
}

impl FunctionProfile {
    /// Says how often `block` ran.
    pub fn set_count(&mut self, block: Block, count: u64) {
        self.counts[block] = Some(count);
        self.greatest = self.greatest.max(count);
    }

    /// Says by how many bytes `address`, the operand of a load or a store, mostly moved on.
    pub fn set_stride(&mut self, address: Value, bytes: i64) {
        self.strides.insert(address, bytes);
    }

    /// How often `block` ran, if that is known.
    pub fn count(&self, block: Block) -> Option<u64> {
        self.counts[block]
    }

    /// Whether `blocks` took so little of the function's time that they are worth no more code.
    pub(crate) fn are_rare(&self, blocks: &[Block]) -> bool {
        let most = blocks.iter().filter_map(|&block| self.count(block)).max();
        most.is_some_and(|most| most <= self.greatest / RARITY)
    }

    pub(crate) fn stride(&self, address: Value) -> Option<i64> {
        self.strides.get(&address).copied()
    }
}
