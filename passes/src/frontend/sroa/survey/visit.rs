//! What one instruction does with the addresses among its operands.

use super::{Access, Bytes, Effect, Manner, OperationId, Region, SlotUses};
use crate::frontend::callees::Accesses;
use crate::frontend::sroa::operation::{Operation, Transfer};
use crate::frontend::sroa::pointers::{Place, Pointer, Pointers};
use crate::frontend::sroa::refusal::Refusal;
use crate::frontend::sroa::timeline::Time;
use crate::host::{CallSite, Extent, Host};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    ArgumentPurpose, Block, Function, Inst, InstructionData, LibCall, MemFlagsData, Opcode,
    StackSlot, Value,
};

/// The initial capacity of a slot's list of accesses. Few slots have more, so most lists are
/// allocated once.
const USUAL_ACCESSES: usize = 16;

/// The state for surveying one instruction.
pub(super) struct Visit<'a> {
    pub func: &'a Function,
    pub host: &'a dyn Host,
    pub pointers: &'a Pointers,
    pub slots: &'a mut SecondaryMap<StackSlot, SlotUses>,
    pub inst: Inst,
    pub operation: Option<OperationId>,
    pub block: Block,
    pub time: Time,
}

impl Visit<'_> {
    /// Surveys an instruction that makes an address, or has one among its operands.
    pub fn run(&mut self, data: &InstructionData, operation: Option<&Operation>) {
        match (data, operation) {
            (_, Some(operation)) => self.operation(operation),
            (&InstructionData::StackAddr { stack_slot, .. }, _) => {
                self.slots[stack_slot].addresses.push(self.inst);
                let address = self.func.dfg.first_result(self.inst);
                if !self.pointers.is_address(address) {
                    self.forbid(stack_slot, Refusal::Escapes(address, Opcode::StackAddr));
                }
            }
            _ => self.other(data),
        }
    }

    fn operation(&mut self, operation: &Operation) {
        match *operation {
            Operation::Load(ref load) => self.transfer(load, Effect::Read),
            Operation::Store(ref store) => {
                self.transfer(store, Effect::Overwrite);
                self.escape(store.value);
            }
            Operation::Copy {
                to,
                from,
                bytes,
                routine,
            } => {
                // Split up, a move must go in the right direction, which we would not know.
                let is_vague =
                    |end| matches!(self.pointers[end], Pointer::Indexed(..) | Pointer::OneOf(_));
                let may_overlap = routine == LibCall::Memmove && (is_vague(to) || is_vague(from));
                for (address, effect) in [(from, Effect::Read), (to, Effect::Overwrite)] {
                    let manner = match may_overlap {
                        true => Manner::Opaque(Refusal::Lent(address)),
                        false => Manner::Bulk,
                    };
                    self.touch(address, 0, Some(bytes), effect, manner);
                }
            }
            Operation::Fill { to, byte, bytes } => {
                self.touch(to, 0, Some(bytes), Effect::Overwrite, Manner::Bulk);
                self.escape(byte);
            }
        }
    }

    fn transfer(&mut self, transfer: &Transfer, effect: Effect) {
        let Transfer {
            address,
            offset,
            ty,
            flags,
            ..
        } = *transfer;
        let (len, region) = (Some(ty.bytes()), region(flags));
        // By far the most common case, kept apart from the loops of the others.
        if let Pointer::Exact(Place { slot, offset: base }) = self.pointers[address] {
            let start = base + offset;
            self.record(address, (slot, start, start), len, effect, Manner::Scalar);
            return self.slots[slot].region.absorb(region);
        }
        self.touch(address, offset, len, effect, Manner::Scalar);
        for (slot, ..) in self.pointers[address].targets() {
            self.slots[slot].region.absorb(region);
        }
    }

    /// Records an access of `len` bytes, or of all up to the slot's end.
    fn touch(
        &mut self,
        address: Value,
        offset: i64,
        len: Option<u32>,
        effect: Effect,
        manner: Manner,
    ) {
        let pointer = &self.pointers[address];
        let manner = match (pointer, manner) {
            (Pointer::Indexed(..), _) => Manner::Opaque(Refusal::Indexed(address)),
            (Pointer::Exact(_), _) | (_, Manner::Opaque(_)) => manner,
            _ => Manner::Opaque(Refusal::Chosen(address)),
        };
        let effect = match (pointer, effect) {
            (Pointer::Exact(_), _) | (_, Effect::Read) => effect,
            _ => Effect::MayWrite,
        };
        for (slot, least, most) in pointer.targets() {
            let mut starts = (least + offset, most + offset);
            if matches!(pointer, Pointer::Indexed(..)) {
                starts = self.promised(slot, starts, len).unwrap_or(starts);
            }
            self.record(address, (slot, starts.0, starts.1), len, effect, manner);
        }
    }

    /// Narrows the `starts` of an indexed access to the bytes that the host allows it.
    fn promised(
        &self,
        slot: StackSlot,
        starts: (i64, i64),
        len: Option<u32>,
    ) -> Option<(i64, i64)> {
        let Extent { start, end } = self.host.indexed_bytes(self.func, slot)?;
        let end = end.unwrap_or(self.func.sized_stack_slots[slot].size);
        let last = i64::from(end) - i64::from(len.unwrap_or(0));
        Some((starts.0.max(start.into()), starts.1.min(last))).filter(|(first, last)| first <= last)
    }

    /// As `touch`, for an access that starts somewhere from `first` to `last` in `slot`.
    #[inline(always)]
    fn record(
        &mut self,
        address: Value,
        (slot, first, last): (StackSlot, i64, i64),
        len: Option<u32>,
        effect: Effect,
        manner: Manner,
    ) {
        let size = i64::from(self.func.sized_stack_slots[slot].size);
        let len = len.map(i64::from);
        let room = size - len.unwrap_or(0);
        if first < 0 || last > room {
            if first.max(0) > last.min(room) {
                self.slots[slot].stray.get_or_insert(address);
            }
            return self.forbid(slot, Refusal::Unbounded(address));
        }
        let uses = &mut self.slots[slot];
        match manner {
            Manner::Scalar => {}
            Manner::Bulk => uses.has_bulk = true,
            Manner::Opaque(reason) => _ = uses.opaque.get_or_insert(reason),
        }
        if uses.accesses.is_empty() {
            uses.accesses = Vec::with_capacity(USUAL_ACCESSES);
        }
        uses.accesses.push(Access {
            inst: self.inst,
            operation: self.operation.into(),
            block: self.block,
            time: self.time,
            bytes: Bytes {
                start: first as u32,
                end: len.map_or(size, |len| last + len) as u32,
            },
            effect,
            manner,
        });
    }

    /// Surveys an instruction that is not an [`Operation`], and has an address among its operands.
    fn other(&mut self, data: &InstructionData) {
        let (func, inst) = (self.func, self.inst);
        let (opcode, args) = (data.opcode(), data.arguments(&func.dfg.value_lists));
        match opcode {
            Opcode::Iadd | Opcode::Isub | Opcode::Band | Opcode::Select => {
                let (conditions, operands) = args.split_at(args.len() - 2);
                conditions.iter().for_each(|&arg| self.compare(arg));
                let result = func.dfg.first_result(inst);
                operands.iter().for_each(|&arg| self.flow_into(arg, result));
            }
            Opcode::Icmp | Opcode::Brif | Opcode::Trapz | Opcode::Trapnz => {
                args.iter().for_each(|&arg| self.compare(arg));
            }
            Opcode::AtomicLoad | Opcode::AtomicStore | Opcode::AtomicRmw | Opcode::AtomicCas => {
                for &arg in args {
                    for (slot, ..) in self.pointers[arg].targets() {
                        self.forbid(slot, Refusal::Atomic(arg));
                    }
                }
            }
            _ => match CallSite::of(func, inst).filter(|_| !opcode.is_return()) {
                Some(call) => self.call(&call),
                None => args.iter().for_each(|&arg| self.escape(arg)),
            },
        }
    }

    fn call(&mut self, call: &CallSite) {
        let dfg = &self.func.dfg;
        let operands = dfg.inst_args(self.inst);
        for &target in &operands[..operands.len() - call.args.len()] {
            self.escape(target);
        }
        let facts = Accesses::of(self.host, call);
        let signature = dfg
            .call_signature(self.inst)
            .expect("a call has a signature");
        let params = &dfg.signatures[signature].params;
        // A callee that throws may not have finished.
        let may_throw = dfg.insts[self.inst].exception_table().is_some();

        for effect in [Effect::Read, Effect::MayWrite, Effect::Overwrite] {
            for (position, &arg) in call.args.iter().enumerate() {
                if !self.pointers.is_address(arg) {
                    continue;
                }
                let described = facts.through(position);
                let extent = match (params[position].purpose, described, effect) {
                    // The caller copies such an argument, and the callee never sees the address.
                    (ArgumentPurpose::StructArgument(size), _, _) => {
                        (effect == Effect::Read).then(|| Extent::first(size))
                    }
                    (_, Some(facts), _) if !facts.captures => match effect {
                        Effect::Read => facts.reads,
                        Effect::MayWrite => facts.writes,
                        Effect::Overwrite => facts.initializes.filter(|_| !may_throw),
                    },
                    _ => {
                        if effect == Effect::Read {
                            self.escape(arg);
                        }
                        continue;
                    }
                };
                let lent = Manner::Opaque(Refusal::Lent(arg));
                if let Some(Extent { start, end }) = extent {
                    let len = end.map(|end| end.saturating_sub(start));
                    self.touch(arg, start.into(), len, effect, lent);
                }
                for (slot, ..) in self.pointers[arg].targets() {
                    self.slots[slot].end_matters |= facts.relies_on_end(position);
                    self.slots[slot].lent_as.get_or_insert(arg);
                }
            }
        }
    }

    #[inline]
    pub fn flow_into(&mut self, address: Value, result: Value) {
        match self.pointers[result] {
            Pointer::Foreign if self.pointers.is_address(address) => {
                self.escape_as(address, Refusal::Mixed(address))
            }
            Pointer::Indexed(slot, ..) => self.slots[slot].indexed = true,
            _ => {}
        }
    }

    #[inline]
    pub fn escape(&mut self, address: Value) {
        if self.pointers.is_address(address) {
            let opcode = self.func.dfg.insts[self.inst].opcode();
            self.escape_as(address, Refusal::Escapes(address, opcode));
        }
    }

    fn escape_as(&mut self, address: Value, refusal: Refusal) {
        for (slot, ..) in self.pointers[address].targets() {
            let uses = &mut self.slots[slot];
            uses.refusal.get_or_insert(refusal);
            uses.escapes.push((self.block, self.time));
        }
    }

    fn compare(&mut self, address: Value) {
        for (slot, ..) in self.pointers[address].targets() {
            self.forbid(slot, Refusal::Compared(address));
        }
    }

    fn forbid(&mut self, slot: StackSlot, refusal: Refusal) {
        let uses = &mut self.slots[slot];
        if !std::mem::replace(&mut uses.untouchable, true) {
            uses.refusal = Some(refusal);
        }
    }
}

fn region(flags: MemFlagsData) -> Region {
    match flags.readonly() || flags.can_move() {
        true => Region::Irregular,
        false => Region::Only(flags.alias_region()),
    }
}
