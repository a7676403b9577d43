//! `flyjib run` on components: `--invoke`, WASI 0.2 and 0.3, and async exports.

use crate::{COMPONENT, Folder};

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

/// A command of WASI 0.3 that waits, and then returns `status`. It also exports `nap`, which waits
/// for as many nanoseconds as it is told to, and returns nothing.
fn async_command(status: u8) -> String {
    format!(
        r#"(component
      (import "wasi:clocks/monotonic-clock@0.3.0"
        (instance $clock (export "wait-for" (func async (param "how-long" u64)))))
      (core func $wait (canon lower (func $clock "wait-for")))
      (core func $return (canon task.return (result (result))))
      (core module $m
        (import "" "wait" (func $wait (param i64)))
        (import "" "return" (func $return (param i32)))
        (func (export "run") (result i32)
          (call $wait (i64.const 1000)) (call $return (i32.const {status})) (i32.const 0))
        (func (export "callback") (param i32 i32 i32) (result i32) unreachable)
        (func (export "nap") (param i64) (call $wait (local.get 0))))
      (core instance $i (instantiate $m
        (with "" (instance (export "wait" (func $wait)) (export "return" (func $return))))))
      (func $run async (result (result))
        (canon lift (core func $i "run") async (callback (core func $i "callback"))))
      (func (export "nap") async (param "nanoseconds" u64) (canon lift (core func $i "nap")))
      (instance $command (export "run" (func $run)))
      (export "wasi:cli/run@0.3.0" (instance $command)))"#
    )
}

#[test]
fn an_async_command_runs_with_wasi_0_3() {
    let folder = Folder::new().with("good.wat", async_command(0));
    let folder = folder.with("bad.wat", async_command(1));
    for args in ["run good.wat", "run -S p3 good.wat"] {
        assert_eq!(folder.flyjib(args).quietly(), "");
    }
    let failed = folder.flyjib("run bad.wat");
    assert_eq!((failed.code, &*failed.stderr), (Some(1), ""));
    let without = folder.flyjib("run -S p3=n good.wat");
    without.assert_fails(1, &["monotonic-clock@0.3.0"]);
}

#[test]
fn an_async_export_can_be_invoked_and_timed_out() {
    let folder = Folder::new().with("c.wat", async_command(1));
    let run = |args| folder.flyjib(&format!("run {args} c.wat"));
    assert_eq!(run("--invoke run()").quietly(), "err\n");
    assert_eq!(run("--invoke nap(1000)").quietly(), "()\n");
    run("-W timeout=10ms --invoke nap(60000000000)").assert_fails(134, &["timed out"]);
}

#[test]
fn an_interface_is_found_under_any_compatible_version() {
    let wat = COMPONENT.replace("test:math/twice", "test:math/twice@1.2.3");
    let outcome = Folder::new().pipe(&wat, "run --invoke test:math/twice.double@1.0.0(8) -");
    assert_eq!(outcome.quietly(), "16\n");
}

#[test]
fn settings_apply_to_a_component_or_are_refused() {
    let folder = Folder::new().with("c.wat", COMPONENT);
    let run = |args| folder.flyjib(&format!("run {args} --invoke double(7) c.wat"));
    assert_eq!(run("-W concurrency-support=n").quietly(), "14\n");
    for flag in ["-W unknown-imports-default", "-W unknown-exports-allow"] {
        run(flag).assert_fails(1, &[flag, "is for modules"]);
    }
}
