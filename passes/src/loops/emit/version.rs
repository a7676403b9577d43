//! Makes room for a fast copy beside its original, and emits addresses for it that cannot leave the
//! sandbox even if the test before it is wrong.

use crate::analysis::expr::{Emitter, Expr, Leaves, Space};
use crate::host::Host;
use crate::ir::flow::Edge;
use crate::loops::analysis::{Confinement, LOW_HALF, MemoryKind as Kind, Spaces};
use crate::loops::kernel::Kernel;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{
    Block, BlockArg, InstBuilder, MemFlagsData, TrapCode, Type, Value, types,
};
use std::cell::OnceCell;

/// A block with its arguments.
pub(super) type Target<'a> = (Block, &'a [BlockArg]);

/// The two versions of one loop.
pub(super) struct Versions<'a> {
    pub(super) spaces: &'a Spaces,
    spectre_guards: bool,
    is_hot: bool,
    /// The target of the bounds checks that cannot fail once the tests have passed.
    never: OnceCell<Block>,
    /// The block that runs the original loop from where the fast copy was entered.
    pub original: Block,
    /// The block that runs the original loop from the iteration that its arguments, the header's,
    /// describe.
    pub resume: Block,
}

/// Opens `preheader` for tests, and leaves `pos` at its end. Returns the block that runs the original
/// loop from its start, and the one that resumes it.
pub(super) fn open(pos: &mut FuncCursor, preheader: Block) -> (Block, Block) {
    let jump = pos.func.layout.last_inst(preheader).expect("a preheader");
    let original = pos.func.dfg.make_block();
    pos.func.layout.insert_block_after(original, preheader);
    pos.func.layout.remove_inst(jump);
    pos.func.layout.append_inst(jump, original);
    let entry = Edge {
        source: original,
        inst: jump,
        index: 0,
    };
    pos.goto_bottom(preheader);
    // The original gets a new preheader, so that what Cranelift hoists is not live across the fast
    // copy.
    (original, Edge::funnel(pos.func, &[entry]))
}

impl<'a> Versions<'a> {
    pub fn new(kernel: &'a Kernel, host: &dyn Host, original: Block, resume: Block) -> Self {
        Self {
            spaces: &kernel.spaces,
            is_hot: kernel.is_hot,
            spectre_guards: host.sandbox().is_some_and(|sandbox| sandbox.spectre_guards),
            never: OnceCell::new(),
            original,
            resume,
        }
    }

    /// Starts `block`. In a loop's copy it is marked cold so that it is laid out of line: a long loop does not feel
    /// two more jumps, and a short one falls through to the original.
    pub fn start(&self, pos: &mut FuncCursor, block: Block) {
        pos.func.layout.insert_block(block, self.original);
        if !self.is_hot {
            pos.func.layout.set_cold(block);
        }
        pos.goto_bottom(block);
    }

    /// Branches to `target` if `condition` holds, and else continues.
    pub fn leave_if(&self, pos: &mut FuncCursor, condition: Value, target: Target) {
        let next = pos.func.dfg.make_block();
        pos.ins().brif(condition, target.0, target.1, next, &[]);
        self.start(pos, next);
    }

    pub fn flags(&self, space: Space) -> MemFlagsData {
        self.spaces[space].flags
    }

    /// Whether [`address`](Self::address) may take its `fail`.
    pub fn may_fail(&self, space: Space) -> bool {
        self.spaces[space].confinement == Confinement::Check && !self.spectre_guards
    }

    /// The address of the `size` bytes from `index`, where `size` is at most [`MAX_OFFSET`](crate::loops::analysis::MAX_OFFSET).
    ///
    /// The tests before the loop keep them in bounds. Where no guard pages would make up for a
    /// wrong test, they are checked again: out of bounds, the address is null or `fail` is taken.
    pub fn address(
        &self,
        emitter: &mut Emitter,
        pos: &mut FuncCursor,
        span: (Space, Value, i64),
        fail: Target,
    ) -> Value {
        self.confined(emitter, pos, span, self.spaces[span.0].confinement, fail)
    }

    fn confined(
        &self,
        emitter: &mut Emitter,
        pos: &mut FuncCursor,
        (space, mut index, size): (Space, Value, i64),
        confinement: Confinement,
        fail: Target,
    ) -> Value {
        let Kind::Heap { base, length, .. } = self.spaces[space].kind else {
            return index;
        };
        if confinement == Confinement::Mask {
            index = pos.ins().band_imm_u(index, LOW_HALF - 1);
        }
        let index = match pos.func.dfg.value_type(index) {
            types::I64 => index,
            _ => pos.ins().uextend(types::I64, index),
        };
        let base = emitter.value(pos, base);
        let address = pos.ins().iadd(base, index);
        if confinement != Confinement::Check {
            return address;
        }
        // The first index that is out of bounds, worked out so that nothing can overflow.
        let length = emitter.value(pos, length);
        let slack = pos.ins().iconst(types::I64, size - 1);
        let floor = pos.ins().umax(length, slack);
        let limit = pos.ins().isub(floor, slack);
        let outside = pos
            .ins()
            .icmp(IntCC::UnsignedGreaterThanOrEqual, index, limit);
        if self.spectre_guards {
            let null = pos.ins().iconst(types::I64, 0);
            return pos.ins().select_spectre_guard(outside, null, address);
        }
        self.leave_if(pos, outside, fail);
        address
    }

    /// As [`address`](Self::address), at a point from which the original loop cannot take over.
    pub fn tested_address(
        &self,
        emitter: &mut Emitter,
        pos: &mut FuncCursor,
        span: (Space, Value, i64),
    ) -> Value {
        let trap = || {
            let (block, srcloc) = (pos.func.dfg.make_block(), pos.srcloc());
            let pos = &mut FuncCursor::new(pos.func).with_srcloc(srcloc);
            self.start(pos, block);
            pos.ins().trap(TrapCode::HEAP_OUT_OF_BOUNDS);
            block
        };
        let fail = self.may_fail(span.0).then(|| *self.never.get_or_init(trap));
        self.address(emitter, pos, span, (fail.unwrap_or(self.original), &[]))
    }

    /// The address of a cell at an invariant index. It is only for use before the fast copy starts.
    pub fn fixed_address(
        &self,
        emitter: &mut Emitter,
        pos: &mut FuncCursor,
        (space, address): (Space, Expr),
        ty: Type,
    ) -> Value {
        let index = emitter.value(pos, address);
        // The tests themselves may read the cell, before its index is known to survive a mask.
        let confinement = match self.spaces[space].confinement {
            Confinement::GuardPages => Confinement::GuardPages,
            _ => Confinement::Check,
        };
        let span = (space, index, ty.bytes().into());
        self.confined(emitter, pos, span, confinement, (self.original, &[]))
    }
}

impl Leaves for Versions<'_> {
    fn load(
        &self,
        emitter: &mut Emitter,
        pos: &mut FuncCursor,
        place: (Space, Expr),
        ty: Type,
    ) -> Value {
        let address = self.fixed_address(emitter, pos, place, ty);
        let mut flags = self.flags(place.0);
        let Kind::Field { offset, region } = &self.spaces[place.0].kind else {
            return pos.ins().load(ty, flags, address, 0);
        };
        let regions = &mut pos.func.dfg.alias_regions;
        flags.set_alias_region(region.clone().map(|region| regions.insert(region)));
        pos.ins().load(ty, flags, address, *offset)
    }
}
