//! How many counts of each reference the function holds at each point.
//!
//! All paths to a block must agree. Only paths that never return may hold more than others.

use super::form::{Action, Fence, Form, Obstacle, Origin, Passed, Ref, Web};
use super::{Budget, Exhausted, ViolationKind};
use crate::flow::Edge;
use cranelift_codegen::entity::packed_option::PackedOption;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst};
use smallvec::SmallVec;
use std::collections::VecDeque;

/// A number for some references, in their order. All others have zero.
#[derive(Clone, Default, PartialEq, Eq)]
pub(crate) struct Held(SmallVec<[(Ref, i32); 6]>);

impl Held {
    pub fn get(&self, reference: Ref) -> i32 {
        let found = self.0.binary_search_by_key(&reference, |entry| entry.0);
        found.map_or(0, |index| self.0[index].1)
    }

    pub fn add(&mut self, reference: Ref, change: i32) {
        match self.0.binary_search_by_key(&reference, |entry| entry.0) {
            Ok(index) if self.0[index].1 == -change => drop(self.0.remove(index)),
            Ok(index) => self.0[index].1 += change,
            Err(_) if change == 0 => {}
            Err(index) => self.0.insert(index, (reference, change)),
        }
    }

    pub fn remove(&mut self, reference: Ref) -> i32 {
        let count = self.get(reference);
        self.add(reference, -count);
        count
    }

    pub fn iter(&self) -> impl Iterator<Item = (Ref, i32)> {
        self.0.iter().copied()
    }

    pub fn len(&self) -> usize {
        self.0.len()
    }
}

/// The first thing that is wrong with a web.
#[derive(Clone, Copy)]
pub(crate) struct Fault {
    pub cause: Cause,
    pub reference: Ref,
    pub inst: Inst,
    /// Where `inst` branches to, if the fault is on that edge.
    pub target: Option<Block>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Cause {
    /// The function breaks the rules.
    Violation(ViolationKind),
    /// It may be right, but the form cannot say so.
    Obstacle(Obstacle),
}

#[derive(Default)]
pub(crate) struct Counts {
    /// What is held on entry to each block, besides its parameters.
    pub entry: SecondaryMap<Block, Held>,
    /// The counts that come with each block parameter.
    pub brought: SecondaryMap<Ref, i32>,
    /// A web with a fault is not counted, and stays as it is.
    pub faults: SecondaryMap<Web, Option<Fault>>,
    /// The webs whose stores and returns give no count away.
    pub lent: EntitySet<Web>,
    /// The blocks from which the function can return.
    pub returning: EntitySet<Block>,
    /// For each block, the one before it on the path by which it was counted.
    pub previous: SecondaryMap<Block, PackedOption<Block>>,
}

impl Counts {
    pub fn of(func: &Function, form: &Form, budget: &Budget) -> Result<Self, Exhausted> {
        let mut counts = Self::default();
        let exits = counts.find_exits(func, form);
        for (web, data) in form.webs.iter() {
            // Markers promise that other callees only borrow.
            let binds =
                |&(.., why): &(Ref, Inst, Obstacle)| !data.stated || why != Obstacle::UnknownCallee;
            let obstacle = data.obstacle.filter(binds);
            counts.faults[web] = obstacle.map(|(reference, inst, why)| Fault {
                cause: Cause::Obstacle(why),
                reference,
                inst,
                target: None,
            });
        }
        // A web is tried with stores that consume, then with stores that do not, and then left out.
        let mut first = SecondaryMap::<Web, Option<Fault>>::new();
        loop {
            let demand = counts.infer_params(func, form, &exits, budget)?;
            let mut walk = Walk {
                func,
                form,
                dead_ends: counts.survey_dead_ends(form),
                counts: &mut counts,
                demand,
                faults: Vec::new(),
            };
            walk.run(budget)?;
            let (faults, mut seen) = (walk.faults, EntitySet::new());
            if faults.is_empty() {
                return Ok(counts);
            }
            for fault in faults {
                let web = form.refs[fault.reference].web;
                if seen.insert(web) {
                    let fault = *first[web].get_or_insert(fault);
                    if !(form.webs[web].handed && counts.lent.insert(web)) {
                        counts.faults[web] = Some(counts.excuse(func, form, fault));
                    }
                }
            }
        }
    }

