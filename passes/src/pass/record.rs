//! What one pass did to one function, and why not more.

use crate::host::{Check, Trial};
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Block, SourceLoc, StackSlot};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::time::Duration;

/// One pass on one function.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct PassRun {
    /// The pass's name.
    pub pass: &'static str,
    /// This step's number for bisection, from 1.
    pub step: u64,
    /// What came of it.
    pub outcome: Outcome,
    /// Wall time, with the checks of its output.
    pub time: Duration,
    /// The steps that it charged to the function's budget. Unlike the time, they never vary.
    #[doc(hidden)]
    pub work: u64,
    /// What it did and what it declined.
    pub remarks: Vec<Remark>,
    /// Its counters, by name.
    pub stats: BTreeMap<&'static str, u64>,
    /// The fast copies that it made.
    #[doc(hidden)]
    pub fast_copies: Vec<FastCopy>,
    /// If it renumbered the stack slots, the old number of each.
    #[doc(hidden)]
    pub old_slots: Option<Vec<StackSlot>>,
    /// The headers of loops whose iterations it found not to depend on each other, given that
    /// different arrays do not overlap and that subscripts stay within their rows.
    pub parallel_loops: Vec<Block>,
    /// The function afterwards, if [`Options::print_after`](crate::pipeline::Options::print_after) asked.
    pub text: Option<String>,
    /// The kernels that it planned on, if [`Options::print_after`](crate::pipeline::Options::print_after) asked.
    pub kernels: Vec<KernelText>,
}

/// The ways into a fast copy.
#[derive(Clone, Debug)]
pub struct FastCopy {
    /// A block that runs each time that its loop is entered.
    pub entered: Block,
    /// A block that runs only when it is taken.
    pub taken: Block,
    /// The block from which on it would gain by a function of its own.
    pub separable: Option<Block>,
    /// In a rehearsal, a block for each part of its test, which runs when that fails.
    pub failures: Vec<(Block, Check)>,
}

/// A loop or a nest in the kernel IR, at one stage. The text is for reading, and its form may change.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct KernelText {
    /// The header of the loop.
    pub header: Block,
    /// `lifted`, `rescheduled` or `in lanes`.
    pub stage: &'static str,
    /// The kernel.
    pub text: String,
}

/// The kernel under a heading, as comments of CLIF.
impl fmt::Display for KernelText {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "; kernel of {}, {}", self.header, self.stage)?;
        (self.text.lines()).try_for_each(|line| writeln!(f, ";   {line}"))
    }
}

/// What came of a pass.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Outcome {
    /// It rewrote the function.
    Changed,
    /// It left the function as it was.
    Unchanged,
    /// It was past the bisection limit.
    Skipped,
}

/// A pass's word on one place in a function. Displaying it gives the message alone, and with `{:#}` that
/// also names the values and blocks of a loop.
#[derive(Clone)]
#[non_exhaustive]
pub struct Remark {
    /// The pass's name.
    pub pass: &'static str,
    /// Whether it acted or declined.
    pub kind: RemarkKind,
    /// The block that it speaks of, such as a loop's header; none for a slot or the whole function.
    /// An earlier pass may have made it.
    pub block: Option<Block>,
    /// Its place in the function as that was handed over: a block, an instruction, a slot or the
    /// function itself. A remark on a loop that an earlier pass made is placed at the original loop.
    pub origin: AnyEntity,
    /// The source location of that block or instruction, or the default if it has none.
    pub srcloc: SourceLoc,
    /// In the verdict on a loop, the source location of the branch that closes it. Compilers mostly
    /// give that the line of the loop's statement.
    pub loop_end: Option<SourceLoc>,
    /// What in the loop is the cause of a refusal, if one instruction is.
    pub culprit: Option<Culprit>,
    /// What to change in the program, if something may help.
    pub advice: Option<&'static str>,
    /// With a profile, the instructions that the loop ran. Those of inner loops count only if a fast
    /// copy has them too.
    pub work: Option<u64>,
    /// With a profile, how often the loop's fast copy would have run.
    pub trial: Option<Trial>,
    /// Whether the loop is refused as one is that only finishes what an unrolled loop has left.
    #[doc(hidden)]
    pub may_be_remainder: bool,
    /// A block at the start of that fast copy.
    #[doc(hidden)]
    pub fast_copy: Option<Block>,
    pub(super) message: Arc<dyn fmt::Display + Send + Sync>,
}

/// The instruction that keeps a loop from getting a fast copy.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Culprit {
    /// What to call it, such as `the call` or `the access`.
    pub noun: &'static str,
    /// As [`Remark::origin`].
    pub origin: AnyEntity,
    /// Its source location, or the default if it has none.
    pub srcloc: SourceLoc,
}

/// Whether a remark tells of a change or of a refusal.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum RemarkKind {
    /// The pass made a change.
    Applied,
    /// The pass declined.
    Missed,
}

impl fmt::Display for Remark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        self.message.fmt(f)
    }
}

impl fmt::Debug for Remark {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?} by {}: {self}", self.kind, self.pass)
    }
}
