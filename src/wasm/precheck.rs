//! Spares each pass the functions that it cannot gain on. Most functions are such for all.
//!
//! A wrong verdict costs compile time or a missed gain, and never correctness.

use super::Decline;
use super::host::WasmtimeHost;
use crate::{Bulk, Options};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Opcode};
use cranelift_codegen::isa::TargetIsa;
use flyjib_passes::{Interest, Interests, has_narrow_stack_arguments};

/// From this many instructions on, the order of straight code decides what is spilled.
const LONG_STRETCH: usize = 128;
/// The fewest operations of [`is_arithmetic`] that vectors may be worth.
const MUCH_ARITHMETIC: usize = 8;

/// The interests of the passes of `options` that could gain on `func`, if there are any.
pub(super) fn check(
    func: &Function,
    host: &WasmtimeHost,
    isa: &dyn TargetIsa,
    options: &Options,
) -> Result<Interests, Decline> {
    // With no passes, every function tests the way in and out.
    if options.interests().next().is_none() {
        return Ok(Interests::ALL);
    }
    let shape = Shape::of(func, host);
    let is_met = |&interest: &Interest| match interest {
        Interest::FrontendCode => false,
        Interest::Loops => shape.has_loop,
        Interest::HotCode => shape.may_run_long || host.profile.is_some(),
        Interest::Arithmetic => shape.has_arithmetic,
        Interest::CheckedAccesses => host.guards.has_checks,
        Interest::Polls => host.polls,
        Interest::Switches => shape.has_switch,
        Interest::BulkCalls => shape.has_bulk_call,
        Interest::StackArguments => has_narrow_stack_arguments(func, isa),
        Interest::Everything => true,
    };
    let met = Vec::from_iter(options.interests().filter(is_met));
    met.first().ok_or(Decline::NothingToGain)?;
    // What is left of checks and polls needs the shaping that hot code gets.
    let is_crowded = met.contains(&Interest::CheckedAccesses) || met.contains(&Interest::Polls);
    Ok(met
        .into_iter()
        .chain(is_crowded.then_some(Interest::HotCode))
        .collect())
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
    /// Whether it has a loop with no call, a loop around a switch, or long code with no branch or
    /// call, as an unrolled loop leaves.
    may_run_long: bool,
    has_arithmetic: bool,
    has_switch: bool,
    has_bulk_call: bool,
}

impl Shape {
    fn of(func: &Function, host: &WasmtimeHost) -> Self {
        let mut shape = Self::default();
        // Wasmtime lays blocks out in the order of the source, where only a loop leads back. Places
        // count from 1.
        let mut places = SecondaryMap::<Block, usize>::with_capacity(func.dfg.num_blocks());
        let (mut last_call, mut last_switch) = (0, 0);
        for (place, block) in (1..).zip(func.layout.blocks()) {
            places[block] = place;
            let (mut stretch, mut arithmetic, mut calls) = (0, 0, false);
            for inst in func.layout.block_insts(block) {
                let opcode = func.dfg.insts[inst].opcode();
                if opcode.is_call() {
                    let is_bulk = Bulk::of(func, host, inst).is_some();
                    shape.has_bulk_call |= is_bulk;
                    (stretch, arithmetic, calls) = (0, 0, calls || !is_bulk);
                } else if opcode == Opcode::BrTable {
                    (shape.has_switch, last_switch) = (true, place);
                }
                (stretch, arithmetic) =
                    (stretch + 1, arithmetic + usize::from(is_arithmetic(opcode)));
                shape.has_arithmetic |= arithmetic == MUCH_ARITHMETIC;
                shape.may_run_long |= stretch == LONG_STRETCH;
            }
            if calls && !func.is_effectively_cold(block) {
                last_call = place;
            }
            for header in func.block_successors(block).map(|next| places[next]) {
                shape.has_loop |= header > 0;
                shape.may_run_long |= header > 0 && (header > last_call || header <= last_switch);
            }
        }
        shape
    }
}
