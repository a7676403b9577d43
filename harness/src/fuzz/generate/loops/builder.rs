//! The state of a kernel under construction.

use super::kernel::{Access, Expr, Kernel, Role, Sign, Stmt, Var};
use super::plan::Plan;
use crate::fuzz::dice::{Dice, float_bits};
use cranelift_codegen::ir::condcodes::FloatCC;
use cranelift_codegen::ir::{Opcode, Type, types};
use std::mem;

/// What the language that a kernel is written in can say.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    Wasm32,
    Wasm64,
    /// CLIF, with native pointers and arithmetic on narrow types.
    Native,
}

impl Dialect {
    pub fn pointer_type(self) -> Type {
        match self {
            Self::Wasm32 => types::I32,
            Self::Wasm64 | Self::Native => types::I64,
        }
    }
}

/// How a kernel keeps the payloads of NaNs that it computes from being compared.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Nans {
    /// The compiler canonicalizes them.
    Canonical,
    /// They are replaced before their bits can be seen.
    Replaced,
    /// Like `Replaced`, but they are stored as they are. The oracle sets aside an input that does so.
    Stored,
}

pub struct Builder {
    pub dice: Dice,
    pub dialect: Dialect,
    pub nans: Nans,
    /// Whether loops may miss their exit or read their pointers from memory.
    pub may_stray: bool,
    /// The percentage of invariants that are constants, not parameters.
    pub constants: u32,
    pub kernel: Kernel,
    /// The variables that hold a value of this iteration.
    pub values: Vec<Var>,
    /// Which copy of an unrolled iteration is being built.
    pub copy: i64,
    /// Sums up all values that are used after their loop.
    pub result: Var,
}

impl Builder {
    pub fn new(mut dice: Dice, dialect: Dialect, nans: Nans, may_stray: bool) -> Self {
        use types::*;
        let element = dice.weighted(&[(6, I8), (5, I16), (4, I32), (2, I64), (3, F32), (2, F64)]);
        let ty = I64;
        Self {
            constants: dice.pick(&[15, 55, 80]),
            dice,
            dialect,
            nans,
            may_stray,
            kernel: Kernel {
                variables: vec![ty],
                parameters: Vec::new(),
                body: Vec::new(),
                always_stops: may_stray,
                element,
            },
            values: Vec::new(),
            copy: 0,
            result: Var { index: 0, ty },
        }
    }

    pub fn is_native(&self) -> bool {
        self.dialect == Dialect::Native
    }

    pub fn variable(&mut self, ty: Type) -> Var {
        let index = self.kernel.variables.len();
        self.kernel.variables.push(ty);
        Var { index, ty }
    }

    /// The parameter with this role and type, which is added at its first use.
    pub fn parameter(&mut self, role: Role, ty: Type) -> Var {
        let mut known = self.kernel.parameters.iter();
        if let Some((var, _)) = known.find(|(var, r)| (*r, var.ty) == (role, ty)) {
            return *var;
        }
        let var = self.variable(ty);
        self.kernel.parameters.push((var, role));
        var
    }

    pub fn pointer(&mut self, role: Role) -> Var {
        self.parameter(role, self.dialect.pointer_type())
    }

    pub fn push(&mut self, stmt: Stmt) {
        self.kernel.body.push(stmt);
    }

    pub fn set(&mut self, var: Var, value: Expr) {
        self.push(Stmt::Set(var, value));
    }

    /// A new variable that starts as `value`.
    pub fn define(&mut self, value: Expr) -> Var {
        let var = self.variable(value.ty());
        self.set(var, value);
        var
    }

    /// Computes `value` here, so that it can be used more than once.
    pub fn share(&mut self, value: Expr) -> Expr {
        match value {
            Expr::Const(..) | Expr::Get(_) => value,
            _ => self.define(value).into(),
        }
    }

    /// The statements that `build` adds, whose values go out of scope.
    pub fn block(&mut self, build: impl FnOnce(&mut Self)) -> Vec<Stmt> {
        let (outer, values) = (mem::take(&mut self.kernel.body), self.values.len());
        build(self);
        self.values.truncate(values);
        mem::replace(&mut self.kernel.body, outer)
    }

    pub fn when(&mut self, condition: Expr, build: impl FnOnce(&mut Self)) {
        let then = self.block(build);
        self.push(Stmt::If(condition, then, Vec::new()));
    }

    pub fn sign(&mut self) -> Sign {
        self.dice.pick(&[Sign::Signed, Sign::Unsigned])
    }

    /// The type in which values of the stored type `ty` are computed.
    pub fn promoted(&self, plan: &Plan, ty: Type) -> Type {
        match ty {
            types::I8 | types::I16 if !plan.style.narrow_arithmetic => types::I32,
            _ => ty,
        }
    }

    /// The cell `index` of those to which the parameter `role` points.
    pub fn cell(&mut self, role: Role, index: usize, ty: Type) -> Access {
        let pointer = self.pointer(role);
        Access {
            pointer,
            address: pointer.into(),
            offset: 8 * index as i64,
            ty,
        }
    }

    /// Saves `var` in the descriptor, and gives the load that reads it back.
    pub fn reloaded(&mut self, var: Var) -> Expr {
        let cell = self.cell(Role::Descriptor, var.index % 64, var.ty);
        self.push(Stmt::Store(cell.clone(), var.into()));
        let load = Expr::Load(var.ty, Sign::Unsigned, Box::new(cell));
        Expr::Reload(var, Box::new(load))
    }

    /// `value`, in a form all of whose bits are determined.
    pub fn determined(&mut self, value: Expr) -> Expr {
        let ty = value.ty();
        let is_copy = matches!(value, Expr::Const(..) | Expr::Load(..));
        if ty.is_int() || is_copy || self.nans == Nans::Canonical {
            return value;
        }
        let value = self.share(value);
        let is_number = value.clone().fcmp(FloatCC::Equal, value.clone());
        is_number.select(value, Expr::Const(ty, float_bits(ty, 42.0)))
    }

    pub fn store(&mut self, access: Access, value: Expr) {
        let value = match self.nans {
            Nans::Stored => value,
            _ => self.determined(value),
        };
        self.push(Stmt::Store(access, value));
    }

    /// All bits of `value`, as an `i64`.
    pub fn bits_of(&mut self, value: Expr) -> Expr {
        let ty = value.ty();
        let mut value = self.determined(value);
        if ty.is_float() {
            value = value.convert(Opcode::Bitcast, ty.as_int());
        }
        value.resize(types::I64, Sign::Unsigned)
    }

    /// Makes the kernel's result depend on `var`.
    pub fn reveal(&mut self, var: Var) {
        let bits = self.bits_of(var.into());
        let rotated = Expr::from(self.result).op_imm(Opcode::Rotl, 13);
        self.set(self.result, rotated.op(Opcode::Iadd, bits));
    }
}
