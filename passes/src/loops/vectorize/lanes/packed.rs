//! Chooses code for the leaves of [packs](crate::loops::vectorize::packs), and for their variables
//! and stores.

use super::permute::Pick;
use super::{Lanes, Lowering};
use crate::analysis::expr::{Expr, Sign, int};
use crate::loops::analysis::Recurrence;
use crate::loops::kernel::vector::{Op, Place, Register, Store, Vector};
use crate::loops::kernel::{Extract, Outcome};
use crate::loops::vectorize::packs::{Leaf, Packer};
use cranelift_codegen::ir::Type;

impl Lowering<'_> {
    pub(in crate::loops::vectorize) fn packer(&mut self) -> Packer<'_> {
        Packer {
            g: self.g,
            packs: &mut self.packs,
            streams: self.streams,
            lanes: self.shape.lanes as usize,
        }
    }

    /// The leaf `e` in lanes of `width`.
    pub(super) fn packed(&mut self, e: Expr, width: u32) -> Option<Lanes> {
        let (bits, count) = (self.g.bits(e), self.code.target.lanes(width) as usize);
        match self.packs.leaf(e)?.clone() {
            Leaf::Loads(_) => (width >= bits).then(|| self.load(e, width, Pick::Zero))?,
            Leaf::Variables => (width == bits).then(|| self.variables.get(&e).cloned())?,
            Leaf::Scalars(lanes) => lanes
                .chunks(count)
                .map(|own| self.built(own, width))
                .collect(),
            Leaf::Picked(homes) => {
                let size = width as usize / 8;
                let vectors = homes.chunks(count).map(|homes| {
                    let mut picks = [Pick::Any; 16];
                    for (bytes, &(pack, lane)) in picks.chunks_mut(size).zip(homes) {
                        let source = self.low(pack, width)?[lane / count];
                        for (pick, byte) in bytes.iter_mut().zip(lane % count * size..) {
                            *pick = Pick::Byte(source, byte as u8);
                        }
                    }
                    self.permute(picks)
                });
                vectors.collect()
            }
        }
    }

    /// One vector of the scalars `lanes`, which are integers of any size or floats of `width`.
    fn built(&mut self, lanes: &[Expr], width: u32) -> Option<Vector> {
        let resized = |&e: &Expr| match self.g.ty(e).is_int() {
            true => self.g.resize(e, int(width), Sign::Unsigned),
            false => e,
        };
        let lanes = Vec::from_iter(lanes.iter().map(resized));
        let ty = self.vector_of(self.g.ty(lanes[0]));
        if let Some(bits) = lanes
            .iter()
            .map(|&e| self.g.as_const(e))
            .collect::<Option<Vec<_>>>()
        {
            return self.constant(ty, |lane| bits[lane as usize]);
        }
        let is_invariant = lanes.iter().all(|&e| self.g.is_invariant(e));
        if is_invariant && lanes.iter().any(|&e| e != lanes[0]) {
            return self.scalars(&lanes, &[], &[]);
        }
        let first = self.scalar(lanes[0])?;
        let mut vector = self.code.push(Op::Broadcast, ty, &[first])?;
        for (lane, &e) in (0..).zip(&lanes).filter(|own| *own.1 != lanes[0]) {
            let scalar = self.scalar(e)?;
            vector = self.code.push(Op::Insert(lane), ty, &[vector, scalar])?;
        }
        Some(vector)
    }

    /// Gives `variables`, one for each lane, their registers. Returns those.
    pub(in crate::loops::vectorize) fn hold(
        &mut self,
        variables: &[&Recurrence],
    ) -> Option<Vec<Register>> {
        let ty = self.vector_of(self.g.ty(variables[0].current));
        let (mut registers, mut reads) = (Vec::new(), Lanes::new());
        let vectors = Vec::from_iter(variables.chunks(ty.lane_count() as usize));
        for (at, own) in vectors.iter().enumerate() {
            // Lanes that only repeat others need no register of their own.
            let twin = vectors[..at]
                .iter()
                .position(|other| other[0].current == own[0].current);
            let (register, read) = match twin {
                Some(twin) => (registers[twin], reads[twin]),
                None => {
                    let inits = Vec::from_iter(own.iter().map(|own| own.init));
                    let init = self.built(&inits, ty.lane_bits())?;
                    self.code.register(ty, init)?
                }
            };
            registers.push(register);
            reads.push(read);
        }
        let currents = Vec::from_iter(variables.iter().map(|own| own.current));
        let leaf = self.packer().variables(&currents);
        self.variables.insert(leaf, reads);
        Some(registers)
    }

    /// Sets the `registers` of `variables` to their next values. Returns the outcome of each.
    pub(in crate::loops::vectorize) fn advance(
        &mut self,
        variables: &[&Recurrence],
        registers: &[Register],
    ) -> Option<Vec<Outcome>> {
        let ty = self.g.ty(variables[0].current);
        let pack = self
            .packer()
            .pack(&Vec::from_iter(variables.iter().map(|own| own.next)));
        let next = self.low(pack, ty.bits())?;
        self.code.commit(&next);
        for (&register, &vector) in registers.iter().zip(&next).rev() {
            self.code.set_next(register, vector);
        }
        let count = self.code.target.lanes(ty.bits()) as usize;
        let outcome = |lane: usize| {
            let scalar = self.g.fresh(ty);
            Outcome {
                register: registers[lane / count],
                extract: Extract::Lane((lane % count) as u8),
                scalar,
                value: scalar,
            }
        };
        Some((0..variables.len()).map(outcome).collect())
    }

    /// Stores the first `count` lanes of `pack`, which are of type `ty`, from `place` on.
    pub(in crate::loops::vectorize) fn store_lanes(
        &mut self,
        (pack, ty): (Expr, Type),
        count: usize,
        place: Place,
    ) -> Option<Vec<Store>> {
        let (lanes, bytes) = (self.low(pack, ty.bits())?, count * ty.bytes() as usize);
        let mut stores = Vec::new();
        for (&vector, done) in lanes.iter().zip((0..bytes).step_by(16)) {
            let own = 0..(bytes - done).min(16);
            stores.extend(self.store_bytes(vector, own, place.plus(done as i64))?);
        }
        Some(stores)
    }
}
