//! Turns single vector operations into CLIF, in the shapes that Cranelift's lowering rules match.

use crate::analysis::expr::{Emitter, Sign};
use crate::analysis::machine::{Architecture, Level, Machine};
use crate::ir::insts::cast;
use crate::loops::analysis::{Combine, Rank};
use crate::loops::kernel::vector::{Bytes, Half, Op, VectorInst, widening};
use cranelift_codegen::cursor::FuncCursor;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32X4, F64X2, I8X16, I32X4, I64X2};
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, Type, Value};

/// The result of an instruction that neither loads nor takes its value from outside the code.
pub(crate) fn compute(
    pos: &mut FuncCursor,
    scalars: &mut Emitter,
    target: Machine,
    inst: &VectorInst,
    args: &[Value],
) -> Value {
    let ty = inst.ty;
    let vectors = match inst.op {
        Op::Broadcast => 0,
        Op::Insert(_) => 1,
        _ => args.len(),
    };
    let typed = |(at, &arg)| cast(pos, arg, if at < vectors { ty } else { ty.lane_type() });
    let args: Vec<Value> = args.iter().enumerate().map(typed).collect();
    match (inst.op, &args[..]) {
        (Op::Broadcast, &[a]) => pos.ins().splat(ty, a),
        (Op::Insert(lane), &[a, b]) => pos.ins().insertlane(a, b, lane),
        (Op::Extract(lane), &[a]) => pos.ins().extractlane(a, lane),
        (Op::Total, &[a]) => across_lanes(pos, Combine::Int(Opcode::Iadd), a),
        (Op::Splat(e), _) => {
            let scalar = scalars.value(pos, e);
            pos.ins().splat(ty, scalar)
        }
        (Op::Constant(bytes), _) => constant(pos, ty, bytes),
        (Op::Apply(opcode), _) => apply(pos, opcode, ty, &args),
        (Op::Shift(opcode, amount), &[a]) => {
            let amount = scalars.value(pos, amount);
            apply(pos, opcode, ty, &[a, amount])
        }
        (Op::Compare(cc), &[a, b]) => pos.ins().icmp(cc, a, b),
        (Op::FloatCompare(cc), &[a, b]) => pos.ins().fcmp(cc, a, b),
        (Op::AndNot, &[a, b]) => pos.ins().band_not(a, b),
        (Op::Blend, &[mask, a, b]) => match target.architecture {
            Architecture::X64(level) if level >= Level::Sse41 => pos.ins().blendv(mask, a, b),
            _ => pos.ins().bitselect(mask, a, b),
        },
        (Op::PseudoMin, &[a, b]) => combine(pos, Combine::FloatMin, a, b),
        (Op::PseudoMax, &[a, b]) => combine(pos, Combine::FloatMax, a, b),
        (Op::Shuffle(mask), &[a, b]) => shuffle(pos, a, b, mask),
        (Op::Table(bytes), &[a]) => {
            let table = constant(pos, I8X16, bytes);
            match target.architecture {
                Architecture::X64(_) => pos.ins().x86_pshufb(a, table),
                Architecture::Aarch64 => pos.ins().swizzle(a, table),
            }
        }
        (Op::WideMul(sign, half), &[a, b]) => wide_mul(pos, sign, half, a, b),
        (Op::Dot, &[a, b]) => {
            let [low, high] = [Half::Low, Half::High].map(|h| wide_mul(pos, Sign::Signed, h, a, b));
            pos.ins().iadd_pairwise(low, high)
        }
        (Op::AddPairs(sign), &[a]) => add_pairs(pos, sign, a),
        (Op::LowIntsToDoubles, &[a]) => {
            let wide = pos.ins().swiden_low(a);
            pos.ins().fcvt_from_sint(F64X2, wide)
        }
        (Op::DoublesToLowInts(opcode), &[a]) => {
            let (wide, zero) = (
                apply(pos, opcode, F64X2, &[a]),
                constant(pos, I64X2, [0; 16]),
            );
            match opcode {
                Opcode::FcvtToUintSat => pos.ins().uunarrow(wide, zero),
                _ => pos.ins().snarrow(wide, zero),
            }
        }
        _ => unreachable!("{inst:?} is the loop's to emit"),
    }
}

/// A whole vector, or half of one that is extended to `ty`.
pub(crate) fn load(
    pos: &mut FuncCursor,
    ty: Type,
    extension: Option<Sign>,
    (flags, address, offset): (MemFlagsData, Value, i32),
) -> Value {
    match (extension, ty.lane_bits()) {
        (None, _) => pos.ins().load(ty, flags, address, offset),
        (Some(Sign::Unsigned), 16) => pos.ins().uload8x8(flags, address, offset),
        (Some(Sign::Signed), 16) => pos.ins().sload8x8(flags, address, offset),
        (Some(Sign::Unsigned), 32) => pos.ins().uload16x4(flags, address, offset),
        (Some(Sign::Signed), 32) => pos.ins().sload16x4(flags, address, offset),
        (Some(Sign::Unsigned), _) => pos.ins().uload32x2(flags, address, offset),
        (Some(Sign::Signed), _) => pos.ins().sload32x2(flags, address, offset),
    }
}

