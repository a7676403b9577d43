//! The budget: its shares, what the allowance follows, and how the passes divide it.

use super::allowance;
use crate::budget::{Budget, Exhausted};
use crate::host::{Facts, NoHost};
use crate::pass::Outcome;
use crate::pipeline::{Options, Pipeline};
use crate::testing::{function, isa, optimized};

#[test]
fn a_share_spends_from_the_whole_but_cannot_drain_it() {
    let whole = Budget::new(100);
    let share = whole.share(30);
    assert_eq!((share.spend(10), whole.left()), (Ok(()), 90));
    assert_eq!((share.spend(500), whole.left()), (Err(Exhausted), 70));
    assert_eq!(whole.charged(), 510);
    assert_eq!(whole.share(1000).left(), 70);
}

#[test]
fn what_cannot_be_afforded_costs_nothing() {
    let budget = Budget::new(100);
    assert_eq!((budget.afford(200), budget.left()), (Err(Exhausted), 100));
    assert_eq!((budget.afford(40), budget.left()), (Ok(()), 60));
}

#[test]
fn a_loop_leaves_the_others_half_of_their_part() {
    let budget = Budget::new(1000);
    assert_eq!(budget.fair_share(10, 0).left(), 1000);
    assert_eq!(budget.fair_share(10, 40).left(), 600);
}

#[test]
fn code_that_cranelift_drops_earns_fewer_steps() {
    let steps = |body: &str| {
        let func = function(&format!(
            "function %f(i64) {{\nblock0(v0: i64):\nv1 = load.i64 v0\n{body}\nreturn\n}}"
        ));
        allowance::compile_steps(&func)
    };
    let kept = steps("v2 = load.i64 v0+8\nv3 = iadd v1, v2\nstore v3, v0");
    let dead = steps("v2 = load.i64 v0+8\nv3 = iadd v1, v1\nstore v3, v0");
    let repeated = steps("v2 = load.i64 v0\nv3 = iadd v1, v2\nstore v3, v0");
    assert!(
        dead == repeated && dead < kept,
        "{dead}, {repeated}, {kept}"
    );
}

#[test]
fn a_sandbox_gives_a_least_allowance_to_few_functions() {
    let sandbox = Facts::parse("; sandbox: reserved(4096)").unwrap();
    let steps = |number| {
        let func = function(&format!("function u0:{number}() {{\nblock0:\nreturn\n}}"));
        Budget::of(&func, &sandbox).for_loops().left()
    };
    let extra: usize = (0..1000).map(|number| steps(number) - steps(1000)).sum();
    assert!((1..4_000_000).contains(&extra), "{extra}");
}

/// Six loops around stores whose subscripts are sums of two counters, and then a plain loop.
fn hopeless_nest_and_plain_loop() -> String {
    let open = |depth| format!("jump block{depth}(v2)\nblock{depth}(v1{depth}: i64):\n");
    let statement = |n: usize| {
        let (v, [a, b]) = (100 + n, [1 + n % 6, 1 + n / 6]);
        format!(
            "v{v}0 = iadd v1{a}, v1{b}\nv{v}1 = imul v{v}0, v4\nv{v}2 = iadd v0, v{v}1
            v{v}3 = load.i64 notrap v{v}2+8\nstore notrap v{v}3, v{v}2\n"
        )
    };
    let close = |depth| {
        format!(
            "v2{depth} = iadd v1{depth}, v3\nv3{depth} = icmp slt v2{depth}, v1
            brif v3{depth}, block{depth}(v2{depth}), block1{depth}\nblock1{depth}:\n"
        )
    };
    format!(
        "function %f(i64, i64) {{\nblock0(v0: i64, v1: i64):
        v2 = iconst.i64 0\nv3 = iconst.i64 1\nv4 = iconst.i64 8\n{}{}{}{}
        v40 = iadd v0, v17\nistore8 notrap v3, v40\n{}return\n}}",
        String::from_iter((1..=6).map(open)),
        String::from_iter((0..15).map(statement)),
        String::from_iter((1..=6).rev().map(close)),
        open(7),
        close(7),
    )
}

#[test]
fn all_attempts_share_one_budget_and_a_hopeless_nest_starves_no_other_loop() {
    let text = hopeless_nest_and_plain_loop();
    let (func, (_, report)) = (function(&text), optimized(&text));
    let work: u64 = report.runs().iter().map(|run| run.work).sum();
    let allowance = Budget::of(&func, &NoHost).left() as u64;
    assert!(
        (allowance / 2..=allowance).contains(&work),
        "{work} of {allowance}"
    );

    let remarks = Vec::from_iter(report.remarks().map(ToString::to_string));
    assert!(remarks[0].contains("would take too long"), "{remarks:#?}");
    assert!(
        remarks.last().unwrap().starts_with("vectorized"),
        "{remarks:#?}"
    );
}

#[test]
fn with_no_passes_no_budget_is_worked_out() {
    let has_budget = |options| {
        let mut func = function("function %f() {\nblock0:\nreturn\n}");
        let report = Pipeline::new(options).run(&mut func, &*isa("x86_64", &[]), &NoHost);
        report.unwrap().steps_left.is_some()
    };
    let options = [Options::default(), Options::default().no_passes()];
    assert_eq!(options.map(has_budget), [true, false]);
}

#[test]
fn the_late_passes_get_what_the_early_ones_left() {
    let is_starved = |steps_left| {
        let (mut func, isa) = (
            function(&hopeless_nest_and_plain_loop()),
            isa("x86_64", &[]),
        );
        let mut pipeline = Pipeline::new(Options::default());
        let mut report = pipeline.run(&mut func, &*isa, &NoHost).unwrap();
        report.steps_left = report.steps_left.min(Some(steps_left));
        pipeline
            .finish(&mut func, &*isa, &NoHost, &mut report)
            .unwrap();
        let late = report.runs().last().unwrap();
        assert_eq!(late.outcome, Outcome::Changed);
        !late.remarks.is_empty()
    };
    assert_eq!([usize::MAX, 0].map(is_starved), [false, true]);
}
