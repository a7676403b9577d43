//! Translates a region's CLIF literally into a [`Nest`].
//!
//! Integers that decide addresses and branches become polynomials. Everything else is data: each
//! load and each block parameter is copied into a scalar of its own, so terms never go stale.
//! [`canonicalize`](super::canonicalize) then removes most of those scalars.

mod bulk;
mod conditions;
mod data;
mod extrema;
mod induction;
mod integers;
mod overlap_checks;
mod periods;
mod polls;
mod predicates;
mod remainders;
mod results;
mod webs;

use super::chunks::{Charge, Polled};
use super::guard::{Case, Guard};
use super::logic::{Logic, counter};
use super::region::{Control, Region};
use super::scalarize::scalarize;
use super::tree::{Item, Kind, Loop, Nest};
use crate::loops::Refusal;
use crate::loops::kernel::{Scalar, Term};
use polls::Bookkeeping;

use crate::analysis::sets::Poly;
use crate::host::Host;
use crate::ir::flow::{Edge, LoopId, defining_block};
use crate::loops::analysis::{Class, Polls, Spaces, classify};
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value};
use induction::InductionTrial;
use integers::Integer;
use predicates::Predicate;
use rustc_hash::{FxHashMap, FxHashSet};
use std::collections::BTreeSet;
use webs::Webs;

const MAX_ITEMS: usize = 600;
const MAX_CASES: usize = 6;

pub(super) fn lift(
    region: &Region,
    logic: &mut Logic,
) -> Result<(Nest, Spaces, Option<Polled>), Refusal> {
    let polls = Polls::of(region.control.func, region.control.host, &region.blocks)?;
    let mut undone = BTreeSet::new();
    let scalar = scalarize(region, &logic.budget, &mut undone)?;
    let region = &region.within(scalar.as_ref().unwrap_or(region.control.func));
    let bookkeeping =
        (polls.as_ref()).map_or_else(Bookkeeping::default, |polls| Bookkeeping::of(region, polls));
    (logic.is_chunked, logic.has_lanes) = (polls.is_some(), scalar.is_some());
    let mut spaces = Spaces::default();
    let mut trial = InductionTrial::default();
    let mut attempt = |trial: &mut InductionTrial| {
        Lifter::new((region, &bookkeeping), logic, &mut spaces, trial).run(polls.as_ref())
    };
    let (mut nest, polled) = attempt(&mut trial).or_else(|refusal| {
        // A pointer may run on through an inner loop. A trial finds how far it goes in one iteration.
        trial.is_running = true;
        let found = matches!(refusal, Refusal::Subscript(_))
            && trial.has_candidates
            && attempt(&mut trial).is_ok();
        trial.is_running = false;
        if found {
            attempt(&mut trial)
        } else {
            Err(refusal)
        }
    })?;
    nest.undone.extend(undone);
    Ok((nest, spaces, polled))
}

struct Lifter<'a> {
    func: &'a Function,
    region: &'a Region<'a>,
    host: &'a dyn Host,
    logic: &'a mut Logic,
    spaces: &'a mut Spaces,
    trial: &'a mut InductionTrial,
    webs: Webs,
    bookkeeping: &'a Bookkeeping,
    /// The fuel that the current body has used so far.
    charges: Vec<(Guard, Charge)>,
    polled: Option<Polled>,
    /// The nest, whose body is the one that is being built.
    nest: Nest,
    /// The evolution of each value that was asked for; none if it is no polynomial.
    integers: FxHashMap<Value, Option<Integer>>,
    terms: FxHashMap<Value, Term>,
    /// When each edge is taken, given that an iteration of the loop around its target runs.
    taken: FxHashMap<(Inst, usize), Guard>,
    /// For each loop that has been lifted, its counter when it ends.
    last_iterations: Vec<(LoopId, Poly)>,
    /// The constraints that hold throughout the current body.
    context: Case,
    /// A constant bound on each counter of the enclosing loops.
    extents: Vec<i64>,
    /// The condition on counters and parameters under which the current block runs.
    guard: Guard,
    /// The condition on data under which the current block runs.
    predicate: Predicate,
    predicates: FxHashMap<(Inst, usize), Predicate>,
    items: usize,
}

