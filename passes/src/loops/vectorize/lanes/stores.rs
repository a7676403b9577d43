//! Chooses the stores of a group, so that none writes where the original does not.
//!
//! | Stream | Private heap | Other memory |
//! |---|---|---|
//! | Has no gaps | Whole vectors | Whole vectors |
//! | Has gaps | Whole vectors, which write the gaps back | One store for each lane |
//! | Is stored to on some paths only | The vectors that change | The lanes that change |

use super::memory::Layout;
use super::permute::Pick;
use super::{Lanes, Lowering};
use crate::analysis::expr::{Expr, Node, Sign};
use crate::loops::analysis::Cell;
use crate::loops::kernel::vector::{Manner, Op, Place, Store, Vector};
use cranelift_codegen::ir::Opcode;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

/// How many selections deep a stored value is searched for what memory held.
const MAX_SELECTIONS: u32 = 4;

/// One store of the original, in all the iterations of a group.
struct Stored {
    cell: Cell,
    layout: Layout,
    lanes: Lanes,
}

impl Stored {
    /// The offsets of its bytes, in the order of the lanes.
    fn bytes(&self) -> impl Iterator<Item = i64> {
        let starts = self.layout.offsets.iter();
        starts.flat_map(|&at| at..at + self.layout.size)
    }
}

