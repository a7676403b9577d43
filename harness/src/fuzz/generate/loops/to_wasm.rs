//! Writes a kernel as a Wasm module, in folded text.

use super::inputs::Space;
use super::kernel::{Access, Expr, Kernel, Sign, Stmt, Var};
use crate::fuzz::dice::{Dice, signed};
use crate::fuzz::settings::Settings;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, Type, types};

/// The memories of a module.
pub struct Memories {
    index_type: Type,
    limits: &'static str,
    count: usize,
    imported: bool,
    /// Whether the second import names the same memory as the first.
    aliased: bool,
}

impl Memories {
    pub fn choose(dice: &mut Dice, index_type: Type, space: Space, settings: &Settings) -> Self {
        let count = if space == Space::Small && dice.percent(10) {
            2
        } else {
            1
        };
        let is_shared = settings.threads && dice.percent(30);
        Self {
            index_type,
            limits: match space {
                Space::Ring => "65536",
                Space::Small if is_shared => "1 1 shared",
                Space::Small => dice.pick(&["1", "1", "1 1", "1 4"]),
            },
            count,
            imported: dice.percent(30 * count as u32),
            // Wasmtime panics on a fault in a shared memory that is imported twice.
            aliased: dice.percent(60) && !is_shared,
        }
    }

    fn declarations(&self) -> String {
        let declare = |index: usize| {
            let name = if self.aliased { 0 } else { index };
            let link = match self.imported {
                true => format!("(import \"host\" \"memory{name}\")"),
                false => format!("(export \"memory{index}\")"),
            };
            format!("  (memory {link} {} {})\n", self.index_type, self.limits)
        };
        (0..self.count).map(declare).collect()
    }
}

pub fn write(kernel: &Kernel, memories: &Memories, settings: &Settings, dice: &mut Dice) -> String {
    let mut writer = Writer::new(memories, dice.percent(60));
    writer.block(&kernel.body, 2);

    let mut text = String::from("(module\n");
    if writer.calls {
        text += "  (import \"host\" \"observe\" (func $observe (param i64)))\n";
    }
    text += &memories.declarations();
    let signature = signature(kernel);
    text += "  (func (export \"run\")";
    if settings.inlining {
        let vars = kernel.parameters.iter().map(|(var, _)| var);
        let args = vars.map(|var| format!(" (local.get $v{})", var.index));
        let args: String = args.collect();
        text += &format!("{signature} (call $kernel{args}))\n  (func $kernel");
    }
    text + &format!("{signature}\n   {}{}))\n", locals(kernel), writer.text)
}

/// The function `$kernel` alone, as LLVM would write it, for a module with one 32-bit memory. It
/// starts with the instructions of `prologue`.
pub fn function(kernel: &Kernel, prologue: &str) -> String {
    let memories = Memories {
        index_type: types::I32,
        limits: "",
        count: 1,
        imported: false,
        aliased: false,
    };
    let mut writer = Writer::new(&memories, true);
    writer.block(&kernel.body, 2);
    let (signature, locals, body) = (signature(kernel), locals(kernel), writer.text);
    format!("(func $kernel{signature}\n   {locals}{prologue}{body})")
}

fn signature(kernel: &Kernel) -> String {
    let vars = kernel.parameters.iter().map(|(var, _)| var);
    let params = vars.map(|var| format!(" (param $v{} {})", var.index, var.ty));
    params.collect::<String>() + " (result i64)"
}

fn locals(kernel: &Kernel) -> String {
    let vars = kernel.variables.iter().enumerate();
    vars.filter(|&(index, &ty)| kernel.parameters.iter().all(|p| p.0 != Var { index, ty }))
        .map(|(index, &ty)| format!(" (local $v{index} {})", value_type(ty)))
        .collect()
}

struct Writer<'a> {
    text: String,
    memories: &'a Memories,
    /// How many loops and blocks enclose the statement.
    loops: usize,
    calls: bool,
    /// Whether to branch out of blocks instead, as LLVM does.
    avoids_if: bool,
}

impl<'a> Writer<'a> {
    fn new(memories: &'a Memories, avoids_if: bool) -> Self {
        Self {
            text: String::new(),
            memories,
            loops: 0,
            calls: false,
            avoids_if,
        }
    }

    fn line(&mut self, indent: usize, text: &str) {
        self.text += &format!("\n{:1$}{text}", "", 2 * indent);
    }

