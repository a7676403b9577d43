//! Checks the cost tables against Cranelift, and the limits that filetests are too small for.

use crate::analysis::expr::{Emitter, Expr, Graph, Leaves, Sign, Space};
use crate::analysis::machine::Machine;
use crate::budget::Budget;
use crate::ir::insts::cast;
use crate::loops::analysis::Combine;
use crate::loops::cost::vector::{ZIPS, unzip};
use crate::loops::emit::instructions as emit;
use crate::loops::kernel::vector::{Half, Op, Vector, VectorInst};
use crate::testing::{function, isa, optimized};
use cranelift_codegen::Context;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::*;
use cranelift_codegen::ir::{InstBuilder, MemFlagsData, Opcode, Value};
use cranelift_codegen::isa::{OwnedTargetIsa, TargetIsa};
use std::fmt::Write;

struct NoLoads;

impl Leaves for NoLoads {
    fn load(&self, _: &mut Emitter, _: &mut FuncCursor, _: (Space, Expr), _: Type) -> Value {
        panic!("no load was asked for")
    }
}

fn targets() -> Vec<OwnedTargetIsa> {
    let levels = [
        "has_sse3",
        "has_ssse3",
        "has_sse41",
        "has_sse42",
        "has_avx",
        "has_fma",
    ];
    let x64 = [0, 2, 3, 4, 5, 6].map(|count| isa("x86_64", &levels[..count]));
    x64.into_iter().chain([isa("aarch64", &[])]).collect()
}

/// Every operation that the lowering may ask for, with its type and its number of operands.
fn operations(amount: Expr) -> Vec<(Op, Type, usize)> {
    use Opcode::*;
    let (ints, floats) = ([I8X16, I16X8, I32X4, I64X2], [F32X4, F64X2]);
    let mut all = Vec::new();
    let mut add = |ops: &[Op], types: &[Type], arity| {
        all.extend(
            ops.iter()
                .flat_map(|&op| types.iter().map(move |&ty| (op, ty, arity))),
        );
    };
    let binary = [
        Iadd, Isub, Imul, Band, Bor, Bxor, Smin, Smax, Umin, Umax, AvgRound,
    ];
    add(&binary.map(Op::Apply), &ints, 2);
    add(
        &[UaddSat, SaddSat, UsubSat, SsubSat].map(Op::Apply),
        &ints,
        2,
    );
    add(&[Ineg, Iabs, Bnot, Popcnt].map(Op::Apply), &ints, 1);
    add(
        &[UwidenLow, UwidenHigh, SwidenLow, SwidenHigh].map(Op::Apply),
        &ints[..3],
        1,
    );
    add(&[Snarrow, Unarrow].map(Op::Apply), &ints[1..], 2);
    add(
        &[Op::Apply(X86Pmulhrsw), Op::Apply(SqmulRoundSat), Op::Dot],
        &[I16X8],
        2,
    );
    add(
        &[Ishl, Ushr, Sshr].map(|opcode| Op::Shift(opcode, amount)),
        &ints,
        1,
    );
    let orders = [IntCC::SignedLessThan, IntCC::SignedLessThanOrEqual];
    add(&orders.map(Op::Compare), &ints, 2);
    add(&orders.map(|cc| Op::Compare(cc.unsigned())), &ints, 2);
    add(&[Op::Compare(IntCC::Equal), Op::AndNot], &ints, 2);
    for sign in Sign::BOTH {
        add(
            &[Half::Low, Half::High].map(|half| Op::WideMul(sign, half)),
            &ints[..3],
            2,
        );
        add(&[Op::AddPairs(sign)], &ints[..3], 1);
    }
    add(
        &[Fadd, Fsub, Fmul, Fdiv, Fmin, Fmax].map(Op::Apply),
        &floats,
        2,
    );
    add(
        &[Sqrt, Ceil, Floor, Trunc, Nearest].map(Op::Apply),
        &floats,
        1,
    );
    add(
        &[FcvtToSintSat, FcvtToUintSat, X86Cvtt2dq].map(Op::Apply),
        &floats,
        1,
    );
    add(&[FcvtFromSint, FcvtFromUint].map(Op::Apply), &ints[2..], 1);
    let tests = [
        FloatCC::Equal,
        FloatCC::LessThan,
        FloatCC::LessThanOrEqual,
        FloatCC::Unordered,
    ];
    add(&tests.map(Op::FloatCompare), &floats, 2);
    add(&[Op::PseudoMin, Op::PseudoMax], &floats, 2);
    add(&[Op::Apply(Fma)], &floats, 3);
    add(&[Op::Apply(FvpromoteLow)], &[F32X4], 1);
    add(&[Op::Apply(Fvdemote)], &[F64X2], 1);
    add(
        &[FcvtToSintSat, FcvtToUintSat, X86Cvtt2dq].map(Op::DoublesToLowInts),
        &[F64X2],
        1,
    );
    add(&[Op::LowIntsToDoubles], &[I32X4], 1);
    add(&[Op::Blend], &[I8X16], 3);
    add(&[Op::Table(unzip(1).map(|byte| byte % 16))], &[I8X16], 1);
    let words = (0..4096u16).step_by(37).map(|picks| {
        std::array::from_fn(|at| (picks >> (at / 4 * 3) & 7) as u8 * 4 + at as u8 % 4)
    });
    let slides = (1..16).map(|by| std::array::from_fn(|at| at as u8 + by));
    let masks = ZIPS
        .into_iter()
        .chain([1, 2, 4].map(unzip))
        .chain(words)
        .chain(slides);
    add(&masks.map(Op::Shuffle).collect::<Vec<_>>(), &[I8X16], 2);
    all
}

