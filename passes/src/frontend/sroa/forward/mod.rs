//! Coalesces stack slots that are copies of each other, so that they share one *home* in the frame.
//!
//! ```text
//! call make(ss0)
//! memcpy(ss1+8, ss0, 16)          call make(ss1+8)
//! call show(ss1)            =>    call show(ss1)
//! ```
//!
//! This is Chaitin's coalescing, byte by byte. Slots may share bytes if every write to those bytes
//! is either a copy of them onto themselves, or made when no other slot needs them. The home then
//! always holds the value of each slot that will be read, and the copies do nothing. A call needs
//! all that it touches for as long as it runs, so no callee sees a new overlap with a write.
//!
//! Once a slot's address has escaped, anything may use it. It shares only with slots that no
//! path uses after that. The same liveness shows the stores that nothing reads, which go too, and the
//! slots that are never needed at one time, which share a home although no copy joins them.

mod copies;
mod liveness;
mod reloads;

use super::refusal::Conflict;
use super::survey::{Access, Effect, Region, Survey};
use crate::budget::Budget;
use crate::ir::flow::Flow;
use crate::ir::ssa::Leftovers;
use copies::Copies;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, Inst, InstructionData, StackSlot};
use liveness::Liveness;
use reloads::Reload;
use rustc_hash::FxHashSet;
use smallvec::{SmallVec, smallvec};

/// How many homes of its size a slot is offered, when no copy suggests one.
const MAX_OFFERS: usize = 6;

#[derive(Default)]
pub(super) struct Plan {
    /// The slot and offset at which a slot will lie, unless that is its own.
    homes: SecondaryMap<StackSlot, Option<(StackSlot, u32)>>,
    conflicts: SecondaryMap<StackSlot, Option<(StackSlot, Conflict)>>,
    /// Copies onto themselves, and writes that nothing reads.
    idle: Vec<Inst>,
    reloads: Vec<Reload>,
    copies: usize,
    shared: usize,
}

impl Plan {
    pub fn of(func: &Function, flow: &Flow, survey: &Survey) -> Self {
        let budget = survey.share(func);
        let copies = Copies::find(flow, survey, &budget);
        let mut merger = Merger {
            func,
            survey,
            live_ranges: liveness::of_slots(func, flow, survey, &copies, &budget),
            copies: &copies,
            guests: SecondaryMap::new(),
            plan: Self::default(),
            budget,
        };
        let mut tried = FxHashSet::default();
        for copy in copies.hottest_first() {
            let (to, from) = (merger.locate(copy.to), merger.locate(copy.from));
            let shift = i64::from(to.1) - i64::from(from.1);
            if to.0 != from.0
                && tried.insert((to.0, from.0, shift))
                && let Err(conflict) = merger.merge(to, from)
            {
                merger.plan.conflicts[copy.to.0].get_or_insert((copy.from.0, conflict));
            }
        }
        merger.share_the_rest();
        merger.finish()
    }

    pub fn is_empty(&self) -> bool {
        self.idle.is_empty() && self.reloads.is_empty() && self.homes.values().all(Option::is_none)
    }

    pub fn copies(&self) -> usize {
        self.copies
    }

    /// How many homes were given up for no other reason than to shrink the frame.
    pub fn shared(&self) -> usize {
        self.shared
    }

    pub fn home(&self, slot: StackSlot) -> Option<(StackSlot, u32)> {
        self.homes[slot]
    }

    /// A slot that is copied to this one, and why the two stay apart.
    pub fn conflict(&self, slot: StackSlot) -> Option<(StackSlot, Conflict)> {
        self.conflicts[slot]
    }

