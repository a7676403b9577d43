//! `test compile`, `test optimize` and `test verifier`, and files that cannot be run at all.

use crate::{Input, Output};
use std::fs;

const SUM: &str = "function %sum() -> i32 {
block0:
    v0 = iconst.i32 2
    v1 = iadd v0, v0
    return v1
}";

#[test]
fn filecheck_sees_the_text_that_the_test_names() {
    for (test, right, wrong) in [
        ("optimize", "check: iconst.i32 4", "check: iadd"),
        (
            "optimize passes=vectorize",
            "check: iadd",
            "check: iconst.i32 4",
        ),
        ("compile", "check: movz w0, #4", "not: ret"),
    ] {
        let header = format!("test {test}\nset opt_level=speed\ntarget aarch64");
        Input::clif(format!("{header}\n{SUM}\n; {right}\n{SUM}\n; {wrong}"))
            .run("test")
            .counts(1, 1, 0)
            .has("FAIL t.clif:11: %sum: filecheck failed");
    }
}

#[test]
fn remarks_are_checked_only_on_request() {
    let function = "function %spin(i64) {
    block0(v0: i64):
        jump block1
    block1:
        brif v0, block1, block2
    block2:
        return
    }";
    for (option, kind, passed) in [
        ("remarks", "missed", 1),
        ("remarks", "applied", 0),
        ("", "missed", 0),
    ] {
        let header = format!("test optimize passes=vectorize {option}");
        let text = format!("{header}\n{function}\n; check: {kind} vectorize block1:");
        Input::clif(text).run("test").counts(passed, 1 - passed, 0);
    }
}

#[test]
fn blessing_makes_precise_output_pass_and_keeps_all_else() {
    for (test, part) in [
        ("optimize", "; block0:\n"),
        ("compile", "; Disassembled:\n"),
    ] {
        let header = format!("test {test} precise-output\ntest interpret\ntarget aarch64");
        let kept = [
            ";; Kept.",
            "; run: %sum() == 4",
            "; host: accesses-never-trap",
        ];
        let [note, run, fact] = kept;
        let text = format!("{header}\n{SUM}\n{run}\n; stale\n{note}\n{SUM}\n{fact}\n{SUM}");
        let input = Input::clif(text);
        input
            .run("test")
            .counts(1, 3, 0)
            .has("-; stale\n")
            .has("--bless");

        input.run("test --bless").counts(4, 0, 0);
        let blessed = fs::read_to_string(input.path()).unwrap();
        assert_eq!(blessed.matches(part).count(), 3, "{blessed}");
        assert!(kept.iter().all(|line| blessed.contains(line)) && !blessed.contains("stale"));
        input.run("test").counts(4, 0, 0);

        fs::write(input.path(), blessed.replacen(part, "; other\n", 1)).unwrap();
        input.run("test").counts(3, 1, 0);
        Output::of(input.command("test").env("CRANELIFT_TEST_BLESS", "1")).counts(4, 0, 0);
        assert_eq!(fs::read_to_string(input.path()).unwrap(), blessed);
    }
}

#[test]
fn one_listing_cannot_be_blessed_for_two_targets() {
    let text = format!("test compile precise-output\ntarget x86_64\ntarget aarch64\n{SUM}");
    let output = Input::clif(text).run("test --bless");
    output.counts(0, 1, 0).has("give different output");
}

#[test]
fn the_verifier_must_say_what_the_comments_say() {
    let run = |function: String| Input::clif(format!("test verifier\n{function}")).run("test");
    let invalid = SUM.replace("-> i32", "-> i64");
    let annotate = |text: &str, inst| text.replace(inst, &format!("{inst} ; error: must match"));
    run(SUM.into()).counts(1, 0, 0);
    run(annotate(&invalid, "return v1")).counts(1, 0, 0);
    run(annotate(&invalid, "v0, v0")).counts(0, 1, 0);
    run(annotate(SUM, "return v1"))
        .counts(0, 1, 0)
        .has("line 6: no error says `must match`");
    run(invalid).counts(0, 1, 0).has("unexpected error");
}

#[test]
fn a_file_with_no_test_line_is_compiled() {
    Input::clif(SUM).run("test").counts(1, 0, 0);
    let output = Input::clif(SUM.replace("-> i32", "")).run("test");
    output.counts(0, 1, 0).has("not valid CLIF");
}

#[test]
fn a_bad_file_is_one_failure_with_its_place_and_cause() {
    for (before, after, message) in [
        ("test walk", "", ":1: unknown test `walk`"),
        ("test run fast", "", ":1: `test run` has no option `fast`"),
        (
            "test optimize passes=unroll",
            "",
            ":1: unknown pass `unroll`",
        ),
        ("test run\ntarget vax", "", ":2: unknown target `vax`"),
        (
            "test run\ntarget x86_64 has_wings",
            "",
            ":2: unknown setting 'has_wings'",
        ),
        ("test run\nset opt_level=9", "", ":2: invalid setting value"),
        (
            "target x86_64\nset is_pic",
            "",
            ":2: a `set` after the last `target`",
        ),
        ("tset run", "", ":1: expected `test`"),
        ("; host: fast", "", ":1: unknown host fact `fast`"),
        (
            "test run\n; run",
            "",
            ":2: a run line must follow its function",
        ),
        ("test run", "; run: %sum(1) == 4", ":8: bad run line"),
        ("test run", "; run: %sum()", ":8: bad run line"),
        ("", "; run: %sum() == 4", ":8: a run line needs `test run`"),
        ("test run", "function %cut(", ":8: expected"),
        ("test optimize", "; check: $(", "bad directive on line 8"),
    ] {
        let input = Input::clif(format!("{before}\n{SUM}\n{after}"));
        input.run("test").counts(0, 1, 0).has(message);
    }
    for (bytes, message) in [(&b""[..], "has no function"), (b"\xff", "not UTF-8")] {
        Input::clif(bytes).run("test").counts(0, 1, 0).has(message);
    }
}
