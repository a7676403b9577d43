//! Writes down what any host says of some functions, so that a case can be replayed from text.

use super::Facts;
use crate::host::{CallSite, Callee, Host, Poll};
use cranelift_codegen::ir::{Function, Inst};
use rustc_hash::FxHashMap;

impl Facts {
    /// What `host` answers about `functions`.
    ///
    /// A line names a callee, so one gets no facts if the answers differ between its calls. The
    /// settings of ownership are those of the first function.
    pub fn of<'a>(host: &dyn Host, functions: impl IntoIterator<Item = &'a Function>) -> Self {
        let functions = Vec::from_iter(functions);
        let mut facts = Self {
            accesses_never_trap: host.accesses_never_trap(),
            allows_scratch: host.allows_scratch(),
            sandbox: host.sandbox(),
            ownership: functions
                .first()
                .map(|func| host.ownership(func))
                .unwrap_or_default(),
            ..Self::default()
        };
        let mut callees = FxHashMap::default();
        let mut hear = |callee, answer: Option<_>| {
            let known = callees.entry(callee).or_insert_with(|| answer.clone());
            *known = known.take().filter(|known| Some(known) == answer.as_ref());
        };
        for func in functions {
            let name = Callee::of_definition(func);
            if let Some(own) = host.definition(func) {
                hear(name.clone(), Some(own));
            }
            for slot in func.sized_stack_slots.keys() {
                let (is_volatile, indexed) = (
                    host.slot_is_volatile(func, slot),
                    host.indexed_bytes(func, slot),
                );
                facts
                    .volatile_slots
                    .extend(is_volatile.then(|| (name.clone(), slot)));
                facts
                    .indexed_slots
                    .extend(indexed.map(|bytes| (name.clone(), slot, bytes)));
            }
            for inst in func
                .layout
                .blocks()
                .flat_map(|block| func.layout.block_insts(block))
            {
                if let Some(site) = CallSite::of(func, inst)
                    && let Some(callee) = site.callee.clone()
                {
                    hear(callee, host.callee(&site));
                }
                facts.record_heap(host, func, inst);
                facts.record_poll(host, func, inst);
            }
        }
        let agreed = callees
            .into_iter()
            .filter_map(|(callee, answer)| Some((callee, answer?.into_owned())));
        facts.callees = agreed.collect();
        facts
    }

    fn record_heap(&mut self, host: &dyn Host, func: &Function, load: Inst) {
        let data = &func.dfg.insts[load];
        if data.opcode().can_load()
            && let Some(region) = data
                .memflags_data(&func.dfg)
                .and_then(|flags| flags.alias_region())
            && self.heap(func, load).is_none()
            && let Some(heap) = host.heap(func, load)
        {
            self.heaps
                .push((func.dfg.alias_regions[region].description.to_string(), heap));
        }
    }

    fn record_poll(&mut self, host: &dyn Host, func: &Function, branch: Inst) {
        let is_new =
            func.dfg.insts[branch].opcode().is_branch() && self.poll(func, branch).is_none();
        let Some(kind) = is_new.then(|| host.poll(func, branch)).flatten() else {
            return;
        };
        let mut regions = func
            .dfg
            .alias_regions
            .iter()
            .map(|(_, region)| &*region.description);
        let counts = |&name: &&str| {
            Poll::by_shape(func, branch, |own| (own == name).then_some(kind)).is_some()
        };
        self.polls
            .extend(regions.find(counts).map(|name| (name.to_owned(), kind)));
    }
}
