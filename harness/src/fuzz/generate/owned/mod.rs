//! Well-owned programs, counted as a naive frontend counts: on values, by calls or by markers, and
//! in memory. They run on the checking runtime.

mod calls;
mod control;
mod memory;
mod values;

use crate::fuzz::case::{Argument, Input};
use crate::fuzz::dice::Dice;
use crate::fuzz::image::Image;
use crate::fuzz::settings::Settings;
use std::fmt::Write;

/// Each callee's name, signature and facts. `EARLY` stands for that promise, if it is made.
const CALLEES: &[(&str, &str, Option<&str>)] = &[
    ("rc_make", "(i64) -> i64", Some("owned-result")),
    ("rc_make_pure", "(i64) -> i64", Some("owned-result, pure")),
    ("rc_retain", "(i64)", Some("retain(0)")),
    ("rc_release", "(i64)", Some("release(0)EARLY")),
    ("rc_use", "(i64)", Some("borrows(0)")),
    ("rc_consume", "(i64)", Some("consumes(0)")),
    ("rc_both", "(i64, i64)", Some("consumes(0), borrows(1)")),
    ("rc_debug", "(i64)", Some("debug-use(0)")),
    ("rc_child", "(i64) -> i64", Some("projects(0)")),
    ("rc_cast", "(i64) -> i64", Some("forwards(0)")),
    ("rc_note", "(i64)", Some("")),
    ("rc_peek", "(i64)", Some("")),
    (
        "rc_view",
        "(i64, i64)",
        Some("initializes(0, 8), borrows(1)"),
    ),
    ("view_read", "(i64)", Some("reads(0, 8)")),
    ("rc_opaque", "(i64)", None),
    ("rc_probe", "()", None),
    ("rc_replace", "(i64)", None),
    ("own_owned", "(i64) -> i64", None),
    ("own_give", "(i64) -> i64", None),
    ("own_field", "(i64, i64) -> i64", None),
    ("own_copy", "(i64) -> i64", None),
    ("own_destroy", "(i64)", None),
    ("own_move", "(i64) -> i64", None),
    ("own_borrow", "(i64) -> i64", None),
    ("own_end_borrow", "(i64)", None),
    ("own_lexical", "(i64)", None),
    ("own_debug", "(i64)", None),
    ("own_aggregate", "(i64, i64) -> i64", None),
    ("own_extract", "(i64, i64) -> i64", None),
    ("own_destructure", "(i64) -> i64, i64", None),
    ("mem_make", "(i64, i64)", Some("initializes(0, 16)")),
    (
        "mem_literal",
        "(i64, i64)",
        Some("constructs(0, 16, %mem_clone, %mem_drop)"),
    ),
    ("mem_clone", "(i64, i64)", Some("clone(0, 1, 16), bit-copy")),
    (
        "mem_clone_record",
        "(i64, i64)",
        Some("clone(0, 1, 32), bit-copy"),
    ),
    ("mem_drop", "(i64)", Some("drop(0, 16)EARLY")),
    (
        "mem_drop_record",
        "(i64)",
        Some("drop(0, 32), part(0, 16, %mem_drop), part(16, 16, %mem_drop)EARLY"),
    ),
    ("mem_read", "(i64)", Some("reads(0, 16)")),
    (
        "mem_view",
        "(i64, i64)",
        Some("initializes(0, 16), reads(1, 16)"),
    ),
    ("mem_twin", "(i64)", Some("reads(0, 16)")),
    (
        "mem_take",
        "(i64)",
        Some("takes(0, 16), twin(0, %mem_twin)"),
    ),
    ("mem_take_alone", "(i64)", Some("takes(0, 16)")),
    ("mem_opaque", "(i64)", None),
    // These have bodies, in a module.
    ("clone_record", "(i64, i64)", None),
    ("drop_record", "(i64)", None),
    ("helper0", calls::SIGNATURE, None),
    ("helper1", calls::SIGNATURE, None),
    ("helper2", calls::SIGNATURE, None),
];