/// Compiles a function that stores what `build` makes of three vectors. It must call nothing.
fn compiles_inline(
    isa: &dyn TargetIsa,
    build: impl FnOnce(&mut FuncCursor, &[Value]) -> Value,
) -> bool {
    let header = "(i64, i8x16, i8x16, i8x16) {\nblock0(v0: i64, v1: i8x16, v2: i8x16, v3: i8x16):";
    let mut func = function(&format!("function %f{header}\nreturn\n}}"));
    let block = func.layout.entry_block().unwrap();
    let params = func.dfg.block_params(block).to_vec();
    let pos = &mut FuncCursor::new(&mut func).at_last_inst(block);
    let result = build(pos, &params[1..]);
    pos.ins()
        .store(MemFlagsData::trusted(), result, params[0], 0);
    let mut context = Context::for_function(func);
    let code = context.compile(isa, &mut Default::default());
    code.is_ok_and(|code| code.buffer.relocs().is_empty())
}

#[test]
fn whatever_has_a_cost_has_a_lowering() {
    let mut graph = Graph::new(Budget::new(usize::MAX));
    let operations = operations(graph.constant(I32, 3));
    for isa in targets() {
        let target = Machine::of(&*isa).unwrap();
        for &(op, ty, arity) in &operations {
            let args = (0..arity as u32).map(Vector::from_u32).collect();
            let inst = VectorInst { op, ty, args };
            let build = |pos: &mut FuncCursor, args: &[Value]| {
                emit::compute(
                    pos,
                    &mut Emitter::new(&graph, &NoLoads),
                    target,
                    &inst,
                    &args[..arity],
                )
            };
            let lowers = target.cost(&inst).is_none() || compiles_inline(&*isa, build);
            assert!(lowers, "{inst:?} on {target:?}");
        }
        for ty in [I8X16, I16X8, I32X4, I64X2] {
            assert!(compiles_inline(&*isa, |pos, args| {
                let vector = cast(pos, args[0], ty);
                emit::across_lanes(pos, Combine::Int(Opcode::Umax), vector)
            }));
        }
    }
}

