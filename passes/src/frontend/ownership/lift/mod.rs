//! Builds the ownership form from markers and from the host's facts.
//!
//! This file finds the references and their origins. `events` then lists what is done to them.

mod call;
mod events;
mod taint;

use super::Marker;
use super::form::{Form, LiftRefusal, Origin, Ref, RefData, WebData};
use super::names::Names;
use crate::budget::{Budget, Exhausted};
use crate::host::{Host, Ownership, OwnershipFacts, Yield};
use crate::ir::flow::{Edge, Flow};
use call::{Call, Kind};
use cranelift_codegen::entity::{EntityRef, EntitySet, PrimaryMap};
use cranelift_codegen::ir::{BlockArg, Function, Inst, Opcode, Value, ValueDef};
use std::cell::OnceCell;
use taint::Taint;

struct Lifter<'a> {
    func: &'a Function,
    own: Option<&'a OwnershipFacts>,
    calls: &'a [Call<'a>],
    budget: &'a Budget,
    form: Form,
    /// Each branch argument with its parameter, both ways around, in order.
    links: Vec<(Value, Value)>,
    pending: Vec<Value>,
    /// The values that some instruction takes. Few functions need this, or the taint.
    used: OnceCell<EntitySet<Value>>,
    taint: Option<Taint>,
    /// The references from which a value is computed that is stored, returned or consumed.
    disguised: Vec<(Ref, Inst)>,
}

pub(crate) fn lift(
    func: &Function,
    (flow, names): (Flow, Names),
    host: &dyn Host,
    settings: &Ownership,
    budget: &Budget,
) -> Result<Form, Exhausted> {
    let mut insts = Vec::with_capacity(func.dfg.num_insts());
    for &block in flow.domtree.cfg_rpo() {
        insts.extend(func.layout.block_insts(block));
    }
    let mut calls = Vec::with_capacity(insts.len());
    calls.extend(insts.iter().filter_map(|&inst| Call::of(func, inst, host)));
    let definition = host.definition(func);
    let mut lifter = Lifter {
        func,
        own: definition.as_deref().map(|facts| &facts.ownership),
        calls: &calls,
        budget,
        links: links(func, &flow, &names),
        form: Form {
            names,
            flow,
            refs: PrimaryMap::with_capacity(calls.len()),
            webs: PrimaryMap::with_capacity(calls.len()),
            keep_lifetimes: settings.keep_lifetimes,
            debug_uses_keep_alive: settings.debug_uses_keep_alive,
            narrowest: u64::BITS,
            malformed: Vec::new(),
            mismatched: Vec::new(),
            owned_results: EntitySet::new(),
            by_value: super::filled(func.dfg.num_values()),
            ref_insts: Vec::with_capacity(insts.len()),
            blocks: super::filled(func.dfg.num_blocks()),
        },
        pending: Vec::new(),
        used: OnceCell::new(),
        taint: None,
        disguised: Vec::new(),
    };
    lifter.declare_parameters();
    calls.iter().for_each(|call| lifter.declare_operands(call));
    if settings.readonly_loads_are_fields {
        lifter.find_loaded_fields();
    }
    lifter.list_events(&insts)?;
    lifter.doubt_disguised();
    lifter.hold_parents_of_lexical_fields()?;
    Ok(lifter.form)
}

fn links(func: &Function, flow: &Flow, names: &Names) -> Vec<(Value, Value)> {
    let mut links = Vec::new();
    for &block in flow.domtree.cfg_rpo() {
        let params = func.dfg.block_params(block);
        for edge in flow.incoming(block).iter().filter(|_| !params.is_empty()) {
            for (arg, &param) in edge.args(func).zip(params) {
                if let Some(arg) = arg.as_value()
                    && names.get(func, param) == param
                {
                    let arg = names.get(func, arg);
                    links.extend([(arg, param), (param, arg)]);
                }
            }
        }
    }
    links.sort_unstable();
    links
}

