//! Builds the ownership form from markers and from the host's facts.

use super::edit::Template;
use super::form::{Action, Fence, Form, Obstacle, Origin, Ref, RefData, Step, Web, WebData};
use super::names::Names;
use super::taint::Taint;
use super::{Budget, Exhausted, Marker};
use crate::flow::{Edge, Flow};
use crate::host::{CallSite, CalleeFacts, Host, Ownership, OwnershipFacts, Role, Yield};
use cranelift_codegen::entity::{EntityRef, EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, BlockArg, Function, Inst, Opcode, Value, ValueDef};
use smallvec::SmallVec;
use std::borrow::Cow;

/// What a call is known to be.
enum Call<'a> {
    Marker(Marker),
    Known(Cow<'a, CalleeFacts>),
    Unknown,
}

struct Lifter<'a> {
    func: &'a Function,
    settings: &'a Ownership,
    own: Option<&'a OwnershipFacts>,
    form: Form,
    /// The values that some instruction takes.
    used: EntitySet<Value>,
    /// For each value, the block parameters that it is passed to.
    passed_to: SecondaryMap<Value, SmallVec<[Value; 2]>>,
}

pub(crate) fn lift(
    func: &Function,
    host: &dyn Host,
    settings: &Ownership,
    budget: &Budget,
) -> Result<Form, Exhausted> {
    let flow = Flow::of(func);
    let blocks: Vec<_> = flow.domtree.cfg_rpo().copied().collect();
    let definition = host.definition(func);
    let mut lifter = Lifter {
        func,
        settings,
        own: definition.as_deref().map(|facts| &facts.ownership),
        form: Form {
            names: Names::of(func, &flow),
            flow,
            refs: Default::default(),
            webs: Default::default(),
            malformed: Vec::new(),
            mismatched: Vec::new(),
            owned_results: EntitySet::new(),
            by_value: SecondaryMap::new(),
            steps: Vec::new(),
            blocks: SecondaryMap::new(),
        },
        used: EntitySet::new(),
        passed_to: SecondaryMap::new(),
    };
    lifter.index_uses(&blocks);
    lifter.declare_parameters();
    let mut calls = Vec::new();
    for inst in blocks.iter().flat_map(|&b| func.layout.block_insts(b)) {
        if let Some(site) = CallSite::of(func, inst) {
            let call = lifter.identify(&site, host);
            lifter.declare_operands(&site, &call);
            calls.push((site, call));
        }
    }
    lifter.find_loaded_fields();

    let taint = Taint::of(func, &lifter.form, budget)?;
    let mut calls = calls.into_iter().peekable();
    for block in blocks {
        let start = lifter.form.steps.len();
        for inst in func.layout.block_insts(block) {
            let step = match calls.next_if(|(site, _)| site.inst == inst) {
                Some((site, call)) => Some(lifter.call(&site, &call, &taint)),
                None => lifter.plain(inst),
            };
            lifter.form.steps.extend(step);
        }
        lifter.form.blocks[block] = start..lifter.form.steps.len();
    }
    Ok(lifter.form)
}