const SUPPORT: &str = "
function %main(i64) system_v {
    fn0 = %rc_make(i64) -> i64 system_v
    fn1 = %rc_release(i64) system_v
    fn2 = colocated %body(i64, i64, i64) -> i64 system_v
    fn3 = %rc_consume(i64) system_v
block0(v0: i64):
    v1 = iconst.i64 1000
    v2 = call fn0(v1)
    v3 = iconst.i64 2000
    v4 = call fn0(v3)
    v5 = call fn2(v0, v2, v4)
    call fn3(v5)
    call fn1(v2)
    return
}

function %may_throw(i64, i64) -> i64 tail {
    fn0 = %__cranelift_throw(i64, i64, i64, i32, i64, i64) system_v
    fn1 = %rc_consume(i64) system_v
    fn2 = %rc_make(i64) -> i64 system_v
block0(v0: i64, v1: i64):
    call fn1(v1)
    v3 = iconst.i64 0
    brif v0, block1, block2
block1:
    v4 = get_frame_pointer.i64
    v5 = iconst.i32 1
    call fn0(v3, v4, v3, v5, v0, v0)
    trap user2
block2:
    v6 = call fn2(v3)
    return v6
}
";

/// What a scope must do when it is left.
#[derive(Clone, Copy, PartialEq)]
enum Local {
    Owned(u32),
    /// Alive while the scope is open.
    Borrowed(u32),
    Scope(u32),
    /// Of two fields. The first nests this deeply.
    Aggregate(u32, u32),
    /// The address of a value in memory.
    Value(u32),
    Record(u32),
}

struct Writer<'a> {
    dice: &'a mut Dice,
    text: String,
    slots: Vec<u32>,
    values: u32,
    blocks: u32,
    /// Statements still to write.
    fuel: u32,
    is_stated: bool,
    /// Whether frees keep to barriers, so that a probe may look at what is alive.
    is_lexical: bool,
    /// The chance that a statement is about memory, in percent.
    in_memory: u32,
    /// Whether to do things that keep references from being lifted.
    is_wild: bool,
    /// Each owns a reference, can be assigned, and passes through every join.
    variables: Vec<u32>,
    locals: Vec<Local>,
    /// The bits that conditions test. They change from one iteration of a loop to the next.
    noise: u32,
    /// The address of a word that owns a reference.
    cell: u32,
    /// In a module, how many helpers it may call.
    helpers: Option<usize>,
    /// Whether it is a helper itself.
    is_helper: bool,
}

pub fn generate(dice: &mut Dice, _: &Settings) -> (String, Vec<Input>) {
    program(dice, None)
}

/// Programs of several functions, which pass each other references and the addresses of slots.
pub fn module(dice: &mut Dice, _: &Settings) -> (String, Vec<Input>) {
    let helpers = dice.pick(&[1, 2, 3]);
    program(dice, Some(helpers))
}

