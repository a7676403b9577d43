//! Places copies and destroys afresh, from the liveness of each reference's needs.
//!
//! A consumer gets a copy if the reference is needed afterwards, and the original if not. A destroy
//! goes wherever the reference stops being live without being consumed: after an instruction, on
//! an edge, or at the top of the block whose parameter it is.

use crate::budget::{Budget, Exhausted};
use crate::frontend::ownership::counts::Held;
use crate::frontend::ownership::filled;
use crate::frontend::ownership::form::{Action, Form, Ref};
use crate::frontend::ownership::needs::{Need, Needs, Site};
use crate::ir::flow::Edge;
use crate::pass::{PassContext, RemarkKind};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// The count operations at one place. The copies come first, as a destroy may end their lender.
#[derive(Default)]
struct Operations {
    copies: SmallVec<[Ref; 2]>,
    destroys: SmallVec<[Ref; 2]>,
}

impl Operations {
    fn is_empty(&self) -> bool {
        self.copies.is_empty() && self.destroys.is_empty()
    }
}

enum Place {
    Top(Block),
    After(Inst),
    On(Edge),
}

#[derive(Default)]
pub(super) struct Plan {
    added: Vec<(Place, Operations)>,
    removed: Vec<(Inst, Action)>,
    /// Each copy that there will be, with the instruction that it is for.
    pub copies: Vec<(Ref, Inst)>,
}

pub(super) fn plan(
    func: &Function,
    form: &Form,
    needs: &Needs,
    pairs: Vec<[Inst; 2]>,
    budget: &Budget,
) -> Result<Plan, Exhausted> {
    let mut planner = Planner {
        func,
        form,
        needs,
        live_in: liveness(func, form, needs, budget)?,
        gaps: needs.sites.iter().map(|_| Operations::default()).collect(),
        order: filled(form.refs.len()),
        plan: Plan::default(),
    };
    for (index, written) in needs.sites.iter().flat_map(|s| &s.before).enumerate() {
        planner.order[written.reference] = index;
    }
    for [retain, release] in pairs {
        let pair = [(retain, Action::Copy), (release, Action::Destroy)];
        planner.plan.removed.extend(pair);
    }
    let blocks = || form.flow.domtree.cfg_rpo().copied();
    blocks().for_each(|block| planner.place(block));
    blocks().for_each(|block| planner.compare(block));
    Ok(planner.plan)
}

/// The references that are live into each block, apart from its parameters.
fn liveness(
    func: &Function,
    form: &Form,
    needs: &Needs,
    budget: &Budget,
) -> Result<SecondaryMap<Block, Held>, Exhausted> {
    let flow = &form.flow;
    let (mut born, mut pending) = (FxHashSet::default(), Vec::new());
    for &block in flow.domtree.cfg_rpo() {
        born.extend(needs.blocks[block].params.iter().map(|&r| (block, r)));
        let on_edges = needs.blocks[block].edges.iter().map(|edge| &edge.1);
        let lists = needs.sites(block).iter().map(|site| &site.needs);
        for &(reference, need) in lists.chain(on_edges).flatten() {
            match need {
                Need::Born => drop(born.insert((block, reference))),
                Need::Alive | Need::Take if !born.contains(&(block, reference)) => {
                    pending.push((block, reference));
                }
                _ => {}
            }
        }
    }
    let mut live_in = filled::<Block, Held>(func.dfg.num_blocks());
    while let Some((block, reference)) = pending.pop() {
        budget.spend(1)?;
        if live_in[block].get(reference) == 0 {
            live_in[block].add(reference, 1);
            let before = flow.incoming(block).iter().map(|e| (e.source, reference));
            pending.extend(before.filter(|key| !born.contains(key)));
        }
    }
    Ok(live_in)
}

