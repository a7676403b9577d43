//! The ownership form of values in memory that only this function can reach.
//!
//! That is its stack slots, and the arguments that it takes. `classify` says what each instruction
//! does to their bytes, and `lifetimes` follows each value from where it is made to where it ends.

mod classify;
pub(crate) mod effects;
pub(crate) mod lifetimes;
mod route;
mod word_copies;

use super::names::Names;
use super::{Violation, filled};
use crate::budget::{Budget, Exhausted};
use crate::host::{CallSite, CalleeFacts, Host, Role};
use crate::ir::flow::{Edge, Flow};
use crate::ir::insts;
use cranelift_codegen::entity::{EntityRef, PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, StackSlot, Type, Value};
use effects::{Access, Base, CloneCall, Details, Kind, Reach, Record, Span};
use lifetimes::{Lifetimes, Search};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

pub(crate) struct Memory<'a> {
    pub host: &'a dyn Host,
    pub pointer: Type,
    pub names: Names,
    pub incoming: SecondaryMap<Block, SmallVec<[Edge; 2]>>,
    pub effects: Record,
    /// The stack slots, in order, and then the parameters.
    pub bases: PrimaryMap<Base, BaseData>,
    /// The calls that clone a value, in reverse postorder.
    pub clones: Vec<Inst>,
    /// Whether no object may be freed earlier than it was, because the host asks so or the code
    /// needs it.
    pub keep_lifetimes: bool,
    /// Arguments that a callee took, and its twin now reads. Nothing can keep a view of those.
    pub twinned: FxHashSet<(Inst, usize)>,
    /// For each address in a base, the base and the offset.
    places: SecondaryMap<Value, Option<(Base, i64)>>,
    users: SecondaryMap<Value, Users>,
}

/// A base, and all that touches it, wherever in the function.
pub(crate) struct BaseData {
    pub home: Home,
    pub size: u32,
    /// Whether it may be touched in ways that the effects do not show.
    pub escapes: bool,
    /// Pairs of a span of this base and one that it is copied to or from.
    pub copies: Vec<(Span, Span)>,
    /// The spans from which a reference may have been taken.
    pub exposed: Vec<Span>,
    /// The spans that may hold a value which something else owns.
    pub views: Vec<Span>,
}

#[derive(Clone, Copy)]
pub(crate) enum Home {
    Slot(StackSlot),
    /// A parameter that points at a value which the function takes.
    Taken(Value),
}

/// The instructions that use a value, other than to compare it.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum Users {
    #[default]
    None,
    One(Inst),
    Many,
}

/// What is wrong with the values that `func` keeps in memory.
pub(super) fn violations(
    func: &Function,
    host: &dyn Host,
    budget: &Budget,
) -> Result<Vec<Violation>, Exhausted> {
    let address = |site: CallSite| match host.callee(&site)?.ownership.role? {
        Role::Clone { dst: arg, .. } | Role::Drop { arg, .. } => site.args.get(arg).copied(),
        _ => None,
    };
    let mut sites = insts::all(func).filter_map(|inst| CallSite::of(func, inst));
    let Some(address) = sites.find_map(address) else {
        return Ok(Vec::new());
    };
    let memory = Memory::of(func, &Flow::of(func), host, func.dfg.value_type(address));
    Ok(Lifetimes::of(func, &memory, Search::Violations, budget)?.violations)
}

impl<'a> Memory<'a> {
    pub fn of(func: &Function, flow: &Flow, host: &'a dyn Host, pointer: Type) -> Self {
        let mut memory = Self {
            host,
            pointer,
            names: Names::of(func, flow),
            incoming: filled(func.dfg.num_blocks()),
            effects: Record::new(func),
            bases: PrimaryMap::with_capacity(func.sized_stack_slots.len()),
            clones: Vec::new(),
            keep_lifetimes: host.ownership(func).keep_lifetimes,
            twinned: FxHashSet::default(),
            places: filled(func.dfg.num_values()),
            users: filled(func.dfg.num_values()),
        };
        memory.declare_bases(func);
        insts::all(func).for_each(|inst| memory.index_uses(func, inst));
        let mut touching = Vec::new();
        for &block in flow.domtree.cfg_rpo() {
            memory.incoming[block] = SmallVec::from_slice(flow.incoming(block));
            touching.clear();
            for inst in func.layout.block_insts(block) {
                if memory.classify(func, inst) {
                    touching.push(inst);
                }
            }
            word_copies::gather(func, &touching, &mut memory);
            memory.find_departures(func, block, &touching);
            for &inst in &touching {
                memory.summarize(inst);
                if memory.clone_at(inst).is_some() {
                    memory.clones.push(inst);
                }
            }
        }
        for edge in flow.edges(func) {
            let params = func.dfg.block_params(edge.target(func));
            for (arg, &param) in edge.args(func).zip(params) {
                if let (Some(arg), true) = (arg.as_value(), memory.names.get(func, param) == param)
                {
                    memory.escape(func, arg);
                }
            }
        }
        memory
    }

