//! `test run` and `test interpret`. What holds for each way of executing is in `ways.rs`.

use crate::command::{DIVIDE, Input, Output, TARGETS};

#[test]
fn a_bare_run_line_fails_on_zero_of_any_width() {
    let constant = |n| {
        format!("function %f{n}() -> i64 {{\nblock0:\nv0 = iconst.i64 {n}\nreturn v0\n}}\n; run\n")
    };
    let text = format!("test run\n{}{}", constant(0), constant(256));
    Input::clif(text)
        .run("test")
        .counts(1, 1, 0)
        .has("t.clif:7:");
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_line_is_tried_with_each_set_of_features_and_each_level() {
    let run = |header| {
        let text = format!("test run\n{header}\n{DIVIDE}\n; run: %div(1, 1) == 0");
        Input::clif(text).run("test").counts(0, 1, 0)
    };
    run("target x86_64").has(
        "in: test run, x86_64, opt_level=none; test run, x86_64, opt_level=speed; \
         test run, x86_64 with this machine's features, opt_level=none; \
         test run, x86_64 with this machine's features, opt_level=speed\n",
    );
    run("set opt_level=none\ntarget x86_64 has_sse3")
        .has("in: test run, x86_64 has_sse3, opt_level=none\n");
}

#[test]
fn a_skip_has_its_reason() {
    let run = "; run: %div(1, 1) == 1";
    let frame = "function %f() -> i64 {\nblock0:\nv0 = get_stack_pointer.i64\nreturn v0\n}\n; run";
    for (text, reason) in [
        (
            format!("test run\ntarget s390x\n{DIVIDE}\n{run}"),
            "has no `target ",
        ),
        (
            format!("test interpret\n{frame}"),
            "not implemented: GetStackPointer",
        ),
        (format!("test domtree\n{DIVIDE}"), "that no pass touches"),
        (
            format!("test run passes=vectorize\n{DIVIDE}\n{run}"),
            "needs the pass `vectorize`",
        ),
    ] {
        let output = Input::clif(text).run("test -v --skip-pass vectorize");
        output.counts(0, 0, 1).has(reason);
    }
}

#[test]
fn a_missing_emulator_is_a_skip_except_in_ci() {
    let input = Input::clif(format!(
        "test run\n{TARGETS}\n{DIVIDE}\n; run: %div(1, 1) == 1"
    ));
    let mut command = input.command("test --target aarch64");
    command.env("PATH", input.folder.path());
    let reason = "qemu-aarch64 is missing";
    Output::of(command.env_remove("FLYJIB_REQUIRE_TOOLS"))
        .counts(0, 0, 1)
        .has(reason);
    assert_eq!(
        Output::of(command.env("FLYJIB_REQUIRE_TOOLS", "1"))
            .has(reason)
            .code,
        Some(1)
    );
}

#[test]
fn code_that_cannot_be_compiled_fails() {
    let call = "function %f() -> i8 {\nfn0 = %g() -> i8\nblock0:\nv0 = call fn0()\nreturn v0\n}";
    let input = Input::clif(format!("test run\n{call}\n; run"));
    input
        .run("test")
        .counts(0, 1, 0)
        .has("`%g`, which is not defined");
}
