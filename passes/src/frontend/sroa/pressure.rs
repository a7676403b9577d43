//! Whether a slot's pieces would crowd the registers of a loop.
//!
//! Think of an interpreter's state: each iteration takes one of many arms, and that touches a few
//! fields. Promoted, every field is a parameter where the arms meet, and the register allocator
//! moves those that do not fit on every iteration.

use super::pieces::Split;
use super::refusal::Refusal;
use super::survey::{Manner, SlotUses, Survey};
use crate::ir::flow::{Edge, Flow};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function};
use smallvec::SmallVec;
use std::cell::OnceCell;

/// About how many values stay in registers across a call, and how many of one class do elsewhere.
pub(super) const REGISTERS_ACROSS_CALLS: u64 = 4;
pub(super) const REGISTERS_IN_CLASS: u64 = 12;

/// A block is taken to run in at least one of so many iterations.
const RAREST: u64 = 1024;

pub(super) struct Pressure<'a> {
    func: &'a Function,
    flow: &'a Flow,
    survey: &'a Survey,
    /// For each block, in one of how many iterations of its loop it runs.
    rarity: OnceCell<SecondaryMap<Block, u64>>,
}

impl<'a> Pressure<'a> {
    pub fn new(func: &'a Function, flow: &'a Flow, survey: &'a Survey) -> Self {
        let rarity = OnceCell::new();
        Self {
            func,
            flow,
            survey,
            rarity,
        }
    }

    /// The joins of `split` must have been placed.
    pub fn check(&self, uses: &SlotUses, split: &Split) -> Result<(), Refusal> {
        if split.pieces.len() as u64 <= REGISTERS_ACROSS_CALLS {
            return Ok(());
        }
        let timeline = &self.survey.timeline;
        let mut params = SmallVec::<[(Block, bool); 32]>::new();
        for piece in &split.pieces {
            // A slot that is first used inside a loop is a temporary, and dead at its header.
            let is_carried =
                |&&join: &&Block| uses.accesses[0].time < timeline.blocks[join].iteration.0;
            let joins = piece.joins.iter().filter(is_carried);
            params.extend(joins.map(|&join| (join, piece.shape.ty.is_int())));
        }
        params.sort_unstable();
        let mut loss = 0;
        for alike in params.chunk_by(|a, b| a == b) {
            let (join, count) = (alike[0].0, alike.len() as u64);
            let (start, end) = timeline.blocks[join].iteration;
            let registers = match timeline.has_call_between(start, end) {
                true => REGISTERS_ACROSS_CALLS,
                false => REGISTERS_IN_CLASS,
            };
            if count > registers {
                loss += (count - registers) * self.frequency(join);
            }
        }
        let freed = uses
            .accesses
            .iter()
            .filter(|a| !matches!(a.manner, Manner::Opaque(_)));
        let gains = freed.map(|a| split.touching(a.bytes).len() as u64 * self.frequency(a.block));
        (loss == 0 || loss <= gains.sum())
            .then_some(())
            .ok_or(Refusal::Crowded)
    }

    fn frequency(&self, block: Block) -> u64 {
        let rarity = self.rarity.get_or_init(|| self.rarities())[block];
        self.survey.timeline.blocks[block].weight * RAREST / rarity
    }

    /// A branch takes each edge that stays in its loop equally often. A join undoes its choice.
    fn rarities(&self) -> SecondaryMap<Block, u64> {
        let (flow, blocks) = (self.flow, &self.survey.timeline.blocks);
        let mut rarity = SecondaryMap::with_default(1);
        for &block in flow.domtree.cfg_rpo() {
            let stays = |edge: &Edge| blocks[edge.target(self.func)].weight >= blocks[block].weight;
            let ways = Edge::leaving(self.func, block).filter(stays).count().max(1) as u64;
            for child in flow.domtree.children(block) {
                let is_arm =
                    flow.incoming(child).len() == 1 && blocks[child].weight == blocks[block].weight;
                rarity[child] = RAREST.min(rarity[block] * if is_arm { ways } else { 1 });
            }
        }
        rarity
    }
}
