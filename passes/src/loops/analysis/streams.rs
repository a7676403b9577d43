//! Groups accesses that move together, and keeps them inside their heaps.

use super::body::Body;
use super::memory::{Cell, Spaces};
use super::{Entry, Gather, Limit};
use crate::analysis::expr::{Expr, Graph, Sign, Space};
use crate::host::Check;
use crate::loops::Refusal;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, types};
use std::collections::BTreeSet;

/// Accesses further apart than this are different streams. It is far below a page, so a byte
/// between two accesses through native pointers is as readable as they are.
const MAX_SPREAD: i64 = 512;
pub(super) const MAX_STRIDE: i64 = 256;
/// A larger constant in an address counts as a part of its base.
const MAX_CONSTANT: i64 = 1 << 40;

/// Accesses at constant distances from `start + stride * iteration`.
#[derive(Clone, Debug)]
pub(crate) struct Stream {
    pub space: Space,
    /// See [`Access::array`](super::Access::array).
    pub array: usize,
    /// The index at which the stream starts. No access's index, before its static offset, is below
    /// it.
    pub start: Expr,
    pub stride: i64,
    /// What it moves by, if that is no small constant. Its stride is then 0.
    pub pitch: Option<Expr>,
    /// The first byte that an iteration touches, and the byte after the last.
    pub lo: i64,
    pub hi: i64,
    pub stores: bool,
    pub(super) members: Vec<Member>,
}

#[derive(Clone, Copy, Debug)]
pub(super) struct Member {
    pub cell: Cell,
    pub offset: i64,
    pub is_store: bool,
    pub is_certain: bool,
    /// The access's position in program order.
    pub position: usize,
}

impl Stream {
    /// The bytes that `iterations` iterations touch, from where the first of them is.
    pub fn extent(&self, iterations: i64) -> std::ops::Range<i64> {
        let travel = self.stride * (iterations - 1);
        self.lo + travel.min(0)..self.hi + travel.max(0)
    }

    /// The bytes of that extent which are stored to on every path.
    pub fn certainly_written(&self, iterations: i64) -> BTreeSet<i64> {
        let stores = self
            .members
            .iter()
            .filter(|it| it.is_store && it.is_certain);
        let bytes = stores.flat_map(|it| it.offset..it.offset + i64::from(it.cell.ty.bytes()));
        let repeated = |byte| (0..iterations).map(move |count| byte + count * self.stride);
        bytes.flat_map(repeated).collect()
    }

    /// How many bytes an iteration loads, if it loads none twice.
    pub fn loaded_bytes(&self) -> u32 {
        let loads = self.members.iter().filter(|own| !own.is_store);
        loads.map(|own| own.cell.ty.bytes()).sum()
    }

    pub fn moves(&self) -> bool {
        self.stride != 0 || self.pitch.is_some()
    }

    /// Whether every iteration makes one of its accesses.
    pub fn is_certain(&self) -> bool {
        self.members.iter().any(|member| member.is_certain)
    }

    /// Where the stream starts, as an `i64` index or pointer.
    pub(super) fn wide_start(&self, g: &mut Graph) -> Expr {
        g.resize(self.start, types::I64, Sign::Unsigned)
    }

    /// The first byte that it touches up to iteration `last`, and the one after its last, as `i64`.
    pub(super) fn touched(&self, g: &mut Graph, last: Expr) -> [Expr; 2] {
        let [least, end] = self.ends(g, last);
        [g.binary_const(Opcode::Iadd, least, self.lo), end]
    }

    /// The same, but with its least index in place of the first byte. An offset may lead to either side of that.
    fn ends(&self, g: &mut Graph, last: Expr) -> [Expr; 2] {
        let start = self.wide_start(g);
        let travel = g.binary_const(Opcode::Imul, last, self.stride);
        let mut ends = [start, g.binary_const(Opcode::Iadd, start, self.hi)];
        if let Some(pitch) = self.pitch {
            let travel = travel_by(g, pitch, last);
            return stretched(g, ends, travel);
        }
        let moving = &mut ends[usize::from(self.stride >= 0)];
        *moving = g.add(*moving, travel);
        ends
    }

    /// Requires that no index wraps or leaves the heap up to iteration `last`.
    pub fn require_in_bounds(&self, g: &mut Graph, spaces: &Spaces, last: Expr, entry: &mut Entry) {
        let (start, ends) = (self.wide_start(g), self.ends(g, last));
        entry.require_modest(g, (spaces, self.space), start);
        if let Some(pitch) = self.pitch {
            require_exact_travel(g, pitch, last, entry);
        }
        entry.require_in_bounds(g, (spaces, self.space), ends);
    }

