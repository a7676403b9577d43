//! Walks a loop's blocks once, turning branches into selections and stores into values.

use super::Obstacle;
use super::affine::Linearizer;
use super::body::{Access, Effects, Exit, Home, Variable};
use super::memory::{self, Address, Cell, Kind, MAX_OFFSET, Spaces};
use super::operation::{Class, Translator, classify};
use crate::Host;
use crate::expr::{Expr, Graph, Memo, Sign};
use crate::flow::{Edge, Flow, Loop};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Type, Value, types};
use rustc_hash::{FxHashMap, FxHashSet};

const MAX_ACCESSES: usize = 128;
const MAX_CASES: usize = 64;

/// What a walk finds.
pub(super) struct Walk {
    pub effects: Effects,
    /// The cells that are stored to and do not move.
    pub fixed_cells: Vec<Cell>,
    /// Stands only if no more variables are solved.
    pub obstacle: Option<Obstacle>,
}

/// What is known at one point of a round.
#[derive(Clone, Default)]
struct Path {
    stored: Vec<(Cell, Expr)>,
    /// The accesses, as a cell and whether it was stored to, that every way here has made.
    certain: Vec<(Cell, bool)>,
    /// Conditions that hold here.
    facts: Vec<Expr>,
}

pub(super) struct Lifter<'a> {
    func: &'a Function,
    flow: &'a Flow,
    lp: &'a Loop,
    host: &'a dyn Host,
    translator: &'a mut Translator,
    spaces: &'a mut Spaces,
    linearizer: Linearizer,
    values: FxHashMap<Value, Expr>,
    /// For each block so far, the state at its end and the conditions of its edges.
    ends: Vec<(Path, Vec<Expr>)>,
    path: Path,
    effects: Effects,
    /// Conditions that hold if the accesses are in bounds.
    bounds_checks: FxHashSet<Expr>,
}

