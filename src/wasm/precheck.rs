//! Spares the passes a function that they cannot gain on. Most functions are such.
//!
//! A wrong verdict costs compile time or a missed gain, and never correctness.

use super::Decline;
use super::host::WasmtimeHost;
use crate::{Interest, Options};
use cranelift_codegen::entity::EntitySet;
use cranelift_codegen::ir::{Function, Opcode};

/// From this many instructions on, the order of straight code decides what is spilled.
const LONG_STRETCH: usize = 128;
/// The fewest operations of [`is_arithmetic`] that vectors may be worth.
const MUCH_ARITHMETIC: usize = 8;

/// Whether any pass of `options` could gain on `func`.
pub(super) fn check(
    func: &Function,
    host: &WasmtimeHost,
    options: &Options,
) -> Result<(), Decline> {
    // With no passes, every function tests the way in and out.
    if options.interests().next().is_none() {
        return Ok(());
    }
    let shape = Shape::of(func);
    let is_met = |interest| match interest {
        Interest::FrontendCode => false,
        Interest::Loops => shape.has_loop,
        Interest::HotCode => shape.has_loop || shape.has_long_stretch,
        Interest::Arithmetic => shape.has_arithmetic,
        Interest::CheckedAccesses => host.guards.has_checks,
        Interest::Polls => host.polls,
        Interest::Everything => true,
    };
    if options.interests().any(is_met) {
        Ok(())
    } else {
        Err(Decline::NothingToGain)
    }
}

/// Whether `opcode` computes data, and hardly ever an address.
fn is_arithmetic(opcode: Opcode) -> bool {
    use Opcode::*;
    matches!(
        opcode,
        Fadd | Fsub | Fmul | Fdiv | Sqrt | Imul | Isub | Sshr | Bxor
    )
}

#[derive(Default)]
struct Shape {
    has_loop: bool,
    /// Whether it has long code with no branch or call, as an unrolled loop leaves.
    has_long_stretch: bool,
    has_arithmetic: bool,
}

impl Shape {
    fn of(func: &Function) -> Self {
        let mut shape = Self::default();
        let mut seen = EntitySet::with_capacity(func.dfg.num_blocks());
        for block in func.layout.blocks() {
            // Wasmtime lays blocks out in the order of the source, where only a loop leads back.
            seen.insert(block);
            shape.has_loop |= func.block_successors(block).any(|next| seen.contains(next));
            let (mut stretch, mut arithmetic) = (0, 0);
            for inst in func.layout.block_insts(block) {
                let opcode = func.dfg.insts[inst].opcode();
                (stretch, arithmetic) = match opcode.is_call() {
                    true => (0, 0),
                    false => (stretch + 1, arithmetic + usize::from(is_arithmetic(opcode))),
                };
                shape.has_arithmetic |= arithmetic == MUCH_ARITHMETIC;
                shape.has_long_stretch |= stretch == LONG_STRETCH;
            }
        }
        shape
    }
}
