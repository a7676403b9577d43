//! `flyjib-harness bench` and `speed` as commands. Nothing here depends on how long anything takes.

use flyjib_harness::figures;
use std::fs;
use std::path::Path;
use std::process::Command;

/// The exit code, standard output and standard error of a run in `dir`.
fn bench(dir: &Path, args: &str) -> (i32, String, String) {
    harness(dir, "bench", args)
}

fn harness(dir: &Path, subcommand: &str, args: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_flyjib-harness"));
    // With no `npm` to find, nothing is fetched.
    command
        .arg(subcommand)
        .args(args.split(' '))
        .current_dir(dir)
        .env("PATH", dir);
    let output = command.output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (
        output.status.code().unwrap(),
        text(output.stdout),
        text(output.stderr),
    )
}

fn kernel(checksum: u64) -> String {
    format!(
        r#"(module (func (export "setup") (param i32 i32)) (func (export "run") (param i32))
                   (func (export "checksum") (result i64) (i64.const {checksum})))"#
    )
}

/// A WASI command that prints eight bytes, which `body` may change.
fn command(body: &str) -> String {
    format!(
        r#"(module
             (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
             (import "wasi_snapshot_preview1" "random_get" (func $random (param i32 i32) (result i32)))
             (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
             (memory (export "memory") 1)
             (data (i32.const 0) "\08\00\00\00\08\00\00\00greeting")
             (func (export "_start")
               {body}
               (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 16)))))"#
    )
}

#[test]
fn json_has_every_suite_that_was_asked_for() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("greet.wat"), command("")).unwrap();
    let (code, stdout, stderr) = bench(dir.path(), "sad gamma nest greet.wat --json --samples 2");
    assert_eq!((code, &*stderr), (0, ""));
    let json: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    assert_eq!(json["kernels"]["results"][0]["simd_speedup"]["samples"], 2);
    let under = |suite: &str| {
        let means = json[suite]["geometric_mean"]["speedup_under"].as_object();
        Vec::from_iter(means.unwrap().keys().map(String::as_str))
    };
    assert_eq!(under("kernels"), ["epochs", "fuel", "shared"]);
    assert_eq!(under("files"), ["epochs", "fuel"]);
    assert_eq!(json["neutral"]["results"][0]["name"], "gamma");
    assert_eq!(json["files"]["geometric_mean"]["code_size"], 1.0);
    assert!(json["scaling"]["results"][0]["pass_peak_bytes"][1].as_u64() > Some(0));
}

#[test]
fn latency_is_measured_at_two_sizes() {
    let args = "sad matvec fixed_blur --latency --json --samples 3";
    let (code, stdout, stderr) = bench(Path::new("."), args);
    assert_eq!((code, &*stderr), (0, ""));
    let json: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    let (kernel, nests) = (&json["kernels"]["results"][0], &json["nests"]["results"]);
    assert_eq!(kernel["ten_times"]["size"], 25010);
    assert!(kernel["usual"]["worst_seconds"].is_f64());
    assert_eq!(nests[0]["ten_times"]["size"], 4110);
    assert!(nests[1]["ten_times"].is_null());

    let (code, _, stderr) = bench(Path::new("."), "zstd --latency");
    assert_eq!(code, 1);
    assert!(stderr.contains("only to kernels and nests"), "{stderr}");
}

#[test]
fn check_passes_under_other_settings() {
    let dir = tempfile::tempdir().unwrap();
    for flags in [
        "-O memory-reservation=0",
        "-W fuel=1,epoch-interruption",
        "--stock",
    ] {
        let (code, stdout, stderr) = bench(dir.path(), &format!("--check sad peak {flags}"));
        assert_eq!((code, &*stdout, &*stderr), (0, "2 passed, 0 failed\n", ""));
    }
}

#[test]
fn check_passes_on_a_nameless_module_with_debug_info() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("nameless.wat"), kernel(1)).unwrap();
    let (code, stdout, stderr) = bench(dir.path(), "--check nameless.wat -D debug-info=y");
    assert_eq!((code, &*stdout, &*stderr), (0, "1 passed, 0 failed\n", ""));
}

