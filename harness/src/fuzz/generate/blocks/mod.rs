//! Ordinary code: accesses of all widths around a few pointers, many live values, calls, short
//! loops, and jumps spelled as a dispatch.

mod idioms;

use crate::fuzz::case::{Argument, Input};
use crate::fuzz::dice::Dice;
use crate::fuzz::image::{self, Image};
use crate::fuzz::settings::Settings;
use cranelift_codegen::ir::types;

const POINTERS: usize = 3;
const MAX_DEPTH: usize = 3;
const TYPES: [&str; 5] = ["i32", "i64", "f32", "f64", "v128"];

pub fn generate(dice: &mut Dice, settings: &Settings) -> (String, Vec<Input>) {
    module(dice, settings, false)
}

/// Smaller functions, with many of the [`idioms`].
pub fn idiomatic(dice: &mut Dice, settings: &Settings) -> (String, Vec<Input>) {
    module(dice, settings, true)
}

fn module(dice: &mut Dice, settings: &Settings, is_idiomatic: bool) -> (String, Vec<Input>) {
    let huge = u32::from(settings.allows_4_gib());
    let limits = dice.weighted(&[(12, "1 3"), (4, "1 1"), (huge, "65536"), (1, "i64 1 3")]);
    let shared = settings.threads && limits == "1 3" && dice.percent(30);
    let limits = format!("{limits}{}", if shared { " shared" } else { "" });
    let memory = match dice.percent(25) {
        true => format!(r#"(import "host" "memory" (memory {limits}))"#),
        false => format!(r#"(memory (export "memory") {limits})"#),
    };
    let crowd = dice.pick(&[3, 3, 6, 6, 14, if is_idiomatic { 3 } else { 40 }]);
    let mut writer = Writer {
        counts: [crowd, dice.pick(&[2, crowd]), 2, dice.pick(&[2, 2, 20]), 2],
        is_wide: limits.starts_with("i64"),
        span: dice.pick(&[1, 2, 2, 8, 24, 600]),
        is_huge: limits == "65536",
        is_idiomatic,
        dice,
    };
    let program = format!(
        "(module\n(import \"host\" \"see\" (func $see (param i32) (result i32)))\n{memory}\n{}{})",
        writer.function(),
        if is_idiomatic { idioms::CALLEES } else { "" },
    );
    let top = if limits == "65536" {
        1 << 32
    } else {
        image::SIZE as i64
    };
    (program, (0..8).map(|_| input(dice, top)).collect())
}

/// Pointers that are apart, overlap, or lie at either end of the memory.
fn input(dice: &mut Dice, top: i64) -> Input {
    let middle = 8 * dice.between(100, 4000);
    let pointer = |_| match dice.below(12) {
        0 => top - dice.between(-4, 70),
        1 => dice.between(-20, 20),
        2..=6 => middle + dice.between(-12, 12),
        _ => dice.between(100, 40_000),
    };
    let mut arguments = Vec::from_iter((0..POINTERS).map(pointer));
    arguments.push(dice.integer(32));
    Input {
        function: 0,
        arguments: (arguments
            .iter()
            .map(|&bits| Argument::Bits(u64::from(bits as u32))))
        .collect(),
        image: Image::choose(dice, types::I32),
        interrupts: None,
        fuel: dice.percent(25).then(|| dice.between(1, 900) as u64),
    }
}

struct Writer<'a> {
    dice: &'a mut Dice,
    /// The locals of each of [`TYPES`].
    counts: [usize; 5],
    /// Whether the memory has 64-bit indexes.
    is_wide: bool,
    /// Whether it has all 4 GiB, so that hardly any length is out of bounds.
    is_huge: bool,
    /// How far accesses are from their pointer.
    span: i64,
    is_idiomatic: bool,
}

impl Writer<'_> {
    fn function(&mut self) -> String {
        let mut text = String::from("(func (export \"run\")");
        text.extend((0..POINTERS).map(|n| format!(" (param $p{n} i32)")));
        text += " (param $seed i32) (result i64) (local $steps i32) (local $sum i64)\n";
        text.extend((0..=MAX_DEPTH).map(|n| format!("(local $i{n} i32) (local $j{n} i32)\n")));
        let (mut start, mut end) = (String::new(), String::new());
        for (ty, count) in TYPES.into_iter().zip(self.counts) {
            for name in (0..count).map(|n| format!("${ty}_{n}")) {
                text += &format!("(local {name} {ty})\n");
                let factor = self.dice.bits() as i32;
                let value = format!("(i32.mul (local.get $seed) (i32.const {factor}))");
                start += &format!("(local.set {name} {})\n", from_i32(ty, &value));
                let (value, sum) = (format!("(local.get {name})"), "(local.get $sum)");
                let mixed = format!(
                    "(i64.add (i64.rotl {sum} (i64.const 7)) {})",
                    bits(ty, &value)
                );
                end += &format!("(local.set $sum {mixed})\n");
            }
        }
        let body = match self.is_idiomatic {
            true => self.idioms(),
            false => self.statements(0, 8),
        };
        // The loop makes every function worth the passes.
        format!(
            "{text}{start}{}{body}{end}(local.get $sum))\n",
            self.counted_loop(1)
        )
    }

    fn statements(&mut self, depth: usize, most: i64) -> String {
        let count = self.dice.between(1, most);
        (0..count).map(|_| self.statement(depth) + "\n").collect()
    }

    fn statement(&mut self, depth: usize) -> String {
        if self.is_idiomatic && self.dice.percent(30) {
            return self.idiom(depth);
        }
        match self.dice.below(if depth < MAX_DEPTH { 26 } else { 19 }) {
            0..=8 => {
                let pointer = self.dice.below(POINTERS);
                let count = self.dice.between(1, 5);
                (0..count)
                    .map(|_| self.access(pointer, depth) + "\n")
                    .collect()
            }
            9..=11 => self.assignment(),
            12 => (0..self.dice.between(4, 30))
                .map(|_| self.assignment())
                .collect(),
            13 => self.lanes(),
            14 | 15 => format!("(drop (call $see {}))", self.get("i32")),
            16 => {
                let (pointer, step) = (self.dice.below(POINTERS), self.dice.between(-8, 8));
                format!(
                    "(local.set $p{pointer} (i32.add (local.get $p{pointer}) (i32.const {step})))"
                )
            }
            17 | 18 => self.rarity(depth),
            19 | 20 => {
                let (test, arms) = (self.test(), [(); 2].map(|()| self.statements(depth + 1, 3)));
                let other = if self.dice.percent(50) { &arms[1] } else { "" };
                let hint = self.hint();
                format!("{test} {hint}(if (then\n{}) (else\n{other}))", arms[0])
            }
            21 | 22 => self.counted_loop(depth + 1),
            23 => self.dispatch(depth + 1),
            _ => {
                let [a, b, c] = [(); 3].map(|()| self.statements(depth + 1, 2));
                let (test, known, other) = (self.test(), self.dice.below(2), self.test());
                let flag = format!(
                    "(if (result i32) {test} (then {a} (i32.const {known})) (else {b} {other}))"
                );
                format!("(if {flag} (then\n{c}))")
            }
        }
    }

    fn rarity(&mut self, depth: usize) -> String {
        let (local, value) = (self.local("i32"), self.get("i32"));
        let index = if self.is_wide { "i64" } else { "i32" };
        let seldom = format!("(i32.eqz (i32.and {value} (i32.const 15)))");
        match self.dice.below(5) {
            0 => format!(
                "(drop (memory.grow ({index}.const {})))",
                self.dice.below(2)
            ),
            1 => format!(
                "(local.set {local} (i32.div_u (i32.const 99999) (i32.and {value} (i32.const 15))))"
            ),
            2 => {
                let (test, store) = (self.test(), self.access(0, depth));
                format!(
                    "(if {seldom} (then {store} (if {test} (then (drop (call $see {value})))) unreachable))"
                )
            }
            _ => {
                let [to, from] = [0, 1].map(|pointer| self.index(pointer, depth));
                let size = self.dice.pick(&[4, 16, 16, 24, 32]);
                format!("(memory.copy {to} {from} ({index}.const {size}))")
            }
        }
    }

    fn index(&mut self, pointer: usize, depth: usize) -> String {
        let mut index = format!("(local.get $p{pointer})");
        if self.dice.percent(8) {
            index = format!("(i32.add {index} (local.get $i{depth}))");
        }
        if self.dice.percent(25) {
            let shift = self.dice.pick(&[-16, -8, -4, -1, 1, 4, 8, 16]);
            index = format!("(i32.add {index} (i32.const {shift}))");
        }
        match self.is_wide {
            true => format!("(i64.extend_i32_u {index})"),
            false => index,
        }
    }

    fn access(&mut self, pointer: usize, depth: usize) -> String {
        let ty = self.any_type();
        let pointer = if self.dice.percent(12) {
            self.dice.below(POINTERS)
        } else {
            pointer
        };
        let index = self.index(pointer, depth);
        let offset = self.dice.between(0, self.span) * self.dice.pick(&[0, 1, 2, 4, 4, 8]);
        let width = match ty {
            "i32" => self.dice.pick(&["", "", "8", "16"]),
            "i64" => self.dice.pick(&["", "", "8", "16", "32"]),
            _ => "",
        };
        if self.dice.percent(50) {
            return format!(
                "({ty}.store{width} offset={offset} {index} {})",
                self.get(ty)
            );
        }
        let sign = if width.is_empty() {
            ""
        } else {
            self.dice.pick(&["_s", "_u"])
        };
        let mut value = format!("({ty}.load{width}{sign} offset={offset} {index})");
        if self.dice.percent(40) && !ty.starts_with('f') {
            let op = if ty == "v128" {
                self.dice.pick(&["i32x4.add", "f32x4.lt"]).to_owned()
            } else {
                format!("{ty}.xor")
            };
            value = format!("({op} {} {value})", self.get(ty));
        } else if self.dice.percent(25) && ty == "i32" {
            // The e-graph may leave the load's user beside it, with no source location.
            let (op, term) = (self.dice.pick(&["add", "sub"]), self.dice.between(-40, 40));
            let switch = format!("(br_table 0 1 1 (i32.{op} {value} (i32.const {term})))");
            return format!("(block (block {switch}) {})", self.assignment());
        }
        format!("(local.set {} {value})", self.local(ty))
    }

    fn assignment(&mut self) -> String {
        let ty = self.any_type();
        let (a, mut b) = (self.get(ty), self.get(ty));
        let value = match ty {
            "v128" => format!("(i16x8.sub {a} {b})"),
            // Nothing here makes a NaN, whose bits could differ.
            "f32" | "f64" if self.dice.percent(50) => format!("({ty}.copysign {a} {b})"),
            "f32" | "f64" => format!("(select {a} ({ty}.const 2.5) {})", self.test()),
            _ => {
                if self.dice.percent(30) {
                    b = format!("({ty}.const {})", self.dice.integer(32) as i32);
                } else if self.dice.percent(10) {
                    b = from_i32(ty, &self.test());
                }
                let ops = [
                    "add", "add", "sub", "xor", "xor", "mul", "rotl", "or", "shr_u",
                ];
                format!("({ty}.{} {a} {b})", self.dice.pick(&ops))
            }
        };
        format!("(local.set {} {value})\n", self.local(ty))
    }

    fn lanes(&mut self) -> String {
        let shapes = [
            ("i8x16", "i32", 3, "_s"),
            ("i32x4", "i32", 4, ""),
            ("f64x2", "f64", 2, ""),
        ];
        let (shape, ty, lanes, sign) = self.dice.pick(&shapes);
        let mut vector = self.get("v128");
        for _ in 0..self.dice.between(1, 5) {
            let (lane, value) = (self.dice.below(lanes), self.get(ty));
            vector = format!("({shape}.replace_lane {lane} {vector} {value})");
            if self.dice.percent(25) {
                vector = format!("(local.tee {} {vector})", self.local("v128"));
            }
        }
        let lane = self.dice.below(lanes);
        format!(
            "(local.set {} ({shape}.extract_lane{sign} {lane} {vector}))",
            self.local(ty)
        )
    }

    /// Two counters that may be twins, and whose old and new values are both used after the loop.
    fn counted_loop(&mut self, depth: usize) -> String {
        let (i, j) = (format!("$i{depth}"), format!("$j{depth}"));
        let (step, iterations) = (self.dice.between(1, 4), self.dice.between(1, 4));
        let (start, other_step) = (self.dice.around(0), self.dice.around(step));
        let (body, old, sum) = (
            self.statements(depth, 3),
            self.local("i32"),
            self.local("i32"),
        );
        let again = format!(
            "(i32.lt_u (local.get {i}) (i32.const {}))",
            step * iterations
        );
        let latch = match self.dice.percent(50) {
            true => format!("(br_if 0 {again})"),
            false => format!("(if {again} (then {} (br 1)))", self.assignment()),
        };
        format!(
            "(local.set {i} (i32.const 0)) (local.set {j} (i32.const {start}))\n(loop\n{body}\
             (local.set {old} (local.get {i}))\n\
             (local.set {i} (i32.add (local.get {i}) (i32.const {step})))\n\
             (local.set {j} (i32.add (local.get {j}) (i32.const {other_step})))\n{latch})\n\
             (local.set {sum} (i32.add (local.get {j}) (i32.add (local.get {old}) (i32.const 3))))\n"
        )
    }

    /// Cases that fall through or name the next one, as Go's compiler writes them.
    fn dispatch(&mut self, depth: usize) -> String {
        let (next, cases) = (format!("$j{depth}"), self.dice.between(2, 5));
        let labels: String = (0..=cases).map(|label| format!(" {label}")).collect();
        let mut text = format!("(block (br_table{labels} (local.get {next})))\n");
        for case in 0..cases {
            let target = match self.dice.percent(95) {
                true => format!("(i32.const {})", self.dice.between(0, cases + 1)),
                false => format!("(i32.and {} (i32.const 3))", self.get("i32")),
            };
            // The next case's number is set last, as a nested loop may use its local.
            let (body, test, up) = (self.statements(depth, 2), self.test(), cases - case + 1);
            text = format!(
                "(block {text}{body}\
                 (local.set $steps (i32.add (local.get $steps) (i32.const 1)))\n\
                 (if (i32.and (i32.ne {test} (i32.const 0)) (i32.lt_u (local.get $steps) (i32.const 12)))\n\
                 (then (local.set {next} {target}) (br {up}))))\n"
            );
        }
        let start = self.get("i32");
        format!("(local.set {next} (i32.and {start} (i32.const 3)))\n(loop {text})")
    }

    fn test(&mut self) -> String {
        let ty = self.dice.pick(&["i32", "i32", "i64", "f32", "f64"]);
        let (a, b) = (self.get(ty), self.get(ty));
        let test = match ty {
            "i32" if self.dice.percent(40) => format!("(i32.and {a} (i32.const 2))"),
            "i32" | "i64" => format!("({ty}.{} {a} {b})", self.dice.pick(&["lt_s", "ge_u", "ne"])),
            _ => format!(
                "({ty}.{} {a} {b})",
                self.dice.pick(&["lt", "ge", "eq", "ne"])
            ),
        };
        match self.dice.percent(30) {
            true => format!("(i32.eqz {test})"),
            false => test,
        }
    }

    fn any_type(&mut self) -> &'static str {
        TYPES[self
            .dice
            .weighted(&[(8, 0), (5, 1), (1, 2), (2, 3), (2, 4)])]
    }

    fn local(&mut self, ty: &str) -> String {
        let class = TYPES.iter().position(|&other| other == ty).unwrap_or(0);
        format!("${ty}_{}", self.dice.below(self.counts[class]))
    }

    fn get(&mut self, ty: &str) -> String {
        match ty {
            "i32" if self.dice.percent(8) => format!("(local.get $p{})", self.dice.below(POINTERS)),
            _ => format!("(local.get {})", self.local(ty)),
        }
    }
}

fn from_i32(ty: &str, value: &str) -> String {
    match ty {
        "i32" => value.to_owned(),
        "i64" => format!("(i64.extend_i32_u {value})"),
        "v128" => format!("(i32x4.splat {value})"),
        _ => format!("({ty}.convert_i32_s {value})"),
    }
}

/// An `i64` that depends on all the bits of `value`.
fn bits(ty: &str, value: &str) -> String {
    match ty {
        "i32" => format!("(i64.extend_i32_s {value})"),
        "f32" => format!("(i64.extend_i32_u (i32.reinterpret_f32 {value}))"),
        "f64" => format!("(i64.reinterpret_f64 {value})"),
        "v128" => {
            format!("(i64.sub (i64x2.extract_lane 0 {value}) (i64x2.extract_lane 1 {value}))")
        }
        _ => value.to_owned(),
    }
}
