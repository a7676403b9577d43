//! What parsers and runtimes are made of: short fills and copies, switches, calls with many
//! arguments, branch hints, and loops that are tested at the top.

use super::{MAX_DEPTH, POINTERS, Writer};

/// A callee with arguments on the stack, and two other ways to reach it.
pub(super) const CALLEES: &str = "(type $many (func (param i32 i64 i32 f32 i32 i32 i64 i32 i32) (result i32)))
(table funcref (elem $mix $pass))
(func $mix (type $many)
  (i32.add (i32.add (i32.shr_u (local.get 5) (i32.const 3)) (i32.rotl (local.get 7) (local.get 0)))
    (i32.wrap_i64 (i64.shr_u (i64.add (i64.extend_i32_u (local.get 8)) (local.get 6)) (i64.const 9)))))
(func $pass (type $many)
  (return_call $mix (local.get 2) (local.get 6) (local.get 0) (local.get 3) (local.get 5) (local.get 8)
    (local.get 1) (local.get 4) (local.get 7)))
";

impl Writer<'_> {
    pub(super) fn idioms(&mut self) -> String {
        let mut text = self.top_tested_loop(1);
        text.extend((0..self.dice.between(1, 4)).map(|_| self.idiom(0) + "\n"));
        text
    }

    pub(super) fn idiom(&mut self, depth: usize) -> String {
        match self.dice.below(if depth < MAX_DEPTH { 6 } else { 3 }) {
            0 | 1 => self.bulk(depth),
            2 => self.wide_call(),
            3 | 4 => self.switch(depth + 1),
            _ => self.top_tested_loop(depth + 1),
        }
    }

    /// What may go before an `if` or a `br_if` whose condition is on the stack. It need not be true.
    pub(super) fn hint(&mut self) -> String {
        match self.is_idiomatic && self.dice.percent(40) {
            true => format!(
                r#"(@metadata.code.branch_hint "\0{}") "#,
                self.dice.below(2)
            ),
            false => String::new(),
        }
    }

    fn bulk(&mut self, depth: usize) -> String {
        let [to, from] = [(); 2].map(|()| self.dice.below(POINTERS));
        let (to, from) = (self.index(to, depth), self.index(from, depth));
        let (value, mask) = (self.get("i32"), self.dice.pick(&[3, 7, 31, 63, 127]));
        let mut length = match self.dice.below(10) {
            0..=2 => format!("(i32.const {})", self.dice.between(0, 132)),
            3 if !self.is_huge => {
                format!("(i32.sub (i32.and {value} (i32.const {mask})) (i32.const 2))")
            }
            _ => format!("(i32.and {value} (i32.const {mask}))"),
        };
        if self.is_wide {
            length = format!("(i64.extend_i32_u {length})");
        }
        match self.dice.percent(50) {
            true => format!("(memory.fill {to} {} {length})", self.get("i32")),
            false => format!("(memory.copy {to} {from} {length})"),
        }
    }

    fn wide_call(&mut self) -> String {
        let types = [
            "i32", "i64", "i32", "f32", "i32", "i32", "i64", "i32", "i32",
        ];
        let args = types.map(|ty| match ty {
            // The upper half of its register is not clear.
            "i32" if self.dice.percent(30) => format!("(i32.wrap_i64 {})", self.get("i64")),
            _ => self.get(ty),
        });
        let (args, index) = (args.join(" "), self.get("i32"));
        let call = match self.dice.pick(&["$mix", "$pass", ""]) {
            "" => format!("call_indirect (type $many) {args} (i32.and {index} (i32.const 1))"),
            callee => format!("call {callee} {args}"),
        };
        format!("(local.set {} ({call}))", self.local("i32"))
    }

    /// Cases in runs, which may carry a value, fall through or trap.
    fn switch(&mut self, depth: usize) -> String {
        let (arms, mut labels) = (self.dice.between(1, 5), String::new());
        for _ in 0..self.dice.between(1, 7) {
            labels +=
                &format!(" {}", self.dice.between(0, arms)).repeat(self.dice.pick(&[1, 1, 2, 3]));
        }
        let (value, mask) = (self.get("i32"), self.dice.pick(&[3, 7, 15]));
        let index = format!(
            "(i32.sub (i32.and {value} (i32.const {mask})) (i32.const {}))",
            self.dice.below(2)
        );
        let mut text = format!(
            "(block (result i32) (br_table{labels} {} {index}))",
            self.get("i32")
        );
        for left in (0..arms).rev() {
            let (local, body, value) = (
                self.local("i32"),
                self.statements(depth, 1),
                self.get("i32"),
            );
            let end = match self.dice.below(20) {
                0 => "unreachable".to_owned(),
                1..=9 => format!("(br {left} {value})"),
                _ => value,
            };
            text = format!("(block (result i32) (local.set {local} {text})\n{body}{end})");
        }
        format!("(local.set {} {text})", self.local("i32"))
    }

    /// What its header computes is used in the body and after it. A pointer may be chased.
    fn top_tested_loop(&mut self, depth: usize) -> String {
        let (i, sum, known) = (format!("$i{depth}"), self.local("i32"), self.local("i32"));
        let (pointer, limit) = (self.dice.below(POINTERS), self.dice.between(0, 4));
        let mut body = String::new();
        for _ in 0..self.dice.between(2, 9) {
            let access = self.access(pointer, depth);
            body += &match self.dice.percent(15) {
                true => format!("(if {} (then {access}))\n", self.test()),
                false => access + "\n",
            };
        }
        let hint = self.hint();
        let step = match self.dice.percent(30) {
            true => format!("(i32.load16_u {})", self.index(pointer, depth)),
            false => format!("(i32.add (local.get $p{pointer}) (i32.const 3))"),
        };
        format!(
            "(local.set {i} (i32.const 0))\n(block (loop\n\
             (local.set {sum} (i32.add (local.get {i}) {})) (local.set {known} (i32.const 40))\n\
             (i32.ge_u (local.get {i}) (i32.const {limit})) {hint}(br_if 1)\n{body}\
             (local.set $p{pointer} {step})\n\
             (local.set {i} (i32.add (local.get {i}) (i32.const 1))) (br 0)))\n",
            self.get("i32")
        )
    }
}
