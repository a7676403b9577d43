//! Which values are live into each block, and how many registers each block needs.

use super::machine::{PerClass, class_of};
use crate::flow::{Flow, defining_block};
use crate::insts;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Value};
use smallvec::SmallVec;

/// The most blocks that all values together may be live into, for each instruction.
const BUDGET: usize = 48;

/// The life of a value that is used outside its block.
pub(super) struct Life {
    pub value: Value,
    pub home: Block,
    /// The other blocks that use it, each once.
    pub users: SmallVec<[Block; 4]>,
    /// The blocks that it is live into.
    pub blocks: Vec<Block>,
}

pub(super) struct Liveness {
    pub lives: Vec<Life>,
    live_in: SecondaryMap<Block, Vec<Value>>,
}

impl Liveness {
    /// None if it is over budget.
    pub fn of(func: &Function, flow: &Flow) -> Option<Self> {
        let mut lives = Vec::<Life>::new();
        let mut index = SecondaryMap::<Value, Option<u32>>::with_capacity(func.dfg.num_values());
        for block in func.layout.blocks() {
            for inst in func.layout.block_insts(block) {
                for value in func.dfg.inst_values(inst) {
                    let Some(home) = defining_block(func, value).filter(|&home| home != block)
                    else {
                        continue;
                    };
                    let position = *index[value].get_or_insert_with(|| {
                        lives.push(Life {
                            value,
                            home,
                            users: SmallVec::new(),
                            blocks: Vec::new(),
                        });
                        lives.len() as u32 - 1
                    });
                    let users = &mut lives[position as usize].users;
                    if users.last() != Some(&block) {
                        users.push(block);
                    }
                }
            }
        }

        // Each block's list comes out sorted.
        lives.sort_unstable_by_key(|life| life.value);
        let mut live_in = SecondaryMap::<Block, Vec<Value>>::with_capacity(func.dfg.num_blocks());
        let mut budget = BUDGET * (func.dfg.num_insts() + 256);
        let mut stack = Vec::new();
        for life in &mut lives {
            stack.extend(&life.users);
            while let Some(block) = stack.pop() {
                if block != life.home && live_in[block].last() != Some(&life.value) {
                    live_in[block].push(life.value);
                    life.blocks.push(block);
                    let edges = flow.incoming(block);
                    budget = budget.checked_sub(edges.len())?;
                    stack.extend(edges.iter().map(|edge| edge.source));
                }
            }
        }
        Some(Self { lives, live_in })
    }

    pub fn is_live_in(&self, value: Value, block: Block) -> bool {
        self.live_in[block].binary_search(&value).is_ok()
    }

    /// The values that are live into other blocks than their own.
    pub fn global(&self) -> EntitySet<Value> {
        let mut global = EntitySet::new();
        global.extend(self.lives.iter().map(|life| life.value));
        global
    }
}

/// For each block, the most registers that values which never leave it need at once.
pub(super) fn local_pressure(
    func: &Function,
    global: &EntitySet<Value>,
) -> SecondaryMap<Block, PerClass> {
    let mut peaks = SecondaryMap::<Block, PerClass>::with_capacity(func.dfg.num_blocks());
    let mut live = EntitySet::with_capacity(func.dfg.num_values());
    let class = |value| class_of(func.dfg.value_type(value));
    for block in func.layout.blocks() {
        let mut now = [0; 2];
        for inst in func.layout.block_insts(block).rev() {
            for &result in func.dfg.inst_results(inst) {
                now[class(result)] -= i32::from(live.contains(result));
            }
            for value in func.dfg.inst_values(inst) {
                let def = func.dfg.value_def(value).inst();
                if !global.contains(value)
                    && !def.is_some_and(|def| insts::is_constant(func, def))
                    && live.insert(value)
                {
                    now[class(value)] += 1;
                }
            }
            peaks[block] = [0, 1].map(|class| peaks[block][class].max(now[class]));
        }
    }
    peaks
}