/// The parts of a [`Lifter`] that describe values and edges.
struct Snapshot {
    integers: FxHashMap<Value, Option<Integer>>,
    terms: FxHashMap<Value, Term>,
    taken: FxHashMap<(Inst, usize), Guard>,
    loops: usize,
}

impl<'a> Lifter<'a> {
    fn new(
        (region, bookkeeping): (&'a Region, &'a Bookkeeping),
        logic: &'a mut Logic,
        spaces: &'a mut Spaces,
        trial: &'a mut InductionTrial,
    ) -> Self {
        Self {
            func: region.control.func,
            region,
            host: region.control.host,
            logic,
            spaces,
            trial,
            webs: Webs::of(region),
            bookkeeping,
            charges: Vec::new(),
            polled: None,
            nest: Nest::default(),
            integers: FxHashMap::default(),
            terms: FxHashMap::default(),
            taken: FxHashMap::default(),
            last_iterations: Vec::new(),
            context: Case::new(),
            extents: Vec::new(),
            guard: Guard::always(),
            predicate: Predicate::new(),
            predicates: FxHashMap::default(),
            items: 0,
        }
    }

    fn run(mut self, polls: Option<&Polls>) -> Result<(Nest, Option<Polled>), Refusal> {
        self.polled = polls.map(Polled::new);
        let entries: Vec<_> = self
            .region
            .blocks
            .entries(self.region.control.flow)
            .collect();
        // The fast copy is entered in one place, where only one edge's arguments have names.
        let [entry] = entries[..] else {
            return Err(Refusal::TooLarge("entries"));
        };
        self.take(entry, Guard::always());
        let (root, exit) = (self.region.root, self.region.main_exit(self.region.root)?);
        if self.region.is_sequence {
            self.lift_body(root, exit, &Guard::always())?;
        } else {
            self.lift_loop(root)?;
        }
        self.keep_results(exit)?;
        let may_leave = self.leaves_with_next_fuel(self.region.back_edge(self.region.root)?);
        if let Some(polled) = &mut self.polled {
            polled.may_leave &= may_leave;
        }
        Ok((self.nest, self.polled))
    }

    /// What is known so far, for lifting some blocks more than once.
    fn snapshot(&self) -> Result<Snapshot, Refusal> {
        let entries = self.integers.len() + self.terms.len() + self.taken.len();
        self.logic.budget.spend(12 * entries)?;
        Ok(Snapshot {
            integers: self.integers.clone(),
            terms: self.terms.clone(),
            taken: self.taken.clone(),
            loops: self.last_iterations.len(),
        })
    }

    fn restore(&mut self, known: Snapshot) {
        (self.integers, self.terms, self.taken) = (known.integers, known.terms, known.taken);
        self.last_iterations.truncate(known.loops);
        self.predicate.clear();
    }

    fn take(&mut self, edge: Edge, guard: Guard) {
        if !guard.is_never() {
            self.taken.insert((edge.inst, edge.index), guard);
            self.predicates
                .insert((edge.inst, edge.index), self.predicate.clone());
        }
    }

    /// The edges into `block` that have been lifted so far, each with its guard.
    fn ways_into(&self, block: Block) -> Vec<(Edge, Guard)> {
        let edges = self.region.control.flow.incoming(block).iter();
        let guarded =
            |&edge: &Edge| Some((edge, self.taken.get(&(edge.inst, edge.index))?.clone()));
        edges.filter_map(guarded).collect()
    }