/// All lanes of `vector` combined into a scalar.
pub(crate) fn across_lanes(pos: &mut FuncCursor, how: Combine, mut vector: Value) -> Value {
    let ty = pos.func.dfg.value_type(vector);
    for bits in [64, 32, 16, 8]
        .into_iter()
        .filter(|&bits| bits >= ty.lane_bits())
    {
        // Shifts and whole words, because SSE2 cannot shuffle bytes.
        let upper = if bits == 64 {
            shuffle(
                pos,
                vector,
                vector,
                std::array::from_fn(|at| (at as u8 + 8) % 16),
            )
        } else {
            let words = cast(pos, vector, I64X2);
            pos.ins().ushr_imm_u(words, i64::from(bits))
        };
        let upper = cast(pos, upper, ty);
        vector = combine(pos, how, upper, vector);
    }
    pos.ins().extractlane(vector, 0)
}

/// The least of `positions` among the lanes in which `ranked` has its extreme.
pub(crate) fn first_position(
    pos: &mut FuncCursor,
    rank: Rank,
    ranked: Value,
    positions: Value,
) -> Value {
    let [ty, ints] = [ranked, positions].map(|value| pos.func.dfg.value_type(value));
    let best = across_lanes(pos, rank.combine(), ranked);
    let best = pos.ins().splat(ty, best);
    let is_other = match ty.lane_type().is_float() {
        true => pos.ins().fcmp(FloatCC::NotEqual, ranked, best),
        false => pos.ins().icmp(IntCC::NotEqual, ranked, best),
    };
    let is_other = cast(pos, is_other, ints);
    let candidates = pos.ins().bor(positions, is_other);
    across_lanes(pos, Combine::Int(Opcode::Umin), candidates)
}

fn apply(pos: &mut FuncCursor, opcode: Opcode, ty: Type, args: &[Value]) -> Value {
    use Opcode::*;
    let controlling = match opcode {
        FcvtFromSint | FcvtFromUint if ty == I32X4 => F32X4,
        FcvtFromSint | FcvtFromUint => F64X2,
        FcvtToSintSat | FcvtToUintSat | X86Cvtt2dq => ty.as_int(),
        _ => ty,
    };
    let (inst, dfg) = match *args {
        [a] => pos.ins().Unary(opcode, controlling, a),
        [a, b] => pos.ins().Binary(opcode, controlling, a, b),
        _ => pos
            .ins()
            .Ternary(opcode, controlling, args[0], args[1], args[2]),
    };
    dfg.first_result(inst)
}

fn combine(pos: &mut FuncCursor, how: Combine, a: Value, b: Value) -> Value {
    let ty = pos.func.dfg.value_type(a);
    let takes_a = match how {
        Combine::Int(opcode) => return apply(pos, opcode, ty, &[a, b]),
        Combine::Position(..) => unreachable!("positions are combined by their ranks"),
        Combine::FloatMin => pos.ins().fcmp(FloatCC::LessThan, a, b),
        Combine::FloatMax => pos.ins().fcmp(FloatCC::LessThan, b, a),
    };
    let takes_a = cast(pos, takes_a, ty);
    pos.ins().bitselect(takes_a, a, b)
}

fn constant(pos: &mut FuncCursor, ty: Type, bytes: Bytes) -> Value {
    let handle = pos.func.dfg.constants.insert(bytes[..].into());
    pos.ins().vconst(ty, handle)
}

fn shuffle(pos: &mut FuncCursor, a: Value, b: Value, mask: Bytes) -> Value {
    let (a, b) = (cast(pos, a, I8X16), cast(pos, b, I8X16));
    let mask = pos.func.dfg.immediates.push(mask[..].into());
    pos.ins().shuffle(a, b, mask)
}

fn wide_mul(pos: &mut FuncCursor, sign: Sign, half: Half, a: Value, b: Value) -> Value {
    let ty = pos.func.dfg.value_type(a);
    let [a, b] = [a, b].map(|value| apply(pos, widening(sign, half), ty, &[value]));
    pos.ins().imul(a, b)
}

fn add_pairs(pos: &mut FuncCursor, sign: Sign, a: Value) -> Value {
    let ty = pos.func.dfg.value_type(a);
    let [low, high] =
        [Half::Low, Half::High].map(|half| apply(pos, widening(sign, half), ty, &[a]));
    if ty != I32X4 {
        return pos.ins().iadd_pairwise(low, high);
    }
    // x86-64 has no rule for neighbours at this width.
    pos.ins().iadd(low, high)
}
