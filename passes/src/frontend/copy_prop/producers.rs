//! Removes producers whose results are only destroyed, and sinks forwarding calls to their uses.
//!
//! ```text
//! v1 = call %wrap(v0)                 brif v2, block1, block2
//! brif v2, block1, block2         block1:
//! block1:                     =>      v1 = call %wrap(v0)
//!     return v1                       return v1
//! block2:                         block2:
//!     call %release(v1)               call %release(v0)
//! ```
//!
//! Where the call no longer runs, its operand is destroyed in place of its result.

use crate::budget::{Budget, Exhausted};
use crate::frontend::ownership::form::{Action, Fence, RefInst};
use crate::frontend::ownership::{Analysis, Marker};
use crate::host::{CallSite, Host, Yield};
use crate::ir::flow::{Edge, Flow};
use crate::pass::PassContext;
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use rustc_hash::FxHashMap;

struct Producer {
    inst: Inst,
    result: Value,
    /// What it forwards.
    operand: Option<Value>,
    destroys: Vec<Inst>,
    /// The blocks of its other uses.
    uses: Vec<Block>,
}

/// Producers, users first, each with the block that it moves to. One with no block is removed.
pub(super) struct Plan(Vec<(Producer, Option<Block>)>);

pub(super) fn plan(
    func: &Function,
    analysis: &Analysis,
    host: &dyn Host,
    budget: &Budget,
) -> Result<Plan, Exhausted> {
    let (form, flow) = (&analysis.form, &analysis.form.flow);
    let ref_insts = || form.ref_insts.iter();
    let found = ref_insts().filter_map(|ref_inst| producer(func, analysis, host, ref_inst));
    let mut producers: Vec<_> = found.collect();
    if producers.is_empty() || form.keep_lifetimes {
        return Ok(Plan(Vec::new()));
    }
    let results = producers.iter().map(|producer| producer.result);
    let by_result: FxHashMap<_, _> = results.zip(0..).collect();
    let is_destroy = |ref_inst: &&RefInst| matches!(ref_inst.events[..], [(_, Action::Destroy)]);
    let mut destroys = EntitySet::new();
    destroys.extend(ref_insts().filter(is_destroy).map(|ref_inst| ref_inst.inst));
    for block in func.layout.blocks() {
        for inst in func.layout.block_insts(block) {
            for value in func.dfg.inst_values(inst) {
                if let Some(&index) = by_result.get(&func.dfg.resolve_aliases(value)) {
                    let producer: &mut Producer = &mut producers[index];
                    match destroys.contains(inst) {
                        true => producer.destroys.push(inst),
                        false => producer.uses.push(block),
                    }
                }
            }
        }
    }

    let mut plan = Vec::new();
    while let Some(mut producer) = producers.pop() {
        let home = func.layout.inst_block(producer.inst);
        let target = match (home, &producer.uses[..], producer.operand) {
            (_, [], _) => None,
            (Some(home), _, Some(_)) => match sink(func, flow, home, &producer, budget)? {
                Some(target) => Some(target),
                None => continue,
            },
            _ => continue,
        };
        // Only the destroys that the call no longer reaches change.
        producer.destroys.retain(|&inst| {
            let block = func.layout.inst_block(inst);
            !target.zip(block).is_some_and(|(a, b)| flow.dominates(a, b))
        });
        // A producer of the operand follows at once.
        if let Some(&index) = producer.operand.and_then(|operand| by_result.get(&operand)) {
            let source = &mut producers[index];
            if let Some(this) = source.uses.iter().position(|&block| Some(block) == home) {
                source.uses.swap_remove(this);
                source.uses.extend(target);
                source.destroys.extend(&producer.destroys);
            }
        }
        plan.push((producer, target));
    }
    Ok(Plan(plan))
}

