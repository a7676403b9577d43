//! Removes block parameters that are trivial, duplicate or dead.

use super::Leftovers;
use super::prune::Pruner;
use crate::ir::flow::Flow;
use crate::ir::insts::{self, labels};
use cranelift_codegen::ir::{Block, BlockArg, Function, InstructionData, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The most sweeps, each of which is linear. A parameter that needs more of them stays, which is
/// harmless.
const MAX_SWEEPS: usize = 3;

/// Returns each parameter that was merged, with what stands for it. Pure instructions that nothing
/// uses go too, and so do aliases. Every block must be reachable.
pub(crate) fn simplify(func: &mut Function, flow: &Flow) -> Vec<(Value, Value)> {
    labels::resolve_aliases(func);
    let mut pruner = Pruner::new(Leftovers::new(func), func, flow);
    let (order, mut merged) = (pruner.sweep_order(), Vec::new());
    for _ in 0..MAX_SWEEPS {
        let before = merged.len();
        for &block in &order {
            merge(func, &mut pruner, block, &mut merged);
        }
        if merged.len() == before {
            break;
        }
    }
    pruner.remove_dead(func);
    merged.sort_unstable();
    let pair = |param| (param, pruner.leftovers.resolve(param));
    merged.into_iter().map(pair).collect()
}

/// An argument, in a form that is equal for two parameters if their values are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Itself,
    Constant(InstructionData),
    Other(BlockArg),
}

impl Source {
    fn of(func: &Function, param: Value, arg: BlockArg) -> Self {
        let Some(value) = arg.as_value() else {
            return Self::Other(arg);
        };
        match func.dfg.value_def(value).inst() {
            Some(inst) if insts::is_scalar_constant(func, inst) => {
                Self::Constant(func.dfg.insts[inst])
            }
            _ if value == param => Self::Itself,
            _ => Self::Other(arg),
        }
    }
}

/// Merges what it can of one block's parameters, and adds those to `merged`.
fn merge(func: &mut Function, pruner: &mut Pruner, block: Block, merged: &mut Vec<Value>) {
    let mut seen = FxHashMap::default();
    for index in 0..func.dfg.num_block_params(block) {
        let param = func.dfg.block_params(block)[index];
        if pruner.leftovers.is_replaced(param) {
            continue;
        }
        let equal = pruner.sole_value(block, index, param).unwrap_or_else(|| {
            let args = pruner.args(block, index);
            let sources: SmallVec<[_; 2]> = args.map(|arg| Source::of(func, param, arg)).collect();
            let key = (func.dfg.value_type(param), sources);
            *seen.entry(key).or_insert(param)
        });
        if equal != param {
            pruner.leftovers.replace(param, equal);
            labels::carry(func, param, equal);
            merged.push(param);
        }
    }
}
