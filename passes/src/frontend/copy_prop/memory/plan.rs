//! Follows one value from a clone to its ends: the source for a move, the copy for a loan.

use crate::budget::{Budget, Exhausted};
use crate::frontend::copy_prop::refusal::Hindrance::{self, *};
use crate::frontend::ownership::edit::Template;
use crate::frontend::ownership::memory::effects::{Access, Effects, Kind, Reach, Span};
use crate::frontend::ownership::memory::{BaseData, Memory};
use crate::host::{Callee, Part};
use crate::ir::flow::Edge;
use cranelift_codegen::ir::{Block, Function, Inst};
use rustc_hash::{FxHashMap, FxHashSet};
use smallvec::{SmallVec, smallvec};

const MAX_ALIASES: usize = 32;
/// The size of the largest value. Above it, a run of word copies costs more than the clone.
const MAX_BYTES: i64 = 512;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Way {
    Move,
    Loan,
}

pub(super) enum Stop {
    Hindered(Hindrance),
    Exhausted,
}

impl From<Hindrance> for Stop {
    fn from(hindrance: Hindrance) -> Self {
        Self::Hindered(hindrance)
    }
}

impl From<Exhausted> for Stop {
    fn from(_: Exhausted) -> Self {
        Self::Exhausted
    }
}

/// Where the followed value was destroyed, and what happens there now.
pub(super) enum End {
    /// The drop is removed, except for these other parts of what it dropped.
    Drop(Access, Vec<Part>),
    /// The call goes to this twin of its callee, which only reads this argument.
    Twin(Callee, usize),
}

pub(super) struct Plan {
    pub clone: Inst,
    pub source: Span,
    /// Where the copy lies. None if that is not in private memory.
    pub copy: Option<Span>,
    /// Whether anything still reads the copy's bits.
    pub copies_bits: bool,
    pub ends: Vec<(Inst, End)>,
    /// Arguments that point into a lent copy, and may point into the source instead.
    pub forwarded: Vec<(Inst, usize)>,
    /// Edges that lead to the source's drop without passing the clone. They drop it themselves,
    /// and the other parts of that drop then go right at the clone.
    pub side_entries: Option<(Vec<Edge>, Template, Span)>,
}

/// The spans that hold the followed value's bits, in order.
type Holders = SmallVec<[Span; 2]>;

struct Walk<'a> {
    func: &'a Function,
    memory: &'a Memory<'a>,
    way: Way,
    plan: Plan,
    /// The source, and all that word copies connect it to.
    aliases: Vec<Span>,
    /// For a move, whether a pointer may have been taken from the source. For a loan, whether
    /// something else may own the source.
    is_murky: bool,
    /// The copy and all that word copies connect it to, for a move in which `is_murky` is set.
    copy_aliases: Vec<Span>,
    /// For a loan, whether the copy's bits are read in a way that could hand its count on.
    may_be_given: bool,
    entered: FxHashMap<Block, Holders>,
    crossed: FxHashSet<(Inst, usize)>,
    /// The instructions that were passed and that touch memory.
    passed: Vec<Inst>,
}

