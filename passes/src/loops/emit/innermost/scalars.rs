//! Emits the scalar parts of a vector body.

use super::{Groups, resize};
use crate::analysis::expr::{Emitter, Expr};
use crate::ir::insts::cast;
use crate::loops::kernel::vector::{ScalarsId, Vector};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::types::I64;
use cranelift_codegen::ir::{InstBuilder, Value};

impl<'a> Groups<'a> {
    /// An emitter of scalars for the group that is `ahead` iterations past `counter`.
    pub(super) fn group_emitter(
        &self,
        pos: &mut FuncCursor,
        counter: Value,
        ahead: i64,
    ) -> Emitter<'a> {
        let mut emitter = self.scalars.clone();
        if let Some(leaf) = self.body.code.iteration {
            let first = pos.ins().iadd_imm_s(counter, ahead);
            emitter.bind(leaf, resize(pos, first, I64));
        }
        emitter
    }

    /// The value of `vector`, which is the scalar `e`.
    pub(super) fn emit_scalar(&mut self, pos: &mut FuncCursor, vector: Vector, e: Expr) -> Value {
        let args = Vec::from_iter(
            self.body.code[vector]
                .args
                .iter()
                .map(|&own| self.value(own)),
        );
        let emitter = self.in_group.as_mut().unwrap_or(&mut self.scalars);
        let g = emitter.graph;
        let operands = g
            .operands(e)
            .into_iter()
            .filter(|&own| !g.is_invariant(own));
        for (operand, arg) in operands.zip(args) {
            emitter.bind(operand, cast(pos, arg, g.ty(operand)));
        }
        emitter.value(pos, e)
    }

    /// The value of `vector`, whose lanes are `id`. What they load is checked like any other access.
    pub(super) fn emit_scalars(
        &self,
        pos: &mut FuncCursor,
        vector: Vector,
        id: ScalarsId,
    ) -> Value {
        let code = &self.body.code;
        let mut emitter = self.in_group.as_ref().unwrap_or(&self.scalars).clone();
        let (inst, scalars) = (&code[vector], &code.scalars[id]);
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