    fn arrive(&mut self, ways: &[(Edge, Guard)]) -> Result<(), Refusal> {
        let is_fork = self.merge_predicates(ways)?;
        let guards = ways
            .iter()
            .take(if is_fork { 1 } else { ways.len() })
            .map(|way| way.1.clone());
        let union = guards.reduce(|all, guard| all.or(guard, self.logic, &self.context));
        self.guard = union.unwrap_or(Guard::NEVER);
        self.logic.budget.spend(50 * ways.len())?;
        if self.guard.0.len() > MAX_CASES {
            return Err(Refusal::TooLarge("conditions"));
        }
        Ok(())
    }

    fn argument(&self, edge: Edge, position: usize) -> Option<Value> {
        let value = edge.args(self.func).nth(position)?.as_value()?;
        Some(self.func.dfg.resolve_aliases(value))
    }

    fn push(&mut self, guard: Guard, kind: Kind) -> Result<(), Refusal> {
        self.items += 1;
        self.nest.body.push(Item { guard, kind });
        (self.items <= MAX_ITEMS)
            .then_some(())
            .ok_or(Refusal::TooLarge("statements"))
    }

    /// Adds `lp` to the body at hand.
    fn lift_loop(&mut self, lp: LoopId) -> Result<(), Refusal> {
        let (func, region) = (self.func, self.region);
        let (header, depth) = (region.control.forest.header(lp), self.extents.len());
        let (back_edge, exit) = (region.back_edge(lp)?, region.main_exit(lp)?);
        let ways = self.ways_into(header);
        self.arrive(&ways)?;
        if let Some(branch) = ways.iter().find_map(|way| self.predicate_of(way.0).first()) {
            return Err(Refusal::Condition(branch.value));
        }
        // The known integers are copied a few times, to look ahead.
        let params = func.dfg.num_block_params(header);
        (self.logic.budget).spend(300 + 150 * params + 12 * self.integers.len())?;
        let mut carried = self.find_inductions(header, &ways, back_edge);
        let period = self.find_period((lp, exit), &ways, &carried);
        carried.retain(|&position| !period.as_ref().is_some_and(|own| own.has(position)));
        let is_chunked = depth == 0 && self.polled.is_some();
        match is_chunked {
            true => self.take_up(header, &carried)?,
            false => (ways.iter())
                .try_for_each(|(edge, guard)| self.pass_arguments((*edge, guard, &[]), &carried))?,
        }

        let (last, checks) = self.last_iteration(exit)?;
        let (works_before, works_after) = self.work_around(lp, exit);
        let is_while = works_after && !works_before;
        let count = match &period {
            Some(period) => (self.logic.floor(&last, period.length)).ok_or(Refusal::Uncounted)? + 1,
            None => &last + i64::from(!is_while),
        };
        let mut own = Loop {
            header: Some(header),
            depth,
            count: count.clone(),
            has_lanes: region.vector_loops.contains(&lp),
            body: Vec::new(),
        };
        let guard = std::mem::replace(&mut self.guard, Guard::always());
        let inside = own.inside(guard.within(&self.context));
        let outside = std::mem::replace(&mut self.context, inside);
        let siblings = std::mem::take(&mut self.nest.body);
        let earlier_charges = std::mem::take(&mut self.charges);
        let extent = self.logic.interval(&last, &self.extents, false).1;
        self.extents
            .push(extent.clamp(0, super::bounds::MAX_COUNT.into()) as i64);
        let mut before_exit = 0;
        if let Some(period) = &period {
            self.lift_period(period, (lp, exit), (&last, &checks), &carried)?;
        } else {
            let rest = match works_before && works_after {
                true => Guard(vec![vec![&last - &counter(depth).into() - 1]]),
                false => Guard::always(),
            };
            self.require_all(&checks)?;
            before_exit = self.lift_iteration((lp, exit), &rest, &carried)?;
        }
        self.extents.pop();
        (self.context, self.guard) = (outside, guard.clone());
        own.body = std::mem::replace(&mut self.nest.body, siblings);
        self.push(guard.clone(), Kind::Loop(own))?;
        let charges = std::mem::replace(&mut self.charges, earlier_charges);
        let [before, after] = self.loop_charges(charges, before_exit, &last, is_while)?;
        if is_chunked {
            let params = self.hand_back(header, &last)?;
            let polled = self.polled.as_mut().expect("a nest that polls");
            polled.may_leave = !works_after && after.is_empty();
            (polled.count, polled.last, polled.params) = (count, last.clone(), params);
            polled.charges = before.into_iter().chain(after).collect();
        } else {
            for (count, body) in [(&last + 1, before), (last.clone(), after)] {
                let charge = (!body.is_empty()).then_some(Charge::Loop { depth, count, body });
                self.charges
                    .extend(charge.map(|charge| (guard.clone(), charge)));
            }
        }
        if let Some(period) = &period {
            self.end_period(period, header, &last)?;
        }
        self.last_iterations.push((lp, last));
        self.take(exit, guard);

        // Code after the loop uses the same value as the next iteration would, and the parameter's
        // web holds it.
        for position in carried {
            let param = func.dfg.block_params(header)[position];
            let next = self.argument(back_edge, position).filter(|&next| {
                let home = defining_block(func, next);
                home.is_some_and(|block| region.control.forest.contains(lp, block))
            });
            match next {
                _ if is_while => self.reread(param)?,
                Some(next) if !works_after => self.copy_from_web(next, param)?,
                _ => {}
            }
        }
        Ok(())
    }

