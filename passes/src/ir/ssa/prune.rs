//! Finishes a rewrite: gives each use its new value, and removes the code that nothing needs.

use crate::ir::flow::Flow;
use crate::ir::insts::{self, exception_contexts, labels};
use cranelift_codegen::entity::{EntityRef, EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, BlockArg, Function, Inst, Value, ValueDef};
use cranelift_codegen::packed_option::PackedOption;

/// The replacements and removals that a rewrite has left to be done. Unlike aliases, they cost
/// nothing for uses that are dead.
pub(crate) struct Leftovers {
    replacements: SecondaryMap<Value, PackedOption<Value>>,
    harmless_loads: EntitySet<Inst>,
}

impl Leftovers {
    /// `func` must have no aliases.
    pub fn new(func: &Function) -> Self {
        let mut replacements = SecondaryMap::new();
        replacements.resize(func.dfg.num_values());
        Self {
            replacements,
            harmless_loads: EntitySet::new(),
        }
    }

    /// `new` is to stand for `old`, and take its labels.
    pub fn replace(&mut self, old: Value, new: Value) {
        self.replacements[old] = new.into();
    }

    /// Removes `inst`. `replacement` is to stand for its result, if it has one.
    pub fn remove(&mut self, func: &mut Function, inst: Inst, replacement: Value) {
        if let [result] = *func.dfg.inst_results(inst) {
            self.replace(result, replacement);
        }
        func.layout.remove_inst(inst);
    }

    /// Lets `load` go if nothing uses it.
    pub fn excuse(&mut self, load: Inst) {
        self.harmless_loads.insert(load);
    }

    pub(super) fn is_replaced(&self, value: Value) -> bool {
        self.replacements[value].is_some()
    }

    /// What stands for `value` by now.
    pub fn resolve(&mut self, mut value: Value) -> Value {
        while let Some(next) = self.replacements[value].expand() {
            if self.replacements[next].is_some() {
                self.replacements[value] = self.replacements[next];
            }
            value = next;
        }
        value
    }

    /// Makes the replacements, and removes dead code, dead parameters, and most parameters that
    /// only ever have one value. Every block must be reachable.
    pub fn prune(self, func: &mut Function, flow: &Flow) {
        let mut pruner = Pruner::new(self, func, flow);
        for block in pruner.sweep_order() {
            pruner.replace_trivial_params(func, block);
        }
        pruner.carry_labels(func);
        pruner.remove_dead(func);
    }
}

/// The arguments that reach each parameter, in the order of its block's edges.
struct Incoming<'a> {
    flow: &'a Flow,
    args: Vec<BlockArg>,
    first: SecondaryMap<Block, usize>,
}

impl<'a> Incoming<'a> {
    fn gather(func: &Function, flow: &'a Flow, joins: &[Block]) -> Self {
        let size = |block| func.dfg.num_block_params(block) * flow.incoming(block).len();
        let mut args = vec![BlockArg::TryCallRet(0); joins.iter().map(|&b| size(b)).sum()];
        let (mut first, mut next) = (SecondaryMap::with_capacity(func.dfg.num_blocks()), 0);
        for &block in joins {
            let edges = flow.incoming(block);
            for (column, edge) in edges.iter().enumerate() {
                for (row, arg) in edge.args(func).enumerate() {
                    args[next + row * edges.len() + column] = arg;
                }
            }
            first[block] = next;
            next += size(block);
        }
        Self { flow, args, first }
    }

    fn of(&self, block: Block, param: usize) -> &[BlockArg] {
        let edges = self.flow.incoming(block).len();
        &self.args[self.first[block] + param * edges..][..edges]
    }
}

pub(super) struct Pruner<'a> {
    pub leftovers: Leftovers,
    /// The blocks whose parameters may go, in reverse postorder.
    joins: Vec<Block>,
    incoming: Incoming<'a>,
    live_values: Vec<bool>,
    live_insts: Vec<bool>,
    /// The live values whose definitions are yet to be looked at.
    stack: Vec<Value>,
}

impl<'a> Pruner<'a> {
    pub fn new(leftovers: Leftovers, func: &Function, flow: &'a Flow) -> Self {
        // The entry block keeps its parameters.
        let blocks = flow.domtree.cfg_rpo().skip(1).copied();
        let joins = Vec::from_iter(blocks.filter(|&b| func.dfg.num_block_params(b) > 0));
        Self {
            leftovers,
            incoming: Incoming::gather(func, flow, &joins),
            joins,
            live_values: vec![false; func.dfg.num_values()],
            live_insts: vec![false; func.dfg.num_insts()],
            stack: Vec::with_capacity(func.dfg.num_values()),
        }
    }

    /// The joins, each twice: the forward order resolves chains, and the backward one resolves
    /// nests from the inside.
    pub fn sweep_order(&self) -> Vec<Block> {
        let forwards = self.joins.iter().copied();
        forwards.clone().chain(forwards.rev()).collect()
    }

