//! Gives loops under fuel their invariant code motion back, within a bound.
//!
//! A runtime that counts fuel turns Cranelift's code motion off: code that is hoisted from an arm
//! which is not taken costs time and no fuel, and a guest could write any amount of it. But if no
//! block grows by more than a constant factor, neither does the time that fuel does not pay for. So
//! the optimizer first runs with code motion, and its result is kept if that holds.

use super::twin;
use crate::host::{Host, Poll};
use crate::release::CODE_MOTION;
use cranelift_codegen::ir::{Function, Inst};
use cranelift_codegen::isa::TargetIsa;

/// A block may get this many times its size, which leaves room for canonical NaNs.
const GROWTH: usize = 4;
/// It may get this many instructions more. The registers hold fewer values than that.
const HOISTED: usize = 64;

/// `func` as Cranelift optimizes it with code motion, if the bound holds.
pub(super) fn optimize(func: &Function, isa: &dyn TargetIsa) -> Option<Function> {
    let mut optimized = func.clone();
    let isa = twin(isa, &[(CODE_MOTION, "true")]).ok()?;
    super::optimize(&mut optimized, &*isa).ok()?;
    let size = |func: &Function, block| func.layout.block_insts(block).count();
    let is_bounded = (optimized.layout.blocks())
        .all(|block| size(&optimized, block) <= GROWTH * size(func, block) + HOISTED);
    is_bounded.then_some(optimized)
}

pub(super) fn fuel_polls(func: &Function, host: &dyn Host) -> impl Iterator<Item = Inst> {
    let ends = (func.layout.blocks()).filter_map(|block| func.layout.last_inst(block));
    ends.filter(|&end| host.poll(func, end) == Some(Poll::Fuel))
}
