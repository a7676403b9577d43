//! What each instruction does to the memory that only this function can reach.

use super::effects::{
    Access, Base, CloneCall, Details, Effects, Kind, Span, Summary, described, details,
    is_removable,
};
use super::word_copies;
use crate::flow::{Edge, Flow};
use crate::host::{CallSite, Extent, Host};
use crate::ownership::names::Names;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    Block, ExternalName, Function, Inst, InstructionData, LibCall, Opcode, Type, Value,
};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::SmallVec;

pub(super) struct Memory<'a> {
    pub host: &'a dyn Host,
    pub pointer: Type,
    pub names: Names,
    pub incoming: SecondaryMap<Block, SmallVec<[Edge; 2]>>,
    pub effects: SecondaryMap<Inst, Effects>,
    pub summaries: FxHashMap<Base, Summary>,
    /// In reverse postorder.
    pub clones: Vec<Inst>,
    /// For each result of a call or load that is used, but for compared loads: its user, if it has only one.
    pub users: FxHashMap<Value, Option<Inst>>,
    taken: Vec<(Value, u32)>,
    escaped: FxHashSet<Base>,
}

impl<'a> Memory<'a> {
    pub fn of(func: &Function, host: &'a dyn Host, pointer: Type) -> Self {
        let flow = Flow::of(func);
        let entry = func.layout.entry_block();
        let params = entry.map_or(&[][..], |block| func.dfg.block_params(block));
        let own = host.definition(func);
        let takes = own.iter().flat_map(|own| &own.ownership.takes);
        let mut memory = Self {
            host,
            pointer,
            names: Names::of(func, &flow),
            incoming: SecondaryMap::new(),
            effects: SecondaryMap::with_capacity(func.dfg.num_insts()),
            summaries: FxHashMap::default(),
            clones: Vec::new(),
            users: FxHashMap::default(),
            taken: takes
                .filter_map(|&(arg, bytes)| Some((*params.get(arg)?, bytes)))
                .collect(),
            escaped: FxHashSet::default(),
        };
        for (slot, data) in func.sized_stack_slots.iter() {
            if data.key.is_some() || host.slot_is_volatile(func, slot) {
                memory.escaped.insert(Base::Slot(slot));
            }
        }
        for inst in func
            .layout
            .blocks()
            .flat_map(|b| func.layout.block_insts(b))
        {
            memory.index_uses(func, inst);
        }
        for &block in flow.domtree.cfg_rpo() {
            memory.incoming[block] = flow.incoming(block).into();
            for inst in func.layout.block_insts(block) {
                memory.classify(func, inst);
                if memory.clone_at(inst).is_some() {
                    memory.clones.push(inst);
                }
            }
            word_copies::gather(func, block, &mut memory);
            for inst in func.layout.block_insts(block) {
                memory.summarize(func, inst);
            }
            for edge in Edge::leaving(func, block) {
                let params = func.dfg.block_params(edge.target(func));
                for (arg, &param) in edge.args(func).zip(params) {
                    if let (Some(arg), true) =
                        (arg.as_value(), memory.names.get(func, param) == param)
                    {
                        memory.escape(func, arg);
                    }
                }
            }
        }
        memory
    }

    fn index_uses(&mut self, func: &Function, inst: Inst) {
        for value in func.dfg.inst_values(inst) {
            let value = func.dfg.resolve_aliases(value);
            let producer = func.dfg.value_def(value).inst();
            let opcode = producer.map(|inst| func.dfg.insts[inst].opcode());
            let is_compared = func.dfg.insts[inst].opcode() == Opcode::Icmp;
            if opcode.is_some_and(|opcode| opcode.is_call() || (opcode.can_load() && !is_compared))
            {
                let entry = self.users.entry(value);
                entry.and_modify(|user| *user = None).or_insert(Some(inst));
            }
        }
        for entry in func.dfg.user_stack_map_entries(inst).into_iter().flatten() {
            self.escaped.insert(Base::Slot(entry.slot));
        }
    }

    pub fn is_private(&self, span: Span) -> bool {
        !self.escaped.contains(&span.base)
    }

    pub fn details(&self, inst: Inst) -> Option<&Details> {
        self.effects[inst].details.as_deref()
    }

    pub fn clone_at(&self, inst: Inst) -> Option<CloneCall> {
        self.details(inst)?.clone
    }

