//! What pairing within single blocks could remove, at best.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{
    ExtFuncData, ExternalName, Function, InstBuilder, InstructionData, Signature, Value,
};
use flyjib::ownership::Marker;
use std::collections::HashMap;

/// Calls `%pair` at each destroy that follows a copy of the same reference in its block. Whether
/// removing the two would be safe is not asked.
pub fn mark(func: &mut Function) {
    let signature = Signature::new(func.signature.call_conv);
    let signature = func.import_signature(signature);
    let pair = func.import_function(ExtFuncData {
        name: ExternalName::testcase("pair"),
        signature,
        colocated: false,
        patchable: false,
    });
    let mut originals = HashMap::<Value, Value>::new();
    let mut pos = FuncCursor::new(func);
    while pos.next_block().is_some() {
        let mut open = Vec::new();
        while let Some(inst) = pos.next_inst() {
            let dfg = &pos.func.dfg;
            let InstructionData::Call { func_ref, .. } = dfg.insts[inst] else {
                continue;
            };
            let marker = Marker::named(&dfg.ext_funcs[func_ref].name);
            let Some(marker @ (Marker::Copy | Marker::Destroy)) = marker else {
                continue;
            };
            let operand = dfg.resolve_aliases(dfg.inst_args(inst)[0]);
            let original = originals.get(&operand).copied().unwrap_or(operand);
            if marker == Marker::Copy {
                originals.insert(dfg.first_result(inst), original);
                open.push(original);
            } else if let Some(index) = open.iter().position(|&copied| copied == original) {
                open.swap_remove(index);
                pos.ins().call(pair, &[]);
            }
        }
    }
}
