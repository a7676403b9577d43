//! `flyjib run`.

use crate::{COMPONENT, Folder, GREETING, HELLO};

const EXPORTS: &str = r#"(module
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (global $ready (mut i32) (i32.const 0))
  (func (export "_initialize") (global.set $ready (i32.const 1)))
  (func (export "ready") (result i32) (global.get $ready))
  (func (export "echo") (param i32 i64 f32 f64) (result i32 i64 f32 f64)
    (local.get 0) (local.get 1) (local.get 2) (local.get 3))
  (func (export "exit") (param i32) (call $exit (local.get 0)))
  (func (export "grow") (result i32) (memory.grow (i32.const 1)))
  (func (export "spin") (loop (br 0)))
  (func $inner (drop (i32.load (i32.const 65536))))
  (func $outer (export "trap") (call $inner)))"#;

fn exports() -> Folder {
    Folder::new().with("m.wat", EXPORTS)
}

#[test]
fn text_binary_and_stdin_run_alike() {
    let folder = Folder::new()
        .with("a.wat", HELLO)
        .with("a.wasm", wat::parse_str(HELLO).unwrap())
        .with(
            "dos.wat",
            format!("\u{feff}{}", HELLO.replace('\n', "\r\n")),
        );
    for args in [
        "a.wat",
        "a.wasm",
        "dos.wat",
        "--stock a.wat",
        "--verify-each a.wat",
    ] {
        assert_eq!(folder.flyjib(&format!("run {args}")).quietly(), GREETING);
    }
    assert_eq!(folder.pipe(HELLO, "run -").quietly(), GREETING);
}

#[test]
fn invoke_prints_the_results() {
    let invoke = |args| exports().flyjib(&format!("run --invoke {args}"));
    let echoed = invoke("echo m.wat 0xffffffff -9223372036854775808 1.5 -inf").quietly();
    assert_eq!(echoed, "-1\n-9223372036854775808\n1.5\n-inf\n");
    assert_eq!(invoke("ready m.wat").quietly(), "1\n");
    invoke("nothing m.wat").assert_fails(1, &["m.wat", "`nothing`"]);
    invoke("echo m.wat 1").assert_fails(1, &["takes 4 arguments, not 1"]);
    invoke("exit m.wat 4294967296").assert_fails(1, &["`4294967296`", "i32"]);
}

#[test]
fn the_guests_exit_code_is_passed_on() {
    for code in [0, 1, 42] {
        let outcome = exports().flyjib(&format!("run --invoke exit m.wat {code}"));
        assert_eq!((outcome.code, &*outcome.stderr), (Some(code), ""));
    }
}

#[test]
fn a_trap_exits_134_with_its_backtrace() {
    let run = |args| exports().flyjib(&format!("run {args} m.wat"));
    run("--invoke trap").assert_fails(134, &["out of bounds", "inner", "outer"]);
    run("-W fuel=1000 --invoke spin").assert_fails(134, &["fuel"]);
    run("-W timeout=10ms --invoke spin").assert_fails(134, &["interrupt"]);
}

#[test]
fn wasmtimes_settings_take_effect() {
    let run = |args| exports().flyjib(&format!("run {args} --invoke grow m.wat"));
    assert_eq!(run("-W epoch-interruption -O opt-level=0").quietly(), "1\n");
    assert_eq!(run("-W max-memory-size=65536").quietly(), "-1\n");
    assert_eq!(run("-S cli=n -W unknown-imports-trap").quietly(), "1\n");
    run("-S cli=n").assert_fails(1, &["m.wat", "proc_exit"]);
    run("-S http").assert_fails(1, &["`-S http` is not supported"]);
}

