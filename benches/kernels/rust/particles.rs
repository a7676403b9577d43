//! Moves particles whose arrays are fields of a struct.

#![no_std]

#[path = "../support/driver.rs"]
mod driver;

use core::hint::black_box;

struct Particles {
    position: &'static mut [f64],
    velocity: &'static mut [f64],
    count: usize,
}

#[inline(never)]
fn kernel(particles: &mut Particles, dt: f64) {
    for i in 0..particles.count {
        particles.velocity[i] -= 9.81 * dt;
        particles.position[i] += particles.velocity[i] * dt;
    }
}

fn prepare(arena: &mut driver::Arena, n: usize) -> impl FnMut() -> u64 + use<> {
    let mut particles = Particles {
        position: arena.floats(n, 100.0),
        velocity: arena.floats(n, 1.0),
        count: n,
    };
    move || {
        kernel(black_box(&mut particles), black_box(0.01));
        0
    }
}
