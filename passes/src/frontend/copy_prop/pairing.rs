//! Removes a retain and a release between which no reference count can fall.
//!
//! Whatever kept the object alive for the retain still does so at the release. This needs no
//! owner, so it also serves references that cannot be lifted.

use crate::frontend::ownership::form::{Action, Form, LiftRefusal, Ref};
use cranelift_codegen::ir::{Function, Inst};

/// How far back a retain is looked for. Without a limit, a long block would take quadratic time.
const MAX_DISTANCE: usize = 16;

/// Takes such pairs out of the form, and returns their instructions, the retain first.
pub(super) fn take(func: &Function, form: &mut Form) -> Vec<[Inst; 2]> {
    let mut pairs = Vec::new();
    let mut open: Vec<(Ref, usize)> = Vec::new();
    for index in 0..form.ref_insts.len() {
        let ref_inst = &form.ref_insts[index];
        let is_plain = |r| {
            ref_inst.removable
                && !matches!(form.web(r).refusal, Some((.., LiftRefusal::MixedRoutines)))
        };
        match ref_inst.events[..] {
            [(reference, Action::Copy)] if is_plain(reference) => open.push((reference, index)),
            _ if open.is_empty() => {}
            [(reference, Action::Destroy)] if is_plain(reference) => {
                let mut recent = open.iter().rev().take(MAX_DISTANCE);
                let Some(back) = recent.position(|entry| entry.0 == reference) else {
                    open.clear();
                    continue;
                };
                let (_, retain) = open.remove(open.len() - 1 - back);
                pairs.push([retain, index].map(|index| {
                    let ref_inst = &mut form.ref_insts[index];
                    ref_inst.events.clear();
                    ref_inst.inst
                }));
            }
            ref events => {
                let falls = |event: &(_, Action)| {
                    matches!(event.1, Action::Destroy | Action::Consume | Action::Hand)
                };
                let ends_block = func.dfg.insts[ref_inst.inst].opcode().is_terminator();
                if ref_inst.may_free || ends_block || events.iter().any(falls) {
                    open.clear();
                }
            }
        }
    }
    pairs
}
