//! What holds for each way in which `flyjib-harness test` executes a run line. One of them needs an
//! emulator, without which its tests are reported as ignored.

#[path = "runners/command.rs"]
#[expect(dead_code, reason = "the other tests of the runners use the rest")]
mod command;

use command::{DIVIDE, Input, TARGETS};
use flyjib_harness::aarch64::{self, Need};
use libtest_mimic::{Arguments, Completion, Trial};
use std::process::ExitCode;

/// Each way's name, its `test` line, and its command line.
const WAYS: [(&str, &str, &str); 4] = [
    ("interpreter", "interpret", "test"),
    ("host", "run", "test"),
    ("stock", "run", "test --stock"),
    ("aarch64", "run", "test --target aarch64"),
];

fn main() -> ExitCode {
    let mut trials = Vec::new();
    for (way, test, args) in WAYS {
        let mut add = |name: &str, check: fn(&str, &str)| {
            trials.push(Trial::ignorable_test(format!("{way}/{name}"), move || {
                if way == "aarch64"
                    && let Some(reason) = aarch64::reason_to_skip(Need::Clif)?
                {
                    return Ok(Completion::ignored_with(reason));
                }
                check(test, args);
                Ok(Completion::Completed)
            }));
        };
        add("run-lines", each_run_line_stands_or_falls_alone);
        add("invalid-code", invalid_code_fails);
        // The endless loop takes a second, so it runs once on each machine.
        if matches!(way, "stock" | "aarch64") {
            add("wild-code", wild_code_does_not_end_the_runner);
        }
    }
    libtest_mimic::run(&Arguments::from_args(), trials).exit_code()
}

fn each_run_line_stands_or_falls_alone(test: &str, args: &str) {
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

fn invalid_code_fails(test: &str, args: &str) {
    let invalid = DIVIDE.replace("-> i32", "-> i64");
    let input = Input::clif(format!("test {test}\n{invalid}\n; run: %div(1, 1) == 1"));
    input.run(args).counts(0, 1, 0).has("not valid CLIF");
}

fn wild_code_does_not_end_the_runner(test: &str, args: &str) {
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
    let input = Input::clif(format!(
        "test {test}\nset opt_level=none\n{TARGETS}\n{text}"
    ));
    input
        .run(&format!("{args} --timeout 1"))
        .counts(1, 3, 0)
        .has("%f(0) == 0: crashed on a memory access in %f")
        .has("%f(1) == 1: ran out of time")
        .has("%f(2) == 2: crashed on a memory access in %f");
}