fn producer(
    func: &Function,
    of: &Analysis,
    host: &dyn Host,
    ref_inst: &RefInst,
) -> Option<Producer> {
    let &(made, Action::Define) = ref_inst.events.last()? else {
        return None;
    };
    let inst = Some(ref_inst.inst).filter(|&inst| Marker::of(func, inst).is_none())?;
    let site = CallSite::of(func, inst)?;
    let facts = host.callee(&site)?;
    let others = &ref_inst.events[..ref_inst.events.len() - 1];
    let operand = match (facts.ownership.result?, others) {
        (Yield::Forwards(arg), [(_, Action::Consume)]) if ref_inst.fence == Fence::None => {
            Some(func.dfg.resolve_aliases(*site.args.get(arg)?))
        }
        (Yield::Owned, _) if facts.ownership.pure && !facts.ownership.barrier => {
            let only_borrows = others.iter().all(|event| event.1 == Action::Use);
            only_borrows.then_some(None)?
        }
        _ => return None,
    };
    let &[result] = func.dfg.inst_results(inst) else {
        return None;
    };
    let is_plain = func.dfg.user_stack_map_entries(inst).is_none()
        && !func.debug_tags.has(inst)
        && operand.is_none_or(|v| func.dfg.value_type(v) == func.dfg.value_type(result));
    (is_plain && of.counts.is_counted(&of.form, made)).then(|| Producer {
        inst,
        result,
        operand,
        destroys: Vec::new(),
        uses: Vec::new(),
    })
}

/// The deepest block below `home` that dominates every use and runs at most once for each time
/// that `home` does.
fn sink(
    func: &Function,
    flow: &Flow,
    home: Block,
    producer: &Producer,
    budget: &Budget,
) -> Result<Option<Block>, Exhausted> {
    if !producer.uses.iter().all(|&b| flow.domtree.is_reachable(b)) {
        return Ok(None);
    }
    let destroyed = producer.destroys.iter();
    let destroyed: Vec<_> = destroyed
        .filter_map(|&i| func.layout.inst_block(i))
        .collect();
    let mut candidate = Some(producer.uses[0]);
    while let Some(block) = candidate.filter(|&block| block != home) {
        budget.spend(producer.uses.len())?;
        if producer
            .uses
            .iter()
            .all(|&user| flow.dominates(block, user))
        {
            let after = reached(func, vec![block], home, budget)?;
            // Such a destroy would not know whether the call had run.
            let is_shared = |&b: &Block| after.contains(b) && !flow.dominates(block, b);
            // A use that needs no count may come after a destroy, but the call may not.
            let mut others = destroyed.clone();
            others.retain(|&b| !flow.dominates(block, b));
            let is_late =
                others.contains(&home) || reached(func, others, home, budget)?.contains(block);
            if !after.contains(block) && !destroyed.iter().any(is_shared) && !is_late {
                return Ok(Some(block));
            }
        }
        candidate = flow.domtree.idom(block);
    }
    Ok(None)
}

/// The blocks that can follow those in `pending` before `stop` does.
fn reached(
    func: &Function,
    mut pending: Vec<Block>,
    stop: Block,
    budget: &Budget,
) -> Result<EntitySet<Block>, Exhausted> {
    let mut seen = EntitySet::new();
    while let Some(block) = pending.pop() {
        budget.spend(1)?;
        let targets = Edge::leaving(func, block).map(|edge| edge.target(func));
        pending.extend(targets.filter(|&target| target != stop && seen.insert(target)));
    }
    Ok(seen)
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn apply(self, func: &mut Function, cx: &mut PassContext) {
        for (producer, target) in self.0 {
            for &destroy in &producer.destroys {
                let Some(operand) = producer.operand else {
                    func.layout.remove_inst(destroy);
                    continue;
                };
                let mut args = func.dfg.inst_args(destroy).iter();
                let subject = args.position(|&v| func.dfg.resolve_aliases(v) == producer.result);
                if let Some(index) = subject {
                    func.dfg.inst_args_mut(destroy)[index] = operand;
                }
            }
            func.layout.remove_inst(producer.inst);
            match target.and_then(|block| func.layout.first_inst(block)) {
                Some(first) => {
                    func.layout.insert_inst(producer.inst, first);
                    cx.count("forwarding calls sunk", 1);
                }
                None => cx.count("dead producers removed", 1),
            }
        }
    }
}
