//! The XOR checksum of a message, as NMEA has it.

#![no_std]

#[path = "../support/driver.rs"]
mod driver;

#[inline(never)]
fn kernel(message: &[u8]) -> u8 {
    message.iter().fold(0, |sum, byte| sum ^ byte)
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let message = arena.text(n);
    move || kernel(message).into()
}
