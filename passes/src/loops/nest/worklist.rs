//! The worklist of a function's nests, largest first. Inner nests come up only if the outer one is
//! declined.

use super::region::Control;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::Block;

pub(super) struct Worklist {
    /// Each nest, as the header of the loop around it and its own header.
    all: Vec<(Option<Block>, Block)>,
    open: Vec<Block>,
    /// For each loop's header, the instructions in the loop.
    sizes: SecondaryMap<Block, usize>,
    /// The instructions of the open nests, and of the loops that are in no nest.
    size_left: usize,
}

impl Worklist {
    pub fn of(Control { func, forest, .. }: Control) -> Self {
        let (mut sizes, mut size_left) = (SecondaryMap::new(), 0);
        for block in func.layout.blocks() {
            if let Some(lp) = forest.innermost(block) {
                let size = func.layout.block_insts(block).count();
                sizes[forest.header(lp)] += size;
                size_left += size;
            }
        }
        for lp in Vec::from_iter(forest.outermost_first()).into_iter().rev() {
            if let Some(parent) = forest.parent(lp) {
                sizes[forest.header(parent)] += sizes[forest.header(lp)];
            }
        }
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
        Self {
            all,
            open,
            sizes,
            size_left,
        }
    }

    /// The header and the size of the next nest.
    pub fn pop(&mut self) -> Option<(Block, usize)> {
        let header = self.open.pop()?;
        self.size_left -= self.sizes[header];
        Some((header, self.sizes[header]))
    }

    /// What [`pop`](Self::pop) will give, unless inner nests come up.
    pub fn upcoming(&self) -> impl Iterator<Item = (Block, usize)> {
        self.open
            .iter()
            .rev()
            .map(|&header| (header, self.sizes[header]))
    }

    /// The size of the loops that are still to come, in this pass or the next.
    pub fn size_left(&self) -> usize {
        self.size_left
    }

    pub fn descend(&mut self, header: Block) {
        let start = self.all.partition_point(|nest| nest.0 < Some(header));
        let end = self.all.partition_point(|nest| nest.0 <= Some(header));
        for &(_, inner) in self.all[start..end].iter().rev() {
            self.open.push(inner);
            self.size_left += self.sizes[inner];
        }
    }
}
