//! Orients each branch so that the right block follows it.
//!
//! Cranelift ignores the layout. It emits blocks in reverse postorder, which puts the second target
//! of a `brif` first. If that target is a loop's exit, the rest of the function lands inside the
//! loop, and regalloc2, which guesses depth from positions, takes all of it for hot.

use crate::analysis::frequency::BlockFrequency;
use crate::analysis::machine::Machine;
use crate::ir::flow::Flow;
use crate::ir::insts::{self, constant};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::condcodes::{CondCode, FloatCC, IntCC};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, InstructionData, Opcode, Value};

/// How many extensions and comparisons with zero are looked through.
const MAX_NEGATIONS: usize = 4;

/// Puts cold blocks last, then a loop's exits, then what is unlikely, and else keeps the frontend's
/// order. Returns how many branches it turned.
pub(super) fn orient(
    func: &mut Function,
    flow: &Flow,
    frequency: &BlockFrequency,
    machine: Machine,
) -> usize {
    let blocks = Vec::from_iter(func.layout.blocks());
    let mut position = SecondaryMap::<Block, usize>::new();
    (blocks.iter().enumerate()).for_each(|(index, &block)| position[block] = index);

    let mut turned = 0;
    for &block in &blocks {
        let Some(branch) = func.layout.last_inst(block) else {
            continue;
        };
        let InstructionData::Brif { arg, blocks, .. } = func.dfg.insts[branch] else {
            continue;
        };
        let weights = frequency.branch_weights(func, flow, block);
        let remoteness = [0, 1].map(|side| {
            let target = blocks[side].block(&func.dfg.value_lists);
            let is_unlikely = 2 * weights[side] < weights[1 - side];
            let inner = frequency.forest.innermost(block);
            let leaves = inner.is_some_and(|lp| !frequency.forest.contains(lp, target));
            let outside = leaves.then(|| u32::MAX - frequency.depth(target));
            (
                func.is_effectively_cold(target),
                outside,
                is_unlikely,
                position[target],
            )
        });
        let wants_turn = remoteness[0] < remoteness[1];
        let (test, negated) = underlying_test(func, arg);
        // Where a test cannot be negated for free, it decides the order.
        let (condition, swap) = match wants_turn != negated {
            true => match negate(func, test, branch, machine) {
                Some(opposite) => (opposite, wants_turn),
                None => (test, negated),
            },
            false => (test, wants_turn),
        };
        if let InstructionData::Brif { arg, blocks, .. } = &mut func.dfg.insts[branch] {
            *arg = condition;
            if swap {
                blocks.reverse();
                turned += 1;
            }
        }
    }
    turned
}

/// The value that `condition` tests against zero, and whether it is true for zero.
fn underlying_test(func: &Function, mut condition: Value) -> (Value, bool) {
    let mut negated = false;
    for _ in 0..MAX_NEGATIONS {
        match func
            .dfg
            .value_def(condition)
            .inst()
            .map(|inst| func.dfg.insts[inst])
        {
            Some(InstructionData::Unary {
                opcode: Opcode::Uextend,
                arg,
            }) if func.dfg.value_type(arg).bits() == 8 && !is_loaded(func, arg) => condition = arg,
            Some(InstructionData::IntCompare {
                args: [value, zero],
                cond: cond @ (IntCC::Equal | IntCC::NotEqual),
                ..
            }) if constant::signed(func, zero) == Some(0) => {
                negated ^= cond == IntCC::Equal;
                condition = value;
            }
            _ => break,
        }
    }
    (condition, negated)
}

fn is_loaded(func: &Function, value: Value) -> bool {
    insts::defined_by(func, value, Opcode::Load).is_some()
}

pub(super) fn is_comparison(func: &Function, value: Value) -> bool {
    let def = func.dfg.value_def(value).inst();
    def.is_some_and(|inst| matches!(insts::opcode(func, inst), Opcode::Icmp | Opcode::Fcmp))
        && !func.dfg.value_type(value).is_vector()
}

/// The opposite of `test`, if lowering folds it into `branch` as well.
fn negate(func: &mut Function, test: Value, branch: Inst, machine: Machine) -> Option<Value> {
    let ty = func.dfg.value_type(test);
    let def = func.dfg.value_def(test).inst();
    let def = def.map(|inst| func.dfg.insts[inst]);
    let mut pos = insts::before(func, branch);
    match def {
        Some(InstructionData::IntCompare { cond, args, .. }) => {
            Some(pos.ins().icmp(cond.complement(), args[0], args[1]))
        }
        // Cranelift has no unordered comparisons for aarch64.
        Some(InstructionData::FloatCompare { cond, args, .. }) => (machine.is_x86()
            || matches!(cond, FloatCC::Equal | FloatCC::NotEqual))
        .then(|| pos.ins().fcmp(cond.complement(), args[0], args[1])),
        _ if ty.bits() > 64 => None,
        _ => {
            let zero = pos.ins().iconst(ty, 0);
            Some(pos.ins().icmp(IntCC::Equal, test, zero))
        }
    }
}

/// Starts each join with an instruction that emits nothing.
///
/// regalloc2 reloads an operand of a block's first instruction on every edge into the block, and
/// each of those edges then needs a block and a jump of its own.
pub(super) fn pad_joins(func: &mut Function, flow: &Flow) {
    use Opcode::{Jump, SequencePoint, Trap};
    for &block in flow.domtree.cfg_rpo() {
        if let Some(first) = func.layout.first_inst(block)
            && flow.incoming(block).len() > 1
            && !matches!(insts::opcode(func, first), Jump | Trap | SequencePoint)
        {
            insts::before(func, first).ins().sequence_point();
        }
    }
}
