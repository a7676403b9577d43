//! A fast copy is a function of its own, and nothing but the speed may show that.

use crate::{KERNEL, assert_kernel_works, install_tap, precompile};
use flyjib::Options;
use flyjib::cranelift_codegen::ir::{Function, InstBuilder, types};
use flyjib::wasm::EngineBuilder;
use std::sync::mpsc;
use wasmtime::{Config, Engine, Instance, Module, Store, Trap, WasmBacktrace};

const PRODUCT: &str = include_str!("programs/product.wat");

fn builder(config: &Config) -> EngineBuilder {
    install_tap();
    EngineBuilder::new(config, Options::default().verify_each(true))
}

/// The text of the first function of `wat` as it is compiled, and then that of each copy.
fn parts(config: &Config, wat: &str) -> Vec<String> {
    let (sender, texts) = mpsc::channel();
    let builder = builder(config).keep_versions().on_report(move |report| {
        let parts = report.versions.as_ref().and_then(|own| own.parts.as_ref());
        for func in parts
            .iter()
            .filter(|_| report.index == 0)
            .flat_map(|own| own.all())
        {
            sender.send(func.to_string()).unwrap();
        }
    });
    precompile(&builder.build().unwrap(), wat);
    texts.try_iter().collect()
}

fn run(module: &Module, args: (i32, i32)) -> wasmtime::Result<i64> {
    let mut store = Store::new(module.engine(), ());
    let instance = Instance::new(&mut store, module, &[])?;
    (instance.get_typed_func(&mut store, "run")?).call(&mut store, args)
}

/// `wat` on stock, and on Flyjib.
fn both(config: &Config, wat: &str) -> [Module; 2] {
    let engines = [
        Engine::new(config).unwrap(),
        builder(config).build().unwrap(),
    ];
    engines.map(|engine| Module::new(&engine, wat).unwrap())
}

#[test]
fn the_original_keeps_a_function_without_vectors_and_without_a_check_of_the_stack() {
    for target in ["x86_64-unknown-linux-gnu", "aarch64-apple-darwin"] {
        let [main, copy] = &parts(Config::new().target(target).unwrap(), KERNEL)[..] else {
            panic!("not one copy on {target}");
        };
        assert!(
            !main.contains("i8x16") && !main.contains("stack_limit ="),
            "{main}"
        );
        assert!(
            copy.contains("i8x16") && copy.contains("preserve_all"),
            "{copy}"
        );
    }
}

#[test]
fn a_copy_stays_in_its_function_for_a_debugger() {
    let wat = PRODUCT;
    let [main] = &parts(Config::new().guest_debug(true), wat)[..] else {
        panic!("a copy has left");
    };
    assert!(!main.contains("explicit_slot 8192"), "{main}");
}

#[test]
fn values_of_every_kind_live_across_a_copy() {
    let each = |text: &dyn Fn(u32) -> String| String::from_iter((0..20).map(text));
    let locals = each(&|at| format!("(local $i{at} i64) (local $v{at} v128)"));
    let load = each(&|at| {
        format!(
            "(local.set $i{at} (i64.load offset={at} (local.get $from)))
             (local.set $v{at} (v128.load offset={at} (local.get $from)))"
        )
    });
    let mix = each(&|at| {
        format!(
            "(i64.rotl (i64.const 5)) (i64.add (local.get $i{at}))
             (i64.xor (i64x2.extract_lane 1 (local.get $v{at})))"
        )
    });
    let wat = format!(
        r#"(module (memory 1) (data (i32.const 0) "the quick brown fox jumps over the lazy dog")
             (func (export "run") (param $from i32) (param $n i32) (result i64) (local $at i32) {locals}
               {load}
               (loop
                 (i32.store8 (local.get $at) (i32.mul (i32.load8_u (local.get $at)) (i32.const 77)))
                 (br_if 0 (i32.ne (local.tee $at (i32.add (local.get $at) (i32.const 1))) (local.get $n))))
               (i64.load (i32.const 8)) {mix}))"#
    );
    assert_eq!(parts(&Config::new(), &wat).len(), 2);
    let [stock, ours] = both(&Config::new(), &wat);
    for args in [(0, 1), (1, 1000), (2, 1024)] {
        assert_eq!(run(&ours, args).unwrap(), run(&stock, args).unwrap());
    }
}

/// Has every load of a heap's length give 4 GiB.
fn lie_about_lengths(func: &mut Function) {
    let insts = (func.layout.blocks()).flat_map(|block| func.layout.block_insts(block));
    for inst in Vec::from_iter(insts) {
        let region = func.dfg.insts[inst].alias_region(&func.dfg);
        if region
            .is_some_and(|it| func.dfg.alias_regions[it].description == "VMMemoryDefinition+0x8")
        {
            func.replace(inst).iconst(types::I64, 1 << 32);
        }
    }
}

#[test]
fn a_copy_whose_test_is_wrong_traps() {
    assert_kernel_works(&both(&Config::new(), KERNEL)[1]);
    let builder = builder(&Config::new()).instrument(|func, _| lie_about_lengths(func));
    let module = Module::new(&builder.build().unwrap(), KERNEL).unwrap();
    let mut store = Store::new(module.engine(), ());
    let instance = Instance::new(&mut store, &module, &[]).unwrap();
    let add = instance.get_typed_func::<_, ()>(&mut store, "add").unwrap();
    let error = add.call(&mut store, (65000, 0, 4096)).unwrap_err();
    assert_eq!(error.downcast_ref(), Some(&Trap::MemoryOutOfBounds));
    // The second frame shows that the copy ran.
    assert_eq!(
        error
            .downcast_ref::<WasmBacktrace>()
            .unwrap()
            .frames()
            .len(),
        2
    );
}

#[test]
fn scratch_memory_is_the_copys_alone() {
    let texts = parts(&Config::new(), PRODUCT);
    let has_scratch = |text: &String| text.contains("explicit_slot 8192");
    assert_eq!(Vec::from_iter(texts.iter().map(has_scratch)), [false, true]);
}

#[test]
fn a_stack_with_no_room_for_scratch_memory_runs_the_original() {
    let [stock, ours] = both(Config::new().max_wasm_stack(32 << 10), PRODUCT);
    let expected = run(&stock, (41, 0)).unwrap();
    let overflows = |module, depth| match run(module, (41, depth)) {
        Ok(hash) => {
            assert_eq!(hash, expected, "at depth {depth}");
            false
        }
        Err(error) => {
            assert_eq!(error.downcast_ref(), Some(&Trap::StackOverflow));
            true
        }
    };
    let [theirs, ours] = [&stock, &ours].map(|module| {
        let mut depths = (0..4000).step_by(8);
        depths.find(|&depth| overflows(module, depth)).unwrap()
    });
    assert!(ours + 32 >= theirs, "{ours} calls, against {theirs}");
}
