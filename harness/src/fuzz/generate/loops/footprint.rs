//! Finds the bytes that a kernel reaches through each pointer, by running it without its data.
//!
//! The answer only steers the choice of inputs, so no verdict rests on it.

use super::kernel::{Access, Expr, Kernel, Stmt};
use crate::fuzz::dice::{signed, truncate};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, Type};
use std::ops::{ControlFlow, Range};

/// A kernel that makes more iterations than this has missed its exit.
const MAX_ITERATIONS: u32 = 900;

/// Stands for a pointer that is not yet chosen, far from where comparisons of it would wrap.
pub const ORIGIN: u64 = 1 << 30;

pub struct Footprint {
    /// For each variable, the offsets from it that are accessed.
    pub ranges: Vec<Option<Range<i64>>>,
    pub ends: bool,
}

enum Jump {
    OutOfLoops(usize),
    OutOfKernel,
}

struct DryRun {
    /// What depends on memory is not known.
    variables: Vec<Option<u64>>,
    /// The variables at the start.
    arguments: Vec<u64>,
    ranges: Vec<Option<Range<i64>>>,
    iterations: u32,
}

pub fn measure(kernel: &Kernel, arguments: &[u64]) -> Footprint {
    let mut initial = vec![0; kernel.variables.len()];
    for ((var, _), &bits) in kernel.parameters.iter().zip(arguments) {
        initial[var.index] = bits;
    }
    let mut run = DryRun {
        variables: initial.iter().copied().map(Some).collect(),
        arguments: initial,
        ranges: vec![None; kernel.variables.len()],
        iterations: 0,
    };

    let _ = run.block(&kernel.body);
    Footprint {
        ranges: run.ranges,
        ends: run.iterations <= MAX_ITERATIONS,
    }
}

impl DryRun {
    fn block(&mut self, body: &[Stmt]) -> ControlFlow<Jump> {
        body.iter().try_for_each(|stmt| self.statement(stmt))
    }

    fn statement(&mut self, stmt: &Stmt) -> ControlFlow<Jump> {
        match stmt {
            Stmt::Set(var, value) => self.variables[var.index] = self.value(value),
            Stmt::Store(access, value) => {
                self.value(value);
                self.touch(access);
            }
            Stmt::If(condition, then, otherwise) => match self.value(condition) {
                Some(0) => self.block(otherwise)?,
                Some(_) => self.block(then)?,
                // Either arm may run, and the kernel goes on if it can.
                None => _ = (self.block(then), self.block(otherwise)),
            },
            Stmt::Loop(body, again) => return self.repeat(body, again.as_ref()),
            Stmt::BreakIf(condition, loops) => {
                if self.value(condition).is_some_and(|bits| bits != 0) {
                    return ControlFlow::Break(Jump::OutOfLoops(*loops));
                }
            }
            Stmt::Call(_) | Stmt::Grow => {}
            Stmt::Block(_) | Stmt::Fill(..) | Stmt::Copy(..) => {
                unreachable!("only nests have these")
            }
            Stmt::Trap | Stmt::Return(_) => return ControlFlow::Break(Jump::OutOfKernel),
        }
        ControlFlow::Continue(())
    }

    fn repeat(&mut self, body: &[Stmt], again: Option<&Expr>) -> ControlFlow<Jump> {
        loop {
            self.iterations += 1;
            if self.iterations > MAX_ITERATIONS {
                return ControlFlow::Break(Jump::OutOfKernel);
            }
            match self.block(body).break_value() {
                None if again.is_none_or(|again| self.value(again) != Some(0)) => {}
                None | Some(Jump::OutOfLoops(1)) => return ControlFlow::Continue(()),
                Some(Jump::OutOfLoops(n)) => return ControlFlow::Break(Jump::OutOfLoops(n - 1)),
                Some(jump) => return ControlFlow::Break(jump),
            }
        }
    }

    fn touch(&mut self, access: &Access) {
        let Some(address) = self.value(&access.address) else {
            return;
        };
        let pointer = self.arguments[access.pointer.index];
        let start = signed(access.pointer.ty, address.wrapping_sub(pointer));
        let start = start.wrapping_add(access.offset);
        let end = start.saturating_add(access.ty.bytes().into());
        let range = self.ranges[access.pointer.index].get_or_insert(start..end);
        *range = range.start.min(start)..range.end.max(end);
    }

    fn value(&mut self, value: &Expr) -> Option<u64> {
        match value {
            Expr::Const(_, bits) => Some(*bits),
            Expr::Get(var) => self.variables[var.index],
            Expr::Load(_, _, access) => {
                self.touch(access);
                None
            }
            Expr::Reload(var, _) => self.variables[var.index],
            Expr::Unary(opcode, ty, arg) => match (opcode, self.value(arg)?) {
                (Opcode::Ireduce | Opcode::Uextend, bits) => Some(truncate(*ty, bits)),
                (Opcode::Sextend, bits) => Some(truncate(*ty, signed(arg.ty(), bits) as u64)),
                _ => None,
            },
            Expr::Binary(opcode, args) => {
                let (a, b) = (self.value(&args[0]), self.value(&args[1]));
                let (a, b) = (a?, b?);
                Some(truncate(value.ty(), arithmetic(*opcode, a, b)?))
            }
            Expr::Icmp(cc, args) => {
                let (a, b) = (self.value(&args[0]), self.value(&args[1]));
                Some(holds(*cc, args[0].ty(), a?, b?).into())
            }
            Expr::Fcmp(_, args) => self.unknown(&**args),
            Expr::Select(args) => self.unknown(&**args),
            Expr::Simd(_, _, args) => self.unknown(args),
        }
    }

    fn unknown(&mut self, operands: &[Expr]) -> Option<u64> {
        for operand in operands {
            self.value(operand);
        }
        None
    }
}

/// The operations from which addresses and exit tests are made.
fn arithmetic(opcode: Opcode, a: u64, b: u64) -> Option<u64> {
    match opcode {
        Opcode::Iadd => Some(a.wrapping_add(b)),
        Opcode::Isub => Some(a.wrapping_sub(b)),
        Opcode::Imul => Some(a.wrapping_mul(b)),
        Opcode::Ishl => Some(a.wrapping_shl(b as u32)),
        Opcode::Udiv => a.checked_div(b),
        Opcode::Band => Some(a & b),
        Opcode::Bor => Some(a | b),
        _ => None,
    }
}

fn holds(cc: IntCC, ty: Type, a: u64, b: u64) -> bool {
    let order = match cc.unsigned() == cc {
        true => a.cmp(&b),
        false => signed(ty, a).cmp(&signed(ty, b)),
    };
    match cc.unsigned() {
        IntCC::Equal => order.is_eq(),
        IntCC::NotEqual => order.is_ne(),
        IntCC::UnsignedLessThan => order.is_lt(),
        IntCC::UnsignedLessThanOrEqual => order.is_le(),
        IntCC::UnsignedGreaterThan => order.is_gt(),
        _ => order.is_ge(),
    }
}
