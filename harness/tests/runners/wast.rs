//! `flyjib-harness wast`.

use crate::{Input, Output};

fn run(script: &str) -> Output {
    Input::new("t.wast", script).run("wast -v")
}

#[test]
fn every_assertion_counts_and_every_failure_is_printed() {
    let script = r#"(module (func (export "div") (param i32 i32) (result i32)
            (i32.div_u (local.get 0) (local.get 1))))
        (assert_return (invoke "div" (i32.const 6) (i32.const 3)) (i32.const 3))
        (assert_return (invoke "div" (i32.const 6) (i32.const 3)) (i32.const 2)) ;; (
        (assert_trap (invoke "div" (i32.const 6) (i32.const 0)) "integer divide by zero")
        (assert_trap (invoke "div" (i32.const 6) (i32.const 0)) "unreachable")
        (invoke "missing")
        (assert_invalid (module (func (result i32))) "type mismatch")
        (assert_invalid (module (func)) "type mismatch")"#;
    for args in ["wast", "wast --stock", "wast --passes none"] {
        Input::new("t.wast", script)
            .run(args)
            .counts(3, 4, 0)
            .has("FAIL t.wast:3: result 0 didn't match")
            .has("FAIL t.wast:6: expected 'unreachable'")
            .has("FAIL t.wast:7: ")
            .has("FAIL t.wast:9: expected module to fail");
    }
}

#[test]
fn features_follow_the_script() {
    let two = "(module (memory 1) (memory 1))";
    let refused = format!(r#"(assert_invalid {two} "multiple memories")"#);
    run(&refused).counts(1, 0, 0);
    run(&format!("{two} {refused}")).counts(0, 1, 0);
    run(
        r#"(module (memory i64 1 1 shared) (type (struct)) (tag) (func (export "f")))
        (assert_return (invoke "f"))"#,
    )
    .counts(1, 0, 0);
    run(r#"(module (type (shared (struct))) (func (export "f"))) (assert_return (invoke "f"))"#)
        .counts(0, 0, 1)
        .has("what Wasmtime lacks");
}

#[test]
fn threads_run_as_one_case() {
    let script = |expected| {
        format!(
            r#"(module)
            (thread $t (module (func (export "f") (result i32) (i32.const 1)))
                (assert_return (invoke "f") (i32.const {expected})))
            (wait $t)"#
        )
    };
    run(&script(1)).counts(1, 0, 0);
    run(&script(2)).counts(0, 1, 0).has("t.wast:2:");
}

#[test]
fn a_bad_script_is_one_failure_with_its_place_and_cause() {
    for (script, message) in [
        ("", "t.wast:1: the script has no directive"),
        ("(module)\n(assert_return", "t.wast:2: expected"),
        ("(module)\n(module (func (call $none)))", "t.wast:2: "),
        ("(module)\n(thread $t)", "t.wast:2: a thread has no `wait`"),
    ] {
        run(script).counts(0, 1, 0).has(message);
    }
}
