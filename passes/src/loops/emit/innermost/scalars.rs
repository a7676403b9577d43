//! Emits the vectors whose lanes are computed one by one.

use super::{Groups, resize};
use crate::ir::insts::cast;
use crate::loops::kernel::vector::{ScalarsId, Vector};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};

impl Groups<'_> {
    /// The value of `vector`, whose lanes are `id`. What they load is checked like any other access.
    pub(super) fn emit_scalars(&self, pos: &mut FuncCursor, vector: Vector, id: ScalarsId) -> Value {
        let (code, mut emitter) = (&self.body.code, self.scalars.clone());
        let (inst, scalars) = (&code[vector], &code.scalars[id]);
        if let Some((leaf, (counter, ahead))) = code.iteration.zip(self.iteration) {
            let first = pos.ins().iadd_imm_s(counter, ahead);
            emitter.bind(leaf, resize(pos, first, I64));
        }
        for &(leaf, operand, lane) in &scalars.extracted {
            let ty = code.target.vector_of(emitter.graph.ty(leaf));
            let operand = cast(pos, self.value(inst.args[operand]), ty);
            emitter.bind(leaf, pos.ins().extractlane(operand, lane));
        }
        let mut whole = None;
        for (lane, &e) in (0..).zip(&scalars.lanes) {
            let value = emitter.value(pos, e);
            whole = Some(match whole {
                // Only words move into a vector register directly on every target.
                None if scalars.lanes.len() == 1 || inst.ty.lane_bits() < 32 => {
                    pos.ins().splat(inst.ty, value)
                }
                None => pos.ins().scalar_to_vector(inst.ty, value),
                Some(whole) => pos.ins().insertlane(whole, value, lane),
            });
        }
        whole.expect("a lane")
    }
}
