//! Writes the text form.

use super::names::VALUE_TYPES;
use super::{Class, Inst, Kernel, Op, Operand, Region, Ty};
use std::fmt;

/// The number on the first line. It rises when an older reader could misread the text.
pub(super) const VERSION: u32 = 1;

pub(super) const TYPE_NAMES: [(Ty, &str); 10] = [
    (Ty::Ub, "ub"),
    (Ty::B, "b"),
    (Ty::Uw, "uw"),
    (Ty::W, "w"),
    (Ty::Ud, "ud"),
    (Ty::D, "d"),
    (Ty::Uq, "uq"),
    (Ty::Q, "q"),
    (Ty::F, "f"),
    (Ty::Df, "df"),
];

impl fmt::Display for Kernel {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "simd-gpu {VERSION}\n.kernel {}", self.name)?;
        writeln!(f, ".width {}", self.width.lanes())?;
        writeln!(f, ".registers {}", self.registers)?;
        let optional = [
            ("peak", self.peak_registers),
            ("slots", self.slot_bytes),
            ("spills", self.spill_bytes),
        ];
        for (name, number) in optional.iter().filter(|line| line.1 > 0) {
            writeln!(f, ".{name} {number}")?;
        }
        let name = |ty| VALUE_TYPES.of(ty).ok_or(fmt::Error);
        for param in &self.params {
            let mark = if param.uniform { " uniform" } else { "" };
            writeln!(f, ".param {}{mark}", name(param.ty)?)?;
        }
        for &ty in &self.results {
            writeln!(f, ".result {}", name(ty)?)?;
        }
        let mut depth = 1;
        for inst in &self.code {
            depth -= usize::from(matches!(inst.op, Op::Else | Op::EndIf | Op::Loop));
            // Without a limit, the text of a deep nest would grow with the square of its depth.
            writeln!(f, "{:1$}{inst}", "", 4 * depth.min(16))?;
            depth += usize::from(matches!(inst.op, Op::If | Op::Else | Op::Do));
        }
        writeln!(f, ".end")
    }
}

impl fmt::Display for Ty {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(TYPE_NAMES[*self as usize].1)
    }
}

impl fmt::Display for Inst {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_inst(f, self, 'r')
    }
}

/// An instruction whose regions lie in variables.
pub(crate) struct Virtual<'a>(pub &'a Inst);

impl fmt::Display for Virtual<'_> {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write_inst(f, self.0, 'v')
    }
}

fn write_inst(f: &mut fmt::Formatter, inst: &Inst, file: char) -> fmt::Result {
    if let Some(predicate) = inst.predicate {
        f.write_str(if predicate.negated { "(!" } else { "(" })?;
        write_operand(f, predicate.source, file)?;
        f.write_str(") ")?;
    }
    write!(f, "{}", inst.op)?;
    if inst.op.shape().class != Class::Control {
        match (inst.channels.count, inst.channels.first) {
            (count, 0) => write!(f, " ({count})")?,
            (count, first) => write!(f, " ({count}|M{first})")?,
        }
    }
    for (index, &operand) in inst.dst.iter().chain(&inst.srcs).enumerate() {
        f.write_str(if index == 0 { " " } else { ", " })?;
        write_operand(f, operand, file)?;
    }
    if inst.channels.no_mask {
        f.write_str(" {nomask}")?;
    }
    if !inst.srcloc.is_default() {
        write!(f, " @{:04x}", inst.srcloc.bits())?;
    }
    Ok(())
}

fn write_operand(f: &mut fmt::Formatter, operand: Operand, file: char) -> fmt::Result {
    let text = |r: Region| format!("{file}{}.{}<{}>:{}", r.register, r.offset, r.stride, r.ty);
    match operand {
        Operand::Region(region) => f.write_str(&text(region)),
        Operand::Indirect(region, ty) => write!(f, "r[{}]:{ty}", text(region)),
        Operand::Flag(number) => write!(f, "f{number}"),
        Operand::Imm(bits, ty) if ty.is_float() || ty.extend(bits).abs() > 0xffff => {
            write!(f, "{bits:#x}:{ty}")
        }
        Operand::Imm(bits, ty) => write!(f, "{}:{ty}", ty.extend(bits)),
    }
}
