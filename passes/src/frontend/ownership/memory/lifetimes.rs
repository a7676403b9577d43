//! Follows each value in memory from where it arrives, through word copies, to where it ends.
//!
//! A value is known to be counted if a clone makes it or a drop ends it. Such a value must end
//! exactly once. Nothing is said of a path once the function has changed the value, or has ended a
//! part of it. A leak is excused once it has looked at the bits, as a tag may say that there is
//! nothing to drop.

use super::effects::{Access, Base, Kind, Reach, Span};
use super::route::Route;
use super::{Home, Memory};
use crate::budget::{Budget, Exhausted};
use crate::frontend::ownership::verify::MAX_VIOLATIONS;
use crate::frontend::ownership::{Violation, ViolationKind, filled};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use smallvec::{SmallVec, smallvec};

/// In how many states one value may enter one block. Paths beyond that are not checked.
const MAX_STATES: usize = 8;
const MAX_HOLDERS: usize = 32;

#[derive(Default)]
pub(crate) struct Lifetimes {
    pub violations: Vec<Violation>,
    /// Where the values at fault arrive.
    pub broken: Vec<Base>,
    /// Where something arrives that never ends, and so may be a view of another's value.
    pub views: Vec<Span>,
    /// Whether some path was not checked.
    pub is_partial: bool,
}

/// What to look for. Only a callee's new value can break a rule, but any write can be a view.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Search {
    Violations,
    ViewsToo,
}

impl Lifetimes {
    pub fn of(
        func: &Function,
        memory: &Memory,
        search: Search,
        budget: &Budget,
    ) -> Result<Self, Exhausted> {
        let mut walk = Walk {
            func,
            memory,
            budget,
            route: Route::of(func, memory),
            lifetimes: Self::default(),
            pending: Vec::new(),
            unused: Vec::new(),
            entered: filled(func.dfg.num_blocks()),
            joins: Vec::new(),
            history: Vec::new(),
            found: Found::default(),
        };
        for (base, data) in memory.bases.iter() {
            if let Home::Taken(param) = data.home {
                let (start, end) = (0, data.size.into());
                walk.value(Span { base, start, end }, Arrival::Taken(param))?;
            }
        }
        for point in 0..walk.route.points.len() {
            let inst = walk.route.points[point].0;
            for access in &memory.effects[inst].accesses {
                let may_be_view = matches!(access.kind, Kind::Write | Kind::Store { wide: true });
                if access.kind == Kind::Fill || (may_be_view && search == Search::ViewsToo) {
                    walk.value(access.span, Arrival::Written(point, *access))?;
                }
            }
        }
        Ok(walk.lifetimes)
    }
}

#[derive(Clone, Copy)]
enum Arrival {
    Taken(Value),
    Written(usize, Access),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Phase {
    /// It must still end.
    Live,
    /// It may have left, or have nothing to drop.
    Excused,
    /// It may have changed. All that is asked now is whether it ends.
    Unsure,
    Ended,
}

#[derive(PartialEq, Eq)]
struct State {
    phase: Phase,
    /// The spans that hold its bits, in order.
    holders: SmallVec<[Span; 3]>,
}

/// Where a path has got to.
struct Path {
    point: usize,
    state: State,
    /// Its last entry in the history.
    history: usize,
}

#[derive(Default)]
struct Found {
    is_counted: bool,
    ends: bool,
    /// The first fault, with its entry in the history.
    fault: Option<(ViolationKind, Inst, usize)>,
}

struct Walk<'a> {
    func: &'a Function,
    memory: &'a Memory<'a>,
    budget: &'a Budget,
    route: Route,
    lifetimes: Lifetimes,
    pending: Vec<Path>,
    /// Paths that never touch the live value again. They leak if it turns out to be counted.
    unused: Vec<Path>,
    /// The states in which the value has entered each of `joins`.
    entered: SecondaryMap<Block, Vec<State>>,
    joins: Vec<Block>,
    /// The blocks that paths have entered, each with the entry before it.
    history: Vec<(Block, Option<usize>)>,
    found: Found,
}