    /// Requires that the first iteration of `streams` is in bounds. It takes all to be as long as the
    /// longest, and so needs just one comparison for each.
    pub fn require_once_in_bounds(
        streams: &[&Self],
        g: &mut Graph,
        spaces: &Spaces,
        entry: &mut Entry,
    ) {
        let longest = streams
            .iter()
            .map(|own| own.hi)
            .filter(|&hi| hi <= MAX_SPREAD)
            .max();
        for stream in streams {
            let end = stream.hi.max(longest.unwrap_or(0));
            if let Some(limit) = spaces.limit(g, stream.space) {
                let (start, last) = (
                    stream.wide_start(g),
                    g.binary_const(Opcode::Isub, limit, end),
                );
                entry.require_modest(g, (spaces, stream.space), start);
                let is_inside = g.compare(IntCC::SignedLessThanOrEqual, start, last);
                entry.require(g, is_inside, Check::Bounds);
            }
        }
    }

    /// About how many iterations it stays in its heap. None if it does not move, or is in no heap.
    pub fn room(&self, g: &mut Graph, spaces: &Spaces) -> Option<Limit> {
        let limit = spaces.limit(g, self.space).filter(|_| self.stride != 0)?;
        let start = self.wide_start(g);
        let end = g.binary_const(Opcode::Iadd, start, self.hi);
        Some(Limit {
            room: if self.stride > 0 {
                g.sub(limit, end)
            } else {
                start
            },
            step: self.stride.unsigned_abs(),
            extra: 1,
        })
    }
}

/// The streams of a loop, in the order of their first accesses.
#[derive(Clone)]
pub(crate) struct Streams(pub Vec<Stream>);

impl Streams {
    /// Whether an access that moves by `stride` bytes can be in a stream.
    pub fn takes(stride: i64) -> bool {
        (-MAX_STRIDE..=MAX_STRIDE).contains(&stride)
    }

    /// The streams of `body`, without the accesses of `gathers`.
    pub fn of(g: &mut Graph, body: &Body, gathers: &[Gather]) -> Result<Self, Refusal> {
        let mut streams: Vec<Stream> = Vec::new();
        for (position, access) in body.effects.accesses.iter().enumerate() {
            g.budget.check()?;
            if !access.is_store && gathers.iter().any(|own| own.reads(access.cell)) {
                continue;
            }
            let affine = g.as_affine(access.cell.address);
            let (address, step) = affine.ok_or(Refusal::Address(access.pointer))?;
            let (stride, pitch) = match g.as_signed(step).filter(|&own| Self::takes(own)) {
                Some(stride) => (stride, None),
                None => (0, Some(step)),
            };
            let index = g.binary_const(Opcode::Isub, address, access.offset);
            let size = i64::from(access.cell.ty.bytes());
            let home = streams.iter().enumerate().find_map(|(at, stream)| {
                let same = (stream.space, stream.array, stream.stride, stream.pitch)
                    == (access.cell.space, access.array, stride, pitch);
                let ahead = distance(g, stream.start, index).filter(|_| same)?;
                let offset = ahead + access.offset;
                let spread = stream.hi.max(offset + size) - stream.lo.min(offset);
                (spread <= MAX_SPREAD).then_some((at, ahead))
            });
            let (at, ahead) = home.unwrap_or_else(|| {
                streams.push(Stream {
                    space: access.cell.space,
                    array: access.array,
                    start: index,
                    stride,
                    pitch,
                    lo: access.offset,
                    hi: access.offset,
                    stores: false,
                    members: Vec::new(),
                });
                (streams.len() - 1, 0)
            });
            let stream = &mut streams[at];
            let offset = ahead + access.offset;
            (stream.lo, stream.hi) = (stream.lo.min(offset), stream.hi.max(offset + size));
            stream.stores |= access.is_store;
            stream.members.push(Member {
                cell: access.cell,
                offset,
                is_store: access.is_store,
                is_certain: access.is_certain,
                position,
            });
            if ahead < 0 {
                stream.start = index;
                (stream.lo, stream.hi) = (stream.lo - ahead, stream.hi - ahead);
                stream
                    .members
                    .iter_mut()
                    .for_each(|member| member.offset -= ahead);
            }
        }
        for (index, a) in streams.iter().enumerate() {
            if streams[..index].iter().any(|b| interleave(g, a, b)) {
                return Err(Refusal::TooLarge("the spread of accesses"));
            }
        }
        Ok(Self(streams))
    }

    pub fn have_pitch(&self) -> bool {
        self.0.iter().any(|stream| stream.pitch.is_some())
    }

