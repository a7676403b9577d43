//! A branch target and its arguments, before the branch is written.

use crate::ir::flow::{Edge, defining_block};
use cranelift_codegen::ir::{Block, BlockArg, Function};

/// Where an edge leads and what it passes, apart from the function. It may stand for many edges.
#[derive(Clone)]
pub(crate) struct Call {
    pub source: Block,
    pub target: Block,
    pub args: Vec<BlockArg>,
}

impl Call {
    pub fn of(func: &Function, edge: Edge) -> Self {
        Self {
            source: edge.source,
            target: edge.target(func),
            args: edge.args(func).collect(),
        }
    }

    pub fn write(&self, func: &mut Function, edge: Edge) {
        edge.edit(func, |call, pool| {
            call.clear(pool);
            call.set_block(self.target, pool);
            call.extend(self.args.iter().copied(), pool);
        });
    }
}

/// For each position, the value of the entry block that all of `lists` have there, if any.
pub(crate) fn fixed_args<'a>(
    func: &Function,
    mut lists: impl Iterator<Item = &'a [BlockArg]>,
) -> Vec<Option<BlockArg>> {
    let is_in_entry = |arg: &BlockArg| {
        let home = arg.as_value().and_then(|v| defining_block(func, v));
        home == func.layout.entry_block()
    };
    let first = lists.next().unwrap_or_default().iter();
    let mut fixed: Vec<_> = first.map(|&arg| Some(arg).filter(is_in_entry)).collect();
    for args in lists {
        for (fixed, arg) in fixed.iter_mut().zip(args) {
            fixed.take_if(|fixed| fixed != arg);
        }
    }
    fixed
}
