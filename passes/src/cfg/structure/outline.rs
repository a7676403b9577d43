//! Decides where each block goes.
//!
//! As in Ramsey's "Beyond Relooper", the tree follows the dominator tree. A block's *region* is the
//! block, its branch with the regions that only one of its edges reaches, and then the regions of
//! the *merges* that it dominates, in reverse postorder. So definitions stay ahead of their uses.
//! The one exception is a loop's exit block, which follows the whole loop.

use crate::ir::flow::{Edge, Flow, Forest, LoopId};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function};

/// What an edge becomes.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Role {
    Break,
    Continue,
    /// It is the only way to its target, whose region goes in its place.
    Inline,
    /// It falls out of the ifs around it, towards a merge.
    Fall,
}

#[derive(Clone, Default)]
pub(super) struct Region {
    /// The edges into the block, but for back edges.
    pub arrivals: usize,
    pub merges: Vec<Block>,
    pub is_loop: bool,
    /// The exit block of the loop that starts here.
    pub follow: Option<Block>,
    /// The edges that fall out of the region's end.
    pub falls: usize,
    /// The blocks in the region.
    pub size: usize,
}

pub(super) struct Outline {
    flow: Flow,
    forest: Forest,
    pub regions: SecondaryMap<Block, Region>,
}

impl Outline {
    /// Outlines `func`, after giving each loop an exit block of its own. `func` is reducible, and
    /// no loop has two exit blocks.
    pub fn prepare(func: &mut Function) -> Self {
        let mut outline = Self::blank(func);
        let exits = outline.exits(func);
        let is_shared = |edges: &&Vec<Edge>| {
            let arrivals = |edge: &Edge| outline.flow.incoming(edge.target(func)).len();
            edges.first().map(arrivals) > Some(edges.len())
        };
        let shared: Vec<_> = exits.values().filter(is_shared).collect();
        if !shared.is_empty() {
            for edges in shared {
                Edge::funnel(func, edges);
            }
            outline = Self::blank(func);
        }
        outline.fill(func);
        outline
    }

    fn blank(func: &Function) -> Self {
        let flow = Flow::of(func);
        Self {
            forest: Forest::of(&flow),
            regions: SecondaryMap::new(),
            flow,
        }
    }

    fn exits(&self, func: &Function) -> SecondaryMap<LoopId, Vec<Edge>> {
        let mut exits = SecondaryMap::<LoopId, Vec<Edge>>::new();
        for edge in self.flow.edges(func) {
            if let Some(lp) = self.loop_left_by(func, edge) {
                exits[lp].push(edge);
            }
        }
        exits
    }

    fn loop_left_by(&self, func: &Function, edge: Edge) -> Option<LoopId> {
        self.forest.left_by(edge.source, edge.target(func)).next()
    }

    fn fill(&mut self, func: &Function) {
        let mut followed = SecondaryMap::<Block, Option<Block>>::new();
        for edge in self.flow.edges(func) {
            let target = edge.target(func);
            if let Some(lp) = self.loop_left_by(func, edge) {
                let header = self.forest.header(lp);
                self.regions[header].follow = Some(target);
                followed[target] = Some(header);
            } else if self.flow.dominates(target, edge.source) {
                self.regions[target].is_loop = true;
            } else {
                self.regions[target].arrivals += 1;
            }
        }

        for &block in self.flow.domtree.cfg_postorder() {
            let roles = Edge::leaving(func, block).map(|edge| self.role(func, edge));
            let own = roles.filter(|&role| role == Role::Fall).count();
            let merges = self.regions[block].merges.iter();
            let caught: usize = merges.map(|&merge| self.regions[merge].arrivals).sum();
            let region = &mut self.regions[block];
            region.merges.reverse();
            region.falls = region.falls + own - caught;
            region.size += 1;

            let (falls, size, is_merge) = (region.falls, region.size, region.arrivals > 1);
            if let Some(parent) = followed[block].or(self.flow.domtree.idom(block)) {
                let parent = &mut self.regions[parent];
                parent.falls += falls;
                parent.size += size;
                parent.merges.extend(is_merge.then_some(block));
            }
        }
    }

    /// `edge` must be as it was when the outline was made.
    pub fn role(&self, func: &Function, edge: Edge) -> Role {
        let target = edge.target(func);
        if self.loop_left_by(func, edge).is_some() {
            Role::Break
        } else if self.flow.dominates(target, edge.source) {
            Role::Continue
        } else if self.regions[target].arrivals == 1 {
            Role::Inline
        } else {
            Role::Fall
        }
    }
}