    /// Where paths may leak, what a parameter brings is a guess, so a fault may be the guess's.
    fn excuse(&self, func: &Function, form: &Form, mut fault: Fault) -> Fault {
        let block = fault.target.or(func.layout.inst_block(fault.inst));
        if form.web(fault.reference).joined && block.is_some_and(|b| !self.returning.contains(b)) {
            fault.cause = Cause::Obstacle(Obstacle::UnknownOwner);
        }
        fault
    }

    fn survey_dead_ends(&self, form: &Form) -> DeadEnds {
        let blocks = form.flow.domtree.cfg_rpo();
        let mut found = DeadEnds::Quiet;
        for &block in blocks.filter(|&&block| !self.returning.contains(block)) {
            for step in form.steps(block) {
                let is_uncounted = |&(reference, action): &(Ref, Action)| {
                    matches!(action, Action::Destroy | Action::Consume)
                        && !self.is_counted(form, reference)
                };
                if step.events.iter().any(is_uncounted) {
                    return DeadEnds::Consuming;
                } else if step.may_free || step.fence > Fence::None || !step.events.is_empty() {
                    found = DeadEnds::Busy;
                }
            }
        }
        found
    }

    pub fn is_counted(&self, form: &Form, reference: Ref) -> bool {
        self.faults[form.refs[reference].web].is_none()
    }

    /// What `action` does to the count of `reference`.
    pub fn change(&self, form: &Form, reference: Ref, action: Action) -> i32 {
        match action {
            _ if !self.is_counted(form, reference) => 0,
            Action::Copy | Action::Define => 1,
            Action::Destroy | Action::Consume => -1,
            Action::Hand if !self.lent.contains(form.refs[reference].web) => -1,
            Action::Hand | Action::Mention | Action::Use | Action::Debug => 0,
        }
    }

    /// What is held at the top of `block`.
    pub fn at_top(&self, func: &Function, form: &Form, block: Block) -> Held {
        let mut held = self.entry[block].clone();
        for param in form.params(func, block) {
            held.add(param, self.brought[param]);
        }
        held
    }

    /// Each block with its first edge on a short way to an end, those nearest to an end first.
    fn find_exits(&mut self, func: &Function, form: &Form) -> Vec<(Block, Option<Edge>)> {
        let postorder = form.flow.domtree.cfg_postorder();
        let returns = |block: Block| {
            let last = func.layout.last_inst(block);
            last.is_some_and(|inst| func.dfg.insts[inst].opcode().is_return())
        };
        let traps = |block| Edge::leaving(func, block).next().is_none();
        let (mut order, mut seen) = (Vec::new(), EntitySet::new());
        let mut search = |seeds: &mut dyn Iterator<Item = Block>, order: &mut Vec<_>| {
            let seeds = seeds.filter(|&block| seen.insert(block));
            let mut queue: VecDeque<_> = seeds.map(|block| (block, None)).collect();
            while let Some((block, exit)) = queue.pop_front() {
                order.push((block, exit));
                let edges = form.flow.incoming(block).iter();
                let new = edges.filter(|edge| seen.insert(edge.source));
                queue.extend(new.map(|&edge| (edge.source, Some(edge))));
            }
        };
        let blocks = || postorder.iter().copied();
        search(&mut blocks().filter(|&b| returns(b)), &mut order);
        self.returning.extend(order.iter().map(|entry| entry.0));
        search(&mut blocks().filter(|&b| traps(b)), &mut order);
        for block in blocks() {
            search(&mut std::iter::once(block), &mut order);
        }
        order
    }

