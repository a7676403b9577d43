//! Works out how large a function's budget is.
//!
//! The allowance is a multiple of what Cranelift alone would spend on the function, so the bound for
//! a function is also the bound for a module of any number of them. That is too little for the
//! smallest kernels, which [`least_steps`] helps where no module could multiply it.
//!
//! Dead and repeated instructions count little, since Cranelift drops them at little cost. So
//! padding a function buys few steps.

use crate::budget::Budget;
use crate::host::Host;
use crate::ir::flow::Edge;
use crate::ir::insts;
use cranelift_codegen::entity::{EntityRef, EntitySet};
use cranelift_codegen::ir::{Function, Inst, Opcode, Value, ValueListPool};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use std::mem::replace;

/// The passes may spend this many times what Cranelift alone is estimated to.
const FACTOR: usize = 22;

// In steps, fitted to Wasmtime's time for the benchmarks and for the modules of `bench cost`.
const FUNCTION: usize = 1000;
const ANY_INST: usize = 50;
/// The extra steps for an instruction that stays, unless it is a constant.
const KEPT_INST: usize = 150;
/// The extra steps for each edge. The next two are for each of its arguments, and for a back edge.
const EDGE: usize = 100;
const ARGUMENT: usize = 100;
const BACK_EDGE: usize = 1000;

impl Budget {
    /// The allowance of `func`.
    pub fn of(func: &Function, host: &dyn Host) -> Self {
        let steps = compile_steps(func).saturating_mul(FACTOR);
        Self::with_reserve(func, steps.max(least_steps(func, host)))
    }

    /// A part of that which takes no work to find, for a function that can get no fast copy.
    pub fn for_size(func: &Function) -> Self {
        Self::with_reserve(
            func,
            (FUNCTION + ANY_INST * func.dfg.num_insts()).saturating_mul(FACTOR),
        )
    }
}

/// The least allowance. Under a sandbox it goes to the first few functions of the first few
/// modules only, so that all of it together is a constant. A function's number depends on no thread's timing.
fn least_steps(func: &Function, host: &dyn Host) -> usize {
    let name = func.name.get_user();
    let (module, number) = name.map_or((0, 0), |name| (name.namespace, name.index));
    match (host.sandbox(), module, number) {
        // A frontend compiles its own code.
        (None, ..) => 4_000_000,
        (Some(_), ..4, ..4) => 1_600_000 / (number as usize + 1),
        (Some(_), ..) => 0,
    }
}

/// An estimate of what Cranelift alone spends on `func`.
pub(super) fn compile_steps(func: &Function) -> usize {
    let mut steps = FUNCTION + ANY_INST * func.dfg.num_insts() + KEPT_INST * kept_insts(func);
    let mut earlier = EntitySet::with_capacity(func.dfg.num_blocks());
    for block in func.layout.blocks() {
        earlier.insert(block);
        // The cases of a table cost next to nothing.
        for edge in Edge::leaving(func, block).take(2) {
            let target = edge.target(func);
            let back = usize::from(earlier.contains(target)) * BACK_EDGE;
            steps += EDGE + back + ARGUMENT * func.dfg.num_block_params(target);
        }
    }
    steps
}

/// The distinct instructions that the effects of `func` need, without constants and jumps.
pub(crate) fn kept_insts(func: &Function) -> usize {
    let (leaders, mut stack) = leaders_and_effects(func);
    let mut seen = vec![false; func.dfg.num_values()];
    let mut needed = vec![false; func.dfg.num_insts()];
    stack.iter().for_each(|inst| needed[inst.index()] = true);
    let mut count = 0;
    while let Some(inst) = stack.pop() {
        let is_free = insts::is_constant(func, inst) || insts::opcode(func, inst) == Opcode::Jump;
        count += usize::from(!is_free);
        insts::visit_operands(func, inst, |value| {
            if !replace(&mut seen[value.index()], true)
                && let Some(def) = func.dfg.value_def(leader(func, &leaders, value)).inst()
                && !replace(&mut needed[def.index()], true)
            {
                stack.push(def);
            }
        });
    }
    count
}

type Leaders = Vec<PackedOption<Value>>;

/// For each computed value, the first that it repeats, and the instructions that have effects.
/// Dominance does not matter to an estimate.
fn leaders_and_effects(func: &Function) -> (Leaders, Vec<Inst>) {
    let mut leaders: Leaders = vec![None.into(); func.dfg.num_values()];
    let mut effects = Vec::with_capacity(func.dfg.num_insts());
    let mut known = FxHashMap::with_capacity_and_hasher(func.dfg.num_insts(), Default::default());
    // Only branches and calls keep their operands in lists.
    let mut no_lists = ValueListPool::new();
    for inst in insts::all(func) {
        let mut data = func.dfg.insts[inst];
        if insts::has_effect(data.opcode()) {
            effects.push(inst);
        } else if let &[result] = func.dfg.inst_results(inst) {
            for arg in data.arguments_mut(&mut no_lists) {
                *arg = leader(func, &leaders, *arg);
            }
            leaders[result.index()] = (*known.entry(data).or_insert(result)).into();
        }
    }
    (leaders, effects)
}

fn leader(func: &Function, leaders: &Leaders, value: Value) -> Value {
    // A value that has a leader is no alias, and most have one.
    leaders[value.index()].expand().unwrap_or_else(|| {
        let value = func.dfg.resolve_aliases(value);
        leaders[value.index()].expand().unwrap_or(value)
    })
}
