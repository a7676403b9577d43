//! Keeps the place of a load's trap when lowering may fuse the load into a later instruction.
//!
//! A fused load is reported at the source location of that instruction, which may be another or
//! none. Which loads fuse depends on opcodes and operands that this pass changes, so every load is
//! taken to fuse as far as lowering can see: through values with one use, up to the next effect.
//! Those users take the load's location. One that has a trap of its own is fenced off instead.

use crate::analysis::heap_address::HeapAddress;
use crate::host::Host;
use crate::ir::insts;
use crate::release::AccessFlags;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Opcode, Value};

pub(super) fn keep_places(before: &Function, after: &mut Function, host: &dyn Host) {
    let (counts, all) = (insts::use_counts(after), Vec::from_iter(insts::all(after)));
    // For a value with one use, the position of the load that could be fused through it.
    let mut sources = SecondaryMap::<Value, Option<usize>>::new();
    // A load passes no effect but other loads, which may be fused themselves.
    let mut first_open = 0;
    for (position, &inst) in all.iter().enumerate() {
        let args = after.dfg.inst_args(inst).iter();
        let latest = args.filter_map(|&arg| sources[arg]).max();
        let source = latest.filter(|&source| source >= first_open);
        if let Some(load) = source.map(|source| all[source]) {
            match remedy(before, after, host, [load, inst]) {
                Remedy::None => {}
                Remedy::Relabel => {
                    let srcloc = after.srcloc(load);
                    after.set_srcloc(inst, srcloc);
                }
                Remedy::Fence => drop(insts::before(after, inst).ins().sequence_point()),
            }
        }
        if insts::has_effect(insts::opcode(after, inst)) {
            first_open = position;
        } else if let &[result] = after.dfg.inst_results(inst)
            && counts[result] == 1
        {
            sources[result] = match insts::is_pure(after, inst) {
                true => source,
                false => is_trapping_load(after, inst).then_some(position),
            };
        }
    }
}

enum Remedy {
    None,
    /// The user takes the load's source location, as it has no trap of its own.
    Relabel,
    /// A sequence point emits no code, but no load is fused across one.
    Fence,
}

fn remedy(before: &Function, after: &Function, host: &dyn Host, pair: [Inst; 2]) -> Remedy {
    let [load, user] = pair;
    let opcode = insts::opcode(after, user);
    let computes = !insts::has_effect(opcode) && !opcode.can_load();
    if computes || matches!(opcode, Opcode::Brif | Opcode::BrTable) {
        return Remedy::Relabel;
    }
    let Some(position) = insts::address_position(after, user) else {
        let may_fuse = opcode.can_trap() && after.srcloc(user) != after.srcloc(load);
        return if may_fuse {
            Remedy::Fence
        } else {
            Remedy::None
        };
    };
    // An access fuses only as the store of an update in place. In a heap, that cannot trap.
    let address = after.dfg.inst_args(user)[position];
    if !is_update(after, pair) {
        Remedy::None
    } else if HeapAddress::of(after, host, address).is_some() {
        Remedy::Relabel
    } else if is_update(before, pair) {
        // Cranelift fuses it with no help from us.
        Remedy::None
    } else {
        Remedy::Fence
    }
}

fn is_trapping_load(func: &Function, inst: Inst) -> bool {
    insts::address_position(func, inst) == Some(0)
        && func.dfg.insts[inst].access_trap(&func.dfg).is_some()
        && !func.srcloc(inst).is_default()
}

/// Whether `store` writes the bytes that `load` reads.
fn is_update(func: &Function, [load, store]: [Inst; 2]) -> bool {
    let place = |inst, position| {
        let address = *func.dfg.inst_args(inst).get(position)?;
        let offset = func.dfg.insts[inst].load_store_offset()?;
        let size = insts::access_size(func, inst)?;
        Some((func.dfg.resolve_aliases(address), offset, size))
    };
    place(load, 0) == place(store, 1)
}
