//! Which values are live into each block, and how many registers each block needs.

use crate::analysis::machine::{PerClass, class_of};
use crate::budget::Budget;
use crate::ir::flow::{Flow, defining_block};
use crate::ir::insts;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Value};
use cranelift_codegen::packed_option::PackedOption;
use smallvec::SmallVec;
use std::cell::OnceCell;
use std::ops::Range;

/// The most blocks that all values together may be live into, for each instruction.
const STEPS_PER_INST: usize = 48;

/// The range of a value that is used outside its block.
pub(super) struct LiveRange {
    pub value: Value,
    pub home: Block,
    /// The other blocks that use it, each once.
    pub users: SmallVec<[Block; 4]>,
    blocks: Range<usize>,
    /// The blocks in sorted order, made on demand because few live ranges are ever searched.
    sorted_blocks: OnceCell<Box<[Block]>>,
}

pub(super) struct Liveness {
    /// In the order of their values.
    pub ranges: Vec<LiveRange>,
    blocks: Vec<Block>,
}

impl Liveness {
    /// The liveness of `func`. None if it is over budget.
    pub fn of(func: &Function, flow: &Flow, budget: &Budget) -> Option<Self> {
        let mut ranges = global_values(func);
        ranges.sort_unstable_by_key(|range| range.value);
        let mut latest = SecondaryMap::<Block, PackedOption<Value>>::new();
        latest.resize(func.dfg.num_blocks());
        let budget = budget.linear_share(func, STEPS_PER_INST);
        let mut blocks = Vec::new();
        for range in &mut ranges {
            let mut reach = |blocks: &mut Vec<Block>, block| {
                if block != range.home && latest[block] != range.value.into() {
                    latest[block] = range.value.into();
                    blocks.push(block);
                }
            };
            // The list is its own queue.
            let (start, mut next) = (blocks.len(), blocks.len());
            range
                .users
                .iter()
                .for_each(|&user| reach(&mut blocks, user));
            while let Some(&block) = blocks.get(next) {
                let edges = flow.incoming(block);
                budget.spend(edges.len()).ok()?;
                edges.iter().for_each(|e| reach(&mut blocks, e.source));
                next += 1;
            }
            range.blocks = start..next;
        }
        Some(Self { ranges, blocks })
    }

    /// The blocks that `range` is live into.
    pub fn blocks(&self, range: &LiveRange) -> &[Block] {
        &self.blocks[range.blocks.clone()]
    }

    pub fn is_live_in(&self, value: Value, block: Block) -> bool {
        let position = self
            .ranges
            .binary_search_by_key(&value, |range| range.value);
        position.map(|at| &self.ranges[at]).is_ok_and(|range| {
            let sorted = range.sorted_blocks.get_or_init(|| {
                let mut blocks = Box::<[Block]>::from(self.blocks(range));
                blocks.sort_unstable();
                blocks
            });
            sorted.binary_search(&block).is_ok()
        })
    }

    /// The values that are live into other blocks than their own.
    pub fn global(&self) -> EntitySet<Value> {
        let mut global = EntitySet::new();
        global.extend(self.ranges.iter().rev().map(|range| range.value));
        global
    }
}

/// The values that other blocks use, with those users.
fn global_values(func: &Function) -> Vec<LiveRange> {
    let mut ranges = Vec::<LiveRange>::new();
    let mut index = SecondaryMap::<Value, Option<u32>>::new();
    index.resize(func.dfg.num_values());
    for block in func.layout.blocks() {
        for inst in func.layout.block_insts(block) {
            insts::visit_operands(func, inst, |value| {
                let Some(home) = defining_block(func, value).filter(|&home| home != block) else {
                    return;
                };
                let position = *index[value].get_or_insert_with(|| {
                    ranges.push(LiveRange {
                        value,
                        home,
                        users: SmallVec::new(),
                        blocks: 0..0,
                        sorted_blocks: OnceCell::new(),
                    });
                    ranges.len() as u32 - 1
                });
                let users = &mut ranges[position as usize].users;
                if users.last() != Some(&block) {
                    users.push(block);
                }
            });
        }
    }
    ranges
}

/// For each block, the most registers that values which never leave it need at once.
pub(super) fn local_pressure(
    func: &Function,
    global: &EntitySet<Value>,
) -> SecondaryMap<Block, PerClass> {
    let mut peaks = SecondaryMap::<Block, PerClass>::with_capacity(func.dfg.num_blocks());
    let mut live = EntitySet::with_capacity(func.dfg.num_values());
    let class = |value| class_of(func.dfg.value_type(value));
    let is_constant = |value| {
        let def = func.dfg.value_def(value).inst();
        def.is_some_and(|def| insts::is_constant(func, def))
    };
    for block in func.layout.blocks() {
        let (mut now, mut peak) = ([0; 2], [0; 2]);
        for inst in func.layout.block_insts(block).rev() {
            for &result in func.dfg.inst_results(inst) {
                now[class(result)] -= i32::from(live.contains(result));
            }
            insts::visit_operands(func, inst, |value| {
                if !global.contains(value) && !is_constant(value) && live.insert(value) {
                    now[class(value)] += 1;
                }
            });
            peak = [peak[0].max(now[0]), peak[1].max(now[1])];
        }
        peaks[block] = peak;
    }
    peaks
}
