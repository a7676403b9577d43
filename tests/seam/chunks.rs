//! A fast copy bounds the work between two polls, and the work that fuel does not pay for.

use super::{Fate, Watched, install_tap};
use flyjib::Options;
use flyjib::wasm::{EngineBuilder, FunctionOutcome};
use std::sync::mpsc;
use wasmtime::{Config, Instance, Module, Store, UpdateDeadline};

const COLUMNS: u64 = 64;

/// For each column: a loop of `$w` iterations of `idle`, and a sweep down the column.
fn column_sweep(idle: &str) -> String {
    format!(
        r#"(module (memory 100)
  (func (export "f") (param $rows i32) (param $columns i32) (param $w i32)
    (local $i i32) (local $j i32) (local $k i32) (local $p i32)
    (loop $column
      (local.set $k (i32.const 0))
      (loop $idle
        {idle}
        (br_if $idle (i32.lt_s (local.tee $k (i32.add (local.get $k) (i32.const 1))) (local.get $w))))
      (local.set $i (i32.const 0))
      (loop $row
        (local.set $p (i32.shl (i32.add (i32.mul (local.get $i) (local.get $columns)) (local.get $j)) (i32.const 2)))
        (i32.store (local.get $p) (i32.add (i32.load (local.get $p)) (i32.const 1)))
        (br_if $row (i32.lt_s (local.tee $i (i32.add (local.get $i) (i32.const 1))) (local.get $rows))))
      (br_if $column (i32.lt_s (local.tee $j (i32.add (local.get $j) (i32.const 1))) (local.get $columns))))))"#
    )
}

/// How often the sweep polls for an epoch that is always due, with a short idle loop and a long one.
fn polls(config: &mut Config, idle: &str) -> [u64; 2] {
    let options = Options::default().poll_work_limit(4000);
    let watched = Watched::new(config.epoch_interruption(true), options);
    let module = Module::new(&watched.engine, column_sweep(idle)).unwrap();
    assert_eq!(watched.take(), [Fate::Changed]);
    [5, 20_000].map(|length| {
        let mut store = Store::new(&watched.engine, 0);
        // This fails where fuel is off.
        let _ = store.set_fuel(u64::MAX);
        store.set_epoch_deadline(0);
        store.epoch_deadline_callback(|mut store| {
            *store.data_mut() += 1;
            Ok(UpdateDeadline::Continue(0))
        });
        let instance = Instance::new(&mut store, &module, &[]).unwrap();
        let sweep = instance.get_typed_func::<_, ()>(&mut store, "f").unwrap();
        sweep
            .call(&mut store, (16, COLUMNS as i32, length))
            .unwrap();
        *store.data()
    })
}

#[test]
fn a_long_loop_counts_as_work_though_its_statements_run_only_at_its_ends() {
    let idle = "(if (i32.lt_s (local.get $k) (i32.const 2))
          (then (local.set $p (i32.add (local.get $p) (i32.load offset=4000000 (i32.shl (local.get $j) (i32.const 2)))))))
        (if (i32.ge_s (local.get $k) (i32.sub (local.get $w) (i32.const 2)))
          (then (local.set $p (i32.mul (local.get $p) (i32.const 3)))
                (i32.store offset=5000000 (i32.shl (local.get $j) (i32.const 2)) (local.get $p))))";
    let [short, long] = polls(&mut Config::new(), idle);
    assert!(
        short < COLUMNS && long >= COLUMNS,
        "{short} and {long} polls"
    );
}

#[test]
fn the_meter_sums_no_long_loop_between_two_polls() {
    let idle = "(if (i32.lt_s (i32.shl (local.get $k) (i32.const 1)) (local.get $rows)) (then (drop (i32.const 0))))";
    let [short, long] = polls(Config::new().consume_fuel(true), idle);
    assert!(
        short < COLUMNS && long >= COLUMNS,
        "{short} and {long} polls"
    );
}

/// The register tiles of a factorization walk along its outermost loop.
#[test]
fn a_chunk_too_short_for_its_register_tiles_is_left_to_the_inner_nest() {
    const SIDE: u32 = 100;
    let [one_step, all_steps] = [4000, 1 << 20].map(|limit| {
        let options = Options::default().poll_work_limit(limit);
        let watched = Watched::new(Config::new().epoch_interruption(true), options);
        let wasm = include_bytes!("../../benches/nests/wasm/lu.wasm");
        let module = Module::new(&watched.engine, wasm).unwrap();
        let mut store = Store::new(&watched.engine, 0);
        store.set_epoch_deadline(0);
        store.epoch_deadline_callback(|mut store| {
            *store.data_mut() += 1;
            Ok(UpdateDeadline::Continue(0))
        });
        let instance = Instance::new(&mut store, &module, &[]).unwrap();
        let setup = instance.get_typed_func::<_, ()>(&mut store, "setup");
        setup.unwrap().call(&mut store, (1, SIDE)).unwrap();
        *store.data_mut() = 0;
        let run = instance.get_typed_func::<_, ()>(&mut store, "run");
        run.unwrap().call(&mut store, 1).unwrap();
        *store.data()
    });
    assert!(
        all_steps < SIDE / 2 && one_step > SIDE * 3 / 2,
        "{all_steps} and {one_step} polls"
    );
}

#[test]
fn a_fast_copy_runs_long_enough_for_fuel_to_pay_for_its_invariants() {
    let roots = (0..40).fold("(local.get $z)".to_owned(), |inner, number| {
        format!("(f32.sqrt (f32.div (f32.const {number}.5) {inner}))")
    });
    let wat = format!(
        "(module (memory 1) (func (param $n i32) (param $z f32) (local $i i32)
           (loop $next
             (if (i32.load (local.get $i)) (then (f32.store offset=32768 (local.get $i) {roots})))
             (br_if $next (i32.lt_u (local.tee $i (i32.add (local.get $i) (i32.const 4))) (local.get $n))))))"
    );
    let least = {
        install_tap();
        let (sender, remarks) = mpsc::channel();
        let builder =
            EngineBuilder::new(Config::new().consume_fuel(true).clone(), Options::default())
                .on_report(move |function| {
                    if let FunctionOutcome::Optimized(report) = &function.outcome {
                        (report.remarks())
                            .for_each(|remark| sender.send(remark.to_string()).unwrap());
                    }
                });
        Module::new(&builder.build().unwrap(), &wat).unwrap();
        let number = |remark: String| {
            remark
                .strip_suffix(" iterations on")?
                .rsplit(' ')
                .next()?
                .parse::<u32>()
                .ok()
        };
        remarks.try_iter().find_map(number).unwrap()
    };
    // The 80 operations take 14 instructions each, and an iteration that skips them uses 11 units.
    assert!(least * 11 >= 80 * 14, "from {least} iterations on");
}
