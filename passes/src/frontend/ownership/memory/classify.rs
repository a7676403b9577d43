//! What one instruction does to private memory, and what it may do elsewhere.

use super::effects::{Access, Base, Effects, Kind, Reach, Span, described, details, is_removable};
use super::{Memory, Users};
use crate::frontend::ownership::pins;
use crate::host::{CallSite, CalleeFacts, Extent, Role};
use crate::ir::insts;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    ExternalName, Function, Inst, InstructionData, LibCall, Opcode, Value,
};

/// The size of the smallest reference, which may be a handle or a compressed pointer.
const REFERENCE_BYTES: u32 = 4;

impl Memory<'_> {
    /// Works out the effects of `inst` afresh, after those of all that dominate it. False if it
    /// touches no memory.
    pub fn classify(&mut self, func: &Function, inst: Inst) -> bool {
        let data = &func.dfg.insts[inst];
        let opcode = data.opcode();
        if let InstructionData::StackAddr {
            stack_slot, offset, ..
        } = *data
        {
            let base = Base::new(stack_slot.index());
            self.place(func.dfg.first_result(inst), base, offset.into());
            return false;
        } else if let Some(site) = opcode.is_call().then(|| CallSite::of(func, inst)).flatten() {
            self.keep_lifetimes |= pins::is_safepoint(func, inst);
            self.effects[inst] = self.call(&site);
            return true;
        }
        let args = func.dfg.inst_args(inst);
        if let (Some(offset), [stored @ .., address]) = (data.load_store_offset(), args) {
            stored.iter().for_each(|&value| self.escape(func, value));
            self.effects[inst] = self.load_or_store(func, inst, *address, offset.into());
            return true;
        }
        match (opcode, args) {
            (Opcode::Iadd, &[a, b])
                if self.step(func, inst, a, b) || self.step(func, inst, b, a) => {}
            _ => args.iter().for_each(|&value| self.escape(func, value)),
        }
        let touches = opcode.can_load() || opcode.can_store() || opcode == Opcode::Fence;
        if touches || (opcode.can_trap() && !opcode.is_terminator()) {
            (self.effects[inst].barrier, self.effects[inst].hazard) = (true, touches);
        }
        touches
    }

    /// Follows the sum `inst`, if it adds a constant to an address.
    fn step(&mut self, func: &Function, inst: Inst, address: Value, constant: Value) -> bool {
        let stepped = self.locate(func, address).and_then(|at| {
            let step = self.names.constant(func, constant)?;
            Some((at.base, at.start.checked_add(step)?))
        });
        self.places[func.dfg.first_result(inst)] = stepped;
        stepped.is_some()
    }

    /// `bytes` bytes at `offset` in `rest`. Reaching outside the base counts as an escape.
    fn cut(&mut self, rest: Span, offset: i64, bytes: Option<i64>) -> Span {
        let start = rest.start.saturating_add(offset);
        let end = bytes.map_or(rest.end, |bytes| start.saturating_add(bytes));
        if start < 0 || end > rest.end || end < start {
            self.bases[rest.base].escapes = true;
            return Span { start: 0, ..rest };
        }
        Span { start, end, ..rest }
    }

    /// Whether `address`, which is in no base, may lead into an object.
    fn strays(&self, func: &Function, address: Value) -> bool {
        let (root, _) = self.names.base(func, address);
        !self.names.is_portable(func, root)
    }

    fn load_or_store(&mut self, func: &Function, inst: Inst, at: Value, offset: i64) -> Effects {
        let mut effects = Effects::default();
        let Some(rest) = self.locate(func, at) else {
            (effects.barrier, effects.hazard) = (true, self.strays(func, at));
            self.keep_lifetimes |= pins::may_sink(func, &self.names, inst, |_| false);
            return effects;
        };
        let opcode = func.dfg.insts[inst].opcode();
        let value = match opcode.can_load() {
            true => func.dfg.first_result(inst),
            false => func.dfg.inst_args(inst)[0],
        };
        let bytes = insts::access_size(func, inst).expect("a load or a store");
        let wide = bytes >= REFERENCE_BYTES.min(self.bases[rest.base].size);
        effects.accesses.push(Access {
            span: self.cut(rest, offset, Some(bytes.into()).filter(|&bytes| bytes > 0)),
            kind: match opcode.can_load() {
                true if wide && self.users[value] != Users::None => Kind::Load(Reach::Wide),
                true => Kind::Load(Reach::Narrow),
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
        let facts = facts.as_deref();
        let inferred = host.summary(site).map(|summary| &summary.facts);
        let role = facts.and_then(|facts| facts.ownership.role);
        let only_copies = matches!(role, Some(Role::Clone { .. } | Role::Retain(_)));
        let exposes = !only_copies && facts.is_none_or(|facts| has_outlet(site, facts));
        let mut effects = Effects {
            barrier: facts.is_none_or(|facts| facts.ownership.barrier),
            hazard: site.callee.is_none(),
            may_free: !only_copies,
            details: facts.and_then(|facts| details(site, facts)),
            ..Effects::default()
        };
        for (arg, &value) in site.args.iter().enumerate() {
            let uses = facts.or(inferred).and_then(|facts| described(facts, arg));
            match (self.locate(func, value), uses) {
                (None, uses) => {
                    let is_wide = func.dfg.value_type(value).bytes() >= REFERENCE_BYTES;
                    let is_number = || self.names.constant(func, value).is_some();
                    effects.opaque |= uses.is_some() || (is_wide && !is_number());
                    // A value in the heap may lie inside one of ours.
                    effects.hazard |= uses.is_some() && self.strays(func, value);
                }
                (Some(rest), None) => self.bases[rest.base].escapes = true,
                (Some(rest), Some(uses)) => {
                    for &(kind, Extent { start, end }) in &uses {
                        let bytes = end.map(|end| i64::from(end) - i64::from(start));
                        let span = self.cut(rest, start.into(), bytes);
                        let kind = match kind {
                            Kind::Drop if !is_removable(func, site.inst) => Kind::Take,
                            Kind::Read { .. } => Kind::Read {
                                exposes: exposes && !self.twinned.contains(&(site.inst, arg)),
                            },
                            _ => kind,
                        };
                        effects.accesses.push(Access { span, kind, arg });
                    }
                }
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
        if results.any(|&result| self.users[result] != Users::None) {
            return None;
        }
        let bytes = Some(self.names.constant(func, bytes)?);
        let [target, source] = [to, from].map(|address| {
            let rest = self.locate(func, address)?;
            Some(self.cut(rest, 0, bytes))
        });
        let (span, kind) = match (source, target) {
            (Some(span), Some(target)) if !span.overlaps(target) => (span, Kind::CopyTo(target)),
            (Some(span), None) => (span, Kind::Load(Reach::Wide)),
            (None, Some(span)) => (span, Kind::Store { wide: true }),
            _ => return None,
        };
        let strays = |(span, at): (Option<Span>, Value)| span.is_none() && self.strays(func, at);
        Some(Effects {
            accesses: smallvec::smallvec![Access { span, kind, arg: 1 }],
            barrier: source.and(target).is_none(),
            hazard: [(source, from), (target, to)].into_iter().any(strays),
            ..Effects::default()
        })
    }
}

/// Whether the callee has a result or an argument through which to hand back a reference.
fn has_outlet(site: &CallSite, facts: &CalleeFacts) -> bool {
    let dfg = &site.func.dfg;
    let signature = dfg.call_signature(site.inst);
    let mut returns = signature.iter().flat_map(|&s| &dfg.signatures[s].returns);
    let mut pointers = (0..site.args.len()).filter_map(|arg| facts.pointer(arg));
    returns.any(|result| result.value_type.bytes() >= REFERENCE_BYTES)
        || pointers.any(|pointer| pointer.writes.is_some())
}
