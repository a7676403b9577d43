//! Functions too large for a filetest, and those that text cannot express.

use crate::frontend::ownership::{ViolationKind, verify};
use crate::host::Facts;
use crate::pipeline::{Options, Pipeline, Report};
use crate::testing::{function, isa};
use cranelift_codegen::ir::{
    Function, InstructionData, RelSourceLoc, Value, ValueLabel, ValueLabelAssignments,
    ValueLabelStart,
};
use std::fmt::Write;

const FACTS: &str = "; callee %make: owned-result\n; callee %retain: retain(0)\n\
                     ; callee %release: release(0)\n; callee %read: borrows(0)\n\
                     ; callee %child: projects(0)";

fn wrap(body: &str) -> String {
    format!(
        "function %f(i64) {{\nfn0 = %make() -> i64\nfn1 = %retain(i64)\nfn2 = %release(i64)\n\
         fn3 = %read(i64)\nfn4 = %child(i64) -> i64\nblock0(v0: i64):\n{body}return\n}}"
    )
}

fn optimize(text: &str) -> Report {
    run(&mut function(text), &["copy-prop"])
}

fn run(func: &mut Function, passes: &[&str]) -> Report {
    let options = Options::default().only(passes).unwrap();
    let (isa, facts) = (isa("x86_64", &[]), Facts::parse(FACTS).unwrap());
    let mut pipeline = Pipeline::new(options.verify_each(true));
    pipeline.run(func, &*isa, &facts).unwrap()
}

#[test]
fn a_long_row_of_diamonds_stays_within_the_budget() {
    let mut body = "v1 = call fn0()\n".to_owned();
    for n in 1..=3000 {
        let (arm, join, next) = (2 * n - 1, 2 * n, n + 1);
        writeln!(
            body,
            "call fn1(v{n})\nbrif v0, block{arm}, block{join}(v{n})\nblock{arm}:\ncall fn3(v{n})\n\
             jump block{join}(v{n})\nblock{join}(v{next}: i64):\ncall fn2(v{next})"
        )
        .unwrap();
    }
    let report = optimize(&wrap(&(body + "call fn3(v3001)\ncall fn2(v3001)\n")));
    assert_eq!(report.runs()[0].stats["copies removed"], 3000);
}

#[test]
fn too_many_references_at_once_are_declined() {
    let makes = (1..=3000).map(|n| format!("v{n} = call fn0()\n"));
    let releases = (1..=3000).map(|n| format!("call fn2(v{n})\njump block{n}\nblock{n}:\n"));
    let text = wrap(&makes.chain(releases).collect::<String>());
    let report = optimize(&text);
    assert!(!report.changed());
    assert!(report.remarks().any(|r| r.to_string().contains("too many")));
    let violations = verify(&function(&text), &Facts::parse(FACTS).unwrap()).unwrap_err();
    assert_eq!(violations[0].kind, ViolationKind::TooLarge);
}

#[test]
fn the_violations_that_are_listed_are_limited() {
    let mut body = String::new();
    for n in 1..=300 {
        let twice = format!("call fn2(v{n})\n").repeat(2);
        writeln!(body, "v{n} = call fn0()\n{twice}jump block{n}\nblock{n}:").unwrap();
    }
    let violations = verify(&function(&wrap(&body)), &Facts::parse(FACTS).unwrap());
    assert_eq!(violations.unwrap_err().len(), 100);
}

#[test]
fn aggregates_that_double_at_each_level_are_declined() {
    let mut text = "function %f(i64) {\nfn0 = %own_copy(i64) -> i64\nfn1 = %own_destroy(i64)\n\
                    fn2 = %own_aggregate(i64, i64) -> i64\nblock0(v0: i64):\nv1 = call fn0(v0)\n"
        .to_owned();
    for n in (1..128).step_by(2) {
        let (copy, both) = (n + 1, n + 2);
        writeln!(
            text,
            "v{copy} = call fn0(v{n})\nv{both} = call fn2(v{n}, v{copy})"
        )
        .unwrap();
    }
    let func = function(&(text + "call fn1(v129)\nreturn\n}"));
    let violations = verify(&func, &crate::host::NoHost).unwrap_err();
    assert_eq!(violations[0].kind, ViolationKind::TooLarge);
}

#[test]
fn branches_that_share_a_table_get_their_own_destroys() {
    let mut func = function(&wrap(
        "v1 = call fn0()\nv2 = ireduce.i32 v0\nbrif v0, block1, block2\n\
         block1:\nbr_table v2, block4, [block3]\nblock2:\nbr_table v2, block4, [block3]\n\
         block3:\ncall fn3(v1)\njump block4\nblock4:\ncall fn2(v1)\n",
    ));
    let first = func.dfg.jump_tables.keys().next().unwrap();
    for inst in Vec::from_iter(crate::ir::insts::all(&func)) {
        if let InstructionData::BranchTable { table, .. } = &mut func.dfg.insts[inst] {
            *table = first;
        }
    }
    assert!(run(&mut func, &["copy-prop"]).changed());
    assert_eq!(verify(&func, &Facts::parse(FACTS).unwrap()), Ok(()));
}

#[test]
fn the_label_of_a_marked_value_survives() {
    for passes in [&["copy-prop", "lower-ownership"][..], &["lower-ownership"]] {
        let mut func = function(
            "function %f(i64) -> i64 {\nfn0 = %own_owned(i64) -> i64\nfn1 = %own_move(i64) -> i64\n\
             block0(v0: i64):\nv1 = call fn0(v0)\nv2 = call fn1(v1)\nreturn v2\n}",
        );
        let start = ValueLabelStart {
            from: RelSourceLoc::new(1),
            label: ValueLabel::from_u32(7),
        };
        let starts = ValueLabelAssignments::Starts(vec![start]);
        func.dfg.values_labels = Some([(Value::from_u32(2), starts.clone())].into());
        run(&mut func, passes);
        let labels = func.dfg.values_labels.as_ref().unwrap();
        assert_eq!(labels.get(&Value::from_u32(0)), Some(&starts));
    }
}

#[test]
fn a_long_chain_of_retained_fields_stays_within_the_budget() {
    let mut body = "v1 = call fn0()\n".to_owned();
    for (parent, field) in (1..=2000).zip(2..) {
        let step = format!("call fn1(v{field})\ncall fn2(v{parent})");
        writeln!(body, "v{field} = call fn4(v{parent})\n{step}").unwrap();
    }
    let report = optimize(&wrap(&(body + "call fn2(v2001)\n")));
    assert!(!report.remarks().any(|r| r.to_string().contains("too many")));
}