    /// The bytes from `address` to the end of its base.
    pub fn locate(&self, func: &Function, address: Value) -> Option<Span> {
        let (root, offset) = self.names.base(func, address);
        let (base, start, size) = match self.names.definition(func, root) {
            Some(InstructionData::StackAddr {
                stack_slot, offset, ..
            }) => {
                let size = func.sized_stack_slots[stack_slot].size;
                (Base::Slot(stack_slot), i64::from(offset), size)
            }
            Some(_) => return None,
            None => {
                let &(_, size) = self.taken.iter().find(|taken| taken.0 == root)?;
                (Base::Taken(root), 0, size)
            }
        };
        Some(Span {
            base,
            start: start.saturating_add(offset),
            end: size.into(),
        })
    }

    fn escape(&mut self, func: &Function, value: Value) {
        self.escaped
            .extend(self.locate(func, value).map(|s| s.base));
    }

    /// `bytes` bytes at `offset` in `rest`. Reaching outside the base counts as an escape.
    fn cut(&mut self, rest: Span, offset: i64, bytes: Option<i64>) -> Span {
        let start = rest.start.saturating_add(offset);
        let end = bytes.map_or(rest.end, |bytes| start.saturating_add(bytes));
        if start < 0 || end > rest.end || end < start {
            self.escaped.insert(rest.base);
            return Span { start: 0, ..rest };
        }
        Span { start, end, ..rest }
    }

    /// Works out the effects of `inst` afresh.
    pub fn classify(&mut self, func: &Function, inst: Inst) {
        let (data, args) = (func.dfg.insts[inst], func.dfg.inst_args(inst));
        let opcode = data.opcode();
        if let Some(site) = CallSite::of(func, inst) {
            self.effects[inst] = self.call(&site);
        } else if let (Some(offset), [stored @ .., address]) = (data.load_store_offset(), args) {
            stored.iter().for_each(|&value| self.escape(func, value));
            self.effects[inst] = self.load_or_store(func, inst, *address, offset.into());
        } else {
            let is_followed =
                opcode == Opcode::Iadd && self.locate(func, func.dfg.first_result(inst)).is_some();
            if !is_followed {
                args.iter().for_each(|&value| self.escape(func, value));
            }
            let touches = opcode.can_load() || opcode.can_store() || opcode == Opcode::Fence;
            if touches {
                (self.effects[inst].barrier, self.effects[inst].hazard) = (true, true);
            }
        }
    }

    fn load_or_store(&mut self, func: &Function, inst: Inst, at: Value, offset: i64) -> Effects {
        let mut effects = Effects::default();
        let Some(rest) = self.locate(func, at) else {
            effects.barrier = true;
            effects.hazard = self
                .names
                .parameter(func, self.names.base(func, at).0)
                .is_none();
            return effects;
        };
        let opcode = func.dfg.insts[inst].opcode();
        let value = match opcode.can_load() {
            true => func.dfg.first_result(inst),
            false => func.dfg.inst_args(inst)[0],
        };
        let bytes = match opcode {
            Opcode::Uload8 | Opcode::Sload8 | Opcode::Istore8 => 1,
            Opcode::Uload16 | Opcode::Sload16 | Opcode::Istore16 => 2,
            Opcode::Uload32 | Opcode::Sload32 | Opcode::Istore32 => 4,
            Opcode::Load | Opcode::Store => func.dfg.value_type(value).bytes(),
            _ => 8,
        };
        let wide = bytes >= self.pointer.bytes();
        effects.accesses.push(Access {
            span: self.cut(rest, offset, Some(bytes.into()).filter(|&bytes| bytes > 0)),
            kind: match opcode.can_load() {
                true => Kind::Load {
                    wide: wide && self.users.contains_key(&value),
                },
                false => Kind::Store {
                    wide: wide && self.names.constant(func, value).is_none(),
                },
            },
            arg: 0,
        });
        effects
    }

