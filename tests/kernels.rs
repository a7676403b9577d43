//! The benchmark kernels and nests compute the same with Flyjib as without, and run in fast copies.

use flyjib::wasm::{EngineBuilder, FunctionOutcome};
use flyjib::wasmtime::{Config, Engine, Module};
use flyjib::{Options, RemarkKind};
use flyjib_harness::bench::kernels::{self, Group, Kernel, Runner, TEST_SIZES};
use flyjib_harness::bench::nests::{self, Build, Nest, Size};
use flyjib_harness::engine::{News, WatchedEngine, flag_fast_copies};
use libtest_mimic::{Arguments, Trial};
use std::collections::HashSet;
use std::fs;
use std::process::ExitCode;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::mpsc;

fn main() -> ExitCode {
    let kernels = kernels::all().unwrap();
    assert!(!kernels.is_empty());
    let trials = kernels.into_iter().map(|kernel| {
        Trial::test(kernel.name.clone(), move || {
            check(&kernel);
            Ok(())
        })
    });
    let nests = nests::all().unwrap();
    assert!(!nests.is_empty());
    let trials = trials.chain(nests.into_iter().map(|nest| {
        Trial::test(format!("nests::{}", nest.name), move || {
            check_nest(&nest, Size::Small);
            check_nest(&nest, Size::Moderate);
            check_schedule(&nest);
            Ok(())
        })
    }));
    let trials = trials.chain([Trial::test("library_loops", || {
        check_library_loops();
        Ok(())
    })]);
    libtest_mimic::run(&Arguments::from_args(), trials.collect()).exit_code()
}

