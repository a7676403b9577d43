//! When each byte of a slot holds a value that may still be read.

use super::copies::Copies;
use crate::budget::Budget;
use crate::frontend::sroa::survey::{Bytes, Effect, Survey};
use crate::frontend::sroa::timeline::Time;
use crate::ir::flow::Flow;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, StackSlot};
use smallvec::SmallVec;
use std::ops::Range;

/// A bit for each run of bytes that all accesses treat alike.
type Mask = u128;

#[derive(Clone)]
pub(super) struct Liveness {
    /// The ends of the runs.
    cuts: SmallVec<[u32; 8]>,
    /// In order of time, each instruction that is an event or the first of a block.
    steps: Vec<Transfer>,
    /// A range that holds every instruction that uses the slot.
    pub uses: Range<Time>,
}

#[derive(Clone, Copy)]
struct Transfer {
    time: Time,
    /// Where its block ends.
    end: Time,
    touched: Mask,
    live_after: Mask,
}

#[derive(Clone, Copy)]
struct Event {
    time: Time,
    block: Block,
    bytes: Bytes,
    effect: Effect,
}

impl Liveness {
    /// Whether the instruction at `time` touches any of `bytes`, or they are live after it.
    pub fn is_busy(&self, bytes: Bytes, time: Time) -> bool {
        self.step(time).is_some_and(|step| {
            let touched = if step.time == time { step.touched } else { 0 };
            (touched | step.live_after) & self.mask(bytes) != 0
        })
    }

    pub fn is_live_after(&self, bytes: Bytes, time: Time) -> bool {
        self.step(time)
            .is_some_and(|step| step.live_after & self.mask(bytes) != 0)
    }

    fn step(&self, time: Time) -> Option<&Transfer> {
        let after = self.steps.partition_point(|step| step.time <= time);
        self.steps[..after].last().filter(|step| time < step.end)
    }

    fn mask(&self, bytes: Bytes) -> Mask {
        let first = self.cuts.partition_point(|&end| end <= bytes.start);
        let count = self.cuts.partition_point(|&end| end < bytes.end) + 1;
        let below = |bits: usize| !Mask::MAX.unbounded_shl(bits as u32);
        if bytes.len() == 0 {
            0
        } else {
            below(count) & !below(first)
        }
    }
}

/// The liveness of each slot that is used, if it may be touched and the budget lasts.
pub(super) fn of_slots(
    func: &Function,
    flow: &Flow,
    survey: &Survey,
    copies: &Copies,
    budget: &Budget,
) -> SecondaryMap<StackSlot, Option<Liveness>> {
    // A copy is taken to read at its store, so that the source is intact until then.
    let mut late_reads = SecondaryMap::<StackSlot, Vec<Event>>::new();
    for copy in &copies.all {
        late_reads[copy.from.0].push(Event {
            time: copy.write.time,
            block: copy.write.block,
            bytes: Bytes::at(copy.from.1, copy.write.bytes.len()),
            effect: Effect::Read,
        });
    }
    let mut solver = Solver {
        flow,
        survey,
        blocks: SecondaryMap::new(),
        visited: Vec::new(),
        budget,
    };
    let mut live_ranges = SecondaryMap::new();
    for (slot, uses) in survey.slots.iter().filter(|(_, uses)| !uses.untouchable) {
        let mut events = std::mem::take(&mut late_reads[slot]);
        events.extend(uses.accesses.iter().map(|access| Event {
            time: access.time,
            block: access.block,
            bytes: access.bytes,
            effect: access.effect,
        }));
        events.extend(uses.escapes.iter().map(|&(block, time)| Event {
            time,
            block,
            bytes: Bytes::at(0, func.sized_stack_slots[slot].size),
            effect: Effect::Read,
        }));
        events.sort_by_key(|event| (event.time, event.effect != Effect::Read));
        live_ranges[slot] = solver.solve(&events);
        for block in solver.visited.drain(..) {
            solver.blocks[block] = BlockState::default();
        }
    }
    live_ranges
}

#[derive(Clone, Copy, Default)]
struct BlockState {
    visited: bool,
    killed: Mask,
    live_in: Mask,
    live_out: Mask,
}

struct Solver<'a> {
    flow: &'a Flow,
    survey: &'a Survey,
    blocks: SecondaryMap<Block, BlockState>,
    visited: Vec<Block>,
    budget: &'a Budget,
}

impl Solver<'_> {
    fn solve(&mut self, events: &[Event]) -> Option<Liveness> {
        let ends = events
            .iter()
            .flat_map(|event| [event.bytes.start, event.bytes.end]);
        let mut cuts: Vec<u32> = ends.filter(|&end| end > 0).collect();
        cuts.sort_unstable();
        cuts.dedup();
        let mut life = Liveness {
            cuts: (cuts.len() <= Mask::BITS as usize).then(|| cuts.into())?,
            steps: Vec::with_capacity(2 * events.len()),
            uses: events.first()?.time..events.last()?.time + 1,
        };

        for event in events {
            let (mask, state) = (life.mask(event.bytes), self.visit(event.block));
            match event.effect {
                Effect::Read => state.live_in |= mask & !state.killed,
                Effect::Overwrite => state.killed |= mask,
                Effect::MayWrite => {}
            }
        }
        self.spread()?;

        let times = &self.survey.timeline.blocks;
        self.visited
            .sort_unstable_by_key(|&block| times[block].start);
        let mut events = events;
        for &block in self.visited.iter().rev() {
            let (start, end) = (times[block].start, times[block].end);
            let mut live = self.blocks[block].live_out;
            while let [earlier @ .., event] = events
                && event.block == block
            {
                events = earlier;
                let (time, mask) = (event.time, life.mask(event.bytes));
                match life.steps.last_mut().filter(|step| step.time == time) {
                    Some(step) => step.touched |= mask,
                    None => life.steps.push(Transfer {
                        time,
                        end,
                        touched: mask,
                        live_after: live,
                    }),
                }
                match event.effect {
                    Effect::Read => live |= mask,
                    Effect::Overwrite => live &= !mask,
                    Effect::MayWrite => {}
                }
            }
            if life.steps.last().is_none_or(|step| step.time != start) {
                life.steps.push(Transfer {
                    time: start,
                    end,
                    touched: 0,
                    live_after: live,
                });
            }
        }
        life.steps.reverse();
        Some(life)
    }

    fn visit(&mut self, block: Block) -> &mut BlockState {
        if !std::mem::replace(&mut self.blocks[block].visited, true) {
            self.visited.push(block);
        }
        &mut self.blocks[block]
    }

    /// Carries what is live at the top of each block to the blocks before it.
    fn spread(&mut self) -> Option<()> {
        let mut stack = self.visited.clone();
        while let Some(block) = stack.pop() {
            let live = self.blocks[block].live_in;
            for edge in self.flow.incoming(block).iter().take_while(|_| live != 0) {
                self.budget.spend(1).ok()?;
                let state = self.visit(edge.source);
                state.live_out |= live;
                let new = live & !state.killed & !state.live_in;
                if new != 0 {
                    state.live_in |= new;
                    stack.push(edge.source);
                }
            }
        }
        Some(())
    }
}