    fn call(&mut self, site: &CallSite) -> Effects {
        let (func, host) = (site.func, self.host);
        if let Some(effects) = self.memcpy(site) {
            return effects;
        }
        let facts = host.callee(site);
        let mut effects = Effects {
            barrier: facts.as_ref().is_none_or(|facts| facts.ownership.barrier),
            hazard: site.callee.is_none(),
            details: facts.as_ref().and_then(|facts| details(site, facts)),
            ..Effects::default()
        };
        for (arg, &value) in site.args.iter().enumerate() {
            let Some(rest) = self.locate(func, value) else {
                let is_wide = func.dfg.value_type(value) == self.pointer;
                effects.opaque |= is_wide && !self.names.is_portable(func, value);
                // A value in the heap may lie inside one of ours.
                let points = facts
                    .as_ref()
                    .is_some_and(|facts| described(facts, arg).is_some());
                let (root, _) = self.names.base(func, value);
                effects.hazard |= points && !self.names.is_portable(func, root);
                continue;
            };
            let Some(uses) = facts.as_ref().and_then(|facts| described(facts, arg)) else {
                self.escaped.insert(rest.base);
                continue;
            };
            for (kind, Extent { start, end }) in uses {
                let bytes = end.map(|end| i64::from(end) - i64::from(start));
                let span = self.cut(rest, start.into(), bytes);
                let is_stuck = kind == Kind::Drop && !is_removable(func, site.inst);
                let kind = if is_stuck { Kind::Take } else { kind };
                effects.accesses.push(Access { span, kind, arg });
            }
        }
        effects
    }

    fn memcpy(&mut self, site: &CallSite) -> Option<Effects> {
        let (func, &[to, from, bytes]) = (site.func, site.args) else {
            return None;
        };
        let InstructionData::Call { func_ref, .. } = func.dfg.insts[site.inst] else {
            return None;
        };
        let ExternalName::LibCall(LibCall::Memcpy | LibCall::Memmove) =
            func.dfg.ext_funcs[func_ref].name
        else {
            return None;
        };
        // It returns the destination.
        let mut results = func.dfg.inst_results(site.inst).iter();
        if results.any(|result| self.users.contains_key(result)) {
            return None;
        }
        let bytes = Some(self.names.constant(func, bytes)?);
        let [target, source] = [to, from].map(|address| {
            let rest = self.locate(func, address)?;
            Some(self.cut(rest, 0, bytes))
        });
        let access = match (source, target) {
            (Some(span), Some(target)) if !span.overlaps(target) => (span, Kind::CopyTo(target)),
            (Some(span), None) => (span, Kind::Load { wide: true }),
            (None, Some(span)) => (span, Kind::Store { wide: true }),
            _ => return None,
        };
        let strays = |(span, address): (Option<Span>, Value)| {
            let (root, _) = self.names.base(func, address);
            span.is_none() && !self.names.is_portable(func, root)
        };
        let (span, kind) = access;
        Some(Effects {
            accesses: smallvec::smallvec![Access { span, kind, arg: 1 }],
            barrier: source.and(target).is_none(),
            hazard: [(source, from), (target, to)].into_iter().any(strays),
            ..Effects::default()
        })
    }

    pub fn summarize(&mut self, func: &Function, inst: Inst) {
        let is_wide = |&value: &Value| func.dfg.value_type(value) == self.pointer;
        let returns_pointer = func.dfg.call_signature(inst).is_some_and(|signature| {
            let mut returns = func.dfg.signatures[signature].returns.iter();
            returns.any(|result| result.value_type == self.pointer)
        });
        let leaves_by_store = |value: &Value| {
            let user = self.users.get(value).copied().flatten();
            user.is_some_and(|user| {
                func.dfg.insts[user].opcode() == Opcode::Store
                    && func.dfg.resolve_aliases(func.dfg.inst_args(user)[1]) != *value
                    && self.locate(func, func.dfg.inst_args(user)[1]).is_none()
            })
        };
        let mut results = func.dfg.inst_results(inst).iter();
        // What is copied to other memory is moved out, which no one does with a borrowed pointer.
        let moves_out =
            results.all(|v| !self.users.contains_key(v) || (is_wide(v) && leaves_by_store(v)));
        for &Access { span, kind, .. } in &self.effects[inst].accesses {
            let summary = self.summaries.entry(span.base).or_default();
            match kind {
                Kind::Load { wide: true } if !moves_out => summary.exposed.push(span),
                Kind::Read if returns_pointer => summary.exposed.push(span),
                Kind::Store { wide: true } => summary.assembled.push(span),
                Kind::CopyTo(target) => {
                    summary.copies.push((span, target));
                    let summary = self.summaries.entry(target.base).or_default();
                    summary.copies.push((target, span));
                }
                _ => {}
            }
        }
    }
}
