//! Inputs that are too large for a filetest.

use crate::pass::Outcome;
use crate::testing::optimized;

/// Whether a block of `width` parameters is skipped by the `count` jumps that decide it, and the
/// last remark on that.
fn thread(width: usize, count: usize) -> (Outcome, String) {
    let params = String::from_iter((0..width).map(|n| format!(", v{}: i32", 10 + n)));
    let (args, last) = (", v0".repeat(width), count + 3);
    let fork = |n| format!("block{n}:\nbrif v0, block1(v1{args}), block{}\n", n + 1);
    let forks = String::from_iter((3..last).map(fork));
    let (_, report) = optimized(&format!(
        "function %f(i32) -> i32 {{
        block0(v0: i32):
            v1 = iconst.i32 1
            jump block3
        {forks}block{last}:
            jump block1(v0{args})
        block1(v2: i32{params}):
            brif v2, block2, block9999
        block2:
            return v10
        block9999:
            return v0
        }}"
    ));
    let mut runs = report.runs().iter();
    let run = runs.find(|run| run.pass == super::PASS.name).unwrap();
    (run.outcome, run.remarks.last().unwrap().to_string())
}

#[test]
fn new_parameters_have_a_budget() {
    let applied = "100 of the jumps here now go past its branch";
    assert_eq!(thread(10, 100), (Outcome::Changed, applied.into()));
    let refused = "too many blocks would need new parameters";
    assert_eq!(thread(200, 100), (Outcome::Unchanged, refused.into()));
}
