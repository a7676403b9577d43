//! Fills the blocks of a graph with instructions, as text.

use super::graph::{Ending, Node, dominators};
use super::{INTEGERS, TYPES};
use crate::fuzz::dice::{Dice, signed};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I8, I32, I32X4, I64};

const SLOT_BYTES: i64 = 32;

/// A value's name and type.
type Value = (String, Type);

pub(super) fn write_blocks(dice: &mut Dice, nodes: &[Node], dialect: Dialect) -> String {
    let dominators = dominators(nodes);
    let mut writer = Writer {
        dice,
        nodes,
        dialect,
        text: String::new(),
        values: Vec::new(),
        next_value: 5,
    };
    let mut order: Vec<usize> = (0..nodes.len()).collect();
    order.sort_by_key(|&block| dominators[block].count_ones());
    let mut defined = vec![Vec::new(); nodes.len()];
    let mut texts = vec![String::new(); nodes.len()];
    for block in order {
        let above = (0..nodes.len()).filter(|other| dominators[block] >> other & 1 == 1);
        writer.values = above.flat_map(|other| defined[other].clone()).collect();
        let inherited = writer.values.len();
        writer.block(block);
        defined[block] = writer.values.split_off(inherited);
        texts[block] = std::mem::take(&mut writer.text);
    }
    if dice.percent(30) {
        dice.shuffle(&mut texts[1..]);
    }
    texts.concat()
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Dialect {
    Cpu,
    /// What the GPU can run too.
    Lanes,
}

pub(super) struct Writer<'a> {
    dialect: Dialect,
    pub dice: &'a mut Dice,
    nodes: &'a [Node],
    pub text: String,
    /// The values that may be used here. No address is among them, since addresses vary.
    pub values: Vec<Value>,
    next_value: usize,
}

