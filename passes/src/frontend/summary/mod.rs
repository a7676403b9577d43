//! Sums a function up for its callers: what it does through its pointers, and whether to inline it.

mod pointers;

use super::callees::Accesses;
use crate::host::{Body, CallSite, Host, Opacity, Summary};
use crate::ir::insts;
use crate::release;
use cranelift_codegen::ir::{ArgumentPurpose, Function, GlobalValueData, Inst, Opcode, Value};

/// No larger body is inlined anywhere.
pub(super) const MAX_SIZE: usize = 300;
/// The inliner also copies blocks and declarations, whether they are used or not.
const MAX_ENTITIES: usize = 4 * MAX_SIZE;

/// The summary of `func`, which the passes have made of `original`. The host knows only that one.
pub(crate) fn of(func: &Function, original: &Function, host: &dyn Host) -> Summary {
    Summary {
        facts: pointers::infer(func, host),
        body: body(func, original, host),
    }
}

fn body(func: &Function, original: &Function, host: &dyn Host) -> Result<Body, Opacity> {
    let dfg = &func.dfg;
    let is_code = |&inst: &Inst| {
        !insts::is_constant(func, inst)
            && !matches!(insts::opcode(func, inst), Opcode::Jump | Opcode::StackAddr)
    };
    let size = insts::all(func).filter(is_code).count();
    let cases: usize = dfg
        .jump_tables
        .values()
        .map(|table| table.as_slice().len())
        .sum();
    let entities =
        dfg.num_blocks() + dfg.ext_funcs.len() + dfg.signatures.len() + func.global_values.len();
    let is_promising = |inst: Inst| {
        (dfg.insts[inst].memflags_data(dfg)).is_some_and(|own| own.readonly() || own.can_move())
    };
    let mut slots = original.sized_stack_slots.keys();

    if size > MAX_SIZE || entities + cases + insts::all(func).count() > MAX_ENTITIES {
        Err(Opacity::TooLarge)
    } else if host
        .definition(original)
        .is_some_and(|own| own.ownership.role.is_some() || own.ownership.constructs.is_some())
    {
        Err(Opacity::Counts)
    } else if needs_frame(func)
        || slots.any(|slot| host.slot_is_volatile(original, slot))
        || host.ownership(original).keep_lifetimes
    {
        Err(Opacity::NeedsFrame)
    } else if dfg.alias_regions.iter().next().is_some() || insts::all(func).any(is_promising) {
        Err(Opacity::LocalPromises)
    } else if insts::all(func).any(|inst| lends_unsized(func, inst, host)) {
        Err(Opacity::Unsized)
    } else {
        let func = func.clone();
        Ok(Body { func, size })
    }
}

/// Whether `inst` is a call whose facts take a size from an argument's slot, and that is not one of `func`'s.
fn lends_unsized(func: &Function, inst: Inst, host: &dyn Host) -> bool {
    CallSite::of(func, inst).is_some_and(|call| {
        let accesses = Accesses::of(host, &call);
        let mut args = call.args.iter().enumerate();
        args.any(|(at, &arg)| accesses.relies_on_end(at) && !points_into_slot(func, arg))
    })
}

/// Whether `value` is the address of a stack slot, or that plus a constant.
pub(super) fn points_into_slot(func: &Function, value: Value) -> bool {
    let base = insts::as_sum(func, value).map_or(value, |(base, _)| base);
    insts::defined_by(func, base, Opcode::StackAddr).is_some()
}

fn needs_frame(func: &Function) -> bool {
    use ArgumentPurpose::{Normal, StructReturn};
    use Opcode::*;
    let is_symbol = |value: &GlobalValueData| matches!(value, GlobalValueData::Symbol { .. });
    let sees_frame = |inst| {
        let opcode = insts::opcode(func, inst);
        matches!(
            opcode,
            GetFramePointer | GetStackPointer | GetReturnAddress | StackSwitch
        ) || opcode.is_call() && opcode.is_terminator()
    };
    release::stack_limit(func).is_some()
        || func.dfg.values_labels.is_some()
        || !func.debug_tags.is_empty()
        || !func.dynamic_stack_slots.is_empty()
        || func
            .sized_stack_slots
            .values()
            .any(|slot| slot.key.is_some())
        || !func.global_values.values().all(is_symbol)
        || !func
            .signature
            .params
            .iter()
            .all(|param| matches!(param.purpose, Normal | StructReturn))
        || insts::all(func).any(sees_frame)
}
