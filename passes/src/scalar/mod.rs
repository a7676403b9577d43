//! The passes for ordinary code, which leave it fewer spills, loads, jumps and bounds checks.

pub(crate) mod cheap_polls;
pub(crate) mod inline_bulk;
pub(crate) mod local_dataflow;
pub(crate) mod lower_switches;
pub(crate) mod merge_checks;
pub(crate) mod pin_stores;
pub(crate) mod rotate_loops;
mod tails;
pub(crate) mod thread_jumps;
pub(crate) mod widen_arguments;
