//! Questions about CLIF and small edits of it: instructions, control flow and SSA form.

pub(crate) mod flow;
pub(crate) mod insts;
pub(crate) mod ssa;
pub(crate) mod stack;
