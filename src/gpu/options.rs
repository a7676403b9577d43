//! The machine to compile for, and how.

use super::isa::MAX_REGISTERS;
use super::{CompileError, Width, allocate};
use cranelift_codegen::ir::Function;
use std::str::FromStr;

/// How to compile a kernel.
///
/// It parses from words such as `width=32 registers=64 uniform=0,2 check_allocation`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Options {
    pub(super) width: Width,
    pub(super) registers: u32,
    pub(super) uniform: Vec<usize>,
    pub(super) partial_writes: PartialWrites,
    pub(super) check_allocation: bool,
}

/// What the allocator takes a write of part of a value to do.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub enum PartialWrites {
    /// It keeps the old value only if the def-use chains show that some of it is still read.
    #[default]
    Chains,
    /// It always reads the old value. This is here to measure what the chains save.
    ReadAndWrite,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            width: Width::default(),
            registers: 128,
            uniform: Vec::new(),
            partial_writes: PartialWrites::default(),
            check_allocation: false,
        }
    }
}

impl Options {
    /// The fewest registers that suffice for any function at `width`.
    pub fn fewest_registers(width: Width) -> u32 {
        allocate::fewest_lane_registers(width) + 1
    }

    /// Sets the number of lanes. The default is 16.
    #[must_use]
    pub fn width(mut self, width: Width) -> Self {
        self.width = width;
        self
    }

    /// Sets the number of 32-byte registers, up to 1,024. The default is 128.
    #[must_use]
    pub fn registers(mut self, count: u32) -> Self {
        self.registers = count;
        self
    }

    /// Names, by position, the parameters for which all invocations get the same value.
    #[must_use]
    pub fn uniform(mut self, params: impl IntoIterator<Item = usize>) -> Self {
        self.uniform = params.into_iter().collect();
        self
    }

    /// Sets how partial writes are allocated.
    #[doc(hidden)]
    #[must_use]
    pub fn partial_writes(mut self, treatment: PartialWrites) -> Self {
        self.partial_writes = treatment;
        self
    }

    /// Runs regalloc2's checker on the allocation.
    #[must_use]
    pub fn check_allocation(mut self, check: bool) -> Self {
        self.check_allocation = check;
        self
    }

    /// How many registers uniform values may take.
    pub(super) fn scalar_registers(&self) -> u32 {
        (self.registers / 8).min(self.registers - allocate::fewest_lane_registers(self.width))
    }

    /// How many registers slots may take.
    pub(super) fn slot_registers(&self) -> u32 {
        let needed = allocate::fewest_lane_registers(self.width) + self.scalar_registers();
        (self.registers / 4).min(self.registers - needed)
    }

    pub(super) fn check(&self, func: &Function) -> Result<(), CompileError> {
        let (fewest, lanes) = (Self::fewest_registers(self.width), self.width.lanes());
        let params = func.signature.params.len();
        let message = match self.uniform.iter().find(|&&index| index >= params) {
            Some(index) => format!("{} has no parameter {index} to be uniform", func.name),
            None if (fewest..=MAX_REGISTERS).contains(&self.registers) => return Ok(()),
            None => format!(
                "{lanes} lanes need from {fewest} to {MAX_REGISTERS} registers, not {}",
                self.registers
            ),
        };
        Err(CompileError::Options(message))
    }

    fn with(self, word: &str) -> Option<Self> {
        Some(match word.split_once('=').unwrap_or((word, "")) {
            ("width", lanes) => self.width(Width::with_lanes(lanes.parse().ok()?)?),
            ("registers", count) => self.registers(count.parse().ok()?),
            ("uniform", list) => {
                let params: Option<Vec<_>> = list.split(',').map(|n| n.parse().ok()).collect();
                self.uniform(params?)
            }
            ("partial_writes", "chains") => self.partial_writes(PartialWrites::Chains),
            ("partial_writes", "read_and_write") => {
                self.partial_writes(PartialWrites::ReadAndWrite)
            }
            ("check_allocation", "") => self.check_allocation(true),
            _ => return None,
        })
    }
}

impl FromStr for Options {
    type Err = CompileError;

    fn from_str(text: &str) -> Result<Self, CompileError> {
        text.split_whitespace()
            .try_fold(Self::default(), |options, word| {
                options.with(word).ok_or_else(|| {
                    CompileError::Options(format!(
                        "`{word}` is none of `width=8|16|32`, `registers=N`, `uniform=N,N`, \
                     `partial_writes=chains|read_and_write` and `check_allocation`"
                    ))
                })
            })
    }
}
