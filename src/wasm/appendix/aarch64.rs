//! The stubs' machine code for aarch64.
//!
//! The `tail` convention takes its first argument in `x2`. Of the registers that Cranelift allocates,
//! it clobbers `x0` to `x15` and all vector registers. The function has calls, so it has saved `lr`.

use super::Target;
use cranelift_codegen::binemit::Reloc;

pub(super) const TARGET: Target = Target {
    reloc: Reloc::Arm64Call,
    reloc_offset: 0,
    blank_call: &CALL.to_le_bytes(),
    alignment: 4,
    call: |distance| branch(CALL, distance),
    jump: |distance| branch(JUMP, distance),
    save,
    restore,
};

const CALL: u32 = 0x9400_0000;
const JUMP: u32 = 0x1400_0000;
const RET: u32 = 0xd65f_03c0;

fn branch(opcode: u32, distance: i32) -> Vec<u8> {
    bytes([opcode | ((distance >> 2).cast_unsigned() & 0x03ff_ffff)])
}

fn bytes(words: impl IntoIterator<Item = u32>) -> Vec<u8> {
    words.into_iter().flat_map(u32::to_le_bytes).collect()
}

/// `opcode` on each pair of the first `count` registers.
fn pairs(opcode: u32, count: u32) -> impl DoubleEndedIterator<Item = u32> {
    (0..count / 2).map(move |pair| opcode | ((2 * pair + 1) << 10) | (2 * pair))
}

fn save(argument: u32) -> Vec<u8> {
    let integers = pairs(0xa9bf_03e0, 16); // stp xA, xB, [sp, #-16]!
    let vectors = pairs(0xadbf_03e0, 32); // stp qA, qB, [sp, #-32]!
    let rest = [
        0xd280_0002 | ((argument & 0xffff) << 5), // movz x2, #low
        0xf2a0_0002 | ((argument >> 16) << 5),    // movk x2, #high, lsl #16
        0xcb02_03a2,                              // sub x2, x29, x2
        0xf940_0042,                              // ldr x2, [x2]
        RET,
    ];
    bytes(integers.chain(vectors).chain(rest))
}

fn restore() -> Vec<u8> {
    let vectors = pairs(0xacc1_03e0, 32); // ldp qA, qB, [sp], #32
    let integers = pairs(0xa8c1_03e0, 16); // ldp xA, xB, [sp], #16
    bytes(vectors.rev().chain(integers.rev()).chain([RET]))
}
