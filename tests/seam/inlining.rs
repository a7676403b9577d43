//! With Wasmtime's inlining on, the passes get each function as it is after inlining.

use crate::{Fate, Watched, assert_kernel_works, in_own_process, no_passes, precompile, stock};
use flyjib::Options;
use wasmtime::{Config, Inlining, Instance, Module, Store};

/// The kernel, with its arithmetic at the end of a chain of calls.
fn kernel_with_calls(depth: usize) -> String {
    let link = |i| {
        format!(
            "(func $f{i} (param i32) (result i32) (call $f{} (local.get 0)))",
            i + 1
        )
    };
    let chain: String = (0..depth).map(link).collect();
    format!(
        r#"(module (memory (export "memory") 1)
          (func (export "add") (param $dst i32) (param $src i32) (param $len i32) (local $i i32)
            (loop $next
              (i32.store8 (i32.add (local.get $dst) (local.get $i))
                (call $f0 (i32.load8_u (i32.add (local.get $src) (local.get $i)))))
              (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $len)))))
          {chain}
          (func $f{depth} (param i32) (result i32) (i32.add (local.get 0) (i32.const 1))))"#
    )
}

fn inlining() -> Config {
    Config::new().compiler_inlining(Inlining::Yes).clone()
}

#[test]
fn a_loop_is_vectorized_once_its_call_is_inlined() {
    let (wat, vectorize) = (
        kernel_with_calls(3),
        Options::default().only(["vectorize"]).unwrap(),
    );
    let (_, fates) = Watched::new(&Config::new(), vectorize.clone()).compile(&wat);
    assert_eq!(fates[0], Fate::Unchanged);

    let watched = Watched::new(&inlining(), vectorize);
    assert_kernel_works(&Module::new(&watched.engine, wat).unwrap());
    assert_eq!(watched.take()[0], Fate::Changed);
}

#[test]
fn recursion_tail_calls_and_handlers_are_replayed() {
    let wat = "(module (tag $e)
        (func $even (param i32) (if (local.get 0) (then (call $odd (call $less (local.get 0))))))
        (func $odd (param i32) (if (local.get 0) (then (call $even (call $less (local.get 0))))))
        (func $less (param i32) (result i32) (i32.sub (local.get 0) (i32.const 1)))
        (func $tail (param i32) (result i32) (return_call $less (local.get 0)))
        (func $throws (param i32) (if (call $tail (local.get 0)) (then (throw $e))))
        (func (param i32) (block (try_table (catch $e 0) (call $throws (local.get 0))))
          (call $even (local.get 0))))";
    let mut config = inlining();
    let watched = Watched::new(config.wasm_exceptions(true), no_passes());
    assert!(watched.compile(wat) == (stock(&config, wat), vec![Fate::Unchanged; 6]));
}

#[test]
fn concurrent_modules_with_the_same_keys_each_get_their_own_functions() {
    let watched = Watched::new(&inlining(), no_passes());
    let invalid = kernel_with_calls(4).replace("(i32.const 1))))", "(i64.const 1))))");
    assert!(
        watched
            .engine
            .precompile_module(invalid.as_bytes())
            .is_err()
    );
    let depths = 1..9;
    std::thread::scope(|scope| {
        for depth in depths.clone() {
            let engine = &watched.engine;
            scope.spawn(move || {
                let constant = format!("(local.get 0) (i32.const {depth})");
                let wat =
                    kernel_with_calls(depth).replace("(local.get 0) (i32.const 1)", &constant);
                assert!(precompile(engine, &wat) == stock(&inlining(), &wat));
            });
        }
    });
    assert_eq!(
        watched.take().len(),
        depths.map(|depth| depth + 2).sum::<usize>()
    );
}

/// A function that calls `$f`, which adds `constant`, five times.
fn five_calls(constant: usize, rest: &str) -> String {
    let calls = "(call $f)".repeat(5);
    format!(
        "(module (func $f (param i32) (result i32) (i32.add (local.get 0) (i32.const {constant})))
            (func (param i32) (result i32) (local.get 0) {calls}) {rest})"
    )
}

#[test]
fn modules_that_differ_in_one_constant_are_told_apart() {
    in_own_process(|| {
        let watched = Watched::new(&inlining(), no_passes());
        for constant in 10..40 {
            let invalid = five_calls(constant, "(func (i32.add))");
            assert!(
                watched
                    .engine
                    .precompile_module(invalid.as_bytes())
                    .is_err()
            );
        }
        std::thread::scope(|scope| {
            for constant in 0..4 {
                let (engine, wat) = (&watched.engine, five_calls(constant, ""));
                scope.spawn(move || precompile(engine, &wat));
            }
        });
        assert_eq!(watched.take(), vec![Fate::Unchanged; 8]);
    });
}

fn call_inlined(wat: &str, argument: i32) -> (i32, Vec<Fate>) {
    let watched = Watched::new(&inlining(), Options::default().verify_each(true));
    let mut store = Store::new(&watched.engine, ());
    let module = Module::new(&watched.engine, wat).unwrap();
    let instance = Instance::new(&mut store, &module, &[]).unwrap();
    let f = instance.get_typed_func(&mut store, "f").unwrap();
    (f.call(&mut store, argument).unwrap(), watched.take())
}

#[test]
fn an_index_that_inlined_code_extends_still_wraps() {
    let term = |k| {
        format!(
            "(i32.add (i32.load8_u (i64.extend_i32_u (i32.add (local.get 0) (i32.const {k})))))"
        )
    };
    let terms: String = (0..8).map(term).collect();
    let wat = format!(
        r#"(module (memory i64 65537)
          (func $sum (param i32) (result i32) (i32.const 0) {terms})
          (func (export "f") (param i32) (result i32)
            (i32.store8 (i64.const 0) (i32.const 7))
            (i32.store8 (i64.const 0x100000000) (i32.const 100))
            (call $sum (local.get 0))))"#
    );
    assert_eq!(call_inlined(&wat, -2).0, 7);
}

#[test]
fn the_checker_knows_a_wide_index_of_inlined_code_for_the_guests() {
    let wat = r#"(module (memory i64 1)
        (func $count (param $p i64) (param $end i64) (result i32)
          (loop $next (i32.store (local.get $p) (i32.add (i32.load (local.get $p)) (i32.const 1)))
            (br_if $next (i64.lt_u (local.tee $p (i64.add (local.get $p) (i64.const 4))) (local.get $end))))
          (i32.add (i32.load (local.get $p)) (i32.load (i64.const 8))))
        (func (export "f") (param i32) (result i32) (call $count (i64.const 0) (i64.extend_i32_u (local.get 0)))))"#;
    assert_eq!(call_inlined(wat, 400), (1, vec![Fate::Changed; 2]));
}
