//! Copies of a block for some of its edges, and the repair of SSA form after that.

use crate::budget::Budget;
use crate::ir::flow::{Edge, Flow, make_editable};
use crate::ir::insts;
use crate::ir::ssa::{self, Joins, Leftovers, Variables, params};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Value};

/// The steps and branch arguments that restoring SSA form may take, for each instruction.
const STEPS_PER_INST: usize = 64;

/// A block and its copies, each with its versions of the same values. The block itself is first.
pub(super) struct Tail(pub Vec<(Block, Vec<Value>)>);

impl Tail {
    /// Leads `edge` to a copy of `block`, whose instructions are pure.
    pub fn duplicate(func: &mut Function, block: Block, edge: Edge) -> Self {
        let copy = empty_copy(func, block, edge);
        let [mut old, mut new] = [block, copy].map(|own| func.dfg.block_params(own).to_vec());
        for inst in Vec::from_iter(func.layout.block_insts(block)) {
            let again = insts::detached_copy(func, inst);
            func.layout.append_inst(again, copy);
            let own = |value| {
                old.iter()
                    .position(|&own| own == value)
                    .map_or(value, |at| new[at])
            };
            func.dfg.map_inst_values(again, own);
            old.extend(func.dfg.inst_results(inst));
            new.extend(func.dfg.inst_results(again));
        }
        Self(vec![(block, old), (copy, new)])
    }
}

/// Leads `edge` to a new block, which has the parameters of `block` and no instructions.
pub(super) fn empty_copy(func: &mut Function, block: Block, edge: Edge) -> Block {
    let copy = func.dfg.make_block();
    func.layout.insert_block_after(copy, edge.source);
    if func.layout.is_cold(edge.source) {
        func.layout.set_cold(copy);
    }
    for ty in Vec::from_iter(func.dfg.block_param_types(block)) {
        func.dfg.append_block_param(copy, ty);
    }
    edge.edit(func, |call, pool| call.set_block(copy, pool));
    copy
}

/// Makes each value of each tail a variable, which the block and its copies assign.
pub(super) fn restore_ssa(func: &mut Function, tails: &[Tail], budget: &Budget) -> Option<()> {
    let flow = Flow::of(func);
    make_editable(func, &flow);
    let budget = budget.linear_share(func, STEPS_PER_INST);
    let mut joins = Joins::new(&flow, &budget);
    let mut variables = Variables::new(func, 0);
    let mut variable_of = SecondaryMap::<Value, Option<_>>::new();
    let mut assigned_in = SecondaryMap::<Block, Vec<_>>::new();
    for Tail(versions) in tails {
        let reachable = || (versions.iter()).filter(|version| flow.domtree.is_reachable(version.0));
        let blocks = Vec::from_iter(reachable().map(|version| version.0));
        let joins = joins.of(&blocks)?;
        let edges: usize = joins.iter().map(|&join| flow.incoming(join).len()).sum();
        for (index, &value) in versions[0].1.iter().enumerate() {
            budget.spend(edges + blocks.len()).ok()?;
            // The variable's initial value reaches only parameters that nothing reads, and those
            // are pruned.
            let variable = variables.next();
            variables.declare(func.dfg.value_type(value), value, &joins);
            variable_of[value] = Some(variable);
            for (block, values) in reachable() {
                assigned_in[*block].push((variable, values[index]));
            }
        }
    }
    ssa::rename(func, &flow, variables, |func, block, variables| {
        for &(variable, value) in &assigned_in[block] {
            variables.set(variable, value);
        }
        let mut next = func.layout.first_inst(block);
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            let current = |value| variable_of[value].map_or(value, |v| variables.get(v));
            func.dfg.map_inst_values(inst, current);
        }
    });
    // A parameter that got an initial value must go before it can be taken for the twin of another.
    Leftovers::new(func).prune(func, &flow);
    params::simplify(func, &flow);
    Some(())
}
