//! Walks a loop's blocks once, turning branches into selections and stores into values.

mod access;
mod control;

use super::affine::Linearizer;
use super::body::{Effects, Home, Variable};
use super::memory::{Cell, Spaces};
use super::operation::{Class, Translator, classify};
use super::{Gather, Polls};
use crate::analysis::expr::{Expr, Graph, Memo};
use crate::host::Host;
use crate::ir::flow::{Edge, Flow, Loop};
use crate::loops::Refusal;
use crate::loops::cost::Price;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// What a walk finds.
pub(super) struct Walk {
    pub effects: Effects,
    /// The cells at invariant addresses that are stored to.
    pub fixed_cells: Vec<Cell>,
    /// What each instruction costs, in program order.
    pub weights: Vec<(Inst, f64)>,
    /// A reason to refuse the loop, which counts only if no more variables are solved.
    pub refusal: Option<Refusal>,
}

/// What is known at one point of an iteration.
#[derive(Clone, Default)]
struct Path {
    stored: Vec<(Cell, Expr)>,
    /// The accesses, as a cell and whether it was stored to, that every path to this point has
    /// made.
    certain: Vec<(Cell, bool)>,
    /// Conditions that hold here.
    facts: Vec<Expr>,
}

pub(super) struct Lifter<'a> {
    func: &'a Function,
    flow: &'a Flow,
    /// The loop, without the blocks of its polls.
    lp: &'a Loop,
    back_edge: Edge,
    host: &'a dyn Host,
    translator: &'a mut Translator,
    spaces: &'a mut Spaces,
    linearizer: Linearizer,
    values: FxHashMap<Value, Expr>,
    /// For each block so far, the state at its end and the conditions of its edges.
    ends: Vec<(Path, Vec<Expr>)>,
    path: Path,
    effects: Effects,
    weights: Vec<(Inst, f64)>,
    /// Conditions that hold if the accesses are in bounds.
    bounds_checks: FxHashSet<Expr>,
}

