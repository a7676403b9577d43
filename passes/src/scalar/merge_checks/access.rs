//! Recognizes the accesses that a runtime checks against a heap's length.

use crate::analysis::heap_address::HeapAddress;
use crate::host::Host;
use crate::ir::insts::{self, constant};
use crate::release::AccessFlags;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I32;
use cranelift_codegen::ir::{Function, Inst, Opcode, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// More instructions than a runtime needs to check one access.
const MAX_SCAFFOLD: usize = 16;

pub(super) type Accesses = FxHashMap<Inst, Access>;

/// `size` bytes at `base + uextend(index) + offset`, or at null if they end past the length.
#[derive(Clone, Copy)]
pub(super) struct Access {
    pub stream: Stream,
    /// The index is the stream's root plus this, modulo 2^32.
    pub shift: u32,
    pub offset: u32,
    /// The offset plus the size.
    pub end: u32,
    /// The `uextend`.
    pub extension: Inst,
    /// The load of the base, and the load or the constant of the length.
    pub base: Inst,
    pub length: Inst,
    /// Whether another thread may grow the heap between two checks.
    pub may_grow: bool,
}

/// The indexes into one heap that differ by constants.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Stream {
    heap: usize,
    root: Value,
}

/// The checked accesses of `func`. None if there are none.
pub(super) fn find(func: &Function, host: &dyn Host) -> Option<Accesses> {
    let mut heaps = FxHashMap::default();
    // Among code that has locations, inlined code has none, and so does not show who extends an index.
    let has_locations = func.srclocs.values().any(|loc| !loc.is_default());
    let is_placed = |&inst: &Inst| !has_locations || !func.srcloc(inst).is_default();
    let accesses = insts::all(func)
        .filter(is_placed)
        .filter_map(|inst| Some((inst, parse(func, host, inst, &mut heaps)?)));
    Some(Accesses::from_iter(accesses)).filter(|accesses| !accesses.is_empty())
}

fn parse(
    func: &Function,
    host: &dyn Host,
    inst: Inst,
    heaps: &mut FxHashMap<Path, usize>,
) -> Option<Access> {
    let address = func.dfg.inst_args(inst)[insts::address_position(func, inst)?];
    let address = HeapAddress::of(func, host, address)?;
    let (wide, offset, heap) = (address.index?, address.offset, &address.heap);
    let outside = address.guard.filter(|guard| guard.is_spectre_safe)?.outside;
    let [index] = insts::operands(func, wide, Opcode::Uextend)?;
    let [checked, limit] = insts::operands(func, outside, Opcode::Icmp)?;
    let test = insts::defined_by(func, outside, Opcode::Icmp)?;
    let (length, end) = match func.dfg.insts[test].cond_code()? {
        IntCC::UnsignedGreaterThanOrEqual => (limit, 1),
        IntCC::UnsignedGreaterThan => {
            insts::as_sum(func, limit).map(|(l, k)| (l, k.wrapping_neg()))?
        }
        _ => return None,
    };

    let base_path = path(func, func.dfg.first_result(address.base))?;
    let mut length_path = base_path.clone();
    length_path.1[0] = length_path.1[0].checked_add(heap.length_offset)?;
    // An index that the guest extended may be one into a heap of more than 4 GiB.
    let extension = func.dfg.value_def(wide).inst()?;
    let earlier = std::iter::successors(Some(inst), |&inst| func.layout.prev_inst(inst));
    let is_scaffold = |&inst: &Inst| func.dfg.insts[inst].access_trap(&func.dfg).is_none();
    let mut scaffold = earlier.skip(1).take(MAX_SCAFFOLD).take_while(is_scaffold);
    let is_regular = checked == wide
        && func.dfg.insts[inst].access_trap(&func.dfg).is_some()
        && scaffold.any(|inst| inst == extension)
        && !heap.shared
        && func.dfg.value_type(index) == I32
        && func.srcloc(extension) == func.srcloc(inst)
        && func.dfg.insts[inst].load_store_offset() == Some(0)
        && offset.checked_add(insts::access_size(func, inst)?.into()) == Some(end)
        && (constant::signed(func, length).is_some() || path(func, length) == Some(length_path));
    if !is_regular {
        return None;
    }
    let (root, shift) = root(func, index);
    let next = heaps.len();
    let stream = Stream {
        heap: *heaps.entry(base_path).or_insert(next),
        root,
    };
    Some(Access {
        stream,
        shift,
        offset: offset.try_into().ok()?,
        end: end.try_into().ok()?,
        extension,
        base: address.base,
        length: func.dfg.value_def(length).inst()?,
        may_grow: heap.concurrent,
    })
}

/// A value and a constant whose sum is `index`, modulo 2^32.
fn root(func: &Function, mut index: Value) -> (Value, u32) {
    let mut shift = 0_u32;
    for _ in 0..8 {
        let resized = |op| insts::operands(func, index, op).map(|[source]| (source, 0));
        let step = (insts::as_sum(func, index))
            .or_else(|| resized(Opcode::Ireduce))
            .or_else(|| resized(Opcode::Uextend));
        match step {
            Some((source, term)) if func.dfg.value_type(source).bits() >= 32 => {
                (index, shift) = (source, shift.wrapping_add(term as u32));
            }
            _ => break,
        }
    }
    (index, shift)
}

/// An argument of the function, and the offsets of the loads from there, last first.
pub(super) type Path = (Value, SmallVec<[i32; 2]>);

/// How `value` is read from the runtime's state, if it is.
pub(super) fn path(func: &Function, mut value: Value) -> Option<Path> {
    let mut offsets = SmallVec::new();
    while let Some(load) = insts::defined_by(func, value, Opcode::Load) {
        let data = &func.dfg.insts[load];
        if offsets.len() == 2 || !data.memflags_data(&func.dfg)?.notrap() {
            return None;
        }
        offsets.push(data.load_store_offset()?);
        value = func.dfg.resolve_aliases(func.dfg.inst_args(load)[0]);
    }
    let arguments = func.dfg.block_params(func.layout.entry_block()?);
    (arguments.contains(&value) && !offsets.is_empty()).then_some((value, offsets))
}
