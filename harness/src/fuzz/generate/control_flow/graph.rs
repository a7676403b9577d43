//! Draws a control-flow graph, with no instructions yet.

use super::TYPES;
use crate::fuzz::dice::Dice;
use cranelift_codegen::ir::Type;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Ending {
    Return,
    Trap,
    Jump,
    Branch,
    Table,
    TryCall,
}

pub(super) struct Node {
    /// After the budget.
    pub parameters: Vec<Type>,
    pub ending: Ending,
    /// The last is taken when the budget is spent, if it leads forwards.
    pub successors: Vec<usize>,
}

/// How a graph is drawn.
pub(super) struct Style {
    /// At most 32.
    pub blocks: usize,
    /// The percentage of the edges that lead no further than the next block.
    pub near: usize,
    /// The most blocks by which the others lead ahead.
    pub reach: usize,
    /// The percentage of graphs that end in blocks with no way out.
    pub endless: u32,
    pub has_exceptions: bool,
}

pub(super) fn draw_graph(dice: &mut Dice, style: &Style) -> Vec<Node> {
    use Ending::*;
    let count = style.blocks;
    // From this block on, only the end of the budget leaves the function.
    let endless = if dice.percent(style.endless) {
        3 + dice.below(count - 3)
    } else {
        count
    };
    let node = |block: usize| {
        let endings = [
            (1, Return),
            (1, Trap),
            (8, Jump),
            (22, Branch),
            (4, Table),
            (if style.has_exceptions { 4 } else { 0 }, TryCall),
        ];
        let ending = match block {
            0 => dice.pick(&[Jump, Branch]),
            _ if block == endless - 1 => Return,
            _ if block == endless - 2 && endless < count => Branch,
            _ if block >= endless => dice.weighted(&endings[2..]),
            _ => dice.weighted(&endings),
        };
        let edges = match ending {
            Return | Trap => 0,
            Jump => 1,
            Branch => 2,
            Table | TryCall => 2 + dice.below(4),
        };
        let first = if block >= endless { endless } else { 1 };
        let back = |dice: &mut Dice| first + dice.below(block + 1 - first);
        let target = |edge: usize| match dice.below(100) {
            _ if block == endless - 2 && endless < count => endless - edge.min(1),
            _ if block == count - 1 => back(dice),
            0..=39 if block > 0 && edge + 1 < edges => back(dice),
            0..=7 if block > 0 => back(dice),
            roll if roll < style.near => block + 1,
            _ => block + 1 + dice.below(style.reach.min(count - block - 1)),
        };
        Node {
            successors: (0..edges).map(target).collect(),
            parameters: (0..dice.below(5)).map(|_| dice.pick(&TYPES)).collect(),
            ending,
        }
    };
    (0..count).map(node).collect()
}

/// For each block, a bit for each that dominates it. Only the entry dominates a dead block.
pub(super) fn dominators(nodes: &[Node]) -> Vec<u32> {
    let mut sets = vec![u32::MAX; nodes.len()];
    sets[0] = 1;
    for _ in nodes {
        for (block, node) in nodes.iter().enumerate() {
            for &successor in &node.successors {
                sets[successor] &= sets[block] | 1 << successor;
            }
        }
    }
    let sets = sets.into_iter().enumerate();
    sets.map(|(block, set)| if set == u32::MAX { 1 | 1 << block } else { set })
        .collect()
}
