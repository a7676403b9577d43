//! Works out from a function's own accesses how much guard region stands behind its memories.
//!
//! The cache key does not cover an engine's guard sizes, so any engine may ask for a function. But
//! Wasmtime leaves an access at a 32-bit index unchecked only if the reservation and the guard hold
//! its last byte at every index. Such an access is a witness: for 4 GiB if it reaches one byte from
//! its index, and for a page more otherwise, since both sizes are rounded up to pages. All linear
//! memories of an engine have the same sizes.
//!
//! Some accesses have the same address and witness nothing: one at a constant index, which may be
//! known to be in bounds; one whose index an earlier instruction checks; and those of an inlined
//! `memory.copy`, which are marked as never trapping.
//!
//! The sandbox checker relies on the result, so this shares no code with the passes.

use super::host::heap_definition;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, Inst, Opcode, TrapCode, Value, types};

const PAGE: u64 = 4096;

/// What the accesses of one function show.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Guards {
    /// Bytes from a memory's base that are sure to be the memory or to fault.
    pub reserved_bytes: u64,
    /// Whether an access has an explicit bounds check.
    pub has_checks: bool,
}

/// A load or store of a linear memory, at an index that is not constant.
struct Access {
    index: Value,
    is_guarded: bool,
    is_single_byte: bool,
}

impl Guards {
    pub fn of(func: &Function) -> Self {
        let dfg = &func.dfg;
        let mut uses = vec![0_u8; dfg.num_values()];
        let mut note_use = |value| {
            let value = match dfg.value_is_alias(value) {
                true => dfg.resolve_aliases(value),
                false => value,
            };
            uses[value.index()] = uses[value.index()].saturating_add(1);
        };
        let mut accesses = Vec::new();
        for block in func.layout.blocks() {
            let mut next = func.layout.first_inst(block);
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                // Every function comes here, and `inst_values` costs several times as much.
                let data = &dfg.insts[inst];
                if data.opcode().is_branch() {
                    dfg.inst_values(inst).for_each(&mut note_use);
                } else {
                    let args = data.arguments(&dfg.value_lists);
                    args.iter().copied().for_each(&mut note_use);
                    if let Some(access) = Access::of(func, inst) {
                        accesses.push(access);
                    }
                }
            }
        }
        let mut guards = Self::default();
        for access in accesses {
            let is_narrow = operands(func, access.index, Opcode::Uextend)
                .is_some_and(|[index]| func.dfg.value_type(index) == types::I32);
            if is_narrow && !access.is_guarded && uses[access.index.index()] == 1 {
                let reserved = (1 << 32) + if access.is_single_byte { 0 } else { PAGE };
                guards.reserved_bytes = guards.reserved_bytes.max(reserved);
            } else {
                guards.has_checks = true;
            }
        }
        guards
    }
}

/// How Wasmtime has put the address of a linear memory's load or store together.
pub(super) struct Address {
    pub base: Value,
    index: Value,
    is_guarded: bool,
    has_offset: bool,
}

impl Address {
    pub fn of(func: &Function, inst: Inst) -> Option<Self> {
        let (dfg, data) = (&func.dfg, &func.dfg.insts[inst]);
        let offset = data.load_store_offset()?;
        if data.memflags_trap_code(dfg)? != TrapCode::HEAP_OUT_OF_BOUNDS || offset != 0 {
            return None;
        }
        let address = *dfg.inst_args(inst).last()?;
        let guard = operands(func, address, Opcode::SelectSpectreGuard)
            .or_else(|| operands(func, address, Opcode::Select));
        let [first, second] = operands(func, guard.map_or(address, |[_, _, at]| at), Opcode::Iadd)?;
        // Wasmtime adds a static offset last, and only if it is not zero.
        let sum = operands(func, first, Opcode::Iadd).filter(|_| is_constant(func, second));
        let [base, index] = sum.unwrap_or([first, second]);
        Some(Self {
            base,
            index,
            is_guarded: guard.is_some(),
            has_offset: sum.is_some(),
        })
    }
}

impl Access {
    fn of(func: &Function, inst: Inst) -> Option<Self> {
        let (dfg, address) = (&func.dfg, Address::of(func, inst)?);
        heap_definition(func, dfg.value_def(address.base).inst()?)?;
        let index = address.index;
        let narrow = operands(func, index, Opcode::Uextend).map_or(index, |[narrow]| narrow);
        let is_byte = matches!(
            dfg.insts[inst].opcode(),
            Opcode::Uload8 | Opcode::Sload8 | Opcode::Istore8
        ) || dfg.ctrl_typevar(inst) == types::I8;
        (!is_constant(func, narrow)).then_some(Self {
            index,
            is_guarded: address.is_guarded,
            is_single_byte: is_byte && !address.has_offset,
        })
    }
}

fn is_constant(func: &Function, value: Value) -> bool {
    operands::<0>(func, value, Opcode::Iconst).is_some()
}

/// The operands of the instruction that defines `value`, if it has this opcode and that many.
fn operands<const N: usize>(func: &Function, value: Value, opcode: Opcode) -> Option<[Value; N]> {
    let inst = func.dfg.value_def(value).inst()?;
    let data = Some(&func.dfg.insts[inst]).filter(|data| data.opcode() == opcode)?;
    let args = <[Value; N]>::try_from(data.arguments(&func.dfg.value_lists)).ok()?;
    Some(args.map(|arg| func.dfg.resolve_aliases(arg)))
}
