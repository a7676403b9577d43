//! Finds the blocks of each fast copy, and the values that pass in and out of them.

use cranelift_codegen::dominator_tree::DominatorTree;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::flowgraph::ControlFlowGraph;
use cranelift_codegen::ir::{
    Block, Function, Inst, InstructionData, Opcode, StackSlot, Value, ValueDef,
};

/// Blocks that are entered only at the first, that call nothing, and whose values reach other blocks
/// only as the arguments of their exits.
pub(super) struct Region {
    /// Each comes after those that dominate it.
    pub blocks: Vec<Block>,
    /// The values from outside that it uses.
    pub inputs: Vec<Value>,
    pub exits: Vec<Exit>,
    /// The stack slots that it uses. No other block does.
    pub slots: Vec<StackSlot>,
}

/// Where some edges out of a region lead.
pub(super) struct Exit {
    /// The branch of the first of them.
    pub branch: Inst,
    pub target: Block,
    /// Each argument, and whether the region defines it.
    pub args: Vec<(Value, bool)>,
}

impl Exit {
    pub fn is(&self, target: Block, args: impl Iterator<Item = Value>) -> bool {
        self.target == target && self.args.iter().map(|arg| arg.0).eq(args)
    }
}

/// For each block, the position of its region's entry in the list of entries.
type Owners = SecondaryMap<Block, Option<usize>>;

/// The regions that start at `entries`. One that breaks a rule of [`Region`] is left out.
pub(super) fn find(func: &Function, entries: &[Block]) -> Vec<Region> {
    let cfg = ControlFlowGraph::with_function(func);
    let domtree = DominatorTree::with_function(func, &cfg);
    let mut owners = Owners::new();
    let claim = |(number, &entry): (usize, &Block)| {
        let (mut blocks, mut stack) = (Vec::new(), vec![entry]);
        while let Some(block) = stack.pop() {
            if domtree.is_reachable(block) && owners[block].is_none() && can_move(func, block) {
                owners[block] = Some(number);
                blocks.push(block);
                stack.extend(domtree.children(block));
            }
        }
        blocks
    };
    let claimed: Vec<Vec<Block>> = entries.iter().enumerate().map(claim).collect();
    let leaks = leaks(func, &owners, entries.len());

    let is_closed = |(number, blocks): &(usize, Vec<Block>)| {
        let is_inside = |block| owners[block] == Some(*number);
        let sources = |&block: &Block| cfg.pred_iter(block).map(|edge| edge.block);
        blocks.split_first().is_some_and(|(entry, others)| {
            !leaks[*number]
                && func.dfg.num_block_params(*entry) == 0
                && !sources(entry).any(is_inside)
                && others.iter().flat_map(sources).all(is_inside)
        })
    };
    let closed = claimed.into_iter().enumerate().filter(is_closed);
    closed
        .map(|(_, blocks)| Region::of(func, blocks, &owners))
        .collect()
}

/// Whether `block` is cold, as those of fast copies are, and would do the same in another frame.
fn can_move(func: &Function, block: Block) -> bool {
    use InstructionData::*;
    let can_move = |inst| match func.dfg.insts[inst] {
        Jump { .. } | Brif { .. } | Load { .. } | Store { .. } | StackAddr { .. } => true,
        UnaryImm { .. } | UnaryIeee32 { .. } | UnaryIeee64 { .. } | UnaryConst { .. } => true,
        IntCompare { .. } | FloatCompare { .. } | Shuffle { .. } => true,
        Ternary { .. } | TernaryImm8 { .. } | Binary { .. } | BinaryImm8 { .. } => true,
        Unary { opcode, .. } => !opcode.other_side_effects(),
        LoadNoOffset { opcode, .. } => opcode == Opcode::Bitcast,
        _ => false,
    };
    func.layout.is_cold(block) && func.layout.block_insts(block).all(can_move)
}

/// For each region, whether another block uses one of its values or slots.
fn leaks(func: &Function, owners: &Owners, count: usize) -> Vec<bool> {
    let mut leaks = vec![false; count];
    let mut users = SecondaryMap::<StackSlot, Option<Option<usize>>>::new();
    for block in func.layout.blocks() {
        for inst in func.layout.block_insts(block) {
            let values = func.dfg.inst_values(inst);
            let makers = values.filter_map(|value| owner(func, owners, value));
            for maker in makers.filter(|&maker| Some(maker) != owners[block]) {
                leaks[maker] = true;
            }
            let Some(slot) = func.dfg.insts[inst].stack_slot() else {
                continue;
            };
            let first = *users[slot].get_or_insert(owners[block]);
            if first != owners[block] {
                (first.into_iter().chain(owners[block])).for_each(|user| leaks[user] = true);
            }
        }
    }
    leaks
}

fn owner(func: &Function, owners: &Owners, value: Value) -> Option<usize> {
    match func.dfg.value_def(value) {
        ValueDef::Result(inst, _) => owners[func.layout.inst_block(inst)?],
        ValueDef::Param(block, _) => owners[block],
        ValueDef::Union(..) => None,
    }
}

impl Region {
    fn of(func: &Function, blocks: Vec<Block>, owners: &Owners) -> Self {
        let (dfg, own) = (&func.dfg, owners[blocks[0]]);
        let is_own = |value| owner(func, owners, value) == own;
        let (mut inputs, mut exits, mut slots) = (Vec::new(), Vec::<Exit>::new(), Vec::new());
        let mut seen = EntitySet::new();
        let mut note = |value| {
            let value = dfg.resolve_aliases(value);
            inputs.extend((!is_own(value) && seen.insert(value)).then_some(value));
        };
        for inst in blocks.iter().flat_map(|&b| func.layout.block_insts(b)) {
            dfg.inst_args(inst).iter().copied().for_each(&mut note);
            let slot = dfg.insts[inst].stack_slot();
            slots.extend(slot.filter(|slot| !slots.contains(slot)));
            for call in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
            {
                let target = call.block(&dfg.value_lists);
                let args = || {
                    let values = call.args(&dfg.value_lists).filter_map(|arg| arg.as_value());
                    values.map(|value| dfg.resolve_aliases(value))
                };
                if owners[target] == own {
                    args().for_each(&mut note);
                } else if !exits.iter().any(|exit| exit.is(target, args())) {
                    exits.push(Exit {
                        branch: inst,
                        target,
                        args: args().map(|value| (value, is_own(value))).collect(),
                    });
                }
            }
        }
        Self {
            blocks,
            inputs,
            exits,
            slots,
        }
    }
}
