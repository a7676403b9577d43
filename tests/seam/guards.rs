//! The inputs and settings that break a careless seam.

use crate::{
    Fate, KERNEL, Watched, in_own_process, input, install_tap, no_passes, precompile, stock,
};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{self, Function, InstBuilder, types};
use cranelift_codegen::timing;
use flyjib::Options;
use flyjib::wasm::{self, Decline, EngineBuilder, EngineError};
use wasmtime::{Config, Engine, Inlining, Strategy};

#[test]
fn a_leading_segment_drop_keeps_its_source_locations() {
    let watched = Watched::new(&Config::new(), no_passes());
    for name in ["base_srcloc_data_drop", "base_srcloc_elem_drop"] {
        let expected = (stock(&Config::new(), &input(name)), vec![Fate::Unchanged]);
        assert!(watched.compile(&input(name)) == expected);
    }
}

#[test]
fn another_engines_function_is_never_served() {
    let mut config = Config::new();
    config.parallel_compilation(false);
    let watched = Watched::new(&config, no_passes());
    let victim = input("stale_text_2_victim");
    let expected = stock(&config, &victim);
    for inlining in [Inlining::No, Inlining::Yes] {
        let other = input("stale_text_1_other_engine");
        stock(config.clone().compiler_inlining(inlining), &other);
        let (artifact, fates) = watched.compile(&victim);
        assert_eq!(fates, []);
        assert!(artifact == expected);
    }
}

#[test]
fn an_invalid_function_leaves_nothing_behind() {
    let mut config = Config::new();
    let watched = Watched::new(config.parallel_compilation(false), no_passes());
    let invalid = b"(module (func (loop (block (i32.add)))))";
    assert!(watched.engine.precompile_module(invalid).is_err());
    assert!(watched.compile(KERNEL) == (stock(&config, KERNEL), vec![Fate::Unchanged]));
}

#[test]
fn a_cloned_config_gets_a_plug_in_of_its_own() {
    let wat = input("cloned_config");
    let first = Watched::new(&Config::new(), no_passes());
    let mut clone = first.engine.config().clone();
    let second = Watched::new(clone.cranelift_nan_canonicalization(true), no_passes());

    let canonical = stock(Config::new().cranelift_nan_canonicalization(true), &wat);
    assert!(second.compile(&wat) == (canonical, vec![Fate::Unchanged]));
    assert!(first.compile(&wat) == (stock(&Config::new(), &wat), vec![Fate::Unchanged]));
}

#[test]
fn unsupported_settings_are_refused_by_name() {
    install_tap();
    let refusal = |config: &Config| match wasm::engine(config, Options::default()) {
        Err(error @ EngineError::Unsupported { .. }) => error.to_string(),
        other => panic!("{other:?}"),
    };
    assert!(refusal(Config::new().strategy(Strategy::Winch)).contains("Winch"));
    assert!(refusal(Config::new().enable_compiler(false)).contains("without a compiler"));
    let mut checked = Config::new();
    // SAFETY: this flag only adds an assertion to the compiler.
    unsafe { checked.cranelift_flag_enable("enable_incremental_compilation_cache_checks") };
    assert!(refusal(&checked).contains("cache checks"));
}

#[test]
fn a_function_of_any_size_makes_the_round_trip() {
    let many_blocks = format!("(module (func {}))", "(block)".repeat(100_000));
    let calls: String = (0..=10_000).map(|i| format!("(call {i})")).collect();
    let many_callees = format!("(module {} (func {calls}))", "(func)".repeat(10_001));
    let watched = Watched::new(&Config::new(), no_passes());
    for wat in [many_blocks, many_callees] {
        assert_eq!(watched.compile(&wat).1.last(), Some(&Fate::Unchanged));
    }
}

#[test]
fn a_thread_with_a_profiler_of_its_own_is_not_missed_in_silence() {
    struct Silent;

    impl timing::Profiler for Silent {
        fn start_pass(&self, _: timing::Pass) -> Box<dyn std::any::Any> {
            Box::new(())
        }
    }

    in_own_process(|| {
        let watched = Watched::new(Config::new().parallel_compilation(false), no_passes());
        timing::set_thread_profiler(Box::new(Silent));
        assert_eq!(watched.compile(KERNEL).1, [Fate::Declined(Decline::Unseen)]);
    });
}

/// Applies `fault` where a pass would act, and expects stock code and a report with `cause`.
fn assert_contained(cause: &str, fault: fn(&mut Function)) {
    let builder = EngineBuilder::new(Config::new(), no_passes());
    let watched = Watched::build(builder.instrument(move |func, _| fault(func)));
    let (artifact, fates) = watched.compile(KERNEL);
    assert!(
        matches!(&fates[..], [Fate::Failed(error)] if error.contains(cause)),
        "{fates:?}"
    );
    assert!(artifact == stock(&Config::new(), KERNEL));
}

fn at_entry(func: &mut Function) -> FuncCursor<'_> {
    let entry = func.layout.entry_block().unwrap();
    FuncCursor::new(func).at_first_insertion_point(entry)
}

#[test]
fn a_new_callee_name_gets_stock_code() {
    assert_contained("callee names", |func| {
        func.declare_imported_user_function(ir::UserExternalName::new(0, 9));
    });
}

#[test]
fn a_libcall_gets_stock_code() {
    assert_contained("cannot link", |func| {
        let signature = ir::Signature::new(func.signature.call_conv);
        let signature = func.import_signature(signature);
        let callee = func.import_function(ir::ExtFuncData {
            name: ir::ExternalName::LibCall(ir::LibCall::Memcpy),
            signature,
            colocated: false,
            patchable: false,
        });
        at_entry(func).ins().call(callee, &[]);
    });
}

#[test]
fn a_back_end_error_gets_stock_code() {
    assert_contained("Backend", |func| {
        let mut pos = at_entry(func);
        let address = pos.ins().iconst(types::I64, 0);
        let flags = ir::MemFlagsData::new();
        pos.ins().load(types::I64X8, flags, address, 0);
    });
}

#[test]
fn a_back_end_panic_gets_stock_code() {
    assert_contained("panicked", |func| {
        let last = func.layout.last_block().unwrap();
        func.dfg.append_block_param(last, types::I32);
    });
}

#[test]
fn the_probe_needs_no_proposal() {
    install_tap();
    let mut config = Config::new();
    config.wasm_features(wasmtime::WasmFeatures::all(), false);
    let engine = wasm::engine(config.concurrency_support(false), no_passes()).unwrap();
    let stock = Engine::new(&config).unwrap();
    assert!(precompile(&engine, KERNEL) == precompile(&stock, KERNEL));
}
