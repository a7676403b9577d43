//! Finds the values that all lanes which use them agree on, so that a thread keeps one copy.
//!
//! A value varies if it is a lane's own (an argument, an address in scratch, what it loads from a
//! slot, an atomic's result) or is computed from one that varies. Control flow adds two more ways:
//!
//! - Lanes that a varying condition parted meet again at a block, each with its own arguments.
//! - Lanes leave a loop in different iterations. The thread's copy of a value from the loop would then
//!   be overwritten while those that left still need theirs.
//!
//! Each of these is an edge in one graph over values, branches and loops, and a single search from
//! the lanes' own values finds all that vary.

use super::Options;
use super::slots::RegisterSlots;
use cranelift_codegen::entity::{EntityRef, EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst, InstructionData, Value};
use flyjib_passes::structure::Step;

pub(super) struct Uniformity {
    /// By node: the values, and then the steps of the walk. A loop's step varies if lanes leave
    /// it in different iterations, and a block's if they arrive with different arguments.
    varies: Vec<bool>,
    dependents: Vec<Vec<usize>>,
    nothing_is_scalar: bool,
    outlasting: EntitySet<Value>,
}

impl Uniformity {
    pub fn of(func: &Function, steps: &[Step], slots: &RegisterSlots, options: &Options) -> Self {
        let nodes = func.dfg.num_values() + steps.len();
        let mut graph = Graph {
            func,
            steps,
            slots,
            dependents: vec![Vec::new(); nodes],
            sources: Vec::new(),
            positions: SecondaryMap::new(),
            arrivals: SecondaryMap::new(),
            last_uses: SecondaryMap::new(),
        };
        graph.follow_data();
        let constructs = graph.follow_jumps();
        graph.follow_joins(&constructs);
        graph.follow_loop_values(&constructs);

        let mut uniformity = Self {
            varies: vec![false; nodes],
            outlasting: graph.outlasting_params(),
            dependents: graph.dependents,
            nothing_is_scalar: false,
        };
        let entry = func.layout.entry_block().into_iter();
        let params = entry
            .flat_map(|block| func.dfg.block_params(block))
            .enumerate();
        let own = params.filter(|(index, _)| !options.uniform.contains(index));
        uniformity.demote(own.map(|(_, &param)| param).chain(graph.sources));
        uniformity
    }

    pub fn is_uniform(&self, value: Value) -> bool {
        !self.nothing_is_scalar && !self.varies[value.index()]
    }

    /// Whether the thread may still read `param` once an edge has given it its next argument.
    pub fn outlasts_an_edge(&self, param: Value) -> bool {
        self.outlasting.contains(param)
    }

    /// Whether `inst` can run once for the whole thread.
    pub fn is_scalar(&self, func: &Function, inst: Inst) -> bool {
        let mut values = func
            .dfg
            .inst_args(inst)
            .iter()
            .chain(func.dfg.inst_results(inst));
        !self.nothing_is_scalar && values.all(|&value| self.is_uniform(value))
    }

    /// Gives each lane its own copy of `values`, and of all that depends on them.
    pub fn demote(&mut self, values: impl IntoIterator<Item = Value>) {
        let mut work: Vec<_> = values.into_iter().map(Value::index).collect();
        while let Some(node) = work.pop() {
            if !std::mem::replace(&mut self.varies[node], true) {
                work.extend(&self.dependents[node]);
            }
        }
    }

    pub fn demote_all(&mut self) {
        self.nothing_is_scalar = true;
    }
}

struct Graph<'a> {
    func: &'a Function,
    steps: &'a [Step],
    slots: &'a RegisterSlots,
    dependents: Vec<Vec<usize>>,
    sources: Vec<Value>,
    /// The step of each block.
    positions: SecondaryMap<Block, usize>,
    /// How many edges lead to each block, forwards and backwards.
    arrivals: SecondaryMap<Block, [u32; 2]>,
    last_uses: SecondaryMap<Value, usize>,
}

/// The `If` or `Loop` that a step opens, or else the innermost one that it lies in.
#[derive(Clone, Copy, Default)]
struct Construct {
    start: usize,
    /// The position at which it ends. This is set only on the step that opens it.
    end: usize,
    /// The innermost loop around the step.
    within: Option<usize>,
    /// Whether it holds a `Break` or a `Continue` of that loop.
    breaks: bool,
    continues: bool,
}