impl Lifter<'_> {
    /// Makes `value` a reference, with all that block parameters connect it to. Null is none.
    fn declare(&mut self, value: Value) -> Option<Ref> {
        let (func, form) = (self.func, &mut self.form);
        let name = form.names.get(func, value);
        let (mut next, mut web) = (Some(name), None);
        while let Some(value) = next.take().or_else(|| self.pending.pop()) {
            if form.by_value[value].is_some() || form.names.constant(func, value) == Some(0) {
                continue;
            }
            let web = *web.get_or_insert_with(|| form.webs.push(WebData::default()));
            let (block, origin) = match func.dfg.value_def(value) {
                ValueDef::Param(block, _) if form.flow.incoming(block).is_empty() => {
                    (block, Origin::Foreign)
                }
                ValueDef::Param(block, _) => {
                    form.webs[web].joined = true;
                    (block, Origin::Param)
                }
                def => (func.layout.inst_block(def.inst()?)?, Origin::Foreign),
            };
            form.narrowest = form.narrowest.min(func.dfg.value_type(value).bits());
            let data = RefData {
                value,
                block,
                origin,
                web,
            };
            form.by_value[value] = form.refs.push(data).into();
            let links = &self.links[self.links.partition_point(|link| link.0 < value)..];
            let links = links.iter().take_while(|link| link.0 == value);
            self.pending.extend(links.map(|link| link.1));
        }
        form.by_value[name].expand()
    }

    fn define(&mut self, value: Value, origin: Origin) {
        if let Some(reference) = self.declare(value) {
            self.form.refs[reference].origin = origin;
            self.web(reference).scoped |= matches!(origin, Origin::Scope(_));
        }
    }

    fn web(&mut self, reference: Ref) -> &mut WebData {
        &mut self.form.webs[self.form.refs[reference].web]
    }

    fn refuse(&mut self, reference: Ref, inst: Inst, refusal: LiftRefusal) {
        let known = &mut self.web(reference).refusal;
        if known.is_none_or(|(.., known)| known < refusal) {
            *known = Some((reference, inst, refusal));
        }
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

    fn declare_operands(&mut self, call: &Call) {
        let func = self.func;
        for (index, &arg) in call.args.iter().enumerate() {
            if call.action(index).is_some() {
                self.declare(arg);
            }
        }
        let parent = |index: usize| self.form.reference(func, *call.args.get(index)?);
        let origin = match &call.kind {
            Kind::Malformed => return self.form.malformed.push(call.inst),
            Kind::Marker(Marker::Give) | Kind::Unknown => None,
            Kind::Marker(Marker::Borrowed) => Some(Origin::Borrowed),
            Kind::Marker(Marker::Field | Marker::Extract) => parent(0).map(Origin::Field),
            Kind::Marker(Marker::Borrow) => parent(0).map(Origin::Scope),
            Kind::Marker(_) => Some(Origin::Owned),
            Kind::Known(facts) => match facts.ownership.result {
                Some(Yield::Projects(arg)) => parent(arg).map(Origin::Field),
                Some(Yield::Owned | Yield::Forwards(_)) => Some(Origin::Owned),
                None => None,
            },
        };
        let Some(origin) = origin else { return };
        let count = if call.is_marker() { usize::MAX } else { 1 };
        for &result in call.results.iter().take(count) {
            self.define(result, origin);
        }
        if origin == Origin::Owned && call.opcode.is_branch() {
            self.declare_owned_result(call.inst);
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

    /// Declines the webs whose count may leave with a tagged pointer, since it could be attributed
    /// to a store that takes none.
    fn doubt_disguised(&mut self) {
        for (reference, inst) in std::mem::take(&mut self.disguised) {
            let web = self.web(reference);
            if web.handed && !web.stated {
                self.refuse(reference, inst, LiftRefusal::Disguised);
            }
        }
    }

    /// A field with no count of its own can only outlast a barrier if its parent does.
    fn hold_parents_of_lexical_fields(&mut self) -> Result<(), Exhausted> {
        let Form { refs, webs, .. } = &mut self.form;
        let mut changed = webs.values().any(|web| web.marked);
        while std::mem::take(&mut changed) {
            self.budget.spend(refs.len())?;
            for data in refs.values().rev() {
                if let (Origin::Field(parent), true) = (data.origin, webs[data.web].marked) {
                    let web = &mut webs[refs[parent].web];
                    changed |= !web.marked;
                    (web.marked, web.lexical) = (true, true);
                }
            }
        }
        Ok(())
    }
}