#[test]
fn a_failure_names_its_cause_and_spares_the_others() {
    let dir = tempfile::tempdir().unwrap();
    let random = command("(drop (call $random (i32.const 8) (i32.const 8)))");
    let cases = [
        (
            "differs.wat",
            Some(kernel(1)),
            "the output of the SIMD build is not stock's",
        ),
        ("random.wat", Some(random), "is not stock's"),
        (
            "exits.wat",
            Some(command("(call $exit (i32.const 3))")),
            "exited with code 3",
        ),
        (
            "traps.wat",
            Some(command("unreachable")),
            "the run of stock failed",
        ),
        (
            "idle.wat",
            Some("(module)".to_owned()),
            "exports neither `_start`",
        ),
        ("cut.wasm", Some("\0asm".to_owned()), "unexpected end"),
        ("missing.wasm", None, "cannot read missing.wasm"),
        ("zstd", None, "cannot run `npm`"),
    ];
    fs::write(dir.path().join("differs.simd.wasm"), kernel(2)).unwrap();
    for (name, text, cause) in cases {
        if let Some(text) = text {
            fs::write(dir.path().join(name), text).unwrap();
        }
        let args = format!("{name} sad --samples 1 --package-cache cache");
        let (code, stdout, stderr) = bench(dir.path(), &args);
        assert_eq!(code, 1, "{name}");
        assert!(stderr.starts_with(&format!("error: {name}: ")), "{stderr}");
        assert!(stderr.contains(cause), "{stderr}");
        assert!(stdout.contains("| sad "), "{stdout}");
    }
}

/// Puts stand-ins for the builds of the library `name` in `dir`. Those in Wasm have the checksum 1.
fn stand_ins(dir: &Path, name: &str, native_checksum: u64) {
    for build in ["wasm", "simd.wasm"] {
        fs::write(dir.join(format!("{name}.{build}")), kernel(1)).unwrap();
    }
    let source = format!(
        "void setup(unsigned seed, unsigned size) {{}} void run(unsigned rounds) {{}}
         unsigned long long checksum(void) {{ return {native_checksum}; }}"
    );
    fs::write(dir.join("native.c"), source).unwrap();
    let args = ["-shared", "-fPIC", "native.c", "-o", &format!("{name}.so")];
    let status = Command::new("cc").args(args).current_dir(dir).status();
    assert!(status.unwrap().success());
}

#[test]
fn a_library_is_compared_with_its_simd_and_native_builds() {
    let dir = tempfile::tempdir().unwrap();
    stand_ins(dir.path(), "xxhash", 1);
    let (code, stdout, stderr) = bench(dir.path(), "xxhash --library-dir . --samples 1");
    assert_eq!((code, &*stderr), (0, ""));
    assert!(stdout.starts_with("Processor: "), "{stdout}");
    for heading in ["Under fuel", "On SIMD", "Over SIMD", "Native", "Of native"] {
        assert!(stdout.contains(&format!(" {heading} |")), "{stdout}");
    }
    assert!(!stdout.contains("Shared memory"), "{stdout}");
}

#[test]
fn native_code_must_agree_unless_it_is_listed_as_inexact() {
    let dir = tempfile::tempdir().unwrap();
    stand_ins(dir.path(), "xxhash", 2);
    stand_ins(dir.path(), "opus", 2);
    let (code, stdout, stderr) = bench(dir.path(), "xxhash opus --library-dir . --check");
    assert_eq!((code, &*stdout), (1, "1 passed, 1 failed\n"));
    let complaint = "error: xxhash: the output of native code is not stock's";
    assert!(stderr.starts_with(complaint), "{stderr}");
}

#[test]
fn a_library_that_is_not_built_names_the_script() {
    let dir = tempfile::tempdir().unwrap();
    stand_ins(dir.path(), "opus", 1);
    fs::write(dir.path().join("opus.so"), "damaged").unwrap();
    let (code, _, stderr) = bench(dir.path(), "libraries --library-dir .");
    assert_eq!(code, 1);
    let advice = "eigen.wasm is missing: run `benches/libraries/build.sh eigen`";
    assert!(stderr.contains(advice), "{stderr}");
    assert!(stderr.contains("opus: cannot load native code"), "{stderr}");
}

#[test]
fn the_time_of_a_kernel_goes_to_the_verdict_on_its_loop() {
    for flags in ["", " -W epoch-interruption"] {
        let args = format!("sad lz_match prefix_sum --refusals --json --samples 300{flags}");
        let (code, stdout, stderr) = bench(Path::new("."), &args);
        assert_eq!((code, &*stderr), (0, ""));
        let json: serde_json::Value = serde_json::from_str(&stdout).unwrap();
        let hottest = |suite: &str, index: usize| {
            let place = &json[suite]["results"][index]["places"][0];
            assert!(place["offset"].is_u64(), "{place}");
            place["verdict"].as_str().unwrap()
        };
        assert_eq!(hottest("kernels", 0), "in a fast copy");
        assert!(hottest("neutral", 0).starts_with("in the original"));
        assert!(hottest("neutral", 1).starts_with("vectorize: "));
    }
}

