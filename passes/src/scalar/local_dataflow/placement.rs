//! Moves what is unlikely out of the way, so that the likely path takes no jump.
//!
//! Cranelift emits cold blocks after all others. These steps come last, since to them a cold mark
//! is only a place.

use crate::analysis::frequency::BlockFrequency;
use crate::ir::flow::{Edge, Flow};
use crate::ir::insts;
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::{Block, Function, Opcode};
use cranelift_codegen::packed_option::PackedOption;

/// An arm goes out of line if the other is this many times as likely. There it costs two jumps.
const ODDS: u64 = 3;

/// Marks the unlikely arms of branches cold, unless they hold a loop. Returns how many blocks.
pub(super) fn sink_unlikely(func: &mut Function, flow: &Flow, frequency: &BlockFrequency) -> usize {
    let forest = &frequency.forest;
    let mut above_loops = EntitySet::new();
    for lp in forest.outermost_first() {
        let mut above = Some(forest.header(lp));
        while let Some(block) = above.filter(|&block| above_loops.insert(block)) {
            above = flow.domtree.idom(block);
        }
    }
    let (mut sunk, mut count) = (EntitySet::new(), 0);
    for &block in flow.domtree.cfg_rpo() {
        let is_unlikely = match flow.incoming(block) {
            &[edge] if !sunk.contains(edge.source) && is_brif(func, edge.source) => {
                let weights = frequency.branch_weights(func, flow, edge.source);
                ODDS * weights[edge.index] < weights[1 - edge.index]
                    && forest.left_by(edge.source, block).next().is_none()
            }
            [] => false,
            edges => edges.iter().all(|edge| sunk.contains(edge.source)),
        };
        if is_unlikely && !above_loops.contains(block) && !func.layout.is_cold(block) {
            func.layout.set_cold(block);
            sunk.insert(block);
            count += 1;
        }
    }
    count
}

/// Gives a cold block to each edge that would stand between a branch and its likelier target.
/// Returns how many.
///
/// Cranelift puts the moves of a critical edge right after its branch, and the other edge then has
/// to jump over them. If there are none, the new block disappears.
pub(super) fn sink_edges(func: &mut Function, flow: &Flow, frequency: &BlockFrequency) -> usize {
    let mut next = SecondaryMap::<Block, PackedOption<Block>>::new();
    let warm = Vec::from_iter(
        flow.domtree
            .cfg_rpo()
            .copied()
            .filter(|&b| !func.is_effectively_cold(b)),
    );
    warm.windows(2)
        .for_each(|pair| next[pair[0]] = pair[1].into());
    let mut edges = Vec::new();
    for &block in warm.iter().filter(|&&block| is_brif(func, block)) {
        let weights = frequency.branch_weights(func, flow, block);
        let follows = |edge: Edge| next[block] == edge.target(func).into();
        let Some(near) = Edge::leaving(func, block).find(|&edge| follows(edge)) else {
            continue;
        };
        let far = Edge {
            index: 1 - near.index,
            ..near
        };
        let target = far.target(func);
        if flow.incoming(target).len() > 1
            && flow.rank(target) > flow.rank(block)
            && !func.is_effectively_cold(target)
            && weights[far.index] <= weights[near.index]
        {
            edges.push(far);
        }
    }
    for edge in &edges {
        let block = edge.split(func).source;
        func.layout.set_cold(block);
    }
    edges.len()
}

fn is_brif(func: &Function, block: Block) -> bool {
    (func.layout.last_inst(block)).is_some_and(|end| insts::opcode(func, end) == Opcode::Brif)
}
