//! Finds the writes that make some bytes of one slot equal to those of another.

use super::Spot;
use crate::budget::Budget;
use crate::frontend::sroa::operation::Operation;
use crate::frontend::sroa::survey::{Access, Effect, OperationId, SlotUses, Survey};
use crate::frontend::sroa::timeline::Time;
use crate::ir::flow::Flow;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, StackSlot};
use rustc_hash::FxHashSet;
use std::cmp::Reverse;

/// A write after which `to` holds what `from` holds at that time.
#[derive(Clone, Copy)]
pub(super) struct Copy {
    pub to: Spot,
    pub from: Spot,
    pub write: Access,
    weight: u64,
}

#[derive(Default)]
pub(super) struct Copies {
    pub all: Vec<Copy>,
    by_operation: SecondaryMap<OperationId, Option<u32>>,
}

impl Copies {
    pub fn find(flow: &Flow, survey: &Survey, budget: &Budget) -> Self {
        let mut finder = Finder {
            flow,
            survey,
            budget,
        };
        let mut copies = Self::default();
        copies.by_operation.resize(survey.operations.len());
        for (slot, uses) in survey.slots.iter().filter(|(_, uses)| !uses.untouchable) {
            for write in &uses.accesses {
                if let Some(from) = finder.source(write) {
                    copies.by_operation[write.operation.unwrap()] = Some(copies.all.len() as u32);
                    copies.all.push(Copy {
                        to: (slot, write.bytes.start),
                        from,
                        write: *write,
                        weight: survey.weight(write.block),
                    });
                }
            }
        }
        copies
    }

    pub fn made_by(&self, write: &Access) -> Option<&Copy> {
        Some(&self.all[self.by_operation[write.operation.expand()?]? as usize])
    }

    pub fn hottest_first(&self) -> Vec<&Copy> {
        let mut order: Vec<_> = self.all.iter().collect();
        order.sort_unstable_by_key(|copy| (Reverse(copy.weight), copy.write.time));
        order
    }
}

struct Finder<'a> {
    flow: &'a Flow,
    survey: &'a Survey,
    budget: &'a Budget,
}

impl Finder<'_> {
    fn source(&mut self, write: &Access) -> Option<Spot> {
        let survey = self.survey;
        if !write.is_plain_write() {
            return None;
        }
        let (slot, bytes) = match *survey.operation(write)? {
            Operation::Copy { from, bytes, .. } => survey.bytes(from, 0, bytes)?,
            Operation::Store(store) => {
                let (id, load) = survey.load_of(store.value)?;
                let is_same = (load.ty, survey.order(load)) == (store.ty, survey.order(&store));
                let source = survey.bytes_of(load).filter(|_| is_same)?;
                self.is_unchanged(source.0, survey.operations[id].time, write)?
                    .then_some(source)?
            }
            _ => return None,
        };
        Some((slot, bytes.start))
    }

    /// Whether no path from the load at `time` to `store` writes the bytes of `slot` that it loaded.
    fn is_unchanged(&mut self, slot: StackSlot, time: Time, store: &Access) -> Option<bool> {
        let (survey, uses) = (self.survey, &self.survey.slots[slot]);
        let load = uses.accesses[uses.accesses.partition_point(|a| a.time < time)];
        // After an escape we do not see all writes.
        if uses.exposed.contains(&store.time) {
            return Some(false);
        }
        let mut seen = FxHashSet::default();
        let mut stack: Vec<(Block, Time)> = Vec::new();
        let mut next = Some((store.block, store.time));
        while let Some((block, end)) = next {
            let start = if block == load.block {
                load.time
            } else {
                survey.timeline.blocks[block].start
            };
            let accesses = between(uses, start, end);
            self.budget.spend(1 + accesses.len()).ok()?;
            if accesses
                .iter()
                .any(|a| a.effect != Effect::Read && a.bytes.overlap(load.bytes).is_some())
            {
                return Some(false);
            }
            if block != load.block {
                let incoming = self.flow.incoming(block);
                self.budget.spend(incoming.len()).ok()?;
                let new = incoming
                    .iter()
                    .map(|edge| edge.source)
                    .filter(|&b| seen.insert(b));
                stack.extend(new.map(|block| (block, survey.timeline.blocks[block].end)));
            }
            next = stack.pop();
        }
        Some(true)
    }
}

fn between(uses: &SlotUses, start: Time, end: Time) -> &[Access] {
    let index = |time| uses.accesses.partition_point(|access| access.time < time);
    &uses.accesses[index(start)..index(end)]
}