impl Writer<'_> {
    pub fn name(&mut self) -> String {
        self.next_value += 1;
        format!("v{}", self.next_value - 1)
    }

    pub fn line(&mut self, text: &str) {
        self.text += &format!("    {text}\n");
    }

    /// Writes an instruction whose result only the caller uses.
    pub fn private(&mut self, text: &str) -> String {
        let name = self.name();
        self.line(&format!("{name} = {text}"));
        name
    }

    pub fn define(&mut self, ty: Type, text: &str) -> String {
        let name = self.private(text);
        self.values.push((name.clone(), ty));
        name
    }

    /// A value of type `ty`, most likely a recent one.
    pub fn operand(&mut self, ty: Type) -> String {
        let fitting = self.values.iter().rev().filter(|value| value.1 == ty);
        let fitting: Vec<_> = fitting.take(self.dice.pick(&[2, 4, 100])).collect();
        if !fitting.is_empty() {
            return self.dice.pick(&fitting).0.clone();
        }
        let (opcode, from) = match ty {
            _ if ty.is_float() => ("fcvt_from_sint", I32),
            I32X4 => ("splat", I32),
            _ => ("ireduce", I64),
        };
        let source = self.operand(from);
        self.define(ty, &format!("{opcode}.{ty} {source}"))
    }

    fn block(&mut self, block: usize) {
        let node = &self.nodes[block];
        let budget = if block == 0 {
            match self.dialect {
                Dialect::Cpu => self.entry(),
                Dialect::Lanes => self.lanes_entry(),
            }
        } else {
            self.header(block)
        };
        for _ in 0..self.dice.below(7) {
            match self.dialect {
                Dialect::Cpu => self.instruction(),
                Dialect::Lanes => self.lanes_instruction(),
            }
        }

        let leads_back = |successor: &usize| *successor <= block;
        let mut edge = Edge {
            budget,
            extra: None,
        };
        let mut has_budget = None;
        if node.successors.iter().any(leads_back) {
            let one = self.private("iconst.i32 1");
            edge.budget = self.private(&format!("isub.i32 {}, {one}", edge.budget));
            let test = self.private(&format!("icmp.i32 sgt {}, {one}", edge.budget));
            if node.ending == Ending::TryCall || node.successors.last().is_some_and(leads_back) {
                self.line(&format!("trapz.i8 {test}, user3"));
            } else {
                has_budget = Some(test);
            }
        }
        let ending = self.ending(node, edge, has_budget);
        self.line(&ending);
    }

    fn entry(&mut self) -> String {
        self.text += "block0(v0: i32, v1: i64, v2: i64, v3: i32):\n";
        self.values = vec![("v2".to_owned(), I64), ("v3".to_owned(), I32)];
        let filler = self.operand(I32X4);
        for slot in ["ss0", "ss1"] {
            let address = self.private(&format!("stack_addr.i64 {slot}"));
            self.line(&format!("store.i32x4 notrap {filler}, {address}"));
            self.line(&format!("store.i32x4 notrap {filler}, {address}+16"));
        }
        "v0".to_owned()
    }

    fn header(&mut self, block: usize) -> String {
        let budget = self.name();
        self.text += &format!("block{block}({budget}: i32");
        self.values.push((budget.clone(), I32));
        for &ty in &self.nodes[block].parameters {
            let name = self.name();
            self.text += &format!(", {name}: {ty}");
            self.values.push((name, ty));
        }
        self.text += if self.dice.percent(8) {
            ") cold:\n"
        } else {
            "):\n"
        };
        budget
    }

    fn ending(&mut self, node: &Node, mut edge: Edge, has_budget: Option<String>) -> String {
        let mut targets = Vec::new();
        for (index, &successor) in node.successors.iter().enumerate() {
            if node.ending == Ending::TryCall {
                edge.extra = Some(if index == 0 {
                    "ret0"
                } else {
                    self.dice.pick(&["exn0", "exn1"])
                });
            }
            targets.push(self.target(successor, &edge));
        }
        match node.ending {
            Ending::Return => format!("return {}", self.digest()),
            Ending::Trap => "trap user1".to_owned(),
            Ending::Jump => format!("jump {}", targets[0]),
            Ending::Branch => {
                let mut condition = self.condition();
                if let Some(test) = has_budget {
                    condition = self.private(&format!("band.i8 {condition}, {test}"));
                }
                format!("brif.i8 {condition}, {}, {}", targets[0], targets[1])
            }
            Ending::Table => {
                let (value, size) = (self.operand(I32), targets.len());
                let size = self.private(&format!("iconst.i32 {size}"));
                let mut index = self.private(&format!("urem.i32 {value}, {size}"));
                if let Some(test) = has_budget {
                    index = self.private(&format!("select.i32 {test}, {index}, {size}"));
                }
                let default = targets.pop().expect("a table has edges");
                format!("br_table {index}, {default}, [{}]", targets.join(", "))
            }
            Ending::TryCall => {
                let default = targets.pop().expect("a call has edges");
                let tagged = targets.iter().enumerate().skip(1);
                let tagged: String = tagged
                    .map(|(tag, to)| format!("tag{tag}: {to}, "))
                    .collect();
                let (argument, normal) = (self.operand(I64), &targets[0]);
                format!("try_call fn2({argument}), sig0, {normal}, [{tagged}default: {default}]")
            }
        }
    }

    fn target(&mut self, block: usize, edge: &Edge) -> String {
        let mut text = format!("block{block}({}", edge.budget);
        let mut previous: Option<Value> = None;
        for &ty in &self.nodes[block].parameters {
            let argument = match (edge.extra, previous) {
                (Some(extra), _) if ty == I64 && self.dice.percent(60) => extra.to_owned(),
                (_, Some((same, its_type))) if its_type == ty && self.dice.percent(70) => same,
                _ => self.operand(ty),
            };
            text += &format!(", {argument}");
            previous = Some((argument, ty));
        }
        text + ")"
    }

    pub fn condition(&mut self) -> String {
        let (ty, cc) = (self.dice.pick(&INTEGERS), self.dice.pick(IntCC::all()));
        let (a, b) = (self.operand(ty), self.operand(ty));
        self.define(I8, &format!("icmp.{ty} {cc} {a}, {b}"))
    }

    /// An `i64` that depends on several values, and on no NaN's payload.
    pub fn digest(&mut self) -> String {
        let mut sum = self.operand(I64);
        for _ in 0..=self.dice.below(4) {
            let (name, ty) = self.dice.pick(&self.values);
            let term = self.widen(&name, ty);
            let doubled = self.private(&format!("iadd.i64 {sum}, {sum}"));
            sum = self.private(&format!("iadd.i64 {doubled}, {term}"));
        }
        sum
    }

    pub fn widen(&mut self, name: &str, ty: Type) -> String {
        match ty {
            I64 => name.to_owned(),
            _ if ty.is_float() && self.dialect == Dialect::Lanes => self.exact_bits(name, ty),
            F64 => self.define(I64, &format!("fcvt_to_sint_sat.i64 {name}")),
            I32X4 => {
                let lane = self.dice.below(4);
                let lane = self.define(I32, &format!("extractlane.i32x4 {name}, {lane}"));
                self.widen(&lane, I32)
            }
            _ => {
                let opcode = self.dice.pick(&["uextend", "sextend"]);
                self.define(I64, &format!("{opcode}.i64 {name}"))
            }
        }
    }

    /// The address of at least 16 bytes, in a slot or in the memory.
    pub fn address(&mut self) -> String {
        let offset = self.dice.pick(&[0, 0, 1, 4, 8, SLOT_BYTES - 16]);
        let slot = self.dice.below(2);
        let in_slot = format!("stack_addr.i64 ss{slot}+{offset}");
        match self.dice.below(10) {
            0..=3 => self.private(&in_slot),
            4 => {
                let (condition, in_slot) = (self.condition(), self.private(&in_slot));
                self.private(&format!("select.i64 {condition}, {in_slot}, v1"))
            }
            5..=7 => "v1".to_owned(),
            _ => {
                let index = self.operand(I8);
                let index = self.private(&format!("uextend.i64 {index}"));
                self.private(&format!("iadd.i64 v1, {index}"))
            }
        }
    }

    fn instruction(&mut self) {
        let ty = self.dice.pick(&TYPES);
        let (a, b) = (self.operand(ty), self.operand(ty));
        let text = match self.dice.below(40) {
            0..=3 if ty.is_int() => format!("iconst.{ty} {}", signed(ty, self.dice.scalar(ty))),
            4..=8 if ty != F64 => format!("load.{ty} notrap {}", self.address()),
            9..=14 if ty != F64 => {
                let address = self.address();
                return self.line(&format!("store.{ty} notrap {a}, {address}"));
            }
            15 | 16 => {
                let shown = self.digest();
                return self.line(&format!("call fn0({shown})"));
            }
            17 => {
                let address = self.address();
                return drop(self.define(I64, &format!("call fn1({address})")));
            }
            18 if self.dice.percent(30) => {
                let condition = self.condition();
                return self.line(&format!("trapnz.i8 {condition}, user4"));
            }
            19 if ty.is_int() => {
                format!(
                    "{}.{ty} {a}, {b}",
                    self.dice.pick(&["udiv", "sdiv", "urem", "srem"])
                )
            }
            20 | 21 => format!("select.{ty} {}, {a}, {b}", self.condition()),
            22..=24 => return drop(self.widen(&a, ty)),
            _ if ty == F64 => format!(
                "{}.f64 {a}, {b}",
                self.dice.pick(&["fadd", "fsub", "fmul", "fdiv"])
            ),
            25..=27 => format!(
                "{}.{ty} {a}, {}",
                self.dice.pick(&["ishl", "ushr", "sshr"]),
                self.operand(I8)
            ),
            28 if ty == I32X4 => format!(
                "insertlane.{ty} {a}, {}, {}",
                self.operand(I32),
                self.dice.below(4)
            ),
            _ => {
                let opcodes = [
                    "iadd", "iadd", "isub", "imul", "bxor", "bor", "smin", "umax",
                ];
                format!("{}.{ty} {a}, {b}", self.dice.pick(&opcodes))
            }
        };
        self.define(ty, &text);
    }
}

/// What a branch can pass besides ordinary values.
struct Edge {
    budget: String,
    /// A call's result, or an exception's payload.
    extra: Option<&'static str>,
}
