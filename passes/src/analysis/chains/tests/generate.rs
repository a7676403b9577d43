//! Random blocks, dense in near misses: few variables, and regions that often line up.

use crate::analysis::chains::{Divergence, Effects, Predicate, Region, Var};
use fastrand::Rng;

const FLAG: Var = Var(2);
const ADDRESS: Var = Var(3);

pub struct Block {
    pub divergence: Divergence,
    pub insts: Vec<Inst>,
}

#[derive(Clone, Copy)]
pub struct Operand {
    pub region: Region,
    pub is_indirect: bool,
}

#[derive(Default)]
pub struct Inst {
    pub lanes: u32,
    pub channel: Option<u32>,
    pub predicate: Option<Predicate>,
    pub is_select: bool,
    pub source: Option<Operand>,
    pub results: Vec<Operand>,
    pub lifetime: Option<Var>,
    pub is_barrier: bool,
}

impl Block {
    pub fn new(rng: &mut Rng) -> Self {
        let divergence = [Divergence::Uniform, Divergence::Divergent][usize::from(rng.u8(..4) > 0)];
        // Near the end of a word, so that regions straddle two.
        let origin = rng.choice([0, 50, 61]).unwrap();
        let insts = (0..rng.u32(..24)).map(|_| Inst::new(rng, origin)).collect();
        Self { divergence, insts }
    }
}

impl Inst {
    fn new(rng: &mut Rng, origin: u32) -> Self {
        let lanes = rng.choice([1, 2, 4, 4, 4, 8]).unwrap();
        let first = rng.choice([0, 0, 0, 2, 4]).unwrap();
        let roughly_first = |rng: &mut Rng| {
            if rng.u8(..8) == 0 {
                rng.u32(..5)
            } else {
                first
            }
        };
        let operand = |rng: &mut Rng| {
            let shapes = [
                (4, 4),
                (4, 4),
                (4, 4),
                (2, 4),
                (1, 4),
                (4, 8),
                (8, 8),
                (4, 0),
                (4, 3),
            ];
            let (size, stride) = rng.choice(shapes).unwrap();
            let offset = roughly_first(rng) * stride + rng.choice([0, 0, 0, size]).unwrap();
            let region = match rng.u8(..12) {
                0 => Region::strided(FLAG, roughly_first(rng), 1, 1, lanes),
                1 => Region::strided(ADDRESS, 0, 2, 2, lanes),
                n => Region::strided(Var((n < 4).into()), origin + offset, size, stride, lanes),
            };
            Operand {
                region,
                is_indirect: rng.u8(..15) == 0,
            }
        };
        Self {
            lanes,
            channel: (rng.u8(..5) > 0).then(|| roughly_first(rng)),
            predicate: (rng.u8(..5) < 2).then(|| Predicate {
                flag: FLAG,
                first_bit: roughly_first(rng),
                lanes,
                inverted: rng.u8(..6) == 0,
            }),
            is_select: rng.u8(..5) == 0,
            source: (rng.u8(..4) > 0).then(|| operand(rng)),
            results: (0..rng.choice([0, 1, 1, 1, 2]).unwrap())
                .map(|_| operand(rng))
                .collect(),
            lifetime: (rng.u8(..25) == 0).then(|| Var(rng.u32(..3))),
            is_barrier: rng.u8(..40) == 0,
        }
    }

    /// The predicate that turns lanes off.
    pub fn guard(&self) -> Option<Predicate> {
        self.predicate.filter(|_| !self.is_select)
    }

    /// Each use in the order of description, with the predicate that it is under.
    pub fn uses(&self) -> Vec<(Operand, Option<Predicate>)> {
        let direct = |region| Operand {
            region,
            is_indirect: false,
        };
        let flag = |p: Predicate| direct(Region::strided(p.flag, p.first_bit, 1, 1, p.lanes));
        let mut uses = Vec::from_iter(self.predicate.map(|p| (flag(p), None)));
        uses.extend(self.source.map(|source| (source, self.guard())));
        let indirect = self
            .source
            .iter()
            .chain(&self.results)
            .filter(|o| o.is_indirect);
        uses.extend(indirect.map(|_| (direct(self.address()), self.guard())));
        uses
    }

    fn address(&self) -> Region {
        Region::strided(ADDRESS, 0, 2, 2, self.lanes)
    }

    pub fn describe(&self, fx: &mut Effects) {
        match self.predicate {
            Some(predicate) if self.is_select => _ = fx.selects(predicate),
            Some(predicate) => _ = fx.predicated(predicate),
            None => {}
        }
        match self.source {
            Some(o) if o.is_indirect => _ = fx.read_indirect(o.region, self.address()),
            Some(o) => _ = fx.read(o.region),
            None => {}
        }
        for result in &self.results {
            if result.is_indirect {
                fx.write_indirect(result.region, self.address());
            } else {
                fx.write(result.region);
            }
        }
        self.channel.inspect(|&first| fx.masked(first));
        self.lifetime.inspect(|&var| fx.lifetime(var));
        if self.is_barrier {
            fx.barrier();
        }
    }
}

impl Operand {
    /// Each lane with each unit of its element.
    pub fn units(self) -> impl Iterator<Item = (u32, u32)> {
        let r = self.region;
        (0..r.count).flat_map(move |lane| {
            (0..r.size).map(move |unit| (lane, r.offset + lane * r.stride + unit))
        })
    }
}