impl<'a> Lifter<'a> {
    pub fn new(
        (func, flow, lp): (&'a Function, &'a Flow, &'a Loop),
        back_edge: Edge,
        host: &'a dyn Host,
        translator: &'a mut Translator,
        spaces: &'a mut Spaces,
    ) -> Self {
        Self {
            func,
            flow,
            lp,
            back_edge,
            host,
            translator,
            spaces,
            linearizer: Linearizer::default(),
            values: FxHashMap::default(),
            ends: Vec::new(),
            path: Path::default(),
            effects: Effects::default(),
            weights: Vec::new(),
            bounds_checks: FxHashSet::default(),
        }
    }

    /// Follows one iteration from the variables' current values, and sets their next ones.
    pub fn walk(
        mut self,
        variables: &mut [Variable],
        polls: Option<&Polls>,
    ) -> Result<Walk, Refusal> {
        for variable in variables.iter() {
            match variable.home {
                Home::Param(param) => {
                    self.values.insert(param, variable.current);
                    if let Some(carried) = polls.and_then(|polls| polls.of_param(param)) {
                        let charged = self.graph().binary_const(
                            Opcode::Iadd,
                            variable.current,
                            carried.charge,
                        );
                        self.values.insert(carried.result, charged);
                    }
                }
                Home::Cell(cell) => self.path.stored.push((cell, variable.current)),
                Home::Nest => {}
            }
        }
        let back_edge = self.back_edge;
        for &block in self.lp.blocks() {
            if block != self.lp.header() {
                self.enter(block)?;
            }
            self.lift_block(block)?;
        }
        // The latch is last: every other block of the loop leads to it.
        let args = self.next_parameters(back_edge)?;
        for (index, variable) in variables.iter_mut().enumerate() {
            variable.next = match variable.home {
                Home::Cell(cell) => read(&mut self.translator.graph, &self.path, cell),
                _ => args[index],
            };
        }
        Ok(self.finish())
    }

    /// The arguments of the back edge, simplified by what holds when it is taken. Rust's `..=`
    /// needs that: it steps by the result of its exit test.
    fn next_parameters(&mut self, back_edge: Edge) -> Result<Vec<Expr>, Refusal> {
        let (args, facts) = (self.arguments(back_edge)?, self.path_along(back_edge).facts);
        let (g, mut known) = (self.graph(), Memo::default());
        for fact in facts
            .into_iter()
            .filter(|&fact| !g.is_invariant(fact))
            .collect::<Vec<_>>()
        {
            known.insert(g.not(fact), g.boolean(false));
            known.insert(fact, g.boolean(true));
        }
        Ok(args
            .into_iter()
            .map(|e| g.substitute(e, &mut known))
            .collect())
    }

    fn finish(mut self) -> Walk {
        for access in &mut self.effects.accesses {
            access.is_certain = self.path.certain.contains(&(access.cell, access.is_store));
        }
        let g = &mut self.translator.graph;
        let accesses = &self.effects.accesses;
        let mut fixed_cells = Vec::new();
        for access in accesses.iter().filter(|access| access.is_store) {
            if g.is_invariant(access.cell.address) && !fixed_cells.contains(&access.cell) {
                fixed_cells.push(access.cell);
            }
        }
        // Only a heap can be read where the original might not have touched it.
        let speculative = accesses
            .iter()
            .any(|access| self.spaces.is_native(access.cell.space) && !access.is_certain);
        let wandering = accesses
            .iter()
            .find(|&&own| !g.is_regular(own.cell.address) && Gather::of(g, own).is_none());
        let refusal = wandering.map(|access| Refusal::Address(access.pointer));

        self.path
            .stored
            .retain(|(cell, _)| !g.is_invariant(cell.address));
        self.effects.stores = self.path.stored;
        self.effects.tests = self.linearizer.tests;
        self.effects
            .exits
            .retain(|exit| !self.bounds_checks.contains(&exit.stay));
        Walk {
            effects: self.effects,
            fixed_cells,
            weights: self.weights,
            refusal: refusal.or(speculative.then_some(Refusal::ConditionalAccess)),
        }
    }

    fn graph(&mut self) -> &mut Graph {
        &mut self.translator.graph
    }

    fn value(&mut self, value: Value) -> Expr {
        match self.values.get(&value) {
            Some(&e) => e,
            None => self.translator.outer(self.func, value),
        }
    }

    fn arguments(&mut self, edge: Edge) -> Result<Vec<Expr>, Refusal> {
        let values = edge.args(self.func).filter_map(|arg| arg.as_value());
        let lifted = values.map(|value| match self.func.dfg.value_type(value) {
            ty if super::precheck::is_plain(ty) => Ok(self.value(value)),
            ty => Err(Refusal::Type(ty)),
        });
        lifted.collect()
    }

    fn position(&self, block: Block) -> usize {
        self.lp.position(block).expect("a block of the loop")
    }

    fn lift_block(&mut self, block: Block) -> Result<(), Refusal> {
        let func = self.func;
        let mut conditions = Vec::new();
        for inst in func.layout.block_insts(block) {
            let known = self.path.stored.len() + self.path.facts.len();
            self.graph().budget.spend(15 + known / 4)?;
            let opcode = func.dfg.insts[inst].opcode();
            let args: Vec<_> = func
                .dfg
                .inst_args(inst)
                .iter()
                .map(|&a| self.value(a))
                .collect();
            let result = match classify(opcode) {
                Class::Pure => Some(self.translator.apply(func, inst, &args)),
                Class::Partial => {
                    let domain = self.translator.domain(func, inst, &args);
                    self.exit(block, domain, None);
                    Some(self.translator.apply(func, inst, &args))
                }
                Class::Load(narrow) => Some(self.load(inst, narrow)?),
                Class::Store(narrow) => {
                    self.store(inst, args[0], narrow)?;
                    None
                }
                Class::Control => {
                    conditions = self.control(block, inst, &args)?;
                    None
                }
                Class::Unknown if opcode.is_call() => return Err(Refusal::Poll),
                Class::Unknown => return Err(Refusal::Instruction(opcode)),
            };
            if let Some(result) = result {
                self.values.insert(func.dfg.first_result(inst), result);
            }
            self.weights.push((inst, self.weigh(opcode, &args, result)));
        }
        self.ends.push((self.path.clone(), conditions));
        Ok(())
    }

    fn weigh(&self, opcode: Opcode, args: &[Expr], result: Option<Expr>) -> f64 {
        let g = &self.translator.graph;
        let is_field = |&e: &Expr| self.spaces.is_field(g, e);
        match opcode {
            Opcode::Iadd if args.iter().any(is_field) => 0.0,
            _ if result.as_ref().is_some_and(is_field) => 0.0,
            _ if opcode.can_load() => 1.0,
            _ if result.is_some_and(|e| g.is_invariant(e)) => 0.0,
            _ => Price::of(g, opcode, args).weight(result.map(|e| g.ty(e))),
        }
    }
}

fn read(g: &mut Graph, path: &Path, cell: Cell) -> Expr {
    let stored = path.stored.iter().find(|&&(other, _)| other == cell);
    stored.map_or_else(|| cell.contents(g), |&(_, value)| value)
}
