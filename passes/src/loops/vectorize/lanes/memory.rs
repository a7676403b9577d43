//! Chooses vector code for loads that are contiguous, reversed or interleaved.
//!
//! No vector reaches outside the bytes that the group's iterations span in its stream. Where loads
//! may race, all uses of an element take it whole from one vector, so that they agree on it.

use super::permute::Pick;
use super::{Lanes, Lowering};
use crate::analysis::expr::{Expr, Node, Sign, Space, int};
use crate::loops::analysis::Streams;
use crate::loops::kernel::vector::{Op, Place, Vector};
use crate::loops::vectorize::packs::Leaf;
use cranelift_codegen::ir::{Opcode, Type, types};
use std::ops::Range;

/// Where the lanes of one access are.
#[derive(Clone)]
pub(in crate::loops::vectorize) struct Layout {
    pub stream: usize,
    /// The offset of each lane's first byte.
    pub offsets: Vec<i64>,
    pub size: i64,
}

impl Layout {
    fn is_contiguous(&self) -> bool {
        self.offsets
            .windows(2)
            .all(|pair| pair[1] - pair[0] == self.size)
    }

    /// Whether vectors that are laid end to end from `origin` split no element.
    pub fn is_on_grid(&self, origin: i64) -> bool {
        self.offsets.iter().all(|at| (at - origin) % self.size == 0)
    }
}

