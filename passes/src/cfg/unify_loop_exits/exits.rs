//! Finds the loops with several exit blocks, and gives each exit to the outermost that it leaves.
//!
//! An edge may leave a thousand loops, so nothing here takes a step for each.

use crate::ir::flow::{Edge, Flow, Forest, LoopId};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Value};
use smallvec::SmallVec;

/// A loop with several exit blocks. The numbers are positions in the list of such loops.
pub(super) struct Unification {
    pub id: LoopId,
    pub children: Vec<usize>,
    /// Its exits that leave no such loop around it, in the order of their homes.
    pub exits: Vec<Exit>,
    /// The values that are defined in the loop and used outside it.
    pub values: Vec<Value>,
}

#[derive(Clone, Copy)]
pub(super) struct Exit {
    pub edge: Edge,
    /// The innermost such loop around it.
    pub home: usize,
}

/// The loops with several exit blocks, in preorder.
pub(super) fn loops_to_unify(func: &Function, flow: &Flow, forest: &Forest) -> Vec<Unification> {
    let mut leaving = SecondaryMap::<LoopId, Vec<Edge>>::new();
    for edge in flow.edges(func) {
        if let Some(lp) = forest.left_by(edge.source, edge.target(func)).next() {
            leaving[lp].push(edge);
        }
    }
    let order = preorder(forest);
    let has_several = has_several_targets(func, forest, &order, &leaving);

    let (mut loops, mut around) = (Vec::<Unification>::new(), Vec::<usize>::new());
    for (id, _) in order {
        let holds = |index: usize, block| forest.contains(loops[index].id, block);
        around.truncate(around.partition_point(|&index| holds(index, forest.header(id))));
        if has_several[id] {
            let index = loops.len();
            if let Some(&parent) = around.last() {
                loops[parent].children.push(index);
            }
            around.push(index);
            loops.push(Unification {
                id,
                children: Vec::new(),
                exits: Vec::new(),
                values: Vec::new(),
            });
        }
        for &edge in &leaving[id] {
            let stays_in = |&index: &usize| forest.contains(loops[index].id, edge.target(func));
            if let left @ [outermost, ..] = &around[around.partition_point(stays_in)..] {
                let home = left[left.len() - 1];
                loops[*outermost].exits.push(Exit { edge, home });
            }
        }
    }
    for lp in &mut loops {
        lp.exits.sort_by_key(|exit| exit.home);
    }
    loops
}

/// Each loop, with the number of loops around it.
fn preorder(forest: &Forest) -> Vec<(LoopId, usize)> {
    let (mut children, mut stack) = (SecondaryMap::<LoopId, Vec<LoopId>>::new(), Vec::new());
    for lp in forest.outermost_first() {
        match forest.parent(lp) {
            Some(parent) => children[parent].push(lp),
            None => stack.push((lp, 0)),
        }
    }
    stack.reverse();
    let mut order = Vec::new();
    while let Some((lp, depth)) = stack.pop() {
        order.push((lp, depth));
        stack.extend(children[lp].iter().rev().map(|&child| (child, depth + 1)));
    }
    order
}

/// Whether each loop has several exit blocks. It is enough for each loop to tell its parent of the
/// two targets that lie furthest out.
fn has_several_targets(
    func: &Function,
    forest: &Forest,
    order: &[(LoopId, usize)],
    leaving: &SecondaryMap<LoopId, Vec<Edge>>,
) -> SecondaryMap<LoopId, bool> {
    // Each target is listed with the number of loops that an edge to it stays in.
    let mut targets = SecondaryMap::<LoopId, SmallVec<[(usize, Block); 4]>>::new();
    let mut around = Vec::new();
    for &(lp, depth) in order {
        around.truncate(depth);
        for target in leaving[lp].iter().map(|edge| edge.target(func)) {
            let kept = around.partition_point(|&outer| forest.contains(outer, target));
            targets[lp].push((kept, target));
        }
        around.push(lp);
    }
    let mut has_several = SecondaryMap::new();
    for &(lp, depth) in order.iter().rev() {
        let mut furthest = std::mem::take(&mut targets[lp]);
        furthest.retain(|&mut (kept, _)| kept <= depth);
        furthest.sort_unstable();
        furthest.dedup();
        furthest.truncate(2);
        has_several[lp] = furthest.len() == 2;
        if let Some(parent) = forest.parent(lp) {
            targets[parent].extend(furthest);
        }
    }
    has_several
}
