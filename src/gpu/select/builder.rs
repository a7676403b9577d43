//! Appends instructions and makes variables.

use crate::gpu::isa::{Channels, Cond, Inst, Kernel, Op, Operand, Predicate, Region, Ty};
use crate::gpu::program::{Bank, Program, Variable};
use cranelift_codegen::ir::{SourceLoc, TrapCode, Value};

/// For whom an instruction runs.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Scope {
    Thread,
    Lanes,
}

impl Scope {
    pub fn for_uniform(is_uniform: bool) -> Self {
        if is_uniform {
            Self::Thread
        } else {
            Self::Lanes
        }
    }
}

pub(super) struct Builder {
    pub program: Program,
    /// The scope of new instructions. It and the next two fields apply to all that is made until
    /// they change.
    pub scope: Scope,
    pub origin: Option<Value>,
    pub srcloc: SourceLoc,
}

impl Builder {
    pub fn new(kernel: Kernel, slot_registers: u32) -> Self {
        let variables = Vec::new();
        Self {
            program: Program {
                kernel,
                variables,
                slot_registers,
            },
            scope: Scope::Lanes,
            origin: None,
            srcloc: SourceLoc::default(),
        }
    }

    pub fn variable(&mut self, bank: Bank, ty: Ty, origin: Option<Value>) -> Operand {
        self.program.variables.push(Variable { bank, ty, origin });
        bank.operand(self.program.variables.len() as u32 - 1, ty)
    }

    pub fn temporary(&mut self, ty: Ty) -> Operand {
        self.temporary_in(Bank::for_lanes(ty), ty)
    }

    fn temporary_in(&mut self, bank: Bank, ty: Ty) -> Operand {
        match self.scope {
            Scope::Thread => self.variable(Bank::Scalar, ty, self.origin),
            Scope::Lanes => self.variable(bank, ty, self.origin),
        }
    }

    fn push(&mut self, op: Op, dst: Option<Operand>, srcs: &[Operand]) -> &mut Inst {
        let kernel = &mut self.program.kernel;
        let channels = match self.scope {
            Scope::Thread => Channels::SCALAR,
            Scope::Lanes => Channels::all(kernel.width),
        };
        let inst = kernel.code.push_mut(Inst::new(op, channels, dst, srcs));
        if op.trap_code().is_some() {
            inst.srcloc = self.srcloc;
        }
        inst
    }

    pub fn emit(&mut self, op: Op, dst: Operand, srcs: &[Operand]) {
        self.push(op, Some(dst), srcs);
    }

    pub fn emit_if(&mut self, predicate: Predicate, op: Op, dst: Operand, srcs: &[Operand]) {
        self.push(op, Some(dst), srcs).predicate = Some(predicate);
    }

    pub fn effect(&mut self, op: Op, srcs: &[Operand]) {
        self.push(op, None, srcs);
    }

    pub fn control(&mut self, op: Op, predicate: Option<Predicate>) {
        let channels = Channels::all(self.program.kernel.width);
        let inst = self.push(op, None, &[]);
        (inst.channels, inst.predicate) = (channels, predicate);
    }

    /// Computes into a new variable of the first source's type.
    pub fn value(&mut self, op: Op, srcs: &[Operand]) -> Operand {
        let dst = self.temporary(srcs[0].ty());
        self.emit(op, dst, srcs);
        dst
    }

    pub fn compare(&mut self, cond: Cond, a: Operand, b: Operand) -> Predicate {
        let source = self.temporary_in(Bank::Flag, Ty::Ub);
        self.emit(Op::Cmp(cond), source, &[a, b]);
        let negated = false;
        Predicate { source, negated }
    }

    pub fn select(&mut self, predicate: Predicate, dst: Operand, a: Operand, b: Operand) {
        self.emit_if(predicate, Op::Sel, dst, &[a, b]);
    }

    pub fn trap_if(&mut self, cond: Cond, a: Operand, b: Operand, code: TrapCode) {
        let predicate = self.compare(cond, a, b);
        self.control(Op::Trap(code), Some(predicate));
    }

    /// Gives `dst` the bits of `src`.
    pub fn assign(&mut self, dst: Operand, src: Operand) {
        let op = if src.is_scalar() { Op::Mov } else { Op::Copy };
        self.emit(op, dst.unsigned(), &[src.unsigned()]);
    }
}

/// Other views of an operand's bytes.
impl Operand {
    pub(super) fn signed(self) -> Self {
        self.part(0, self.ty().signed())
    }

    pub(super) fn unsigned(self) -> Self {
        self.part(0, self.ty().unsigned())
    }

    /// The `ty` that lies `offset` bytes into each element.
    pub(super) fn part(self, offset: u32, ty: Ty) -> Self {
        match self {
            Self::Region(region) => Self::Region(Region {
                offset: region.offset + offset as u16,
                stride: region.stride * (region.ty.bytes() / ty.bytes()) as u8,
                ty,
                ..region
            }),
            Self::Imm(bits, _) => Self::imm(bits >> (8 * offset), ty),
            Self::Flag(_) | Self::Indirect(..) => unreachable!("no value lives there"),
        }
    }

    /// A constant of the same type.
    pub(super) fn like(self, bits: u64) -> Self {
        Self::imm(bits, self.ty())
    }

    /// A constant of the same type with only the top bit set.
    pub(super) fn sign_bit(self) -> Self {
        self.like(1 << (self.ty().bits() - 1))
    }
}
