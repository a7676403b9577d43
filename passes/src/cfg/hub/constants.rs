//! Makes the constants that hubs need: flags, indexes and placeholders.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::immediates::{Ieee16, Ieee128};
use cranelift_codegen::ir::types::{F16, F32, F64, F128, I64, I128};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Type, Value};
use rustc_hash::FxHashMap;

/// Constants at the top of the entry block, where they dominate every edge. Back ends
/// rematerialize them.
#[derive(Default)]
pub(crate) struct Constants {
    values: FxHashMap<(Type, usize), Value>,
    last: Option<Inst>,
}

impl Constants {
    /// The constant `number` in `ty`, which is an integer type of at most 64 bits.
    pub fn int(&mut self, func: &mut Function, ty: Type, number: usize) -> Value {
        self.define(func, (ty, number), |pos| {
            pos.ins().iconst(ty, number as i64)
        })
    }

    /// A value of any type, for a path on which it is never used.
    pub fn zero(&mut self, func: &mut Function, ty: Type) -> Value {
        let key = (ty, 0);
        match ty {
            F16 => self.define(func, key, |pos| pos.ins().f16const(Ieee16::with_bits(0))),
            F32 => self.define(func, key, |pos| pos.ins().f32const(0.0)),
            F64 => self.define(func, key, |pos| pos.ins().f64const(0.0)),
            F128 => self.define(func, key, |pos| {
                let bits = pos.func.dfg.constants.insert(Ieee128::with_bits(0).into());
                pos.ins().f128const(bits)
            }),
            I128 => {
                let half = self.zero(func, I64);
                self.define(func, key, |pos| pos.ins().uextend(ty, half))
            }
            _ if ty.is_int() => self.int(func, ty, 0),
            _ => {
                let lane = self.zero(func, ty.lane_type());
                self.define(func, key, |pos| pos.ins().splat(ty, lane))
            }
        }
    }

    fn define(
        &mut self,
        func: &mut Function,
        key: (Type, usize),
        build: impl FnOnce(&mut FuncCursor) -> Value,
    ) -> Value {
        *self.values.entry(key).or_insert_with(|| {
            let entry = func.layout.entry_block().expect("an edge has a block");
            let mut pos = match self.last {
                Some(last) => FuncCursor::new(func).after_inst(last),
                None => FuncCursor::new(func).at_first_insertion_point(entry),
            };
            let value = build(&mut pos);
            self.last = func.dfg.value_def(value).inst();
            value
        })
    }
}
