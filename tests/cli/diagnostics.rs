//! Remarks, dumps, statistics, timing and bisection.

use crate::{Folder, GREETING, HELLO};

/// A module of functions that each hold a loop with a call in it.
fn busy_loops(count: usize) -> Folder {
    let func = "(func (param i32) (loop (br_if 0 (call 0 (local.get 0)))))";
    let import = r#"(import "" "" (func (param i32) (result i32)))"#;
    Folder::new().with("m.wat", format!("(module {import} {})", func.repeat(count)))
}

#[test]
fn every_command_lists_the_passes() {
    let folder = Folder::new();
    for command in ["", "run", "compile", "opt"] {
        let list = folder
            .flyjib(&format!("{command} --print-passes"))
            .quietly();
        let names = list.lines().filter_map(|line| line.split(' ').next());
        assert!(names.eq(flyjib::passes().map(|pass| pass.name)), "{list}");
    }
}

#[test]
fn the_example_is_vectorized() {
    let outcome = Folder::new().pipe(HELLO, "run --pass-remarks -");
    assert_eq!(outcome.stdout, GREETING);
    let remarks = outcome.told();
    assert!(remarks.starts_with("remark: <stdin>:0x"), "{remarks}");
    assert!(remarks.contains(": to_upper: vectorize: "));
}

#[test]
fn remarks_and_dumps_come_in_the_order_of_the_functions() {
    let folder = busy_loops(60);
    let args = "compile m.wat --passes vectorize --pass-remarks-missed --print-after vectorize";
    let told = folder.flyjib(args).told();
    let serial = folder.flyjib(&format!("{args} -C parallel-compilation=n"));
    assert_eq!(told, serial.told());
    for prefix in [": wasm[0]::function[", "; wasm[0]::function["] {
        let lines = told.lines().filter_map(|line| line.split(prefix).nth(1));
        let indexes = lines.map(|rest| rest.split(']').next().unwrap().parse::<u32>().unwrap());
        assert!(indexes.eq(1..=60), "{told}");
    }
    folder.flyjib("compile m.wat --pass-remarks").quietly();
}

#[test]
fn a_loop_has_its_own_remark_under_fuel() {
    let args = "compile m.wat --passes vectorize -W fuel=1 --pass-remarks-missed";
    assert_eq!(
        busy_loops(1).flyjib(args).told(),
        "missed: m.wat:0x24: wasm[0]::function[1]: vectorize: the loop makes a call (the call at 0x24). \
         Try: have the callee inlined, or move the call out of the loop\n"
    );
}

#[test]
fn statistics_and_times_are_totals() {
    let told = busy_loops(3).flyjib("compile m.wat --stats -T").told();
    assert!(told.contains(" 3  flyjib: functions unchanged\n"), "{told}");
    assert!(told.contains(" ms  vectorize\n") && told.contains(" ms  total"));
}

#[test]
fn bisection_lists_its_steps() {
    let args = "compile m.wat --passes vectorize --opt-bisect-limit 1";
    assert_eq!(
        busy_loops(2).flyjib(args).told(),
        "bisect: ran step 1: vectorize on wasm[0]::function[1]\n\
         bisect: skipped step 2: vectorize on wasm[0]::function[2]\n"
    );
}