    pub fn apply(&self, func: &mut Function, flow: &Flow, survey: &Survey) {
        if !self.idle.is_empty() || !self.reloads.is_empty() {
            let mut leftovers = Leftovers::new(func);
            survey.loads().for_each(|load| leftovers.excuse(load));
            for reload in &self.reloads {
                reload.apply(func, &mut leftovers);
            }
            for &inst in &self.idle {
                leftovers.remove(func, inst, func.dfg.inst_args(inst)[0]);
            }
            leftovers.prune(func, flow);
        }
        for (slot, &home) in self.homes.iter() {
            let Some((home, start)) = home else { continue };
            let slots = &mut func.sized_stack_slots;
            slots[home].align_shift = slots[home].align_shift.max(slots[slot].align_shift);
            for &inst in &survey.slots[slot].addresses {
                if let InstructionData::StackAddr {
                    stack_slot, offset, ..
                } = &mut func.dfg.insts[inst]
                {
                    *stack_slot = home;
                    *offset = (i32::from(*offset) + start as i32).into();
                }
            }
        }
    }
}

/// A slot and an offset in it.
type Spot = (StackSlot, u32);

/// The slots that share a home, with the offset of each in it.
type Members = SmallVec<[Spot; 8]>;

struct Merger<'a> {
    func: &'a Function,
    survey: &'a Survey,
    copies: &'a Copies,
    live_ranges: SecondaryMap<StackSlot, Option<Liveness>>,
    guests: SecondaryMap<StackSlot, Vec<StackSlot>>,
    plan: Plan,
    budget: Budget,
}