    fn declare_bases(&mut self, func: &Function) {
        let base = |home, size, escapes| BaseData {
            home,
            size,
            escapes,
            copies: Vec::new(),
            exposed: Vec::new(),
            views: Vec::new(),
        };
        for (slot, data) in func.sized_stack_slots.iter() {
            let escapes = data.key.is_some() || self.host.slot_is_volatile(func, slot);
            self.bases.push(base(Home::Slot(slot), data.size, escapes));
        }
        let entry = func.layout.entry_block();
        let params = entry.map_or(&[][..], |block| func.dfg.block_params(block));
        let own = self.host.definition(func);
        for &(arg, size) in own.iter().flat_map(|own| &own.ownership.takes) {
            // Only a caller knows where its slot ends.
            if size != CalleeFacts::REST
                && let Some(&param) = params.get(arg).filter(|&&v| self.places[v].is_none())
            {
                let base = self.bases.push(base(Home::Taken(param), size, false));
                self.places[param] = Some((base, 0));
            }
        }
    }

    fn index_uses(&mut self, func: &Function, inst: Inst) {
        let opcode = func.dfg.insts[inst].opcode();
        let mut note = |value| {
            let users = &mut self.users[func.dfg.resolve_aliases(value)];
            *users = match *users {
                Users::None => Users::One(inst),
                _ => Users::Many,
            };
        };
        if opcode.is_branch() {
            func.dfg.inst_values(inst).for_each(note);
        } else if opcode != Opcode::Icmp {
            func.dfg.inst_args(inst).iter().for_each(|&arg| note(arg));
        }
        if opcode.is_call() {
            for entry in func.dfg.user_stack_map_entries(inst).into_iter().flatten() {
                self.bases[Base::new(entry.slot.index())].escapes = true;
            }
        }
    }

    /// Finds the words that are handed to the caller after the last clone of a block that returns.
    fn find_departures(&mut self, func: &Function, block: Block, touching: &[Inst]) {
        let last = func.layout.last_inst(block);
        if last.is_none_or(|last| func.dfg.insts[last].opcode() != Opcode::Return) {
            return;
        }
        for &inst in touching.iter().rev() {
            if self.clone_at(inst).is_some() {
                return;
            }
            let leaves = |&value: &Value| match self.users[value] {
                Users::None => true,
                Users::One(user) => match (func.dfg.insts[user].opcode(), func.dfg.inst_args(user))
                {
                    (Opcode::Store, &[_, to]) => {
                        func.dfg.resolve_aliases(to) != value && self.locate(func, to).is_none()
                    }
                    (opcode, _) => opcode == Opcode::Return,
                },
                Users::Many => false,
            };
            if let [Access { kind, .. }] = self.effects[inst].accesses[..]
                && kind == Kind::Load(Reach::Wide)
                && func.dfg.inst_results(inst).iter().all(leaves)
            {
                self.effects[inst].accesses[0].kind = Kind::Load(Reach::Departing);
            }
        }
    }

    /// Adds the effects of `inst` to what is known of their bases.
    pub fn summarize(&mut self, inst: Inst) {
        for &Access { span, kind, .. } in &self.effects[inst].accesses {
            match kind {
                Kind::Load(Reach::Wide) | Kind::Read { exposes: true } => {
                    self.bases[span.base].exposed.push(span);
                }
                Kind::CopyTo(target) => {
                    self.bases[span.base].copies.push((span, target));
                    self.bases[target.base].copies.push((target, span));
                }
                _ => {}
            }
        }
    }

    pub fn is_private(&self, span: Span) -> bool {
        !self.bases[span.base].escapes
    }

    pub fn details(&self, inst: Inst) -> Option<&Details> {
        self.effects[inst].details.as_deref()
    }

    pub fn clone_at(&self, inst: Inst) -> Option<CloneCall> {
        self.details(inst)?.clone
    }

    /// The bytes from `address` to the end of its base.
    pub fn locate(&self, func: &Function, address: Value) -> Option<Span> {
        let (base, start) = self.places[self.names.get(func, address)]?;
        let end = self.bases[base].size.into();
        Some(Span { base, start, end })
    }

    /// Records that the new value `address` lies at `offset` in `base`.
    pub fn place(&mut self, address: Value, base: Base, offset: i64) {
        self.places[address] = Some((base, offset));
    }

    fn escape(&mut self, func: &Function, value: Value) {
        if let Some(span) = self.locate(func, value) {
            self.bases[span.base].escapes = true;
        }
    }
}