#[test]
fn the_guest_sees_its_arguments_variables_and_folders() {
    // Prints the first 64 bytes of each, padded with zeros.
    let wat = r#"(module
      (import "wasi_snapshot_preview1" "args_get" (func $args (param i32 i32) (result i32)))
      (import "wasi_snapshot_preview1" "environ_get" (func $vars (param i32 i32) (result i32)))
      (import "wasi_snapshot_preview1" "fd_prestat_dir_name" (func $dir (param i32 i32 i32) (result i32)))
      (import "wasi_snapshot_preview1" "fd_write" (func $write (param i32 i32 i32 i32) (result i32)))
      (memory (export "memory") 1)
      (data (i32.const 0) "\00\01\00\00\c0\00\00\00")
      (func (export "_start")
        (drop (call $args (i32.const 16) (i32.const 256)))
        (drop (call $vars (i32.const 16) (i32.const 320)))
        (drop (call $dir (i32.const 3) (i32.const 384) (i32.const 64)))
        (drop (call $write (i32.const 1) (i32.const 0) (i32.const 1) (i32.const 8)))))"#;
    let folder = Folder::new().with("m.wat", wat);
    let args = "run --dir .::/data --env A=b=c --env RUST_BACKTRACE ./m.wat x --stats";
    let stdout = folder.flyjib(args).quietly();
    let words: Vec<_> = stdout.split('\0').filter(|word| !word.is_empty()).collect();
    let expected = [
        "m.wat",
        "x",
        "--stats",
        "A=b=c",
        "RUST_BACKTRACE=1",
        "/data",
    ];
    assert_eq!(words, expected);
    let missing = folder.flyjib("run --dir nowhere m.wat");
    missing.assert_fails(1, &["nowhere"]);
}

#[test]
fn a_preloaded_module_serves_imports() {
    let main = r#"(module (func (export "f") (import "lib" "ready") (result i32)))"#;
    let folder = exports().with("main.wat", main);
    let outcome = folder.flyjib("run --preload lib=m.wat --invoke f main.wat");
    assert_eq!(outcome.quietly(), "1\n");
}

#[test]
fn a_components_exports_can_be_invoked() {
    let folder = Folder::new().with("c.wat", COMPONENT);
    for (args, result) in [
        ("quadruple(5) c.wat", "20\n"),
        ("quadruple c.wat 6", "24\n"),
        ("double(7) c.wat", "14\n"),
        ("test:math/twice.double(8) c.wat", "16\n"),
    ] {
        let outcome = folder.flyjib(&format!("run --invoke {args}"));
        assert_eq!(outcome.quietly(), result);
    }
    let bad_argument = folder.flyjib("run --invoke double(true) c.wat");
    bad_argument.assert_fails(1, &["double(true)"]);
    folder.flyjib("run c.wat").assert_fails(1, &["--invoke"]);
}

#[test]
fn a_command_component_runs_with_wasi() {
    // It fails, by returning 1, unless the monotonic clock has a resolution.
    let wat = r#"(component
      (import "wasi:clocks/monotonic-clock@0.2.0" (instance $clock (export "resolution" (func (result u64)))))
      (core func $resolution (canon lower (func $clock "resolution")))
      (core module $m
        (import "" "resolution" (func $resolution (result i64)))
        (func (export "run") (result i32) (i64.eq (call $resolution) (i64.const 0))))
      (core instance $i (instantiate $m (with "" (instance (export "resolution" (func $resolution))))))
      (func $run (result (result)) (canon lift (core func $i "run")))
      (instance $command (export "run" (func $run)))
      (export "wasi:cli/run@0.2.0" (instance $command)))"#;
    let folder = Folder::new();
    assert_eq!(folder.pipe(wat, "run -").quietly(), "");
    let failing = wat.replace("i64.eq", "i64.ne");
    assert_eq!(folder.pipe(&failing, "run -").code, Some(1));
}

#[test]
fn the_cache_is_used_on_request_in_a_folder_of_its_own() {
    let folder = Folder::new().with("a.wat", HELLO);
    let config = format!("[cache]\ndirectory = '{}'", folder.path("cache").display());
    let folder = folder.with("cache.toml", config);
    for _ in 0..2 {
        let outcome = folder.flyjib("run -C cache-config=cache.toml --passes vectorize a.wat");
        assert_eq!(outcome.quietly(), GREETING);
    }
    let ours = format!("cache/flyjib-{}+vectorize", env!("CARGO_PKG_VERSION"));
    assert!(folder.path(&ours).join("modules").is_dir());
    assert!(!folder.path("cache/modules").exists());
}
