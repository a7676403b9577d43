//! What a filetest cannot state: limits, budgets, labels and tags.

use crate::host::NoHost;
use crate::pipeline::{Options, Pipeline};
use crate::testing::{function, isa};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{
    DebugTag, Function, RelSourceLoc, StackSlot, Value, ValueLabel, ValueLabelAssignments,
    ValueLabelStart,
};
use std::fmt::Write;

/// Runs `sroa`, and gives its remarks.
fn run(func: &mut Function, options: Options) -> String {
    let options = options.only(["sroa"]).unwrap().verify_each(true);
    let report = Pipeline::new(options).run(func, &*isa("x86_64", &[]), &NoHost);
    report
        .unwrap()
        .remarks()
        .map(|r| r.to_string() + "\n")
        .collect()
}

/// One slot of `fields` words. Each of `joins` diamonds assigns one, and all are read at the end.
fn record(fields: usize, joins: usize) -> Function {
    let mut text = format!(
        "function %f(i64) {{\nss0 = explicit_slot {}\nblock0(v0: i64):\nv1 = stack_addr.i64 ss0\n\
         jump block1\nblock1:\n",
        8 * fields
    );
    for join in 0..joins {
        let (arm, next, offset) = (2 * join + 2, 2 * join + 3, join % fields * 8);
        writeln!(text, "brif v0, block{arm}, block{next}\nblock{arm}:").unwrap();
        writeln!(
            text,
            "store v0, v1+{offset}\nbrif v0, block{next}, block1\nblock{next}:"
        )
        .unwrap();
    }
    for field in 0..fields {
        let (value, offset) = (field + 2, field * 8);
        writeln!(text, "v{value} = load.i64 v1+{offset}\nstore v{value}, v0").unwrap();
    }
    function(&(text + "return\n}"))
}

#[test]
fn the_piece_limit_is_100_unless_it_is_set() {
    let remark = |fields, options| run(&mut record(fields, 1), options);
    let limit = |limit| Options::default().sroa_piece_limit(limit);
    assert_eq!(remark(100, Options::default()), "ss0 became 100 values\n");
    assert_eq!(
        remark(101, Options::default()),
        "ss0 stays: its 101 pieces are over the limit of 100\n"
    );
    assert_eq!(
        remark(3, limit(2)),
        "ss0 stays: its 3 pieces are over the limit of 2\n"
    );
    assert_eq!(remark(300, limit(0)), "ss0 became 300 values\n");
}

#[test]
fn many_fields_across_many_joins_are_over_the_budget() {
    let remarks = run(
        &mut record(5000, 5000),
        Options::default().sroa_piece_limit(0),
    );
    assert_eq!(
        remarks,
        "ss0 stays: the function is over the budget for promotion\n"
    );
}

#[test]
fn a_slot_whose_offsets_could_overflow_stays() {
    let mut func = crate::testing::function(
        "function %f(i8) -> i8 {
            ss0 = explicit_slot 0xffff_ffff
        block0(v0: i8):
            v1 = stack_addr.i64 ss0
            v2 = iconst.i64 0xffff_fffe
            v3 = iadd v1, v2
            store v0, v3
            v4 = load.i8 v3
            return v4
        }",
    );
    let remarks = run(&mut func, Options::default());
    assert_eq!(remarks, "ss0 stays: it has a gigabyte or more\n");
}

const RELAY: &str = "function %f(i64) -> i64 {
    ss0 = explicit_slot 8
block0(v0: i64):
    v1 = stack_addr.i64 ss0
    store v0, v1
    sequence_point
    v2 = load.i64 v1
    return v2
}";

#[test]
fn the_label_of_a_load_passes_to_the_value_that_it_read() {
    let start = |label| ValueLabelStart {
        from: RelSourceLoc::new(0),
        label: ValueLabel::new(label),
    };
    let mut func = function(RELAY);
    let labelled = |n| (Value::new(n), ValueLabelAssignments::Starts(vec![start(n)]));
    func.dfg.values_labels = Some([0, 2].map(labelled).into());
    run(&mut func, Options::default());
    let both = ValueLabelAssignments::Starts(vec![start(0), start(2)]);
    assert_eq!(
        func.dfg.values_labels.as_ref().unwrap()[&Value::new(0)],
        both
    );
}

#[test]
fn a_slot_in_a_debug_tag_stays() {
    let mut func = function(RELAY);
    let entry = func.layout.entry_block().unwrap();
    let point = func.layout.block_insts(entry).nth(2).unwrap();
    func.debug_tags
        .set(point, [DebugTag::StackSlot(StackSlot::new(0))]);
    let before = func.clone();
    assert!(run(&mut func, Options::default()).starts_with("ss0 stays: a debugger"));
    assert!(func == before);
}
