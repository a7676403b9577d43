//! Lists each filetest as a test, on each machine, and each Wasm kernel under qemu.

use flyjib::Options;
use flyjib::wasmtime::{Engine, Instance, Module, Store};
use flyjib_harness::aarch64::{self, Need, Setting};
use flyjib_harness::filetest::{self, Machine, Settings};
use flyjib_harness::tally::{self, Tally};
use libtest_mimic::{Arguments, Completion, Failed, Trial};
use std::fs;
use std::path::Path;
use std::process::ExitCode;

/// Other projects' tests and output, which are kept outside the repository.
const SHARED: &str = "../shared/clif";

const MACHINES: [(Machine, &str); 3] = [
    (Machine::Host, "host"),
    (Machine::Aarch64, "aarch64"),
    (Machine::SimdGpu, "simd-gpu"),
];

const TOO_LONG_TO_SIMULATE: &str = "shared/pitfalls/roto-particles.clif";

/// Counts of elements: none, fewer than a vector holds, and many with each kind of remainder.
const KERNEL_SIZES: [i32; 10] = [0, 1, 3, 15, 16, 17, 64, 129, 255, 1001];

/// Some kernels are rightly left alone. If this one is too, the comparison is of stock with stock.
const SURELY_VECTORIZED: &str = "saxpy.wasm";

/// These also run with a callback at every epoch poll, which is slow to emulate.
const INTERRUPTED: [&str; 3] = ["saxpy.wasm", "fir.wasm", "premultiply.wasm"];

fn main() -> Result<ExitCode, Box<dyn std::error::Error>> {
    let mut trials = Vec::new();
    for (root, prefix) in [("tests/filetests", ""), (SHARED, "shared/")] {
        if root == SHARED && !Path::new(root).is_dir() {
            let skip = || Ok(Completion::ignored_with(format!("{SHARED} is missing")));
            trials.push(Trial::ignorable_test(prefix, skip));
            continue;
        }
        for path in tally::find_files(Path::new(root), "clif")? {
            let name = format!("{prefix}{}", path.strip_prefix(root)?.display());
            let is_long = name == TOO_LONG_TO_SIMULATE;
            for (machine, kind) in MACHINES
                .into_iter()
                .filter(|own| !is_long || own.0 != Machine::SimdGpu)
            {
                let path = path.clone();
                let test = move || run_filetest(&path, machine);
                trials.push(Trial::ignorable_test(format!("{kind}/{name}"), test));
            }
        }
    }
    for path in tally::find_files(Path::new("benches/kernels/wasm"), "wasm")? {
        let name = path.file_name().unwrap_or_default().display().to_string();
        // Those are LLVM's vectorized builds, kept for comparison.
        if !name.ends_with(".simd.wasm") {
            let test = move || run_kernel(&path);
            trials.push(Trial::ignorable_test(
                format!("aarch64/kernels/{name}"),
                test,
            ));
        }
    }
    let name = "aarch64/cases/library_loops.wasm";
    trials.push(Trial::ignorable_test(name, run_library_loops));
    Ok(libtest_mimic::run(&Arguments::from_args(), trials).exit_code())
}

fn run_filetest(path: &Path, machine: Machine) -> Result<Completion, Failed> {
    let settings = Settings {
        machine,
        // The file's trials run at once, so only one may write to it.
        bless: filetest::bless_requested() && machine == Machine::Host && !path.starts_with(SHARED),
        ..Settings::default()
    };
    if machine == Machine::Aarch64
        && let Some(reason) = aarch64::reason_to_skip(Need::Clif)?
    {
        return Ok(Completion::ignored_with(reason));
    }
    let cases = filetest::run_file(path, &settings);
    let tally = Tally::of(&cases);
    if tally.failed > 0 {
        return Err(tally::describe(path, &cases, false).into());
    }
    Ok(match cases.iter().find_map(|case| case.skips.last()) {
        Some(reason) if tally.passed == 0 => Completion::ignored_with(reason),
        _ => Completion::Completed,
    })
}