fn program(dice: &mut Dice, helpers: Option<usize>) -> (String, Vec<Input>) {
    let (stated, is_early) = (dice.pick(&[0, 0, 0, 50, 100]), dice.percent(40));
    let keeps_lifetimes = dice.percent(12);
    let counting = dice.pick(&[
        "calls(%rc_retain, %rc_release)",
        "counter(0, i64, %rc_free)",
        "atomic-counter(0, i64, %rc_free)",
    ]);
    let mut program =
        format!("; ownership: {counting}, readonly-loads-are-fields, calls-never-unwind\n");
    if keeps_lifetimes {
        // In the debug mode no free moves at all, so a probe needs no barrier.
        program += "; ownership: keep-lifetimes\n; callee %rc_probe:\n";
    } else if dice.percent(30) {
        program += "; ownership: debug-uses-keep-alive\n";
    } else if dice.percent(50) {
        program += "; callee %rc_probe: barrier\n";
    }
    program += "; callee %body: borrows(1), consumes(2), owned-result\n";
    program += "; callee %may_throw: consumes(1), owned-result\n";
    let has_sizes = dice.percent(80);
    for (name, _, facts) in CALLEES {
        if let Some(facts) = facts {
            let facts = facts.replace("EARLY", if is_early { ", early" } else { "" });
            // What is taken always has a slot of its own.
            let facts = facts.replace(
                "takes(0, 16)",
                if has_sizes {
                    "takes(0, 16)"
                } else {
                    "takes(0)"
                },
            );
            let _ = writeln!(program, "; callee %{name}: {facts}");
        }
    }
    program += SUPPORT;
    program += helpers.map_or("", |_| calls::GENERATED);

    let count = helpers.unwrap_or(0);
    for level in 0..=count {
        let is_helper = level < count;
        let mut writer = Writer {
            text: String::new(),
            slots: Vec::new(),
            values: 6,
            blocks: 1,
            fuel: dice.between(3, if is_helper { 7 } else { 24 }) as u32,
            is_stated: dice.percent(stated),
            is_lexical: !is_early || keeps_lifetimes,
            in_memory: dice
                .pick(&[0, 0, 0, 30, 100, 100])
                .max(helpers.map_or(0, |_| 40)),
            is_wild: dice.percent(25),
            variables: Vec::new(),
            locals: vec![Local::Borrowed(1)],
            noise: 0,
            cell: 0,
            helpers: helpers.map(|_| level),
            is_helper,
            dice,
        };
        program += &match is_helper {
            true => writer.helper(level, stated > 0),
            false => writer.function("body", 3),
        };
    }
    let input = |_| Input {
        function: 0,
        arguments: vec![Argument::Bits(dice.bits())],
        image: Image::default(),
        interrupts: None,
        fuel: None,
    };
    (program, (0..8).map(input).collect())
}

fn list(values: &[u32], suffix: &str) -> String {
    let names = values.iter().map(|value| format!("v{value}{suffix}"));
    names.collect::<Vec<_>>().join(", ")
}

impl Writer<'_> {
    fn function(&mut self, name: &str, params: u32) -> String {
        self.body();
        let (types, params) = (
            vec!["i64"; params as usize].join(", "),
            Vec::from_iter(0..params),
        );
        let mut header = format!("\nfunction %{name}({types}) -> i64 system_v {{\n");
        for (index, size) in self.slots.iter().enumerate() {
            let _ = writeln!(header, "    ss{index} = explicit_slot {size}, align = 8");
        }
        header += "    sig0 = (i64, i64) -> i64 tail\n";
        header += "    fn0 = colocated %may_throw(i64, i64) -> i64 tail\n";
        for (number, (name, signature, _)) in (1..).zip(CALLEES) {
            if self.text.contains(&format!("fn{number}(")) {
                let _ = writeln!(header, "    fn{number} = %{name}{signature} system_v");
            }
        }
        format!(
            "{header}block0({}):\n{}}}\n",
            list(&params, ": i64"),
            self.text
        )
    }

    fn line(&mut self, line: &str) {
        let _ = writeln!(self.text, "    {line}");
    }

    fn fresh(&mut self) -> u32 {
        self.values += 1;
        self.values - 1
    }

    fn assign(&mut self, expression: &str) -> u32 {
        let value = self.fresh();
        self.line(&format!("v{value} = {expression}"));
        value
    }

    fn constant(&mut self, number: u32) -> u32 {
        self.assign(&format!("iconst.i64 {number}"))
    }

    fn call_text(name: &str, args: &[u32]) -> String {
        let index = CALLEES.iter().position(|callee| callee.0 == name);
        let number = index.expect("the callee is listed") + 1;
        format!("call fn{number}({})", list(args, ""))
    }

    fn call(&mut self, name: &str, args: &[u32]) {
        self.line(&Self::call_text(name, args));
    }

    fn evaluate(&mut self, name: &str, args: &[u32]) -> u32 {
        self.assign(&Self::call_text(name, args))
    }

    fn slot(&mut self, size: u32) -> u32 {
        self.slots.push(size);
        self.assign(&format!("stack_addr.i64 ss{}", self.slots.len() - 1))
    }
}