    fn block(&mut self, body: &[Stmt], indent: usize) {
        for stmt in body {
            self.statement(stmt, indent);
        }
    }

    fn statement(&mut self, stmt: &Stmt, indent: usize) {
        let head = match stmt {
            Stmt::Set(var, value) => format!("(local.set $v{} {}", var.index, self.value(value)),
            Stmt::Store(access, value) => {
                let (ty, place) = (value.ty(), self.place(access));
                format!(
                    "({}.store{} {place} {}",
                    value_type(ty),
                    width(ty, access),
                    self.value(value)
                )
            }
            Stmt::If(condition, then, otherwise) if self.avoids_if => {
                return self.branches(condition, then, otherwise, indent);
            }
            Stmt::If(condition, ..) => format!("(if {}", self.value(condition)),
            Stmt::Loop(..) => format!("(block $done{0} (loop $again{0}", self.loops),
            Stmt::Block(_) => format!("(block $done{}", self.loops),
            Stmt::BreakIf(condition, loops) => {
                format!(
                    "(br_if $done{} {}",
                    self.loops - loops,
                    self.value(condition)
                )
            }
            Stmt::Call(value) => format!("(call $observe {}", self.value(value)),
            Stmt::Grow => format!("(drop (memory.grow ({}.const 1))", self.memories.index_type),
            Stmt::Fill(to, byte, length) => format!(
                "(memory.fill {} {} {} {}",
                self.memory(to),
                self.start(to),
                self.value(byte),
                self.value(length)
            ),
            Stmt::Copy(to, from, length) => format!(
                "(memory.copy {} {} {} {} {}",
                self.memory(to),
                self.memory(from),
                self.start(to),
                self.start(from),
                self.value(length)
            ),
            Stmt::Trap => "(unreachable".to_owned(),
            Stmt::Return(value) => format!("(return {}", self.value(value)),
        };
        self.line(indent, &head);
        match stmt {
            Stmt::If(_, then, otherwise) => {
                for (keyword, arm) in [("(then", then), ("(else", otherwise)] {
                    if !arm.is_empty() {
                        self.line(indent + 1, keyword);
                        self.block(arm, indent + 2);
                        self.text += ")";
                    }
                }
            }
            Stmt::Loop(body, again) => {
                self.loops += 1;
                self.block(body, indent + 1);
                self.loops -= 1;
                let branch = match again {
                    Some(again) => format!("(br_if $again{} {}))", self.loops, self.value(again)),
                    None => format!("(br $again{}))", self.loops),
                };
                self.line(indent + 1, &branch);
            }
            Stmt::Block(body) => {
                self.loops += 1;
                self.block(body, indent + 1);
                self.loops -= 1;
            }
            Stmt::Call(_) => self.calls = true,
            _ => {}
        }
        self.text += ")";
    }

    fn branches(&mut self, condition: &Expr, then: &[Stmt], otherwise: &[Stmt], indent: usize) {
        let condition = self.value(condition);
        self.line(indent, "(block");
        if otherwise.is_empty() {
            self.line(indent + 1, &format!("(br_if 0 (i32.eqz {condition}))"));
        } else {
            self.line(indent + 1, &format!("(block (br_if 0 {condition})"));
            self.block(otherwise, indent + 2);
            self.line(indent + 2, "(br 1))");
        }
        self.block(then, indent + 1);
        self.text += ")";
    }

    fn memory(&self, access: &Access) -> usize {
        access.pointer.index % self.memories.count
    }

    /// The address, for an instruction that has no offset.
    fn start(&self, access: &Access) -> String {
        self.value(&access.address.clone().plus(access.offset))
    }

    fn place(&self, access: &Access) -> String {
        let mut text = String::new();
        if self.memories.count > 1 {
            text += &format!("{} ", self.memory(access));
        }
        if access.offset != 0 {
            text += &format!("offset={} ", access.offset);
        }
        text + &self.value(&access.address)
    }

    fn apply(&self, ty: Type, name: &str, operands: &[Expr]) -> String {
        let operands: Vec<_> = operands.iter().map(|operand| self.value(operand)).collect();
        format!("({ty}.{name} {})", operands.join(" "))
    }

