//! Keeps a loop's floats apart from the values that carry them across calls.
//!
//! ```text
//! block1(v1: f32):                        block1(v1: f32):
//!     v2 = fadd v1, v0                        v2 = fadd v1, v0
//!     brif v9, block1(v2), block2             brif v9, block1(v2), block2
//! block2:                         =>      block2:
//!     call fn0()                              v3 = bor v2, v2
//!     return v2                               call fn0()
//!                                             return v3
//! ```
//!
//! A *web* is a set of values that block arguments connect, and regalloc2 merges it into one bundle.
//! No float register survives a call, so a web that crosses one is split, often inside a loop, where
//! the spill and the reload then lengthen a recurrence. A copy ends the web outside the loop.

use super::spill_estimate::SpillEstimate;
use super::split::copy;
use crate::analysis::frequency::BlockFrequency;
use crate::analysis::machine::{Machine, class_of};
use crate::budget::Budget;
use crate::ir::flow::{Flow, defining_block};
use crate::ir::insts;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, BlockArg, Function, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The most dominators to climb, for each instruction of the function.
const STEPS_PER_INST: usize = 4;

/// Cuts the values that cross a call out of the webs of quiet loops. Returns how many copies it made.
pub(super) fn cut_at_calls(
    func: &mut Function,
    (flow, frequency): (&Flow, &BlockFrequency),
    estimate: &SpillEstimate,
    machine: Machine,
    budget: &Budget,
) -> usize {
    let mut crossing = webs_of_quiet_loops(func, flow, frequency);
    crossing.retain(|&value| estimate.crosses_calls.contains(value));
    if crossing.is_empty() {
        return 0;
    }
    let budget = budget.linear_share(func, STEPS_PER_INST);
    let is_quiet =
        |block| (frequency.forest.innermost(block)).is_some_and(|lp| frequency.is_quiet(lp));

    // The copy takes over where the value has left its loop, or else at once for a parameter.
    let mut heirs = FxHashMap::<Value, SmallVec<[(Block, Value); 2]>>::default();
    heirs.extend(crossing.iter().map(|&value| (value, SmallVec::new())));
    let heir_place = |func: &Function, value: Value, user: Block| {
        let home = defining_block(func, value)?;
        if !is_quiet(home) {
            let is_param = func.dfg.value_def(value).inst().is_none();
            return (is_param && !flow.incoming(home).is_empty()).then_some(home);
        }
        let above = std::iter::successors(Some(user), |&block| flow.domtree.idom(block));
        let below_home = above.take_while(|&block| block != home && budget.spend(1).is_ok());
        let outside = below_home.filter(|&block| frequency.depth(block) < frequency.depth(home));
        outside.last()
    };
    let mut count = 0;
    for inst in Vec::from_iter(insts::all(func)) {
        let block = (func.layout.inst_block(inst)).expect("it is in the layout");
        let mut operands = SmallVec::<[Value; 8]>::from_iter(func.dfg.inst_values(inst));
        let own = func.dfg.inst_args(inst).len();
        for (position, operand) in operands.iter_mut().enumerate() {
            let Some(known) = heirs.get_mut(operand) else {
                continue;
            };
            if let Some(place) = heir_place(func, *operand, block) {
                budget.charge(known.len());
                let heir = known.iter().find(|heir| heir.0 == place).map(|heir| heir.1);
                let heir = heir.or_else(|| {
                    let heir = copy(func, *operand, func.layout.first_inst(place)?, machine)?;
                    known.push((place, heir));
                    count += 1;
                    Some(heir)
                });
                *operand = heir.unwrap_or(*operand);
            }
            // As an argument, it would join the web again.
            if position >= own
                && !is_quiet(block)
                && let Some(argument) = copy(func, *operand, inst, machine)
            {
                *operand = argument;
                count += 1;
            }
        }
        func.dfg.overwrite_inst_values(inst, operands.into_iter());
    }
    count
}

/// The floats and vectors that share a web with a parameter of a quiet loop's header.
fn webs_of_quiet_loops(func: &Function, flow: &Flow, frequency: &BlockFrequency) -> Vec<Value> {
    let is_float = |value: &Value| class_of(func.dfg.value_type(*value)) == 1;
    let forest = &frequency.forest;
    let quiet = forest
        .outermost_first()
        .filter(|&lp| frequency.is_quiet(lp));
    let params = quiet.flat_map(|lp| func.dfg.block_params(forest.header(lp)));
    let mut members: Vec<Value> = params.copied().filter(is_float).collect();
    if members.is_empty() {
        return members;
    }
    let mut links = FxHashMap::<Value, SmallVec<[Value; 2]>>::default();
    for edge in flow.edges(func) {
        let params = func.dfg.block_params(edge.target(func));
        for (&param, arg) in params.iter().zip(edge.args(func)) {
            if let BlockArg::Value(arg) = arg
                && is_float(&arg)
            {
                links.entry(param).or_default().push(arg);
                links.entry(arg).or_default().push(param);
            }
        }
    }
    let mut seen = EntitySet::new();
    seen.extend(members.iter().copied());
    // The list is its own queue.
    let mut next = 0;
    while let Some(member) = members.get(next) {
        let linked = links.remove(member).unwrap_or_default();
        members.extend(linked.into_iter().filter(|&value| seen.insert(value)));
        next += 1;
    }
    members
}