    /// What each edge passes to the parameter of `block` at `index`, as it stands by now.
    pub fn args(&mut self, block: Block, index: usize) -> impl Iterator<Item = BlockArg> {
        let args = self.incoming.of(block, index).iter();
        args.map(|arg| arg.map_value(|value| self.leftovers.resolve(value)))
    }

    /// The one value, other than `param` itself, that all those arguments are.
    pub fn sole_value(&mut self, block: Block, index: usize, param: Value) -> Option<Value> {
        let mut others = self.args(block, index).filter(|&arg| arg != param.into());
        let first = others.next()?;
        others.all(|arg| arg == first).then_some(first.as_value()?)
    }

    /// Gives each use its new value, and removes what no effect depends on.
    pub fn remove_dead(&mut self, func: &mut Function) {
        let flow = self.incoming.flow;
        for inst in self.mark(func, flow) {
            if !self.live_insts[inst.index()] {
                func.layout.remove_inst(inst);
            }
        }
        for block in std::mem::take(&mut self.joins) {
            self.retain_params(func, flow, block);
        }
    }

    fn replace_trivial_params(&mut self, func: &Function, block: Block) {
        for (index, &param) in func.dfg.block_params(block).iter().enumerate() {
            if !self.leftovers.is_replaced(param)
                && let Some(sole) = self.sole_value(block, index, param)
            {
                self.leftovers.replace(param, sole);
            }
        }
    }

    fn carry_labels(&mut self, func: &mut Function) {
        let labelled = func.dfg.values_labels.iter().flat_map(|all| all.keys());
        for old in Vec::from_iter(labelled.copied()) {
            let new = self.leftovers.resolve(old);
            if new != old {
                labels::carry(func, old, new);
            }
        }
    }

    /// Finds all that an effect depends on. Returns the instructions that have no effect.
    fn mark(&mut self, func: &mut Function, flow: &Flow) -> Vec<Inst> {
        let mut pure = Vec::with_capacity(func.dfg.num_insts());
        for &block in flow.domtree.cfg_postorder() {
            let mut next = func.layout.first_inst(block);
            while let Some(inst) = next {
                next = func.layout.next_inst(inst);
                if !self.has_effect(func, inst) {
                    pure.push(inst);
                    continue;
                }
                self.keep(func, inst);
                if func.dfg.insts[inst].exception_table().is_some() {
                    func.dfg
                        .map_inst_values(inst, |value| self.leftovers.resolve(value));
                    for context in exception_contexts(func, inst) {
                        self.need(context);
                    }
                }
            }
        }
        while let Some(value) = self.stack.pop() {
            match func.dfg.value_def(value) {
                ValueDef::Result(inst, _) => self.keep(func, inst),
                ValueDef::Param(block, index) => {
                    for edge in 0..flow.incoming(block).len() {
                        if let Some(arg) = self.incoming.of(block, index)[edge].as_value() {
                            self.need(arg);
                        }
                    }
                }
                ValueDef::Union(..) => unreachable!("only the e-graph has unions"),
            }
        }
        pure
    }

    fn has_effect(&self, func: &Function, inst: Inst) -> bool {
        let opcode = func.dfg.insts[inst].opcode();
        insts::has_effect(opcode)
            || (opcode.can_load() && !self.leftovers.harmless_loads.contains(inst))
    }

    fn keep(&mut self, func: &mut Function, inst: Inst) {
        if !std::mem::replace(&mut self.live_insts[inst.index()], true) {
            for arg in func.dfg.inst_args_mut(inst) {
                *arg = self.need(*arg);
            }
        }
    }

    /// Marks and returns what stands for `value`.
    fn need(&mut self, value: Value) -> Value {
        let value = self.leftovers.resolve(value);
        if !std::mem::replace(&mut self.live_values[value.index()], true) {
            self.stack.push(value);
        }
        value
    }

    fn retain_params(&mut self, func: &mut Function, flow: &Flow, block: Block) {
        let params = func.dfg.block_params(block).iter().copied().enumerate();
        let live = Vec::from_iter(params.filter(|(_, param)| self.live_values[param.index()]));
        if live.len() == func.dfg.num_block_params(block) {
            for edge in flow.incoming(block) {
                let resolve = |arg: BlockArg| arg.map_value(|v| self.leftovers.resolve(v));
                edge.edit(func, |call, pool| call.update_args(pool, resolve));
            }
            return;
        }
        for (column, edge) in flow.incoming(block).iter().enumerate() {
            let args = live.iter().map(|&(index, _)| {
                self.incoming.of(block, index)[column].map_value(|v| self.leftovers.resolve(v))
            });
            edge.set_args(func, args);
        }
        let mut old = func.dfg.detach_block_params(block);
        old.clear(&mut func.dfg.value_lists);
        for (_, param) in live {
            func.dfg.attach_block_param(block, param);
        }
    }
}
