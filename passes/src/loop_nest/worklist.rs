//! The loops that hold others, largest first: a nest's parts come up only if it is declined.

use crate::flow::Forest;
use cranelift_codegen::ir::Block;

pub(super) struct Worklist {
    /// The header of each, after that of the loop around it.
    all: Vec<(Option<Block>, Block)>,
    open: Vec<Block>,
}

impl Worklist {
    pub fn of(forest: &Forest) -> Self {
        let parents = forest.outermost_first().filter_map(|lp| forest.parent(lp));
        let mut all: Vec<_> = parents
            .map(|lp| {
                (
                    forest.parent(lp).map(|up| forest.header(up)),
                    forest.header(lp),
                )
            })
            .collect();
        all.sort_unstable();
        all.dedup();
        let open = all
            .iter()
            .filter(|nest| nest.0.is_none())
            .rev()
            .map(|nest| nest.1)
            .collect();
        Self { all, open }
    }

    pub fn pop(&mut self) -> Option<Block> {
        self.open.pop()
    }

    pub fn descend(&mut self, header: Block) {
        let start = self.all.partition_point(|nest| nest.0 < Some(header));
        let end = self.all.partition_point(|nest| nest.0 <= Some(header));
        self.open
            .extend(self.all[start..end].iter().rev().map(|nest| nest.1));
    }
}
