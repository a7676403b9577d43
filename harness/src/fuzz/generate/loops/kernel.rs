//! A small structured language in Cranelift's words, which is written out as Wasm or as CLIF.

use crate::fuzz::dice::truncate;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Opcode, Type, types};
use std::cmp::Ordering;

/// A function that returns one `i64`.
#[derive(Clone)]
pub struct Kernel {
    /// The type of each variable. Those that are not parameters start as zero.
    pub variables: Vec<Type>,
    pub parameters: Vec<(Var, Role)>,
    pub body: Vec<Stmt>,
    /// Whether every loop that misses its exit soon leaves the memory, and so stops.
    pub always_stops: bool,
    /// The type of most elements of its arrays.
    pub element: Type,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Var {
    pub index: usize,
    pub ty: Type,
}

/// What a parameter is for, and so which arguments suit it.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// Points to data.
    Array(usize),
    /// Points to a table that is indexed by a byte.
    Table,
    /// Points to cells whose addresses do not change in a loop.
    Cells,
    /// Points to the pointers and bounds that a loop reloads.
    Descriptor,
    Count,
    /// The first value of a counter.
    Start,
    Step,
    /// The length that a side exit tests.
    Limit,
    /// The distance between rows of a nest.
    Pitch,
    /// The elements of a pixel.
    Channels,
    /// The bytes from one short row to the next.
    RowPitch,
    Scalar(usize),
}

impl Role {
    pub fn is_pointer(self) -> bool {
        matches!(
            self,
            Self::Array(_) | Self::Table | Self::Cells | Self::Descriptor
        )
    }
}

#[derive(Clone)]
pub enum Stmt {
    Set(Var, Expr),
    /// Stores the low bits of the value.
    Store(Access, Expr),
    If(Expr, Vec<Stmt>, Vec<Stmt>),
    /// Repeats its body while the closing condition holds, or for ever if there is none.
    Loop(Vec<Stmt>, Option<Expr>),
    /// Runs its body once. Only Wasm has this.
    Block(Vec<Stmt>),
    /// Leaves that many enclosing loops and blocks.
    BreakIf(Expr, usize),
    /// Shows the host an `i64`, and all memory.
    Call(Expr),
    /// Adds a page to a Wasm memory, which may move it.
    Grow,
    /// Sets that many bytes to a value. Only Wasm has this.
    Fill(Access, Expr, Expr),
    /// Copies that many bytes to the first place from the second. Only Wasm has this.
    Copy(Access, Access, Expr),
    Trap,
    Return(Expr),
}

#[derive(Clone)]
pub struct Access {
    /// The parameter from which the address derives.
    pub pointer: Var,
    pub address: Expr,
    /// Added without wrapping.
    pub offset: i64,
    pub ty: Type,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Sign {
    Signed,
    Unsigned,
}

#[derive(Clone)]
pub enum Expr {
    Const(Type, u64),
    Get(Var),
    /// Extends to the type, if the access is narrower.
    Load(Type, Sign, Box<Access>),
    /// The type is the result's.
    Unary(Opcode, Type, Box<Expr>),
    Binary(Opcode, Box<[Expr; 2]>),
    /// Comparisons give an `i32`.
    Icmp(IntCC, Box<[Expr; 2]>),
    Fcmp(FloatCC, Box<[Expr; 2]>),
    Select(Box<[Expr; 3]>),
    /// A load of a cell to which the variable was saved.
    Reload(Var, Box<Expr>),
    /// An instruction of Wasm's SIMD, as its name and immediates, with the type of its result.
    Simd(String, Type, Vec<Expr>),
}

impl From<Var> for Expr {
    fn from(var: Var) -> Self {
        Self::Get(var)
    }
}

impl Expr {
    pub fn int(ty: Type, value: i64) -> Self {
        Self::Const(ty, truncate(ty, value as u64))
    }

    /// The instruction `name` on vectors of type `ty`.
    pub fn simd<const N: usize>(ty: Type, name: &str, operands: [Self; N]) -> Self {
        Self::Simd(format!("{ty}.{name}"), ty, operands.into())
    }

