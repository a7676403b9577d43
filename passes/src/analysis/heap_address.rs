//! Takes apart the address of an access to a [`Heap`].
//!
//! ```text
//! address = iadd (iadd base, index), offset
//! address = select_spectre_guard outside, 0, (iadd (iadd base, index), offset)
//! ```
//!
//! The sandbox checker does the same with code of its own, so that a mistake here is not also its.

use crate::host::{Heap, Host};
use crate::ir::insts::{as_sum, constant, defined_by, operands};
use cranelift_codegen::ir::{Function, Inst, Opcode, Value};

pub(crate) struct HeapAddress {
    pub heap: Heap,
    /// The load of the heap's base.
    pub base: Inst,
    /// What is added to the base, at pointer width. The optimizer leaves none if it is zero.
    pub index: Option<Value>,
    /// A constant that is added after that.
    pub offset: i64,
    pub guard: Option<Guard>,
}

/// A selection that replaces an address by null.
#[derive(Clone, Copy)]
pub(crate) struct Guard {
    /// The condition under which it does.
    pub outside: Value,
    /// Whether it holds on a mispredicted branch too.
    pub is_spectre_safe: bool,
}

impl HeapAddress {
    pub fn of(func: &Function, host: &dyn Host, address: Value) -> Option<Self> {
        let (guard, address) = match Guard::of(func, address) {
            Some((guard, guarded)) => (Some(guard), guarded),
            None => (None, address),
        };
        let at = |base, index, offset| {
            let base = defined_by(func, base, Opcode::Load)?;
            Some(Self {
                heap: host.heap(func, base)?,
                base,
                index,
                offset,
                guard,
            })
        };
        let indexed = |sum, offset| match operands(func, sum, Opcode::Iadd) {
            Some([a, b]) => at(a, Some(b), offset).or_else(|| at(b, Some(a), offset)),
            None => at(sum, None, offset),
        };
        // A constant that is added to the base itself is an index.
        indexed(address, 0).or_else(|| {
            let (sum, offset) = as_sum(func, address)?;
            indexed(sum, offset)
        })
    }
}

impl Guard {
    /// The guard that gives `address`, and the address that it lets through.
    fn of(func: &Function, address: Value) -> Option<(Self, Value)> {
        let spectre = operands(func, address, Opcode::SelectSpectreGuard);
        let [outside, null, guarded] =
            spectre.or_else(|| operands(func, address, Opcode::Select))?;
        let guard = Self {
            outside,
            is_spectre_safe: spectre.is_some(),
        };
        (constant::bits(func, null)? == 0).then_some((guard, guarded))
    }
}