#[test]
fn the_gpu_kernels_give_the_results_of_the_cpu_and_gain_from_the_chains() {
    let (code, stdout, stderr) = bench(Path::new("."), "gpu --json");
    assert_eq!((code, &*stderr), (0, ""));
    let json: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    let rows = json["gpu"]["results"].as_array().unwrap();
    assert!(rows.len() >= 3 * 8);
    let total = |column: &str| -> u64 {
        let peaks = rows.iter().map(|row| &row[column]["peak_registers"]);
        peaks.map(|peak| peak.as_u64().unwrap()).sum()
    };
    assert!(4 * total("chains") <= 3 * total("read_and_write"));
}

#[test]
fn a_summary_names_each_column_s_ends_and_the_chart_draws_them() {
    let summary = figures::summary::of(
        "| Kernel | Time | Speed-up |
|---|---|---|
| a | 9 ms | 4.00 ±0.10 |
| b | 9 ms | 1.41 |
| c | 9 ms | 0.50 |
| Geometric mean | | 1.41 |",
    );
    let expected = "\
| Kernel (3) | Geometric mean | Lowest   | Highest  |
| ---------- | -------------: | -------- | -------- |
| Speed-up   |           1.41 | 0.50 `c` | 4.00 `a` |";
    assert_eq!(summary, [expected]);
    let svg = figures::chart::draw(expected).unwrap();
    for text in ["Loop kernels", ">1.41<", "M250.0 84H816.0"] {
        assert!(svg.contains(text), "{text}: {svg}");
    }
    assert!(figures::chart::draw("| Nest | Size |").is_err());
}

/// If this fails, run `flyjib-harness chart docs/benchmarks.md > docs/speed-ups.svg`.
#[test]
fn the_manuals_chart_shows_its_tables() {
    let docs = Path::new(env!("CARGO_MANIFEST_DIR")).join("../docs");
    let read = |name| fs::read_to_string(docs.join(name)).unwrap();
    let chart = figures::chart::draw(&read("benchmarks.md")).unwrap();
    assert!(chart.lines().eq(read("speed-ups.svg").lines()));
}

#[test]
fn a_fast_copy_that_never_runs_takes_no_share() {
    let dir = tempfile::tempdir().unwrap();
    let (code, stdout, stderr) = bench(dir.path(), "sad lz_match --json --samples 1 --under");
    assert_eq!((code, &*stderr), (0, ""));
    let json: serde_json::Value = serde_json::from_str(&stdout).unwrap();
    let share = |suite: &str| json[suite]["results"][0]["fast_share"].as_f64().unwrap();
    assert!(
        share("kernels") > 0.95 && share("neutral") < 0.01,
        "{stdout}"
    );
}

#[test]
fn each_export_of_a_plain_module_is_a_case() {
    let dir = tempfile::tempdir().unwrap();
    let module = r#"(module (func (export "one") (result i32) (i32.const 1))
                            (func (export "odd") (param i32)))"#;
    fs::write(dir.path().join("two.wat"), module).unwrap();
    let (code, stdout, stderr) = bench(dir.path(), "two.wat --check");
    assert_eq!((code, &*stdout), (1, "1 passed, 1 failed\n"));
    assert!(stderr.contains("two:odd"), "{stderr}");
}

#[test]
fn generated_cases_give_the_results_of_stock_and_are_saved_as_kernels() {
    let dir = tempfile::tempdir().unwrap();
    let (code, stdout, stderr) = harness(dir.path(), "speed", "--cases 12 --below 0");
    assert_eq!((code, &*stderr), (0, ""));
    assert!(
        stdout.contains("| Loops ") && stdout.contains("| Nests "),
        "{stdout}"
    );

    let (code, stdout, _) = harness(dir.path(), "speed", "0:m=2000,work=abs --out saved");
    assert!(code == 0 && stdout.contains("100%"), "{stdout}");
    let (code, stdout, _) = bench(dir.path(), "saved/speed-0.wat --check");
    assert_eq!((code, &*stdout), (0, "1 passed, 0 failed\n"));
}

#[test]
fn arrays_are_long_enough_where_inner_loops_are_empty_at_the_ends() {
    let dir = tempfile::tempdir().unwrap();
    let (code, _, stderr) = harness(dir.path(), "speed", "866");
    assert_eq!((code, &*stderr), (0, ""));
}

#[test]
fn a_wrong_recipe_says_what_is_wrong() {
    let dir = tempfile::tempdir().unwrap();
    for (recipe, complaint) in [
        ("many", "starts with its seed"),
        ("0:m", "`knob=value`"),
        ("0:colour=red", "no knob `colour`"),
        ("0:type=i7", "`type` takes i32, i64, f32, f64"),
        ("0:m=-1", "`m` is a number from 1"),
        ("0:m=16000000,stride=64", "gigabyte"),
    ] {
        let (code, _, stderr) = harness(dir.path(), "speed", recipe);
        assert!(
            code == 1 && stderr.contains(complaint),
            "{recipe}: {stderr}"
        );
    }
}
