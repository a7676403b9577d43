//! One iteration of a loop as pure expressions, with its induction variables solved.
//!
//! An iteration is described by what it stores, what its variables become, and the conditions under
//! which it stays in the loop, all in terms of the memory and the variables at its start. That
//! description is exact if accesses to different cells do not overlap within the iteration, which
//! [`Streams`](super::Streams) sees to.

use super::Polls;
use super::Test;
use super::lift::Lifter;
use super::memory::{Cell, Spaces};
use super::operation::Translator;
use super::precheck::is_plain;
use crate::analysis::expr::{Expr, Graph, Memo, Node, Sign};
use crate::loops::Refusal;
use crate::loops::cost::Weight;

use crate::host::Host;
use crate::ir::flow::{Edge, Flow, Loop};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, Opcode, Value};

const MAX_VARIABLES: usize = 48;
/// The most walks over one loop. Each discovery of variables takes one more.
const MAX_WALKS: usize = 8;

/// Where a variable lives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Home {
    Param(Value),
    /// In memory, at an invariant address.
    Cell(Cell),
    /// In a register of the nest around the loop.
    Nest,
}

/// A loop-carried variable: a value that one iteration hands to the next.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Variable {
    pub home: Home,
    pub init: Expr,
    /// Its value when an iteration begins: invariant or affine for an induction variable, else a
    /// `Node::Carried`.
    pub current: Expr,
    pub next: Expr,
}

/// A load or a store of the original loop.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Access {
    pub cell: Cell,
    /// The array that it belongs to. Different arrays are known not to overlap. Only a nest has
    /// more than one.
    pub array: usize,
    /// The part of the cell's address that is added without wrapping.
    pub offset: i64,
    pub is_store: bool,
    /// Whether every iteration that stays in the loop makes such an access to the cell.
    pub is_certain: bool,
    pub pointer: Option<Value>,
}

/// A way out of the loop, or a trap.
#[derive(Clone, Debug)]
pub(crate) struct Exit {
    /// The condition under which it is not taken, if it is reached.
    pub stay: Expr,
    /// The condition under which an iteration reaches it.
    pub reached: Expr,
    /// For a branch, the edge and its arguments.
    pub branch: Option<(Edge, Vec<Expr>)>,
    /// Whether it leads to a trap, and so is hardly ever taken.
    pub is_rare: bool,
    /// How many accesses come before it.
    pub position: usize,
}

/// What one walk over the loop finds.
#[derive(Clone, Default)]
pub(crate) struct Effects {
    /// The loads and stores, in program order.
    pub accesses: Vec<Access>,
    /// The exits, in program order.
    pub exits: Vec<Exit>,
    /// The last value stored to each cell whose address changes with the iteration.
    pub stores: Vec<(Cell, Expr)>,
    /// The tests that must pass for this description to be true.
    pub tests: Vec<Test>,
    /// The conditions of the edges that choose between paths within an iteration.
    pub branches: Vec<Expr>,
    pub weight: Weight,
}

/// The state of a loop whose fast copy may be entered at any iteration.
#[derive(Clone, Copy)]
pub(crate) struct Restart<'a> {
    pub polls: &'a Polls,
    /// The leaf for the number of iterations that ran before that entry, as an `i64`. None if the
    /// entry comes after a warm-up, and knows the variables only by their values there.
    pub done: Option<Expr>,
}

#[derive(Clone)]
pub(crate) struct Body {
    /// The header's parameters, in order, and then the cells.
    pub variables: Vec<Variable>,
    pub effects: Effects,
    /// See [`Restart::done`].
    pub done: Option<Expr>,
    /// Whether its fast copy is entered only after some iterations of the original.
    pub is_warm: bool,
}

