//! Sends a jump past a branch that its constant arguments decide.
//!
//! ```text
//!     v1 = iconst.i32 1
//!     jump block1(v1)                     =>     jump block3
//! block1(v2: i32):
//!     br_table v2, block9, [block2, block3]
//! ```
//!
//! Wasm has no `goto`, so Go's compiler spells every jump in this way, and LLVM those that do not
//! nest. The block that is skipped has no effects, and its parameters are put back into SSA form.
//! The cost is linear, plus a budget for the new parameters.

mod chains;
mod plan;
#[cfg(test)]
mod tests;

use super::tails::{self, Tail};
use crate::ir::flow::{Flow, make_editable};
use crate::ir::stack::scratch_key;
use crate::pass::{Interest, Pass, PassContext, RemarkKind};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{BlockArg, Function, InstBuilder};
use plan::{Bypass, Refusal};
use std::iter::{once, repeat};

pub(crate) const PASS: Pass = Pass {
    name: "thread-jumps",
    summary: "sends a jump past a branch that its constant arguments decide",
    interest: Interest::Loops,
    run,
};

/// A tag may pass through so many joins on its way to its test.
const ROUNDS: usize = 3;

fn run(func: &Function, cx: &mut PassContext) -> Option<Function> {
    // A guest's compiler has threaded all that its own language can express.
    if cx.host.sandbox().is_some() {
        return thread(func, cx, Refusals::Told);
    }
    let mut threaded = None;
    for refusals in once(Refusals::Told)
        .chain(repeat(Refusals::Untold))
        .take(ROUNDS)
    {
        let latest = threaded.as_ref().unwrap_or(func);
        let merged = chains::merge(latest);
        match thread(merged.as_ref().unwrap_or(latest), cx, refusals) {
            Some(output) => threaded = Some(output),
            None => break,
        }
    }
    threaded
}

/// A later round meets the refusals of the first again.
#[derive(Clone, Copy, PartialEq)]
enum Refusals {
    Told,
    Untold,
}

fn thread(func: &Function, cx: &mut PassContext, refusals: Refusals) -> Option<Function> {
    if !plan::has_candidates(func) {
        return None;
    }
    // The sandbox checker sees by the shape of the control flow that scratch memory is cleared.
    if (func.sized_stack_slots.values()).any(|slot| slot.key == scratch_key()) {
        cx.remark(RemarkKind::Missed, func, None, Refusal::HasScratch);
        return None;
    }
    let flow = Flow::of(func);
    let mut bypasses = Vec::new();
    for (block, verdict) in plan::build(func, &flow, cx.host, cx.budget) {
        match verdict {
            Ok(bypass) => bypasses.push(bypass),
            Err(_) if refusals == Refusals::Untold => {}
            Err(refusal) => cx.remark(RemarkKind::Missed, func, Some(block), refusal),
        }
    }
    bypasses.first()?;

    let mut output = func.clone();
    make_editable(&mut output, &flow);
    let stubs = Vec::from_iter(bypasses.iter().map(|b| add_stubs(&mut output, b)));
    if tails::restore_ssa(&mut output, &stubs, cx.budget).is_none() {
        cx.remark(RemarkKind::Missed, func, None, Refusal::TooManyJoins);
        return None;
    }
    for bypass in &bypasses {
        let count = bypass.jumps.len();
        let message = format!("{count} of the jumps here now go past its branch");
        cx.remark(RemarkKind::Applied, func, Some(bypass.block), message);
        cx.count("jumps threaded", count);
    }
    Some(output)
}

/// Leads each jump to a new block, which has the parameters of the skipped one and goes where that
/// one would.
fn add_stubs(func: &mut Function, bypass: &Bypass) -> Tail {
    let mut blocks = vec![bypass.block];
    for jump in &bypass.jumps {
        let stub = tails::empty_copy(func, bypass.block, jump.edge);
        let args = Vec::from_iter(jump.args.iter().map(|&arg| BlockArg::from(arg)));
        let mut pos = FuncCursor::new(func).at_bottom(stub);
        pos.ins().jump(jump.target, &args);
        blocks.push(stub);
    }
    let with_params = |block| (block, func.dfg.block_params(block).to_vec());
    Tail(blocks.into_iter().map(with_params).collect())
}
