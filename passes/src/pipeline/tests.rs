//! What the driver makes of passes that misbehave.

use super::*;
use crate::host::NoHost;
use crate::testing::{function, isa};

const VALID: &str = "function %f(i32) -> i32 {\nblock0(v0: i32):\nreturn v0\n}";

const fn pass(name: &'static str, run: fn(&Function, &mut PassContext) -> Option<Function>) -> Row {
    let pass = Pass {
        name,
        summary: "",
        interest: Interest::Everything,
        run,
    };
    table::early(pass, Selection::OnRequest)
}

const ADDS_BLOCK: Row = pass("adds-block", |func, _| {
    let mut func = func.clone();
    let block = func.dfg.make_block();
    func.layout.append_block(block);
    let ret = func.layout.last_inst(func.layout.entry_block()?)?;
    let ret = func.dfg.clone_inst(ret);
    func.layout.append_inst(ret, block);
    Some(func)
});
const PANICS: Row = pass("panics", |_, _| panic!("on purpose"));
const DROPS_RETURN: Row = pass("drops-return", |func, _| {
    let mut func = func.clone();
    let ret = func.layout.last_inst(func.layout.entry_block()?)?;
    func.layout.remove_inst(ret);
    Some(func)
});

fn setting(isa: &dyn TargetIsa) -> Setting<'_> {
    Setting {
        isa,
        host: &NoHost,
        interests: Interests::ALL,
        checks_each: true,
    }
}

fn run(options: Options, passes: &[Row], text: &str) -> Result<(Option<Function>, Report), Error> {
    let (func, isa) = (function(text), isa("x86_64", &[]));
    let (origins, budget) = (Origins::of(&func), Some(Budget::new(0)));
    Pipeline::new(options).run_passes(passes, &func, setting(&*isa), origins, budget)
}

#[test]
fn a_failing_pass_is_named() {
    for (culprit, cause) in [
        (PANICS, "panicked: on purpose"),
        (DROPS_RETURN, "invalid CLIF"),
    ] {
        let expected = format!("internal error in `{}`: {cause}", culprit.pass.name);
        let result = run(
            Options::default().verify_each(true),
            &[ADDS_BLOCK, culprit],
            VALID,
        );
        assert!(result.unwrap_err().to_string().starts_with(&expected));
    }
}

#[test]
fn invalid_input_is_not_blamed_on_the_pass() {
    let result = run(
        Options::default(),
        &[PANICS],
        &VALID.replace("-> i32", "-> i64"),
    );
    assert!(matches!(result, Err(Error::InvalidInput(_))));
}

#[test]
fn bisection_skips_the_steps_past_its_limit() {
    let result = run(
        Options::default().bisect_limit(Some(1)),
        &[ADDS_BLOCK, PANICS],
        VALID,
    );
    let (output, report) = result.unwrap();
    let steps: Vec<_> = report
        .runs()
        .iter()
        .map(|run| (run.step, run.outcome))
        .collect();
    assert_eq!(steps, [(1, Outcome::Changed), (2, Outcome::Skipped)]);
    assert!(output.is_some());
}

#[test]
fn markers_are_lowered_whatever_is_chosen() {
    let text = "function %f(i64) -> i64 {
        fn0 = %own_copy(i64) -> i64
    block0(v0: i64):
        v1 = call fn0(v0)
        return v1
    }";
    let facts = crate::host::Facts::parse("; ownership: calls(%retain, %release)").unwrap();
    let all = Options::default;
    for options in [
        all().no_passes(),
        all().only(["copy-prop"]).unwrap(),
        all().skip("lower-ownership").unwrap(),
        all().bisect_limit(Some(0)),
    ] {
        let mut func = function(text);
        let report = Pipeline::new(options).run(&mut func, &*isa("x86_64", &[]), &facts);
        let is_marker = |inst| crate::frontend::ownership::Marker::of(&func, inst).is_some();
        assert!(!crate::ir::insts::all(&func).any(is_marker), "{func}");
        let mut runs = report.unwrap().runs.into_iter();
        assert!(runs.any(|run| (run.pass, run.outcome) == ("lower-ownership", Outcome::Changed)));
    }
}

/// Adds one to a matrix of bytes, column by column.
const COLUMNS: &str = "function %f(i64, i64) {
block0(v0: i64, v1: i64):
    v2 = iconst.i64 0
    v3 = iconst.i64 1
    v4 = iconst.i8 1
    jump block1(v2)
block1(v5: i64):
    jump block2(v2)
block2(v6: i64):
    v7 = imul v6, v1
    v8 = iadd v7, v5
    v9 = iadd v0, v8
    v10 = load.i8 notrap v9
    v11 = iadd v10, v4
    store notrap v11, v9
    v12 = iadd v6, v3
    v13 = icmp slt v12, v1
    brif v13, block2(v12), block3
block3:
    v14 = iadd v5, v3
    v15 = icmp slt v14, v1
    brif v15, block1(v14), block4
block4:
    return
}";

#[test]
fn any_budget_gives_valid_code_and_a_nest_all_its_lanes_or_none() {
    let (isa, mut outcomes) = (isa("x86_64", &[]), Vec::new());
    for steps in (0..400_000).step_by(1999) {
        let (func, options) = (function(COLUMNS), Options::default().verify_each(true));
        let (rows, origins) = (options.passes.at(Stage::Early), Origins::of(&func));
        let (_, report) = Pipeline::new(options)
            .run_passes(
                rows,
                &func,
                setting(&*isa),
                origins,
                Some(Budget::new(steps)),
            )
            .unwrap();
        let says = |start: &str| report.remarks().any(|it| it.to_string().starts_with(start));
        let is_turned = says("interchanged");
        assert_eq!(
            is_turned,
            says("interchanged, vectorized"),
            "with {steps} steps"
        );
        outcomes.push(is_turned);
    }
    assert!(outcomes.is_sorted() && !outcomes[0] && outcomes[outcomes.len() - 1]);
}