impl Lifter<'_> {
    fn index_uses(&mut self, blocks: &[Block]) {
        let func = self.func;
        for inst in func
            .layout
            .blocks()
            .flat_map(|b| func.layout.block_insts(b))
        {
            for value in func.dfg.inst_values(inst) {
                self.used.insert(func.dfg.resolve_aliases(value));
            }
        }
        for edge in blocks.iter().flat_map(|&b| Edge::leaving(func, b)) {
            let params = func.dfg.block_params(edge.target(func));
            for (arg, &param) in edge.args(func).zip(params) {
                if let Some(arg) = arg.as_value()
                    && self.form.names.get(func, param) == param
                {
                    self.passed_to[self.form.names.get(func, arg)].push(param);
                }
            }
        }
    }

    fn identify<'h>(&mut self, site: &CallSite, host: &'h dyn Host) -> Call<'h> {
        match Marker::of(self.func, site.inst) {
            Some(marker) if marker.fits(self.func, site.inst) => Call::Marker(marker),
            Some(_) => {
                self.form.malformed.push(site.inst);
                Call::Unknown
            }
            None => host.callee(site).map_or(Call::Unknown, Call::Known),
        }
    }

    /// Makes `value` a reference, with all that block parameters connect it to. Null is none.
    fn declare(&mut self, value: Value) -> Option<Ref> {
        let (func, form) = (self.func, &mut self.form);
        let mut pending: SmallVec<[Value; 8]> = smallvec::smallvec![value];
        let mut web = None;
        while let Some(value) = pending.pop() {
            let value = form.names.get(func, value);
            if form.by_value[value].is_some() || form.names.constant(func, value) == Some(0) {
                continue;
            }
            let web = *web.get_or_insert_with(|| form.webs.push(WebData::default()));
            let (block, origin) = match func.dfg.value_def(value) {
                ValueDef::Param(block, _) if form.flow.incoming(block).is_empty() => {
                    (block, Origin::Foreign)
                }
                ValueDef::Param(block, index) => {
                    let edges = form.flow.incoming(block).iter();
                    pending.extend(edges.filter_map(|e| e.args(func).nth(index)?.as_value()));
                    form.webs[web].joined = true;
                    (block, Origin::Param)
                }
                def => (func.layout.inst_block(def.inst()?)?, Origin::Foreign),
            };
            let data = RefData {
                value,
                block,
                origin,
                web,
            };
            form.by_value[value] = form.refs.push(data).into();
            pending.extend_from_slice(&self.passed_to[value]);
        }
        form.reference(func, value)
    }

    fn define(&mut self, value: Value, origin: Origin) {
        if let Some(reference) = self.declare(value) {
            self.form.refs[reference].origin = origin;
            self.web(reference).scoped |= matches!(origin, Origin::Scope(_));
        }
    }

    fn web(&mut self, reference: Ref) -> &mut WebData {
        let web: Web = self.form.refs[reference].web;
        &mut self.form.webs[web]
    }

    fn declare_parameters(&mut self) {
        let (Some(own), Some(entry)) = (self.own, self.func.layout.entry_block()) else {
            return;
        };
        for (index, &param) in self.func.dfg.block_params(entry).iter().enumerate() {
            if own.consumes.contains(&index) || own.result == Some(Yield::Forwards(index)) {
                self.define(param, Origin::Owned);
                if let Some(reference) = self.declare(param) {
                    self.web(reference).lexical = true;
                }
            } else if own.borrows.contains(&index) {
                self.define(param, Origin::Borrowed);
            }
        }
    }

    fn declare_operands(&mut self, site: &CallSite, call: &Call) {
        let func = self.func;
        for (index, &arg) in site.args.iter().enumerate() {
            if action(call, index).is_some() {
                self.declare(arg);
            }
        }
        let parent = |index: usize| self.form.reference(func, *site.args.get(index)?);
        let origin = match call {
            Call::Marker(Marker::Give) | Call::Unknown => None,
            Call::Marker(Marker::Borrowed) => Some(Origin::Borrowed),
            Call::Marker(Marker::Field | Marker::Extract) => parent(0).map(Origin::Field),
            Call::Marker(Marker::Borrow) => parent(0).map(Origin::Scope),
            Call::Marker(_) => Some(Origin::Owned),
            Call::Known(facts) => match facts.ownership.result {
                Some(Yield::Projects(arg)) => parent(arg).map(Origin::Field),
                Some(Yield::Owned | Yield::Forwards(_)) => Some(Origin::Owned),
                None => None,
            },
        };
        let Some(origin) = origin else { return };
        if origin == Origin::Owned && func.dfg.insts[site.inst].opcode().is_branch() {
            self.declare_owned_result(site.inst);
        }
        let results = func.dfg.inst_results(site.inst);
        let all = matches!(call, Call::Marker(_));
        for &result in results.iter().take(if all { usize::MAX } else { 1 }) {
            self.define(result, origin);
        }
    }

    fn declare_owned_result(&mut self, try_call: Inst) {
        let func = self.func;
        self.form.owned_results.insert(try_call);
        let block = func.layout.inst_block(try_call);
        for edge in block.into_iter().flat_map(|b| Edge::leaving(func, b)) {
            let params = func.dfg.block_params(edge.target(func));
            let mut pairs = edge.args(func).zip(params);
            if let Some((_, &param)) = pairs.find(|(arg, _)| *arg == BlockArg::TryCallRet(0)) {
                self.declare(param);
            }
        }
    }

    fn find_loaded_fields(&mut self) {
        if !self.settings.readonly_loads_are_fields {
            return;
        }
        let dfg = &self.func.dfg;
        // A parent that nothing else counts joins the list, and may be a field itself.
        let mut next = 0;
        while next < self.form.refs.len() {
            let reference = Ref::new(next);
            next += 1;
            if let Some(load) = dfg.value_def(self.form.refs[reference].value).inst()
                && dfg.insts[load].opcode() == Opcode::Load
                && (dfg.insts[load].memflags_data(dfg)).is_some_and(|flags| flags.readonly())
                && let (base, _) = self.form.names.base(self.func, dfg.inst_args(load)[0])
                && let Some(parent) = self.declare(base)
            {
                self.form.refs[reference].origin = Origin::Field(parent);
            }
        }
    }

    fn call(&mut self, site: &CallSite, call: &Call, taint: &Taint) -> Step {
        let (func, inst) = (self.func, site.inst);
        let mut step = Step {
            inst,
            events: SmallVec::new(),
            fence: match call {
                Call::Marker(_) => Fence::None,
                Call::Known(facts) if !facts.ownership.barrier => Fence::None,
                _ => Fence::Barrier,
            },
            removable: false,
            may_free: !matches!(call, Call::Marker(_)),
        };
        for (index, &arg) in site.args.iter().enumerate() {
            let stated = action(call, index);
            let Some(reference) = self.form.reference(func, arg) else {
                let is_marker = matches!(call, Call::Marker(_));
                if !is_marker && taint.leads_inside(func, &self.form, arg) {
                    step.fence = Fence::Hazard;
                }
                continue;
            };
            let mut action = stated.unwrap_or(Action::Use);
            match call {
                Call::Marker(marker) => self.note_marker(*marker, reference, inst),
                Call::Known(facts) => {
                    let captures = facts.pointer(index).is_some_and(|p| p.captures);
                    self.web(reference).fixed |= captures && action == Action::Use;
                }
                Call::Unknown => self.hinder(reference, inst, Obstacle::UnknownCallee),
            }
            if action.is_count() {
                step.may_free = false;
                self.web(reference).copied |= action == Action::Copy;
                self.note_count(site, call, index, reference);
            } else if action == Action::Debug && !self.is_removable(inst) {
                action = Action::Use;
            }
            step.events.push((reference, action));
        }
        if step.events.iter().any(|event| event.1.is_count()) {
            step.removable = self.is_removable(inst) && step.fence == Fence::None;
        }
        // A count operation that goes must not take the use of another owned value with it.
        if let Some(&(subject, _)) = step.events.iter().find(|event| event.1.is_count()) {
            let is_owned = |&(r, _): &(Ref, _)| self.form.refs[r].origin == Origin::Owned;
            if step.events.iter().any(|e| !e.1.is_count() && is_owned(e)) {
                self.hinder(subject, inst, Obstacle::ImmovableCall);
            }
        }
        // The code behind an indirect call may be part of an object, as a closure's is.
        if site.callee.is_none() {
            step.fence = Fence::Hazard;
        }
        for &result in func.dfg.inst_results(inst) {
            let defined = self.form.by_value[result].expand();
            let counted =
                |&r: &Ref| matches!(self.form.refs[r].origin, Origin::Owned | Origin::Scope(_));
            let owned = defined.filter(counted);
            step.events.extend(owned.map(|r| (r, Action::Define)));
            if let (Some(reference), Call::Marker(_)) = (defined, call) {
                self.web(reference).stated = true;
            }
        }
        step
    }

    fn note_marker(&mut self, marker: Marker, reference: Ref, inst: Inst) {
        let web = self.web(reference);
        web.stated = true;
        web.lexical |= marker == Marker::Lexical;
        let consumes = action(&Call::Marker(marker), 0) == Some(Action::Consume);
        if consumes && web.scoped != (marker == Marker::EndBorrow) {
            self.form.mismatched.push((reference, inst));
        }
    }

    fn is_removable(&self, inst: Inst) -> bool {
        let func = self.func;
        let mut results = func.dfg.inst_results(inst).iter();
        !func.dfg.insts[inst].opcode().is_terminator()
            && !results.any(|&result| self.used.contains(result))
            && func.dfg.user_stack_map_entries(inst).is_none()
            && !func.debug_tags.has(inst)
    }

    /// Records how the web is retained or released, for the calls that may have to be added.
    fn note_count(&mut self, site: &CallSite, call: &Call, index: usize, reference: Ref) {
        let template = Template::of(site, index, &self.form.names);
        let Some(template) = template.filter(|_| self.is_removable(site.inst)) else {
            return self.hinder(reference, site.inst, Obstacle::ImmovableCall);
        };
        let web = self.web(reference);
        let is_copy = action(call, index) == Some(Action::Copy);
        if let Call::Known(facts) = call {
            web.lexical |= !is_copy && !facts.ownership.early;
            web.fixed |= facts.ownership.barrier;
        }
        let known = if is_copy {
            &mut web.retain
        } else {
            &mut web.release
        };
        if !known.get_or_insert(template.clone()).agrees(&template) {
            self.hinder(reference, site.inst, Obstacle::MixedRoutines);
        }
    }

    fn hinder(&mut self, reference: Ref, inst: Inst, obstacle: Obstacle) {
        let known = &mut self.web(reference).obstacle;
        if known.is_none_or(|(.., known)| known == Obstacle::UnknownCallee) {
            *known = Some((reference, inst, obstacle));
        }
    }

    fn plain(&mut self, inst: Inst) -> Option<Step> {
        let func = self.func;
        let (opcode, args) = (func.dfg.insts[inst].opcode(), func.dfg.inst_args(inst));
        let accesses = opcode.can_load() || opcode.can_store();
        let is_simple = func.dfg.insts[inst].load_store_offset().is_some();
        let mut step = Step {
            inst,
            events: SmallVec::new(),
            fence: Fence::None,
            removable: false,
            // An atomic may let another thread in.
            may_free: accesses && !is_simple,
        };
        // A conditional trap may be what rules out null.
        if step.may_free || (opcode.can_trap() && !accesses) || opcode == Opcode::Fence {
            step.fence = Fence::Hazard;
            step.may_free |= opcode == Opcode::Fence;
        }
        for (index, &arg) in args.iter().enumerate() {
            if accesses && is_simple && index + 1 == args.len() {
                let (base, _) = self.form.names.base(func, arg);
                let object = self.form.reference(func, base);
                let def = self.form.names.definition(func, base);
                let in_frame = def.is_some_and(|def| def.opcode() == Opcode::StackAddr);
                step.events.extend(object.map(|r| (r, Action::Use)));
                step.fence = match object.is_some() || in_frame {
                    true => Fence::Barrier,
                    false => Fence::Hazard,
                };
            } else if let Some(reference) = self.form.reference(func, arg) {
                let gives = self.own.and_then(|own| own.result);
                let action = match (opcode, gives) {
                    (Opcode::Return, Some(Yield::Owned | Yield::Forwards(_))) if index == 0 => {
                        Action::Consume
                    }
                    (Opcode::Return | Opcode::Store, _) => Action::Hand,
                    _ => Action::Mention,
                };
                let web = self.web(reference);
                web.handed |= action == Action::Hand;
                web.derived |=
                    action == Action::Mention && opcode != Opcode::Icmp && !opcode.is_branch();
                web.fixed |= accesses && action == Action::Mention;
                step.events.push((reference, action));
            }
        }
        let matters = opcode.is_terminator() || step.fence > Fence::None;
        (matters || !step.events.is_empty()).then_some(step)
    }
}

