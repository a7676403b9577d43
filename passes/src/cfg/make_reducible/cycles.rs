//! Finds the cycles with several entries.
//!
//! A cycle is a strongly connected component. Those within it are the components of what is left
//! without its entries, as in Steensgaard's loop forest.

use super::Cycle;
use crate::budget::Budget;
use crate::cfg::hub::Refusal;
use crate::ir::flow::{Edge, Flow};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function};

/// Each cycle comes before those within it.
pub(super) fn irreducible_cycles(
    func: &Function,
    flow: &Flow,
    budget: &Budget,
) -> Result<Vec<Cycle>, Refusal> {
    let mut finder = Finder {
        func,
        flow,
        marks: SecondaryMap::new(),
        last_mark: 0,
    };
    let mut cycles = Vec::new();
    let mut regions = vec![flow.domtree.cfg_postorder().to_vec()];
    while let Some(region) = regions.pop() {
        if !region.iter().any(|&block| is_side_entry(flow, block)) {
            continue;
        }
        budget.spend(region.iter().map(|&b| flow.incoming(b).len()).sum())?;
        for component in finder.components(&region) {
            let (mut entries, rest): (Vec<_>, Vec<_>) =
                component.iter().partition(|&&b| finder.is_entry(b));
            if entries.len() > 1 {
                entries.sort_unstable_by_key(|&entry| flow.rank(entry));
                cycles.push(Cycle { entries });
            }
            if rest.len() > 1 {
                regions.push(rest);
            }
        }
    }
    Ok(cycles)
}

/// Whether an edge leads back to `block` from one that it does not dominate. The first block of
/// every irreducible cycle has such an edge.
fn is_side_entry(flow: &Flow, block: Block) -> bool {
    let mut sources = flow.incoming(block).iter().map(|edge| edge.source);
    sources.any(|source| flow.rank(source) > flow.rank(block) && !flow.dominates(block, source))
}

struct Finder<'a> {
    func: &'a Function,
    flow: &'a Flow,
    /// Blocks with equal marks are in one set. A new mark makes a new set, with nothing to clear.
    marks: SecondaryMap<Block, usize>,
    last_mark: usize,
}

impl Finder<'_> {
    fn new_mark(&mut self) -> usize {
        self.last_mark += 1;
        self.last_mark
    }

    /// Moves `block` to the set `to`, if it is in `from`.
    fn claim(&mut self, block: Block, from: usize, to: usize) -> bool {
        let is_member = self.marks[block] == from;
        if is_member {
            self.marks[block] = to;
        }
        is_member
    }

    /// The components of `region` with several blocks, by Kosaraju's algorithm. Each gets a mark.
    fn components(&mut self, region: &[Block]) -> Vec<Vec<Block>> {
        let (postorder, visited) = self.postorder(region);
        let mut components = Vec::new();
        for root in postorder.into_iter().rev() {
            let mark = self.new_mark();
            if !self.claim(root, visited, mark) {
                continue;
            }
            let (mut component, mut stack) = (Vec::new(), vec![root]);
            while let Some(block) = stack.pop() {
                component.push(block);
                let sources = self.flow.incoming(block).iter().map(|edge| edge.source);
                stack.extend(sources.filter(|&source| self.claim(source, visited, mark)));
            }
            if component.len() > 1 {
                components.push(component);
            }
        }
        components
    }

    /// A postorder of `region`, and the mark that its blocks now have.
    fn postorder(&mut self, region: &[Block]) -> (Vec<Block>, usize) {
        let (unseen, visited) = (self.new_mark(), self.new_mark());
        for &block in region {
            self.marks[block] = unseen;
        }
        let (func, mut order, mut stack) = (self.func, Vec::new(), Vec::new());
        for &root in region {
            if self.claim(root, unseen, visited) {
                stack.push((root, Edge::leaving(func, root)));
            }
            while let Some((block, edges)) = stack.last_mut() {
                let mut targets = edges.map(|edge| edge.target(func));
                if let Some(next) = targets.find(|&next| self.claim(next, unseen, visited)) {
                    stack.push((next, Edge::leaving(func, next)));
                } else {
                    order.push(*block);
                    stack.pop();
                }
            }
        }
        (order, visited)
    }

    /// Whether `block` can be reached from outside its component.
    fn is_entry(&self, block: Block) -> bool {
        let mut edges = self.flow.incoming(block).iter();
        edges.any(|edge| self.marks[edge.source] != self.marks[block])
    }
}
