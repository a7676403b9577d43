//! Which functions reach the passes, and what comes of them.

use crate::{
    Fate, KERNEL, Watched, assert_kernel_works, install_tap, no_passes, precompile, stock,
};
use flyjib::Options;
use flyjib::wasm::{self, Decline, EngineBuilder, FunctionOutcome};
use std::sync::mpsc;
use wasmtime::{Config, Engine, Module};

fn vectorize() -> Options {
    Options::default().only(["vectorize"]).unwrap()
}

/// A module of `count` copies of the kernel's function.
fn many_kernels(count: usize) -> String {
    let (head, func) = KERNEL.split_once("(func $add (export \"add\")").unwrap();
    let func = func.trim_end().strip_suffix(')').unwrap();
    format!("{head}{})", format!("(func {func}").repeat(count))
}

#[test]
fn a_stock_engine_runs_optimized_code() {
    let (artifact, fates) = Watched::new(&Config::new(), vectorize()).compile(KERNEL);
    assert_eq!(fates, [Fate::Changed]);
    assert!(artifact != stock(&Config::new(), KERNEL));

    // SAFETY: Wasmtime has just produced these bytes.
    assert_kernel_works(&unsafe { Module::deserialize(&Engine::default(), artifact) }.unwrap());
}

#[test]
fn code_depends_on_no_thread_count_listener_or_other_engine() {
    install_tap();
    let wat = many_kernels(40);
    let expected = precompile(&wasm::engine(Config::new(), vectorize()).unwrap(), &wat);
    let _greedy = wasm::engine(Config::new(), no_passes()).unwrap();
    for parallel in [false, true, true] {
        let watched = Watched::new(Config::new().parallel_compilation(parallel), vectorize());
        assert!(watched.compile(&wat).0 == expected);
    }
}

#[test]
fn each_pass_gets_only_the_functions_that_it_may_gain_on() {
    let unrolled = "(local.set 0 (i32.rotl (local.get 0) (i32.const 5)))".repeat(100);
    let wat = format!(
        "(module
            (func (param i32) (if (local.get 0) (then (call 0 (i32.const 0)))))
            (func (param i32) {unrolled})
            (func (param i32) (loop (call 0 (i32.const 1)) (br_if 0 (local.get 0))))
            (func (param i32) (loop (br_if 0 (local.get 0))))
            (func (param i32) (block (br_table 0 1 (local.get 0)))))"
    );
    let declined = |options| {
        let (_, fates) = Watched::new(&Config::new(), options).compile(&wat);
        let is_declined = |fate| fate == Fate::Declined(Decline::NothingToGain);
        fates.into_iter().map(is_declined).collect::<Vec<_>>()
    };
    assert_eq!(
        declined(Options::default()),
        [true, false, false, false, false]
    );
    assert_eq!(declined(vectorize()), [true, true, false, false, true]);
    let late = Options::default().only(["local-dataflow"]).unwrap();
    assert_eq!(declined(late), [true, false, true, false, true]);
}

#[test]
fn loops_reach_the_passes_under_fuel_and_epochs() {
    for config in [
        Config::new().consume_fuel(true),
        Config::new().epoch_interruption(true),
    ] {
        let (artifact, fates) = Watched::new(config, vectorize()).compile(KERNEL);
        assert_eq!(fates, [Fate::Changed]);
        assert!(artifact != stock(config, KERNEL));
    }
}

#[test]
fn bisection_numbers_the_steps_in_the_order_of_the_functions() {
    install_tap();
    let (sender, steps) = mpsc::channel();
    let builder = EngineBuilder::new(Config::new(), vectorize().bisect_limit(Some(7)));
    let builder = builder.on_report(move |function| {
        if let FunctionOutcome::Optimized(report) = &function.outcome {
            let step = (function.index, report.runs()[0].step, report.changed());
            sender.send(step).unwrap();
        }
    });
    precompile(&builder.build().unwrap(), &many_kernels(30));
    let expected = (0..30).map(|index| (index, u64::from(index) + 1, index < 7));
    assert_eq!(
        steps.try_iter().collect::<Vec<_>>(),
        expected.collect::<Vec<_>>()
    );
}

#[test]
fn a_report_names_its_function() {
    install_tap();
    let (sender, names) = mpsc::channel();
    let builder = EngineBuilder::new(Config::new(), no_passes())
        .on_report(move |f| sender.send((f.name.clone(), f.module, f.index)).unwrap());
    let wat = r#"(component (core module) (core module (import "" "" (func)) (func $f9)))"#;
    precompile(&builder.build().unwrap(), wat);
    let expected = ("wasm[1]::function[1]::f9".to_owned(), 1, 1);
    assert_eq!(names.try_iter().collect::<Vec<_>>(), [expected]);
}
