//! CLIF functions with any control flow: irreducible loops, tables, exception edges, dead blocks.
//!
//! The graph is drawn first, so that a block can use the values of all that dominate it. Each
//! block's first parameter is a budget, which falls on every edge that does not lead forwards.

pub(super) mod lanes;

use crate::fuzz::case::{Argument, Input};
use crate::fuzz::dice::{Dice, signed};
use crate::fuzz::image::Image;
use crate::fuzz::settings::Settings;
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{F64, I8, I16, I32, I32X4, I64};

const TYPES: [Type; 9] = [I8, I16, I32, I32, I64, I64, I64, F64, I32X4];
const INTEGERS: [Type; 4] = [I8, I16, I32, I64];
const SLOT_BYTES: i64 = 32;

const PROLOGUE: &str = "function %run(i32, i64, i64, i32) -> i64 system_v {
    ss0 = explicit_slot 32, align = 16
    ss1 = explicit_slot 32, align = 16
    sig0 = (i64) -> i64 tail
    fn0 = %observe(i64) system_v
    fn1 = colocated %bump(i64) -> i64 tail
    fn2 = colocated %may_throw(i64) -> i64 tail
";

/// Changes the eight bytes to which it is pointed, and returns what they were.
const BUMP: &str = "
function %bump(i64) -> i64 tail {
block0(v0: i64):
    v1 = load.i64 notrap v0
    v2 = iconst.i64 77
    v3 = iadd v1, v2
    store notrap v3, v0
    return v1
}
";

/// Throws, with the two low bits of its argument as the tag, unless they are zero.
const MAY_THROW: &str = "
function %may_throw(i64) -> i64 tail {
    fn0 = %__cranelift_throw(i64, i64, i64, i32, i64, i64) system_v
block0(v0: i64):
    v1 = iconst.i64 3
    v2 = band v0, v1
    brif v2, block1, block2
block1:
    v3 = iconst.i64 0
    v4 = get_frame_pointer.i64
    v5 = ireduce.i32 v2
    call fn0(v3, v4, v3, v5, v0, v2)
    trap user2
block2:
    return v0
}
";

#[derive(Clone, Copy, PartialEq, Eq)]
enum Ending {
    Return,
    Trap,
    Jump,
    Branch,
    Table,
    TryCall,
}

struct Node {
    /// After the budget.
    parameters: Vec<Type>,
    ending: Ending,
    /// The last is taken when the budget is spent, if it leads forwards.
    successors: Vec<usize>,
}

/// A value's name and type.
type Value = (String, Type);

/// How a graph is drawn.
struct Style {
    /// At most 32.
    blocks: usize,
    /// The percentage of the edges that lead no further than the next block.
    near: usize,
    /// The most blocks by which the others lead ahead.
    reach: usize,
    /// The percentage of graphs that end in blocks with no way out.
    endless: u32,
    has_exceptions: bool,
}

pub fn generate(dice: &mut Dice, _: &Settings) -> (String, Vec<Input>) {
    let style = Style {
        blocks: 4 + dice.below(9),
        near: 75,
        reach: usize::MAX,
        endless: 45,
        has_exceptions: true,
    };
    write_case(dice, &style)
}

/// Larger graphs with many short jumps ahead, so that most loops have several entries or exits.
pub fn tangle(dice: &mut Dice, _: &Settings) -> (String, Vec<Input>) {
    let style = Style {
        blocks: 6 + dice.below(20),
        near: 50,
        reach: dice.pick(&[3, 4, 8]),
        endless: 10,
        has_exceptions: dice.percent(40),
    };
    write_case(dice, &style)
}

fn write_case(dice: &mut Dice, style: &Style) -> (String, Vec<Input>) {
    let nodes = draw_graph(dice, style);
    let mut program = format!("{PROLOGUE}{}}}\n", write_blocks(dice, &nodes, Dialect::Cpu));
    for (name, callee) in [("fn1(", BUMP), ("fn2(", MAY_THROW)] {
        if program.contains(name) {
            program += callee;
        }
    }
    let input = |_| Input {
        function: 0,
        arguments: vec![
            Argument::Bits(dice.between(1, 30) as u64),
            Argument::Address(dice.between(0, 60_000)),
            Argument::Bits(dice.scalar(I64)),
            Argument::Bits(dice.scalar(I32)),
        ],
        image: Image::choose(dice, I8),
        fuel: None,
    };
    (program, (0..12).map(input).collect())
}

