//! What one pass did to one function, and why not more.

use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Block, SourceLoc};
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
    /// For each loop that it versioned, a block that runs only when the fast copy is taken.
    #[doc(hidden)]
    pub fast_copies: Vec<Block>,
    /// The first blocks of the fast copies that would gain by a function of their own.
    #[doc(hidden)]
    pub separable: Vec<Block>,
    /// The headers of loops whose iterations it found not to depend on each other, given that
    /// different arrays do not overlap and that subscripts stay within their rows.
    pub parallel_loops: Vec<Block>,
    /// The function afterwards, if [`Options::print_after`](crate::pipeline::Options::print_after) asked.
    pub text: Option<String>,
    /// The kernels that it planned on, if [`Options::print_after`](crate::pipeline::Options::print_after) asked.
    pub kernels: Vec<KernelText>,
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

/// A pass's word on one place in a function. Displaying it gives the message alone.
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
    pub(super) message: Arc<dyn fmt::Display + Send + Sync>,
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
