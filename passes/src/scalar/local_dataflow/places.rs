//! Tells which memory each access of a block reaches: some bytes at one base.

use crate::analysis::chains::{Region, Var};
use crate::analysis::heap_address::HeapAddress;
use crate::host::{Heap, Host};
use crate::ir::insts;
use cranelift_codegen::ir::{
    AliasRegion, Endianness, Function, Inst, InstructionData, Opcode, StackSlot, Value,
};
use smallvec::SmallVec;
use std::ops::Range;

/// How many bases are followed at a time. The one that came first makes room.
const MAX_PLACES: usize = 16;

/// What an instruction does to memory.
#[derive(Clone, Copy)]
pub(super) enum MemoryEffect {
    Nothing,
    /// It touches none, but may trap.
    Trap,
    /// It may read or write any.
    Barrier,
    Access(Access),
}

#[derive(Clone, Copy)]
pub(super) struct Access {
    /// The bytes that it touches. A base gets a new variable whenever a store through another one
    /// may have changed it.
    pub bytes: Region,
    pub is_store: bool,
    /// Whether it may be removed, and stand in for a load.
    pub is_ours: bool,
    pub may_trap: bool,
    /// Whether another thread may store to its bytes.
    pub may_race: bool,
    /// Whether it is a load that may read what was stored through another base.
    pub sees_others: bool,
    /// Whether an earlier access may have touched some of its bytes.
    pub repeats: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Base {
    Slot(StackSlot),
    Pointer(Value),
}

struct Place {
    base: Base,
    region: Option<AliasRegion>,
    var: Var,
    /// From the first to the last byte that was accessed.
    hull: Range<u32>,
    is_written: bool,
    /// The heap that it is in. None if it is in no heap, or in one whose accesses keep their order.
    heap: Option<Heap>,
}

/// The bases whose variables are current.
pub(super) struct Places<'a> {
    host: &'a dyn Host,
    places: SmallVec<[Place; MAX_PLACES]>,
    next_var: u32,
}

impl<'a> Places<'a> {
    /// Its variables are numbered after the function's values.
    pub fn new(func: &Function, host: &'a dyn Host) -> Self {
        Self {
            host,
            places: SmallVec::new(),
            next_var: func.dfg.num_values() as u32,
        }
    }

    pub fn is_current(&self, var: Var) -> bool {
        self.places.iter().any(|place| place.var == var)
    }

    /// Takes the next instruction.
    pub fn step(&mut self, func: &Function, inst: Inst) -> MemoryEffect {
        let op = insts::opcode(func, inst);
        if let Some(access) = self.access(func, inst) {
            MemoryEffect::Access(access)
        } else if op.is_call() || op.can_load() || op.can_store() || op.other_side_effects() {
            self.places.clear();
            MemoryEffect::Barrier
        } else if op.can_trap() {
            MemoryEffect::Trap
        } else {
            MemoryEffect::Nothing
        }
    }

    fn access(&mut self, func: &Function, inst: Inst) -> Option<Access> {
        let data = &func.dfg.insts[inst];
        let address = func.dfg.inst_args(inst)[insts::address_position(func, inst)?];
        let (flags, size) = (
            data.memflags_data(&func.dfg)?,
            insts::access_size(func, inst)?,
        );
        let slot = insts::defined_by(func, address, Opcode::StackAddr);
        let (base, start) = match slot.map(|def| func.dfg.insts[def]) {
            Some(InstructionData::StackAddr {
                stack_slot, offset, ..
            }) => (Base::Slot(stack_slot), i32::from(offset)),
            _ => (Base::Pointer(address), 0),
        };
        // The chains have no negative offsets.
        let start = start
            .checked_add(data.load_store_offset()?)?
            .cast_unsigned()
            ^ (1 << 31);
        let range = start..start.checked_add(size).filter(|_| size > 0)?;
        let (region, is_store) = (flags.alias_region(), data.opcode().can_store());

        let is_same = |place: &Place| (place.base, place.region) == (base, region);
        let may_overlap = |place: &Place| {
            let slots = matches!((place.base, base), (Base::Slot(a), Base::Slot(b)) if a != b);
            let regions = matches!((place.region, region), (Some(a), Some(b)) if a != b);
            !(slots || regions || is_same(place))
        };
        let sees_others = !is_store && self.places.iter().any(|p| p.is_written && may_overlap(p));
        if is_store {
            self.places.retain(|place| !may_overlap(place));
        }
        let known = self.places.iter().position(is_same);
        let position = known.unwrap_or_else(|| {
            // The sandbox checker knows a guard only in its Spectre-safe form.
            let heap = HeapAddress::of(func, self.host, address)
                .filter(|at| at.guard.is_none_or(|guard| guard.is_spectre_safe))
                .map(|at| at.heap);
            self.add(
                base,
                region,
                range.clone(),
                heap.filter(|heap| !heap.shared),
            )
        });
        let place = &mut self.places[position];
        let hull = known.map_or(0..0, |_| place.hull.clone());
        place.hull = place.hull.start.min(range.start)..place.hull.end.max(range.end);
        place.is_written |= is_store;

        let in_heap = place.heap.is_some();
        let is_private = match (self.host.sandbox(), base) {
            (Some(_), _) => in_heap,
            (None, Base::Slot(slot)) => {
                func.sized_stack_slots[slot].key.is_none()
                    && !self.host.slot_is_volatile(func, slot)
            }
            (None, Base::Pointer(_)) => true,
        };
        // A heap has no holes, and all of it can be written.
        let is_inside = in_heap && hull.start <= range.start && range.end <= hull.end;
        let is_exempt = self.host.accesses_never_trap() && self.host.sandbox().is_none();
        Some(Access {
            bytes: Region::contiguous(place.var, start, size),
            is_store,
            is_ours: is_private && flags.explicit_endianness() != Some(Endianness::Big),
            may_trap: !(flags.notrap() || is_inside || is_exempt),
            may_race: place.heap.as_ref().is_some_and(|heap| heap.concurrent),
            sees_others,
            repeats: hull.start < range.end && range.start < hull.end,
        })
    }

    fn add(
        &mut self,
        base: Base,
        region: Option<AliasRegion>,
        hull: Range<u32>,
        heap: Option<Heap>,
    ) -> usize {
        if self.places.len() == MAX_PLACES {
            self.places.remove(0);
        }
        self.places.push(Place {
            base,
            region,
            var: Var(self.next_var),
            hull,
            is_written: false,
            heap,
        });
        self.next_var += 1;
        self.places.len() - 1
    }
}
