//! The exports of every Rust kernel. `driver.c` is its twin for C.
//!
//! A kernel defines `prepare`, which allocates the buffers for `n` elements and returns a closure
//! that runs one round.

#![allow(dead_code, reason = "no kernel needs every kind of buffer")]

use core::arch::wasm32::{memory_grow, memory_size, unreachable};
use core::hint::black_box;
use core::{ptr, slice};

const PAGE: usize = 65536;
const GAP: usize = 16;

/// A type for which any bytes are a value.
pub trait Plain: Copy {}
impl Plain for u8 {}
impl Plain for i16 {}
impl Plain for u16 {}
impl Plain for i32 {}
impl Plain for u32 {}
impl Plain for u64 {}
impl Plain for f32 {}
impl Plain for f64 {}

/// Hands out buffers, aligned as `malloc` would. The checksum covers them and the gaps between them.
pub struct Arena {
    end: usize,
    state: u32,
}

impl Arena {
    fn next(&mut self) -> u32 {
        self.state = self.state.wrapping_mul(1664525).wrapping_add(1013904223);
        self.state >> 8
    }

    pub fn random<T: Plain>(&mut self, count: usize) -> &'static mut [T] {
        let buffer = self.end;
        self.end += (count * size_of::<T>()).next_multiple_of(16) + GAP;
        while self.end > memory_size(0) * PAGE {
            assert!(memory_grow(0, 1) != usize::MAX);
        }
        for address in buffer..self.end {
            // SAFETY: the memory has grown past this address, and nothing else owns it.
            unsafe { (address as *mut u8).write((self.next() >> 16) as u8) };
        }
        // SAFETY: the range is aligned, initialized, and handed out once.
        unsafe { slice::from_raw_parts_mut(buffer as *mut T, count) }
    }

    pub fn floats<T: Plain + From<f32>>(&mut self, count: usize, limit: f32) -> &'static mut [T] {
        let buffer = self.random(count);
        buffer.fill_with(|| T::from((self.next() as f32 / 8388608.0 - 1.0) * limit));
        buffer
    }

    pub fn text(&mut self, size: usize) -> &'static mut [u8] {
        const SAMPLE: &[u8] = b"The Quick brown Fox jumps over a lazy Dog, 42 times.\n";
        let buffer = self.random(size);
        buffer.fill_with(|| SAMPLE[self.next() as usize % SAMPLE.len()]);
        buffer
    }
}

static mut START: usize = 0;
static mut END: usize = 0;
static mut RESULTS: u64 = 0;
static mut CAPTURES: [u64; 16] = [0; 16];
static mut STEP: Option<*mut dyn FnMut() -> u64> = None;

#[unsafe(no_mangle)]
extern "C" fn setup(seed: u32, n: usize) {
    // SAFETY: there is one thread, the exports do not call each other, and the closure that held
    // the last buffers is overwritten. The assertion shows that the new one fits.
    unsafe {
        if START == 0 {
            START = memory_size(0) * PAGE;
        }
        let mut arena = Arena {
            end: START,
            state: seed,
        };
        // A gap in front shows a write below the first buffer.
        arena.random::<u8>(0);
        let step = crate::prepare(&mut arena, n);
        assert!(size_of_val(&step) <= size_of::<[u64; 16]>() && align_of_val(&step) <= 8);
        let place = (&raw mut CAPTURES).cast();
        ptr::write(place, step);
        STEP = Some(place);
        (END, RESULTS) = (arena.end, 0);
    }
}

#[unsafe(no_mangle)]
extern "C" fn run(rounds: u32) {
    // SAFETY: there is one thread, and `setup` left a closure there.
    unsafe {
        let step = &mut *STEP.unwrap();
        for _ in 0..rounds {
            // Otherwise a kernel that only reads would be called once for all rounds.
            let result = black_box(&mut *step)();
            RESULTS = RESULTS.wrapping_mul(31).wrapping_add(result);
        }
    }
}

#[unsafe(no_mangle)]
extern "C" fn checksum() -> u64 {
    // SAFETY: there is one thread, and `setup` initialized the whole range.
    unsafe {
        (START..END).fold(RESULTS, |hash, address| {
            (hash ^ u64::from((address as *const u8).read())).wrapping_mul(0x100000001b3)
        })
    }
}

#[panic_handler]
fn panic(_: &core::panic::PanicInfo) -> ! {
    unreachable()
}