    pub fn ty(&self) -> Type {
        match self {
            Self::Const(ty, _)
            | Self::Load(ty, ..)
            | Self::Unary(_, ty, _)
            | Self::Simd(_, ty, _) => *ty,
            Self::Get(var) | Self::Reload(var, _) => var.ty,
            Self::Binary(_, args) => args[0].ty(),
            Self::Icmp(..) | Self::Fcmp(..) => types::I32,
            Self::Select(args) => args[1].ty(),
        }
    }

    pub fn unary(self, opcode: Opcode) -> Self {
        let ty = self.ty();
        self.convert(opcode, ty)
    }

    pub fn convert(self, opcode: Opcode, ty: Type) -> Self {
        Self::Unary(opcode, ty, Box::new(self))
    }

    pub fn op(self, opcode: Opcode, other: impl Into<Self>) -> Self {
        Self::Binary(opcode, Box::new([self, other.into()]))
    }

    pub fn op_imm(self, opcode: Opcode, value: i64) -> Self {
        let constant = Self::int(self.ty(), value);
        self.op(opcode, constant)
    }

    pub fn plus(self, value: i64) -> Self {
        match value {
            0 => self,
            _ => self.op_imm(Opcode::Iadd, value),
        }
    }

    pub fn times(self, factor: i64) -> Self {
        match factor {
            1 => self,
            _ if factor.count_ones() == 1 => self.op_imm(Opcode::Ishl, factor.ilog2().into()),
            _ => self.op_imm(Opcode::Imul, factor),
        }
    }

    pub fn icmp(self, cc: IntCC, other: impl Into<Self>) -> Self {
        Self::Icmp(cc, Box::new([self, other.into()]))
    }

    pub fn icmp_imm(self, cc: IntCC, value: i64) -> Self {
        let constant = Self::int(self.ty(), value);
        self.icmp(cc, constant)
    }

    pub fn fcmp(self, cc: FloatCC, other: Self) -> Self {
        Self::Fcmp(cc, Box::new([self, other]))
    }

    pub fn select(self, then: Self, otherwise: Self) -> Self {
        Self::Select(Box::new([self, then, otherwise]))
    }

    /// Brings an integer to another width.
    pub fn resize(self, ty: Type, sign: Sign) -> Self {
        match (self.ty().bits().cmp(&ty.bits()), sign) {
            (Ordering::Equal, _) => self,
            (Ordering::Greater, _) => self.convert(Opcode::Ireduce, ty),
            (Ordering::Less, Sign::Signed) => self.convert(Opcode::Sextend, ty),
            (Ordering::Less, Sign::Unsigned) => self.convert(Opcode::Uextend, ty),
        }
    }

    /// Visits every value below this one, and then this one. Addresses are left out.
    pub fn visit(&mut self, visitor: &mut impl FnMut(&mut Self)) {
        let operands: &mut [Self] = match self {
            Self::Const(..) | Self::Get(_) | Self::Load(..) | Self::Reload(..) => &mut [],
            Self::Unary(_, _, arg) => std::slice::from_mut(arg),
            Self::Binary(_, args) | Self::Icmp(_, args) | Self::Fcmp(_, args) => &mut **args,
            Self::Select(args) => &mut **args,
            Self::Simd(_, _, args) => args,
        };
        for operand in operands {
            operand.visit(visitor);
        }
        visitor(self);
    }
}

impl Stmt {
    /// Visits the values that the statement computes whenever it runs.
    pub fn visit(&mut self, visitor: &mut impl FnMut(&mut Expr)) {
        match self {
            Self::Set(_, value)
            | Self::Store(_, value)
            | Self::If(value, ..)
            | Self::BreakIf(value, _)
            | Self::Call(value)
            | Self::Return(value) => value.visit(visitor),
            Self::Loop(..)
            | Self::Block(_)
            | Self::Fill(..)
            | Self::Copy(..)
            | Self::Grow
            | Self::Trap => {}
        }
    }
}
