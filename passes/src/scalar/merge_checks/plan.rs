//! Decides which accesses share a guard, in one walk down the dominator tree.

use super::access::{self, Access, Accesses, Stream};
use super::call_free::{self, CallFreeRegion};
use crate::ir::flow::Flow;
use crate::ir::insts;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// The most bytes that one guard covers. A mispredicted access may be this far from null, and must
/// still fault.
const MAX_REACH: u32 = 4096;
/// The fewest addresses in a group. A branch costs less than a guard, so it pays from this many on.
const MIN_GROUP: usize = 2;
/// How many later accesses of its stream an access considers for its group.
const MAX_GROUP: usize = 64;
/// The most checks in a region. Each passes all its live values to the slow copy.
const MAX_CHECKS: usize = 8;
/// How many ranges are remembered for a stream.
const MAX_FACTS: usize = 4;

#[derive(Default)]
pub(super) struct Plan {
    /// The guards, each after those that dominate it.
    pub guards: Vec<Guard>,
    pub regions: Vec<Region>,
}

/// One guarded pointer. It is made just before its first user.
pub(super) struct Guard {
    pub range: Range,
    pub users: Vec<Inst>,
    /// Whether a branch must make its check first, as no earlier access has.
    pub branches: bool,
}

/// The `reach` bytes from a stream's root plus `shift`.
#[derive(Clone, Copy)]
pub(super) struct Range {
    pub shift: u32,
    pub reach: u32,
}

/// Straight code that needs a slow copy. It starts at an access whose guard branches.
pub(super) struct Region {
    pub insts: Vec<Inst>,
    /// Whether a failed check may be a false alarm, because an index wraps in a heap of 4 GiB or
    /// another thread grows the heap. Otherwise the slow copy is sure to trap.
    pub rejoins: bool,
}

impl Range {
    fn of(access: &Access) -> Self {
        Self {
            shift: access.shift,
            reach: access.end,
        }
    }

    /// Whether `access` lies within this range. An index inside a range that is in bounds cannot
    /// have wrapped.
    fn covers(self, access: &Access) -> bool {
        let end = access
            .shift
            .wrapping_sub(self.shift)
            .checked_add(access.end);
        end.is_some_and(|end| end <= self.reach)
    }
}

/// A range that is known to be in bounds.
#[derive(Clone, Copy)]
struct Fact {
    range: Range,
    source: Source,
    /// The call-free region in which its source was made. Only there is that a pointer to the
    /// range.
    call_free: Option<CallFreeRegion>,
}

#[derive(Clone, Copy)]
enum Source {
    /// An access that keeps its own guard, at this offset.
    Access(u32),
    Guard(usize),
}

type Facts = SmallVec<[Fact; MAX_FACTS]>;

enum Visit {
    Enter(Block),
    Undo(usize),
}

pub(super) fn build(func: &Function, flow: &Flow, accesses: &Accesses) -> Plan {
    let at_entry = call_free::at_entries(func, flow);
    let mut planner = Planner {
        accesses,
        plan: Plan::default(),
        facts: FxHashMap::default(),
        undo: Vec::new(),
        call_free: None,
    };
    let mut steps = Vec::from_iter(func.layout.entry_block().map(Visit::Enter));
    while let Some(step) = steps.pop() {
        match step {
            Visit::Enter(block) => {
                steps.push(Visit::Undo(planner.undo.len()));
                steps.extend(flow.domtree.children(block).map(Visit::Enter));
                planner.call_free = at_entry[block];
                let all = Vec::from_iter(func.layout.block_insts(block));
                for stretch in all.split_inclusive(|&inst| !can_copy(func, accesses, inst)) {
                    planner.stretch(stretch);
                    let calls = stretch
                        .last()
                        .filter(|&&i| insts::opcode(func, i).is_call());
                    planner.call_free = calls
                        .map(|&call| CallFreeRegion::After(call))
                        .or(planner.call_free);
                }
            }
            Visit::Undo(length) => planner.facts.extend(planner.undo.drain(length..).rev()),
        }
    }
    // Cranelift already shares the guard of equal addresses.
    let mut plan = planner.plan;
    plan.guards.retain(|guard| {
        let place = |user: &Inst| {
            (
                accesses[user].shift,
                accesses[user].offset,
                accesses[user].end,
            )
        };
        guard.branches || (guard.users.iter()).any(|user| place(user) != place(&guard.users[0]))
    });
    plan
}

/// Whether a slow copy can hold `inst`, in a form that the sandbox checker knows.
fn can_copy(func: &Function, accesses: &Accesses, inst: Inst) -> bool {
    let op = insts::opcode(func, inst);
    match op {
        _ if accesses.contains_key(&inst) => true,
        Opcode::Load => access::path(func, func.dfg.first_result(inst)).is_some(),
        Opcode::SelectSpectreGuard => true,
        _ => {
            !(op.can_load()
                || op.can_store()
                || op.is_call()
                || op.is_terminator()
                || op.other_side_effects())
        }
    }
}

struct Planner<'a> {
    accesses: &'a Accesses,
    plan: Plan,
    facts: FxHashMap<Stream, Facts>,
    undo: Vec<(Stream, Facts)>,
    call_free: Option<CallFreeRegion>,
}

/// A region that may still grow.
struct Open {
    positions: std::ops::RangeInclusive<usize>,
    rejoins: bool,
    /// The length of the undo log at its start.
    mark: usize,
    checks: usize,
}