impl Walk<'_> {
    fn value(&mut self, span: Span, arrival: Arrival) -> Result<(), Exhausted> {
        let (func, memory) = (self.func, self.memory);
        if !memory.is_private(span) || span.len() == 0 || self.route.points.is_empty() {
            return Ok(());
        }
        let is_clone = self.start(span, arrival);
        self.found.is_counted = is_clone;
        while let Some(path) = self.next_path() {
            self.advance(path)?;
        }
        let found = std::mem::take(&mut self.found);
        let address = match arrival {
            Arrival::Taken(param) => Some(param),
            Arrival::Written(point, access) => {
                self.lifetimes
                    .views
                    .extend((!found.ends && !is_clone).then_some(span));
                let inst = self.route.points[point].0;
                func.dfg.inst_variable_args(inst).get(access.arg).copied()
            }
        };
        if let (Some((kind, inst, history)), true) = (found.fault, found.is_counted) {
            self.lifetimes.broken.push(span.base);
            if self.lifetimes.violations.len() < MAX_VIOLATIONS {
                let mut violation = Violation::new(func, kind, address, inst);
                (violation.in_memory, violation.path) = (true, self.path_to(history));
                self.lifetimes.violations.push(violation);
            }
        }
        Ok(())
    }

    /// Sets out from `arrival`. True if that is a clone.
    fn start(&mut self, span: Span, arrival: Arrival) -> bool {
        self.unused.clear();
        self.history.clear();
        for join in self.joins.drain(..) {
            self.entered[join].clear();
        }
        let path = |point, phase| Path {
            point,
            state: State {
                phase,
                holders: smallvec![span],
            },
            history: 0,
        };
        let Arrival::Written(point, access) = arrival else {
            self.history.push((self.route.points[0].1, None));
            self.pending.push(path(0, Phase::Live));
            return false;
        };
        let (inst, block) = self.route.points[point];
        self.history.push((block, None));
        match (
            access.kind,
            self.func.dfg.insts[inst].opcode().is_terminator(),
        ) {
            // A callee that throws leaves no value.
            (Kind::Fill, true) => self.leave(block, path(point, Phase::Excused)),
            (_, true) => self.leave(block, path(point, Phase::Unsure)),
            (Kind::Fill, false) => self.pending.push(path(point + 1, Phase::Live)),
            (_, false) => self.pending.push(path(point + 1, Phase::Unsure)),
        }
        let clone = self.memory.clone_at(inst);
        clone.is_some_and(|clone| clone.dst_arg == access.arg)
    }

    fn next_path(&mut self) -> Option<Path> {
        let may_leak = self.found.is_counted && self.found.fault.is_none();
        let unused = || may_leak.then(|| self.unused.pop())?;
        self.pending.pop().or_else(unused)
    }

    /// Takes `path` to the end of its block.
    fn advance(&mut self, mut path: Path) -> Result<(), Exhausted> {
        loop {
            self.budget.spend(1)?;
            let state = &mut path.state;
            if state.phase == Phase::Unsure && self.found.ends {
                return Ok(());
            } else if !self.route.may_touch(path.point, &state.holders) {
                match (state.phase, self.found.is_counted) {
                    (Phase::Live, true) => state.holders.clear(),
                    (Phase::Live, false) => {
                        self.unused.push(path);
                        return Ok(());
                    }
                    _ => return Ok(()),
                }
            }
            let (inst, block) = self.route.points[path.point];
            if let Err(kind) = self.visit(inst, state) {
                self.found.fault.get_or_insert((kind, inst, path.history));
                return Ok(());
            }
            let next = self.route.points.get(path.point + 1);
            if next.is_none_or(|next| next.1 != block) {
                if state.phase == Phase::Live && self.func.dfg.insts[inst].opcode().is_return() {
                    let leak = (ViolationKind::Leak, inst, path.history);
                    self.found.fault.get_or_insert(leak);
                }
                self.budget.spend(self.route.exits[block].len())?;
                self.leave(block, path);
                return Ok(());
            }
            path.point += 1;
        }
    }

    fn leave(&mut self, block: Block, path: Path) {
        for &target in &self.route.targets[self.route.exits[block].clone()] {
            // Every cycle has a join, so only joins need remembering.
            if self.memory.incoming[target].len() > 1 {
                let states = &mut self.entered[target];
                if states.contains(&path.state) {
                    continue;
                } else if states.len() == MAX_STATES {
                    self.lifetimes.is_partial |= path.state.phase != Phase::Unsure;
                    continue;
                }
                states.push(path.state.clone());
                self.joins.push(target);
            }
            self.history.push((target, Some(path.history)));
            self.pending.push(Path {
                point: self.route.starts[target],
                state: path.state.clone(),
                history: self.history.len() - 1,
            });
        }
    }

    /// Applies the accesses of `inst` to `state`. A call reads and takes its arguments before it
    /// writes any.
    fn visit(&mut self, inst: Inst, state: &mut State) -> Result<(), ViolationKind> {
        let accesses = &self.memory.effects[inst].accesses;
        for access in accesses {
            if let Kind::CopyTo(target) = access.kind {
                self.copy(access.span, target, state);
            } else if let Some(&held) = state.holders.iter().find(|h| h.overlaps(access.span)) {
                self.read(access, held, state)?;
            }
        }
        for access in accesses {
            match access.kind {
                Kind::Fill => state.overwrite(access.span),
                Kind::Write => state.change(access.span),
                Kind::Store { .. } => {
                    state.change(access.span);
                    state.overwrite(access.span);
                }
                _ => {}
            }
        }
        Ok(())
    }

    fn read(
        &mut self,
        access: &Access,
        held: Span,
        state: &mut State,
    ) -> Result<(), ViolationKind> {
        let is_inside = held.contains(access.span);
        match (access.kind, state.phase) {
            (Kind::Drop | Kind::Take, Phase::Ended) if is_inside => {
                self.found.is_counted |= access.kind == Kind::Drop;
                return Err(ViolationKind::ConsumedTwice);
            }
            (Kind::Read { .. }, Phase::Ended) if is_inside => {
                return Err(ViolationKind::UseAfterEnd);
            }
            (Kind::Drop | Kind::Take, Phase::Live | Phase::Excused) => {
                // A value around it may have a tag which says that this copy of the bits is stale.
                let is_around = access.span.contains(held) && state.holders.len() == 1;
                let is_whole = access.span == held;
                self.found.ends = true;
                self.found.is_counted |= is_whole && access.kind == Kind::Drop;
                state.phase = match is_whole || is_around {
                    true => Phase::Ended,
                    false => Phase::Unsure,
                };
            }
            (Kind::Drop | Kind::Take, Phase::Unsure) => self.found.ends = true,
            (Kind::Load(reach), _) => {
                self.found.ends |= reach == Reach::Departing;
                state.excuse();
            }
            _ => {}
        }
        Ok(())
    }

    fn copy(&mut self, from: Span, to: Span, state: &mut State) {
        if !state.holders.iter().any(|held| held.overlaps(from)) {
            return state.overwrite(to);
        }
        let read = state.holders.iter().filter(|held| held.overlaps(from));
        let read: SmallVec<[_; 2]> = read.copied().collect();
        state.overwrite(to);
        for &held in &read {
            if from.contains(held) && self.memory.is_private(to) {
                if state.holders.len() == MAX_HOLDERS {
                    (self.lifetimes.is_partial, state.phase) = (true, Phase::Unsure);
                    return;
                }
                state.holders.push(held.carried(from, to));
                state.holders.sort_unstable();
            } else {
                state.excuse();
            }
        }
    }

    /// The blocks from the entry to where the value arrives, and on from there.
    fn path_to(&self, entry: usize) -> Vec<Block> {
        let entries = std::iter::successors(Some(entry), |&entry| self.history[entry].1);
        let mut path: Vec<_> = entries.map(|entry| self.history[entry].0).collect();
        // The first edge into a block comes from one that is earlier in reverse postorder.
        let before = |&block: &Block| Some(self.memory.incoming[block].first()?.source);
        path.extend(std::iter::successors(before(&self.history[0].0), before));
        path.reverse();
        path
    }
}

impl Clone for State {
    /// This is several times quicker than the derived `clone`, which goes item by item.
    fn clone(&self) -> Self {
        let (phase, holders) = (self.phase, SmallVec::from_slice(&self.holders));
        Self { phase, holders }
    }
}

impl State {
    fn excuse(&mut self) {
        if self.phase == Phase::Live {
            self.phase = Phase::Excused;
        }
    }

    /// Notes that `span` gets other contents.
    fn overwrite(&mut self, span: Span) {
        if self.holders.iter().any(|held| held.overlaps(span)) {
            self.holders.retain(|held| !span.contains(*held));
            self.change(span);
            // A value that is replaced word by word is gone with its last word.
            for held in self.holders.iter_mut().filter(|held| held.overlaps(span)) {
                if span.start <= held.start {
                    held.start = span.end;
                } else if span.end >= held.end {
                    held.end = span.start;
                }
            }
        }
    }

    /// Notes that some bytes of `span` may be written.
    fn change(&mut self, span: Span) {
        if self.phase == Phase::Ended {
            self.holders.retain(|held| !held.overlaps(span));
        } else if self.holders.iter().any(|held| held.overlaps(span)) {
            self.phase = Phase::Unsure;
        }
    }
}
