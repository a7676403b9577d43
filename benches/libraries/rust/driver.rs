//! A kernel's exports, for every library in Rust. `support/driver.c` is its twin.
//!
//! A driver defines `prepare`, which makes the inputs and returns a closure that does one round.
//! That is the same every time, and returns its outputs.

use std::cell::RefCell;
use std::hint::black_box;

type Round = Box<dyn Fn() -> Vec<u8>>;

thread_local! {
    static ROUND: RefCell<Option<Round>> = const { RefCell::new(None) };
    static OUTPUT: RefCell<Vec<u8>> = const { RefCell::new(Vec::new()) };
}

/// The source of the inputs.
pub struct Random(u32);

impl Random {
    /// From -1 to 1.
    pub fn signed(&mut self) -> f32 {
        self.0 = self.0.wrapping_mul(1664525).wrapping_add(1013904223);
        (self.0 >> 8) as f32 / 8388608.0 - 1.0
    }
}

#[unsafe(no_mangle)]
extern "C" fn setup(seed: u32, _size: u32) {
    ROUND.with_borrow_mut(|round| {
        round.get_or_insert_with(|| Box::new(crate::prepare(Random(seed))));
    });
}

#[unsafe(no_mangle)]
extern "C" fn run(rounds: u32) {
    ROUND.with_borrow(|round| {
        let round = round.as_ref().expect("`setup` comes first");
        (0..rounds).for_each(|_| OUTPUT.set(black_box(round)()));
    });
}

#[unsafe(no_mangle)]
extern "C" fn checksum() -> u64 {
    let absorb = |hash: u64, &byte: &u8| (hash ^ u64::from(byte)).wrapping_mul(0x100000001b3);
    OUTPUT.with_borrow(|output| output.iter().fold(0xcbf29ce484222325, absorb))
}