impl Planner<'_> {
    /// Plans instructions that all run, unless one of them traps.
    fn stretch(&mut self, stretch: &[Inst]) {
        let accesses = self.accesses;
        let found = stretch.iter().enumerate();
        let found = Vec::from_iter(found.filter_map(|(at, inst)| Some((at, accesses.get(inst)?))));
        // For each stream, the accesses that are still to come, last first.
        let mut coming = FxHashMap::<Stream, Vec<(usize, &Access)>>::default();
        for &(position, access) in found.iter().rev() {
            coming
                .entry(access.stream)
                .or_default()
                .push((position, access));
        }
        let mut open = None::<Open>;
        for &(position, access) in &found {
            let coming = coming.entry(access.stream).or_default();
            if !self.share(stretch[position], access) {
                let has_room = open.as_ref().is_none_or(|open| open.checks < MAX_CHECKS);
                match group(coming).filter(|_| has_room) {
                    Some(group) => {
                        let old = open.take();
                        let (start, end) = old.as_ref().map_or((position, 0), |o| {
                            (*o.positions.start(), *o.positions.end())
                        });
                        open = Some(Open {
                            positions: start..=end.max(group.last),
                            rejoins: group.rejoins || old.as_ref().is_some_and(|o| o.rejoins),
                            checks: old.as_ref().map_or(0, |o| o.checks) + 1,
                            mark: old.map_or(self.undo.len(), |o| o.mark),
                        });
                        self.add_guard(stretch[position], access, group.range, true);
                    }
                    None => self.learn_from(access),
                }
            }
            coming.pop();
            if let Some(region) = open.take_if(|open| *open.positions.end() == position) {
                self.close(stretch, region);
            }
        }
    }

    /// Gives `access` a guard that needs no branch, if it is known to be in bounds.
    fn share(&mut self, inst: Inst, access: &Access) -> bool {
        let facts = self
            .facts
            .get(&access.stream)
            .map_or(&[][..], |facts| facts);
        let covering = facts.iter().filter(|fact| fact.range.covers(access));
        let usefulness = |fact: &&Fact| match fact.source {
            _ if fact.call_free != self.call_free => (0, fact.range.reach),
            Source::Guard(_) => (2, fact.range.reach),
            Source::Access(offset) => {
                let place = (fact.range.shift, offset, fact.range.reach);
                let is_same = place == (access.shift, access.offset, access.end);
                (u8::from(is_same), fact.range.reach)
            }
        };
        match covering
            .max_by_key(usefulness)
            .map(|fact| (usefulness(&fact).0, *fact))
        {
            None => return false,
            Some((
                2,
                Fact {
                    source: Source::Guard(guard),
                    ..
                },
            )) => self.plan.guards[guard].users.push(inst),
            Some((1, _)) => {}
            Some((_, fact)) => self.add_guard(inst, access, fact.range, false),
        }
        true
    }

    fn add_guard(&mut self, inst: Inst, access: &Access, range: Range, branches: bool) {
        self.learn(access.stream, range, Source::Guard(self.plan.guards.len()));
        self.plan.guards.push(Guard {
            range,
            users: vec![inst],
            branches,
        });
    }

    fn learn_from(&mut self, access: &Access) {
        if access.end <= MAX_REACH {
            self.learn(
                access.stream,
                Range::of(access),
                Source::Access(access.offset),
            );
        }
    }

    fn learn(&mut self, stream: Stream, range: Range, source: Source) {
        let call_free = self.call_free;
        let facts = self.facts.entry(stream).or_default();
        self.undo.push((stream, facts.clone()));
        if facts.len() == MAX_FACTS {
            let worth = |at: &usize| (facts[*at].range.reach, facts[*at].call_free == call_free);
            let least = (0..MAX_FACTS).min_by_key(worth);
            facts.remove(least.unwrap_or(0));
        }
        facts.push(Fact {
            range,
            source,
            call_free,
        });
    }

    fn close(&mut self, stretch: &[Inst], open: Open) {
        let insts = stretch[open.positions].to_vec();
        if open.rejoins {
            // After the two copies meet, only what the accesses themselves showed is known.
            self.facts.extend(self.undo.drain(open.mark..).rev());
            let accesses = self.accesses;
            for access in insts.iter().filter_map(|inst| accesses.get(inst)) {
                self.learn_from(access);
            }
        }
        self.plan.regions.push(Region {
            insts,
            rejoins: open.rejoins,
        });
    }
}

struct Group {
    range: Range,
    /// Where its slow copy may end.
    last: usize,
    /// See [`Region::rejoins`].
    rejoins: bool,
}

/// The group that the last of `coming` starts, if it is worth a branch.
fn group(coming: &[(usize, &Access)]) -> Option<Group> {
    let first = coming.last()?.1;
    let distance = |access: &Access| access.shift.wrapping_sub(first.shift).cast_signed();
    let is_near = |access: &Access| {
        distance(access).unsigned_abs() < MAX_REACH / 4 && access.end <= MAX_REACH / 2
    };
    let members = coming[coming.len().saturating_sub(MAX_GROUP)..]
        .iter()
        .rev()
        .filter(|(_, a)| is_near(a));
    let mut places =
        SmallVec::<[_; 8]>::from_iter(members.clone().map(|(_, a)| (a.shift, a.offset)));
    places.sort_unstable();
    places.dedup();
    if places.len() < MIN_GROUP || !is_near(first) {
        return None;
    }

    let lowest = members.clone().map(|(_, access)| distance(access)).min()?;
    let shift = first.shift.wrapping_add_signed(lowest);
    let end = |access: &Access| access.shift.wrapping_sub(shift) + access.end;
    let reach = members.clone().map(|(_, access)| end(access)).max()?;
    let wraps = members.clone().any(|(_, access)| access.shift != shift);
    let (mut members, rejoins) = (members, wraps || first.may_grow);
    let last = match rejoins {
        true => members.next_back(),
        false => members.find(|(_, access)| end(access) == reach),
    };
    Some(Group {
        range: Range { shift, reach },
        last: last?.0,
        rejoins,
    })
}
