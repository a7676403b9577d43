//! Assembles a vector from bytes of others, with the shuffles that the target does best.

use super::Lowering;
use crate::loops::cost::vector::{ZIPS, unzip};
use crate::loops::kernel::vector::{Bytes, Op, Vector, ZERO_BYTE};
use cranelift_codegen::ir::Opcode;
use cranelift_codegen::ir::types::I8X16;
use smallvec::SmallVec;

/// Where one byte comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Pick {
    Byte(Vector, u8),
    Zero,
    Any,
}

/// How many instructions a byte is traced back through. Each `bor` on the way doubles the work.
const TRACE_DEPTH: u32 = 6;

type Picks = [Pick; 16];

impl Lowering<'_> {
    pub(super) fn permute(&mut self, picks: Picks) -> Option<Vector> {
        self.code.budget.spend(90).ok()?;
        let sources = sources(&picks);
        let zeros = picks.contains(&Pick::Zero);
        let mut options = Vec::new();
        match sources[..] {
            _ if zeros => {}
            [only] if matches(&numbered(&picks, only), &std::array::from_fn(|at| at as u8)) => {
                return Some(only);
            }
            [only] => options.push(self.shuffle(&picks, only, only)),
            [a, b] => options.extend([self.shuffle(&picks, a, b), self.shuffle(&picks, b, a)]),
            _ => options.extend(ZIPS.map(|zip| self.zip_of_parts(&picks, zip))),
        }
        options.push(self.tables(&picks, &sources));
        let [vector] = self.cheapest(options.into_iter().map(|option| Some([option?])))?;
        Some(vector)
    }

    /// The same byte, before shuffles, shifts and masks moved it.
    pub(super) fn trace(&self, pick: Pick) -> Pick {
        self.trace_within(pick, TRACE_DEPTH)
    }

    fn trace_within(&self, pick: Pick, depth: u32) -> Pick {
        let (Pick::Byte(vector, byte), 1..) = (pick, depth) else {
            return pick;
        };
        self.code.budget.charge(1);
        let (inst, at) = (&self.code[vector], usize::from(byte));
        let from =
            |arg: usize, byte| self.trace_within(Pick::Byte(inst.args[arg], byte), depth - 1);
        let size = inst.ty.lane_type().bytes() as u8;
        match inst.op {
            Op::Shuffle(mask) => from(usize::from(mask[at] / 16), mask[at] % 16),
            Op::Table(table) if table[at] == ZERO_BYTE => Pick::Zero,
            Op::Table(table) => from(0, table[at]),
            Op::Apply(Opcode::Bor) => match (from(0, byte), from(1, byte)) {
                (Pick::Zero, other) | (other, Pick::Zero) => other,
                _ => pick,
            },
            Op::Apply(Opcode::Band) => match self.code[inst.args[1]].op {
                Op::Constant(mask) if mask[at] == 0 => Pick::Zero,
                Op::Constant(mask) if mask[at] == 0xff => from(0, byte),
                _ => pick,
            },
            Op::Shift(opcode @ (Opcode::Ishl | Opcode::Ushr), amount) => {
                let whole = self
                    .g
                    .as_const(amount)
                    .filter(|&bits| bits % 8 == 0 && bits / 8 < size.into());
                match (opcode, whole.map(|bits| bits as u8 / 8)) {
                    (_, None) => pick,
                    (Opcode::Ishl, Some(by)) if byte % size >= by => from(0, byte - by),
                    (Opcode::Ushr, Some(by)) if byte % size + by < size => from(0, byte + by),
                    _ => Pick::Zero,
                }
            }
            _ => pick,
        }
    }

    /// One shuffle. The free bytes are filled in so as to make it a cheap one.
    fn shuffle(&mut self, picks: &Picks, a: Vector, b: Vector) -> Option<Vector> {
        let wanted = numbered(picks, a);
        let known = ZIPS.into_iter().chain([1, 2, 4].map(unzip));
        let agrees = |mask: &Bytes| {
            matches(
                &wanted,
                &mask.map(|byte| if a == b { byte % 16 } else { byte }),
            )
        };
        let masks = known.filter(agrees).chain([whole_words(&wanted)]);
        let options: Vec<_> = masks
            .map(|mask| Some([self.code.push(Op::Shuffle(mask), I8X16, &[a, b])?]))
            .collect();
        self.cheapest(options).map(|[vector]| vector)
    }

    /// The shuffle `mask` of two vectors that are each assembled from fewer sources.
    fn zip_of_parts(&mut self, picks: &Picks, mask: Bytes) -> Option<Vector> {
        let mut parts = [[Pick::Any; 16]; 2];
        for (&pick, byte) in picks.iter().zip(mask.map(usize::from)) {
            parts[byte / 16][byte % 16] = pick;
        }
        let [left, right] = parts.each_ref().map(|part| sources(part).len());
        if left.min(right) == 0 || left + right > sources(picks).len() {
            return None;
        }
        let args = [self.permute(parts[0])?, self.permute(parts[1])?];
        self.code.push(Op::Shuffle(mask), I8X16, &args)
    }

    /// Each source's bytes put in place, with zeros between them, and all joined.
    fn tables(&mut self, picks: &Picks, sources: &[Vector]) -> Option<Vector> {
        let mut joined = None;
        for &source in sources {
            let table = picks.map(|pick| match pick {
                Pick::Byte(from, byte) if from == source => byte,
                _ => ZERO_BYTE,
            });
            let part = self.code.push(Op::Table(table), I8X16, &[source])?;
            joined = match joined {
                Some(others) => Some(self.code.push(
                    Op::Apply(Opcode::Bor),
                    I8X16,
                    &[others, part],
                )?),
                None => Some(part),
            };
        }
        joined
    }
}

fn sources(picks: &Picks) -> SmallVec<[Vector; 4]> {
    let mut sources = SmallVec::new();
    for pick in picks {
        if let Pick::Byte(source, _) = pick
            && !sources.contains(source)
        {
            sources.push(*source);
        }
    }
    sources
}

/// The picks as a shuffle's mask, where `first` is the first of at most two sources.
fn numbered(picks: &Picks, first: Vector) -> [Option<u8>; 16] {
    picks.map(|pick| match pick {
        Pick::Byte(source, byte) => Some(if source == first { byte } else { byte + 16 }),
        Pick::Zero | Pick::Any => None,
    })
}

fn matches(wanted: &[Option<u8>; 16], mask: &Bytes) -> bool {
    wanted
        .iter()
        .zip(mask)
        .all(|(wanted, &byte)| wanted.is_none_or(|wanted| wanted == byte))
}

/// Fills each free byte like the one in a neighbouring 32-bit word.
fn whole_words(wanted: &[Option<u8>; 16]) -> Bytes {
    std::array::from_fn(|at| {
        [0, 4, 8, 12]
            .iter()
            .find_map(|flip| wanted[at ^ flip])
            .unwrap_or(0)
    })
}