    /// Refuses the streams with a pitch that `body` does not reach, or store to, in each iteration.
    /// Their rows are far apart, so they cost much more than the original would pay.
    pub fn check_rows(&self, body: &Body) -> Result<(), Refusal> {
        let is_sure = |stream: &Stream| {
            let mut stores = stream.members.iter().filter(|own| own.is_store);
            stream.is_certain() && stores.all(|own| own.is_certain)
        };
        let mut rows = self.0.iter().filter(|stream| stream.pitch.is_some());
        match rows.find(|&stream| !is_sure(stream)) {
            Some(stream) => Err(Refusal::Address(
                body.effects.accesses[stream.members[0].position].pointer,
            )),
            None => Ok(()),
        }
    }

    /// The stream that has an access to `cell`, and the offset of that.
    pub fn place_of(&self, cell: Cell) -> Option<(usize, i64)> {
        self.0.iter().enumerate().find_map(|(index, stream)| {
            let member = stream.members.iter().find(|own| own.cell == cell)?;
            Some((index, member.offset))
        })
    }

    /// The stream of this stride that touches `address` in iteration 0, and the offset in it.
    pub fn locate(&self, g: &mut Graph, space: Space, at: (Expr, i64)) -> Option<(usize, i64)> {
        let (address, stride) = at;
        self.0.iter().enumerate().find_map(|(index, stream)| {
            let first = g.binary_const(Opcode::Iadd, stream.start, stream.lo);
            let offset = stream.lo + distance(g, first, address)?;
            let inside = (stream.lo..stream.hi).contains(&offset);
            (stream.space == space && stream.stride == stride && inside).then_some((index, offset))
        })
    }
}

/// How far an index moves by `step` up to iteration `last`, as an `i64`.
pub(super) fn travel_by(g: &mut Graph, step: Expr, last: Expr) -> Expr {
    let step = g.resize(step, types::I64, Sign::Signed);
    g.mul(step, last)
}

/// Requires that [`travel_by`] is far from overflow.
pub(super) fn require_exact_travel(g: &mut Graph, step: Expr, last: Expr, entry: &mut Entry) {
    let step = g.resize(step, types::I64, Sign::Signed);
    let raised = g.binary_const(Opcode::Iadd, step, 1u64 << 31);
    entry.require_up_to(g, raised, u32::MAX.into());
    entry.require_up_to(g, last, 1 << 30);
}

/// `ends`, with the one moved by `travel` that it points past.
pub(super) fn stretched(g: &mut Graph, ends: [Expr; 2], travel: Expr) -> [Expr; 2] {
    let [down, up] = [Opcode::Smin, Opcode::Smax].map(|own| g.binary_const(own, travel, 0));
    [g.add(ends[0], down), g.add(ends[1], up)]
}

/// The condition that two ranges of indexes have no byte in common.
pub(super) fn are_apart(g: &mut Graph, spaces: &Spaces, ranges: [(Space, [Expr; 2]); 2]) -> Expr {
    let is_one_memory = spaces[ranges[0].0].kind == spaces[ranges[1].0].kind;
    let [a, b] = ranges.map(|(space, ends)| match is_one_memory {
        true => ends,
        false => ends.map(|end| spaces.pointer(g, space, end)),
    });
    let before = g.compare(IntCC::UnsignedLessThanOrEqual, a[1], b[0]);
    let after = g.compare(IntCC::UnsignedLessThanOrEqual, b[1], a[0]);
    g.or(before, after)
}

/// `to - from`, if that is a constant.
pub(super) fn distance(g: &mut Graph, from: Expr, to: Expr) -> Option<i64> {
    let difference = (g.ty(from) == g.ty(to)).then(|| g.sub(to, from))?;
    g.as_signed(difference)
        .filter(|bytes| (-MAX_CONSTANT..MAX_CONSTANT).contains(bytes))
}

/// The true distances that a wrapped difference of two 32-bit indexes may stand for.
pub(super) fn readings(distance: i64) -> [i64; 3] {
    [distance - (1 << 32), distance, distance + (1 << 32)]
}

/// Whether two moving streams are so close that an address would not tell them apart.
fn interleave(g: &mut Graph, a: &Stream, b: &Stream) -> bool {
    let alike = a.space == b.space && a.stride == b.stride && a.stride != 0;
    let margin = a.stride.abs();
    let touch = |ahead| ahead + b.lo < a.hi + margin && a.lo < ahead + b.hi + margin;
    alike && distance(g, a.start, b.start).is_some_and(|d| readings(d).into_iter().any(touch))
}