impl<'a> Lifter<'a> {
    pub fn new(
        (func, flow, lp): (&'a Function, &'a Flow, &'a Loop),
        host: &'a dyn Host,
        translator: &'a mut Translator,
        spaces: &'a mut Spaces,
    ) -> Self {
        Self {
            func,
            flow,
            lp,
            host,
            translator,
            spaces,
            linearizer: Linearizer::default(),
            values: FxHashMap::default(),
            ends: Vec::new(),
            path: Path::default(),
            effects: Effects::default(),
            bounds_checks: FxHashSet::default(),
        }
    }

    /// Follows one round from the variables' current values, and sets their next ones.
    pub fn walk(mut self, variables: &mut [Variable]) -> Result<Walk, Obstacle> {
        for variable in variables.iter() {
            match variable.home {
                Home::Param(param) => drop(self.values.insert(param, variable.current)),
                Home::Cell(cell) => self.path.stored.push((cell, variable.current)),
            }
        }
        let back_edge = self.lp.back_edges(self.flow).next().expect("a back edge");
        let mut half_weights = 0;
        for &block in self.lp.blocks() {
            if block != self.lp.header() {
                self.enter(block)?;
            }
            let always = self.flow.dominates(block, back_edge.source);
            half_weights += self.lift_block(block)? * (1 + u32::from(always));
        }
        self.effects.weight = half_weights / 2;
        // The latch is last: every other block of the loop leads to it.
        let args = self.next_parameters(back_edge)?;
        for (index, variable) in variables.iter_mut().enumerate() {
            variable.next = match variable.home {
                Home::Param(_) => args[index],
                Home::Cell(cell) => read(&mut self.translator.graph, &self.path, cell),
            };
        }
        Ok(self.finish())
    }

    /// The arguments of the back edge, simplified by what holds when it is taken. Rust's `..=`
    /// needs that: it steps by the result of its exit test.
    fn next_parameters(&mut self, back_edge: Edge) -> Result<Vec<Expr>, Obstacle> {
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
        let g = &self.translator.graph;
        let accesses = &self.effects.accesses;
        let mut fixed_cells = Vec::new();
        for access in accesses.iter().filter(|access| access.is_store) {
            if g.is_invariant(access.cell.address) && !fixed_cells.contains(&access.cell) {
                fixed_cells.push(access.cell);
            }
        }
        // Only a heap can be touched where the original might not have touched it.
        let speculative = accesses.iter().any(|access| {
            self.spaces.is_native(access.cell.space)
                && !self.path.certain.contains(&(access.cell, access.is_store))
        });
        let wandering = accesses
            .iter()
            .find(|access| !g.is_regular(access.cell.address));
        let obstacle = wandering.map(|access| Obstacle::Address(access.pointer));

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
            obstacle: obstacle.or(speculative.then_some(Obstacle::ConditionalAccess)),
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

    fn arguments(&mut self, edge: Edge) -> Result<Vec<Expr>, Obstacle> {
        let values = edge.args(self.func).filter_map(|arg| arg.as_value());
        let lifted = values.map(|value| match self.func.dfg.value_type(value) {
            ty if super::screen::is_plain(ty) => Ok(self.value(value)),
            ty => Err(Obstacle::Type(ty)),
        });
        lifted.collect()
    }

    fn position(&self, block: Block) -> usize {
        self.lp.position(block).expect("a block of the loop")
    }

    /// Merges what the ways into `block` bring.
    fn enter(&mut self, block: Block) -> Result<(), Obstacle> {
        let edges = self.flow.incoming(block);
        if edges
            .iter()
            .any(|edge| self.position(edge.source) >= self.ends.len())
        {
            return Err(Obstacle::Irreducible);
        }
        let args = edges.iter().map(|&edge| self.arguments(edge));
        let args = args.collect::<Result<Vec<_>, _>>()?;
        for (index, &param) in self.func.dfg.block_params(block).iter().enumerate() {
            let incoming: Vec<_> = args.iter().map(|args| args[index]).collect();
            let merged = self.merge(block, &incoming);
            self.values.insert(param, merged);
        }

        let paths: Vec<Path> = edges.iter().map(|&edge| self.path_along(edge)).collect();
        let mut path = paths[0].clone();
        path.certain
            .retain(|access| paths.iter().all(|p| p.certain.contains(access)));
        path.facts
            .retain(|fact| paths.iter().all(|p| p.facts.contains(fact)));
        if paths.len() > 1 {
            path.stored.clear();
            for &(cell, _) in paths.iter().flat_map(|path| &path.stored) {
                if path.stored.iter().all(|&(known, _)| known != cell) {
                    let incoming = paths.iter().map(|path| read(self.graph(), path, cell));
                    let incoming: Vec<_> = incoming.collect();
                    path.stored.push((cell, self.merge(block, &incoming)));
                }
            }
        }
        self.path = path;
        Ok(())
    }

    fn path_along(&mut self, edge: Edge) -> Path {
        let (path, conditions) = &self.ends[self.position(edge.source)];
        let mut path = path.clone();
        if let Some(&holds) = conditions.get(edge.index) {
            path.facts.extend(self.translator.graph.conjuncts(holds));
        }
        path
    }

    /// The value at `block` of something that is `incoming[i]` along its `i`th edge.
    fn merge(&mut self, block: Block, incoming: &[Expr]) -> Expr {
        if incoming.iter().all(|&e| e == incoming[0]) {
            return incoming[0];
        }
        let fork = self
            .flow
            .domtree
            .idom(block)
            .expect("a block after the header");
        let edges = self.flow.incoming(block);
        let along = |edge| edges.iter().position(|&e| e == edge).map(|i| incoming[i]);
        self.choose(fork, block, &along, None)
    }

    /// The condition under which a round that stays in the loop reaches `block`.
    fn reaches(&mut self, block: Block) -> Expr {
        let [no, yes] = [false, true].map(|value| self.graph().boolean(value));
        if block == self.lp.header() {
            return yes;
        }
        let func = self.func;
        let along = |edge: Edge| (edge.target(func) == block).then_some(yes);
        self.choose(self.lp.header(), block, &along, Some(no))
    }

    /// Selects, by the branches from `from` on, among the values that `along` gives the edges into
    /// `to`. A way round `to` yields `bypass`. A way out of the loop does not matter.
    fn choose(
        &mut self,
        from: Block,
        to: Block,
        along: &dyn Fn(Edge) -> Option<Expr>,
        bypass: Option<Expr>,
    ) -> Expr {
        let (first, last) = (self.position(from), self.position(to));
        let mut chosen = vec![None; last];
        for position in (first..last).rev() {
            let edges = Edge::leaving(self.func, self.lp.blocks()[position]);
            let arms = edges.filter_map(|edge| {
                let target = self.lp.position(edge.target(self.func))?;
                let ahead = (position + 1..last).contains(&target);
                Some((
                    edge.index,
                    along(edge).or(if ahead { chosen[target] } else { bypass })?,
                ))
            });
            let arms: Vec<_> = arms.collect();
            let (g, conditions) = (&mut self.translator.graph, &self.ends[position].1);
            // The conditions exclude each other, so the first arm can stand for all that equal it.
            chosen[position] = arms.first().map(|&(_, usual)| {
                let others = arms.iter().filter(|arm| arm.1 != usual);
                others.fold(usual, |rest, &(index, arm)| {
                    g.select(conditions[index], arm, rest)
                })
            });
        }
        chosen[first].expect("a way from a dominator")
    }

    /// Returns roughly how many machine instructions the block takes.
    fn lift_block(&mut self, block: Block) -> Result<u32, Obstacle> {
        let func = self.func;
        let (mut weight, mut conditions) = (0, Vec::new());
        for inst in func.layout.block_insts(block) {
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
                Class::Unknown => return Err(Obstacle::Instruction(opcode)),
            };
            if let Some(result) = result {
                self.values.insert(func.dfg.first_result(inst), result);
            }
            weight += self.weigh(opcode, &args, result);
        }
        self.ends.push((self.path.clone(), conditions));
        Ok(weight)
    }

    fn weigh(&self, opcode: Opcode, args: &[Expr], result: Option<Expr>) -> u32 {
        use Opcode::*;
        let g = &self.translator.graph;
        let is_field = |&e: &Expr| self.spaces.is_field(g, e);
        match opcode {
            Jump | Nop | Uextend | Ireduce | Icmp => 0,
            Iadd if args.iter().any(is_field) => 0,
            _ if result.as_ref().is_some_and(is_field) => 0,
            _ if opcode.can_load() => 1,
            _ if result.is_some_and(|e| g.is_invariant(e)) => 0,
            Udiv | Sdiv | Urem | Srem if g.as_const(args[1]).is_some() => 4,
            Udiv | Sdiv | Urem | Srem | Fdiv | Sqrt => 14,
            FcvtToUint | FcvtToSint | FcvtToUintSat | FcvtToSintSat | Fmin | Fmax => 4,
            Select | SelectSpectreGuard | Brif | FcvtFromSint | FcvtFromUint => 2,
            BrTable => 8,
            _ => 1,
        }
    }

    /// Notes the exits of `inst`, and returns the condition of each edge if there is a choice.
    fn control(&mut self, block: Block, inst: Inst, args: &[Expr]) -> Result<Vec<Expr>, Obstacle> {
        let (func, &[operand]) = (self.func, args) else {
            return Ok(Vec::new());
        };
        let edges: Vec<Edge> = Edge::leaving(func, block).take(MAX_CASES + 2).collect();
        let g = self.graph();
        let set = g.truth(operand);
        let conditions = match func.dfg.insts[inst].opcode() {
            Opcode::Brif => vec![set, g.not(set)],
            Opcode::BrTable if edges.len() > MAX_CASES + 1 => {
                return Err(Obstacle::TooLarge("cases"));
            }
            Opcode::BrTable => {
                let cases = edges.len() as u32 - 1;
                let default = g.compare_const(IntCC::UnsignedGreaterThanOrEqual, operand, cases);
                let cases = (0..cases).map(|case| g.compare_const(IntCC::Equal, operand, case));
                [default].into_iter().chain(cases).collect()
            }
            opcode => {
                let stay = if opcode == Opcode::Trapz {
                    set
                } else {
                    g.not(set)
                };
                self.exit(block, stay, None);
                return Ok(Vec::new());
            }
        };
        for (edge, &taken) in edges.into_iter().zip(&conditions) {
            if !self.lp.contains(edge.target(func)) {
                let (stay, args) = (self.graph().not(taken), self.arguments(edge)?);
                if self.graph().inputs(stay).stream && !ends_badly(func, edge.target(func)) {
                    return Err(Obstacle::EarlyExit);
                }
                self.exit(block, stay, Some((edge, args)));
            }
        }
        Ok(conditions)
    }

    fn exit(&mut self, block: Block, stay: Expr, branch: Option<(Edge, Vec<Expr>)>) {
        let parts = self.graph().conjuncts(stay);
        if parts.iter().all(|part| self.path.facts.contains(part)) {
            return;
        }
        let func = self.func;
        let exit = Exit {
            stay,
            reached: self.reaches(block),
            is_rare: branch
                .as_ref()
                .is_none_or(|(edge, _)| ends_badly(func, edge.target(func))),
            branch,
            position: self.effects.accesses.len(),
        };
        self.effects.exits.push(exit);
    }

    fn load(&mut self, inst: Inst, narrow: Option<(Type, Sign)>) -> Result<Expr, Obstacle> {
        let address = memory::address(self.func, self.host, inst)?;
        if let Address::Field(pointer) = address {
            let pointer = self.value(pointer);
            return Ok(self
                .spaces
                .field(&mut self.translator.graph, self.func, inst, pointer));
        }
        let ty = self.func.dfg.ctrl_typevar(inst);
        let ty = narrow.map_or(ty, |(narrow, _)| narrow);
        let cell = self.access(inst, address, ty)?;
        let g = &mut self.translator.graph;
        let contents = read(g, &self.path, cell);
        let wide = self.func.dfg.value_type(self.func.dfg.first_result(inst));
        Ok(narrow.map_or(contents, |(_, sign)| g.resize(contents, wide, sign)))
    }

    fn store(&mut self, inst: Inst, value: Expr, narrow: Option<Type>) -> Result<(), Obstacle> {
        let g = self.graph();
        let value = narrow.map_or(value, |ty| g.resize(value, ty, Sign::Unsigned));
        let ty = g.ty(value);
        let cell = self.access(inst, memory::address(self.func, self.host, inst)?, ty)?;
        self.path.stored.retain(|&(other, _)| other != cell);
        self.path.stored.push((cell, value));
        Ok(())
    }

    fn access(&mut self, inst: Inst, address: Address, ty: Type) -> Result<Cell, Obstacle> {
        if self.effects.accesses.len() == MAX_ACCESSES {
            return Err(Obstacle::TooLarge("accesses"));
        }
        let flags = memory::flags_of(self.func, inst);
        let is_store = self.func.dfg.insts[inst].opcode().can_store();
        let (space, index, offset) = match address {
            Address::Native(pointer) | Address::Field(pointer) => {
                let offset = memory::offset_of(self.func, inst).into();
                (self.spaces.native(flags), self.value(pointer), offset)
            }
            Address::Heap {
                base,
                index,
                offset,
                guarded,
            } => {
                let index = self.value(index);
                let g = self.graph();
                let index = g.resize(
                    index,
                    crate::expr::int(g.bits(index).max(32)),
                    Sign::Unsigned,
                );
                let kind = self.heap(base, index, offset + i64::from(ty.bytes()))?;
                let reserved = self
                    .host
                    .sandbox()
                    .map_or(0, |sandbox| sandbox.reserved_bytes);
                let fenced = reserved >= (1 << 32) + MAX_OFFSET as u64
                    && self.graph().bits(index) == 32
                    && !flags.notrap();
                (
                    self.spaces.heap(kind, flags, guarded || !fenced),
                    index,
                    offset,
                )
            }
        };
        let g = &mut self.translator.graph;
        let pointer = self.func.dfg.inst_args(inst)[usize::from(is_store)];
        // No later walk can mend that, and it is how most loops fail.
        if g.inputs(index).stream {
            return Err(Obstacle::Address(pointer));
        }
        let index = self.linearizer.linearize(g, index).unwrap_or(index);
        let cell = Cell {
            space,
            address: g.binary_const(Opcode::Iadd, index, offset),
            ty,
        };
        self.path.certain.extend([(cell, false), (cell, is_store)]);
        self.effects.accesses.push(Access {
            cell,
            offset,
            is_store,
            pointer,
        });
        Ok(cell)
    }

    /// The heap whose base `load` reads, for an access that ends `end` bytes after `index`.
    fn heap(&mut self, load: Inst, index: Expr, end: i64) -> Result<Kind, Obstacle> {
        let heap = self.host.heap(self.func, load).filter(|heap| !heap.shared);
        let heap = heap.ok_or(Obstacle::SharedMemory)?;
        let base = self.value(self.func.dfg.first_result(load));
        let fields = self.value(self.func.dfg.inst_args(load)[0]);
        let g = &mut self.translator.graph;
        let length = self
            .spaces
            .length(g, heap, (fields, memory::offset_of(self.func, load)));

        let wide = g.resize(index, types::I64, Sign::Unsigned);
        let last_index = g.binary_const(Opcode::Isub, length, end);
        self.bounds_checks.extend([
            g.compare(IntCC::UnsignedLessThanOrEqual, wide, last_index),
            g.compare(IntCC::UnsignedLessThanOrEqual, wide, length),
            g.compare(IntCC::UnsignedLessThan, wide, length),
        ]);
        Ok(Kind::Heap {
            base,
            length,
            index: g.ty(index),
        })
    }
}

fn read(g: &mut Graph, path: &Path, cell: Cell) -> Expr {
    let stored = path.stored.iter().find(|&&(other, _)| other == cell);
    stored.map_or_else(|| cell.contents(g), |&(_, value)| value)
}

/// Whether `block` is cold, or leads straight to a trap, as a panic does.
fn ends_badly(func: &Function, mut block: Block) -> bool {
    for _ in 0..8 {
        let last = func
            .layout
            .last_inst(block)
            .map(|inst| func.dfg.insts[inst].opcode());
        if func.layout.is_cold(block) || last == Some(Opcode::Trap) {
            return true;
        }
        match Edge::leaving(func, block).next() {
            Some(edge) if last == Some(Opcode::Jump) => block = edge.target(func),
            _ => break,
        }
    }
    false
}