    fn value(&self, value: &Expr) -> String {
        match value {
            Expr::Const(ty, bits) => format!("({ty}.const {})", literal(*ty, *bits)),
            Expr::Get(var) => format!("(local.get $v{})", var.index),
            Expr::Reload(_, load) => self.value(load),
            Expr::Load(ty, sign, access) => {
                let suffix = match sign {
                    _ if *ty == access.ty => "",
                    Sign::Signed => "_s",
                    Sign::Unsigned => "_u",
                };
                format!(
                    "({}.load{}{suffix} {})",
                    value_type(*ty),
                    width(*ty, access),
                    self.place(access)
                )
            }
            Expr::Unary(opcode, ty, arg) => match (opcode, &**arg) {
                (Opcode::Sextend, Expr::Unary(Opcode::Ireduce, narrow, wide))
                    if wide.ty() == *ty =>
                {
                    format!("({ty}.extend{}_s {})", narrow.bits(), self.value(wide))
                }
                _ => format!(
                    "({ty}.{} {})",
                    unary_name(*opcode, arg.ty()),
                    self.value(arg)
                ),
            },
            Expr::Binary(opcode, args) => self.apply(value.ty(), &name(*opcode), &**args),
            Expr::Icmp(IntCC::Equal, args) if matches!(args[1], Expr::Const(_, 0)) => {
                self.apply(args[0].ty(), "eqz", &args[..1])
            }
            Expr::Icmp(cc, args) => {
                let name = match cc.to_static_str().split_at(1) {
                    (sign @ ("s" | "u"), order) => format!("{order}_{sign}"),
                    _ => cc.to_string(),
                };
                self.apply(args[0].ty(), &name, &**args)
            }
            Expr::Fcmp(cc, args) => self.apply(args[0].ty(), &cc.to_string(), &**args),
            Expr::Simd(name, _, args) => {
                let args: Vec<_> = args.iter().map(|arg| self.value(arg)).collect();
                format!("({name} {})", args.join(" "))
            }
            Expr::Select(args) => {
                let [condition, then, otherwise] = args.each_ref().map(|arg| self.value(arg));
                format!("(select {then} {otherwise} {condition})")
            }
        }
    }
}

fn value_type(ty: Type) -> String {
    match ty.is_vector() {
        true => "v128".to_owned(),
        false => ty.to_string(),
    }
}

fn width(ty: Type, access: &Access) -> String {
    match ty == access.ty {
        true => String::new(),
        false if ty.is_vector() => format!("{}x{}", access.ty.lane_bits(), ty.lane_count()),
        false => access.ty.bits().to_string(),
    }
}

fn literal(ty: Type, bits: u64) -> String {
    let (value, payload_bits) = match ty {
        types::F32 => (f64::from(f32::from_bits(bits as u32)), 23),
        types::F64 => (f64::from_bits(bits), 52),
        _ => return signed(ty, bits).to_string(),
    };
    if !value.is_nan() {
        return format!("{value:?}");
    }
    let sign = if signed(ty, bits) < 0 { "-" } else { "" };
    format!("{sign}nan:{:#x}", bits & ((1 << payload_bits) - 1))
}

fn unary_name(opcode: Opcode, from: Type) -> String {
    let (stem, suffix) = match opcode {
        Opcode::Ireduce => ("wrap", ""),
        Opcode::Sextend => ("extend", "_s"),
        Opcode::Uextend => ("extend", "_u"),
        Opcode::Bitcast => ("reinterpret", ""),
        Opcode::Fpromote => ("promote", ""),
        Opcode::Fdemote => ("demote", ""),
        Opcode::FcvtFromSint => ("convert", "_s"),
        Opcode::FcvtFromUint => ("convert", "_u"),
        Opcode::FcvtToSint => ("trunc", "_s"),
        Opcode::FcvtToUint => ("trunc", "_u"),
        Opcode::FcvtToSintSat => ("trunc_sat", "_s"),
        Opcode::FcvtToUintSat => ("trunc_sat", "_u"),
        _ => return name(opcode),
    };
    format!("{stem}_{from}{suffix}")
}

/// Most of Wasm's names are Cranelift's, with the first letter dropped or moved to the end.
fn name(opcode: Opcode) -> String {
    use Opcode::*;
    let name = opcode.to_string();
    let (initial, stem) = name.split_at(1);
    match opcode {
        Udiv | Sdiv | Urem | Srem | Ushr | Sshr => format!("{stem}_{initial}"),
        Rotl | Rotr | Clz | Ctz | Popcnt | Sqrt | Ceil | Floor | Trunc | Nearest => name,
        _ => stem.to_owned(),
    }
}