fn write_blocks(dice: &mut Dice, nodes: &[Node], dialect: Dialect) -> String {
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

fn draw_graph(dice: &mut Dice, style: &Style) -> Vec<Node> {
    use Ending::*;
    let count = style.blocks;
    // From this block on, only the end of the budget leaves the function.
    let endless = if dice.percent(style.endless) {
        3 + dice.below(count - 3)
    } else {
        count
    };
    let node = |block: usize| {
        let endings = [
            (1, Return),
            (1, Trap),
            (8, Jump),
            (22, Branch),
            (4, Table),
            (if style.has_exceptions { 4 } else { 0 }, TryCall),
        ];
        let ending = match block {
            0 => dice.pick(&[Jump, Branch]),
            _ if block == endless - 1 => Return,
            _ if block == endless - 2 && endless < count => Branch,
            _ if block >= endless => dice.weighted(&endings[2..]),
            _ => dice.weighted(&endings),
        };
        let edges = match ending {
            Return | Trap => 0,
            Jump => 1,
            Branch => 2,
            Table | TryCall => 2 + dice.below(4),
        };
        let first = if block >= endless { endless } else { 1 };
        let back = |dice: &mut Dice| first + dice.below(block + 1 - first);
        let target = |edge: usize| match dice.below(100) {
            _ if block == endless - 2 && endless < count => endless - edge.min(1),
            _ if block == count - 1 => back(dice),
            0..=39 if block > 0 && edge + 1 < edges => back(dice),
            0..=7 if block > 0 => back(dice),
            roll if roll < style.near => block + 1,
            _ => block + 1 + dice.below(style.reach.min(count - block - 1)),
        };
        Node {
            successors: (0..edges).map(target).collect(),
            parameters: (0..dice.below(5)).map(|_| dice.pick(&TYPES)).collect(),
            ending,
        }
    };
    (0..count).map(node).collect()
}

/// For each block, a bit for each that dominates it. Only the entry dominates a dead block.
fn dominators(nodes: &[Node]) -> Vec<u32> {
    let mut sets = vec![u32::MAX; nodes.len()];
    sets[0] = 1;
    for _ in nodes {
        for (block, node) in nodes.iter().enumerate() {
            for &successor in &node.successors {
                sets[successor] &= sets[block] | 1 << successor;
            }
        }
    }
    let sets = sets.into_iter().enumerate();
    sets.map(|(block, set)| if set == u32::MAX { 1 | 1 << block } else { set })
        .collect()
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Dialect {
    Cpu,
    /// What the GPU can run too.
    Lanes,
}

struct Writer<'a> {
    dialect: Dialect,
    dice: &'a mut Dice,
    nodes: &'a [Node],
    text: String,
    /// The values that may be used here. No address is among them, since addresses vary.
    values: Vec<Value>,
    next_value: usize,
}

impl Writer<'_> {
    fn name(&mut self) -> String {
        self.next_value += 1;
        format!("v{}", self.next_value - 1)
    }

    fn line(&mut self, text: &str) {
        self.text += &format!("    {text}\n");
    }

    /// Writes an instruction whose result only the caller uses.
    fn private(&mut self, text: &str) -> String {
        let name = self.name();
        self.line(&format!("{name} = {text}"));
        name
    }

    fn define(&mut self, ty: Type, text: &str) -> String {
        let name = self.private(text);
        self.values.push((name.clone(), ty));
        name
    }

    /// A value of type `ty`, most likely a recent one.
    fn operand(&mut self, ty: Type) -> String {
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

    fn condition(&mut self) -> String {
        let (ty, cc) = (self.dice.pick(&INTEGERS), self.dice.pick(IntCC::all()));
        let (a, b) = (self.operand(ty), self.operand(ty));
        self.define(I8, &format!("icmp.{ty} {cc} {a}, {b}"))
    }

    /// An `i64` that depends on several values, and on no NaN's payload.
    fn digest(&mut self) -> String {
        let mut sum = self.operand(I64);
        for _ in 0..=self.dice.below(4) {
            let (name, ty) = self.dice.pick(&self.values);
            let term = self.widen(&name, ty);
            let doubled = self.private(&format!("iadd.i64 {sum}, {sum}"));
            sum = self.private(&format!("iadd.i64 {doubled}, {term}"));
        }
        sum
    }

    fn widen(&mut self, name: &str, ty: Type) -> String {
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
    fn address(&mut self) -> String {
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
