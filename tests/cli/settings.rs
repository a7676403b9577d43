//! Each flag takes effect, or is refused with the cause.

use crate::{Folder, GREETING, HELLO, Outcome};

#[test]
fn a_flag_that_could_have_no_effect_is_refused() {
    let folder = Folder::new().with("m.wat", HELLO);
    for (args, cause) in [
        ("-D log-to-files", "the log goes to stderr"),
        ("-D arg=x", "cannot attach a debugger"),
        ("-D inherit-stdout", "cannot attach a debugger"),
        ("-R validation-metadata", "cannot record"),
        ("-S max-http-fields-size=1", "`-S http` is not"),
        ("-S keyvalue-in-memory-data=a=b", "`-S keyvalue` is not"),
        ("-S threads", "Wasmtime 48 no longer has it"),
        ("-S cli,common=n", "give only one"),
        ("--stock --print-after vectorize", "does not run"),
        (
            "--skip-pass vectorize --print-after vectorize",
            "does not run",
        ),
    ] {
        let outcome = folder.flyjib(&format!("run {args} m.wat"));
        outcome.assert_fails(1, &[cause]);
    }
    for flag in ["--verify-each", "--hub-flag-limit=1"] {
        let outcome = folder.flyjib(&format!("run --stock {flag} m.wat"));
        outcome.assert_fails(2, &["cannot be used with"]);
    }
    let warned = folder.flyjib("run -S cli-exit-with-code=n m.wat").told();
    assert!(warned.starts_with("warning: `-S cli-exit-with-code`"));
}

#[test]
fn the_log_has_what_either_variable_asks_for_unless_it_is_off() {
    let folder = Folder::new().with("m.wat", HELLO);
    for (filter, line) in [
        ("wasmtime_internal_cranelift=debug", "translated"),
        ("wasmtime_wasi=trace", "fd_write"),
    ] {
        for variable in ["FLYJIB_LOG", "WASMTIME_LOG"] {
            let run = |args| {
                let mut command = folder.command(&format!("run {args} m.wat"));
                Outcome::of(command.env(variable, filter))
            };
            for args in ["", "-D logging", "--stock"] {
                let log = run(args).told();
                assert!(log.contains(line), "{variable}={filter} {args}: {log}");
            }
            assert_eq!(run("-D logging=n").quietly(), GREETING);
        }
    }
}

#[test]
fn a_file_of_settings_is_read_and_the_command_line_wins() {
    let folder = Folder::new().with("m.wat", HELLO);
    let folder = folder.with("flags.toml", "[wasm]\nfuel = 5");
    let run = |args| folder.flyjib(&format!("run {args} m.wat"));
    run("--config flags.toml").assert_fails(134, &["fuel"]);
    assert_eq!(run("--config flags.toml -W fuel=99999").quietly(), GREETING);
    run("--config m.wat").assert_fails(1, &["TOML", "m.wat"]);
}

#[test]
fn a_cache_that_is_turned_off_stays_off() {
    let folder = Folder::new().with("m.wat", HELLO);
    let config = format!("[cache]\ndirectory = '{}'", folder.path("cache").display());
    let folder = folder.with("cache.toml", config);
    let outcome = folder.flyjib("run -C cache=n,cache-config=cache.toml m.wat");
    assert_eq!(outcome.quietly(), GREETING);
    assert_eq!(folder.names(), ["cache.toml", "m.wat"]);
}

#[test]
fn the_stack_is_as_large_as_is_asked_for() {
    // Each of the 500,000 frames takes at least 16 bytes.
    let wat = r#"(module (func $down (export "down") (param i32) (result i32)
      (if (result i32) (local.get 0)
        (then (i32.add (call $down (i32.sub (local.get 0) (i32.const 1))) (i32.const 1)))
        (else (i32.const 0)))))"#;
    let folder = Folder::new().with("m.wat", wat);
    let run = |args| folder.flyjib(&format!("run {args} --invoke down m.wat 500000"));
    assert_eq!(run("-W max-wasm-stack=64000000").quietly(), "500000\n");
    for args in ["", "-W max-wasm-stack=4000000,async-stack-size=5000000"] {
        run(args).assert_fails(134, &["call stack exhausted"]);
    }
}

#[test]
fn the_dwarf_package_beside_a_module_is_read() {
    let folder = Folder::new().with("m.wat", HELLO);
    std::fs::create_dir(folder.path("m.dwp")).unwrap();
    folder.flyjib("compile m.wat").assert_fails(1, &["m.dwp"]);
}

#[cfg(target_os = "linux")]
#[test]
fn perf_is_told_where_the_functions_are() {
    let folder = Folder::new().with("m.wat", HELLO);
    let child = folder
        .command("run --profile perfmap m.wat")
        .spawn()
        .unwrap();
    let path = format!("/tmp/perf-{}.map", child.id());
    assert!(child.wait_with_output().unwrap().status.success());
    let map = std::fs::read_to_string(&path).unwrap();
    std::fs::remove_file(path).unwrap();
    assert!(map.contains("to_upper"), "{map}");
}
