//! Guesses the type of the elements that a vector store writes.
//!
//! Wasm's vectors have no lane type, so the guess comes from the operations that made the value.
//! Any guess is sound. A wrong one keeps the loop from being rolled up.

use super::VECTOR_BYTES;
use super::lanes::shuffle_mask;
use crate::analysis::expr::int;
use crate::ir::insts::{self, defined_by};
use crate::loops::nest::region::Region;
use cranelift_codegen::ir::{Function, Inst, Opcode, Type, Value, types};

/// How many operations that only move bits are looked through.
const REACH: u32 = 6;
/// How many instructions after a store are searched for its scalar counterpart.
const NEARBY: usize = 200;

/// The type of the elements of `vector`, which `store` writes.
pub(super) fn type_of(region: &Region, store: Inst, vector: Value) -> Type {
    let func = region.control.func;
    // A copy or a fill has no operation to tell. Its remainder, which comes next, does.
    let next = |&inst: &Inst| {
        func.layout.next_inst(inst).or_else(|| {
            let block = func.layout.next_block(func.layout.inst_block(inst)?)?;
            func.layout.first_inst(block)
        })
    };
    let mut later = std::iter::successors(Some(store), next).take(NEARBY);
    let in_remainder = later.find_map(|inst| {
        let opcode = Some(insts::opcode(func, inst)).filter(|opcode| opcode.can_store())?;
        let is_guests = !func.dfg.insts[inst].memflags_data(&func.dfg)?.notrap()
            || region.control.host.sandbox().is_none();
        let ty = insts::memory_type(opcode, func.dfg.ctrl_typevar(inst))?;
        (is_guests && crate::loops::analysis::is_plain(ty)).then_some(ty)
    });
    made_as(func, vector, in_remainder.unwrap_or(types::I64), REACH)
}

/// The type of the lanes that the operations behind `vector` compute, or else `guess`.
fn made_as(func: &Function, vector: Value, guess: Type, reach: u32) -> Type {
    use Opcode::*;
    let Some(inst) = func.dfg.value_def(vector).inst().filter(|_| reach > 0) else {
        return guess;
    };
    let among = |operands: &[Value]| {
        let mut types = (operands.iter()).map(|&own| made_as(func, own, guess, reach - 1));
        types.find(|&ty| ty != guess).unwrap_or(guess)
    };
    let own = func.dfg.value_type(vector).lane_type();
    match (insts::opcode(func, inst), func.dfg.inst_args(inst)) {
        (Load | Vconst, _) => guess,
        (Bitcast | Band | Bor | Bxor | Bnot, operands) => among(operands),
        (Bitselect | Select, [_, operands @ ..]) => among(operands),
        // Wasm loads a lane as an integer, whatever it holds.
        (Splat | ScalarToVector | Insertlane, &[.., scalar])
            if own.bits() == guess.bits() && defined_by(func, scalar, Load).is_some() =>
        {
            guess
        }
        (Shuffle, operands) => {
            let (ty, moved) = (among(operands), granule(&shuffle_mask(func, inst)));
            if ty.bytes() <= moved {
                ty
            } else {
                int(8 * moved)
            }
        }
        _ if crate::loops::analysis::is_plain(own) => own,
        _ => guess,
    }
}

/// The most bytes that a shuffle by `mask` keeps together.
fn granule(mask: &[u8; VECTOR_BYTES as usize]) -> u32 {
    let keeps = |&size: &u32| mask.chunks(size as usize).all(super::lanes::is_one_lane);
    [8, 4, 2].into_iter().find(keeps).unwrap_or(1)
}