struct Planner<'a> {
    func: &'a Function,
    form: &'a Form,
    needs: &'a Needs,
    live_in: SecondaryMap<Block, Held>,
    /// What belongs before each site.
    gaps: Vec<Operations>,
    /// The position of each reference's destroy in the input. Destroys that meet keep that order.
    order: SecondaryMap<Ref, usize>,
    plan: Plan,
}

/// Appends item by item: nearly all lists are empty or have one item, for which `extend` is slow.
fn append(list: &mut SmallVec<[Ref; 2]>, more: &[Ref]) {
    more.iter().for_each(|&reference| list.push(reference));
}

fn insert(set: &mut Held, reference: Ref) -> bool {
    let is_new = set.get(reference) == 0;
    set.add(reference, i32::from(is_new));
    is_new
}

/// Works back across an instruction or an edge, and returns the copies before it and the destroys
/// after it. `live` changes from what is live after it to what is live before.
fn cross(needs: &[(Ref, Need)], live: &mut Held) -> Operations {
    let mut operations = Operations::default();
    if needs.is_empty() {
        return operations;
    }
    for phase in [Need::Born, Need::Alive, Need::Take, Need::TakeBorrowed] {
        for &(reference, _) in needs.iter().filter(|need| need.1 == phase) {
            match phase {
                Need::Born if live.remove(reference) == 0 => operations.destroys.push(reference),
                Need::Alive if insert(live, reference) => operations.destroys.push(reference),
                Need::Take if !insert(live, reference) => operations.copies.push(reference),
                Need::TakeBorrowed => operations.copies.push(reference),
                _ => {}
            }
        }
    }
    operations
}

impl Planner<'_> {
    fn place(&mut self, block: Block) {
        let (func, needs) = (self.func, self.needs);
        let range = needs.blocks[block].sites.clone();
        let (last, terminator) = (range.end - 1, &needs.sites[range.end - 1]);

        // Every edge starts with all that any of them needs, and destroys what it has no use for.
        let (mut live, mut edges) = (Held::default(), SmallVec::<[_; 2]>::new());
        for (edge, list) in &needs.blocks[block].edges {
            let mut wanted = self.live_in[edge.target(func)].clone();
            let operations = cross(list, &mut wanted);
            for (reference, _) in wanted.iter() {
                insert(&mut live, reference);
            }
            edges.push((*edge, wanted, operations));
        }
        let mut offered = live.clone();
        let at_end = self.cross_site(terminator, &mut live);
        for &reference in &at_end.destroys {
            insert(&mut offered, reference);
        }
        append(&mut self.gaps[last].copies, &at_end.copies);
        for (edge, wanted, mut operations) in edges {
            let spare = offered.iter().filter(|&(r, _)| wanted.get(r) == 0);
            operations.destroys.extend(spare.map(|entry| entry.0));
            self.place_on(edge, operations);
        }

        for index in (range.start..last).rev() {
            let operations = self.cross_site(&needs.sites[index], &mut live);
            append(&mut self.gaps[index].copies, &operations.copies);
            append(&mut self.gaps[index + 1].destroys, &operations.destroys);
        }
        let params = needs.blocks[block].params.iter().copied();
        let unused = params.filter(|&param| live.get(param) == 0);
        self.gaps[range.start].destroys.extend(unused);
    }

    fn cross_site(&mut self, site: &Site, live: &mut Held) -> Operations {
        let operations = cross(&site.needs, live);
        let is_dead = |&(reference, need): &_| need == Need::Peek && live.get(reference) == 0;
        if site.needs.iter().any(is_dead) {
            self.plan.removed.push((site.inst, Action::Debug));
        }
        operations
    }

    fn place_on(&mut self, edge: Edge, mut operations: Operations) {
        let (needs, target) = (self.needs, edge.target(self.func));
        let gap = if self.func.dfg.insts[edge.inst].opcode() == Opcode::Jump {
            needs.blocks[edge.source].sites.end - 1
        } else if self.form.flow.incoming(target).len() == 1 {
            needs.blocks[target].sites.start
        } else {
            if !operations.is_empty() {
                operations.destroys.sort_by_key(|&r| self.order[r]);
                let copies = operations.copies.iter().map(|&r| (r, edge.inst));
                self.plan.copies.extend(copies);
                self.plan.added.push((Place::On(edge), operations));
            }
            return;
        };
        append(&mut self.gaps[gap].copies, &operations.copies);
        append(&mut self.gaps[gap].destroys, &operations.destroys);
    }

    /// Plans to replace what was written in each gap of `block`, unless it is right already.
    fn compare(&mut self, block: Block) {
        let needs = self.needs;
        let mut place = Place::Top(block);
        for index in needs.blocks[block].sites.clone() {
            let site = &needs.sites[index];
            let here = std::mem::replace(&mut place, Place::After(site.inst));
            if self.gaps[index].is_empty() {
                let old = site.before.iter().map(|w| (w.inst, w.action));
                self.plan.removed.extend(old);
                continue;
            }
            let mut wanted = std::mem::take(&mut self.gaps[index]);
            let copies = wanted.copies.iter().map(|&r| (r, site.inst));
            self.plan.copies.extend(copies);
            wanted.copies.sort();
            wanted.destroys.sort();
            let written = |action| {
                let matching = site.before.iter().filter(|w| w.action == action);
                let mut list: SmallVec<[_; 2]> = matching.map(|w| w.reference).collect();
                list.sort();
                list
            };
            let mut late = site.before.iter().skip_while(|w| w.action == Action::Copy);
            if written(Action::Copy) != wanted.copies
                || written(Action::Destroy) != wanted.destroys
                || late.any(|w| w.action == Action::Copy && needs.borrowed.contains(w.reference))
            {
                let old = site.before.iter().map(|w| (w.inst, w.action));
                self.plan.removed.extend(old);
                wanted.destroys.sort_by_key(|&r| self.order[r]);
                self.plan.added.push((here, wanted));
            }
        }
    }
}

