//! One forward pass over the function, which checks that the counts of each reference balance.

use super::{Cause, Counts, Fault, Held};
use crate::budget::{Budget, Exhausted};
use crate::frontend::ownership::form::{Action, Fence, Form, LiftRefusal, Origin, Passed, Ref};
use crate::frontend::ownership::{ViolationKind, filled};
use crate::ir::flow::Edge;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst};

/// Fills in what is held on entry to each block. `demand` is what each goes on to consume.
pub(super) fn faults(
    func: &Function,
    form: &Form,
    counts: &mut Counts,
    demand: SecondaryMap<Block, Held>,
    budget: &Budget,
) -> Result<Vec<Fault>, Exhausted> {
    let mut walk = Walk {
        func,
        form,
        dead_ends: DeadEnds::of(form, counts),
        counts,
        demand,
        faults: Vec::new(),
    };
    walk.run(budget)?;
    Ok(walk.faults)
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

impl DeadEnds {
    fn of(form: &Form, counts: &Counts) -> Self {
        let blocks = form.flow.domtree.cfg_rpo();
        let mut found = Self::Quiet;
        for &block in blocks.filter(|&&block| !counts.returning.contains(block)) {
            for ref_inst in form.ref_insts(block) {
                let is_uncounted = |&(reference, action): &(Ref, Action)| {
                    matches!(action, Action::Destroy | Action::Consume)
                        && !counts.is_counted(form, reference)
                };
                if ref_inst.events.iter().any(is_uncounted) {
                    return Self::Consuming;
                } else if ref_inst.may_free
                    || ref_inst.fence > Fence::None
                    || !ref_inst.events.is_empty()
                {
                    found = Self::Busy;
                }
            }
        }
        found
    }
}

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
        let mut at_end = filled::<Block, Held>(func.dfg.num_blocks());
        let precedes = |a, b| form.flow.rank(a) < form.flow.rank(b);
        for &block in form.flow.domtree.cfg_rpo() {
            let mut first: Option<(Edge, Held)> = None;
            for &edge in form
                .flow
                .incoming(block)
                .iter()
                .filter(|e| precedes(e.source, block))
            {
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
            for edge in Edge::leaving(func, block).filter(|e| !precedes(block, e.target(func))) {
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
        let (mut held, ref_insts) = (self.counts.at_top(func, form, block), form.ref_insts(block));
        for ref_inst in ref_insts {
            for &(reference, action) in &ref_inst.events {
                if !matches!(action, Action::Use | Action::Copy) {
                    continue;
                }
                let web = form.web(reference);
                let origin = form.refs[reference].origin;
                // In plain code a count may have gone to another name, which keeps the object.
                let is_strict = web.stated || !(web.joined || web.handed);
                let must_hold = match origin {
                    Origin::Owned | Origin::Scope(_) => is_strict,
                    Origin::Param => web.stated && self.counts.brought[reference] > 0,
                    _ => false,
                };
                if must_hold && held.get(reference) == 0 && self.counts.is_counted(form, reference)
                {
                    self.report(ViolationKind::UseAfterEnd, reference, ref_inst.inst, None);
                }
            }
            for &(reference, action) in &ref_inst.events {
                let change = self.counts.change(form, reference, action);
                self.apply(&mut held, reference, change, ref_inst.inst, None);
            }
        }
        let last = ref_insts[ref_insts.len() - 1].inst;
        if !self.counts.returning.contains(block) {
            self.doubt(&held, last, None);
        } else if func.dfg.insts[last].opcode().is_return() {
            for (reference, _) in held.iter() {
                self.report(ViolationKind::Leak, reference, last, None);
            }
        }
        held
    }

    /// What is left of `held` once `edge` has given the parameters their counts.
    fn cross(&mut self, edge: Edge, held: &Held) -> Held {
        let (mut held, block) = (held.clone(), edge.target(self.func));
        let (target, returns) = (Some(block), self.counts.returning.contains(block));
        if returns && self.form.params(self.func, block).next().is_none() {
            return held;
        }
        for (param, passed) in self.form.passed(self.func, edge) {
            let count = self.counts.brought[param];
            match passed {
                Passed::Ref(arg) => self.apply(&mut held, arg, -count, edge.inst, target),
                Passed::Null if count <= 1 => {}
                Passed::Result if self.form.owned_results.contains(edge.inst) => {
                    if count > 1 {
                        self.report(ViolationKind::ConsumedTwice, param, edge.inst, target);
                    } else if count == 0 && returns && self.counts.is_counted(self.form, param) {
                        self.report(ViolationKind::Leak, param, edge.inst, target);
                    }
                }
                _ if count == 0 => {}
                _ => self.faults.push(Fault {
                    cause: Cause::Refusal(LiftRefusal::UnknownOwner),
                    reference: param,
                    inst: edge.inst,
                    target,
                }),
            }
        }
        if !returns {
            self.doubt(&held, edge.inst, target);
        }
        held
    }

    /// Reports the `held` counts that may have been given away unseen, on a path whose balance is
    /// not checked.
    fn doubt(&mut self, held: &Held, inst: Inst, target: Option<Block>) {
        for (reference, _) in held.iter() {
            let web = self.form.refs[reference].web;
            let is_doubtful = match self.dead_ends {
                DeadEnds::Quiet => false,
                DeadEnds::Busy => self.form.webs[web].derived || self.counts.lent.contains(web),
                DeadEnds::Consuming => true,
            };
            self.faults.extend(is_doubtful.then_some(Fault {
                cause: Cause::Refusal(LiftRefusal::UnknownOwner),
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
            Origin::Foreign => Cause::Refusal(LiftRefusal::UnknownOwner),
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
