//! Removes block parameters that are trivial, duplicate or dead.

use crate::flow::Flow;
use crate::labels;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{
    Block, BlockArg, ExceptionTableItem, Function, Inst, InstructionData, Value, ValueDef,
};
use cranelift_codegen::packed_option::PackedOption;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Each sweep is linear. What needs more of them stays, which is harmless.
const MAX_SWEEPS: usize = 3;

/// Every block must be reachable. Leaves no aliases behind.
pub(crate) fn simplify(func: &mut Function, flow: &Flow) {
    simplify_without(func, flow, &EntitySet::new());
}

/// As [`simplify`], and removes those of `harmless_loads` that nothing uses.
pub(crate) fn simplify_without(func: &mut Function, flow: &Flow, harmless_loads: &EntitySet<Inst>) {
    merge_and_prune(func, flow, harmless_loads);
}

/// As [`simplify_without`]. Returns each parameter that was merged, with what stands for it.
pub(crate) fn merge_and_prune(
    func: &mut Function,
    flow: &Flow,
    harmless_loads: &EntitySet<Inst>,
) -> Vec<(Value, Value)> {
    labels::resolve_aliases(func);
    let mut params = Params::gather(func, flow);
    // The entry block, last in postorder, keeps its parameters.
    let Some((_, blocks)) = flow.domtree.cfg_postorder().split_last() else {
        return Vec::new();
    };
    for _ in 0..MAX_SWEEPS {
        // Forwards resolves chains; backwards resolves nests from the inside.
        let sweep = blocks.iter().rev().chain(blocks);
        if sweep.map(|&block| params.merge(func, block)).sum::<usize>() == 0 {
            break;
        }
    }

    let live = params.live_values(func, harmless_loads);
    for &block in blocks {
        retain_params(func, flow, block, &live);
    }
    for &block in flow.domtree.cfg_postorder() {
        let mut next = func.layout.first_inst(block);
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            let results = func.dfg.inst_results(inst);
            if has_effect(func, inst, harmless_loads)
                || results.iter().any(|&value| live.contains(value))
            {
                func.dfg
                    .map_inst_values(inst, |value| params.resolve(value));
            } else {
                func.layout.remove_inst(inst);
            }
        }
    }
    let merged = params.replacement.iter().filter(|(_, by)| by.is_some());
    let merged = Vec::from_iter(merged.map(|(param, _)| param));
    (merged.into_iter().map(|p| (p, params.resolve(p)))).collect()
}

/// What reaches each parameter, and what stands for the parameters that were merged away.
struct Params {
    incoming: SecondaryMap<Value, SmallVec<[BlockArg; 2]>>,
    replacement: SecondaryMap<Value, PackedOption<Value>>,
}

/// An argument, in a form that is equal for two parameters if their values are.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Source {
    Itself,
    Constant(InstructionData),
    Other(BlockArg),
}

impl Params {
    fn gather(func: &Function, flow: &Flow) -> Self {
        let mut incoming = SecondaryMap::<Value, SmallVec<_>>::new();
        for block in func.layout.blocks() {
            for edge in flow.incoming(block) {
                for (&param, arg) in func.dfg.block_params(block).iter().zip(edge.args(func)) {
                    incoming[param].push(arg);
                }
            }
        }
        Self {
            incoming,
            replacement: SecondaryMap::new(),
        }
    }

    fn resolve(&mut self, mut value: Value) -> Value {
        while let Some(next) = self.replacement[value].expand() {
            if self.replacement[next].is_some() {
                self.replacement[value] = self.replacement[next];
            }
            value = next;
        }
        value
    }

    /// Merges what it can of one block's parameters, and returns how many.
    fn merge(&mut self, func: &mut Function, block: Block) -> usize {
        let mut seen = FxHashMap::default();
        let mut merged = 0;
        for index in 0..func.dfg.num_block_params(block) {
            let param = func.dfg.block_params(block)[index];
            if self.replacement[param].is_some() {
                continue;
            }
            let mut args = std::mem::take(&mut self.incoming[param]);
            for arg in &mut args {
                *arg = arg.map_value(|value| self.resolve(value));
            }
            let equal = sole_value(param, &args).unwrap_or_else(|| {
                let sources: SmallVec<[_; 2]> =
                    args.iter().map(|&arg| source(func, param, arg)).collect();
                let key = (func.dfg.value_type(param), sources);
                *seen.entry(key).or_insert(param)
            });
            if equal != param {
                self.replacement[param] = equal.into();
                labels::carry(func, param, equal);
                merged += 1;
            }
            self.incoming[param] = args;
        }
        merged
    }

    /// The values that an effect depends on. A merged parameter is not among them.
    fn live_values(
        &mut self,
        func: &Function,
        harmless_loads: &EntitySet<Inst>,
    ) -> EntitySet<Value> {
        let dfg = &func.dfg;
        let mut stack = Vec::new();
        for block in func.layout.blocks() {
            let insts = func.layout.block_insts(block);
            for inst in insts.filter(|&inst| has_effect(func, inst, harmless_loads)) {
                stack.extend(dfg.inst_args(inst));
                if let Some(table) = dfg.insts[inst].exception_table() {
                    for item in dfg.exception_tables[table].items() {
                        if let ExceptionTableItem::Context(context) = item {
                            stack.push(context);
                        }
                    }
                }
            }
        }
        let mut live = EntitySet::with_capacity(dfg.num_values());
        while let Some(value) = stack.pop() {
            let value = self.resolve(value);
            if !live.insert(value) {
                continue;
            }
            match dfg.value_def(value) {
                ValueDef::Result(inst, _) => stack.extend(dfg.inst_args(inst)),
                _ => stack.extend(self.incoming[value].iter().filter_map(BlockArg::as_value)),
            }
        }
        live
    }
}

/// The one value, other than `param` itself, that all of `args` are.
fn sole_value(param: Value, args: &[BlockArg]) -> Option<Value> {
    let mut others = args.iter().filter(|arg| arg.as_value() != Some(param));
    let first = others.next()?;
    others.all(|arg| arg == first).then_some(first.as_value()?)
}

fn source(func: &Function, param: Value, arg: BlockArg) -> Source {
    let Some(value) = arg.as_value() else {
        return Source::Other(arg);
    };
    match func.dfg.value_def(value).inst() {
        Some(inst) if super::close::is_constant(func, inst) => {
            Source::Constant(func.dfg.insts[inst])
        }
        _ if value == param => Source::Itself,
        _ => Source::Other(arg),
    }
}

fn has_effect(func: &Function, inst: Inst, harmless_loads: &EntitySet<Inst>) -> bool {
    let opcode = func.dfg.insts[inst].opcode();
    crate::effects::has_effect(opcode) || (opcode.can_load() && !harmless_loads.contains(inst))
}

fn retain_params(func: &mut Function, flow: &Flow, block: Block, live: &EntitySet<Value>) {
    let params = func.dfg.block_params(block);
    if params.iter().all(|&param| live.contains(param)) {
        return;
    }
    let params = params.to_vec();
    for edge in flow.incoming(block) {
        let args = edge.args(func).zip(&params);
        let kept: Vec<_> = args.filter(|&(_, &param)| live.contains(param)).collect();
        edge.edit(func, |call, pool| {
            call.clear(pool);
            call.extend(kept.iter().map(|&(arg, _)| arg), pool);
        });
    }
    func.dfg.detach_block_params(block);
    for param in params.into_iter().filter(|&param| live.contains(param)) {
        func.dfg.attach_block_param(block, param);
    }
}
