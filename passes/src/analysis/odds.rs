//! Guesses which way a branch goes, by the rules of Ball and Larus that hold for compiled Wasm.
//!
//! In profiles of C and Rust programs, each of these sides was taken about one time in four.

use crate::ir::flow::Edge;
use crate::ir::insts::{self, constant};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Function, InstructionData, Opcode, Value};

const LIKELY: u64 = 3;
/// How far into a block a call is looked for.
const NEAR: usize = 32;

/// The odds of the two targets, if `block` ends in a `brif`.
pub(super) fn of(func: &Function, block: Block) -> Option<[u64; 2]> {
    let InstructionData::Brif { arg, .. } = func.dfg.insts[func.layout.last_inst(block)?] else {
        return None;
    };
    let mut odds = [1; 2];
    if let Some(holds) = usual_outcome(func, arg) {
        odds[usize::from(!holds)] *= LIKELY;
    }
    for edge in Edge::leaving(func, block) {
        let mut near = func.layout.block_insts(edge.target(func)).take(NEAR);
        if !near.any(|inst| insts::opcode(func, inst).is_call()) {
            odds[edge.index] *= LIKELY;
        }
    }
    Some(odds)
}

/// A number is seldom negative, and seldom equal to a given constant other than zero.
fn usual_outcome(func: &Function, condition: Value) -> Option<bool> {
    use IntCC::*;
    let test = insts::operands(func, condition, Opcode::Uextend).map_or(condition, |[test]| test);
    let InstructionData::IntCompare { cond, args, .. } =
        func.dfg.insts[func.dfg.value_def(test).inst()?]
    else {
        return None;
    };
    match (cond, constant::signed(func, args[1])?) {
        (Equal | NotEqual, 0) => None,
        (Equal, _) | (SignedLessThan | SignedLessThanOrEqual, -1..=1) => Some(false),
        (NotEqual, _) | (SignedGreaterThan | SignedGreaterThanOrEqual, -1..=1) => Some(true),
        _ => None,
    }
}
