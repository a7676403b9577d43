//! A clone of a plugged `Config` still holds the plug-in, and `Engine::new` accepts it with any change.

use crate::{Fate, KERNEL, Watched, assert_kernel_works, input, precompile, stock};
use flyjib::Options;
use flyjib::wasm::Decline;
use wasmtime::{Config, Engine, Inlining, Module, OptLevel};

type Change = fn(&mut Config) -> &mut Config;

fn clone_with(first: &Watched, change: Change) -> Engine {
    Engine::new(change(&mut first.engine.config().clone())).unwrap()
}

#[test]
fn other_settings_of_cranelift_get_stock_code() {
    let first = Watched::new(&Config::new(), Options::default());
    let changes: [Change; 5] = [
        |c| c.consume_fuel(true),
        |c| c.cranelift_nan_canonicalization(true),
        |c| c.cranelift_opt_level(OptLevel::None),
        |c| c.target("aarch64-unknown-linux-gnu").unwrap(),
        |c| c.signals_based_traps(false),
    ];
    for change in changes {
        for wat in [KERNEL, &input("cloned_config")] {
            let artifact = precompile(&clone_with(&first, change), wat);
            assert!(artifact == stock(change(Config::new().wasm_branch_hinting(true)), wat));
            assert_eq!(first.take(), [Fate::Declined(Decline::Unseen)]);
        }
    }
}

#[test]
fn other_settings_of_wasmtime_get_the_code_that_an_engine_of_their_own_makes() {
    let first = Watched::new(&Config::new(), Options::default());
    let changes: [Change; 7] = [
        |c| c.memory_guard_size(0),
        |c| c.memory_guard_size(4096),
        |c| c.memory_reservation(0),
        |c| c.memory_reservation(0).memory_guard_size(0),
        |c| c.memory_reservation(1 << 16).memory_may_move(false),
        |c| c.shared_memory(true),
        |c| c.epoch_interruption(true),
    ];
    for (row, change) in changes.into_iter().enumerate() {
        let engine = clone_with(&first, change);
        let own = Watched::new(change(&mut Config::new()), Options::default());
        let (artifact, fates) = own.compile(KERNEL);
        let is_same = precompile(&engine, KERNEL) == artifact;
        assert_eq!((first.take(), is_same), (fates, true), "row {row}");
        assert_kernel_works(&Module::new(&engine, KERNEL).unwrap());
        first.take();
    }
}

#[test]
fn inlining_and_debug_info_get_right_code() {
    let first = Watched::new(&Config::new(), Options::default());
    let changes: [Change; 2] = [
        |c| c.compiler_inlining(Inlining::Yes),
        |c| c.debug_info(true),
    ];
    for change in changes {
        assert_kernel_works(&Module::new(&clone_with(&first, change), KERNEL).unwrap());
    }
}
