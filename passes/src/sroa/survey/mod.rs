//! Lists, for each slot, every instruction that touches it or lets its address go.

mod visit;

use super::frame::FixedSlots;
use super::operation::{Operation, Transfer};
use super::pointers::{self, Place, Pointer, Pointers};
use super::refusal::Refusal;
use super::timeline::{Time, Timeline};
use crate::driver::PassContext;
use crate::flow::Flow;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{AliasRegion, Block, Endianness, Function, Inst, StackSlot, Value};
use visit::Visit;

/// A range of a slot's bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Bytes {
    pub start: u32,
    pub end: u32,
}

impl Bytes {
    pub fn at(start: u32, len: u32) -> Self {
        let end = start + len;
        Self { start, end }
    }

    pub fn len(self) -> u32 {
        self.end - self.start
    }

    pub fn overlap(self, other: Self) -> Option<Self> {
        let (start, end) = (self.start.max(other.start), self.end.min(other.end));
        (start < end).then_some(Self { start, end })
    }

    pub fn contains(self, other: Self) -> bool {
        self.start <= other.start && other.end <= self.end
    }

    /// The same bytes, after offset `from` has become offset `to`.
    pub fn moved(self, from: u32, to: u32) -> Self {
        Self::at(self.start - from + to, self.len())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Effect {
    Read,
    /// The old value of every byte is lost.
    Overwrite,
    MayWrite,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Manner {
    /// A load or store of just these bytes.
    Scalar,
    /// A copy or fill of just these bytes.
    Bulk,
    /// Anything that needs the bytes to be in memory, and why.
    Opaque(Refusal),
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub inst: Inst,
    pub block: Block,
    pub time: Time,
    pub bytes: Bytes,
    pub effect: Effect,
    pub manner: Manner,
}

impl Access {
    /// Whether it is a store, copy or fill, of known bytes.
    pub fn is_plain_write(&self) -> bool {
        self.effect == Effect::Overwrite && !matches!(self.manner, Manner::Opaque(_))
    }
}

/// The alias region of a slot's loads and stores.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) enum Region {
    #[default]
    Unconstrained,
    Only(Option<AliasRegion>),
    /// Several, or a load that Cranelift may move across stores.
    Irregular,
}

impl Region {
    pub fn join(self, other: Self) -> Self {
        match (self, other) {
            (Self::Unconstrained, same) | (same, Self::Unconstrained) => same,
            _ if self == other => self,
            _ => Self::Irregular,
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct SlotUses {
    /// In order of time. An instruction's reads come before its writes.
    pub accesses: Vec<Access>,
    pub addresses: Vec<Inst>,
    /// Why none of the slot can be promoted.
    pub refusal: Option<Refusal>,
    /// Whether even its place in the frame must stay as it is.
    pub untouchable: bool,
    /// The places at which its address escapes.
    pub escapes: Vec<(Block, Time)>,
    /// No instruction before this one runs after its address has escaped.
    pub escaped_from: Option<Time>,
    /// Whether a pointer into it is computed from a run-time number.
    pub indexed: bool,
    /// An address in it that a described callee is given.
    pub lent_as: Option<Value>,
    /// Whether a fact gives a meaning to where the slot ends.
    pub end_matters: bool,
    pub region: Region,
}

/// How often a value is used.
#[derive(Clone, Copy, Default)]
pub(super) struct ValueUses {
    pub all: u32,
    /// As the data of a store of its full width.
    pub stored: u32,
}

pub(super) struct Survey {
    pub slots: SecondaryMap<StackSlot, SlotUses>,
    pub pointers: Pointers,
    pub values: SecondaryMap<Value, ValueUses>,
    pub timeline: Timeline,
    pub times: SecondaryMap<Inst, Time>,
    /// The byte order of accesses that name none.
    pub native: Endianness,
    pub has_choices: bool,
}

impl Survey {
    /// `func` must have no aliases and no unreachable blocks.
    pub fn of(func: &Function, flow: &Flow, fixed: &FixedSlots, cx: &PassContext) -> Self {
        let mut survey = Self {
            slots: SecondaryMap::new(),
            pointers: pointers::follow(func, flow, cx.isa.pointer_type()),
            values: SecondaryMap::new(),
            timeline: Timeline::default(),
            times: SecondaryMap::new(),
            native: cx.isa.endianness(),
            has_choices: false,
        };
        survey.values.resize(func.dfg.num_values());
        survey.times.resize(func.dfg.num_insts());
        survey.slots.resize(func.sized_stack_slots.len());
        for (slot, &refusal) in fixed.iter() {
            survey.slots[slot].refusal = refusal;
            survey.slots[slot].untouchable = refusal.is_some();
        }
        let mut time = 0;
        for &block in flow.domtree.cfg_rpo() {
            survey.timeline.blocks[block].start = time;
            for inst in func.layout.block_insts(block) {
                let mut visit = Visit {
                    func,
                    host: cx.host,
                    pointers: &survey.pointers,
                    slots: &mut survey.slots,
                    inst,
                    block,
                    time,
                };
                let operation = Operation::of(func, inst);
                survey.has_choices |= visit.run(operation, &mut survey.values);
                if operation.is_none() && func.dfg.insts[inst].opcode().is_call() {
                    survey.timeline.calls.push(time);
                }
                survey.times[inst] = time;
                time += 1;
            }
            survey.timeline.blocks[block].end = time;
        }
        survey.timeline.len = time;
        survey.timeline.find_loops(func, flow);
        for uses in survey.slots.values_mut() {
            let horizon = |&(block, time)| survey.timeline.horizon(block, time);
            uses.escaped_from = uses.escapes.iter().map(horizon).min();
        }
        survey
    }

    /// The slot and the bytes in it that `len` bytes at `address + offset` are, if that is known.
    /// The address must be that of an access, in a slot that was not refused.
    pub fn bytes(&self, address: Value, offset: i64, len: u32) -> Option<(StackSlot, Bytes)> {
        let Pointer::Exact(Place { slot, offset: base }) = self.pointers[address] else {
            return None;
        };
        let start = u32::try_from(base + offset).ok()?;
        (!self.slots[slot].untouchable).then(|| (slot, Bytes::at(start, len)))
    }

    pub fn bytes_of(&self, transfer: &Transfer) -> Option<(StackSlot, Bytes)> {
        self.bytes(transfer.address, transfer.offset, transfer.ty.bytes())
    }

    pub fn order(&self, transfer: &Transfer) -> Endianness {
        transfer.flags.endianness(self.native)
    }

    pub fn weight(&self, access: &Access) -> u64 {
        self.timeline.blocks[access.block].weight
    }

    /// A budget for work that should be linear in the function.
    pub fn budget(&self) -> usize {
        50_000 + 32 * self.timeline.len as usize
    }

    /// The loads from slots that cannot trap, and that nothing can observe.
    pub fn loads(&self) -> EntitySet<Inst> {
        let slots = self.slots.values().filter(|uses| !uses.untouchable);
        let accesses = slots.flat_map(|uses| &uses.accesses);
        let loads = accesses.filter(|a| a.manner == Manner::Scalar && a.effect == Effect::Read);
        let mut set = EntitySet::new();
        set.extend(loads.map(|access| access.inst));
        set
    }
}