impl Merger<'_> {
    fn locate(&self, (slot, offset): Spot) -> Spot {
        let (home, start) = self.plan.homes[slot].unwrap_or((slot, 0));
        (home, start + offset)
    }

    fn members(&self, home: StackSlot, start: u32) -> Members {
        let mut members: Members = smallvec![(home, start)];
        let guests = self.guests[home].iter();
        members.extend(guests.map(|&guest| (guest, self.locate((guest, start)).1)));
        members
    }

    /// Makes two spots in different homes the same, by moving the smaller home into the larger.
    fn merge(&mut self, a: Spot, b: Spot) -> Result<(), Conflict> {
        let size = |spot: Spot| self.func.sized_stack_slots[spot.0].size;
        let (outer, inner) = if size(a) >= size(b) { (a, b) } else { (b, a) };
        let start = outer.1.checked_sub(inner.1).ok_or(Conflict::Layout)?;
        let work = self.guests[a.0].len() + self.guests[b.0].len() + 1;
        self.budget.spend(work).map_err(|_| Conflict::Budget)?;
        let (hosts, guests) = (self.members(outer.0, 0), self.members(inner.0, start));

        self.check_layout(&guests, size(outer))?;
        let mut region = Region::Unconstrained;
        for &(slot, _) in hosts.iter().chain(&guests) {
            region.absorb(self.survey.slots[slot].region);
        }
        if region == Region::Irregular {
            return Err(Conflict::Flags);
        }
        // An empty slot has no bytes to protect, and Cranelift gives it no address of its own.
        if size(outer) > 0 {
            self.check_escapes(&hosts, &guests)?;
            self.check_escapes(&guests, &hosts)?;
        }
        let moved = |merger: &Self, spot| match merger.locate(spot) {
            (home, offset) if home == inner.0 => (outer.0, offset + start),
            located => located,
        };
        for (these, those) in [(&hosts, &guests), (&guests, &hosts)] {
            self.check_writes(these, those, moved)?;
        }

        self.guests[inner.0].clear();
        for (guest, offset) in guests {
            self.plan.homes[guest] = Some((outer.0, offset));
            self.guests[outer.0].push(guest);
        }
        Ok(())
    }

    /// Offers each home the latest ones of its size.
    fn share_the_rest(&mut self) {
        let size = |slot| self.func.sized_stack_slots[slot].size;
        let slots = self.func.sized_stack_slots.keys();
        let slots = slots
            .filter(|&slot| self.plan.homes[slot].is_none() && self.live_ranges[slot].is_some());
        let mut slots: Vec<_> = slots.map(|slot| (size(slot), slot)).collect();
        slots.sort_unstable();
        for alike in slots.chunk_by(|a, b| a.0 == b.0) {
            let mut homes = Vec::new();
            for &(_, slot) in alike {
                let mut offers = homes.iter().rev().take(MAX_OFFERS);
                if offers.any(|&home| self.merge((home, 0), (slot, 0)).is_ok()) {
                    self.plan.shared += 1;
                } else {
                    homes.push(slot);
                }
            }
        }
    }

    fn check_layout(&self, guests: &[Spot], home_size: u32) -> Result<(), Conflict> {
        let fits = guests.iter().all(|&(slot, start)| {
            let (data, uses) = (&self.func.sized_stack_slots[slot], &self.survey.slots[slot]);
            // Cranelift gives every slot a word's alignment, and code may have come to rely on it.
            let natural = data.size.clamp(1, 8).next_power_of_two();
            let alignment = u64::from(natural).max(1 << data.align_shift.min(32));
            let end = u64::from(start) + u64::from(data.size);
            let offsets_fit = uses
                .addresses
                .iter()
                .all(|&inst| match self.func.dfg.insts[inst] {
                    InstructionData::StackAddr { offset, .. } => {
                        offset.try_add_i64(start.into()).is_some()
                    }
                    _ => false,
                });
            // A callee that is not described may be given facts later.
            let end_matters = uses.end_matters || !uses.escapes.is_empty();
            u64::from(start) % alignment == 0
                && offsets_fit
                && (end == home_size.into() || end < home_size.into() && !end_matters)
        });
        fits.then_some(()).ok_or(Conflict::Layout)
    }

    /// Checks that nothing touches `those` once an address of `these` has escaped.
    fn check_escapes(&mut self, these: &[Spot], those: &[Spot]) -> Result<(), Conflict> {
        for &(slot, _) in these {
            let exposed = &self.survey.slots[slot].exposed;
            for &(other, _) in those.iter().take_while(|_| !exposed.is_empty()) {
                self.budget.spend(1).map_err(|_| Conflict::Budget)?;
                let uses = &self.live_ranges[other]
                    .as_ref()
                    .ok_or(Conflict::Budget)?
                    .uses;
                if uses.start < exposed.end && exposed.start < uses.end {
                    return Err(Conflict::Captured);
                }
            }
        }
        Ok(())
    }

    /// Checks that no write to `these` changes a byte that one of `those` needs.
    fn check_writes(
        &mut self,
        these: &[Spot],
        those: &[Spot],
        locate: impl Fn(&Self, Spot) -> Spot,
    ) -> Result<(), Conflict> {
        for &(slot, start) in these {
            for write in &self.survey.slots[slot].accesses {
                self.budget
                    .spend(those.len())
                    .map_err(|_| Conflict::Budget)?;
                let copy = self.copies.made_by(write);
                if write.effect == Effect::Read
                    || copy.is_some_and(|c| locate(self, c.to) == locate(self, c.from))
                {
                    continue;
                }
                for &(other, other_start) in those {
                    let life = self.live_ranges[other].as_ref().ok_or(Conflict::Budget)?;
                    let mut bytes = write.bytes.moved(0, start);
                    bytes.start = bytes.start.saturating_sub(other_start);
                    bytes.end = bytes.end.saturating_sub(other_start);
                    if life.is_busy(bytes, write.time) {
                        return Err(Conflict::Interference);
                    }
                }
            }
        }
        Ok(())
    }

    fn finish(mut self) -> Plan {
        for (slot, uses) in self.survey.slots.iter() {
            for write in uses.accesses.iter().filter(|a| a.is_plain_write()) {
                let copy = self.copies.made_by(write);
                if copy.is_some_and(|copy| self.locate(copy.to) == self.locate(copy.from)) {
                    self.plan.copies += 1;
                    self.plan.idle.push(write.inst);
                } else if self.is_dead(slot, write) {
                    self.plan.idle.push(write.inst);
                }
            }
        }
        self.plan.idle.sort_unstable();
        let stays = |store| self.plan.idle.binary_search(&store).is_err();
        self.plan.reloads = reloads::find(self.func, self.survey, stays);
        self.plan
    }

    fn is_dead(&self, slot: StackSlot, write: &Access) -> bool {
        let is_exposed = self.survey.slots[slot].exposed.contains(&write.time);
        let is_unread = |life: &Liveness| !life.is_live_after(write.bytes, write.time);
        !is_exposed && self.live_ranges[slot].as_ref().is_some_and(is_unread)
    }
}
