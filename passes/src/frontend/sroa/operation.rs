//! Recognizes the instructions that move a known number of bytes.

use crate::ir::insts::{self, constant};
use cranelift_codegen::ir::{
    ExternalName, Function, Inst, InstructionData, LibCall, MemFlagsData, Opcode, Type, Value,
};

#[derive(Clone, Copy, Debug)]
pub(super) enum Operation {
    Load(Transfer),
    Store(Transfer),
    /// A call of `routine`, which is `memcpy` or `memmove`.
    Copy {
        to: Value,
        from: Value,
        bytes: u32,
        routine: LibCall,
    },
    Fill {
        to: Value,
        byte: Value,
        bytes: u32,
    },
}

/// A load or a store that is not atomic.
#[derive(Clone, Copy, Debug)]
pub(super) struct Transfer {
    pub address: Value,
    pub offset: i64,
    /// What is loaded or stored.
    pub value: Value,
    /// The type in memory. It is narrower than the value's if that is extended or truncated.
    pub ty: Type,
    /// Whether it neither extends nor truncates.
    pub is_plain: bool,
    pub flags: MemFlagsData,
}

impl Operation {
    #[inline(always)]
    pub fn of(func: &Function, inst: Inst, data: &InstructionData) -> Option<Self> {
        let dfg = &func.dfg;
        let transfer = |opcode, address, offset, value, flags| {
            Some(Transfer {
                address,
                offset,
                value,
                ty: memory_type(opcode, dfg.value_type(value))?,
                is_plain: matches!(opcode, Opcode::Load | Opcode::Store),
                flags: dfg.mem_flags[flags],
            })
        };
        match *data {
            InstructionData::Load {
                opcode,
                arg,
                flags,
                offset,
            } => {
                transfer(opcode, arg, offset.into(), dfg.first_result(inst), flags).map(Self::Load)
            }
            InstructionData::Store {
                opcode,
                args: [value, address],
                flags,
                offset,
            } => transfer(opcode, address, offset.into(), value, flags).map(Self::Store),
            InstructionData::Call { .. } => Self::of_call(func, inst),
            _ => None,
        }
    }

    fn of_call(func: &Function, inst: Inst) -> Option<Self> {
        let routine = memory_routine(func, inst)?;
        let &[to, second, size] = func.dfg.inst_args(inst) else {
            return None;
        };
        // A safepoint must stay a call.
        if func.dfg.user_stack_map_entries(inst).is_some() || func.debug_tags.has(inst) {
            return None;
        }
        let bytes = i32::try_from(constant::signed(func, size)?)
            .ok()?
            .try_into()
            .ok()?;
        Some(match routine {
            LibCall::Memset => Self::Fill {
                to,
                byte: second,
                bytes,
            },
            _ => Self::Copy {
                to,
                from: second,
                bytes,
                routine,
            },
        })
    }
}

/// Which of `memcpy`, `memmove` and `memset` `inst` calls, in the way that C declares it.
pub(in crate::frontend) fn memory_routine(func: &Function, inst: Inst) -> Option<LibCall> {
    let dfg = &func.dfg;
    let InstructionData::Call {
        opcode: Opcode::Call,
        func_ref,
        ..
    } = dfg.insts[inst]
    else {
        return None;
    };
    let ExternalName::LibCall(routine) = dfg.ext_funcs[func_ref].name else {
        return None;
    };
    let &[to, second, size] = dfg.inst_args(inst) else {
        return None;
    };
    let pointer = dfg.value_type(to);
    let is_pointer = |value| dfg.value_type(value) == pointer;
    let second_fits = match routine {
        LibCall::Memcpy | LibCall::Memmove => is_pointer(second),
        LibCall::Memset => dfg.value_type(second).is_int() && dfg.value_type(second).bits() <= 64,
        _ => false,
    };
    let results_fit = match *dfg.inst_results(inst) {
        [] => true,
        [result] => is_pointer(result),
        _ => false,
    };
    (pointer.is_int() && second_fits && is_pointer(size) && results_fit).then_some(routine)
}

/// The type in memory, if it has a fixed size that fits a register.
#[inline]
fn memory_type(opcode: Opcode, value: Type) -> Option<Type> {
    insts::memory_type(opcode, value).filter(|ty| !ty.is_dynamic_vector() && ty.bytes() <= 16)
}
