//! What each instruction and edge really needs of each reference, with all copies seen through.
//!
//! A need only ever falls where the function held a count. A use without one relies on some other
//! reference, which may be any of them: it needs all that are held.

use super::counts::{Counts, Held};
use super::form::{Action, Fence, Form, Origin, Passed, Ref, RefInst};
use super::lenders::Lenders;
use crate::budget::{Budget, Exhausted};
use crate::ir::flow::Edge;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Inst};
use rustc_hash::FxHashSet;
use smallvec::SmallVec;

/// How often fields get another chance to be borrowed. Each costs an iteration, and a long chain of
/// fields would ask for one for each link.
const MAX_EXCUSES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Need {
    /// It must be alive until the instruction is over.
    Alive,
    /// The instruction takes one of its counts.
    Take,
    /// The instruction takes a count of a reference that has none of its own.
    TakeBorrowed,
    /// It gets its first count here.
    Born,
    /// The instruction is a debug use, which goes if the reference is dead.
    Peek,
}

pub(crate) type List = SmallVec<[(Ref, Need); 4]>;

/// A copy or a destroy as it was written. It may go.
#[derive(Clone, Copy)]
pub(crate) struct Written {
    pub inst: Inst,
    pub reference: Ref,
    pub action: Action,
}

/// An instruction that stays where it is.
pub(crate) struct Site {
    pub inst: Inst,
    pub needs: List,
    /// What was written between the site before and this one.
    pub before: SmallVec<[Written; 2]>,
}

#[derive(Clone, Default)]
pub(crate) struct BlockNeeds {
    /// The parameters that still bring a count.
    pub params: SmallVec<[Ref; 2]>,
    pub sites: std::ops::Range<usize>,
    pub edges: SmallVec<[(Edge, List); 2]>,
}

#[derive(Default)]
pub(crate) struct Needs {
    pub blocks: SecondaryMap<Block, BlockNeeds>,
    pub sites: Vec<Site>,
    /// The references that need no count of their own.
    pub borrowed: EntitySet<Ref>,
    /// The retains that give a reference its first count.
    pub acquired: Vec<(Ref, Inst)>,
    /// The references that could have been borrowed, each with an instruction at which its lender
    /// is gone.
    pub outliving: Vec<(Ref, Inst)>,
    /// Whether a field is used where neither its parent nor a count is known to keep it alive.
    pub has_stray_field: bool,
}

impl Needs {
    pub fn of(
        func: &Function,
        form: &Form,
        counts: &Counts,
        budget: &Budget,
    ) -> Result<Self, Exhausted> {
        let (mut denied, mut outliving) = (EntitySet::new(), Vec::new());
        let mut excuses = MAX_EXCUSES;
        loop {
            let mut finder = Finder {
                func,
                form,
                counts,
                lenders: Lenders::of(func, form, counts, &denied, budget)?,
                needs: Self {
                    blocks: super::filled(func.dfg.num_blocks()),
                    sites: Vec::with_capacity(form.ref_insts.len()),
                    ..Self::default()
                },
            };
            for &block in form.flow.domtree.cfg_rpo() {
                finder.block(block, budget)?;
            }
            let Finder {
                lenders, mut needs, ..
            } = finder;
            if needs.outliving.is_empty() {
                let borrowed = form.refs.keys().filter(|&r| lenders.get(r).is_some());
                needs.borrowed.extend(borrowed);
                needs.outliving = outliving;
                return Ok(needs);
            }
            // A field gets another chance if its parent now has to hold a count.
            let mut found = EntitySet::new();
            if excuses > 0 {
                excuses -= 1;
                found.extend(needs.outliving.iter().map(|entry| entry.0));
            }
            let has_excuse = |reference: Ref| {
                matches!(form.refs[reference].origin, Origin::Field(parent)
                    if found.contains(parent) && form.web(parent).copied)
            };
            let all = needs.outliving.into_iter();
            outliving.extend(all.filter(|o| !has_excuse(o.0) && denied.insert(o.0)));
        }
    }

    pub fn sites(&self, block: Block) -> &[Site] {
        &self.sites[self.blocks[block].sites.clone()]
    }
}

