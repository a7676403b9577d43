//! A poll's call goes through a stub, and nothing but the speed may show that.

use crate::{Fate, KERNEL, Watched, install_tap, precompile};
use flyjib::Options;
use flyjib::wasm::EngineBuilder;
use std::sync::mpsc;
use wasmtime::{
    Collector, Config, Engine, Inlining, Instance, Module, OptLevel, RegallocAlgorithm, Store,
    StoreContextMut, UpdateDeadline, WasmBacktrace,
};

fn interruptible() -> Config {
    let mut config = Config::new();
    config.consume_fuel(true).epoch_interruption(true);
    config
}

fn cheap_polls() -> Options {
    Options::default()
        .only(["cheap-polls", "local-dataflow"])
        .unwrap()
}

/// Requires that `observe` sees the same of `wat` with and without the stubs.
fn assert_as_stock<T: PartialEq + std::fmt::Debug>(
    config: &Config,
    wat: &str,
    observe: impl Fn(&Module) -> T,
) -> T {
    let expected = observe(&Module::new(&Engine::new(config).unwrap(), wat).unwrap());
    for options in [
        cheap_polls(),
        Options::default().only(["cheap-polls"]).unwrap(),
    ] {
        let watched = Watched::new(config, options);
        let module = Module::new(&watched.engine, wat).unwrap();
        let fates = watched.take();
        assert!(fates.iter().all(|fate| *fate == Fate::Changed), "{fates:?}");
        assert_eq!(observe(&module), expected);
    }
    expected
}

/// Calls the export `run` with so much fuel, and with `callback` at every epoch poll.
fn run(
    module: &Module,
    fuel: u64,
    callback: impl Fn(&mut StoreContextMut<Option<Instance>>) -> wasmtime::Result<()>
    + Send
    + Sync
    + 'static,
) -> wasmtime::Result<i64> {
    let mut store = Store::new(module.engine(), None);
    store.set_fuel(fuel)?;
    store.set_epoch_deadline(1);
    let instance = Instance::new(&mut store, module, &[])?;
    *store.data_mut() = Some(instance);
    store.set_epoch_deadline(0);
    store.epoch_deadline_callback(move |mut store| {
        store.set_epoch_deadline(1);
        callback(&mut store).map(|()| UpdateDeadline::Continue(0))
    });
    instance
        .get_typed_func(&mut store, "run")?
        .call(&mut store, ())
}

/// A function whose loop keeps more values of each class live than there are registers.
fn crowded(name: &str, seed: i64) -> String {
    let each = |text: &dyn Fn(i64, i64) -> String| {
        String::from_iter((0..40).map(|n| text(n, (n + 1) % 40)))
    };
    let locals = each(&|n, _| format!("(local $i{n} i64) (local $v{n} v128)"));
    let start = each(&|n, _| format!("(local.set $v{n} (v128.const i64x2 {} {n}))", n * seed));
    let step = each(&|n, next| {
        format!(
            "(local.set $i{n} (i64.add (i64.rotl (local.get $i{next}) (i64.const 7))
                                       (i64x2.extract_lane {} (local.get $v{n}))))
             (local.set $v{n} (i64x2.add (local.get $v{n}) (local.get $v{next})))",
            n % 2
        )
    });
    format!(
        r#"(func (export "{name}") (result i64) (local $n i32) {locals} {start}
             (loop $again {step}
               (br_if $again (i32.ne (local.tee $n (i32.add (local.get $n) (i32.const 1))) (i32.const 50))))
             (local.get $i0))"#
    )
}

#[test]
fn every_register_survives_a_callback_that_uses_them_all() {
    let wat = format!("(module {} {})", crowded("run", 3), crowded("other", 5));
    let observe = |module: &Module| {
        let call_other = |store: &mut StoreContextMut<Option<Instance>>| {
            let other = store
                .data()
                .unwrap()
                .get_typed_func::<(), i64>(&mut *store, "other")?;
            other.call(store, ()).map(drop)
        };
        run(module, u64::MAX, call_other).unwrap()
    };
    assert_as_stock(&interruptible(), &wat, observe);
    let mut config = interruptible();
    config
        .cranelift_opt_level(OptLevel::None)
        .cranelift_regalloc_algorithm(RegallocAlgorithm::SinglePass);
    assert_as_stock(&config, &wat, observe);
}

