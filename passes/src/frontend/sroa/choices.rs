//! Turns accesses through a choice of slots into accesses of each slot.
//!
//! ```text
//! v3 = select v0, v1, v2          v3 = select v0, 1, 2        ; tags, and no longer addresses
//! v4 = load.i32 v3          =>    v4 = select (v3 == 1), (load.i32 v1), (load.i32 v2)
//! ```
//!
//! A store becomes a load, a `select` and a store for each place. No other code can see that,
//! because none of the slots escapes. It pays only because the slots can then be promoted, so it is
//! done only if nothing else keeps any of them in memory.

use super::bits::{Bits, integer_for};
use super::bulk::{FLAGS, fence, words};
use super::operation::{Operation, Transfer};
use super::pointers::{Place, Pointer};
use super::refusal::Refusal;
use super::survey::{Access, Bytes, Manner, Region, SlotUses, Survey};
use crate::ir::flow::{Edge, Flow};
use crate::ir::insts;
use crate::ir::ssa::Leftovers;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::entity::{EntityRef, EntitySet, SecondaryMap};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Block, BlockArg, Function, Inst, InstBuilder, InstructionData, MemFlagsData, Opcode, StackSlot,
    Type, Value, types,
};

const MAX_COPY_BYTES: u32 = 64;

/// Expands the accesses through choices, and tells whether there were any, which outdates `survey`.
pub(super) fn expand(func: &mut Function, flow: &Flow, survey: &Survey) -> bool {
    let Some(tags) = Tags::of(func, survey) else {
        return false;
    };
    let mut leftovers = Leftovers::new(func);
    for block in Vec::from_iter(func.layout.blocks()) {
        let mut next = func.layout.first_inst(block);
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            let pos = insts::before(func, inst);
            let (tags, leftovers) = (&tags, &mut leftovers);
            Expansion {
                tags,
                leftovers,
                pos,
                inst,
            }
            .rewrite(block);
        }
    }
    leftovers.prune(func, flow);
    true
}

/// The choices that will hold tags. A place's tag is an address in a frame that we make up.
struct Tags<'a> {
    survey: &'a Survey,
    blocked: EntitySet<StackSlot>,
}

impl<'a> Tags<'a> {
    /// The distance between the made-up addresses of slots. Offsets must be nearer to zero than
    /// half of it, so that tags differ.
    const STRIDE: i64 = 1 << 16;
    const MAX_SLOTS: usize = 1 << 14;

    fn of(func: &Function, survey: &'a Survey) -> Option<Self> {
        survey.pointers.choices().next()?;
        let mut partners = SecondaryMap::<StackSlot, Vec<StackSlot>>::new();
        let mut stack = Vec::new();
        for places in survey.pointers.choices() {
            for (place, next) in places.iter().zip(places.iter().cycle().skip(1)) {
                partners[place.slot].push(next.slot);
                if place.offset.abs() >= Self::STRIDE / 2 || place.slot.index() >= Self::MAX_SLOTS {
                    stack.push(place.slot);
                }
            }
        }
        let slots = survey.slots.iter();
        stack.extend(
            slots
                .filter(|(_, uses)| !can_expand(func, survey, uses))
                .map(|(slot, _)| slot),
        );
        let mut blocked = EntitySet::new();
        while let Some(slot) = stack.pop() {
            if blocked.insert(slot) {
                stack.extend(&partners[slot]);
            }
        }
        let mut chosen = partners.iter().filter(|(_, partners)| !partners.is_empty());
        chosen
            .any(|(slot, _)| !blocked.contains(slot))
            .then_some(Self { survey, blocked })
    }

    fn places(&self, value: Value) -> Option<&'a [Place]> {
        match &self.survey.pointers[value] {
            Pointer::OneOf(places) if !self.blocked.contains(places[0].slot) => Some(places),
            _ => None,
        }
    }

    fn tag(place: Place) -> u64 {
        ((place.slot.index() as i64 + 1) * Self::STRIDE + place.offset) as u64
    }
}

fn can_expand(func: &Function, survey: &Survey, uses: &SlotUses) -> bool {
    let is_expandable = |access: &Access| match access.manner {
        Manner::Scalar | Manner::Bulk => true,
        Manner::Opaque(Refusal::Chosen(_)) => match survey.operation(access) {
            // Not every back end can `select` the rarer types.
            Some(Operation::Load(it) | Operation::Store(it)) => {
                let ty = func.dfg.value_type(it.value);
                ty.is_int()
                    || matches!(ty, types::F32 | types::F64)
                    || ty.is_vector() && ty.bytes() == 16
            }
            Some(&Operation::Copy { bytes, .. }) => bytes <= MAX_COPY_BYTES,
            _ => false,
        },
        Manner::Opaque(_) => false,
    };
    let is_private = uses.refusal.is_none() && uses.lent_as.is_none() && !uses.indexed;
    is_private && uses.region != Region::Irregular && uses.accesses.iter().all(is_expandable)
}

/// The rewriting of one instruction.
struct Expansion<'s> {
    tags: &'s Tags<'s>,
    leftovers: &'s mut Leftovers,
    pos: FuncCursor<'s>,
    inst: Inst,
}

