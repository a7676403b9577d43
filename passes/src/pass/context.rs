//! What a pass is given besides its function.

use super::origins::{Origins, REACH};
use super::{Culprit, FastCopy, PassRun, Remark, RemarkKind};
use crate::budget::Budget;
use crate::host::Host;
use crate::ir::flow::Flow;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use cranelift_codegen::isa::TargetIsa;
use std::cell::OnceCell;
use std::fmt::Display;
use std::rc::Rc;
use std::sync::Arc;

/// The settings that passes read. `Options` describes them.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Limits {
    pub sroa_pieces: usize,
    pub hub_flags: u32,
    pub poll_work: u64,
}

/// The target, the host, the settings, and the record of the running pass.
pub(crate) struct PassContext<'a> {
    pub isa: &'a dyn TargetIsa,
    pub host: &'a dyn Host,
    pub limits: Limits,
    /// What is left of the function's one budget.
    pub budget: &'a Budget,
    /// For the sandbox checker: each value that a late pass removed, and what stands for it.
    pub replaced: Vec<(Value, Value)>,
    /// Whether the user asked to see this pass's work.
    pub prints: bool,
    pub run: &'a mut PassRun,
    pub origins: &'a mut Origins,
    /// The control flow of the pass's input, which passes share until one changes the function.
    pub input_flow: &'a OnceCell<Rc<Flow>>,
}

impl PassContext<'_> {
    /// The control flow of `input`, which must be the function that the pass was given.
    pub fn flow(&self, input: &Function) -> Rc<Flow> {
        self.input_flow
            .get_or_init(|| Rc::new(Flow::of(input)))
            .clone()
    }

    /// Records a remark on `block`. The message is formatted only if someone reads it.
    pub fn remark(
        &mut self,
        kind: RemarkKind,
        func: &Function,
        block: Option<Block>,
        message: impl Display + Send + Sync + 'static,
    ) {
        let entity = block.map_or(AnyEntity::Function, AnyEntity::Block);
        self.remark_on(kind, func, entity, message);
    }

    /// Records a remark on an instruction or a slot.
    pub fn remark_on(
        &mut self,
        kind: RemarkKind,
        func: &Function,
        entity: impl Into<AnyEntity>,
        message: impl Display + Send + Sync + 'static,
    ) {
        let entity = entity.into();
        let (block, inst) = match entity {
            AnyEntity::Block(block) => (Some(block), None),
            AnyEntity::Inst(inst) => (func.layout.inst_block(inst), Some(inst)),
            _ => (None, None),
        };
        let origin = self.origins.find(func, entity);
        let input_block = match origin {
            AnyEntity::Block(block) => Some(block),
            _ => None,
        };
        let blocks = input_block.into_iter().chain(block);
        let nearby = blocks.flat_map(|block| func.layout.block_insts(block).take(REACH));
        let mut srclocs = inst.into_iter().chain(nearby).map(|inst| func.srcloc(inst));
        self.run.remarks.push(Remark {
            pass: self.run.pass,
            kind,
            block,
            origin,
            srcloc: srclocs.find(|loc| !loc.is_default()).unwrap_or_default(),
            loop_end: None,
            culprit: None,
            advice: None,
            work: None,
            trial: None,
            may_be_remainder: false,
            fast_copy: None,
            message: Arc::new(message),
        });
    }

    /// The remark that was recorded last, to say more in it.
    pub fn last_remark(&mut self) -> &mut Remark {
        self.run.remarks.last_mut().expect("a remark was made")
    }

    pub fn culprit(&self, noun: &'static str, func: &Function, inst: Inst) -> Culprit {
        let (origin, srcloc) = (self.origins.find(func, inst.into()), func.srcloc(inst));
        Culprit {
            noun,
            origin,
            srcloc,
        }
    }

    /// Has later remarks on the blocks of `func` from number `first` on placed at `header`.
    pub fn made_for_loop(&mut self, func: &Function, first: usize, header: Block) {
        self.origins.derive(func, first, header);
    }

    /// Whether an earlier pass made `block`, for a fast copy.
    pub fn is_in_fast_copy(&self, block: Block) -> bool {
        self.origins.is_made(block)
    }

    /// Whether an earlier pass gave any loop a fast copy.
    pub fn has_fast_copies(&self) -> bool {
        self.origins.has_copies()
    }

    /// Whether an earlier pass gave the loop at `header` a fast copy.
    pub fn has_fast_copy(&self, header: Block) -> bool {
        self.origins.is_copied(header)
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

    /// Tells of a loop's fast copy.
    pub fn fast_copy(&mut self, copy: FastCopy) {
        self.run.fast_copies.push(copy);
    }
}
