//! What a dispatch counts, and the model of its cycles.

use crate::gpu::isa::{Class, Inst, Op, Operand, REGISTER_BYTES};

pub(super) const LINE_BYTES: u64 = 64;
pub(super) const CYCLES_PER_LINE: u64 = 2;
const MESSAGE_CYCLES: u64 = 16;
const MATH_FACTOR: u64 = 4;

/// The work that a dispatch did, summed over its threads.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Counters {
    /// Instructions that ran.
    pub instructions: u64,
    /// Those that ran once for a whole thread.
    pub scalar_instructions: u64,
    /// The channels of the instructions that obey the mask, other than branches.
    pub channels: u64,
    /// Those of them whose lane was active.
    pub active_channels: u64,
    /// Instructions that spilled a register or filled one.
    pub spills: u64,
    /// Modelled cycles, with the threads run one after another.
    pub cycles: u64,
}

impl Counters {
    /// The share of channels that did work, from 0 to 1.
    pub fn lane_use(&self) -> f64 {
        self.active_channels as f64 / self.channels.max(1) as f64
    }

    /// Counts all of `inst` but the cache lines that it touches.
    pub(super) fn add(&mut self, inst: &Inst, active: u32) {
        let (class, count) = (inst.op.shape().class, inst.channels.count.into());
        let on_scalar = inst.predicate.is_some_and(|p| p.source.is_scalar());
        let scalar = match class {
            Class::Control => on_scalar,
            _ => count == 1 && inst.channels.no_mask,
        };
        self.instructions += 1;
        self.scalar_instructions += u64::from(scalar);
        self.spills += u64::from(matches!(inst.op, Op::Spill | Op::Fill));
        if class != Class::Control && !inst.channels.no_mask {
            self.channels += u64::from(count);
            self.active_channels += u64::from((active & inst.channels.mask()).count_ones());
        }
        let spans = inst.operands().filter_map(Operand::region);
        let widest = spans.map(|region| region.span(count)).fold(1, u32::max);
        let passes = u64::from(widest.div_ceil(REGISTER_BYTES));
        let is_scattered = |o: Operand| matches!(o, Operand::Indirect(..)) && !o.is_scalar();
        if inst.operands().any(is_scattered) {
            self.cycles += u64::from(count);
        }
        self.cycles += match (inst.op, class) {
            (Op::Div | Op::Rem | Op::Sqrt, _) => MATH_FACTOR * passes,
            (Op::Spill | Op::Fill, _) | (_, Class::Memory) => MESSAGE_CYCLES + passes,
            (_, Class::Control) if !scalar => 2,
            _ => passes,
        };
    }
}
