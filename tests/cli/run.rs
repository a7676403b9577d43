//! `flyjib run`.

use crate::{Folder, GREETING, HELLO, Outcome};

const EXPORTS: &str = r#"(module
  (import "wasi_snapshot_preview1" "proc_exit" (func $exit (param i32)))
  (memory (export "memory") 1)
  (global $ready (mut i32) (i32.const 0))
  (func (export "_initialize") (global.set $ready (i32.const 1)))
  (func (export "ready") (result i32) (global.get $ready))
  (func (export "echo") (param i32 i64 f32 f64) (result i32 i64 f32 f64)
    (local.get 0) (local.get 1) (local.get 2) (local.get 3))
  (func (export "exit") (param i32) (call $exit (local.get 0)))
  (func (export "references") (result externref funcref) (ref.null extern) (ref.func $outer))
  (tag $tag)
  (func (export "throw") (throw $tag))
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
    assert_eq!(
        invoke("echo m.wat 0XA 2 3 4 more").quietly(),
        "10\n2\n3\n4\n"
    );
    let references = invoke("references m.wat").quietly();
    assert_eq!(references, "<null externref>\n<funcref>\n");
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
fn an_end_that_is_no_trap_exits_1() {
    let run = |args| exports().flyjib(&format!("run {args}"));
    run("--invoke exit m.wat 200").assert_fails(1, &["invalid exit status", "backtrace"]);
    run("-W exceptions --invoke throw m.wat").assert_fails(1, &["exception"]);
    run("-S cli=n -W unknown-imports-trap --invoke exit m.wat 0").assert_fails(1, &["proc_exit"]);
    run("-W max-memory-size=65536,trap-on-grow-failure --invoke grow m.wat")
        .assert_fails(1, &["growing memory"]);
}

#[test]
fn the_entry_is_the_export_with_no_name_or_else_start() {
    let wat = r#"(module
      (func (export "") (param i32) (result i32) (local.get 0))
      (func (export "_start") unreachable))"#;
    assert_eq!(Folder::new().pipe(wat, "run - 7").quietly(), "7\n");
}

#[test]
fn a_timeout_ends_a_guest_that_waits() {
    // `sleep` takes a minute, and `read` until stdin is closed.
    let wat = r#"(module
      (import "wasi_snapshot_preview1" "poll_oneoff" (func $poll (param i32 i32 i32 i32) (result i32)))
      (import "wasi_snapshot_preview1" "fd_read" (func $read (param i32 i32 i32 i32) (result i32)))
      (memory (export "memory") 1)
      (func (export "sleep")
        (i32.store (i32.const 16) (i32.const 1))
        (i64.store (i32.const 24) (i64.const 60_000_000_000))
        (drop (call $poll (i32.const 0) (i32.const 64) (i32.const 1) (i32.const 128))))
      (func (export "read")
        (i32.store (i32.const 4) (i32.const 1))
        (drop (call $read (i32.const 0) (i32.const 0) (i32.const 1) (i32.const 8)))))"#;
    let folder = Folder::new().with("m.wat", wat);
    for export in ["sleep", "read"] {
        let (reader, _writer) = std::io::pipe().unwrap();
        let mut command = folder.command(&format!("run -W timeout=50ms --invoke {export} m.wat"));
        Outcome::of(command.stdin(reader)).assert_fails(134, &["timed out after 50ms"]);
    }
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
    let renamed = folder.flyjib("run --argv0 busy/box m.wat x").quietly();
    assert!(renamed.starts_with("busy/box\0x\0"), "{renamed:?}");
    let missing = folder.flyjib("run --dir nowhere m.wat");
    missing.assert_fails(1, &["nowhere"]);
}

#[cfg(target_os = "linux")]
#[test]
fn only_what_the_guest_sees_must_be_utf_8() {
    use std::ffi::OsStr;
    use std::os::unix::ffi::OsStrExt;

    let (folder, odd) = (
        Folder::new().with("m.wat", HELLO),
        OsStr::from_bytes(b"gr\xfcn"),
    );
    for args in ["run -S inherit-env m.wat", "run --env COLOUR m.wat"] {
        let outcome = Outcome::of(folder.command(args).env("COLOUR", odd));
        outcome.assert_fails(1, &["COLOUR", "not UTF-8"]);
    }
    let outcome = Outcome::of(folder.command("run -S inherit-env m.wat").env(odd, "1"));
    outcome.assert_fails(1, &[r"gr\xFCn", "not UTF-8"]);
    let outcome = Outcome::of(folder.command("run m.wat").arg(odd));
    outcome.assert_fails(1, &[r"gr\xFCn", "not UTF-8"]);

    std::fs::write(folder.path("").join(odd), HELLO).unwrap();
    let mut command = folder.command("run --argv0 green");
    assert_eq!(
        Outcome::of(command.arg(odd).env("COLOUR", odd)).quietly(),
        GREETING
    );
}

#[test]
fn a_preloaded_module_serves_imports() {
    let main = r#"(module (func (export "f") (import "lib" "ready") (result i32)))"#;
    let folder = exports().with("main.wat", main);
    let outcome = folder.flyjib("run --preload lib=m.wat --invoke f main.wat");
    assert_eq!(outcome.quietly(), "1\n");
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
    let mut subfolders = std::fs::read_dir(folder.path("cache")).unwrap();
    let ours = subfolders.next().unwrap().unwrap();
    assert!(ours.file_name().to_str().unwrap().starts_with("flyjib-"));
    assert!(ours.path().join("cache/modules").is_dir());
    assert!(!folder.path("cache/modules").exists());
}
