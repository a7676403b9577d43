//! Inputs that are too large for a filetest.

use super::{BlockFrequency, indexes};
use crate::host::NoHost;
use crate::ir::flow::Flow;
use crate::pass::PassRun;
use crate::pipeline::{Options, Pipeline, Report};
use crate::testing::{function, isa};
use cranelift_codegen::ir::Block;
use cranelift_codegen::{isa, settings};

/// The pass's run on a function with this body, and no optimizer before it.
fn run_on(body: &str) -> PassRun {
    let mut func = function(&format!("function %f(i64, i64) -> i64 {{\n{body}\n}}"));
    let builder = isa::Builder::from_target_isa(&*isa("x86_64", &[]));
    let isa = builder
        .finish(settings::Flags::new(settings::builder()))
        .unwrap();
    let mut report = Report::default();
    let mut pipeline = Pipeline::new(Options::default());
    pipeline
        .finish(&mut func, &*isa, &NoHost, &mut report)
        .unwrap();
    report.runs()[0].clone()
}

#[test]
fn each_of_many_diamonds_is_forwarded_within_the_budget() {
    for count in [500, 8000] {
        let diamond = |n: u64| {
            let (top, arm, next, at) = (2 * n + 1, 2 * n + 2, 2 * n + 3, 8 * n);
            format!(
                "block{top}:\nstore v1, v0+{at}\nbrif v1, block{arm}, block{next}
                block{arm}:\nv{arm} = load.i64 v0+{at}\nistore8 v{arm}, v1\njump block{next}\n"
            )
        };
        let (diamonds, last) = (String::from_iter((0..count).map(diamond)), 2 * count + 1);
        let entry = "block0(v0: i64, v1: i64):\njump block1";
        let run = run_on(&format!("{entry}\n{diamonds}block{last}:\nreturn v1"));
        assert_eq!(run.stats["loads removed"], count);
        assert!(run.remarks.is_empty());
    }
}

#[test]
fn liveness_has_a_budget() {
    let loads = String::from_iter((2..400).map(|n| format!("v{n} = load.i64 v0+{}\n", 8 * n)));
    let jumps = String::from_iter((1..900).map(|n| format!("jump block{n}\nblock{n}:\n")));
    let stores = String::from_iter((2..400).map(|n| format!("store v{n}, v1+{}\n", 8 * n)));
    let run = run_on(&format!(
        "block0(v0: i64, v1: i64):\n{loads}{jumps}{stores}return v1"
    ));
    assert_eq!(
        run.remarks[0].to_string(),
        "too many values live too long, so none is split"
    );
}

/// Twenty values live across a call, and then a loop uses three of them and starts from a fourth.
#[test]
fn a_loop_that_lacks_one_value_gets_copies_of_all() {
    let loads = String::from_iter((2..22).map(|n| format!("v{n} = load.i64 v0+{}\n", 8 * n)));
    let stores = String::from_iter((2..22).map(|n| format!("store v{n}, v0+{}\n", 8 * n)));
    for mark in ["", "cold"] {
        let run = run_on(&format!(
            "fn0 = %g()
            block0(v0: i64, v1: i64):
                {loads}call fn0()
                {}
                jump block1(v1)
            block1(v30: i64) {mark}:
                v31 = imul v30, v2
                v32 = bxor v31, v3
                v33 = isub v32, v4
                brif v33, block1(v33), block2
            block2:
                {stores}return v33",
            // What several calls take is the first to be spilled.
            "call_indirect sig0, v2()\n".repeat(3)
        ));
        assert_eq!(run.stats["values copied for loops"], 4, "{mark}");
    }
}

/// A dispatcher would make the copies of every loop in each of its iterations, and spill them all.
#[test]
fn a_block_that_leads_to_many_loops_makes_no_copies() {
    let loads = String::from_iter((50..60).map(|n| format!("v{n} = load.i64 v0+{}\n", 8 * n)));
    let stores = String::from_iter((50..60).map(|n| format!("store v{n}, v0+{}\n", 8 * n)));
    let calls = "call_indirect sig0, v0()\n".repeat(3);
    for (count, copies) in [(4, Some(&12)), (5, None)] {
        let targets = Vec::from_iter((10..10 + count).map(|n| format!("block{n}(v1)")));
        let loops = String::from_iter((10..10 + count).map(|n| {
            format!(
                "block{n}(v{n}: i64):
                    v1{n} = imul v{n}, v0
                    v2{n} = bxor v1{n}, v1
                    brif v2{n}, block{n}(v2{n}), block1\n"
            )
        }));
        let run = run_on(&format!(
            "sig0 = ()
            block0(v0: i64, v1: i64):
                {loads}{calls}jump block1
            block1:
                call_indirect sig0, v0()
                v2 = load.i32 v1
                br_table v2, block2, [{}]
            {loops}block2:
                {stores}return v1",
            targets.join(", "),
        ));
        assert_eq!(run.stats.get("values copied for loops"), copies, "{count}");
    }
}

/// The first loop gets a copy of its first value. The second gets that and its operand, if it can.
#[test]
fn a_loop_makes_no_copies_for_the_next() {
    let loads = String::from_iter((2..22).map(|n| format!("v{n} = load.i64 v0+{}\n", 8 * n)));
    let stores = String::from_iter((2..22).map(|n| format!("store v{n}, v0+{}\n", 8 * n)));
    let calls = "call_indirect sig0, v2()\n".repeat(3);
    for (exit, copies) in [
        ("block2\nblock2:\njump block3(v1)", Some(&3)),
        ("block3(v1)", Some(&1)),
    ] {
        let run = run_on(&format!(
            "sig0 = ()
            block0(v0: i64, v1: i64):
                {loads}{calls}jump block1(v1)
            block1(v30: i64):
                v31 = imul v30, v30
                brif v31, block1(v31), {exit}
            block3(v40: i64):
                v41 = imul v40, v2
                brif v41, block3(v41), block4
            block4:
                {stores}return v41"
        ));
        assert_eq!(run.stats.get("values copied for loops"), copies, "{exit}");
    }
}

#[test]
fn a_loop_with_a_fast_copy_is_brief_and_so_are_those_in_it() {
    let func = function(
        "function %f(i64) {
        block0(v0: i64):
            jump block1
        block1:
            jump block2
        block2:
            brif v0, block2, block3
        block3:
            brif v0, block1, block4
        block4:
            brif v0, block4, block5
        block5:
            return
        }",
    );
    let frequency =
        BlockFrequency::of(&func, &Flow::of(&func), None, |header| header.as_u32() == 1);
    let lp = |header| frequency.forest.innermost(Block::from_u32(header)).unwrap();
    assert_eq!(
        [1, 2, 4].map(|header| frequency.is_brief(lp(header))),
        [true, true, false]
    );
}

#[test]
fn only_a_brief_loop_keeps_a_sum_of_three_for_one_lea() {
    for is_brief in [false, true] {
        let mut func = function(
            "function %f(i32) {
            block0(v0: i32):
                jump block1(v0)
            block1(v1: i32):
                v2 = iadd v0, v1
                v3 = uextend.i64 v2
                v4 = iconst.i32 1
                v5 = iadd v2, v4
                store v5, v3
                brif v5, block1(v5), block2
            block2:
                return
            }",
        );
        let frequency = BlockFrequency::of(&func, &Flow::of(&func), None, |_| is_brief);
        assert_eq!(indexes::widen_indexes(&mut func, &frequency), 1);
        assert_eq!(func.to_string().contains("v5 = iadd v2, v4"), is_brief);
    }
}