/// What `call` is stated to do to the reference in argument `index`.
fn action(call: &Call, index: usize) -> Option<Action> {
    use Marker::*;
    match call {
        Call::Unknown | Call::Marker(Owned | Borrowed) => None,
        Call::Marker(Aggregate) => Some(Action::Consume),
        Call::Marker(_) if index > 0 => None,
        Call::Marker(Give | Destroy | Move | EndBorrow | Destructure) => Some(Action::Consume),
        Call::Marker(Field | Copy | Borrow | Extract) => Some(Action::Use),
        Call::Marker(Lexical) => Some(Action::Mention),
        Call::Marker(Debug) => Some(Action::Debug),
        Call::Marker(Retain) => Some(Action::Copy),
        Call::Marker(Release) => Some(Action::Destroy),
        Call::Known(facts) => {
            let facts = &facts.ownership;
            match (facts.role, facts.result) {
                (Some(Role::Retain(arg)), _) if arg == index => Some(Action::Copy),
                (Some(Role::Release(arg)), _) if arg == index => Some(Action::Destroy),
                (Some(Role::DebugUse(arg)), _) if arg == index => Some(Action::Debug),
                (_, Some(Yield::Forwards(arg))) if arg == index => Some(Action::Consume),
                _ if facts.consumes.contains(&index) => Some(Action::Consume),
                (_, Some(Yield::Projects(arg))) if arg == index => Some(Action::Use),
                _ => facts.borrows.contains(&index).then_some(Action::Use),
            }
        }
    }
}