impl Body {
    /// Describes `lp`, which is in loop form and has passed the precheck.
    pub fn of(
        (func, flow, lp): (&Function, &Flow, &Loop),
        host: &dyn Host,
        restart: Option<Restart>,
        translator: &mut Translator,
        spaces: &mut Spaces,
    ) -> Result<Self, Refusal> {
        let entry = lp.entries(flow).next().expect("a preheader");
        let params = func.dfg.block_params(lp.header());
        let (mut variables, is_warm) = (Vec::new(), restart.is_some_and(|own| own.done.is_none()));
        for (&param, arg) in params.iter().zip(entry.args(func)) {
            if !is_plain(func.dfg.value_type(param)) {
                return Err(Refusal::Type(func.dfg.value_type(param)));
            }
            let init = match restart.and_then(|own| own.polls.of_param(param)) {
                // The poll may have changed it.
                Some(carried) => {
                    let result = translator.outer(func, carried.result);
                    (translator.graph).binary_const(Opcode::Isub, result, carried.charge)
                }
                None if is_warm => translator.outer(func, param),
                None => translator.outer(func, arg.as_value().expect("an argument of a jump")),
            };
            let g = &mut translator.graph;
            variables.push(Variable::new(g, variables.len(), Home::Param(param), init)?);
        }

        let back_edge = lp.back_edges(flow).next().expect("a back edge");
        let polls = restart.map(|own| own.polls);
        let work = lp.without(flow, polls.map_or(&[], |polls| &polls.blocks));
        for _ in 0..MAX_WALKS {
            let lifter = Lifter::new((func, flow, &work), back_edge, host, translator, spaces);
            let walk = lifter.walk(&mut variables, polls)?;
            let g = &mut translator.graph;
            if g.is_full() {
                break;
            }
            let homes = variables[params.len()..]
                .iter()
                .map(|variable| variable.home);
            if !homes.eq(walk.fixed_cells.iter().map(|&cell| Home::Cell(cell))) {
                variables.truncate(params.len());
                for cell in walk.fixed_cells {
                    let init = cell.contents(g);
                    variables.push(Variable::new(g, variables.len(), Home::Cell(cell), init)?);
                }
            } else if !solve_inductions(g, &mut variables, restart)? {
                let mut effects = walk.effects;
                effects.weight = Weight::of(func, flow, &work, &walk.weights);
                let starts = variables.iter_mut().filter_map(|own| own.start(g, restart));
                effects.tests.extend(starts);
                effects.tests.extend(merge_shadows(g, &mut variables));
                let lags = |own: &Variable| {
                    let mut addresses = effects.accesses.iter().map(|access| access.cell.address);
                    g.ty(own.next).is_int()
                        && g.is_regular(own.next)
                        && addresses
                            .any(|e| g.inputs(e).carried & g.inputs(own.current).carried != 0)
                };
                return match walk.refusal {
                    Some(Refusal::Address(_)) if variables.iter().any(lags) => Err(Refusal::Lag),
                    Some(refusal) => Err(refusal),
                    None => Ok(Self {
                        variables,
                        effects,
                        done: restart.and_then(|own| own.done),
                        is_warm,
                    }),
                };
            }
        }
        Err(Refusal::TooLarge("expressions"))
    }

    /// Whether every iteration stores to `cell`.
    pub fn always_stores(&self, cell: Cell) -> bool {
        let mut accesses = self.effects.accesses.iter();
        accesses.any(|access| access.cell == cell && access.is_store && access.is_certain)
    }

    /// The loads from invariant addresses.
    pub fn fixed_loads(&self, g: &Graph) -> Vec<Expr> {
        let effects = &self.effects;
        let mut roots: Vec<_> = self
            .variables
            .iter()
            .flat_map(|v| [v.init, v.next])
            .collect();
        roots.extend(effects.stores.iter().map(|&(_, value)| value));
        for exit in &effects.exits {
            roots.extend([exit.stay, exit.reached]);
            roots.extend(exit.branch.iter().flat_map(|(_, args)| args));
        }
        roots.extend(effects.accesses.iter().map(|access| access.cell.address));
        let mut loads = g.reachable(roots);
        loads.retain(|&e| matches!(g.node(e), Node::Load(..)) && g.is_invariant(e));
        loads
    }
}

impl Variable {
    /// The variable of this number, before anything is known of its next value.
    pub fn new(g: &mut Graph, number: usize, home: Home, init: Expr) -> Result<Self, Refusal> {
        if number == MAX_VARIABLES {
            return Err(Refusal::TooLarge("variables"));
        }
        let current = g.leaf(Node::Carried(number as u32), g.ty(init));
        Ok(Self {
            home,
            init,
            current,
            next: current,
        })
    }

    /// The header's parameter for this variable, if earlier iterations may have advanced it when
    /// the fast copy is entered.
    fn restarted_param(&self, restart: Option<Restart>) -> Option<Value> {
        let Home::Param(param) = self.home else {
            return None;
        };
        restart?.polls.of_param(param).is_none().then_some(param)
    }

