//! Builds each loop's hub.

use super::Plan;
use super::bundle::Bundle;
use super::values::Values;
use crate::cfg::hub::{Call, Refusal, Router};
use crate::ir::flow::{Edge, Flow};
use cranelift_codegen::ir::Function;

/// Builds the hubs of `plan`. `flow` goes out of date, but still tells which paths a run can take.
pub(super) fn apply(
    func: &mut Function,
    flow: &Flow,
    plan: &Plan,
    router: &mut Router,
) -> Result<(), Refusal> {
    let mut values = Values::new(flow, plan);
    // For each loop, the edges that leave the one around it too.
    let mut inherited: Vec<Vec<Bundle>> = plan.loops.iter().map(|_| Vec::new()).collect();
    for (index, lp) in plan.loops.iter().enumerate() {
        let mut edges: Vec<Edge> = lp.exits.iter().map(|exit| exit.edge).collect();
        let mut bundles = std::mem::take(&mut inherited[index]);
        for bundle in &mut bundles {
            if bundle.first_home() == Some(index) {
                let arrived = bundle.take_before(index + 1).unpack(func);
                edges.extend(arrived.iter().map(|exit| exit.edge));
            }
        }
        bundles.retain(|bundle| bundle.first_home().is_some());
        edges.sort_unstable_by_key(|edge| (flow.rank(edge.source), edge.index));

        let mut calls: Vec<Call> = bundles.iter().map(|bundle| bundle.call.clone()).collect();
        calls.extend(edges.iter().map(|&edge| Call::of(func, edge)));
        let hub = router.gather(func, &mut calls)?;
        let passing = values.pass_through(func, lp, hub, &router.budget)?;
        let (shared, own) = calls.split_at_mut(bundles.len());
        for (call, bundle) in shared.iter_mut().zip(&mut bundles) {
            router.complete(func, call, [])?;
            bundle.call = call.clone();
        }
        for (call, &edge) in own.iter_mut().zip(&edges) {
            router.complete(func, call, passing.args(edge))?;
            call.write(func, edge);
        }
        passing.rename_users(func, &router.budget)?;

        let deep = &lp.exits[lp.exits.partition_point(|exit| exit.home == index)..];
        bundles.extend((!deep.is_empty()).then(|| Bundle::new(func, deep)));
        for mut bundle in bundles {
            while let Some(home) = bundle.first_home() {
                let next = lp.children.partition_point(|&child| child <= home);
                let end = lp.children.get(next).copied().unwrap_or(usize::MAX);
                router.budget.spend(bundle.call.args.len())?;
                inherited[lp.children[next - 1]].push(bundle.take_before(end));
            }
        }
    }
    Ok(())
}
