//! Keeps the place of a load's trap when the load has come to lie beside its user.
//!
//! Lowering may then fuse the two, and reports a trap at the user's source location. That could be
//! past effects which never ran, so such a user takes the location of the load.

use crate::insts;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst};

pub(super) fn keep_places(before: &Function, after: &mut Function) {
    let old = neighbouring_loads(before);
    for (user, &load) in neighbouring_loads(after).iter() {
        if let Some(load) = load.filter(|&load| old[user] != Some(load))
            && let srcloc = after.srcloc(load)
            && !srcloc.is_default()
        {
            after.set_srcloc(user, srcloc);
        }
    }
}

/// For each pure instruction, the load that it uses with no effect between them.
fn neighbouring_loads(func: &Function) -> SecondaryMap<Inst, Option<Inst>> {
    let mut loads = SecondaryMap::new();
    let mut latest = None;
    for inst in insts::all(func) {
        if !insts::is_pure(func, inst) {
            latest = Some(inst).filter(|&inst| insts::opcode(func, inst).can_load());
        } else if let Some(load) = latest
            && let &[loaded] = func.dfg.inst_results(load)
            && func.dfg.inst_args(inst).contains(&loaded)
        {
            loads[inst] = latest;
        }
    }
    loads
}
