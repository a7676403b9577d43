//! Functions too large for a filetest.

use crate::ownership::{ViolationKind, verify};
use crate::testing::{function, isa};
use crate::{Facts, Options, Pipeline, Report};
use std::fmt::Write;

const FACTS: &str = "; callee %make: owned-result\n; callee %retain: retain(0)\n\
                     ; callee %release: release(0)\n; callee %read: borrows(0)";

fn wrap(body: &str) -> String {
    format!(
        "function %f(i64) {{\nfn0 = %make() -> i64\nfn1 = %retain(i64)\nfn2 = %release(i64)\n\
         fn3 = %read(i64)\nblock0(v0: i64):\n{body}return\n}}"
    )
}

fn optimize(text: &str) -> Report {
    let options = Options::default().only(["copy-prop"]).unwrap();
    let (isa, facts) = (isa("x86_64", &[]), Facts::parse(FACTS).unwrap());
    let mut pipeline = Pipeline::new(options.verify_each(true));
    pipeline.run(&mut function(text), &*isa, &facts).unwrap()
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
    let releases = (1..=3000).map(|n| format!("call fn2(v{n})\n"));
    let text = wrap(&makes.chain(releases).collect::<String>());
    let report = optimize(&text);
    assert!(!report.changed());
    assert!(report.remarks().any(|r| r.to_string().contains("too many")));
    let violations = verify(&function(&text), &Facts::parse(FACTS).unwrap()).unwrap_err();
    assert_eq!(violations[0].kind, ViolationKind::TooLarge);
}
