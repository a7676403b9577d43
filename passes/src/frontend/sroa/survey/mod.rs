//! Lists, for each slot, every instruction that touches it or lets its address escape.

mod visit;

use super::frame::FixedSlots;
use super::operation::{Operation, Transfer};
use super::pointers::{Place, Pointer, Pointers, Tracker};
use super::refusal::Refusal;
use super::timeline::{Time, Timeline};
use crate::analysis::frequency::BlockFrequency;
use crate::analysis::machine::Machine;
use crate::budget::Budget;
use crate::host::Host;
use crate::ir::flow::Flow;
use crate::ir::insts::exception_contexts;
use crate::pass::PassContext;
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{
    AliasRegion, Block, Endianness, Function, Inst, InstructionData, StackSlot, Value,
};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;
use std::ops::Range;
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

    /// Orders ranges as `Ord` does, in one comparison.
    pub fn key(self) -> u64 {
        u64::from(self.start) << 32 | u64::from(self.end)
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

/// A position among the function's operations, which are in order of time.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct OperationId(u32);
entity_impl!(OperationId, "operation");

/// A load, store, copy or fill of any memory, decoded once for all later steps.
pub(super) struct Decoded {
    pub inst: Inst,
    pub time: Time,
    pub what: Operation,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Access {
    pub inst: Inst,
    pub operation: PackedOption<OperationId>,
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
    pub fn absorb(&mut self, other: Self) {
        if *self == Self::Unconstrained {
            *self = other;
        } else if other != *self && other != Self::Unconstrained {
            *self = Self::Irregular;
        }
    }
}

#[derive(Clone, Default)]
pub(super) struct SlotUses {
    /// The slot's accesses, in order of time. An instruction's reads come before its writes.
    pub accesses: Vec<Access>,
    pub addresses: SmallVec<[Inst; 4]>,
    /// Why the first opaque access is one.
    pub opaque: Option<Refusal>,
    pub has_bulk: bool,
    /// The address of an access that is certain to leave the slot.
    pub stray: Option<Value>,
    /// Why none of the slot can be promoted.
    pub refusal: Option<Refusal>,
    /// Whether even its place in the frame must stay as it is.
    pub untouchable: bool,
    /// The places at which its address escapes.
    pub escapes: Vec<(Block, Time)>,
    /// A range that holds all instructions that can run after its address has escaped.
    pub exposed: Range<Time>,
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
    /// How many of the uses are as the data of a store of its full width.
    stored: u32,
    /// The operation that loads it.
    load: PackedOption<OperationId>,
}

impl ValueUses {
    pub fn is_only_stored(self) -> bool {
        self.all == self.stored
    }
}

pub(super) struct Survey {
    pub slots: SecondaryMap<StackSlot, SlotUses>,
    pub pointers: Pointers,
    pub values: SecondaryMap<Value, ValueUses>,
    pub operations: PrimaryMap<OperationId, Decoded>,
    pub timeline: Timeline,
    frequency: BlockFrequency,
    /// The machine whose registers the pieces compete for. An unknown target counts as the one with
    /// the fewest.
    pub machine: Machine,
    /// The byte order of accesses that name none.
    pub native: Endianness,
    /// Where each block's operations start and end.
    by_block: SecondaryMap<Block, (u32, u32)>,
    budget: Budget,
}

impl Survey {
    /// Surveys `func`, which must have no aliases and no unreachable blocks.
    pub fn of(func: &Function, flow: &Flow, fixed: &FixedSlots, cx: &PassContext) -> Self {
        // One walk does for most functions, whose loops never change what an address points to.
        let mut tracker = Tracker::new(func, flow, cx.isa.pointer_type());
        let mut survey = Self::walk(func, flow, fixed, cx, &mut tracker);
        if !tracker.is_settled {
            tracker.settle();
            survey = Self::walk(func, flow, fixed, cx, &mut tracker);
        }
        survey.pointers = tracker.pointers;
        survey.follow_edges(func, flow, cx.host);
        survey.timeline.find_loops(flow);
        survey.frequency = BlockFrequency::of(func, flow, None, |_| false);
        for uses in survey.slots.values_mut() {
            let futures = uses.escapes.iter();
            let futures = futures.map(|&(block, time)| survey.timeline.future(block, time));
            let hull = futures.reduce(|a, b| a.start.min(b.start)..a.end.max(b.end));
            uses.exposed = hull.unwrap_or_default();
        }
        survey
    }

    fn walk(
        func: &Function,
        flow: &Flow,
        fixed: &FixedSlots,
        cx: &PassContext,
        tracker: &mut Tracker,
    ) -> Self {
        let mut survey = Self {
            slots: SecondaryMap::new(),
            pointers: Pointers::default(),
            values: SecondaryMap::new(),
            operations: PrimaryMap::with_capacity(func.dfg.num_insts() / 2),
            timeline: Timeline::new(func),
            frequency: BlockFrequency::default(),
            machine: Machine::of(cx.isa).unwrap_or(Machine::BASELINE),
            native: cx.isa.endianness(),
            by_block: SecondaryMap::with_capacity(func.dfg.num_blocks()),
            budget: cx.budget.clone(),
        };
        survey.values.resize(func.dfg.num_values());
        survey.slots.resize(func.sized_stack_slots.len());
        for (slot, &refusal) in fixed.iter() {
            survey.slots[slot].refusal = refusal;
            survey.slots[slot].untouchable = refusal.is_some();
        }
        let mut time = 0;
        for &block in flow.domtree.cfg_rpo() {
            let (start, first) = (time, survey.operations.len() as u32);
            for inst in func.layout.block_insts(block) {
                let data = &func.dfg.insts[inst];
                // Constants are many, and have nothing to tell.
                if matches!(data, InstructionData::UnaryImm { .. }) {
                    time += 1;
                    continue;
                }
                tracker.step(inst, data);
                let pointers = &tracker.pointers;
                let mut has_address = matches!(data, InstructionData::StackAddr { .. });
                for &arg in data.arguments(&func.dfg.value_lists) {
                    survey.values[arg].all += 1;
                    has_address |= pointers.is_address(arg);
                }
                let operation = survey.decode(func, inst, data, time);
                if has_address {
                    let mut visit = Visit {
                        func,
                        host: cx.host,
                        pointers,
                        slots: &mut survey.slots,
                        inst,
                        operation,
                        block,
                        time,
                    };
                    visit.run(data, operation.map(|id| &survey.operations[id].what));
                }
                time += 1;
            }
            tracker.leave(block);
            let times = &mut survey.timeline.blocks[block];
            (times.start, times.end) = (start, time);
            survey.by_block[block] = (first, survey.operations.len() as u32);
        }
        survey.timeline.len = time;
        survey
    }

    /// Lists `inst` among the operations, or among the calls, if it is one.
    fn decode(
        &mut self,
        func: &Function,
        inst: Inst,
        data: &InstructionData,
        time: Time,
    ) -> Option<OperationId> {
        let Some(what) = Operation::of(func, inst, data) else {
            if data.opcode().is_call() {
                self.timeline.calls.push(time);
            }
            return None;
        };
        match what {
            Operation::Load(load) => {
                self.values[load.value].load = self.operations.next_key().into()
            }
            Operation::Store(store) if store.is_plain => self.values[store.value].stored += 1,
            _ => {}
        }
        Some(self.operations.push(Decoded { inst, time, what }))
    }

    /// Records what each edge does with an address, which is known only when all edges to its
    /// target have been seen.
    fn follow_edges(&mut self, func: &Function, flow: &Flow, host: &dyn Host) {
        for &block in flow.domtree.cfg_rpo() {
            let params = func.dfg.block_params(block);
            for edge in flow.incoming(block) {
                let mut visit = Visit {
                    func,
                    host,
                    pointers: &self.pointers,
                    slots: &mut self.slots,
                    inst: edge.inst,
                    operation: None,
                    block: edge.source,
                    time: self.timeline.blocks[edge.source].end - 1,
                };
                for (&param, arg) in params.iter().zip(edge.args(func)) {
                    if let Some(arg) = arg.as_value() {
                        self.values[arg].all += 1;
                        visit.flow_into(arg, param);
                    }
                }
                if edge.index == 0 {
                    for context in exception_contexts(func, edge.inst) {
                        self.values[context].all += 1;
                        visit.escape(context);
                    }
                }
            }
        }
    }

    pub fn operations_in(&self, block: Block) -> impl Iterator<Item = OperationId> + use<> {
        let (start, end) = self.by_block[block];
        (start..end).map(OperationId)
    }

    pub fn operation(&self, access: &Access) -> Option<&Operation> {
        Some(&self.operations[access.operation.expand()?].what)
    }

    /// The load that gives `value`.
    pub fn load_of(&self, value: Value) -> Option<(OperationId, &Transfer)> {
        let id = self.values[value].load.expand()?;
        match &self.operations[id].what {
            Operation::Load(load) => Some((id, load)),
            _ => None,
        }
    }

    /// The slot and the bytes in it that `len` bytes at `address + offset` are, if that is known.
    /// The address must be that of an access, in a slot that was not refused.
    #[inline]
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

    pub fn weight(&self, block: Block) -> u64 {
        self.frequency.weight(block).max(1)
    }

    /// A share of the budget, for one analysis that should be linear in the function.
    pub fn share(&self, func: &Function) -> Budget {
        self.budget.linear_share(func, 64)
    }

    /// The loads from slots that cannot trap, and that nothing can observe.
    pub fn loads(&self) -> impl Iterator<Item = Inst> {
        let slots = self.slots.values().filter(|uses| !uses.untouchable);
        let accesses = slots.flat_map(|uses| &uses.accesses);
        let loads = accesses.filter(|a| a.manner == Manner::Scalar && a.effect == Effect::Read);
        loads.map(|access| access.inst)
    }
}
