//! Selected code, whose operands lie in variables.

use super::isa::{Inst, Kernel, Op, Operand, REGISTER_BYTES, Region, Ty, Width};
use cranelift_codegen::ir::Value;

/// Where a variable will live.
///
/// Whatever its type, a value that varies gives each lane a cell of 4 or 8 bytes at the same place
/// in its registers. So one lane's writes never meet the bytes of another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Bank {
    /// One element for the whole thread.
    Scalar,
    Narrow,
    Wide,
    Flag,
}

impl Bank {
    /// The bank for a `ty` that varies.
    pub fn for_lanes(ty: Ty) -> Self {
        if ty.bytes() == 8 {
            Self::Wide
        } else {
            Self::Narrow
        }
    }

    /// The bytes of each lane in the register file.
    pub fn cell_bytes(self) -> u32 {
        match self {
            Self::Scalar | Self::Flag => 0,
            Self::Narrow => 4,
            Self::Wide => 8,
        }
    }

    /// The registers that one value that varies fills.
    pub fn registers(self, width: Width) -> u32 {
        self.cell_bytes() * width.lanes() / REGISTER_BYTES
    }

    /// A `ty` in each cell of variable or register `number`.
    pub fn operand(self, number: u32, ty: Ty) -> Operand {
        match self {
            Self::Flag => Operand::Flag(number),
            _ => Operand::Region(Region {
                register: number,
                offset: 0,
                stride: (self.cell_bytes() / ty.bytes()) as u8,
                ty,
            }),
        }
    }
}

#[derive(Clone, Copy)]
pub(super) struct Variable {
    pub bank: Bank,
    pub ty: Ty,
    /// The value that it holds or helps to compute.
    pub origin: Option<Value>,
}

/// Each `if` has an `else`, and only a trap among the control instructions may have a predicate
/// besides. A `copy` is of a whole variable that varies.
pub(super) struct Program {
    pub kernel: Kernel,
    pub variables: Vec<Variable>,
    /// The registers that hold slots. No variable lies there, and only indirect operands reach them.
    pub slot_registers: u32,
}

impl Program {
    /// The variable that `operand` lies in, if it is one that varies.
    pub fn varying(&self, operand: Operand) -> Option<usize> {
        let number = operand.number()? as usize;
        (self.variables[number].bank != Bank::Scalar).then_some(number)
    }

    /// The variable that `inst` writes, if it is one that varies.
    pub fn varying_result(&self, inst: &Inst) -> Option<usize> {
        self.varying(inst.written()?)
    }

    /// Removes the writes of variables that no effect depends on.
    pub fn remove_unused(&mut self) {
        let code = &mut self.kernel.code;
        let (mut writers, mut work) = (vec![Vec::new(); self.variables.len()], Vec::new());
        for (index, inst) in code.iter().enumerate() {
            match inst.written().and_then(Operand::number) {
                Some(variable) if inst.op.is_pure() => writers[variable as usize].push(index),
                _ => work.push(index),
            }
        }
        let mut needed = vec![false; code.len()];
        while let Some(index) = work.pop() {
            needed[index] = true;
            for variable in code[index].reads().filter_map(Operand::number) {
                work.append(&mut writers[variable as usize]);
            }
        }
        let mut needed = needed.into_iter();
        code.retain(|_| needed.next() == Some(true));
    }

    /// Splits what is too wide for one instruction. Copies stay whole, since none will be left.
    pub fn split(&mut self) {
        let mut code: Vec<Inst> = Vec::with_capacity(self.kernel.code.len());
        for inst in std::mem::take(&mut self.kernel.code) {
            match inst.op {
                Op::Copy => code.push(inst),
                _ => code.extend(inst.split()),
            }
        }
        self.kernel.code = code;
    }
}
