//! Emits the branches around the [arms](Arm) of a vector body.

use super::{Groups, args};
use crate::ir::insts::cast;
use crate::loops::kernel::vector::{Arm, Need};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::types::I8X16;
use cranelift_codegen::ir::{InstBuilder, Value};
use rustc_hash::FxHashMap;

impl Groups<'_> {
    /// Gives the last vector of `arm` a value, which is the right one if any lane needs it.
    pub(super) fn emit_operand(&mut self, pos: &mut FuncCursor, arm: &Arm) {
        let result = *arm.vectors.last().expect("an operand is in its arm");
        let mut value = [cast(pos, self.value(arm.mask), I8X16)];
        self.emit_arm(pos, arm, &mut value, |this, pos, value| {
            value[0] = cast(pos, this.value(result), I8X16);
        });
        self.values[result] = value[0].into();
    }

    pub(super) fn emit_stores_in_arm(
        &mut self,
        pos: &mut FuncCursor,
        arm: &Arm,
        pages: &mut [Value],
    ) {
        self.emit_arm(pos, arm, pages, Self::emit_stores);
    }

    /// If any lane needs `arm`, computes it, and then lets `finish` change the `variables`.
    fn emit_arm(
        &mut self,
        pos: &mut FuncCursor,
        arm: &Arm,
        variables: &mut [Value],
        finish: impl FnOnce(&mut Self, &mut FuncCursor, &mut [Value]),
    ) {
        let mask = cast(pos, self.value(arm.mask), I8X16);
        let needing = match arm.need {
            Need::Set => mask,
            Need::Clear => pos.ins().bnot(mask),
        };
        // Cranelift computes a value at its first use on each path, so what the arm shares with later
        // code would be computed twice. As an argument that nothing reads, it is computed here.
        let inputs = arm
            .inputs
            .iter()
            .map(|&it| cast(pos, self.value(it), I8X16));
        let skipping: Vec<_> = variables.iter().copied().chain(inputs).collect();
        let [inside, join] = [(); 2].map(|()| pos.func.dfg.make_block());
        for &value in &skipping {
            let ty = pos.func.dfg.value_type(value);
            pos.func.dfg.append_block_param(join, ty);
        }
        let any = pos.ins().vany_true(needing);
        pos.ins().brif(any, inside, &[], join, &args(&skipping));

        self.versions.start(pos, inside);
        self.emit_loads(pos, &arm.vectors);
        self.emit_arithmetic(pos, &arm.vectors, &mut FxHashMap::default(), true);
        finish(self, pos, variables);
        let mut values = variables.to_vec();
        values.resize(skipping.len(), mask);
        pos.ins().jump(join, &args(&values));

        self.versions.start(pos, join);
        variables.copy_from_slice(&pos.func.dfg.block_params(join)[..variables.len()]);
    }
}
