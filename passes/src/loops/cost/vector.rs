//! Which vector operations each target has, and what they cost.
//!
//! The figures count the instructions in Cranelift's lowering rules. An operation that has no
//! rule, or whose rule calls a library, has no cost here and is never used.

use crate::analysis::expr::Sign;
use crate::analysis::machine::{Architecture, Level, Machine};
use crate::loops::kernel::vector::{Bytes, Manner, Op, Store, VectorInst};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};

impl Machine {
    /// The cost of `count` vector instructions, in integer instructions. A processor has fewer units
    /// for them, and they take longer.
    pub(crate) fn against_scalar(self, count: f64) -> f64 {
        match self.is_legacy_sse {
            // Two-operand instructions need copies, and cannot read unaligned memory.
            true => 1.9 * count,
            false => 1.7 * count,
        }
    }

    pub(crate) fn store_cost(self, store: &Store, is_private: bool) -> u32 {
        let lanes = store.ty.lane_count();
        match store.manner {
            Manner::Always if store.is_contiguous() => 1,
            Manner::Always => 2 * lanes,
            Manner::IfChanged(_) => 1 + self.change_test_cost(lanes, is_private),
        }
    }

    /// The extra cost, on the usual path, of storing only those of `lanes` lanes that changed. In a
    /// private heap that is the test of the page. Elsewhere it is the test of the mask, and a share
    /// of the loop over lanes.
    pub(crate) fn change_test_cost(self, lanes: u32, is_private: bool) -> u32 {
        let high_bits = if self.is_x86() { 1 } else { 6 };
        match is_private || lanes == 1 {
            true => 4,
            false => 4 + high_bits + 2 * lanes,
        }
    }

    /// About how many cycles `inst` takes to give its result.
    pub(crate) fn latency(self, inst: &VectorInst) -> u32 {
        let is_slow = inst.ty.lane_type().is_float() || inst.op == Op::Apply(Opcode::Imul);
        // The lanes of a gather are computed side by side.
        let steps = match inst.op {
            Op::Scalars(_, cost) => cost.min(inst.ty.lane_count() + 8),
            _ => self.cost(inst).unwrap_or(1),
        };
        steps + 1 + u32::from(is_slow)
    }

    pub(crate) fn cost(self, inst: &VectorInst) -> Option<u32> {
        let bits = inst.ty.lane_bits();
        match inst.op {
            Op::Splat(_) | Op::Constant(_) | Op::Load(_) | Op::AndNot | Op::Pool => Some(1),
            Op::Read(_) | Op::Input(_) => Some(0),
            Op::Scalars(_, cost) => Some(cost),
            Op::Scalar(..) | Op::Broadcast | Op::Insert(_) | Op::Extract(_) => Some(1),
            Op::Total => Some(1 + 2 * inst.ty.lane_count().ilog2()),
            Op::Apply(Opcode::Fdiv | Opcode::Sqrt) => Some(super::DIVISION),
            Op::AddPairs(_) if bits == 32 => Some(3),
            Op::Apply(opcode) if is_everywhere(opcode, bits) => Some(1),
            op => match self.architecture {
                Architecture::X64(level) => x64_cost(op, bits, level),
                Architecture::Aarch64 => aarch64_cost(op, bits),
            },
        }
    }
}

fn is_everywhere(opcode: Opcode, bits: u32) -> bool {
    use Opcode::*;
    match opcode {
        Iadd | Isub | Ineg | Band | Bor | Bxor | Bnot | Fadd | Fsub | Fmul => true,
        FvpromoteLow | Fvdemote => true,
        UaddSat | SaddSat | UsubSat | SsubSat | AvgRound => bits <= 16,
        _ => false,
    }
}

fn x64_cost(op: Op, bits: u32, level: Level) -> Option<u32> {
    let from = |needed: Level, fast: u32, slow: u32| if level >= needed { fast } else { slow };
    let only = |needed: Level, cost: u32| (level >= needed).then_some(cost);
    let greater = if bits == 64 {
        from(Level::Sse42, 1, 9)
    } else {
        1
    };
    Some(match op {
        Op::Apply(opcode) => return x64_opcode_cost(opcode, bits, level),
        Op::LoadWide(..) => from(Level::Sse41, 1, 3),
        Op::Shift(Opcode::Sshr, _) if bits == 8 || bits == 64 => 5,
        Op::Shift(..) if bits == 8 => 2,
        Op::Shift(..) | Op::FloatCompare(_) | Op::PseudoMin | Op::PseudoMax | Op::Dot => 1,
        Op::Compare(IntCC::Equal) if bits == 64 => from(Level::Sse41, 1, 3),
        Op::Compare(IntCC::Equal) => 1,
        Op::Compare(IntCC::SignedLessThan) => greater,
        Op::Compare(IntCC::SignedLessThanOrEqual) => greater + 1,
        Op::Compare(IntCC::UnsignedLessThanOrEqual) if bits <= 16 => 2,
        Op::Compare(IntCC::UnsignedLessThanOrEqual) if bits == 32 => from(Level::Sse41, 2, 4),
        Op::Compare(_) => greater + 2,
        Op::Blend => from(Level::Sse41, 1, 3),
        Op::Shuffle(mask) => return x64_shuffle_cost(&mask, level),
        Op::Table(_) => return only(Level::Ssse3, 1),
        Op::WideMul(Sign::Signed, _) if bits == 32 => return only(Level::Sse41, 3),
        Op::WideMul(..) if bits >= 16 => 3,
        Op::AddPairs(_) if bits == 8 => return only(Level::Ssse3, 1),
        Op::AddPairs(sign) => sign.pick(3, 1),
        Op::LowIntsToDoubles | Op::DoublesToLowInts(Opcode::X86Cvtt2dq) => 1,
        Op::DoublesToLowInts(Opcode::FcvtToUintSat) => return only(Level::Sse41, 6),
        Op::DoublesToLowInts(_) => 4,
        _ => return None,
    })
}

