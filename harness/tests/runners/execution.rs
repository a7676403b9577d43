//! `test run` and `test interpret`.

use crate::{Input, Output};
use flyjib_harness::aarch64::{self, Need};

const TARGETS: &str = "target x86_64\ntarget aarch64";

const DIVIDE: &str = "function %div(i32, i32) -> i32 {
block0(v0: i32, v1: i32):
    v2 = udiv v0, v1
    return v2
}";

/// Each way of executing: its `test` line, and its command line.
fn ways() -> Vec<(&'static str, &'static str)> {
    let mut ways = vec![
        ("interpret", "test"),
        ("run", "test"),
        ("run", "test --stock"),
    ];
    match aarch64::reason_to_skip(Need::Clif).unwrap() {
        Some(reason) => eprintln!("skipped on aarch64: {reason}"),
        None => ways.push(("run", "test --target aarch64")),
    }
    ways
}

#[test]
fn each_run_line_stands_or_falls_alone() {
    for (test, args) in ways() {
        let runs = "; run: %div(6, 3) == 2\n; run: %div(6, 3) == 3\n; run: %div(6, 0) == 0\n\
                    ; run: %div(6, 2) != 3\n; run: %div(6, 2) != 4\n; print: %div(8, 2)\n\
                    ; run it again, this is prose";
        Input::clif(format!("test {test}\n{TARGETS}\n{DIVIDE}\n{runs}"))
            .run(args)
            .counts(2, 3, 0)
            .has("FAIL t.clif:10: run: %div(6, 3) == 3: got 2")
            .has("FAIL t.clif:11: run: %div(6, 0) == 0: trapped with int_divz")
            .has("FAIL t.clif:12:")
            .has("t.clif:14: %div(8, 2) -> 4");
    }
}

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
fn wild_code_does_not_end_the_runner() {
    let text = "function %f(i32) -> i32 {
        fn0 = colocated %f(i32) -> i32
    block0(v0: i32):
        br_table v0, block4, [block1, block2, block3]
    block1:
        v1 = iconst.i64 8
        store notrap v0, v1
        return v0
    block2:
        jump block2
    block3:
        v2 = call fn0(v0)
        return v2
    block4:
        return v0
    }
    ; run: %f(0) == 0\n; run: %f(1) == 1\n; run: %f(2) == 2\n; run: %f(3) == 3";
    let input = Input::clif(format!("test run\nset opt_level=none\n{TARGETS}\n{text}"));
    for (_, args) in ways()
        .into_iter()
        .filter(|&(test, args)| test == "run" && args != "test")
    {
        input
            .run(&format!("{args} --timeout 1"))
            .counts(1, 3, 0)
            .has("%f(0) == 0: crashed on a memory access in %f")
            .has("%f(1) == 1: ran out of time")
            .has("%f(2) == 2: crashed on a memory access in %f");
    }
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
    for (test, args) in ways() {
        let invalid = DIVIDE.replace("-> i32", "-> i64");
        let input = Input::clif(format!("test {test}\n{invalid}\n; run: %div(1, 1) == 1"));
        input.run(args).counts(0, 1, 0).has("not valid CLIF");
    }
}
