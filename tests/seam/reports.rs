//! Which functions reach the passes, and what comes of them.

use crate::{Fate, KERNEL, Watched, input, install_tap, no_passes, precompile, stock};
use flyjib::Options;
use flyjib::wasm::{self, Decline, EngineBuilder, FunctionOutcome};
use std::sync::mpsc;
use wasmtime::{Config, Engine, Instance, Module, Store};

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

    let mut store = Store::new(&Engine::default(), ());
    // SAFETY: Wasmtime has just produced these bytes.
    let module = unsafe { Module::deserialize(store.engine(), artifact) }.unwrap();
    let instance = Instance::new(&mut store, &module, &[]).unwrap();
    let memory = instance.get_memory(&mut store, "memory").unwrap();
    let bytes: Vec<u8> = (0..250).collect();
    memory.write(&mut store, 1000, &bytes).unwrap();
    let add = instance.get_typed_func::<_, ()>(&mut store, "add").unwrap();
    add.call(&mut store, (0, 1000, 250)).unwrap();
    let expected: Vec<u8> = (1..=250).chain([0]).collect();
    assert_eq!(memory.data(&store)[..251], expected);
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
fn a_listener_does_not_gain_a_loop_that_the_scan_dismissed() {
    let wat = input("dismissed_loop");
    install_tap();
    for options in [vectorize(), Options::default()] {
        let unwatched = wasm::engine(Config::new(), options.clone()).unwrap();
        let (artifact, _) = Watched::new(&Config::new(), options).compile(&wat);
        assert!(artifact == precompile(&unwatched, &wat));
    }
}

#[test]
fn only_functions_with_a_leaf_loop_are_parsed() {
    let wat = "(module
        (func)
        (func (param i32) (loop (call 0) (br_if 0 (local.get 0))))
        (func (param i32) (loop (block (br_table 0 0 (local.get 0))) (call 0) (br 0)))
        (func (param i32) (loop (if (local.get 0) (then (call 0) (unreachable))) (br 0)))
        (func (param i32) (block (loop (br_table 1 0 1 (local.get 0)))) (call 0)))";
    install_tap();
    let (sender, parsed) = mpsc::channel();
    let engine = EngineBuilder::new(Config::new().parallel_compilation(false), vectorize())
        .instrument(move |func, _| sender.send(func.name.to_string()).unwrap())
        .build();
    precompile(&engine.unwrap(), wat);
    assert_eq!(parsed.try_iter().collect::<Vec<_>>(), ["u0:3", "u0:4"]);

    // A listener hears the passes' word on every loop.
    let (_, fates) = Watched::new(&Config::new(), vectorize()).compile(wat);
    assert_eq!(fates[0], Fate::Declined(Decline::NothingToGain));
    assert_eq!(fates[1..], vec![Fate::Unchanged; 4]);
}

/// In both functions a constant decides a branch, but only the first is worth parsing for it.
#[test]
fn without_the_late_pass_only_a_dispatch_is_threaded() {
    let wat = "(module
        (func $dispatch (local $next i32)
            (loop $top (block $b (block $a (br_table $a $b (local.get $next)))
                (call $busy (i32.const 0))
                (local.set $next (i32.const 1))
                (br $top))))
        (func $busy (param i32)
            (loop $top
                (call $dispatch)
                (br_if $top (if (result i32) (local.get 0) (then (i32.const 1)) (else (local.get 0)))))))";
    install_tap();
    let options = Options::default().skip("local-dataflow").unwrap();
    let unwatched = wasm::engine(Config::new(), options.clone()).unwrap();
    let (artifact, fates) = Watched::new(&Config::new(), options).compile(wat);
    assert_eq!(fates, [Fate::Changed, Fate::Unchanged]);
    assert!(artifact == precompile(&unwatched, wat));
}

#[test]
fn fuel_and_epochs_get_stock_code_and_a_reason() {
    for config in [
        Config::new().consume_fuel(true),
        Config::new().epoch_interruption(true),
    ] {
        let (artifact, fates) = Watched::new(config, vectorize()).compile(KERNEL);
        assert_eq!(fates, [Fate::Declined(Decline::Interruptible)]);
        assert!(artifact == stock(config, KERNEL));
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
