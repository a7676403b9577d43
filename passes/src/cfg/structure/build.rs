//! Writes out the tree, region by region, from a stack of work.

use super::guards::{Guard, Waiting};
use super::outline::{Outline, Role};
use super::{Node, Sequence, Transfer, Tree};
use crate::cfg::hub::{Refusal, Router};
use crate::ir::flow::Edge;
use cranelift_codegen::ir::{Block, Function, Value};

/// Something to append to a sequence.
enum Task {
    /// A block's region, with its loop if it is a header.
    Region(Block),
    /// A block's region, within that loop.
    Body(Block),
    Edge(Edge),
    /// A merge's region. The waiting edges from this position on arrive in front of it.
    Merge(Block, usize),
}

pub(super) fn build(
    func: &mut Function,
    outline: &Outline,
    router: &mut Router,
) -> Result<Tree, Refusal> {
    let tree = Tree::new();
    let entry = func.layout.entry_block().map(Task::Region);
    let mut builder = Builder {
        tasks: entry.into_iter().map(|task| (task, tree.root())).collect(),
        waiting: Vec::new(),
        func,
        outline,
        router,
        tree,
    };
    while let Some((task, sequence)) = builder.tasks.pop() {
        match task {
            Task::Region(block) => builder.region(block, sequence),
            Task::Body(block) => builder.body(block, sequence),
            Task::Edge(edge) => builder.edge(edge, sequence),
            Task::Merge(block, first) => builder.merge(block, first, sequence)?,
        }
    }
    Ok(builder.tree)
}

struct Builder<'a> {
    func: &'a mut Function,
    outline: &'a Outline,
    router: &'a mut Router,
    tree: Tree,
    /// The stack of work, whose last task is done first.
    tasks: Vec<(Task, Sequence)>,
    waiting: Vec<Waiting>,
}

impl Builder<'_> {
    fn region(&mut self, block: Block, sequence: Sequence) {
        let region = &self.outline.regions[block];
        if !region.is_loop {
            return self.body(block, sequence);
        }
        let body = self.tree.new_sequence();
        self.tree.push(sequence, Node::Loop(body));
        let follow = region.follow.map(|block| (Task::Region(block), sequence));
        self.tasks.extend(follow);
        self.tasks.push((Task::Body(block), body));
    }

    fn body(&mut self, block: Block, sequence: Sequence) {
        self.tree.push(sequence, Node::Block(block));
        for &merge in self.outline.regions[block].merges.iter().rev() {
            let task = Task::Merge(merge, self.waiting.len());
            self.tasks.push((task, sequence));
        }
        let mut edges = Edge::leaving(self.func, block);
        match (edges.next(), edges.next()) {
            (Some(then), Some(otherwise)) => self.branch([then, otherwise], sequence),
            (Some(edge), None) => self.tasks.push((Task::Edge(edge), sequence)),
            (None, _) => {
                let last = self.func.layout.last_inst(block);
                let last = last.expect("a block has a terminator");
                self.tree.push(sequence, Node::Leave(last));
            }
        }
    }

    /// If one arm never falls out, the other goes after the `if`, which keeps the tree shallow.
    fn branch(&mut self, edges: [Edge; 2], sequence: Sequence) {
        let condition = self.func.dfg.inst_args(edges[0].inst)[0];
        let arms = self.open_if(condition, sequence);
        let sizes = edges.map(|edge| self.closed_size(edge).unwrap_or(usize::MAX));
        let (first, second) = if sizes[1] < sizes[0] { (1, 0) } else { (0, 1) };
        let both_fall = sizes[first] == usize::MAX;
        let place = if both_fall { arms[second] } else { sequence };
        self.tasks.push((Task::Edge(edges[second]), place));
        self.tasks.push((Task::Edge(edges[first]), arms[first]));
    }

    /// The size of an edge's arm, if nothing falls out of it. A `break` counts least, so that a
    /// loop tends to end in its `continue`.
    fn closed_size(&self, edge: Edge) -> Option<usize> {
        let region = &self.outline.regions[edge.target(self.func)];
        match self.outline.role(self.func, edge) {
            Role::Break => Some(0),
            Role::Continue => Some(1),
            Role::Inline => (region.falls == 0).then_some(1 + region.size),
            Role::Fall => None,
        }
    }

    fn edge(&mut self, edge: Edge, sequence: Sequence) {
        self.tree.push(sequence, Node::Transfer(Transfer(edge)));
        match self.outline.role(self.func, edge) {
            Role::Break => self.tree.push(sequence, Node::Break),
            Role::Continue => self.tree.push(sequence, Node::Continue),
            Role::Inline => self.region(edge.target(self.func), sequence),
            Role::Fall => self.waiting.push(Waiting::Direct(edge)),
        }
    }

    fn merge(&mut self, block: Block, first: usize, sequence: Sequence) -> Result<(), Refusal> {
        let waiting = self.waiting.split_off(first);
        let total: usize = waiting.iter().map(Waiting::weight).sum();
        let passing = total - self.outline.regions[block].arrivals;
        if passing == 0 {
            for edge in waiting {
                edge.arrive(self.func, self.router, block)?;
            }
            self.region(block, sequence);
            return Ok(());
        }

        let guard = Guard::build(self.func, self.router, &waiting, block)?;
        self.tree.push(sequence, Node::Block(guard.onward.source));
        let [then, otherwise] = self.open_if(guard.condition, sequence);
        for (arm, edge) in [(then, guard.to_merge), (otherwise, guard.onward)] {
            self.tree.push(arm, Node::Transfer(Transfer(edge)));
        }
        let onward = Waiting::Onward(guard.onward, guard.carriers, passing);
        self.waiting.push(onward);
        self.region(block, then);
        Ok(())
    }

    fn open_if(&mut self, condition: Value, sequence: Sequence) -> [Sequence; 2] {
        let (then, otherwise) = (self.tree.new_sequence(), self.tree.new_sequence());
        let node = Node::If {
            condition,
            then,
            otherwise,
        };
        self.tree.push(sequence, node);
        [then, otherwise]
    }
}