fn settings() -> [(&'static str, Config); 3] {
    let mut explicit = Config::new();
    explicit.memory_reservation(0).memory_guard_size(0);
    let mut polling = Config::new();
    polling.consume_fuel(true).epoch_interruption(true);
    [
        ("guard pages", Config::new()),
        ("explicit checks", explicit),
        ("fuel and epochs", polling),
    ]
}

/// The low limit cuts even these small runs into several chunks under epochs.
fn checked() -> Options {
    Options::default().verify_each(true).poll_work_limit(5000)
}

fn check(kernel: &Kernel) {
    let plain = fs::read(&kernel.path).unwrap();
    let simd = fs::read(kernels::simd_build(&kernel.path)).unwrap();
    for (setting, config) in settings() {
        let stock = Engine::new(&config).unwrap();
        let artifact = stock.precompile_module(&plain).unwrap();
        let untouched = precompile(&config, Options::default().no_passes(), &plain);
        assert!(
            untouched == artifact,
            "with no passes and {setting}, the artifact is not stock's"
        );

        let expected = checksums(&stock, &artifact, TEST_SIZES);
        let distinct: HashSet<_> = expected.iter().map(|(_, checksum)| checksum).collect();
        assert_eq!(distinct.len(), TEST_SIZES.len(), "the checksum is blind");
        // The SIMD build brings loops that are vectorized already, and their remainders.
        for (build, wasm) in [("plain", &plain), ("SIMD", &simd)] {
            let optimized = precompile(&config, checked(), wasm);
            for (found, expected) in checksums(&stock, &optimized, TEST_SIZES)
                .iter()
                .zip(&expected)
            {
                assert_eq!(
                    found, expected,
                    "size and checksum of the {build} build, with {setting}"
                );
            }
        }
        if kernel.group != Group::Neutral {
            let found = fast_copy(&config, "vectorize", &plain, 1000);
            assert_eq!(found, FastCopy::Ran, "with {setting}");
        }
    }
}

/// The functions of `library_loops.c` that get fast copies, each with words of a remark on it.
const LIBRARY_LOOPS: &[(&str, &str)] = &[
    ("relax", "for a stride of 1"),
    ("saturation", "for a stride of 3"),
    ("saturation", "for a stride of 4"),
    ("attract", "one by one"),
    ("dequantize", "one by one"),
    ("squared_distance", "side by side"),
    ("follow", "side by side"),
    ("apply_gains", "one by one"),
    ("denormalize", "16 lanes"),
    ("threshold", "16 lanes"),
    ("pivot", "4 lanes"),
    ("next_marker", "search"),
    ("repeat_length", "search"),
    ("post", "4 lanes"),
    ("reconstruct", "8 lanes"),
    ("gaps", "8 lanes"),
];

/// The benchmark compares their results, and the fuzzer those of loops like them.
fn check_library_loops() {
    let wasm = fs::read("benches/cases/wasm/library_loops.wasm").unwrap();
    let [guarded, _, polling] = settings();
    for (setting, config) in [guarded, polling] {
        let (sender, applied) = mpsc::channel();
        let builder = EngineBuilder::new(config, checked()).on_report(move |function| {
            if let FunctionOutcome::Optimized(report) = &function.outcome {
                for remark in report.remarks().filter(|it| it.kind == RemarkKind::Applied) {
                    (sender.send(format!("{}: {remark}", function.name))).unwrap();
                }
            }
        });
        builder.build().unwrap().precompile_module(&wasm).unwrap();
        let applied = Vec::from_iter(applied.try_iter());
        for (function, words) in LIBRARY_LOOPS {
            let is_it = |it: &String| it.contains(&format!("{function}: ")) && it.contains(words);
            assert!(
                applied.iter().any(is_it),
                "{function} with {setting}: {applied:#?}"
            );
        }
    }
}

fn check_nest(nest: &Nest, size: Size) {
    let side = nest.side(size);
    // Neighbouring sizes leave other remainders.
    let sides = match nest.has_constant_sizes() {
        true => vec![side],
        false => vec![side, side + 1],
    };
    let read = |build| fs::read(nest.module(build, size)).unwrap();

    // x86-64 makes NaNs that are not canonical, so a nest that drowns in them fails the comparison.
    let reference = Engine::new(Config::new().cranelift_nan_canonicalization(true)).unwrap();
    let artifact = reference.precompile_module(&read(Build::O2)).unwrap();
    let expected = checksums(&reference, &artifact, &sides);
    let mut runner = load(&reference, &artifact);
    let idle = runner.checksum(side, 0).unwrap();
    assert_ne!(expected[0].1, idle, "the checksum is blind");

    let [guarded, explicit, polling] = settings();
    let others = Build::OTHERS.into_iter().filter(|&build| nest.has(build));
    let runs = [
        (Build::O2, &guarded),
        (Build::O2, &explicit),
        (Build::O2, &polling),
        (Build::Simd, &explicit),
        (Build::Simd, &polling),
    ];
    for (build, (setting, config)) in others.map(|build| (build, &guarded)).chain(runs) {
        let optimized = precompile(config, checked(), &read(build));
        let found = checksums(&Engine::new(config).unwrap(), &optimized, &sides);
        assert_eq!(
            found, expected,
            "sizes and checksums of the {build:?} build, with {setting}"
        );
    }
}

fn check_schedule(nest: &Nest) {
    // A small constant size may be worth no schedule.
    let size = match nest.has_constant_sizes() {
        true => Size::Large,
        false => Size::Moderate,
    };
    let wasm = fs::read(nest.module(Build::O2, size)).unwrap();
    for (setting, config) in settings() {
        let expected = match (&*nest.name, setting) {
            ("chain_order", _) => FastCopy::None,
            // Buffers that change roles are not followed across polls.
            ("heat_1d", "fuel and epochs") => FastCopy::None,
            // Where loops poll, an inner nest has a copy of its own.
            ("slice_jacobi", "fuel and epochs") => FastCopy::Ran,
            // The test before the nest turns these down.
            ("fixed_elimination" | "slice_jacobi", _) => FastCopy::Unused,
            _ => FastCopy::Ran,
        };
        let found = fast_copy(&config, "loop-nest", &wasm, nest.side(size));
        assert_eq!(found, expected, "with {setting}");
    }

    // `wasm-opt` inlines the kernel, which then cannot be told from the driver.
    let builds = Build::OTHERS
        .into_iter()
        .filter(|&build| nest.has(build) && build != Build::WasmOpt);
    let gains = |&build: &Build| match &*nest.name {
        "chain_order" | "fixed_elimination" | "slice_jacobi" => false,
        // Its sweeps stay a function of their own.
        "jacobi_2d" => build != Build::Os,
        // These builds exceed their budgets.
        "diffusion_3d" => !matches!(build, Build::Simd | Build::Clang22Simd),
        _ => true,
    };
    for build in builds.filter(gains) {
        let wasm = fs::read(nest.module(build, size)).unwrap();
        // One of the sides leaves no remainder.
        let whole = (!nest.has_constant_sizes()).then(|| nest.side(size).next_multiple_of(8));
        for side in whole.into_iter().chain([nest.side(size)]) {
            let found = fast_copy(&Config::new(), "loop-nest", &wasm, side);
            assert_eq!(
                found,
                FastCopy::Ran,
                "in the {build:?} build, at size {side}"
            );
        }
    }
}

#[derive(Debug, PartialEq, Eq)]
enum FastCopy {
    None,
    Unused,
    Ran,
}

/// What `pass` makes of the function `kernel`, at this size. The driver's own loops do not count.
fn fast_copy(config: &Config, pass: &'static str, wasm: &[u8], size: u32) -> FastCopy {
    // The modules import no functions, so CLIF and Wasm number them alike.
    let flags: &[AtomicU64; 64] = Box::leak(Box::new([const { AtomicU64::new(0) }; 64]));
    let (sender, applied) = mpsc::channel();
    let builder = EngineBuilder::new(config.clone(), Options::default())
        .instrument(move |func, report| {
            let index = func.name.get_user().unwrap().index as usize;
            for run in report.runs().iter().filter(|run| run.pass == pass) {
                flag_fast_copies(func, run, &flags[index]);
            }
        })
        .on_report(move |function| {
            if let FunctionOutcome::Optimized(report) = &function.outcome
                && function.name.contains("kernel")
                && (report.remarks()).any(|r| (r.pass, r.kind) == (pass, RemarkKind::Applied))
            {
                sender.send(function.index as usize).unwrap();
            }
        });
    let module = Module::new(&builder.build().unwrap(), wasm).unwrap();
    let Ok(index) = applied.try_recv() else {
        return FastCopy::None;
    };
    Runner::new(&module).unwrap().checksum(size, 1).unwrap();
    match flags[index].load(Ordering::Relaxed) {
        0 => FastCopy::Unused,
        _ => FastCopy::Ran,
    }
}

/// Compiles with Flyjib, which must not fall back to stock code for a fault of its own.
fn precompile(config: &Config, options: Options, wasm: &[u8]) -> Vec<u8> {
    let flyjib = WatchedEngine::new(config.clone(), Some(options)).unwrap();
    let artifact = flyjib.engine.precompile_module(wasm).unwrap();
    let News {
        optimized,
        failures,
        ..
    } = flyjib.take_news();
    assert!(optimized > 0, "the plug-in saw no function");
    assert!(failures.is_empty(), "{failures:#?}");
    artifact
}

/// Instantiates an artifact in an engine that has no Flyjib in it.
fn load(stock: &Engine, artifact: &[u8]) -> Runner {
    // SAFETY: the bytes are what `precompile_module` just returned.
    let module = unsafe { Module::deserialize(stock, artifact) }.unwrap();
    Runner::new(&module).unwrap()
}

fn checksums(stock: &Engine, artifact: &[u8], sizes: &[u32]) -> Vec<(u32, u64)> {
    let mut runner = load(stock, artifact);
    // An odd number of rounds, since some kernels undo their work in every second one.
    let checksum = |&size| (size, runner.checksum(size, 3).unwrap());
    sizes.iter().map(checksum).collect()
}