impl Graph<'_> {
    fn node(&self, step: usize) -> usize {
        self.func.dfg.num_values() + step
    }

    fn link(&mut self, from: usize, to: usize) {
        self.dependents[from].push(to);
    }

    fn read(&mut self, value: Value, step: usize, by: Option<usize>) {
        self.last_uses[value] = step;
        self.dependents[value.index()].extend(by);
    }

    fn follow_data(&mut self) {
        let func = self.func;
        for (position, &step) in self.steps.iter().enumerate() {
            match step {
                Step::Block(block) => {
                    self.positions[block] = position;
                    for param in func.dfg.block_params(block) {
                        self.link(self.node(position), param.index());
                    }
                    for inst in func.layout.block_insts(block) {
                        self.follow_inst(inst, position);
                    }
                }
                Step::Transfer(transfer) => {
                    let target = transfer.target(func);
                    self.arrivals[target][usize::from(self.positions[target] > 0)] += 1;
                    for (arg, param) in transfer.args(func).zip(func.dfg.block_params(target)) {
                        self.read(arg, position, Some(param.index()));
                    }
                }
                Step::If(condition) => self.read(condition, position, Some(self.node(position))),
                _ => {}
            }
        }
    }

    fn follow_inst(&mut self, inst: Inst, position: usize) {
        let dfg = &self.func.dfg;
        let first = dfg.inst_results(inst).first().copied();
        for &arg in dfg.inst_args(inst) {
            self.read(arg, position, first.map(Value::index));
        }
        if let [first, second] = dfg.inst_results(inst) {
            self.link(first.index(), second.index());
            self.link(second.index(), first.index());
        }
        let is_own = match dfg.insts[inst] {
            InstructionData::StackAddr { stack_slot, .. } => self.slots.start(stack_slot).is_none(),
            InstructionData::AtomicRmw { .. } | InstructionData::AtomicCas { .. } => true,
            _ => self.slots.accessed_by(inst).is_some(),
        };
        self.sources.extend(first.filter(|_| is_own));
    }

    /// Finds the constructs, and links each `Break` and `Continue`: one that only some lanes take
    /// puts them out of step with the rest.
    fn follow_jumps(&mut self) -> Vec<Construct> {
        let mut constructs = vec![Construct::default(); self.steps.len()];
        let (mut open, mut loops) = (Vec::new(), Vec::new());
        for (position, &step) in self.steps.iter().enumerate() {
            constructs[position].within = loops.last().copied();
            if let Step::If(_) | Step::Loop = step {
                open.push(position);
                loops.extend(matches!(step, Step::Loop).then_some(position));
            }
            let Some(&start) = open.last() else { continue };
            constructs[position].start = start;
            match step {
                Step::Break => constructs[start].breaks = true,
                Step::Continue => constructs[start].continues = true,
                Step::EndIf | Step::EndLoop => {
                    constructs[start].end = position;
                    open.pop();
                    loops.pop_if(|inner| *inner == start);
                }
                _ => {}
            }
            let branch = constructs[start];
            if let (Step::EndIf, Some(inner), Some(&outer)) = (step, branch.within, open.last()) {
                constructs[outer].breaks |= branch.breaks;
                constructs[outer].continues |= branch.continues;
                if branch.breaks || branch.continues {
                    self.link(self.node(start), self.node(inner));
                }
            }
        }
        constructs
    }

    /// Links each branch and loop to the block at which the lanes that come out of it arrive.
    fn follow_joins(&mut self, constructs: &[Construct]) {
        // For each step, that block's step, unless the lanes have a transfer still before them.
        let mut next = vec![None; self.steps.len() + 1];
        for (position, construct) in constructs.iter().enumerate().rev() {
            next[position] = match self.steps[position] {
                Step::Block(_) => Some(position),
                Step::Loop | Step::EndIf | Step::EndLoop => next[position + 1],
                Step::Else => next[constructs[construct.start].end],
                Step::Break => construct.within.and_then(|l| next[constructs[l].end]),
                Step::Continue => construct.within.map(|start| self.header(start)),
                _ => None,
            };
        }
        for (position, construct) in constructs.iter().enumerate() {
            match self.steps[position] {
                Step::Loop => {
                    let after = next[construct.end].map(|block| self.node(block));
                    let node = self.node(position);
                    self.dependents[node].extend(after);
                }
                Step::If(_) => {
                    let repeated = construct.within.filter(|_| construct.continues);
                    let header = repeated.map(|start| self.header(start));
                    for join in next[construct.end].into_iter().chain(header) {
                        if let Step::Block(block) = self.steps[join]
                            && self.arrivals[block][usize::from(join < position)] > 1
                        {
                            self.link(self.node(position), self.node(join));
                        }
                    }
                }
                _ => {}
            }
        }
    }

    /// The step of the first block of the loop that opens at `start`.
    fn header(&self, start: usize) -> usize {
        let mut body = self.steps[start..].iter();
        start
            + body
                .position(|step| matches!(step, Step::Block(_)))
                .unwrap_or(0)
    }

    /// The parameters that are read at or after an edge back to their block.
    fn outlasting_params(&self) -> EntitySet<Value> {
        let (mut outlasting, mut seen) = (EntitySet::new(), EntitySet::new());
        for (position, step) in self.steps.iter().enumerate() {
            if let Step::Transfer(transfer) = step
                && let target = transfer.target(self.func)
                && self.positions[target] < position
                && seen.insert(target)
            {
                let params = self.func.dfg.block_params(target).iter().copied();
                outlasting.extend(params.filter(|&param| self.last_uses[param] >= position));
            }
        }
        outlasting
    }

    /// Links each loop to those of its values that are used after it.
    fn follow_loop_values(&mut self, constructs: &[Construct]) {
        let func = self.func;
        for block in func.layout.blocks() {
            let insts = func.layout.block_insts(block);
            let computed = insts.filter(|&inst| super::select::constant(func, inst).is_none());
            let results = computed.flat_map(|inst| func.dfg.inst_results(inst));
            for &value in func.dfg.block_params(block).iter().chain(results) {
                let mut around = constructs[self.positions[block]].within;
                while let Some(start) =
                    around.filter(|&l| constructs[l].end < self.last_uses[value])
                {
                    self.link(self.node(start), value.index());
                    around = constructs[start].within;
                }
            }
        }
    }
}
