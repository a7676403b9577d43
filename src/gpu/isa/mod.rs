//! The `simd-gpu` instruction set, which `docs/gpu.md` specifies.
//!
//! The same types serve before allocation, when a register's number names a variable.

mod kernel;
mod names;
mod op;
mod parse;
mod print;
mod validate;

pub use kernel::{Kernel, Width};
pub(crate) use kernel::{MAX_REGISTERS, MAX_SCRATCH_BYTES, Param};
pub(crate) use op::{Class, Cond, Op};
pub use parse::ParseError;
pub(crate) use print::Virtual;

use cranelift_codegen::ir::{SourceLoc, Type, types};

/// The size of a register.
pub(crate) const REGISTER_BYTES: u32 = 32;
/// The most that one operand may span. Anything larger takes several instructions.
pub(crate) const OPERAND_BYTES: u32 = 2 * REGISTER_BYTES;
pub(crate) const FLAG_REGISTERS: u32 = 4;

/// The type of an element, by Intel's names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Ty {
    Ub,
    B,
    Uw,
    W,
    Ud,
    D,
    Uq,
    Q,
    F,
    Df,
}

impl Ty {
    /// An integer is unsigned until an operation says otherwise.
    pub fn of(ty: Type) -> Option<Self> {
        Some(match ty {
            types::I8 => Self::Ub,
            types::I16 => Self::Uw,
            types::I32 => Self::Ud,
            types::I64 => Self::Uq,
            types::F32 => Self::F,
            types::F64 => Self::Df,
            _ => return None,
        })
    }

    pub fn bytes(self) -> u32 {
        match self {
            Self::Ub | Self::B => 1,
            Self::Uw | Self::W => 2,
            Self::Ud | Self::D | Self::F => 4,
            Self::Uq | Self::Q | Self::Df => 8,
        }
    }

    pub fn bits(self) -> u32 {
        8 * self.bytes()
    }

    pub fn ones(self) -> u64 {
        u64::MAX >> (64 - self.bits())
    }

    pub fn is_float(self) -> bool {
        matches!(self, Self::F | Self::Df)
    }

    pub fn is_signed(self) -> bool {
        matches!(self, Self::B | Self::W | Self::D | Self::Q)
    }

    pub fn signed(self) -> Self {
        [Self::B, Self::W, Self::D, Self::Q][self.bytes().ilog2() as usize]
    }

    pub fn unsigned(self) -> Self {
        [Self::Ub, Self::Uw, Self::Ud, Self::Uq][self.bytes().ilog2() as usize]
    }

    /// The integer that `bits` stand for.
    pub fn extend(self, bits: u64) -> i128 {
        let spare = 64 - self.bits();
        match self.is_signed() {
            true => ((bits << spare) as i64 >> spare).into(),
            false => (bits & self.ones()).into(),
        }
    }
}

/// Evenly spaced elements in the register file, one for each channel of an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Region {
    pub register: u32,
    /// In bytes.
    pub offset: u16,
    /// In elements. With zero, all channels share one.
    pub stride: u8,
    pub ty: Ty,
}

impl Region {
    /// The distance from the register's start to element `index`.
    pub fn element(self, index: u32) -> u32 {
        u32::from(self.offset) + index * u32::from(self.stride) * self.ty.bytes()
    }

    /// The bytes from the first of `count` elements to the end of the last.
    pub fn span(self, count: u32) -> u32 {
        self.element(count - 1) + self.ty.bytes() - self.element(0)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Operand {
    Region(Region),
    /// For each channel, the element whose address in the register file is in the region.
    Indirect(Region, Ty),
    /// A bit for each lane.
    Flag(u32),
    Imm(u64, Ty),
}

impl Operand {
    pub fn imm(bits: u64, ty: Ty) -> Self {
        Self::Imm(bits & ty.ones(), ty)
    }

    pub fn ty(self) -> Ty {
        match self {
            Self::Region(Region { ty, .. }) | Self::Indirect(_, ty) | Self::Imm(_, ty) => ty,
            Self::Flag(_) => Ty::Ub,
        }
    }

    pub fn region(self) -> Option<Region> {
        match self {
            Self::Region(region) | Self::Indirect(region, _) => Some(region),
            Self::Flag(_) | Self::Imm(..) => None,
        }
    }

    pub fn region_mut(&mut self) -> Option<&mut Region> {
        match self {
            Self::Region(region) | Self::Indirect(region, _) => Some(region),
            Self::Flag(_) | Self::Imm(..) => None,
        }
    }

    /// The register, flag or variable that it names.
    pub fn number(self) -> Option<u32> {
        match self {
            Self::Flag(number) => Some(number),
            _ => self.region().map(|region| region.register),
        }
    }

    /// Whether all channels see the same.
    pub fn is_scalar(self) -> bool {
        match self {
            Self::Flag(_) => false,
            _ => self.region().is_none_or(|region| region.stride == 0),
        }
    }
}

/// Holds for the channels whose `source` is not zero, or is zero if it is `negated`.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Predicate {
    pub source: Operand,
    pub negated: bool,
}

impl std::ops::Not for Predicate {
    type Output = Self;

