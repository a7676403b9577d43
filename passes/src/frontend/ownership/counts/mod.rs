//! How many counts of each reference the function holds at each point.
//!
//! All paths to a block must agree. Only paths that never return may hold more than others.

mod walk;

use super::form::{Action, Form, LiftRefusal, Origin, Passed, Ref, Web, WebData};
use super::{ViolationKind, filled};
use crate::budget::{Budget, Exhausted};
use crate::ir::flow::Edge;
use cranelift_codegen::entity::packed_option::PackedOption;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst};
use smallvec::SmallVec;

/// A count for each of some references, sorted by reference. All others have zero.
#[derive(Default, PartialEq, Eq)]
pub(crate) struct Held(SmallVec<[(Ref, i32); 6]>);

impl Clone for Held {
    /// This is several times quicker than the derived `clone`, which goes item by item.
    fn clone(&self) -> Self {
        Self(SmallVec::from_slice(&self.0))
    }
}

impl Held {
    pub fn get(&self, reference: Ref) -> i32 {
        let found = self.0.binary_search_by_key(&reference, |entry| entry.0);
        found.map_or(0, |index| self.0[index].1)
    }

    pub fn add(&mut self, reference: Ref, change: i32) {
        if change == 0 {
            return;
        }
        match self.0.binary_search_by_key(&reference, |entry| entry.0) {
            Ok(index) if self.0[index].1 == -change => drop(self.0.remove(index)),
            Ok(index) => self.0[index].1 += change,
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
    Refusal(LiftRefusal),
}

#[derive(Default)]
pub(crate) struct Counts {
    /// What is held on entry to each block, besides its parameters.
    pub entry: SecondaryMap<Block, Held>,
    /// The counts that come with each block parameter.
    pub brought: SecondaryMap<Ref, i32>,
    /// The fault of each web. A web with a fault is not counted, and stays as it is.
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
        let mut counts = Self {
            entry: filled(func.dfg.num_blocks()),
            brought: filled(form.refs.len()),
            faults: filled(form.webs.len()),
            previous: filled(func.dfg.num_blocks()),
            ..Self::default()
        };
        let exits = counts.find_exits(func, form);
        for (web, data) in form.webs.iter() {
            // Markers promise that other callees only borrow.
            let binds = |&(.., why): &(Ref, Inst, LiftRefusal)| {
                !data.stated || why != LiftRefusal::UnknownCallee
            };
            let refusal = data.refusal.filter(binds);
            counts.faults[web] = refusal.map(|(reference, inst, why)| Fault {
                cause: Cause::Refusal(why),
                reference,
                inst,
                target: None,
            });
        }
        // A web is tried with stores that consume, then with stores that do not, and then left out.
        let mut first = SecondaryMap::<Web, Option<Fault>>::new();
        let mut scope = Scope::Joined;
        loop {
            let demand = counts.infer_params(func, form, &exits, scope, budget)?;
            let faults = walk::faults(func, form, &mut counts, demand, budget)?;
            if faults.is_empty() {
                return Ok(counts);
            } else if std::mem::replace(&mut scope, Scope::All) == Scope::Joined {
                continue;
            }
            let mut seen = EntitySet::new();
            for fault in faults {
                let web = form.refs[fault.reference].web;
                if seen.insert(web) {
                    // A web that may be right in the second way is not broken.
                    let fault = match fault.cause {
                        Cause::Refusal(_) if counts.lent.contains(web) => fault,
                        _ => *first[web].get_or_insert(fault),
                    };
                    if !(form.webs[web].handed && counts.lent.insert(web)) {
                        counts.faults[web] = Some(counts.excuse(func, form, fault));
                    }
                }
            }
        }
    }

    /// Turns a fault on a path that never returns into a reason to decline. Such paths may leak, so
    /// the counts of their parameters are guesses.
    fn excuse(&self, func: &Function, form: &Form, mut fault: Fault) -> Fault {
        let block = fault.target.or(func.layout.inst_block(fault.inst));
        if form.web(fault.reference).joined && block.is_some_and(|b| !self.returning.contains(b)) {
            fault.cause = Cause::Refusal(LiftRefusal::UnknownOwner);
        }
        fault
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
        let (mut order, mut seen) = (Vec::with_capacity(postorder.len()), EntitySet::new());
        let mut search = |seeds: &mut dyn Iterator<Item = Block>, order: &mut Vec<_>| {
            let mut next = order.len();
            let seeds = seeds.filter(|&block| seen.insert(block));
            order.extend(seeds.map(|block| (block, None)));
            while let Some(&(block, _)) = order.get(next) {
                next += 1;
                let edges = form.flow.incoming(block).iter();
                let new = edges.filter(|edge| seen.insert(edge.source));
                order.extend(new.map(|&edge| (edge.source, Some(edge))));
            }
        };
        let blocks = || postorder.iter().copied();
        search(&mut blocks().filter(|&b| returns(b)), &mut order);
        self.returning.extend(order.iter().map(|entry| entry.0));
        if order.len() < postorder.len() {
            search(&mut blocks().filter(|&b| traps(b)), &mut order);
            for block in blocks() {
                search(&mut std::iter::once(block), &mut order);
            }
        }
        order
    }

    /// Works back from the ends to what each block must be given, and so what its parameters bring.
    fn infer_params(
        &mut self,
        func: &Function,
        form: &Form,
        exits: &[(Block, Option<Edge>)],
        scope: Scope,
        budget: &Budget,
    ) -> Result<SecondaryMap<Block, Held>, Exhausted> {
        let matters = |web: &WebData| web.joined || scope == Scope::All;
        let mut demand = SecondaryMap::<Block, Held>::new();
        for param in func
            .layout
            .entry_block()
            .into_iter()
            .flat_map(|b| form.params(func, b))
        {
            let is_owned = form.refs[param].origin == Origin::Owned;
            self.brought[param] = i32::from(is_owned && self.is_counted(form, param));
        }
        if !form.webs.values().any(matters) {
            return Ok(demand);
        }
        demand.resize(func.dfg.num_blocks());
        for &(block, exit) in exits {
            let mut owed = exit.map_or_else(Held::default, |e| demand[e.target(func)].clone());
            budget.spend(owed.len() + form.ref_insts(block).len())?;
            // An endless loop has no end to go by: its iteration is taken to keep what it counts.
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
            for ref_inst in form.ref_insts(block).iter().rev() {
                let events = ref_inst.events.iter().rev();
                for &(reference, action) in events.filter(|event| matters(form.web(event.0))) {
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
                if form.refs[param].origin == Origin::Param {
                    self.brought[param] = count * i32::from(self.is_counted(form, param));
                }
            }
            demand[block] = owed;
        }
        Ok(demand)
    }
}

/// The webs whose demand is worked out.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Scope {
    /// Those with block parameters, which is enough to count.
    Joined,
    /// All, as it takes to put the blame for a fault in the right place.
    All,
}
