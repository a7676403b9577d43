//! What each instruction does to the references, and which destroys may not cross it.

use super::Lifter;
use super::call::{Call, Kind};
use super::taint::{Taint, is_in_frame};
use crate::budget::Exhausted;
use crate::frontend::ownership::edit::Template;
use crate::frontend::ownership::form::{Action, Fence, LiftRefusal, Origin, Ref, RefInst};
use crate::frontend::ownership::{Marker, pins};
use crate::host::Yield;
use crate::ir::insts;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Inst, Opcode, Value};
use smallvec::SmallVec;

impl Lifter<'_> {
    /// Lists the events of `insts`, which are those of the reachable blocks, in reverse postorder.
    pub(super) fn list_events(&mut self, insts: &[Inst]) -> Result<(), Exhausted> {
        let (func, mut calls, mut start) = (self.func, self.calls.iter().peekable(), 0);
        for &inst in insts {
            let opcode = func.dfg.insts[inst].opcode();
            match calls.next_if(|call| call.inst == inst) {
                Some(call) => self.call(call)?,
                None => self.plain(inst, opcode),
            }
            if opcode.is_terminator()
                && let Some(block) = func.layout.inst_block(inst)
            {
                self.form.blocks[block] = start..self.form.ref_insts.len();
                start = self.form.ref_insts.len();
            }
        }
        Ok(())
    }

    fn call(&mut self, call: &Call) -> Result<(), Exhausted> {
        let (func, inst) = (self.func, call.inst);
        self.form.keep_lifetimes |= pins::is_safepoint(func, inst);
        let mut ref_inst = RefInst {
            inst,
            events: SmallVec::new(),
            fence: match &call.kind {
                // The code behind such a call may be part of an object, as a closure's is.
                _ if call.is_dynamic => Fence::Hazard,
                Kind::Marker(_) => Fence::None,
                Kind::Known(facts) if !facts.ownership.barrier => Fence::None,
                _ => Fence::Barrier,
            },
            removable: false,
            may_free: !call.is_marker(),
        };
        let mut subject = None;
        for (index, &arg) in call.args.iter().enumerate() {
            let Some(reference) = self.form.reference(func, arg) else {
                if !call.is_marker() && self.leads_inside(call, index)? {
                    ref_inst.fence = Fence::Hazard;
                }
                continue;
            };
            let mut action = call.action(index).unwrap_or(Action::Use);
            match &call.kind {
                Kind::Marker(marker) => self.note_marker(*marker, action, reference, inst),
                Kind::Known(facts) => {
                    let captures = facts.pointer(index).is_some_and(|p| p.captures);
                    self.web(reference).fixed |= captures && action == Action::Use;
                    if matches!(action, Action::Consume | Action::Destroy) {
                        self.note_departure(arg, inst);
                    }
                }
                _ => self.refuse(reference, inst, LiftRefusal::UnknownCallee),
            }
            if action.is_count() {
                (ref_inst.may_free, subject) = (false, Some(reference));
                ref_inst.removable = self.note_count(call, index, action, reference);
            } else if action == Action::Debug && !self.is_removable(call) {
                action = Action::Use;
            }
            ref_inst.events.push((reference, action));
        }
        ref_inst.removable &= ref_inst.fence == Fence::None;
        // A count operation that goes must not take the use of another owned value with it.
        if let (Some(subject), [_, _, ..]) = (subject, &ref_inst.events[..]) {
            let is_owned = |&(r, _): &(Ref, _)| self.form.refs[r].origin == Origin::Owned;
            if ref_inst
                .events
                .iter()
                .any(|e| !e.1.is_count() && is_owned(e))
            {
                self.refuse(subject, inst, LiftRefusal::ImmovableCall);
            }
        }
        for &result in call.results {
            if let Some(defined) = self.form.by_value[result].expand() {
                let origin = self.form.refs[defined].origin;
                if matches!(origin, Origin::Owned | Origin::Scope(_)) {
                    ref_inst.events.push((defined, Action::Define));
                }
                self.web(defined).stated |= call.is_marker();
            }
        }
        self.form.ref_insts.push(ref_inst);
        Ok(())
    }

    /// Whether `call` could reach into an object through an argument that is no reference.
    fn leads_inside(&mut self, call: &Call, index: usize) -> Result<bool, Exhausted> {
        let (func, form, arg) = (self.func, &self.form, call.args[index]);
        if call.accesses(index) && !is_in_frame(func, form, arg) {
            return Ok(true);
        } else if Taint::is_harmless(func, form, arg) {
            return Ok(false);
        }
        let taint = match &mut self.taint {
            Some(taint) => taint,
            none => none.insert(Taint::of(func, form, self.calls, self.budget)?),
        };
        Ok(taint.leads_inside(func, form, arg))
    }

    fn note_marker(&mut self, marker: Marker, action: Action, reference: Ref, inst: Inst) {
        let web = self.web(reference);
        web.stated = true;
        web.marked |= marker == Marker::Lexical;
        web.lexical |= marker == Marker::Lexical;
        if action == Action::Consume && web.scoped != (marker == Marker::EndBorrow) {
            self.form.mismatched.push((reference, inst));
        }
    }

    /// Notes that `value` may take a count with it at `inst`, if it is a reference plus a constant.
    fn note_departure(&mut self, value: Value, inst: Inst) {
        let (func, names) = (self.func, &self.form.names);
        let (base, _) = names.base(func, value);
        if base != names.get(func, value) {
            let tagged = self.form.reference(func, base);
            self.disguised.extend(tagged.map(|tagged| (tagged, inst)));
        }
    }

    fn is_removable(&self, call: &Call) -> bool {
        let func = self.func;
        let find_used = || {
            let mut used = EntitySet::new();
            for inst in insts::all(func) {
                let values = func.dfg.inst_values(inst);
                used.extend(values.map(|value| func.dfg.resolve_aliases(value)));
            }
            used
        };
        let is_used = |&result: &Value| self.used.get_or_init(find_used).contains(result);
        !call.opcode.is_terminator()
            && !call.results.iter().any(is_used)
            && !pins::is_safepoint(func, call.inst)
            && !func.debug_tags.has(call.inst)
    }

    /// Records how the web is retained or released, for the calls that may have to be added.
    /// False if this one has to stay.
    fn note_count(&mut self, call: &Call, index: usize, action: Action, reference: Ref) -> bool {
        let (func, is_removable) = (self.func, self.is_removable(call));
        let template = Template::of(func, call.inst, index, &self.form.names);
        let web = &mut self.form.webs[self.form.refs[reference].web];
        web.copied |= action == Action::Copy;
        let Some(template) = template.filter(|_| is_removable) else {
            self.refuse(reference, call.inst, LiftRefusal::ImmovableCall);
            return is_removable;
        };
        if let Some(facts) = call.facts() {
            web.lexical |= action == Action::Destroy && !facts.ownership.early;
            web.fixed |= facts.ownership.barrier;
        }
        let known = match action {
            Action::Copy => web.retain.get_or_insert(template),
            _ => web.release.get_or_insert(template),
        };
        if !known.agrees(template, func, &self.form.names) {
            self.refuse(reference, call.inst, LiftRefusal::MixedRoutines);
        }
        true
    }

    fn plain(&mut self, inst: Inst, opcode: Opcode) {
        let (func, args) = (self.func, self.func.dfg.inst_args(inst));
        let accesses = opcode.can_load() || opcode.can_store();
        let is_simple = accesses && func.dfg.insts[inst].load_store_offset().is_some();
        let mut ref_inst = RefInst {
            inst,
            events: SmallVec::new(),
            fence: Fence::None,
            removable: false,
            // An atomic may let another thread in.
            may_free: (accesses && !is_simple) || opcode == Opcode::Fence,
        };
        // A conditional trap may be what rules out null.
        if ref_inst.may_free || (opcode.can_trap() && !accesses) {
            ref_inst.fence = Fence::Hazard;
        }
        for (index, &arg) in args.iter().enumerate() {
            if is_simple && index + 1 == args.len() {
                self.access(&mut ref_inst, arg);
                continue;
            }
            if !matches!(opcode, Opcode::Icmp | Opcode::Iadd) {
                self.note_departure(arg, inst);
            }
            let Some(reference) = self.form.reference(func, arg) else {
                continue;
            };
            let action = match (opcode, self.own.and_then(|own| own.result)) {
                (Opcode::Return, Some(Yield::Owned | Yield::Forwards(_))) if index == 0 => {
                    Action::Consume
                }
                (Opcode::Return | Opcode::Store, _) => Action::Hand,
                _ => Action::Mention,
            };
            let derives = action == Action::Mention
                && !matches!(opcode, Opcode::Icmp | Opcode::Trapz | Opcode::Trapnz)
                && !opcode.is_branch();
            // A sum with a constant is followed to its uses.
            if derives && !self.is_offset(inst, reference) {
                self.disguised.push((reference, inst));
            }
            let web = self.web(reference);
            web.handed |= action == Action::Hand;
            web.derived |= derives;
            web.fixed |= accesses && action == Action::Mention;
            ref_inst.events.push((reference, action));
        }
        if opcode.is_terminator() || ref_inst.fence > Fence::None || !ref_inst.events.is_empty() {
            self.form.ref_insts.push(ref_inst);
        }
    }

    fn is_offset(&self, inst: Inst, from: Ref) -> bool {
        let (func, form) = (self.func, &self.form);
        let mut results = func.dfg.inst_results(inst).iter();
        results.any(|&result| form.names.base(func, result).0 == form.refs[from].value)
    }

    fn access(&mut self, ref_inst: &mut RefInst, address: Value) {
        let (func, form) = (self.func, &self.form);
        let (base, _) = form.names.base(func, address);
        ref_inst.fence = match form.reference(func, base) {
            Some(object) => {
                ref_inst.events.push((object, Action::Use));
                Fence::Barrier
            }
            None if is_in_frame(func, form, base) => Fence::Barrier,
            None => Fence::Hazard,
        };
        let is_object = |value| form.reference(func, value).is_some();
        self.form.keep_lifetimes |= pins::may_sink(func, &form.names, ref_inst.inst, is_object);
    }
}
