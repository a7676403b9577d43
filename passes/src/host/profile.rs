//! What a run of the program showed of one function.

use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, SourceLoc, Value};
use rustc_hash::FxHashMap;
use std::fmt;

/// A block is rare if another of its function ran this many times as often.
const RARITY: u64 = 1000;

/// Measurements of a function as it is handed to the passes. They steer only guesses, so wrong ones
/// cost speed and never change a result. What is left out is estimated.
#[derive(Clone, Debug, Default)]
pub struct FunctionProfile {
    counts: SecondaryMap<Block, Option<u64>>,
    greatest: u64,
    strides: FxHashMap<Value, i64>,
    trials: FxHashMap<SourceLoc, Trial>,
}

/// How the test before a loop's fast copy came out in a recorded run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Trial {
    /// How often the loop was entered.
    pub entered: u64,
    /// How often the test passed.
    pub passed: u64,
    /// The part that failed most often, if any did.
    pub failure: Check,
}

/// A part of the test before a fast copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Check {
    /// There are enough iterations to pay.
    Count,
    /// Strides, steps and first values are as the copy assumes.
    Shape,
    /// Every access is in bounds.
    Bounds,
    /// What is written is far enough from what else is accessed.
    Overlap,
}

impl Check {
    /// Every part. A stored profile names one by its position here.
    #[doc(hidden)]
    pub const ALL: [Self; 4] = [Self::Count, Self::Shape, Self::Bounds, Self::Overlap];
}

impl Trial {
    #[doc(hidden)]
    pub fn new(entered: u64, passed: u64, failure: Check) -> Self {
        Self {
            entered,
            passed: passed.min(entered),
            failure,
        }
    }
}

impl fmt::Display for Trial {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self {
            entered, passed, ..
        } = self;
        write!(f, "the fast copy runs {passed} of {entered} times")?;
        f.write_str(match self.failure {
            _ if passed == entered => "",
            Check::Count => ", and otherwise the loop is too short",
            Check::Shape => ", and otherwise a stride, a step or a size is not as it assumes",
            Check::Bounds => ", and otherwise the whole loop would not stay in bounds",
            Check::Overlap => ", and otherwise its arrays overlap",
        })
    }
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

    /// Says how the test came out before the loop whose last branch is at `end`.
    #[doc(hidden)]
    pub fn set_trial(&mut self, end: SourceLoc, trial: Trial) {
        self.trials.insert(end, trial);
    }

    pub(crate) fn trial(&self, end: SourceLoc) -> Option<Trial> {
        self.trials.get(&end).copied()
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