struct Finder<'a> {
    func: &'a Function,
    form: &'a Form,
    counts: &'a Counts,
    lenders: Lenders,
    needs: Needs,
}

impl Finder<'_> {
    fn block(&mut self, block: Block, budget: &Budget) -> Result<(), Exhausted> {
        let (func, form) = (self.func, self.form);
        let mut held = self.counts.at_top(func, form, block);
        let start = self.needs.sites.len();
        let mut before = SmallVec::new();
        for ref_inst in form.ref_insts(block) {
            budget.spend(1 + held.len())?;
            if ref_inst.removable && ref_inst.events.is_empty() {
                continue;
            }
            if let Some(written) = self.movable(ref_inst, &held) {
                let change = self.counts.change(form, written.reference, written.action);
                held.add(written.reference, change);
                before.push(written);
            } else {
                let needs = self.site(block, ref_inst, &mut held);
                self.needs.sites.push(Site {
                    inst: ref_inst.inst,
                    needs,
                    before: std::mem::take(&mut before),
                });
            }
        }
        let mut edges = SmallVec::new();
        for edge in Edge::leaving(func, block) {
            budget.spend(1 + held.len())?;
            edges.push((edge, self.edge(edge, held.clone())));
        }
        let owns = |&r: &Ref| self.counts.brought[r] > 0 && self.lenders.get(r).is_none();
        self.needs.blocks[block] = BlockNeeds {
            params: form.params(func, block).filter(owns).collect(),
            sites: start..self.needs.sites.len(),
            edges,
        };
        Ok(())
    }

    fn is_fixed(&self, reference: Ref) -> bool {
        // A reference that was stored without its count may be used through that memory.
        self.form.keep_lifetimes
            || self.form.web(reference).fixed
            || self.counts.lent.contains(self.form.refs[reference].web)
    }

    /// The copy or destroy that `ref_inst` is, unless it has to stay.
    fn movable(&self, ref_inst: &RefInst, held: &Held) -> Option<Written> {
        let mut events = ref_inst.events.iter();
        let &(reference, action) = events.find(|e| e.1.is_count())?;
        let stays = match (self.lenders.get(reference), action) {
            (Some([]), _) => false,
            // Its lenders must be seen to outlast it.
            (Some(lenders), _) => {
                self.is_fixed(reference)
                    && !lenders.iter().all(|&l| self.can_lend(l, reference, held))
            }
            // Whatever kept it alive so far may not do so for long.
            (None, Action::Copy) => held.get(reference) == 0,
            (None, _) => held.get(reference) == 1 && self.is_fixed(reference),
        };
        (!stays && self.counts.is_counted(self.form, reference)).then_some(Written {
            inst: ref_inst.inst,
            reference,
            action,
        })
    }

    fn site(&mut self, block: Block, ref_inst: &RefInst, held: &mut Held) -> List {
        let (form, counts, inst) = (self.form, self.counts, ref_inst.inst);
        let (mut needs, mut fence) = (List::new(), ref_inst.fence);
        let change = |&(reference, action): &_| counts.change(form, reference, action);
        let events = || ref_inst.events.iter().map(|event| (event, change(event)));
        let taken = |of| events().any(|(event, change)| event.0 == of && change < 0);
        for (&(reference, _), _) in events().filter(|event| event.1 < 0) {
            held.add(reference, -1);
        }
        for (&(reference, action), change) in events() {
            let keeps = form.debug_uses_keep_alive || form.keep_lifetimes;
            let need = match action {
                Action::Debug if !keeps => Need::Peek,
                _ => Need::Alive,
            };
            if !self.counts.is_counted(form, reference) {
                let is_safe = self.lenders.get(reference) == Some(&[]);
                if !is_safe && !matches!(action, Action::Mention | Action::Define) {
                    fence = Fence::Hazard;
                }
            } else if change < 0 {
                self.take(&mut needs, reference, held, inst);
            } else if change > 0 {
                if action == Action::Copy && !self.keep(&mut needs, reference, need, held, inst) {
                    fence = Fence::Hazard;
                    self.needs.acquired.push((reference, inst));
                }
            } else if !self.keep(&mut needs, reference, need, held, inst)
                && action != Action::Mention
                && !taken(reference)
            {
                fence = Fence::Hazard;
            }
        }
        // What is held on a path that never returns may never be released at all.
        let is_last = self.func.dfg.insts[inst].opcode().is_terminator();
        if is_last && !self.counts.returning.contains(block) {
            fence = Fence::Hazard;
        }
        for (reference, _) in held.iter().take_while(|_| fence > Fence::None) {
            if fence == Fence::Hazard || form.web(reference).lexical {
                self.keep(&mut needs, reference, Need::Alive, held, inst);
            }
        }
        for (&(reference, _), _) in events().filter(|event| event.1 > 0) {
            held.add(reference, 1);
            if self.lenders.get(reference).is_none() {
                needs.push((reference, Need::Born));
            }
        }
        needs
    }

    fn edge(&mut self, edge: Edge, mut held: Held) -> List {
        let (func, form, counts) = (self.func, self.form, self.counts);
        let (target, mut needs) = (edge.target(func), List::new());
        let before = held.clone();
        for (param, passed) in form.passed(func, edge) {
            let Passed::Ref(arg) = passed else { continue };
            held.add(arg, -counts.brought[param]);
            if counts.brought[param] > 0 && self.lenders.get(param).is_none() {
                // Copies on an edge come before its destroys, so the lenders may end on it too.
                self.take(&mut needs, arg, &before, edge.inst);
            }
        }
        // A leak is one more consumer.
        for (reference, count) in held.iter() {
            if count > counts.entry[target].get(reference) {
                match self.lenders.get(reference) {
                    None => needs.push((reference, Need::Take)),
                    Some([]) => {}
                    Some(_) if form.web(reference).scoped => {}
                    Some(_) if self.only_traps(target) => {
                        self.keep(&mut needs, reference, Need::Alive, &before, edge.inst);
                    }
                    Some(_) => self.needs.outliving.push((reference, edge.inst)),
                }
            }
        }
        // A lender that the edge takes is alive for its copies, and needs no count beyond them.
        if needs.iter().any(|need| need.1 == Need::Alive) {
            let taken = needs.iter().filter(|need| need.1 == Need::Take);
            let taken: FxHashSet<_> = taken.map(|need| need.0).collect();
            needs.retain(|need| need.1 != Need::Alive || !taken.contains(&need.0));
        }
        needs
    }

    fn only_traps(&self, block: Block) -> bool {
        let mut ref_insts = self.form.ref_insts(block).iter();
        Edge::leaving(self.func, block).next().is_none() && ref_insts.all(|s| s.events.is_empty())
    }

    fn take(&mut self, needs: &mut List, reference: Ref, held: &Held, inst: Inst) {
        if self.lenders.get(reference).is_some() {
            needs.push((reference, Need::TakeBorrowed));
            self.keep(needs, reference, Need::Alive, held, inst);
        } else {
            needs.push((reference, Need::Take));
        }
    }

    /// A lender that may be destroyed more freely than its borrower cannot stand in for its counts.
    fn can_lend(&self, lender: Ref, to: Ref, held: &Held) -> bool {
        let web = self.form.web(to);
        let is_as_firm = self.is_fixed(lender)
            || (!self.is_fixed(to) && (self.form.web(lender).lexical || !web.lexical));
        held.get(lender) > 0 && (is_as_firm || !web.copied)
    }

    /// Adds `need` for whatever keeps `reference` alive. False if that is not known.
    fn keep(&mut self, needs: &mut List, of: Ref, need: Need, held: &Held, inst: Inst) -> bool {
        match self.lenders.get(of) {
            Some(lenders)
                if lenders
                    .iter()
                    .all(|&lender| self.can_lend(lender, of, held)) =>
            {
                lenders
                    .iter()
                    .for_each(|&lender| needs.push((lender, need)));
            }
            Some(_) => self.needs.outliving.push((of, inst)),
            None if held.get(of) > 0 => needs.push((of, need)),
            None => {
                self.needs.has_stray_field |= matches!(self.form.refs[of].origin, Origin::Field(_));
                return false;
            }
        }
        true
    }
}