pub(super) fn plan(
    func: &Function,
    memory: &Memory,
    clone: Inst,
    way: Way,
    budget: &Budget,
) -> Result<Plan, Stop> {
    let call = memory.clone_at(clone).filter(|call| call.removable);
    let call = call.ok_or(ImmovableCall)?;
    let span = |arg| {
        let mut accesses = memory.effects[clone].accesses.iter();
        Some(accesses.find(|access| access.arg == arg)?.span)
    };
    let source = span(call.src_arg).filter(|&span| memory.is_private(span));
    let (source, copy) = (source.ok_or(NotPrivate)?, span(call.dst_arg));
    let is_misfit = |copy: Span| copy.overlaps(source) || copy.len() != source.len();
    if !(1..=MAX_BYTES).contains(&source.len()) || copy.is_some_and(is_misfit) {
        return Err(ImmovableCall.into());
    }
    let followed = match way {
        Way::Move => source,
        Way::Loan if !call.bit_copy => return Err(NotPromised.into()),
        Way::Loan => copy
            .filter(|&span| memory.is_private(span))
            .ok_or(NotPrivate)?,
    };
    let sources = aliases(memory, source, budget)?;
    let mut walk = Walk {
        func,
        memory,
        way,
        is_murky: match way {
            Way::Move => is_listed(memory, &sources, |base| &base.exposed, budget)?,
            Way::Loan => is_listed(memory, &sources, |base| &base.views, budget)?,
        },
        aliases: sources,
        plan: Plan {
            clone,
            source,
            copy,
            copies_bits: way == Way::Move,
            ends: Vec::new(),
            forwarded: Vec::new(),
            side_entries: None,
        },
        copy_aliases: Vec::new(),
        may_be_given: false,
        entered: FxHashMap::default(),
        crossed: FxHashSet::default(),
        passed: Vec::new(),
    };
    if let (Way::Move, true, Some(copy)) = (way, walk.is_murky, copy) {
        walk.copy_aliases = aliases(memory, copy, budget)?;
    }
    walk.follow(followed, budget)?;
    walk.finish(call.bit_copy, budget)
}

fn aliases(memory: &Memory, source: Span, budget: &Budget) -> Result<Vec<Span>, Stop> {
    let (mut all, mut next) = (vec![source], 0);
    while let Some(&span) = all.get(next) {
        next += 1;
        let copies = &memory.bases[span.base].copies;
        budget.spend(copies.len())?;
        for &(here, there) in copies.iter().filter(|copy| copy.0.overlaps(span)) {
            let alias = span.carried(here, there);
            if all.len() > MAX_ALIASES {
                return Err(TooManyCopies.into());
            } else if !all.iter().any(|known| known.contains(alias)) {
                all.push(alias);
            }
        }
    }
    Ok(all)
}

/// Whether `list` has some of `spans`. What escapes is on every list.
fn is_listed(
    memory: &Memory,
    spans: &[Span],
    list: fn(&BaseData) -> &Vec<Span>,
    budget: &Budget,
) -> Result<bool, Exhausted> {
    for &span in spans {
        let listed = list(&memory.bases[span.base]);
        budget.spend(listed.len())?;
        if !memory.is_private(span) || listed.iter().any(|other| other.overlaps(span)) {
            return Ok(true);
        }
    }
    Ok(false)
}

