//! Makes the epoch advance at points that are the same in every run.
//!
//! With no other thread, a deadline is either due at the next poll or never. In code that advances
//! the epoch whenever it reads it, a deadline can fall after any number of polls.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{Function, Inst, InstBuilder};

pub const EPOCH_REGION: &str = "EpochCounter+0x0";
pub const FUEL_REGION: &str = "VMStoreContext+0x0";

/// Whether `inst` is an access with the alias region so described.
pub fn has_region(func: &Function, inst: Inst, description: &str) -> bool {
    let flags = func.dfg.insts[inst].memflags_data(&func.dfg);
    let region = flags.and_then(|flags| flags.alias_region());
    region.is_some_and(|region| func.dfg.alias_regions[region].description == description)
}

/// Adds one to the epoch before each load of it.
pub fn instrument(func: &mut Function) {
    let mut pos = FuncCursor::new(func);
    while pos.next_block().is_some() {
        while let Some(inst) = pos.next_inst() {
            let dfg = &pos.func.dfg;
            if has_region(pos.func, inst, EPOCH_REGION)
                && let Some(flags) = dfg.insts[inst].memflags_data(dfg)
            {
                let address = dfg.inst_args(inst)[0];
                let epoch = pos.ins().load(I64, flags, address, 0);
                let next = pos.ins().iadd_imm_s(epoch, 1);
                pos.ins().store(flags, next, address, 0);
            }
        }
    }
}