impl Plan {
    pub fn is_empty(&self) -> bool {
        self.added.is_empty() && self.removed.is_empty()
    }

    /// Whether it leaves the control flow as it is.
    pub fn keeps_flow(&self) -> bool {
        !self
            .added
            .iter()
            .any(|(place, _)| matches!(place, Place::On(_)))
    }

    pub fn apply(self, func: &mut Function, form: &Form, cx: &mut PassContext) {
        let removed = |action| self.removed.iter().filter(|r| r.1 == action).count();
        let (mut copies, mut destroys) = (removed(Action::Copy), removed(Action::Destroy));
        cx.count("debug uses removed", removed(Action::Debug));
        for (place, operations) in &self.added {
            let inst = match *place {
                Place::Top(block) => func.layout.first_inst(block),
                Place::After(inst) => func.layout.next_inst(inst),
                Place::On(edge) => Some(edge.split(func).inst),
            };
            let mut pos = FuncCursor::new(func).at_inst(inst.expect("a terminator follows"));
            let retains = operations.copies.iter().map(|&r| (r, &form.web(r).retain));
            let releases = operations
                .destroys
                .iter()
                .map(|&r| (r, &form.web(r).release));
            for (reference, template) in retains.chain(releases) {
                // A count is only ever added or dropped on a path on which one was before.
                let template = template.as_ref().expect("the web has such a call");
                template.emit(&mut pos, &form.names, form.refs[reference].value);
            }
            copies = copies.saturating_sub(operations.copies.len());
            destroys = destroys.saturating_sub(operations.destroys.len());
        }
        for (inst, _) in self.removed {
            func.layout.remove_inst(inst);
        }
        cx.count("copies removed", copies);
        cx.count("destroys removed", destroys);
        let message = std::fmt::from_fn(move |f| {
            write!(
                f,
                "lifetimes are canonical; copies removed: {copies}, destroys: {destroys}"
            )
        });
        cx.remark(RemarkKind::Applied, func, None, message);
    }
}