/// `count` loops in a row. Each iteration stores `v{n}6`, which `body` defines from the loaded `v{n}3`.
fn loops(count: usize, body: &str) -> String {
    let mut text = String::from("function %f(i64, i64) {\nblock0(v0: i64, v1: i64):\n");
    for n in 1..=count {
        let body = body.replace('#', &n.to_string());
        write!(
            text,
            "jump block{n}1(v0)
            block{n}1(v{n}1: i64):
                v{n}3 = load.i8 notrap v{n}1
                {body}
                store notrap v{n}6, v{n}1
                v{n}4 = iconst.i64 1
                v{n}5 = iadd v{n}1, v{n}4
                v{n}7 = icmp ult v{n}5, v1
                brif v{n}7, block{n}1(v{n}5), block{n}2
            block{n}2:\n"
        )
        .unwrap();
    }
    text + "return\n}"
}

fn remarks(text: &str) -> Vec<String> {
    optimized(text)
        .1
        .remarks()
        .map(ToString::to_string)
        .collect()
}

#[test]
fn loops_past_the_limit_are_left_alone() {
    let remarks = remarks(&loops(20, "v#6 = ineg v#3"));
    let count = |text| {
        remarks
            .iter()
            .filter(|remark| remark.contains(text))
            .count()
    };
    assert_eq!(count("vectorized with 16 lanes"), 8);
    assert_eq!(count("unrolled"), 0);
    assert_eq!(count("past the limit on vectorized loops"), 12);
}

#[test]
fn a_loop_past_a_limit_gets_a_remark() {
    for (limit, repeats, piece) in [
        ("blocks", 70, "jump block@\nblock@:\nv@ = ineg v^"),
        ("instructions", 1300, "v@ = ineg v^"),
        ("accesses", 130, "v@ = load.i8 notrap v0+@"),
        ("expressions", 200, "v@ = imul v^, v13"),
    ] {
        let number = |index: usize| (100 + index).to_string();
        let pieces = (1..=repeats).map(|at| {
            piece
                .replace('@', &number(at))
                .replace('^', &number(at - 1))
        });
        let pieces = pieces.collect::<Vec<_>>().join("\n");
        let body = format!("v100 = ineg v13\n{pieces}\nv16 = ineg v{}", number(repeats));
        assert_eq!(
            remarks(&loops(1, &body)),
            [format!("the loop is past the limit on {limit}")]
        );
    }
}

#[test]
fn chained_recurrences_do_not_overflow_the_stack() {
    let recurrences = 0..30;
    let params: String = recurrences
        .clone()
        .map(|w| format!(", v{w}000: i8").replace("v0000", "v99"))
        .collect();
    let current = |w: usize| {
        if w == 0 {
            "v99".to_owned()
        } else {
            format!("v{w}000")
        }
    };
    let (mut body, mut nexts) = (String::from("v16 = ineg v29000\n"), String::from(", v13"));
    for w in recurrences.clone().skip(1) {
        let mut last = current(w - 1);
        for step in 1..35 {
            writeln!(body, "v{w}{step:03} = imul {last}, v13").unwrap();
            last = format!("v{w}{step:03}");
        }
        write!(nexts, ", {last}").unwrap();
    }
    let text = loops(1, &body)
        .replace(
            "jump block11(v0)",
            &format!("v2 = ireduce.i8 v0\njump block11(v0{})", ", v2".repeat(30)),
        )
        .replace("v11: i64", &format!("v11: i64{params}"))
        .replace("block11(v15", &format!("block11(v15{nexts}"));
    assert_eq!(
        remarks(&text),
        ["the loop is past the limit on vector code"]
    );
}

#[test]
fn narrowing_nested_sums_takes_each_once() {
    // Ten sums that feed each other in a ring, and so soon outgrow the flat form.
    let mut body = String::new();
    for at in 1000..1010 {
        writeln!(body, "v{at} = load.i32 notrap v0+{at}0").unwrap();
    }
    for at in 1010..1150 {
        writeln!(body, "v{at} = iadd v{}, v{}", at - 1, at - 10).unwrap();
    }
    assert_eq!(
        remarks(&loops(1, &(body + "v16 = ireduce.i8 v1149"))).len(),
        1
    );
}
