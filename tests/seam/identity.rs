//! With no passes, every function makes the round trip and the artifact is stock's.

use crate::{Fate, KERNEL, Watched, input, no_passes, stock};
use wasmtime::{Collector, Config, Inlining, OptLevel, RegallocAlgorithm};

const MEMORIES: [&str; 7] = [
    "defined",
    "exported",
    "imported",
    "imported_shared",
    "mem64",
    "multi",
    "shared",
];

fn assert_identical(adjust: impl FnOnce(&mut Config) -> &mut Config) {
    let mut config = Config::new();
    config.wasm_gc(true).wasm_exceptions(true);
    adjust(&mut config);
    let watched = Watched::new(&config, no_passes());
    let programs = [
        KERNEL,
        include_str!("programs/proposals.wat"),
        include_str!("programs/component.wat"),
    ];
    let memories = MEMORIES.map(|name| input(&format!("memories/{name}")));
    for wat in programs.map(str::to_owned).into_iter().chain(memories) {
        // Pulley has no atomics.
        if watched.engine.is_pulley() && wat.contains(" shared") {
            continue;
        }
        let wat = match watched.engine.is_pulley() {
            true => wat.replace("i32.atomic.rmw.add", "i32.add"),
            false => wat,
        };
        let (artifact, fates) = watched.compile(&wat);
        assert!(!fates.is_empty(), "{wat}");
        assert_eq!(fates, vec![Fate::Unchanged; fates.len()], "{wat}");
        assert!(artifact == stock(&config, &wat), "{wat}");
    }
}

#[test]
fn native_debug_info() {
    let mut config = Config::new();
    let watched = Watched::new(config.debug_info(true), no_passes());
    for wat in [KERNEL.to_owned(), input("debug_info_value_labels")] {
        // The DWARF of a module with no name holds a counter.
        let wat = wat.replace("(module", "(module $named");
        assert!(watched.compile(&wat) == (stock(&config, &wat), vec![Fate::Unchanged]));
    }
}

macro_rules! identical_under {
    ($($name:ident: $adjust:expr,)*) => {
        $(#[test] fn $name() { assert_identical($adjust); })*
    };
}

identical_under! {
    defaults: |c| c,
    one_thread: |c| c.parallel_compilation(false),
    fuel: |c| c.consume_fuel(true),
    epochs: |c| c.epoch_interruption(true),
    explicit_bounds_checks: |c| c.memory_reservation(0).memory_guard_size(0),
    no_signals: |c| c.signals_based_traps(false),
    inlining: |c| c.compiler_inlining(Inlining::Yes),
    inlining_between_modules: |c| c.compiler_inlining(Inlining::InterModule),
    inlining_on_one_thread: |c| c.compiler_inlining(Inlining::Yes).parallel_compilation(false),
    guest_debugging: |c| c.guest_debug(true),
    nan_canonicalization: |c| c.cranelift_nan_canonicalization(true),
    no_optimization: |c| c.cranelift_opt_level(OptLevel::None),
    single_pass_allocation: |c| c.cranelift_regalloc_algorithm(RegallocAlgorithm::SinglePass),
    reference_counting_collector: |c| c.collector(Collector::DeferredReferenceCounting),
    copying_collector: |c| c.collector(Collector::Copying),
    null_collector: |c| c.collector(Collector::Null),
    aarch64: |c| c.target("aarch64-unknown-linux-gnu").unwrap(),
    baseline_x86_64: |c| c.target("x86_64-unknown-linux-gnu").unwrap(),
    windows: |c| c.target("x86_64-pc-windows-msvc").unwrap(),
    pulley32: |c| c.target("pulley32").unwrap(),
    pulley64: |c| c.target("pulley64").unwrap(),
}
