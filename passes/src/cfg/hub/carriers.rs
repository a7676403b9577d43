//! Parameters that take arguments through a block on their way to another.

use cranelift_codegen::ir::{Block, Function, Type};
use rustc_hash::FxHashMap;

/// The carriers of one block. Only one edge is taken at a time, so all targets share them: the
/// `n`th argument of a type always rides in the `n`th carrier of that type.
pub(crate) struct Carriers {
    block: Block,
    positions: FxHashMap<(Type, usize), usize>,
}

impl Carriers {
    pub fn new(block: Block) -> Self {
        Self {
            block,
            positions: FxHashMap::default(),
        }
    }

    /// The positions of the parameters that carry arguments of `types`. Adds those that are missing.
    pub fn assign(&mut self, func: &mut Function, types: &[Type]) -> Vec<usize> {
        let mut counts = FxHashMap::<Type, usize>::default();
        let position = |&ty: &Type| {
            let count = counts.entry(ty).or_default();
            *count += 1;
            *self.positions.entry((ty, *count)).or_insert_with(|| {
                func.dfg.append_block_param(self.block, ty);
                func.dfg.num_block_params(self.block) - 1
            })
        };
        types.iter().map(position).collect()
    }
}
