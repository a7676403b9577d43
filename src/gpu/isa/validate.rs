//! The rules that a kernel keeps, whoever wrote it. The simulator relies on them.

use super::{Class, FLAG_REGISTERS, Inst, Kernel, OPERAND_BYTES, Op, Operand, REGISTER_BYTES, Ty};

macro_rules! require {
    ($condition:expr, $($message:tt)*) => {
        if !$condition {
            return Err(format!($($message)*));
        }
    };
}

/// The position of an instruction that breaks a rule, and the rule.
pub(super) fn validate(kernel: &Kernel) -> Result<(), (usize, String)> {
    for (index, inst) in kernel.code.iter().enumerate() {
        check(kernel, inst).map_err(|message| (index, message))?;
    }
    kernel.partners().map(drop)
}

impl Kernel {
    pub(crate) fn validated(self) -> Result<Self, String> {
        match validate(&self) {
            Ok(()) => Ok(self),
            Err((index, message)) => Err(format!("`{}`: {message}", self.code[index])),
        }
    }

    /// For each `if`, `else` and `do`, the position of the `else`, `endif` or `loop` that ends it.
    pub(crate) fn partners(&self) -> Result<Vec<usize>, (usize, String)> {
        let (mut partners, mut open, mut loops) = (vec![0; self.code.len()], Vec::new(), 0usize);
        for (index, inst) in self.code.iter().enumerate() {
            match (inst.op, open.last().copied()) {
                (Op::Else, Some((start, Op::If)))
                | (Op::EndIf, Some((start, Op::If | Op::Else)))
                | (Op::Loop, Some((start, Op::Do))) => {
                    partners[start] = index;
                    loops -= usize::from(inst.op == Op::Loop);
                    open.pop();
                }
                (Op::Else | Op::EndIf | Op::Loop, _) => {
                    return Err((index, format!("this `{}` ends nothing", inst.op)));
                }
                (Op::Break | Op::Continue, _) if loops == 0 => {
                    return Err((index, format!("this `{}` is in no loop", inst.op)));
                }
                _ => {}
            }
            if matches!(inst.op, Op::If | Op::Else | Op::Do) {
                loops += usize::from(inst.op == Op::Do);
                open.push((index, inst.op));
            }
        }
        match open.pop() {
            Some((start, op)) => Err((start, format!("this `{op}` is never ended"))),
            None => Ok(partners),
        }
    }
}

fn check(kernel: &Kernel, inst: &Inst) -> Result<(), String> {
    let (op, shape) = (inst.op, inst.op.shape());
    let operands = shape.sources + usize::from(shape.has_dst);
    require!(
        inst.srcs.len() == shape.sources && inst.dst.is_some() == shape.has_dst,
        "`{op}` takes {operands} operands"
    );
    let (count, first) = (inst.channels.count.into(), inst.channels.first.into());
    require!(
        u32::is_power_of_two(count)
            && u32::is_multiple_of(first, count)
            && first + count <= kernel.width.lanes(),
        "the channels must be an aligned power of two within the width"
    );
    for operand in inst.operands() {
        check_operand(kernel, operand, count)?;
    }
    if let Some(dst) = inst.dst {
        require!(!matches!(dst, Operand::Imm(..)), "a constant is written");
        require!(
            count == 1 || !dst.is_scalar(),
            "all channels write one element"
        );
    }
    match inst.predicate.map(|predicate| predicate.source) {
        None => require!(!matches!(op, Op::If | Op::Sel), "`{op}` needs a predicate"),
        Some(source) => {
            require!(
                !matches!(op, Op::Else | Op::EndIf | Op::Do | Op::Loop | Op::Barrier),
                "`{op}` takes no predicate"
            );
            require!(
                matches!(source, Operand::Flag(_)) || source.is_scalar() && !source.ty().is_float(),
                "a predicate is a flag or a scalar integer"
            );
        }
    }
    check_types(kernel, inst)
}

fn check_operand(kernel: &Kernel, operand: Operand, count: u32) -> Result<(), String> {
    if let Operand::Flag(number) = operand {
        require!(number < FLAG_REGISTERS, "there is no `f{number}`");
    }
    let Some(region) = operand.region() else {
        return Ok(());
    };
    let (offset, span) = (u32::from(region.offset), region.span(count));
    require!(
        offset < REGISTER_BYTES && offset.is_multiple_of(region.ty.bytes()),
        "a region must start inside its register, aligned to its type"
    );
    require!(
        offset + span <= OPERAND_BYTES,
        "a region may reach into only two registers"
    );
    let end = region
        .register
        .saturating_add((offset + span).div_ceil(REGISTER_BYTES));
    require!(
        end <= kernel.registers,
        "a region runs past the last register"
    );
    require!(
        !matches!(operand, Operand::Indirect(..)) || !region.ty.is_float(),
        "an address must be an integer"
    );
    Ok(())
}

fn check_types(kernel: &Kernel, inst: &Inst) -> Result<(), String> {
    let op = inst.op;
    let dst = inst.dst.filter(|_| !matches!(op, Op::Cmp(_)));
    let types: Vec<Ty> = dst.iter().chain(&inst.srcs).map(|o| o.ty()).collect();
    let integers = types.iter().all(|ty| !ty.is_float());
    let floats = types.iter().all(|&ty| ty.is_float() && ty == types[0]);
    // What a memory or numbered instruction moves.
    let data = || inst.dst.iter().chain(&inst.srcs[1..]).map(|o| o.ty());
    match op.shape().class {
        Class::Any => require!(
            op == Op::Mov || types[0].bytes() == types[1].bytes(),
            "`{op}` takes operands of one size"
        ),
        Class::Integer => require!(integers, "`{op}` takes integers"),
        Class::Float => require!(floats, "`{op}` takes floats of one type"),
        Class::Number => {
            require!(
                integers || floats,
                "`{op}` takes integers, or floats of one type"
            );
            require!(
                dst.is_some() || inst.dst.is_some_and(|dst| !dst.ty().is_float()),
                "`{op}` gives an integer"
            );
        }
        Class::Control => require!(!inst.channels.no_mask, "`{op}` cannot ignore the mask"),
        Class::Memory => {
            require!(inst.srcs[0].ty() == Ty::Uq, "an address is a `uq`");
            require!(
                data().count() == 1 || integers && data().all(|ty| ty.bytes() == types[0].bytes()),
                "`{op}` takes integers of one size"
            );
        }
        Class::Numbered => match (inst.srcs[0], data().next()) {
            (Operand::Imm(number, Ty::Ud), Some(ty)) => check_number(kernel, inst, number, ty)?,
            _ => return Err(format!("the first source of `{op}` is a constant `ud`")),
        },
    }
    Ok(())
}

fn check_number(kernel: &Kernel, inst: &Inst, number: u64, ty: Ty) -> Result<(), String> {
    let (op, no_mask) = (inst.op, inst.channels.no_mask);
    let param = kernel.params.get(number as usize).filter(|_| op == Op::Arg);
    require!(
        !no_mask || param.is_some_and(|param| param.uniform),
        "`{op}` cannot ignore the mask, unless it reads a uniform parameter"
    );
    let fits = match op {
        Op::Arg => param.is_some_and(|param| param.ty.bytes() == ty.bytes()),
        Op::Result => {
            (kernel.results.get(number as usize)).is_some_and(|r| r.bytes() == ty.bytes())
        }
        Op::Slot => ty == Ty::Uq,
        _ => number + u64::from(ty.bytes()) <= kernel.spill_bytes.into(),
    };
    require!(fits, "the header has no `{ty}` at {number} for `{op}`");
    Ok(())
}