    /// Works back from the ends to what each block must be given, and so what its parameters bring.
    fn infer_params(
        &mut self,
        func: &Function,
        form: &Form,
        exits: &[(Block, Option<Edge>)],
        budget: &Budget,
    ) -> Result<SecondaryMap<Block, Held>, Exhausted> {
        let mut demand = SecondaryMap::<Block, Held>::new();
        for &(block, exit) in exits {
            let mut owed = exit.map_or_else(Held::default, |e| demand[e.target(func)].clone());
            budget.spend(owed.len() + form.steps(block).len())?;
            // An endless loop has no end to go by: its round is taken to keep what it counts.
            let leaving = Edge::leaving(func, block).next();
            for (param, passed) in exit
                .or(leaving)
                .into_iter()
                .flat_map(|e| form.passed(func, e))
            {
                if let Passed::Ref(arg) = passed {
                    let kept = i32::from(self.is_counted(form, param) && !form.web(param).scoped);
                    owed.add(arg, exit.map_or(kept, |_| self.brought[param]));
                }
            }
            for step in form.steps(block).iter().rev() {
                for &(reference, action) in step.events.iter().rev() {
                    let change = self.change(form, reference, action);
                    if action == Action::Define {
                        owed.remove(reference);
                    } else {
                        owed.add(reference, (-change).max(-owed.get(reference)));
                    }
                }
            }
            for param in form.params(func, block) {
                let count = owed.remove(param);
                self.brought[param] = match form.refs[param].origin {
                    _ if !self.is_counted(form, param) => 0,
                    Origin::Param => count,
                    origin => i32::from(origin == Origin::Owned),
                };
            }
            demand[block] = owed;
        }
        Ok(demand)
    }
}

/// What the paths that never return do.
#[derive(Clone, Copy)]
enum DeadEnds {
    Quiet,
    /// They touch memory or make calls.
    Busy,
    /// They consume references that are not counted, which may be other names for any object.
    Consuming,
}

/// One pass forward over the function.
struct Walk<'a> {
    func: &'a Function,
    form: &'a Form,
    counts: &'a mut Counts,
    dead_ends: DeadEnds,
    demand: SecondaryMap<Block, Held>,
    faults: Vec<Fault>,
}

