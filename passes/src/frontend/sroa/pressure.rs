//! Whether a slot's pieces would crowd the registers of a loop.
//!
//! Think of an interpreter's state: each iteration takes one of many arms, and that touches a few
//! fields. Promoted, every field is a parameter where the arms meet, and the register allocator
//! moves those that do not fit on every iteration.

use super::pieces::Split;
use super::refusal::Refusal;
use super::survey::{Manner, SlotUses, Survey};
use crate::analysis::machine::Machine;
use cranelift_codegen::ir::Block;
use smallvec::SmallVec;

/// About how many pieces stay in registers across a call. One register is left to other values.
pub(super) fn registers_across_calls(machine: Machine) -> u64 {
    u64::from(machine.preserved[0].cast_unsigned()) - 1
}

/// About how many pieces of one class stay in registers where there is no call. Two registers are
/// left for temporaries.
pub(super) fn registers_in_class(machine: Machine) -> u64 {
    u64::from(machine.registers[0].cast_unsigned()) - 2
}

/// Refuses a split that would crowd the registers of a loop. Its joins must have been placed.
pub(super) fn check(survey: &Survey, uses: &SlotUses, split: &Split) -> Result<(), Refusal> {
    if split.pieces.len() as u64 <= registers_across_calls(survey.machine) {
        return Ok(());
    }
    let timeline = &survey.timeline;
    let mut params = SmallVec::<[(Block, bool); 32]>::new();
    for piece in &split.pieces {
        // A slot that is first used inside a loop is a temporary, and dead at its header.
        let is_carried =
            |&&join: &&Block| uses.accesses[0].time < timeline.blocks[join].iteration.0;
        let joins = piece.joins.iter().filter(is_carried);
        params.extend(joins.map(|&join| (join, piece.shape.ty.is_int())));
    }
    params.sort_unstable();
    let mut loss = 0;
    for alike in params.chunk_by(|a, b| a == b) {
        let (join, count) = (alike[0].0, alike.len() as u64);
        let (start, end) = timeline.blocks[join].iteration;
        let registers = match timeline.has_call_between(start, end) {
            true => registers_across_calls(survey.machine),
            false => registers_in_class(survey.machine),
        };
        if count > registers {
            loss += (count - registers) * survey.weight(join);
        }
    }
    let freed = uses
        .accesses
        .iter()
        .filter(|a| !matches!(a.manner, Manner::Opaque(_)));
    let gains = freed.map(|a| split.touching(a.bytes).len() as u64 * survey.weight(a.block));
    (loss == 0 || loss <= gains.sum())
        .then_some(())
        .ok_or(Refusal::Crowded)
}