    /// Lifts one iteration of `lp`, with the `carried` parameters of its header. Returns as
    /// [`lift_body`](Self::lift_body) does.
    fn lift_iteration(
        &mut self,
        (lp, exit): (LoopId, Edge),
        rest: &Guard,
        carried: &[usize],
    ) -> Result<usize, Refusal> {
        let (header, back_edge) = (
            self.region.control.forest.header(lp),
            self.region.back_edge(lp)?,
        );
        self.receive_arguments(header, carried)?;
        let before_exit = self.lift_body(lp, exit, rest)?;
        self.pass_arguments((back_edge, rest, &[]), carried)?;
        self.confirm_steps(header, back_edge)?;
        Ok(before_exit)
    }

    /// Whether an iteration makes statements before its main exit, and whether it has effects after.
    fn work_around(&mut self, lp: LoopId, exit: Edge) -> (bool, bool) {
        let Control {
            func, flow, forest, ..
        } = self.region.control;
        let (known, mut works) = (self.integers.clone(), [false, false]);
        for &block in self
            .region
            .blocks
            .blocks()
            .iter()
            .filter(|&&b| forest.contains(lp, b))
        {
            let is_after = block != exit.source && flow.dominates(exit.source, block);
            let has_data = (func.dfg.block_params(block).iter())
                .any(|&param| !self.bookkeeping.has_value(param));
            let joins = !is_after && block != forest.header(lp) && has_data;
            let is_work = |inst| match classify(func.dfg.insts[inst].opcode()) {
                Class::Pure => !is_after && self.is_web_data(block, func.dfg.first_result(inst)),
                _ => {
                    inst != exit.inst
                        && func.dfg.insts[inst].opcode() != Opcode::Jump
                        && !self.bookkeeping.has_inst(inst)
                }
            };

            let side = &mut works[usize::from(is_after)];
            *side = *side || joins || func.layout.block_insts(block).any(is_work);
        }
        // That looked ahead to values of which more will be known later, so its results are not
        // kept.
        self.integers = known;
        works.into()
    }