impl Walk<'_> {
    fn run(&mut self, budget: &Budget) -> Result<(), Exhausted> {
        let (func, form) = (self.func, self.form);
        let mut at_end = SecondaryMap::<Block, Held>::new();
        let is_forward =
            |edge: &Edge| form.flow.rank(edge.source) < form.flow.rank(edge.target(func));
        for &block in form.flow.domtree.cfg_rpo() {
            let mut first: Option<(Edge, Held)> = None;
            for &edge in form.flow.incoming(block).iter().filter(|e| is_forward(e)) {
                let held = self.cross(edge, &at_end[edge.source]);
                budget.spend(held.len())?;
                match &mut first {
                    None => first = Some((edge, held)),
                    Some((_, least)) if !self.counts.returning.contains(block) => {
                        for (reference, count) in least.clone().iter() {
                            least.add(reference, (held.get(reference) - count).min(0));
                        }
                    }
                    Some((other, known)) => self.compare((*other, known), (edge, &held)),
                }
            }
            self.counts.previous[block] = first.as_ref().map(|(edge, _)| edge.source).into();
            self.counts.entry[block] = first.map(|(_, held)| held).unwrap_or_default();
            at_end[block] = self.through(block);
            for edge in Edge::leaving(func, block).filter(|edge| !is_forward(edge)) {
                let held = self.cross(edge, &at_end[block]);
                budget.spend(held.len())?;
                let known = self.counts.entry[edge.target(func)].clone();
                self.compare((edge, &known), (edge, &held));
            }
        }
        Ok(())
    }

    fn through(&mut self, block: Block) -> Held {
        let (func, form) = (self.func, self.form);
        let mut held = self.counts.at_top(func, form, block);
        for step in form.steps(block) {
            for &(reference, action) in &step.events {
                let web = form.web(reference);
                let origin = form.refs[reference].origin;
                // In plain code a count may have gone to another name, which keeps the object.
                let is_strict = web.stated || !(web.joined || web.handed);
                let must_hold = match origin {
                    Origin::Owned | Origin::Scope(_) => is_strict,
                    Origin::Param => web.stated && self.counts.brought[reference] > 0,
                    _ => false,
                };
                if matches!(action, Action::Use | Action::Copy)
                    && must_hold
                    && held.get(reference) == 0
                    && self.counts.is_counted(form, reference)
                {
                    self.report(ViolationKind::UseAfterEnd, reference, step.inst, None);
                }
            }
            for &(reference, action) in &step.events {
                let change = self.counts.change(form, reference, action);
                self.apply(&mut held, reference, change, step.inst, None);
            }
            let opcode = func.dfg.insts[step.inst].opcode();
            if opcode.is_terminator() && !self.counts.returning.contains(block) {
                self.doubt(&held, step.inst, None);
            } else if opcode.is_return() {
                for (reference, _) in held.iter() {
                    self.report(ViolationKind::Leak, reference, step.inst, None);
                }
            }
        }
        held
    }

    /// What is left of `held` once `edge` has given the parameters their counts.
    fn cross(&mut self, edge: Edge, held: &Held) -> Held {
        let (mut held, target) = (held.clone(), Some(edge.target(self.func)));
        for (param, passed) in self.form.passed(self.func, edge) {
            let count = self.counts.brought[param];
            match passed {
                Passed::Ref(arg) => self.apply(&mut held, arg, -count, edge.inst, target),
                Passed::Null if count <= 1 => {}
                Passed::Result if self.form.owned_results.contains(edge.inst) => {
                    let returns = self.counts.returning.contains(edge.target(self.func));
                    if count > 1 {
                        self.report(ViolationKind::ConsumedTwice, param, edge.inst, target);
                    } else if count == 0 && returns && self.counts.is_counted(self.form, param) {
                        self.report(ViolationKind::Leak, param, edge.inst, target);
                    }
                }
                _ if count == 0 => {}
                _ => self.faults.push(Fault {
                    cause: Cause::Obstacle(Obstacle::UnknownOwner),
                    reference: param,
                    inst: edge.inst,
                    target,
                }),
            }
        }
        if !self.counts.returning.contains(edge.target(self.func)) {
            self.doubt(&held, edge.inst, target);
        }
        held
    }

    /// Where no balance is struck, a count that seems to leak may have been given away unseen.
    fn doubt(&mut self, held: &Held, inst: Inst, target: Option<Block>) {
        for (reference, _) in held.iter() {
            let web = self.form.refs[reference].web;
            let is_doubtful = match self.dead_ends {
                DeadEnds::Quiet => false,
                DeadEnds::Busy => self.form.webs[web].derived || self.counts.lent.contains(web),
                DeadEnds::Consuming => true,
            };
            self.faults.extend(is_doubtful.then_some(Fault {
                cause: Cause::Obstacle(Obstacle::UnknownOwner),
                reference,
                inst,
                target,
            }));
        }
    }

    fn apply(&mut self, held: &mut Held, of: Ref, change: i32, inst: Inst, target: Option<Block>) {
        if held.get(of) + change >= 0 {
            return held.add(of, change);
        }
        held.remove(of);
        self.overdrawn(of, inst, target);
    }

    fn overdrawn(&mut self, reference: Ref, inst: Inst, target: Option<Block>) {
        let cause = match self.form.refs[reference].origin {
            Origin::Foreign => Cause::Obstacle(Obstacle::UnknownOwner),
            Origin::Borrowed | Origin::Field(_) => Cause::Violation(ViolationKind::NotOwned),
            _ => Cause::Violation(ViolationKind::ConsumedTwice),
        };
        self.faults.push(Fault {
            cause,
            reference,
            inst,
            target,
        });
    }

    /// Blames whichever of two edges into one block does not bring what the block goes on to need.
    fn compare(&mut self, a: (Edge, &Held), b: (Edge, &Held)) {
        if a.1 == b.1 {
            return;
        }
        let block = a.0.target(self.func);
        for (reference, _) in a.1.iter().chain(b.1.iter()) {
            let (in_a, in_b) = (a.1.get(reference), b.1.get(reference));
            let (short, long) = if in_a < in_b { (a.0, b.0) } else { (b.0, a.0) };
            if in_a == in_b || (in_a < in_b && !self.counts.returning.contains(block)) {
                continue;
            }
            if self.demand[block].get(reference) > in_a.min(in_b) && (a.0 != b.0 || in_b < in_a) {
                self.overdrawn(reference, short.inst, Some(block));
            } else {
                self.report(ViolationKind::Leak, reference, long.inst, Some(block));
            }
        }
    }

    fn report(&mut self, kind: ViolationKind, reference: Ref, inst: Inst, target: Option<Block>) {
        self.faults.push(Fault {
            cause: Cause::Violation(kind),
            reference,
            inst,
            target,
        });
    }
}
