//! What one instruction does with the addresses among its operands.

use super::{Access, Bytes, Effect, Manner, Region, SlotUses, ValueUses};
use crate::flow::Edge;
use crate::host::{CallSite, Callee, CalleeFacts, Extent, Host};
use crate::sroa::operation::{Operation, Transfer, memory_routine};
use crate::sroa::pointers::{Pointer, Pointers};
use crate::sroa::refusal::Refusal;
use crate::sroa::timeline::Time;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    ArgumentPurpose, Block, ExceptionTableItem, Function, Inst, InstructionData, LibCall,
    MemFlagsData, Opcode, StackSlot, Value,
};
use std::borrow::Cow;

/// The look at one instruction.
pub(super) struct Visit<'a> {
    pub func: &'a Function,
    pub host: &'a dyn Host,
    pub pointers: &'a Pointers,
    pub slots: &'a mut SecondaryMap<StackSlot, SlotUses>,
    pub inst: Inst,
    pub block: Block,
    pub time: Time,
}

impl Visit<'_> {
    /// Tells whether an operand chooses among places.
    pub fn run(
        &mut self,
        operation: Option<Operation>,
        values: &mut SecondaryMap<Value, ValueUses>,
    ) -> bool {
        let dfg = &self.func.dfg;
        let (mut has_address, mut has_choice) = (false, false);
        let mut note = |value: Value| {
            values[value].all += 1;
            has_address |= !self.pointers[value].is_foreign();
            has_choice |= matches!(self.pointers[value], Pointer::OneOf(_));
        };
        if dfg.insts[self.inst].opcode().is_branch() {
            dfg.inst_values(self.inst).for_each(&mut note);
        } else {
            dfg.inst_args(self.inst).iter().copied().for_each(&mut note);
        }
        if let Some(Operation::Store(store)) = operation
            && store.ty == dfg.value_type(store.value)
        {
            values[store.value].stored += 1;
        }

        if let InstructionData::StackAddr { stack_slot, .. } = dfg.insts[self.inst] {
            self.slots[stack_slot].addresses.push(self.inst);
            let address = dfg.first_result(self.inst);
            if self.pointers[address].is_foreign() {
                self.forbid(stack_slot, Refusal::Escapes(address, Opcode::StackAddr));
            }
        } else if has_address {
            match operation {
                Some(operation) => self.operation(operation),
                None => self.other(),
            }
        }
        has_choice
    }

    fn operation(&mut self, operation: Operation) {
        match operation {
            Operation::Load(load) => self.transfer(&load, Effect::Read),
            Operation::Store(store) => {
                self.transfer(&store, Effect::Overwrite);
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
        self.touch(address, offset, Some(ty.bytes()), effect, Manner::Scalar);
        for (slot, ..) in self.pointers[address].targets() {
            self.slots[slot].region = self.slots[slot].region.join(region(flags));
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
        let (effect, manner) = match (pointer, effect) {
            (Pointer::Exact(_), _) => (effect, manner),
            (_, effect) => {
                let reason = match (pointer, manner) {
                    (Pointer::Indexed(..), _) => Refusal::Indexed(address),
                    (_, Manner::Opaque(reason)) => reason,
                    _ => Refusal::Chosen(address),
                };
                let effect = if effect == Effect::Read {
                    effect
                } else {
                    Effect::MayWrite
                };
                (effect, Manner::Opaque(reason))
            }
        };
        for (slot, least, most) in pointer.targets() {
            let size = i64::from(self.func.sized_stack_slots[slot].size);
            let len = len.map(i64::from);
            let (least, most) = (least + offset, most + offset);
            // The starts from which the access stays inside.
            let (first, last) = (least.max(0), most.min(size - len.unwrap_or(0)));
            if first > last {
                self.forbid(slot, Refusal::OutOfRange(address));
                continue;
            }
            let end = len.map_or(size, |len| last + len);
            self.slots[slot].accesses.push(Access {
                inst: self.inst,
                block: self.block,
                time: self.time,
                bytes: Bytes {
                    start: first as u32,
                    end: end as u32,
                },
                effect,
                manner,
            });
        }
    }

    /// An instruction that is no [`Operation`], and has an address among its operands.
    fn other(&mut self) {
        let (func, inst) = (self.func, self.inst);
        let (opcode, args) = (func.dfg.insts[inst].opcode(), func.dfg.inst_args(inst));
        match opcode {
            Opcode::Iadd | Opcode::Isub | Opcode::Band | Opcode::Select => {
                let (conditions, operands) = args.split_at(args.len() - 2);
                conditions.iter().for_each(|&arg| self.compare(arg));
                for &arg in operands {
                    self.flow_into(arg, func.dfg.first_result(inst));
                }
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
        for edge in Edge::leaving(func, self.block).take_while(|edge| edge.inst == inst) {
            let params = func.dfg.block_params(edge.target(func));
            for (&param, arg) in params.iter().zip(edge.args(func)) {
                arg.as_value().inspect(|&arg| self.flow_into(arg, param));
            }
        }
        if let Some(table) = func.dfg.insts[inst].exception_table() {
            for item in func.dfg.exception_tables[table].items() {
                if let ExceptionTableItem::Context(context) = item {
                    self.escape(context);
                }
            }
        }
    }

    fn call(&mut self, call: &CallSite) {
        let dfg = &self.func.dfg;
        let operands = dfg.inst_args(self.inst);
        for &target in &operands[..operands.len() - call.args.len()] {
            self.escape(target);
        }
        let facts = library_facts(call).map(Cow::Owned);
        let facts = facts.or_else(|| self.host.callee(call));
        let signature = dfg
            .call_signature(self.inst)
            .expect("a call has a signature");
        let params = &dfg.signatures[signature].params;
        // A callee that throws may not have finished.
        let may_throw = dfg.insts[self.inst].exception_table().is_some();

        for effect in [Effect::Read, Effect::MayWrite, Effect::Overwrite] {
            for (position, &arg) in call.args.iter().enumerate() {
                if self.pointers[arg].is_foreign() {
                    continue;
                }
                let described = facts.as_ref().and_then(|facts| facts.pointer(position));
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
                        self.escape(arg);
                        continue;
                    }
                };
                let lent = Manner::Opaque(Refusal::Lent(arg));
                if let Some(Extent { start, end }) = extent {
                    let len = end.map(|end| end.saturating_sub(start));
                    self.touch(arg, start.into(), len, effect, lent);
                }
                let is_open = described
                    .and_then(|d| d.initializes)
                    .is_some_and(|e| e.end.is_none());
                for (slot, ..) in self.pointers[arg].targets() {
                    self.slots[slot].end_matters |= is_open;
                    self.slots[slot].lent_as.get_or_insert(arg);
                }
            }
        }
    }

    fn flow_into(&mut self, address: Value, result: Value) {
        match self.pointers[result] {
            Pointer::Foreign => self.escape_as(address, Refusal::Mixed(address)),
            Pointer::Indexed(slot, ..) => self.slots[slot].indexed = true,
            _ => {}
        }
    }

    fn escape(&mut self, address: Value) {
        let opcode = self.func.dfg.insts[self.inst].opcode();
        self.escape_as(address, Refusal::Escapes(address, opcode));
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

/// What C says of its routines, whatever their sizes.
fn library_facts(call: &CallSite) -> Option<CalleeFacts> {
    let facts = CalleeFacts::new();
    Some(match memory_routine(call.func, call.inst) {
        Some(LibCall::Memset) => facts.writes(0, Extent::REST),
        Some(_) => facts.writes(0, Extent::REST).reads(1, Extent::REST),
        None if call.callee == Some(Callee::LibCall(LibCall::Memcmp)) => {
            facts.reads(0, Extent::REST).reads(1, Extent::REST)
        }
        None => return None,
    })
}
