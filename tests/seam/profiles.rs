//! What a profile records, what the passes make of it, and which ones are refused.

use crate::{Fate, KERNEL, Watched, assert_kernel_works, install_tap, precompile};
use flyjib::Options;
use flyjib::wasm::{Decline, EngineBuilder, FunctionOutcome, Profile, ProfileError, Profiler};
use std::sync::mpsc;
use wasmtime::{Config, Engine, Inlining, Instance, Module, Store};

const PROGRAM: &str = include_str!("programs/profiled.wat");

fn wasm() -> Vec<u8> {
    wat::parse_str(PROGRAM).unwrap()
}

fn builder(config: &Config) -> EngineBuilder {
    install_tap();
    EngineBuilder::new(config, Options::default())
}

/// What `run(count, stride)` returns.
fn run(engine: &Engine, args: (u32, u32)) -> u32 {
    let mut store = Store::new(engine, ());
    store.set_epoch_deadline(1);
    let _ = store.set_fuel(u64::MAX);
    let instance = Instance::new(&mut store, &Module::new(engine, wasm()).unwrap(), &[]).unwrap();
    let run = instance.get_typed_func(&mut store, "run").unwrap();
    run.call(&mut store, args).unwrap()
}

fn record(config: &Config, args: (u32, u32)) -> Profile {
    let profiler = Profiler::new();
    let engine = builder(config).profile_generate(&profiler).build().unwrap();
    assert_eq!(run(&engine, args), run(&Engine::default(), args));
    profiler.profile(&wasm())
}

/// The remarks and the counters of all passes, when `profile` is used under `config`.
fn told(config: &Config, profile: Profile) -> String {
    let (sender, lines) = mpsc::channel();
    let builder = builder(config)
        .profile_use(profile)
        .on_report(move |function| {
            if let FunctionOutcome::Optimized(report) = &function.outcome {
                let remarks = report.remarks().map(|remark| format!("{remark}\n"));
                let stats = report.runs().iter().map(|run| format!("{:?}\n", run.stats));
                sender
                    .send(String::from_iter(remarks.chain(stats)))
                    .unwrap();
            }
        });
    // These are not the inputs that were profiled.
    assert_eq!(
        run(&builder.build().unwrap(), (77, 3)),
        run(&Engine::default(), (77, 3))
    );
    lines.try_iter().collect()
}

#[test]
fn a_cold_function_gets_stock_code() {
    let watched =
        Watched::build(builder(&Config::new()).profile_use(record(&Config::new(), (900, 2))));
    let (_, fates) = watched.compile(PROGRAM);
    assert_eq!(fates[0], Fate::Declined(Decline::Cold));
    assert_eq!(fates[1..3], [Fate::Changed, Fate::Changed]);
}

#[test]
fn a_cold_function_is_optimized_if_a_callee_was_inlined() {
    let wat = r#"(module (memory 1)
        (func $fill (param i32)
          (loop (i32.store8 (local.get 0) (local.get 0))
            (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1))))))
        (func (export "run") (call $fill (i32.const 9000))))"#;
    let profiler = Profiler::new();
    let recording = builder(&Config::new()).profile_generate(&profiler);
    let mut store = Store::new(&recording.build().unwrap(), ());
    let module = Module::new(store.engine(), wat).unwrap();
    let instance = Instance::new(&mut store, &module, &[]).unwrap();
    let run = instance.get_typed_func::<(), ()>(&mut store, "run");
    run.unwrap().call(&mut store, ()).unwrap();

    let callers_fate = |inlining| {
        let builder = builder(Config::new().compiler_inlining(inlining));
        let watched = Watched::build(builder.profile_use(profiler.profile(&[])));
        watched.compile(wat).1.remove(1)
    };
    assert_eq!(callers_fate(Inlining::No), Fate::Declined(Decline::Cold));
    assert_eq!(callers_fate(Inlining::Yes), Fate::Changed);
}

#[test]
fn another_module_is_compiled_as_if_there_were_no_profile() {
    let engine = builder(&Config::new()).profile_use(record(&Config::new(), (900, 2)));
    let engine = engine.build().unwrap();
    assert!(
        precompile(&engine, KERNEL)
            == precompile(&builder(&Config::new()).build().unwrap(), KERNEL)
    );
    assert_kernel_works(&Module::new(&engine, KERNEL).unwrap());
}

#[test]
fn the_passes_get_strides_trip_counts_and_frequencies_under_any_settings() {
    let configs = [
        Config::new(),
        Config::new().consume_fuel(true).clone(),
        Config::new()
            .epoch_interruption(true)
            .memory_reservation(0)
            .clone(),
    ];
    for (recording, using) in configs.iter().zip(configs.iter().cycle().skip(1)) {
        let long = told(using, record(recording, (900, 2)));
        for expected in [
            "for a stride of 2",
            "the loop hardly ran",
            "usual cases tested",
        ] {
            assert!(long.contains(expected), "no `{expected}` in {long}");
        }
        assert!(!long.contains("for a stride of 1"), "{long}");
        let short = told(using, record(recording, (1, 2)));
        assert!(
            short.contains("mean trip count in the profile is only 1"),
            "{short}"
        );
    }
}

#[test]
fn a_profile_survives_its_file_and_no_damage_to_it() {
    let (profile, wasm) = (record(&Config::new(), (900, 2)), wasm());
    let bytes = profile.to_bytes();
    assert_eq!(Profile::from_bytes(&bytes, &wasm), Ok(profile));
    let error = |bytes: &[u8]| Profile::from_bytes(bytes, &wasm).unwrap_err();
    for length in 0..bytes.len() {
        assert_eq!(error(&bytes[..length]), ProfileError::Damaged);
        let mut changed = bytes.clone();
        changed[length] ^= 2;
        let expected = match length {
            ..15 => ProfileError::NotAProfile,
            15 => ProfileError::Version(3),
            _ => ProfileError::Damaged,
        };
        assert_eq!(error(&changed), expected);
    }
    let rebuilt = wat::parse_str(PROGRAM.replace("i32.const 5)", "i32.const 6)")).unwrap();
    assert_eq!(
        Profile::from_bytes(&bytes, &rebuilt),
        Err(ProfileError::OtherModule)
    );
}

#[test]
fn no_other_engine_loads_code_with_counters() {
    let engine = builder(&Config::new())
        .profile_generate(&Profiler::new())
        .build()
        .unwrap();
    // SAFETY: Wasmtime has just produced these bytes.
    let loaded = unsafe { Module::deserialize(&Engine::default(), precompile(&engine, KERNEL)) };
    assert!(format!("{:#}", loaded.unwrap_err()).contains("a profiling run"));
}

#[test]
fn branch_hints_count_unless_the_config_says_otherwise() {
    let hinted = r#"(module (memory 1) (func (param i32 i32)
        local.get 1
        (@metadata.code.branch_hint "\00")
        if
          (loop (i32.store8 (local.get 0) (local.get 1))
            (br_if 0 (local.tee 0 (i32.sub (local.get 0) (i32.const 1)))))
        end))"#;
    let code = |config: &Config, wat: &str| {
        let module = Module::new(&builder(config).build().unwrap(), wat).unwrap();
        module.text().to_vec()
    };
    let plain = code(
        &Config::new(),
        &hinted.replace(r#"(@metadata.code.branch_hint "\00")"#, ""),
    );
    assert!(code(&Config::new(), hinted) != plain);
    assert!(code(Config::new().wasm_branch_hinting(false), hinted) == plain);
}