    fn not(self) -> Self {
        let negated = !self.negated;
        Self { negated, ..self }
    }
}

/// The lanes for which an instruction runs.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Channels {
    pub count: u8,
    /// The lane of the first channel.
    pub first: u8,
    /// Whether lanes that are not active take part.
    pub no_mask: bool,
}

impl Channels {
    /// Once for the whole thread.
    pub const SCALAR: Self = Self {
        count: 1,
        first: 0,
        no_mask: true,
    };

    pub fn all(width: Width) -> Self {
        Self {
            count: width.lanes() as u8,
            first: 0,
            no_mask: false,
        }
    }

    pub fn mask(self) -> u32 {
        u32::MAX >> (32 - self.count) << self.first
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Inst {
    pub op: Op,
    pub channels: Channels,
    pub predicate: Option<Predicate>,
    pub dst: Option<Operand>,
    pub srcs: Vec<Operand>,
    /// Kept only where a lane can trap.
    pub srcloc: SourceLoc,
}

impl Inst {
    pub fn new(op: Op, channels: Channels, dst: Option<Operand>, srcs: &[Operand]) -> Self {
        Self {
            op,
            channels,
            predicate: None,
            dst,
            srcs: srcs.to_vec(),
            srcloc: SourceLoc::default(),
        }
    }

    /// The destination, unless it is indirect: the region that such a one names is only read.
    pub fn written(&self) -> Option<Operand> {
        self.dst.filter(|dst| !matches!(dst, Operand::Indirect(..)))
    }

    /// The sources, then the predicate's, and then an indirect destination.
    pub fn reads(&self) -> impl Iterator<Item = Operand> {
        let predicate = self.predicate.map(|predicate| predicate.source);
        let indirect = self.dst.filter(|_| self.written().is_none());
        self.srcs.iter().copied().chain(predicate).chain(indirect)
    }

    /// What it reads, and then what it writes.
    pub fn operands(&self) -> impl Iterator<Item = Operand> {
        self.reads().chain(self.written())
    }

    /// In the order of [`operands`](Self::operands).
    pub fn operands_mut(&mut self) -> impl Iterator<Item = &mut Operand> {
        let predicate = self.predicate.as_mut().map(|p| &mut p.source);
        self.srcs.iter_mut().chain(predicate).chain(&mut self.dst)
    }

    /// Whether the predicate keeps some channels from taking part. A select's only chooses.
    pub fn is_predicated(&self) -> bool {
        self.predicate.is_some() && self.op != Op::Sel
    }

    /// The same work as a few instructions whose operands are small enough.
    pub fn split(&self) -> impl Iterator<Item = Self> {
        let regions = self.operands().filter_map(Operand::region);
        let pitch = regions
            .map(|r| r.element(1) - r.element(0))
            .fold(1, u32::max);
        let count = self.channels.count.min((OPERAND_BYTES / pitch) as u8);
        (0..self.channels.count)
            .step_by(count.into())
            .map(move |skipped| {
                let mut part = self.clone();
                part.channels.count = count;
                part.channels.first += skipped;
                for region in part.operands_mut().filter_map(Operand::region_mut) {
                    region.offset = region.element(skipped.into()) as u16;
                }
                part
            })
    }
}

/// The positions of the bits that are set.
pub(crate) fn lanes_of(mut mask: u32) -> impl Iterator<Item = u32> {
    std::iter::from_fn(move || {
        let lane = mask.trailing_zeros();
        mask &= mask.checked_sub(1)?;
        Some(lane)
    })
}