/// The plug-in's aarch64 code must leave the checksums that stock code leaves on this machine.
fn run_kernel(path: &Path) -> Result<Completion, Failed> {
    if let Some(reason) = aarch64::reason_to_skip(Need::Wasm)? {
        return Ok(Completion::ignored_with(reason));
    }
    let wasm = fs::read(path)?;
    let engine = Engine::default();
    let mut store = Store::new(&engine, ());
    let instance = Instance::new(&mut store, &Module::new(&engine, &wasm)?, &[])?;
    let setup = instance.get_typed_func::<(i32, i32), ()>(&mut store, "setup")?;
    let run = instance.get_typed_func::<i32, ()>(&mut store, "run")?;
    let checksum = instance.get_typed_func::<(), i64>(&mut store, "checksum")?;

    let (mut calls, mut expected) = (Vec::new(), Vec::new());
    for (seed, size) in (1..).zip(KERNEL_SIZES) {
        setup.call(&mut store, (seed, size))?;
        run.call(&mut store, 2)?;
        let sum = checksum.call(&mut store, ())?;
        calls.extend([
            format!("setup {seed} {size}"),
            "run 2".into(),
            "checksum".into(),
        ]);
        expected.extend([String::new(), String::new(), sum.to_string()]);
    }

    let is_interrupted = INTERRUPTED.iter().any(|name| path.ends_with(name));
    let changed = compare(&wasm, (&calls, &expected), is_interrupted)?;
    if changed == 0 && path.ends_with(SURELY_VECTORIZED) {
        return Err("the passes left it as stock code".into());
    }
    Ok(Completion::Completed)
}

/// The same for the loops in libraries' shapes. Each export runs one, and returns a checksum.
fn run_library_loops() -> Result<Completion, Failed> {
    if let Some(reason) = aarch64::reason_to_skip(Need::Wasm)? {
        return Ok(Completion::ignored_with(reason));
    }
    let wasm = fs::read("benches/cases/wasm/library_loops.wasm")?;
    let engine = Engine::default();
    let (mut store, module) = (Store::new(&engine, ()), Module::new(&engine, &wasm)?);
    let instance = Instance::new(&mut store, &module, &[])?;
    let functions = module.exports().filter(|own| own.ty().func().is_some());
    let calls = Vec::from_iter(functions.map(|own| own.name().to_owned()));
    let mut expected = Vec::new();
    for name in &calls {
        let case = instance.get_typed_func::<(), i32>(&mut store, name)?;
        expected.push(case.call(&mut store, ())?.to_string());
    }
    let changed = compare(&wasm, (&calls, &expected), false)?;
    assert!(2 * changed > calls.len(), "only {changed} changed");
    Ok(Completion::Completed)
}

/// Makes `calls` under qemu in each setting. Returns the fewest functions that the passes changed in one.
fn compare(
    wasm: &[u8],
    (calls, expected): (&[String], &[String]),
    is_interrupted: bool,
) -> Result<usize, Failed> {
    let settings = [Setting::Default, Setting::ExplicitChecks].into_iter();
    let mut changed = usize::MAX;
    for setting in settings.chain(is_interrupted.then_some(Setting::Epochs)) {
        let options = Options::default().verify_each(true);
        let (actual, news) = aarch64::run_wasm(wasm, calls, setting, Some(options))
            .map_err(|error| format!("{setting:?}: {error:#}"))?;
        if !news.failures.is_empty() || news.optimized == 0 {
            return Err(format!("{setting:?}: the passes did not all run: {news:#?}").into());
        }
        if actual != expected {
            let both = format!("expected {expected:?}\n     got {actual:?}");
            return Err(format!("{setting:?}, for {calls:?}:\n{both}").into());
        }
        changed = changed.min(news.changed);
    }
    Ok(changed)
}
