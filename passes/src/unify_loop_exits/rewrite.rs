//! Builds each loop's hub, and passes the loop's values through it.

use super::Plan;
use crate::flow::{Flow, defining_block};
use crate::hub::{Refusal, Router};
use cranelift_codegen::ir::Function;
use rustc_hash::FxHashMap;

/// Carries out `plan` on `func`, which is [editable](crate::flow::make_editable).
///
/// `flow` goes out of date, but not for the dominance among the blocks of a loop that is yet to
/// come. How much each hub carries depends on those before it, so the budget is spent as they grow.
pub(crate) fn apply(
    func: &mut Function,
    flow: &Flow,
    plan: &Plan,
    router: &mut Router,
) -> Result<(), Refusal> {
    let mut users = plan.users.clone();
    for lp in &plan.loops {
        let hub = router.hub(func, &lp.exits)?;
        let mut names = FxHashMap::default();
        let mut outsiders = Vec::new();
        for &value in &lp.values {
            let users = users.entry(value).or_default();
            router.budget.spend(users.len() + lp.exits.len())?;
            let known = outsiders.len();
            let outside = users.extract_if(.., |user| !plan.forest.contains(lp.id, user.1));
            outsiders.extend(outside.map(|(inst, _)| inst));
            if outsiders.len() == known {
                // Only our own exits passed it to an outer hub, and ours carries their arguments.
                continue;
            }

            let ty = func.dfg.value_type(value);
            names.insert(value, func.dfg.append_block_param(hub, ty));
            let home = defining_block(func, value).expect("the value is in the loop");
            for edge in &lp.exits {
                let arg = if flow.dominates(home, edge.source) {
                    users.push((edge.inst, edge.source));
                    value
                } else {
                    router.constants.zero(func, ty)
                };
                edge.edit(func, |call, pool| call.append_argument(arg, pool));
            }
        }

        outsiders.sort_unstable();
        outsiders.dedup();
        for inst in outsiders {
            router.budget.spend(func.dfg.inst_values(inst).count())?;
            let rename = |value| names.get(&value).copied().unwrap_or(value);
            func.dfg.map_inst_values(inst, rename);
        }
    }
    Ok(())
}
