//! Finds the loads that read what a store just before them wrote.
//!
//! Cranelift remembers one store, and only for a load of its type. That misses the words of a copy,
//! and a tag inside one of them. No call and no unknown write may lie between the two, so this holds
//! for a slot that has escaped too, and keeps no value alive across a call.

use crate::frontend::sroa::bits::{Bits, Part, Shape};
use crate::frontend::sroa::operation::{Operation, Transfer};
use crate::frontend::sroa::survey::{Access, Bytes, Effect, Manner, Survey};
use crate::ir::insts;
use crate::ir::ssa::Leftovers;
use cranelift_codegen::ir::{Function, Inst};

/// The most instructions from a store to its load. It bounds the work, and the value's life.
const MAX_DISTANCE: u32 = 32;

pub(super) struct Reload {
    load: Inst,
    bytes: Bytes,
    shape: Shape,
    stored: Part,
}

/// Finds the reloads from stores that `stays` accepts. Any other store is about to be removed, so
/// nothing would be gained by using its value.
pub(super) fn find(func: &Function, survey: &Survey, stays: impl Fn(Inst) -> bool) -> Vec<Reload> {
    let mut reloads = Vec::new();
    for uses in survey.slots.values().filter(|uses| !uses.untouchable) {
        for (index, read) in uses.accesses.iter().enumerate() {
            let Some(load) = plain(survey, read).filter(|_| read.effect == Effect::Read) else {
                continue;
            };
            let is_near = |a: &&Access| a.block == read.block && read.time - a.time <= MAX_DISTANCE;
            let mut earlier = uses.accesses[..index].iter().rev().take_while(is_near);
            if let Some(write) =
                earlier.find(|a| a.effect != Effect::Read && a.bytes.overlap(read.bytes).is_some())
                && let Some(store) = plain(survey, write)
                && write.bytes.contains(read.bytes)
                && stays(write.inst)
                && is_quiet(func, survey, write.inst, read.inst)
            {
                reloads.push(Reload {
                    load: read.inst,
                    bytes: read.bytes,
                    shape: Shape::of(load, survey),
                    stored: Part::new(write.bytes, store.value, Shape::of(store, survey)),
                });
            }
        }
    }
    reloads
}

impl Reload {
    pub fn apply(&self, func: &mut Function, leftovers: &mut Leftovers) {
        let mut pos = insts::before(func, self.load);
        let value = Bits(&mut pos).assemble(&[self.stored], self.bytes, self.shape);
        leftovers.remove(func, self.load, value);
    }
}

/// The load or store of `access`, if it is of just those bytes and of its value's own type.
fn plain<'a>(survey: &'a Survey, access: &Access) -> Option<&'a Transfer> {
    match survey.operation(access)? {
        Operation::Load(it) | Operation::Store(it) => {
            (it.is_plain && access.manner == Manner::Scalar).then_some(it)
        }
        _ => None,
    }
}

/// Whether all that is written between two instructions of a block is known bytes of slots.
fn is_quiet(func: &Function, survey: &Survey, first: Inst, last: Inst) -> bool {
    let after = |&inst: &Inst| func.layout.next_inst(inst);
    let mut between = std::iter::successors(after(&first), after).take_while(|&inst| inst != last);
    between.all(|inst| {
        let data = &func.dfg.insts[inst];
        match Operation::of(func, inst, data) {
            Some(Operation::Store(store)) => survey.bytes_of(&store).is_some(),
            Some(Operation::Load(_)) => true,
            _ => {
                let opcode = data.opcode();
                !(opcode.is_call()
                    || opcode.can_load()
                    || opcode.can_store()
                    || opcode.other_side_effects())
            }
        }
    })
}