impl Lowering<'_> {
    /// The stores to make, in any order, once all loads are done.
    pub(in crate::loops::vectorize) fn stores(&mut self) -> Option<Vec<Store>> {
        let mut streams = BTreeMap::<usize, Vec<Stored>>::new();
        let mut stores = self.row_stores()?;
        for &(cell, value) in &self.iteration.stores {
            if self.row_of(cell).is_some() {
                continue;
            }
            let layout = self.layout(cell.space, cell.address, cell.ty)?;
            let lanes = self.low(value, cell.ty.bits())?;
            // What is only moved may be better taken straight from where it was loaded.
            if !matches!(self.g.node(value), Node::Load(..)) {
                self.code.commit(&lanes);
            }
            streams.entry(layout.stream).or_default().push(Stored {
                cell,
                layout,
                lanes,
            });
        }
        for (stream, members) in streams {
            let data = &self.streams.0[stream];
            let certain = data.certainly_written(self.group());
            if self.spaces.is_private(data.space) || self.tiles(&members, &certain) {
                stores.extend(self.interleaved(stream, &members, &certain)?);
                continue;
            }
            (self.shape.period == self.shape.lanes).then_some(())?;
            for member in &members {
                stores.extend(self.separate(member, &certain)?);
            }
        }
        Some(stores)
    }

    /// Stores these `bytes` of `vector` from `place` on. They start at a multiple of their number,
    /// rounded up to a power of two.
    pub(super) fn store_bytes(
        &mut self,
        vector: Vector,
        bytes: Range<usize>,
        place: Place,
    ) -> Option<Vec<Store>> {
        let (mut stores, mut from) = (Vec::new(), bytes.start);
        while from < bytes.end {
            let size = 1 << (bytes.end - from).ilog2();
            let (mut piece, mut ty) = (vector, self.ints(8));
            if size < 16 {
                let (whole, lane) = (self.ints(8 * size as u32), (from / size) as u8);
                (piece, ty) = (
                    self.code.push(Op::Extract(lane), whole, &[vector])?,
                    whole.lane_type(),
                );
            }
            self.code.commit(&[piece]);
            stores.push(Store {
                place: place.plus((from - bytes.start) as i64),
                vector: piece,
                ty,
                stride: ty.lane_type().bytes().into(),
                manner: Manner::Always,
            });
            from += size;
        }
        Some(stores)
    }

    /// A vector that is zero only if no store of the group changes memory. None if it would say little.
    pub(in crate::loops::vectorize) fn store_mask(&mut self) -> Option<Vector> {
        let mut conditions = Vec::new();
        for &(cell, value) in &self.iteration.stores {
            let contents = cell.contents(self.g);
            conditions.push(self.may_differ(value, contents, MAX_SELECTIONS));
        }
        let condition = conditions.into_iter().reduce(|a, b| self.g.or(a, b))?;
        self.g
            .as_const(condition)
            .is_none()
            .then(|| self.any(condition))?
    }

    /// A condition without which the low bits of `value` are `old`.
    fn may_differ(&mut self, value: Expr, old: Expr, depth: u32) -> Expr {
        let ty = self.g.ty(old);
        let wide = match self.g.node(value) {
            Node::Unary(Opcode::Ireduce, wide) => wide,
            _ => value,
        };
        match self.g.node(wide) {
            _ if self.g.resize(value, ty, Sign::Unsigned) == old => self.g.boolean(false),
            Node::Select(condition, a, b) if depth > 0 && self.is_branch(condition) => {
                let [a, b] = [a, b].map(|arm| self.may_differ(arm, old, depth - 1));
                self.g.select(condition, a, b)
            }
            _ => self.g.boolean(true),
        }
    }

    /// Whether `members` always fill whole vectors, and no racing load could see an element torn.
    fn tiles(&self, members: &[Stored], certain: &BTreeSet<i64>) -> bool {
        let (Some(&first), Some(&last)) = (certain.first(), certain.last()) else {
            return false;
        };
        let fits = |member: &Stored| {
            member.bytes().all(|byte| certain.contains(&byte))
                && (self.spaces.is_native(member.cell.space) || member.layout.is_on_grid(first))
        };
        last - first + 1 == certain.len() as i64 && members.iter().all(fits)
    }

    /// Vectors that hold all `members`, and between them what memory holds.
    fn interleaved(
        &mut self,
        stream: usize,
        members: &[Stored],
        certain: &BTreeSet<i64>,
    ) -> Option<Vec<Store>> {
        let mut bytes = BTreeMap::new();
        for member in members {
            let pick = |byte: usize| Pick::Byte(member.lanes[byte / 16], (byte % 16) as u8);
            bytes.extend(member.bytes().zip((0..).map(pick)));
        }
        let (&start, &last) = (bytes.first_key_value()?.0, bytes.last_key_value()?.0);
        if last - start < 15 {
            self.tiles(members, certain).then_some(())?;
            let pick = |at: usize| {
                bytes
                    .get(&(start + at as i64))
                    .copied()
                    .unwrap_or(Pick::Any)
            };
            let vector = self.permute(std::array::from_fn(pick))?;
            let is_tiled = bytes.len() == certain.len()
                && members
                    .iter()
                    .all(|own| own.layout.size == members[0].layout.size);
            return is_tiled
                .then(|| self.store_bytes(vector, 0..bytes.len(), Place::new(stream, start)))?;
        }
        let fits = |size: &i64| {
            let mut layouts = members.iter().map(|member| &member.layout);
            layouts.all(|own| {
                own.size >= *size && own.offsets.iter().all(|at| (at - start) % size == 0)
            })
        };
        let stride = [8, 4, 2, 1].into_iter().find(fits)?;

        let (mut stores, mut from) = (Vec::new(), start);
        while let Some((&first, _)) = bytes.range(from..).next() {
            let offset = first.min(last - 15);
            let place = Place::new(stream, offset);
            let vector = self.stored_vector(place, &bytes)?;
            // Those bytes lie less than a page apart, so each page between them holds one.
            let is_enclosed = certain.range(..=offset).next().is_some()
                && certain.range(offset + 15..).next().is_some();
            let (ty, manner) = (
                self.ints(8 * stride as u32),
                match is_enclosed {
                    true => Manner::Always,
                    false => Manner::IfChanged(self.load_vector(place, self.ints(8))?),
                },
            );
            stores.push(Store {
                place,
                vector,
                ty,
                stride,
                manner,
            });
            from = offset + 16;
        }
        Some(stores)
    }

    fn stored_vector(&mut self, place: Place, bytes: &BTreeMap<i64, Pick>) -> Option<Vector> {
        let mut picks = [Pick::Any; 16];
        for (at, pick) in (0..).zip(&mut picks) {
            *pick = match bytes.get(&(place.offset + i64::from(at))) {
                Some(&pick) => pick,
                None => Pick::Byte(self.load_vector(place, self.ints(8))?, at),
            };
        }
        let options =
            [picks, picks.map(|pick| self.trace(pick))].map(|picks| Some([self.permute(picks)?]));
        let [vector] = self.cheapest(options)?;
        self.code.commit(&[vector]);
        Some(vector)
    }

    /// Stores of the bytes of `member` alone.
    fn separate(&mut self, member: &Stored, certain: &BTreeSet<i64>) -> Option<Vec<Store>> {
        let Stored {
            cell,
            layout,
            lanes,
        } = member;
        // This is the same read that the new value was computed from, so a racing store does not
        // look like a change.
        let old = match member.bytes().all(|byte| certain.contains(&byte)) {
            true => None,
            false => {
                let contents = cell.contents(self.g);
                Some(self.low(contents, cell.ty.bits())?)
            }
        };
        self.code.commit(lanes);
        let ty = self.ints(cell.ty.bits());
        let firsts = layout.offsets.iter().step_by(ty.lane_count() as usize);
        let store = |(index, &offset): (usize, &i64)| Store {
            place: Place::new(layout.stream, offset),
            vector: lanes[index],
            ty,
            stride: layout.offsets[1] - layout.offsets[0],
            manner: (old.as_ref()).map_or(Manner::Always, |old| Manner::IfChanged(old[index])),
        };
        Some(firsts.enumerate().map(store).collect())
    }
}
