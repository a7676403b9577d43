//! The stubs' machine code for x86-64.
//!
//! The `tail` convention takes its first argument in `rdi`, and preserves only `rbx`, `rbp` and `r12`
//! to `r15`. Cranelift uses 128 bits of 16 vector registers, which is what `fxsave` stores.

use super::Target;
use cranelift_codegen::binemit::Reloc;

pub(super) const TARGET: Target = Target {
    reloc: Reloc::X86CallPCRel4,
    reloc_offset: 1,
    blank_call: &[0xe8, 0, 0, 0, 0],
    alignment: 1,
    call: |distance| branch(0xe8, distance),
    jump: |distance| branch(0xe9, distance),
    save,
    restore,
};

fn branch(opcode: u8, distance: i32) -> Vec<u8> {
    [&[opcode], &(distance - 5).to_le_bytes()[..]].concat()
}

/// Its own return address stays on the stack. With nine registers, that keeps the stack aligned.
#[rustfmt::skip]
fn save(argument: u32) -> Vec<u8> {
    let displacement = argument.wrapping_neg().to_le_bytes();
    let code: [&[u8]; _] = [
        &[0x50, 0x51, 0x52, 0x56, 0x57],                   // push rax, rcx, rdx, rsi, rdi
        &[0x41, 0x50, 0x41, 0x51, 0x41, 0x52, 0x41, 0x53], // push r8 to r11
        &[0x48, 0x81, 0xec, 0x00, 0x02, 0x00, 0x00],       // sub rsp, 512
        &[0x48, 0x0f, 0xae, 0x04, 0x24],                   // fxsave64 [rsp]
        &[0x48, 0x8b, 0xbd], &displacement,                // mov rdi, [rbp - argument]
        &[0xff, 0xb4, 0x24, 0x48, 0x02, 0x00, 0x00],       // push [rsp + 584]
        &[0xc3],                                           // ret
    ];
    code.concat()
}

#[rustfmt::skip]
fn restore() -> Vec<u8> {
    let code: [&[u8]; _] = [
        &[0x8f, 0x84, 0x24, 0x48, 0x02, 0x00, 0x00],       // pop [rsp + 584]
        &[0x48, 0x0f, 0xae, 0x0c, 0x24],                   // fxrstor64 [rsp]
        &[0x48, 0x81, 0xc4, 0x00, 0x02, 0x00, 0x00],       // add rsp, 512
        &[0x41, 0x5b, 0x41, 0x5a, 0x41, 0x59, 0x41, 0x58], // pop r11 to r8
        &[0x5f, 0x5e, 0x5a, 0x59, 0x58],                   // pop rdi, rsi, rdx, rcx, rax
        &[0xc3],                                           // ret
    ];
    code.concat()
}
