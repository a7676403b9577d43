//! Loads and stores: contiguous, reversed or interleaved.
//!
//! No vector reaches outside the bytes that the group's rounds span in its stream.

use super::permute::Pick;
use super::{Lanes, Lowering, ints, vector_of};
use crate::expr::{Expr, Node, Sign, Space};
use crate::vectorize::code::{Op, Place, Vector};
use cranelift_codegen::ir::{Opcode, Type};
use std::collections::BTreeMap;
use std::ops::Range;

/// Where the lanes of one access are.
struct Layout {
    stream: usize,
    /// The offset of each lane's first byte.
    offsets: Vec<i64>,
    size: i64,
}

impl Layout {
    fn is_contiguous(&self) -> bool {
        self.offsets
            .windows(2)
            .all(|pair| pair[1] - pair[0] == self.size)
    }
}

impl Lowering<'_> {
    /// The load `e` in lanes of `width`. If they are wider than it is, it gets their low bytes
    /// and zeros above, or else their high bytes and anything below.
    pub(super) fn load(&mut self, e: Expr, width: u32, padding: Pick) -> Option<Lanes> {
        let layout = self.layout_of(e)?;
        let own_start = layout.offsets.iter().copied().min()?;
        // An instruction can read memory by itself only if the load has its type.
        let plain = layout.is_contiguous() && width == self.g.bits(e);
        let ty = if plain && self.code.target.reads_unaligned() {
            vector_of(self.g.ty(e))
        } else {
            ints(8)
        };
        if plain {
            let offsets = (own_start..).step_by(16).take(self.shape.vectors(width));
            let stream = layout.stream;
            return offsets
                .map(|offset| self.load_vector(Place { stream, offset }, ty))
                .collect();
        }
        // Interleaved accesses share the vectors of one grid; a lone one is better on its own.
        let grids = [self.extent(layout.stream).start, own_start];
        let options = grids.map(|origin| self.gather(&layout, (origin, ty), (width, padding)));
        self.cheapest(options)
    }

    /// `e` extended to `width`, if it is a load.
    pub(super) fn load_extended(&mut self, e: Expr, width: u32, sign: Sign) -> Option<Lanes> {
        let layout = self.layout_of(e)?;
        let doubles = layout.is_contiguous() && width == 2 * self.g.bits(e);
        let halves = (0..self.shape.vectors(width) as i64).map(|half| {
            let place = Place {
                stream: layout.stream,
                offset: layout.offsets[0] + 8 * half,
            };
            doubles.then(|| self.code.push(Op::LoadWide(place, sign), ints(width), &[]))?
        });
        let extending = halves.collect();
        let padded = (sign == Sign::Unsigned)
            .then(|| self.load(e, width, Pick::Zero))
            .flatten();
        let shifted = self.load(e, width, Pick::Any).and_then(|lanes| {
            let opcode = sign.pick(Opcode::Ushr, Opcode::Sshr);
            self.shift(opcode, width, &lanes, width - self.g.bits(e))
        });
        self.cheapest([extending, padded, shifted])
    }

    /// The vectors to store, in any order, once all loads are done.
    pub(in crate::vectorize) fn stores(&mut self) -> Option<Vec<(Place, Vector)>> {
        let mut written = BTreeMap::<usize, BTreeMap<i64, Pick>>::new();
        for &(cell, value) in &self.round.stores {
            let layout = self.layout(cell.space, cell.address, cell.ty)?;
            let lanes = self.low(value, cell.ty.bits())?;
            // What is only moved may be better taken straight from where it was loaded.
            if !matches!(self.g.node(value), Node::Load(..)) {
                self.code.commit(&lanes);
            }
            let targets = layout.offsets.iter().flat_map(|&at| at..at + layout.size);
            let bytes = (0..).map(|byte: usize| Pick::Byte(lanes[byte / 16], (byte % 16) as u8));
            written
                .entry(layout.stream)
                .or_default()
                .extend(targets.zip(bytes));
        }
        let mut stores = Vec::new();
        for (stream, bytes) in written {
            let mut from = i64::MIN;
            while let Some((&first, _)) = bytes.range(from..).next() {
                let offset = first.min(self.extent(stream).end - 16);
                let place = Place { stream, offset };
                stores.push((place, self.stored_vector(place, &bytes)?));
                from = offset + 16;
            }
        }
        Some(stores)
    }

    /// A gap between the stored bytes is written back as it was, which only a private heap allows.
    fn stored_vector(&mut self, place: Place, bytes: &BTreeMap<i64, Pick>) -> Option<Vector> {
        let mut picks = [Pick::Any; 16];
        for (at, pick) in (0..).zip(&mut picks) {
            *pick = match bytes.get(&(place.offset + i64::from(at))) {
                Some(&pick) => pick,
                None if self.spaces.is_native(self.streams.0[place.stream].space) => return None,
                None => Pick::Byte(self.load_vector(place, ints(8))?, at),
            };
        }
        let options =
            [picks, picks.map(|pick| self.trace(pick))].map(|picks| Some([self.permute(picks)?]));
        let [vector] = self.cheapest(options)?;
        self.code.commit(&[vector]);
        Some(vector)
    }

    fn gather(
        &mut self,
        layout: &Layout,
        (origin, ty): (i64, Type),
        (width, padding): (u32, Pick),
    ) -> Option<Lanes> {
        let (last, lane_size) = (self.extent(layout.stream).end - 16, width as usize / 8);
        let vectors = layout.offsets.chunks(16 / lane_size).map(|offsets| {
            let mut picks = [padding; 16];
            let skip = if padding == Pick::Any {
                lane_size - layout.size as usize
            } else {
                0
            };
            for (lane, &start) in picks.chunks_mut(lane_size).zip(offsets) {
                for (pick, at) in lane[skip..].iter_mut().zip(start..start + layout.size) {
                    let place = Place {
                        stream: layout.stream,
                        offset: (at - (at - origin) % 16).min(last),
                    };
                    let source = self.load_vector(place, ty)?;
                    *pick = Pick::Byte(source, (at - place.offset) as u8);
                }
            }
            self.permute(picks)
        });
        vectors.collect()
    }

    fn load_vector(&mut self, place: Place, ty: Type) -> Option<Vector> {
        self.code.push(Op::Load(place), ty, &[])
    }

    fn extent(&self, stream: usize) -> Range<i64> {
        self.streams.0[stream].extent(i64::from(self.shape.lanes) / self.round.copies)
    }

    fn layout_of(&mut self, e: Expr) -> Option<Layout> {
        match self.g.node(e) {
            Node::Load(space, address) => self.layout(space, address, self.g.ty(e)),
            _ => None,
        }
    }

    fn layout(&mut self, space: Space, address: Expr, ty: Type) -> Option<Layout> {
        let (start, step) = self.g.as_strided(address)?;
        let stride = step.checked_mul(self.round.copies)?;
        let (stream, offset) = self.streams.locate(self.g, space, (start, stride))?;
        let rounds = (0..self.shape.lanes).map(|lane| i64::from(self.shape.turn(lane)));
        let layout = Layout {
            stream,
            offsets: rounds.map(|round| offset + step * round).collect(),
            size: ty.bytes().into(),
        };
        let extent = self.extent(stream);
        let inside = |&at: &i64| extent.start <= at && at + layout.size <= extent.end;
        let sound = extent.end - extent.start >= 16 && layout.offsets.iter().all(inside);
        sound.then_some(layout)
    }
}
