//! Emits the [`Packing`] of operands into scratch memory, in the forms that the sandbox checker knows.
//!
//! ```text
//! if packs:  clear the slot
//! for j, in lanes:
//!     if packs:  copy the panel
//!     for i:
//!         if packs:  for k: read the slot
//!         else:      for k: read the array
//! ```
//!
//! Every index is masked to the slot. The slot is cleared, so that a wrong index cannot show a guest
//! what the stack held before.

use super::{Site, Writer};
use crate::analysis::expr::Space;
use crate::analysis::sets::Poly;
use crate::ir::stack::{has_stack_room, scratch_key};
use crate::loops::kernel::Packing;
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I64, I64X2};
use cranelift_codegen::ir::{
    InstBuilder, MemFlagsData, StackSlot, StackSlotData, StackSlotKind, Value,
};

/// The bytes that one pass of the clearing loop writes.
const LINE: i64 = 64;
/// What a frame needs beside its scratch memory, at most.
const FRAME: u32 = 4096 + 64;

pub(super) fn create_slot(pos: &mut FuncCursor, bytes: u32) -> StackSlot {
    pos.func.create_sized_stack_slot(StackSlotData {
        key: scratch_key(),
        ..StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, 4)
    })
}

impl Writer<'_> {
    /// Leaves the loop to the original if the stack has no room for scratch memory.
    pub(super) fn require_stack(&mut self) {
        let bytes = self.kernel.scratch_bytes + FRAME;
        if let Some(has_room) = (self.scratch).and_then(|_| has_stack_room(&mut self.pos, bytes)) {
            let next = self.new_block([]);
            (self.pos.ins()).brif(has_room, next, &[], self.versions.original, &[]);
            self.start(next);
        }
    }

    /// Decides whether to pack, and clears the slot if so.
    pub(super) fn prepare_packing(&mut self, packing: &Packing) -> Value {
        let packs = self.all_hold(&packing.conditions);
        self.when(packs, |writer| {
            let (each, after) = (writer.new_block([I64]), writer.new_block([]));
            let first = writer.pos.ins().iconst(I64, 0);
            writer.pos.ins().jump(each, &[first.into()]);
            writer.start(each);
            let index = writer.pos.func.dfg.block_params(each)[0];
            let (address, pos) = (writer.masked(index, LINE), &mut writer.pos);
            let zero = pos.ins().iconst(I64, 0);
            let zeros = pos.ins().splat(I64X2, zero);
            for offset in (0..LINE as i32).step_by(I64X2.bytes() as usize) {
                (pos.ins()).store(MemFlagsData::trusted(), zeros, address, offset);
            }
            let next = pos.ins().iadd_imm_s(index, LINE);
            let end = i64::from(writer.kernel.scratch_bytes);
            let more = pos.ins().icmp_imm_u(IntCC::NotEqual, next, end);
            pos.ins().brif(more, each, &[next.into()], after, &[]);
            writer.start(after);
        });
        packs
    }

    /// Copies the panel of the iteration at hand, if `packs` holds.
    pub(super) fn pack(&mut self, packing: &Packing, packs: Value) {
        let lanes = std::mem::replace(&mut self.lanes, vec![packing.lanes]);
        let copy = std::slice::from_ref(&packing.copy);
        self.when(packs, |writer| writer.body(copy));
        self.lanes = lanes;
    }

    /// The site of `address`, in scratch memory whose rows have so many bytes.
    pub(super) fn scratch_site(&mut self, space: Space, row: i64, address: &Poly) -> Site {
        let offset = address.constant().rem_euclid(row);
        let index = self.poly(&(address - offset), I64);
        Site {
            space,
            index,
            address: self.masked(index, row),
            offset: offset as i32,
        }
    }

    /// The address of the row that holds `index`.
    fn masked(&mut self, index: Value, row: i64) -> Value {
        let (slot, pos) = (self.scratch.expect("a slot"), &mut self.pos);
        let mask = i64::from(self.kernel.scratch_bytes) - row;
        let (start, index) = (
            pos.ins().stack_addr(I64, slot, 0),
            pos.ins().band_imm_u(index, mask),
        );
        pos.ins().iadd(start, index)
    }
}