impl Lowering<'_> {
    /// The load `e` in lanes of `width`. In wider lanes, its value takes either the low bytes with
    /// zeros above, or the high bytes with anything below, as `padding` says.
    pub(super) fn load(&mut self, e: Expr, width: u32, padding: Pick) -> Option<Lanes> {
        let layout = self.layout_of(e)?;
        let own_start = layout.offsets.iter().copied().min()?;
        // An instruction can read memory by itself only if the load has its type.
        let plain = layout.is_contiguous() && width == self.g.bits(e);
        let may_race = self.may_race(&layout);
        let is_typed = plain || may_race && layout.is_contiguous();
        let ty = if is_typed && !self.code.target.is_legacy_sse {
            self.vector_of(self.g.ty(e))
        } else {
            self.ints(8)
        };
        if plain {
            let offsets = (own_start..).step_by(16).take(self.vectors(width));
            let stream = layout.stream;
            return offsets
                .map(|offset| self.load_vector(Place::new(stream, offset), ty))
                .collect();
        }
        // Interleaved accesses share the vectors of one grid; a lone one is better on its own.
        let grids = [self.extent(layout.stream).start, own_start];
        if may_race {
            let mut grids = grids.into_iter().skip(usize::from(layout.is_contiguous()));
            let origin = grids.find(|&origin| layout.is_on_grid(origin))?;
            return self.shuffled(&layout, (origin, ty), (width, padding));
        }
        let options = grids.map(|origin| self.shuffled(&layout, (origin, ty), (width, padding)));
        self.cheapest(options)
    }

    /// `e` extended to `width`, if it is a load.
    pub(super) fn load_extended(&mut self, e: Expr, width: u32, sign: Sign) -> Option<Lanes> {
        if self.is_gathered(e) {
            let extended = self.g.resize(e, int(width), sign);
            let padded = (sign == Sign::Unsigned).then(|| self.by_rows(e, width, Pick::Zero));
            let shifted = self.by_rows(e, width, Pick::Any).and_then(|lanes| {
                let opcode = sign.pick(Opcode::Ushr, Opcode::Sshr);
                self.shift(opcode, width, &lanes, width - self.g.bits(e))
            });
            let rows = self.cheapest([padded.flatten(), shifted]);
            if rows.is_some() && self.has_shared_rows(e) {
                return rows;
            }
            let alone = self.gathered(extended, e);
            return self.cheapest([rows, alone]);
        }
        let layout = self.layout_of(e)?;
        let doubles = width == 2 * self.g.bits(e) && !self.may_race(&layout);
        let halves = layout.offsets.chunks(128 / width as usize).map(|offsets| {
            let place = Place::new(layout.stream, offsets[0]);
            let is_whole = offsets
                .windows(2)
                .all(|pair| pair[1] - pair[0] == layout.size);
            (doubles && is_whole).then(|| {
                self.code
                    .push(Op::LoadWide(place, sign), self.ints(width), &[])
            })?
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

    fn shuffled(
        &mut self,
        layout: &Layout,
        (origin, ty): (i64, Type),
        (width, padding): (u32, Pick),
    ) -> Option<Lanes> {
        let (window, lane_size) = (self.window(layout), width as usize / 8);
        let last = self.extent(layout.stream).end - window;
        let vectors = layout.offsets.chunks(16 / lane_size).map(|offsets| {
            let mut picks = [padding; 16];
            let skip = if padding == Pick::Any {
                lane_size - layout.size as usize
            } else {
                0
            };
            for (lane, &start) in picks.chunks_mut(lane_size).zip(offsets) {
                for (pick, at) in lane[skip..].iter_mut().zip(start..start + layout.size) {
                    let place = Place::new(layout.stream, (at - (at - origin) % window).min(last));
                    let source = self.load_part(place, window, ty)?;
                    *pick = Pick::Byte(source, (at - place.offset) as u8);
                }
            }
            self.permute(picks)
        });
        vectors.collect()
    }

    /// The bytes that are loaded at once for `layout`. A load that is wider than a recent store must
    /// wait for it, so statements load no more than they need.
    fn window(&self, layout: &Layout) -> i64 {
        let (offsets, extent) = (layout.offsets.iter(), self.extent(layout.stream));
        let span = offsets.clone().max().zip(offsets.min());
        let span = span.map_or(0, |(high, low)| high - low + layout.size);
        let needed = span.cast_unsigned().next_power_of_two().cast_signed();
        match self.packs.is_empty() && extent.end - extent.start >= 16 {
            true => 16,
            false => needed.min(1 << (extent.end - extent.start).ilog2()).min(16),
        }
    }

    /// A vector whose first `bytes` are those at `place`.
    pub(super) fn load_part(&mut self, place: Place, bytes: i64, ty: Type) -> Option<Vector> {
        // Floats are loaded straight into a vector register.
        let lane = match bytes {
            16 => return self.load_vector(place, ty),
            8 => types::F64,
            4 => types::F32,
            _ => int(8 * bytes as u32),
        };
        let part = self.load_vector(place, lane)?;
        self.code.push(Op::Broadcast, self.vector_of(lane), &[part])
    }

    pub(super) fn load_vector(&mut self, place: Place, ty: Type) -> Option<Vector> {
        self.code.push(Op::Load(place), ty, &[])
    }

    /// Whether `e` is a load that is in no stream.
    pub(super) fn is_gathered(&mut self, e: Expr) -> bool {
        let (Node::Load(_, address), copies) = (self.g.node(e), self.iteration.copies) else {
            return false;
        };
        let stride = self
            .g
            .as_strided(address)
            .and_then(|own| own.1.checked_mul(copies));
        !stride.is_some_and(Streams::takes)
    }

    fn may_race(&self, layout: &Layout) -> bool {
        self.spaces
            .is_concurrent(self.streams.0[layout.stream].space)
    }

    /// The original's iterations in one group.
    pub(super) fn group(&self) -> i64 {
        i64::from(self.shape.period) / self.iteration.copies
    }

    fn extent(&self, stream: usize) -> Range<i64> {
        self.streams.0[stream].extent(self.group())
    }

    fn layout_of(&mut self, e: Expr) -> Option<Layout> {
        match self.g.node(e) {
            Node::Load(space, address) => self.layout(space, address, self.g.ty(e)),
            _ => match self.packs.leaf(e)? {
                Leaf::Loads(layout) => Some(layout.clone()),
                _ => None,
            },
        }
    }

    pub(super) fn layout(&mut self, space: Space, address: Expr, ty: Type) -> Option<Layout> {
        let (start, step) = self.g.as_strided(address)?;
        let stride = step.checked_mul(self.iteration.copies)?;
        let (stream, offset) = self.streams.locate(self.g, space, (start, stride))?;
        let iterations = (0..self.shape.lanes).map(|lane| i64::from(self.shape.turn(lane)));
        let layout = Layout {
            stream,
            offsets: iterations
                .map(|iteration| offset + step * iteration)
                .collect(),
            size: ty.bytes().into(),
        };
        let extent = self.extent(stream);
        let inside = |&at: &i64| extent.start <= at && at + layout.size <= extent.end;
        layout.offsets.iter().all(inside).then_some(layout)
    }
}
