//! Random choices, leaning to the values at which compilers go wrong.

use cranelift_codegen::ir::{Type, types};

/// A seeded source of choices. A clone makes the same ones.
#[derive(Clone)]
pub struct Dice(fastrand::Rng);

impl Dice {
    pub fn new(seed: u64) -> Self {
        // Neighbouring seeds must not give related sequences.
        let scrambled = fastrand::Rng::with_seed(seed).u64(..);
        Self(fastrand::Rng::with_seed(scrambled))
    }

    pub fn bits(&mut self) -> u64 {
        self.0.u64(..)
    }

    pub fn percent(&mut self, chance: u32) -> bool {
        self.0.u32(..100) < chance
    }

    pub fn below(&mut self, limit: usize) -> usize {
        self.0.u64(..limit as u64) as usize
    }

    /// Both ends are included.
    pub fn between(&mut self, low: i64, high: i64) -> i64 {
        self.0.i64(low..=high)
    }

    pub fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.below(items.len())].clone()
    }

    /// Picks from pairs of weight and item.
    pub fn weighted<T: Clone>(&mut self, items: &[(u32, T)]) -> T {
        let mut left = self.0.u32(..items.iter().map(|item| item.0).sum::<u32>());
        for (weight, item) in items {
            if left < *weight {
                return item.clone();
            }
            left -= weight;
        }
        unreachable!("the roll is below the sum of the weights")
    }

    pub fn shuffle<T>(&mut self, items: &mut [T]) {
        self.0.shuffle(items);
    }

    /// Mostly `value`, and sometimes a neighbour.
    pub fn around(&mut self, value: i64) -> i64 {
        value.wrapping_add(self.weighted(&[(8, 0), (1, -1), (1, 1)]))
    }

    /// A value at or next to a limit of some integer type of at most `bits` bits.
    pub fn limit(&mut self, bits: u32) -> i64 {
        let width = self.pick(&[8, 8, 16, 16, 32, 64]).min(bits);
        let half = 1i64 << (width - 1);
        let (max, all) = (half.wrapping_sub(1), half.wrapping_mul(2).wrapping_sub(1));
        let limit = self.pick(&[0, max, half, half.wrapping_neg(), all, all.wrapping_add(1)]);
        limit.wrapping_add(self.pick(&[0, 0, 0, -1, 1]))
    }

    /// A small, boundary or arbitrary integer.
    pub fn integer(&mut self, bits: u32) -> i64 {
        match self.below(10) {
            0..=2 => self.between(0, 9),
            3 => self.between(0, 255),
            4 => self.between(-128, 127),
            5 => self.between(-32768, 65535),
            6 => 1 << self.below(bits as usize),
            7 | 8 => self.limit(bits),
            _ => self.bits() as i64,
        }
    }

    /// A float of everyday size.
    pub fn sensible_float(&mut self) -> f64 {
        self.between(-1200, 1200) as f64 / self.pick(&[1.0, 2.0, 4.0, 7.0, 1000.0])
    }

    /// A float at which conversions and comparisons change their answer.
    pub fn boundary_float(&mut self, ty: Type) -> u64 {
        let power = |exponent| 2f64.powi(exponent);
        let magnitude = match self.below(3) {
            0 => self.pick(&[0.0, 0.5, 1.0, 1.5, 2.5, 255.0, 32767.0, f64::INFINITY]),
            1 => power(self.pick(&[23, 24, 31, 31, 32, 52, 53, 63, 64, 127, -126, -149])),
            _ => self.pick(&[0.0, power(31) - 1.0, power(31) + 1.0, power(32) - 1.0]),
        };
        let bits = float_bits(ty, magnitude * self.pick(&[1.0, -1.0]));
        // The neighbours of infinity and of zero include signalling and quiet NaNs.
        truncate(ty, self.around(bits as i64) as u64)
    }

    /// The bits of a scalar of any type.
    pub fn scalar(&mut self, ty: Type) -> u64 {
        if ty.is_int() {
            truncate(ty, self.integer(ty.bits()) as u64)
        } else if self.percent(80) {
            float_bits(ty, self.sensible_float())
        } else {
            self.boundary_float(ty)
        }
    }
}

/// The bits of `value`, rounded to the float type `ty`.
pub fn float_bits(ty: Type, value: f64) -> u64 {
    match ty {
        types::F32 => (value as f32).to_bits().into(),
        _ => value.to_bits(),
    }
}

/// Clears the bits that do not fit `ty`.
pub fn truncate(ty: Type, bits: u64) -> u64 {
    bits & (u64::MAX >> (64 - ty.bits()))
}

/// The signed value of the bits that fit `ty`.
pub fn signed(ty: Type, bits: u64) -> i64 {
    let spare = 64 - ty.bits();
    (bits << spare) as i64 >> spare
}