    /// Lifts the body of `lp`, and returns how many of the fuel charges come before the exit.
    fn lift_body(&mut self, lp: LoopId, exit: Edge, rest: &Guard) -> Result<usize, Refusal> {
        let (region, mut before_exit, mut done) = (self.region, 0, FxHashSet::default());
        for &block in region.blocks.blocks() {
            if done.contains(&block) {
                continue;
            }
            let is_join = region.control.forest.innermost(block) == Some(lp)
                && region.headed_by(block).is_none()
                && !region.vector_loops.is_empty();
            if is_join && let Some(tail) = self.lift_remainder((lp, exit), block)? {
                done.extend(tail);
                continue;
            }
            self.lift_block((lp, exit), block, rest)?;
            if block == exit.source {
                before_exit = self.charges.len();
            }
        }
        Ok(before_exit)
    }

    /// Lifts `block` if it is in the body of `lp`, or the loop there that it heads.
    fn lift_block(
        &mut self,
        (lp, exit): (LoopId, Edge),
        block: Block,
        rest: &Guard,
    ) -> Result<(), Refusal> {
        let (headed, forest) = (self.region.headed_by(block), self.region.control.forest);
        let is_child = headed.is_some_and(|inner| forest.parent(inner) == Some(lp));
        if !is_child && forest.innermost(block) != Some(lp) {
            return Ok(());
        }
        let ways = self.ways_into(block);
        match headed {
            _ if ways.is_empty() => return Ok(()),
            Some(inner) if is_child => return self.lift_loop(inner),
            Some(_) => {}
            None => self.join(block, &ways)?,
        }
        self.lift_insts((lp, exit), block, rest)
    }

    /// What follows the `exit` of `lp` runs where `rest` holds.
    fn lift_insts(
        &mut self,
        (lp, exit): (LoopId, Edge),
        block: Block,
        rest: &Guard,
    ) -> Result<(), Refusal> {
        for inst in self.func.layout.block_insts(block) {
            self.logic.budget.spend(30)?;
            if self.lift_bookkeeping(block, inst)? {
                continue;
            } else if let Some(bulk) = self.region.control.bulk(inst) {
                self.lift_bulk(block, inst, bulk)?;
            } else if inst == exit.inst {
                let stay = Edge {
                    index: 1 - exit.index,
                    ..exit
                };
                self.follow(lp, stay, rest.clone())?;
            } else if classify(self.func.dfg.insts[inst].opcode()) == Class::Control {
                self.lift_control(lp, block, inst)?;
            } else {
                self.lift_data(block, inst)?;
            }
        }
        Ok(())
    }

    fn is_barred(&self, lp: LoopId, edge: Edge) -> bool {
        let target = edge.target(self.func);
        self.region.bars(target) || !self.region.control.forest.contains(lp, target)
    }

    fn follow(&mut self, lp: LoopId, edge: Edge, guard: Guard) -> Result<(), Refusal> {
        if self.is_barred(lp, edge) && !guard.is_never() {
            return Err(Refusal::NeverSafe);
        }
        self.take(edge, guard);
        Ok(())
    }

    fn join(&mut self, block: Block, ways: &[(Edge, Guard)]) -> Result<(), Refusal> {
        self.arrive(ways)?;
        let mut data = Vec::new();
        for (position, &param) in self.func.dfg.block_params(block).iter().enumerate() {
            let merged = self.merge_integers(block, position, ways);
            data.extend(
                (merged.is_none() && !self.bookkeeping.has_value(param)).then_some(position),
            );
            self.integers.insert(param, merged);
        }
        for (index, (edge, guard)) in ways.iter().enumerate() {
            // Where data chooses between the edges, the first one's arguments are assigned
            // unconditionally, and the others overwrite them.
            let own = if index == 0 {
                Vec::new()
            } else {
                self.predicate_of(*edge)[self.predicate.len()..].to_vec()
            };
            self.pass_arguments((*edge, guard, &own), &data)?;
        }
        self.receive_arguments(block, &data)
    }

    fn new_scalar(&mut self, ty: cranelift_codegen::ir::Type) -> Scalar {
        self.nest.scalars.push(ty);
        Scalar(self.nest.scalars.len() - 1)
    }
}