    /// Starts the variable from its actual value on entry to the fast copy. An induction variable
    /// keeps its closed form, which relates it to the others, and the test that is returned
    /// confirms that: its first value may not fit the rest, or a poll may have changed its step.
    fn start(&mut self, g: &mut Graph, restart: Option<Restart>) -> Option<Test> {
        if let Some(param) = self.restarted_param(restart) {
            self.init = g.leaf(Node::Value(param), g.ty(self.init));
        }
        let actual = self.init;
        let (start, _) = g.as_affine(self.current)?;
        let [start, actual] = [start, actual].map(|e| g.as_integer(e));
        Some(Test::Holds(g.compare(IntCC::Equal, start, actual)))
    }

    pub(super) fn refusal(&self) -> Refusal {
        Refusal::Recurrence(match self.home {
            Home::Param(param) => Some(param),
            Home::Cell(_) | Home::Nest => None,
        })
    }
}

/// Gives each variable with an invariant step its closed form, and says whether any form is new. If
/// none is, each closed form has just been confirmed by induction.
fn solve_inductions(
    g: &mut Graph,
    variables: &mut [Variable],
    restart: Option<Restart>,
) -> Result<bool, Refusal> {
    let mut solved_more = false;
    for variable in variables {
        let Variable { current, next, .. } = *variable;
        if g.is_regular(current) {
            if g.advance(current, 1, &mut Memo::default()) != next {
                return Err(variable.refusal());
            }
        } else if let Some(closed) = closed_form(g, variable, restart) {
            variable.current = closed;
            solved_more = true;
        }
    }
    Ok(solved_more)
}

fn closed_form(g: &mut Graph, variable: &Variable, restart: Option<Restart>) -> Option<Expr> {
    if !g.ty(variable.init).is_int() {
        return (variable.next == variable.current).then_some(variable.init);
    }
    let leader = g.as_affine(variable.next);
    let step = leader.map_or_else(|| g.sub(variable.next, variable.current), |own| own.1);
    g.is_invariant(step).then_some(())?;
    let mut start = variable.init;
    let done = restart.and_then(|own| own.done);
    if let Some((_, done)) = variable.restarted_param(restart).zip(done) {
        let from_first = g.affine(start, step);
        start = g.in_iteration(from_first, done);
    }
    // The variable may lag one iteration behind another counter, or be loaded again and again. Its
    // first value then probably fits the others if it is loaded too, or after a warm-up.
    let fitting = leader.map_or(start, |(second, _)| g.sub(second, step));
    let is_reloaded = g.is_invariant(variable.next) && matches!(g.node(fitting), Node::Load(..));
    let is_warm = restart.is_some() && done.is_none();
    (fitting == start || is_reloaded || is_warm).then(|| g.affine(fitting, step))
}

/// For `if x > *max { *max = x }`, LLVM keeps a copy of the cell in a parameter. If the copy starts
/// as the cell does, the cell can stand for it. Returns the tests that they start equal.
fn merge_shadows(g: &mut Graph, variables: &mut [Variable]) -> Vec<Test> {
    let params = variables
        .iter()
        .take_while(|v| matches!(v.home, Home::Param(_)))
        .count();
    let pairs =
        (params..variables.len()).flat_map(|cell| (0..params).map(move |copy| (cell, copy)));
    let mut tests = Vec::new();
    for ((cell, copy), sign) in pairs.flat_map(|pair| Sign::BOTH.map(|sign| (pair, sign))) {
        let (cell, copy) = (variables[cell], variables[copy]);
        let (ty, wide) = (g.ty(cell.current), g.ty(copy.current));
        let is_used = |e| g.inputs(e).carried & g.inputs(cell.next).carried != 0;
        let widens = ty == wide || ty.is_int() && wide.is_int() && ty.bits() < wide.bits();
        if !widens || !is_used(cell.current) || !is_used(copy.current) || g.budget.check().is_err()
        {
            continue;
        }
        let mut memo = Memo::from_iter([(copy.current, g.resize(cell.current, wide, sign))]);
        let [cell_next, copy_next] = [cell.next, copy.next].map(|e| g.substitute(e, &mut memo));
        if g.resize(cell_next, wide, sign) == copy_next {
            let start = g.resize(cell.init, wide, sign);
            let [a, b] = [start, copy.init].map(|e| g.as_integer(e));
            tests.push(Test::Holds(g.compare(IntCC::Equal, a, b)));
            for variable in variables.iter_mut() {
                variable.next = g.substitute(variable.next, &mut memo);
            }
        }
    }
    tests
}