impl Walk<'_> {
    fn follow(&mut self, value: Span, budget: &Budget) -> Result<(), Stop> {
        let (func, clone) = (self.func, self.plan.clone);
        let mut pending: Vec<(_, Holders)> = vec![(func.layout.next_inst(clone), smallvec![value])];
        while let Some((first, mut holders)) = pending.pop() {
            let Some(last) = self.follow_in_block(first, &mut holders, budget)? else {
                continue;
            };
            if func.dfg.insts[last].opcode().is_return() {
                return Err(NotDropped.into());
            }
            let block = func.layout.inst_block(last);
            for edge in block.into_iter().flat_map(|b| Edge::leaving(func, b)) {
                self.crossed.insert((last, edge.index));
                let target = edge.target(func);
                match self.entered.insert(target, holders.clone()) {
                    None => pending.push((func.layout.first_inst(target), holders.clone())),
                    Some(known) if known == holders => {}
                    Some(_) => return Err(Merges.into()),
                }
            }
        }
        Ok(())
    }

    /// Follows the value through one block. Returns the terminator, unless the value ends first.
    fn follow_in_block(
        &mut self,
        first: Option<Inst>,
        holders: &mut Holders,
        budget: &Budget,
    ) -> Result<Option<Inst>, Stop> {
        let (layout, mut last) = (&self.func.layout, None);
        for inst in std::iter::successors(first, |&inst| layout.next_inst(inst)) {
            budget.spend(1)?;
            last = Some(inst);
            if !self.memory.effects.has(inst) {
                continue;
            }
            match (inst == self.plan.clone, self.way) {
                (true, Way::Move) => return Err(SourceUsed.into()),
                (true, Way::Loan) => return Err(NotDropped.into()),
                (false, _) => {}
            }
            if let Some(end) = self.visit(inst, holders)? {
                self.plan.ends.push((inst, end));
                return Ok(None);
            }
        }
        Ok(last)
    }

    fn visit(&mut self, inst: Inst, holders: &mut Holders) -> Result<Option<End>, Hindrance> {
        let effects = &self.memory.effects[inst];
        let mut end = None;
        for &access in &effects.accesses {
            let held = holders.iter().copied().find(|h| h.overlaps(access.span));
            match (access.kind, held) {
                (Kind::Drop | Kind::Take, Some(held)) if end.is_none() => {
                    let mut within = holders.iter().filter(|h| h.overlaps(access.span));
                    if within.nth(1).is_some() {
                        return Err(TooManyCopies);
                    }
                    end = Some(self.end(inst, access, held)?);
                }
                (Kind::CopyTo(target), _) => self.copy(access.span, target, holders)?,
                _ if self.way == Way::Move => self.check_move(access, held)?,
                _ => self.check_loan(inst, access, held)?,
            }
        }
        if !matches!(end, Some(End::Drop(..))) {
            self.check_reach(effects)?;
            if effects.barrier || !effects.accesses.is_empty() {
                self.passed.push(inst);
            }
        }
        Ok(end)
    }

    /// Checks what an instruction might do through pointers that are not followed.
    fn check_reach(&self, effects: &Effects) -> Result<(), Hindrance> {
        // Any memory that a callee is given may hold a view, unless it holds the copy.
        let may_be_view = |access: &Access| match access.kind {
            Kind::Read { .. } | Kind::Write => true,
            Kind::Drop | Kind::Take => !self.copy_aliases.contains(&access.span),
            _ => false,
        };
        match self.way {
            Way::Move if effects.hazard => Err(SourceUsed),
            Way::Move if self.is_murky && (effects.opaque || effects.barrier) => Err(SourceUsed),
            Way::Move if self.is_murky && effects.accesses.iter().any(may_be_view) => {
                Err(SourceUsed)
            }
            Way::Loan if self.is_murky && (effects.barrier || effects.may_free) => Err(SourceEnds),
            _ => Ok(()),
        }
    }

    fn is_alias(&self, span: Span) -> bool {
        self.aliases.iter().any(|alias| alias.overlaps(span))
    }

    fn check_move(&self, access: Access, held: Option<Span>) -> Result<(), Hindrance> {
        match access.kind {
            // The bits stay where they are.
            Kind::Load(Reach::Narrow | Reach::Wide) => Ok(()),
            _ if held.is_some() => Err(SourceUsed),
            Kind::Read { .. } | Kind::Load(_) if self.is_alias(access.span) => Err(SourceUsed),
            _ => Ok(()),
        }
    }

    fn check_loan(
        &mut self,
        inst: Inst,
        access: Access,
        held: Option<Span>,
    ) -> Result<(), Hindrance> {
        let leaves = matches!(
            access.kind,
            Kind::Load(Reach::Wide | Reach::Departing) | Kind::Read { exposes: true }
        );
        self.may_be_given |= leaves && held.is_some();
        match (access.kind, held) {
            (Kind::Read { .. }, Some(_)) => self.forward(inst, access),
            (Kind::Load(_), Some(_)) => self.plan.copies_bits = true,
            (_, Some(_)) => return Err(CopyChanged),
            (Kind::Read { .. } | Kind::Load(Reach::Narrow), None) => {}
            (_, None) if self.is_alias(access.span) => return Err(SourceEnds),
            (_, None) => {}
        }
        Ok(())
    }

    /// Lets a callee read the source in place of the copy, if it reads nothing else there.
    fn forward(&mut self, inst: Inst, access: Access) {
        let accesses = self.memory.effects[inst].accesses.iter();
        let is_alone = accesses.filter(|other| other.arg == access.arg).count() == 1;
        let address = self.func.dfg.inst_variable_args(inst)[access.arg];
        let start = self.memory.locate(self.func, address).map(|at| at.start);
        let is_inside = |copy: Span| copy.contains(access.span) && start >= Some(copy.start);
        match is_alone && self.plan.copy.is_some_and(is_inside) {
            true => self.plan.forwarded.push((inst, access.arg)),
            false => self.plan.copies_bits = true,
        }
    }

    fn copy(&mut self, from: Span, to: Span, holders: &mut Holders) -> Result<(), Hindrance> {
        let changed = if self.way == Way::Move {
            SourceUsed
        } else {
            CopyChanged
        };
        if self.way == Way::Loan && to.overlaps(self.plan.source) {
            return Err(SourceEnds);
        }
        let read = holders.iter().filter(|held| held.overlaps(from));
        let mut copies = Holders::new();
        for &held in read {
            self.plan.copies_bits = true;
            if !self.memory.is_private(to) {
                return Err(NotPrivate);
            } else if from.contains(held) {
                copies.push(held.carried(from, to));
            } else {
                return Err(changed);
            }
        }
        if holders.iter().any(|held| held.overlaps(to)) {
            return Err(changed);
        }
        holders.extend(copies);
        holders.sort();
        (holders.len() <= MAX_ALIASES)
            .then_some(())
            .ok_or(TooManyCopies)
    }

    fn end(&mut self, inst: Inst, access: Access, held: Span) -> Result<End, Hindrance> {
        let details = self.memory.details(inst);
        if access.kind == Kind::Take {
            if self.way == Way::Move {
                return Err(SourceUsed);
            }
            let mut twins = details.into_iter().flat_map(|details| &details.twins);
            let twin = twins.find(|twin| twin.0 == access.arg && held == access.span);
            let is_tail = self.func.dfg.insts[inst].opcode().is_return();
            let (_, twin) = twin.filter(|_| !is_tail).ok_or(NoTwin)?;
            self.forward(inst, access);
            return Ok(End::Twin(twin.clone(), access.arg));
        }
        if self.memory.effects[inst].barrier {
            return Err(Barrier);
        } else if held == access.span {
            return Ok(End::Drop(access, Vec::new()));
        }
        let parts = details.map_or(&[][..], |details| &details.parts);
        let span = |part: &Part| Span {
            start: access.span.start + i64::from(part.offset),
            end: access.span.start + i64::from(part.offset) + i64::from(part.bytes),
            ..access.span
        };
        let (gone, rest): (Vec<_>, _) = parts.iter().cloned().partition(|p| held.contains(span(p)));
        let is_cut = rest.iter().any(|part| span(part).overlaps(held));
        match gone.is_empty() || is_cut || !access.span.contains(held) {
            true => Err(NoParts),
            false => Ok(End::Drop(access, rest)),
        }
    }

    fn finish(mut self, is_bit_copy: bool, budget: &Budget) -> Result<Plan, Stop> {
        let memory = self.memory;
        if self.way == Way::Move {
            let ends = || self.plan.ends.iter().map(|end| memory.details(end.0));
            let is_early = ends().all(|details| details.is_some_and(|details| details.early));
            let has_barrier = self.passed.iter().any(|&inst| memory.effects[inst].barrier);
            let keeps = memory.keep_lifetimes;
            if self.plan.ends.is_empty() {
                return Err(NotDropped.into());
            } else if !is_early && !is_bit_copy {
                return Err(NotPromised.into());
            } else if (!is_early && has_barrier) || (keeps && self.may_end_early()) {
                return Err(Barrier.into());
            }
        }
        // Only a later end shows that the count has stayed, and a path that never returns needs none.
        if self.may_be_given && (self.plan.ends.is_empty() || !self.always_ends(budget)?) {
            return Err(NotDropped.into());
        }
        if self.plan.copies_bits {
            // The copy is written word by word.
            budget.spend(usize::try_from(self.plan.source.len()).unwrap_or(usize::MAX))?;
        }
        let mut sides = Vec::new();
        for &block in self.entered.keys() {
            budget.spend(memory.incoming[block].len())?;
            let edges = memory.incoming[block].iter();
            sides.extend(edges.filter(|edge| !self.crossed.contains(&(edge.inst, edge.index))));
        }
        if !sides.is_empty() {
            sides.sort_by_key(|edge: &Edge| (edge.inst, edge.index));
            let (template, span) = self.hoistable_drop(budget)?.ok_or(Merges)?;
            self.plan.side_entries = Some((sides, template, span));
        }
        Ok(self.plan)
    }

    /// Whether anything could destroy the copy before the source's drop.
    fn may_end_early(&self) -> bool {
        let is_call = |&inst: &Inst| self.func.dfg.insts[inst].opcode().is_call();
        self.passed.iter().any(is_call) || !self.entered.is_empty()
    }

    /// The drop that ends a move's source on every path, if it could come at any earlier point.
    fn hoistable_drop(&self, budget: &Budget) -> Result<Option<(Template, Span)>, Stop> {
        let memory = self.memory;
        let (Way::Move, Some(&(first, End::Drop(access, _)))) = (self.way, self.plan.ends.first())
        else {
            return Ok(None);
        };
        let callee = |inst| memory.details(inst).map(|details| &details.callee);
        let is_same = |(inst, end): &(Inst, End)| {
            matches!(end, End::Drop(other, _) if other.span == access.span)
                && callee(*inst) == callee(first)
        };
        let whole = aliases(memory, access.span, budget)?;
        let touches = |other: &Access| match other.kind {
            Kind::CopyTo(to) => to.overlaps(access.span) || other.span.overlaps(access.span),
            Kind::Read { .. } => whole.iter().any(|alias| alias.overlaps(other.span)),
            _ => other.span.overlaps(access.span),
        };
        let mut accesses = self
            .passed
            .iter()
            .flat_map(|&i| &memory.effects[i].accesses);
        let is_exposed = is_listed(memory, &whole, |base| &base.exposed, budget)?;
        let is_hoistable = access.span.contains(self.plan.source)
            && !self
                .plan
                .copy
                .is_some_and(|copy| copy.overlaps(access.span))
            && (access.span == self.plan.source
                || self.func.dfg.inst_variable_args(first).len() == 1)
            && self.plan.ends.iter().all(is_same)
            && !accesses.any(touches)
            && (self.is_murky || !is_exposed)
            && self.always_ends(budget)?;
        let template = Template::of(self.func, first, access.arg, &memory.names);
        Ok(template.filter(|_| is_hoistable).zip(Some(access.span)))
    }

    /// Whether an end lies ahead of each block that was entered. If none does, a path that joins
    /// there need not bring a value.
    fn always_ends(&self, budget: &Budget) -> Result<bool, Exhausted> {
        let ends = self.plan.ends.iter();
        let mut pending: Vec<_> = ends
            .filter_map(|end| self.func.layout.inst_block(end.0))
            .collect();
        let mut leading = FxHashSet::default();
        while let Some(block) = pending.pop() {
            if self.entered.contains_key(&block) && leading.insert(block) {
                let edges = &self.memory.incoming[block];
                budget.spend(edges.len())?;
                let crossed = edges
                    .iter()
                    .filter(|e| self.crossed.contains(&(e.inst, e.index)));
                pending.extend(crossed.map(|edge| edge.source));
            }
        }
        Ok(leading.len() == self.entered.len())
    }
}
