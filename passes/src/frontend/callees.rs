//! What a call does through its pointers, from all that may know.

use super::sroa::memory_routine;
use crate::host::{CallSite, Callee, CalleeFacts, Extent, Host, PointerFacts};
use crate::ir::insts::constant;
use cranelift_codegen::ir::LibCall;
use std::borrow::Cow;

pub(super) struct Accesses<'a> {
    stated: Option<Cow<'a, CalleeFacts>>,
    inferred: Option<&'a CalleeFacts>,
}

impl<'a> Accesses<'a> {
    pub fn of(host: &'a dyn Host, call: &CallSite) -> Self {
        Self {
            stated: (library_facts(call).map(Cow::Owned)).or_else(|| host.callee(call)),
            inferred: host.summary(call).map(|summary| &summary.facts),
        }
    }

    /// None if the callee may do anything with argument `arg`.
    pub fn through(&self, arg: usize) -> Option<PointerFacts> {
        let stated = self.stated.as_ref().and_then(|facts| facts.accesses(arg));
        stated.or_else(|| self.inferred?.pointer(arg))
    }

    /// Whether the slot that argument `arg` points into must end where it does.
    pub fn relies_on_end(&self, arg: usize) -> bool {
        self.stated
            .as_ref()
            .is_some_and(|facts| facts.relies_on_end(arg))
    }
}

/// What C says of its routines. That some return their first argument is up to the caller.
fn library_facts(call: &CallSite) -> Option<CalleeFacts> {
    let facts = CalleeFacts::new();
    let Some(routine) = memory_routine(call.func, call.inst) else {
        let is_comparison = call.callee == Some(Callee::LibCall(LibCall::Memcmp));
        return is_comparison.then(|| facts.reads(0, Extent::REST).reads(1, Extent::REST));
    };
    let size = constant::bits(call.func, call.args[2]).and_then(|bytes| bytes.try_into().ok());
    let (facts, bytes) = match size.map(Extent::first) {
        Some(bytes) => (facts.initializes(0, bytes), bytes),
        None => (facts.writes(0, Extent::REST), Extent::REST),
    };
    Some(match routine {
        LibCall::Memset => facts,
        _ => facts.reads(1, bytes),
    })
}