impl Expansion<'_> {
    fn rewrite(mut self, block: Block) {
        let (inst, tags) = (self.inst, self.tags);
        let is_choice = |value| tags.places(value).is_some();
        match Operation::of(self.pos.func, inst, &self.pos.func.dfg.insts[inst]) {
            Some(Operation::Load(load)) if is_choice(load.address) => {
                let dfg = &self.pos.func.dfg;
                let value = self.load(dfg.insts[inst].opcode(), dfg.value_type(load.value), &load);
                self.remove(value);
            }
            Some(Operation::Store(mut store)) if is_choice(store.address) => {
                store.value = Bits(&mut self.pos).resize(store.value, store.ty);
                self.store(&store);
                self.remove(store.value);
            }
            Some(Operation::Copy {
                to, from, bytes, ..
            }) if is_choice(to) || is_choice(from) => {
                self.copy(to, from, bytes);
                self.remove(to);
            }
            _ => self.pass_tags(block),
        }
    }

    /// Replaces each exact address that flows into a choice by its tag.
    fn pass_tags(&mut self, block: Block) {
        let (inst, dfg) = (self.inst, &self.pos.func.dfg);
        if let InstructionData::Ternary {
            opcode: Opcode::Select,
            args,
        } = dfg.insts[inst]
        {
            let result = dfg.first_result(inst);
            for index in [1, 2] {
                let tag = self.tag_for(args[index], result);
                self.pos.func.dfg.inst_args_mut(inst)[index] = tag;
            }
        }
        for edge in Edge::leaving(self.pos.func, block).take_while(|edge| edge.inst == inst) {
            let func = &*self.pos.func;
            let params = func.dfg.block_params(edge.target(func)).iter().copied();
            let pairs: Vec<_> = edge.args(func).zip(params).collect();
            let retag = |(arg, param): (BlockArg, _)| arg.map_value(|arg| self.tag_for(arg, param));
            let args: Vec<_> = pairs.into_iter().map(retag).collect();
            edge.set_args(self.pos.func, args);
        }
    }

    fn tag_for(&mut self, address: Value, choice: Value) -> Value {
        match self.tags.survey.pointers[address] {
            Pointer::Exact(place) if self.tags.places(choice).is_some() => self.tag(place, address),
            _ => address,
        }
    }

    fn tag(&mut self, place: Place, like: Value) -> Value {
        let ty = self.pos.func.dfg.value_type(like);
        Bits(&mut self.pos).integer(ty, Tags::tag(place))
    }

    /// For one place of an access: whether it is the chosen one, its address, and the flags.
    fn case(&mut self, access: &Transfer, place: Place) -> (Value, Value, MemFlagsData) {
        let tag = self.tag(place, access.address);
        let is_chosen = self.pos.ins().icmp(IntCC::Equal, access.address, tag);
        let ty = self.pos.func.dfg.value_type(tag);
        let address =
            self.pos
                .ins()
                .stack_addr(ty, place.slot, (place.offset + access.offset) as i32);
        // Alignment was promised only of the place that is chosen.
        let mut flags = FLAGS;
        access
            .flags
            .explicit_endianness()
            .inspect(|&order| flags.set_endianness(order));
        if let Region::Only(region) = self.tags.survey.slots[place.slot].region {
            flags.set_alias_region(region);
        }
        (is_chosen, address, flags)
    }

    fn load(&mut self, opcode: Opcode, ty: Type, load: &Transfer) -> Value {
        let Some(places) = self.tags.places(load.address) else {
            return self
                .pos
                .ins()
                .load(ty, load.flags, load.address, load.offset as i32);
        };
        let mut chosen = None;
        for &place in places {
            let (is_chosen, address, flags) = self.case(load, place);
            let flags = self.pos.func.dfg.mem_flags.insert_unchecked(flags);
            let pointer = self.pos.func.dfg.value_type(address);
            // The vector forms that extend are typed by their address.
            let control = if ty.is_vector() && opcode != Opcode::Load {
                pointer
            } else {
                ty
            };
            let (inst, dfg) = self
                .pos
                .ins()
                .Load(opcode, control, flags, 0.into(), address);
            let value = dfg.first_result(inst);
            chosen = Some(chosen.map_or(value, |other| {
                self.pos.ins().select(is_chosen, value, other)
            }));
        }
        chosen.expect("a choice has places")
    }

    fn store(&mut self, store: &Transfer) {
        let Some(places) = self.tags.places(store.address) else {
            self.pos
                .ins()
                .store(store.flags, store.value, store.address, store.offset as i32);
            return;
        };
        for &place in places {
            let (is_chosen, address, flags) = self.case(store, place);
            let old = self.pos.ins().load(store.ty, flags, address, 0);
            let new = self.pos.ins().select(is_chosen, store.value, old);
            self.pos.ins().store(flags, new, address, 0);
        }
    }

    fn copy(&mut self, to: Value, from: Value, bytes: u32) {
        fence(&mut self.pos);
        for word in words(Bytes::at(0, bytes)) {
            let mut transfer = Transfer {
                address: from,
                offset: word.start.into(),
                value: from,
                ty: integer_for(word.len()),
                is_plain: true,
                flags: FLAGS,
            };
            transfer.value = self.load(Opcode::Load, transfer.ty, &transfer);
            transfer.address = to;
            self.store(&transfer);
        }
        fence(&mut self.pos);
    }

    fn remove(&mut self, replacement: Value) {
        self.leftovers.remove(self.pos.func, self.inst, replacement);
    }
}
