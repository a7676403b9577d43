//! Shapes Cranelift's optimized code for lowering and for regalloc2.
//!
//! ```text
//! block1(v1: i32):                        block1(v1: i32):
//!     store v1, v0                            v2 = iadd v1, v9
//!     v2 = iadd v1, v9                        store v2, v0
//!     store v2, v0                  =>        brif v2, block2, block1(v2)
//!     v3 = load.i32 v0
//!     brif v3, block1(v2), block2
//! ```
//!
//! The steps are listed in [`run`], and each has a module that says why it pays. None of them adds
//! an effect or a branch, or changes the order of effects. They remove accesses that the def-use
//! [chains](crate::analysis::chains) show to be needless, and otherwise only move, repeat and respell pure
//! instructions. So their guesses about registers and frequencies can cost time, and never
//! correctness. The cost is near linear, and liveness has a budget.

mod branches;
mod cold;
mod counters;
mod describe;
mod fused_traps;
mod indexes;
mod lanes;
mod liveness;
mod memory;
mod operands;
mod pieces;
mod placement;
mod places;
mod replacements;
mod schedule;
mod spill_estimate;
mod split;
#[cfg(test)]
mod tests;
mod webs;

pub use describe::listing;

use crate::analysis::chains::Chains;
use crate::analysis::frequency::BlockFrequency;
use crate::analysis::machine::Machine;
use crate::ir::flow::{Flow, make_editable};
use crate::ir::insts;
use crate::ir::ssa::params;
use crate::pass::{Interest, Pass, PassContext, RemarkKind};
use cranelift_codegen::ir::Function;
use replacements::Replacements;
use spill_estimate::SpillEstimate;
use std::fmt;

pub(crate) const PASS: Pass = Pass {
    name: "local-dataflow",
    summary: "removes needless accesses, and shapes the code for the register allocator",
    interest: Interest::HotCode,
    run,
};

#[derive(Clone, Copy)]
enum Refusal {
    OtherTarget,
    TooManyLiveValues,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::OtherTarget => "the target is neither x86-64 nor aarch64",
            Self::TooManyLiveValues => "too many values live too long, so none is split",
        })
    }
}

fn run(input: &Function, cx: &mut PassContext) -> Option<Function> {
    let Some(machine) = Machine::of(cx.isa) else {
        cx.remark(RemarkKind::Missed, input, None, Refusal::OtherTarget);
        return None;
    };
    let mut output = input.clone();
    let func = &mut output;
    let flow = Flow::of(func);
    make_editable(func, &flow);
    insts::blank_old_branches(func);
    cx.count(
        "blocks marked cold",
        cold::mark(func, &flow, cx.host.profile()),
    );
    let frequency = BlockFrequency::of(func, &flow, cx.host.profile(), |header| {
        cx.has_fast_copy(header)
    });

    counters::align_twins(func, &flow, &frequency);
    cx.replaced = params::simplify(func, &flow);
    cx.count("parameters merged", cx.replaced.len());
    operands::fold_offsets(func);
    remove_accesses(func, &flow, cx);

    cx.count(
        "branches turned",
        branches::orient(func, &flow, &frequency, machine),
    );
    let flow = Flow::of(func);
    if machine.is_x86() {
        operands::prefer_sums(func);
        cx.count("indexes widened", indexes::widen_indexes(func, &frequency));
    }
    operands::localize(func, &flow, &frequency, machine);
    let counts = insts::sweep(func);

    cx.count(
        "stretches reordered",
        schedule::relieve(func, &counts, machine),
    );
    if machine.is_x86() {
        cx.count(
            "loads paired with users",
            schedule::pair_loads(func, &counts),
        );
        cx.count(
            "operands swapped",
            operands::commute(func, &frequency, counts),
        );
    }
    cx.count(
        "updates rearranged",
        counters::separate(func, &flow, &frequency),
    );
    if shorten_live_ranges(func, &flow, &frequency, machine, cx).is_none() {
        cx.remark(RemarkKind::Missed, input, None, Refusal::TooManyLiveValues);
    }

    if machine.is_x86() {
        let widened = indexes::widen_params(func, &flow, &frequency);
        cx.count("parameters widened", widened.len());
        cx.replaced.extend(widened);
    }
    if machine.is_legacy_sse {
        memory::keep_from_fusing(func);
    }
    fused_traps::keep_places(input, func, cx.host);
    branches::pad_joins(func, &flow);
    let sunk = placement::sink_unlikely(func, &flow, &frequency);
    cx.count("blocks moved out of line", sunk);
    let sunk = placement::sink_edges(func, &flow, &frequency);
    cx.count("edges moved out of line", sunk);
    (output != *input).then_some(output)
}

fn remove_accesses(func: &mut Function, flow: &Flow, cx: &mut PassContext) {
    let (chains, replaced) = (&mut Chains::default(), &mut Replacements::default());
    let lanes = lanes::simplify(func, chains, replaced);
    let removed = memory::simplify(func, flow, cx.host, chains, replaced);
    cx.count("lane operations removed", lanes);
    cx.count("loads removed", removed.loads);
    cx.count("stores removed", removed.stores);
    cx.replaced.extend(replaced.apply(func));
}

/// Rematerializes and copies the values that would be spilled. None if liveness is over its budget.
fn shorten_live_ranges(
    func: &mut Function,
    flow: &Flow,
    frequency: &BlockFrequency,
    machine: Machine,
    cx: &mut PassContext,
) -> Option<()> {
    let mut estimate = SpillEstimate::of(func, flow, frequency, machine, cx.budget)?;
    let repeated = split::rematerialize(func, frequency, &estimate);
    cx.count("values computed again", repeated);
    if repeated > 0 {
        insts::sweep(func);
    }
    if estimate.spills() && frequency.has_quiet_loops() {
        // The estimate is still valid: the rematerialized values held no register.
        let copies = split::copy_into_loops(func, flow, frequency, &mut estimate, machine);
        cx.count("values copied for loops", copies);
    }
    if frequency.has_quiet_loops() {
        let copies = webs::cut_at_calls(func, (flow, frequency), &estimate, machine, cx.budget);
        cx.count("floats copied around calls", copies);
    }
    Some(())
}
