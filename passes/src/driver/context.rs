//! What a pass is given besides its function.

use super::{Options, PassRun, Remark, RemarkKind};
use crate::Host;
use cranelift_codegen::ir::{Block, Function, Value};
use cranelift_codegen::isa::TargetIsa;
use std::fmt::Display;
use std::sync::Arc;

/// The target, the host, the settings, and the record of the running pass.
pub(crate) struct PassContext<'a> {
    pub isa: &'a dyn TargetIsa,
    pub host: &'a dyn Host,
    pub options: &'a Options,
    /// For the sandbox checker: each value that a late pass removed, and what stands for it.
    pub replaced: Vec<(Value, Value)>,
    pub(super) run: &'a mut PassRun,
}

impl PassContext<'_> {
    /// Records a remark on `block`. The message is formatted only if someone reads it.
    pub fn remark(
        &mut self,
        kind: RemarkKind,
        func: &Function,
        block: Option<Block>,
        message: impl Display + Send + Sync + 'static,
    ) {
        let insts = block.into_iter().flat_map(|b| func.layout.block_insts(b));
        // A long block may get a remark for each instruction.
        let mut srclocs = insts.take(64).map(|inst| func.srcloc(inst));
        self.run.remarks.push(Remark {
            pass: self.run.pass,
            kind,
            block,
            srcloc: srclocs.find(|loc| !loc.is_default()).unwrap_or_default(),
            message: Arc::new(message),
        });
    }

    /// Adds to a counter.
    pub fn count(&mut self, stat: &'static str, amount: usize) {
        if amount > 0 {
            *self.run.stats.entry(stat).or_default() += amount as u64;
        }
    }

    /// Names a loop that carries no dependence.
    pub fn parallel_loop(&mut self, header: Block) {
        self.run.parallel_loops.push(header);
    }

    /// Names a block that runs only when a loop's fast copy is taken.
    pub fn fast_copy(&mut self, block: Block) {
        self.run.fast_copies.push(block);
    }
}