fn x64_opcode_cost(opcode: Opcode, bits: u32, level: Level) -> Option<u32> {
    use Opcode::*;
    let from = |needed: Level, fast: u32, slow: u32| if level >= needed { fast } else { slow };
    let only = |needed: Level, cost: u32| (level >= needed).then_some(cost);
    Some(match (opcode, bits) {
        (Imul, 16) | (Smin | Smax, 16) | (Umin | Umax, 8) => 1,
        (Imul, 32) => from(Level::Sse41, 2, 7),
        (Imul, 64) => 8,
        (Smin | Smax, 64) => from(Level::Sse42, 4, 12),
        (Umin | Umax, 64) => from(Level::Sse42, 6, 14),
        (Umin | Umax, 16) => from(Level::Sse41, 1, 2),
        (Smin | Smax | Umin | Umax, _) => from(Level::Sse41, 1, 5),
        (Iabs, 64) => 3,
        (Iabs, _) => from(Level::Ssse3, 1, 3),
        (Popcnt, 8) => from(Level::Ssse3, 7, 12),
        (X86Pmulhrsw, 16) => return only(Level::Ssse3, 1),
        (UwidenLow | UwidenHigh, _) => 1,
        (SwidenLow, _) => from(Level::Sse41, 1, 2),
        (SwidenHigh, _) => 2,
        (Snarrow, 16 | 32) | (Unarrow, 16) => 1,
        (Unarrow, 32) => from(Level::Sse41, 1, 20),
        (Fabs | Fneg, _) => 3,
        (Fmin | Fmax, _) => 8,
        (Ceil | Floor | Trunc | Nearest, _) => return only(Level::Sse41, 1),
        (Fma, _) => return only(Level::Fma, 1),
        (FcvtFromSint, 32) | (X86Cvtt2dq, 32) => 1,
        (FcvtFromSint | FcvtFromUint, _) => 8,
        (FcvtToSintSat, 32) => 7,
        (FcvtToUintSat, 32) => from(Level::Sse41, 13, 16),
        _ => return None,
    })
}

fn x64_shuffle_cost(mask: &Bytes, level: Level) -> Option<u32> {
    let same_source = |bytes: &[u8]| bytes.iter().all(|byte| byte / 16 == bytes[0] / 16);
    let in_place = (0..).zip(mask).all(|(at, byte)| byte % 16 == at);
    if ZIPS.contains(mask) || moves_whole(mask, 4) && mask.chunks(8).all(same_source) {
        Some(1)
    } else if level < Level::Ssse3 {
        None
    } else if is_slide(mask) || level >= Level::Sse41 && in_place && moves_whole(mask, 2) {
        Some(1)
    } else {
        Some(3)
    }
}

fn aarch64_cost(op: Op, bits: u32) -> Option<u32> {
    use Opcode::*;
    Some(match op {
        Op::Apply(opcode) => match (opcode, bits) {
            (Imul, 64) => 8,
            (Smin | Smax | Umin | Umax, 64) | (Snarrow | Unarrow, _) => 2,
            (Imul | Smin | Smax | Umin | Umax | Iabs, _) | (Popcnt, 8) | (SqmulRoundSat, 16) => 1,
            (UwidenLow | UwidenHigh | SwidenLow | SwidenHigh, _) => 1,
            (Fabs | Fneg | Fmin | Fmax | Ceil | Floor | Trunc | Nearest | Fma, _) => 1,
            (FcvtFromSint | FcvtFromUint | FcvtToSintSat | FcvtToUintSat, _) => 1,
            _ => return None,
        },
        Op::Shuffle(mask) if ZIPS.contains(&mask) || is_slide(&mask) || is_unzip(&mask) => 1,
        Op::Shuffle(_) | Op::Dot | Op::FloatCompare(FloatCC::Unordered) => 3,
        Op::DoublesToLowInts(X86Cvtt2dq) => return None,
        Op::LoadWide(..) | Op::PseudoMin | Op::PseudoMax => 2,
        Op::LowIntsToDoubles | Op::DoublesToLowInts(_) => 2,
        _ => 1,
    })
}

/// Interleaves groups of `size` bytes from the low or high halves of two vectors.
pub(crate) const fn zip(size: usize, first_byte: usize) -> Bytes {
    let (mut mask, mut at) = ([0; 16], 0);
    while at < 16 {
        let group = at / size;
        mask[at] = (group % 2 * 16 + first_byte + group / 2 * size + at % size) as u8;
        at += 1;
    }
    mask
}

/// Takes the even groups of `size` bytes from two vectors.
pub(crate) fn unzip(size: usize) -> Bytes {
    std::array::from_fn(|at| (at / size * 2 * size + at % size) as u8)
}

/// The masks of [`zip`], which every target has as instructions.
pub(crate) const ZIPS: [Bytes; 8] = [
    zip(1, 0),
    zip(1, 8),
    zip(2, 0),
    zip(2, 8),
    zip(4, 0),
    zip(4, 8),
    zip(8, 0),
    zip(8, 8),
];

fn is_unzip(mask: &Bytes) -> bool {
    [1, 2, 4].into_iter().any(|size| unzip(size) == *mask)
}

fn is_slide(mask: &Bytes) -> bool {
    mask.windows(2).all(|pair| pair[1] == pair[0] + 1)
}

fn moves_whole(mask: &Bytes, size: usize) -> bool {
    let whole = |group: &[u8]| (0..).zip(group).all(|(at, &byte)| byte == group[0] + at);
    mask.chunks(size)
        .all(|group| usize::from(group[0]) % size == 0 && whole(group))
}