#[test]
fn a_backtrace_from_each_poll_is_stocks() {
    let wat = r#"(module (memory 1)
        (func $inner (param i32)
          (memory.fill (i32.const 0) (i32.const 0) (local.get 0))
          (loop (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
        (func (export "run") (result i64)
          (drop (i32.const 0))
          (loop (call $inner (i32.const 3)))
          (i64.const 0)))"#;
    let frames = |backtrace: &WasmBacktrace| {
        Vec::from_iter(
            backtrace
                .frames()
                .iter()
                .map(|frame| (frame.func_index(), frame.module_offset())),
        )
    };
    let observe = |module: &Module| {
        let (sender, at_epochs) = mpsc::channel();
        let capture = move |store: &mut StoreContextMut<Option<Instance>>| {
            Ok(sender.send(frames(&WasmBacktrace::capture(&*store)))?)
        };
        run(module, u64::MAX, capture).unwrap();
        let errors = (0..30).filter_map(|fuel| run(module, fuel, |_| Ok(())).err());
        let at_fuel = errors.map(|error| frames(error.downcast_ref().unwrap()));
        [Vec::from_iter(at_epochs.try_iter()), at_fuel.collect()]
    };
    for mut backtraces in assert_as_stock(&interruptible(), wat, observe) {
        backtraces.dedup();
        assert_eq!(
            Vec::from_iter(backtraces.iter().map(Vec::len)),
            [1, 1, 2, 2, 2]
        );
    }
    assert_as_stock(
        interruptible().compiler_inlining(Inlining::Yes),
        wat,
        observe,
    );
}

#[test]
fn a_collection_at_a_poll_finds_the_live_references() {
    let wat = r#"(module
        (type $link (struct (field i64) (field (ref null $link))))
        (func (export "run") (result i64) (local $list (ref null $link)) (local $n i64)
          (loop $build
            (local.set $list (struct.new $link (local.get $n) (local.get $list)))
            (br_if $build (i64.ne (local.tee $n (i64.add (local.get $n) (i64.const 1))) (i64.const 20))))
          (loop $sum
            (local.set $n (i64.add (local.get $n) (struct.get $link 0 (local.get $list))))
            (br_if $sum (i32.eqz (ref.is_null (local.tee $list (struct.get $link 1 (local.get $list)))))))
          (local.get $n)))"#;
    for collector in [Collector::Copying, Collector::DeferredReferenceCounting] {
        let mut config = interruptible();
        config
            .wasm_gc(true)
            .wasm_function_references(true)
            .collector(collector);
        let observe = |module: &Module| run(module, u64::MAX, |store| store.gc(None)).unwrap();
        assert_eq!(assert_as_stock(&config, wat, observe), 210);
    }
}

#[test]
fn an_exception_from_a_poll_reaches_its_handler() {
    let wat = r#"(module (tag $stop) (global $armed (mut i32) (i32.const 0))
        (func (export "throw") (if (global.get $armed) (then (throw $stop))))
        (func $spin (global.set $armed (i32.const 1)) (loop (br 0)))
        (func (export "run") (result i64)
          (block $caught (try_table (catch $stop $caught) (call $spin)))
          (i64.const 7)))"#;
    let observe = |module: &Module| {
        let throw = |store: &mut StoreContextMut<Option<Instance>>| {
            let throw = store
                .data()
                .unwrap()
                .get_typed_func::<(), ()>(&mut *store, "throw")?;
            throw.call(store, ())
        };
        run(module, 10_000, throw).unwrap()
    };
    assert_eq!(
        assert_as_stock(interruptible().wasm_exceptions(true), wat, observe),
        7
    );
}

#[test]
fn a_poll_costs_a_loop_no_spill() {
    install_tap();
    let wat = "(module (func (param f64 i32) (result f64)
        (loop (local.set 0 (f64.sqrt (local.get 0)))
              (br_if 0 (local.tee 1 (i32.sub (local.get 1) (i32.const 1)))))
        (local.get 0)))";
    for target in ["x86_64-unknown-linux-gnu", "aarch64-unknown-linux-gnu"] {
        let (sender, counts) = mpsc::channel();
        let builder = EngineBuilder::new(interruptible().target(target).unwrap(), cheap_polls())
            .count_spills(true)
            .on_report(move |f| {
                sender
                    .send([f.stock_spills, f.spills].map(|it| it.unwrap().reloads))
                    .unwrap()
            });
        precompile(&builder.build().unwrap(), wat);
        let [stock, ours] = counts.recv().unwrap();
        assert!(stock > 0 && ours == 0, "{target}: {stock} and {ours}");
    }
}

#[test]
fn only_a_bounded_amount_of_code_is_hoisted_past_fuel() {
    install_tap();
    // The products are in an arm that need never run.
    let hoisted = |products: usize| {
        let wat = format!(
            "(module (memory 1) (func (param i32 f32)
               (loop (if (i32.load (local.get 0)) (then (f32.store (local.get 0) (local.get 1) {})))
                     (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 4)))))))",
            "(f32.mul (local.get 1))".repeat(products)
        );
        let (sender, funcs) = mpsc::channel();
        let builder = EngineBuilder::new(Config::new().consume_fuel(true), cheap_polls())
            .keep_versions()
            .on_report(move |f| {
                sender
                    .send(
                        f.versions
                            .as_ref()
                            .unwrap()
                            .parts
                            .as_ref()
                            .unwrap()
                            .main
                            .clone(),
                    )
                    .unwrap()
            });
        precompile(&builder.build().unwrap(), &wat);
        let text = funcs.recv().unwrap().to_string();
        // The second test of the fuel is the loop's.
        let before_loop = text.split("brif").take(2);
        before_loop
            .map(|code| code.matches("fmul").count())
            .sum::<usize>()
    };
    assert_eq!(hoisted(10), 10);
    assert_eq!(hoisted(1000), 0);
}

#[test]
fn debuggers_and_other_targets_get_code() {
    let adjustments: [fn(&mut Config) -> &mut Config; _] = [
        |c| c.guest_debug(true),
        |c| c.debug_info(true),
        |c| c.target("pulley64").unwrap(),
        |c| c.target("x86_64-pc-windows-msvc").unwrap(),
        |c| c.target("aarch64-apple-darwin").unwrap(),
    ];
    for adjust in adjustments {
        let watched = Watched::new(adjust(&mut interruptible()), cheap_polls());
        assert_eq!(watched.compile(KERNEL).1, [Fate::Changed]);
    }
}
