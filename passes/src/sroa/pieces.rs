//! Cuts one slot into pieces.

use super::bits::{Shape, integer_for};
use super::fields::Field;
use super::survey::{Access, Bytes, Effect, Manner, SlotUses};
use cranelift_codegen::ir::{Block, Endianness, types};

/// A longer run of bytes that are only copied or filled is better left to `memcpy`.
const MAX_BULK_BYTES: u32 = 64;

/// Ranges of bytes, in order and apart.
#[derive(Clone, Debug, Default)]
pub(super) struct Ranges(Vec<Bytes>);

impl Ranges {
    pub fn new(ranges: impl IntoIterator<Item = Bytes>) -> Self {
        let mut ranges: Vec<_> = ranges.into_iter().filter(|r| r.len() > 0).collect();
        ranges.sort_unstable();
        ranges.dedup_by(|next, run| {
            let touches = next.start <= run.end;
            if touches {
                run.end = run.end.max(next.end);
            }
            touches
        });
        Self(ranges)
    }

    /// The parts of `bytes` that are in the set.
    pub fn within(&self, bytes: Bytes) -> impl Iterator<Item = Bytes> {
        let first = self.0.partition_point(|range| range.end <= bytes.start);
        self.0[first..]
            .iter()
            .map_while(move |range| range.overlap(bytes))
    }

    pub fn overlaps(&self, bytes: Bytes) -> bool {
        self.within(bytes).next().is_some()
    }

    pub fn contains(&self, bytes: Bytes) -> bool {
        bytes.len() == 0 || self.within(bytes).next() == Some(bytes)
    }
}

/// Bytes that become one variable. Those of a piece of odd size are the low ones of its value.
#[derive(Clone, Debug)]
pub(super) struct Piece {
    pub bytes: Bytes,
    pub shape: Shape,
    /// The blocks that get a parameter for it.
    pub joins: Vec<Block>,
}

/// The fate of each byte of a slot: in a piece, kept in memory, or else never read.
#[derive(Clone, Debug, Default)]
pub(super) struct Split {
    pub pieces: Vec<Piece>,
    pub kept: Ranges,
}

impl Split {
    /// The indexes of the pieces that overlap `bytes`.
    pub fn touching(&self, bytes: Bytes) -> std::ops::Range<usize> {
        let first = self
            .pieces
            .partition_point(|piece| piece.bytes.end <= bytes.start);
        let after = self.pieces[first..].iter();
        first
            ..first
                + after
                    .take_while(|piece| piece.bytes.overlap(bytes).is_some())
                    .count()
    }
}

/// The bytes that opaque accesses need in memory, with the loads and stores that overlap those.
pub(super) fn pinned(uses: &SlotUses) -> Ranges {
    let is_opaque = |access: &&Access| matches!(access.manner, Manner::Opaque(_));
    let opaque = Ranges::new(uses.accesses.iter().filter(is_opaque).map(|a| a.bytes));
    if opaque.0.is_empty() {
        return opaque;
    }
    let scalars = uses.accesses.iter().filter(|a| a.manner == Manner::Scalar);
    let mut clusters: Vec<_> = scalars.map(|access| access.bytes).collect();
    clusters.sort_unstable();
    clusters.dedup_by(|next, cluster| {
        let overlaps = next.start < cluster.end;
        if overlaps {
            cluster.end = cluster.end.max(next.end);
        }
        overlaps
    });
    clusters.retain(|&cluster| opaque.overlaps(cluster));
    Ranges::new(clusters.into_iter().chain(opaque.0))
}

pub(super) fn split(uses: &SlotUses, pinned: &Ranges, fields: &[Field]) -> Split {
    let reads = uses.accesses.iter().filter(|a| a.effect == Effect::Read);
    let read = Ranges::new(reads.map(|access| access.bytes));
    let in_fields = Ranges::new(fields.iter().map(|field| field.bytes));
    let (mut pieces, mut kept) = (Vec::new(), pinned.0.clone());
    for pair in cuts(uses, pinned, fields).windows(2) {
        let run = Bytes {
            start: pair[0],
            end: pair[1],
        };
        if pinned.overlaps(run) || !read.overlaps(run) {
            continue;
        }
        if run.len() > MAX_BULK_BYTES && !in_fields.overlaps(run) {
            kept.push(run);
            continue;
        }
        let whole = shape(run, fields);
        let step = if whole.is_some() { run.len() } else { 8 };
        for start in (run.start..run.end).step_by(step as usize) {
            let bytes = Bytes::at(start, step.min(run.end - start));
            let shape = whole.or_else(|| shape(bytes, fields)).unwrap_or(Shape {
                ty: integer_for(bytes.len()),
                order: Endianness::Little,
            });
            let joins = Vec::new();
            pieces.push(Piece {
                bytes,
                shape,
                joins,
            });
        }
    }
    let kept = Ranges::new(kept);
    Split { pieces, kept }
}

/// The ends of accesses, but for those at which a cut would cost wider accesses more than it saves.
fn cuts(uses: &SlotUses, pinned: &Ranges, fields: &[Field]) -> Vec<u32> {
    let bulk = uses.accesses.iter().filter(|a| a.manner == Manner::Bulk);
    let free = bulk
        .map(|access| access.bytes)
        .chain(pinned.0.iter().copied());
    let ranges = free.map(|bytes| (bytes, 0));
    let ranges = ranges.chain(fields.iter().map(|field| (field.bytes, field.part_cost)));
    let mut ends: Vec<(u32, u64, u64)> = Vec::with_capacity(2 * fields.len() + 4);
    ends.extend(ranges.flat_map(|(bytes, gain)| [(bytes.start, gain, 0), (bytes.end, gain, 0)]));
    ends.sort_unstable();
    ends.dedup_by(|next, sum| {
        let same = next.0 == sum.0;
        sum.1 += if same { next.1 } else { 0 };
        same
    });
    for field in fields {
        let first = ends.partition_point(|end| end.0 <= field.bytes.start);
        for end in ends[first..]
            .iter_mut()
            .take_while(|end| end.0 < field.bytes.end)
        {
            end.2 += field.split_cost;
        }
    }
    let worthwhile = ends
        .into_iter()
        .filter(|&(_, gain, loss)| loss == 0 || gain > loss);
    worthwhile.map(|end| end.0).collect()
}

/// The shape that the accesses of exactly `bytes` want most, if a piece can have it.
fn shape(bytes: Bytes, fields: &[Field]) -> Option<Shape> {
    let first = fields.partition_point(|field| field.bytes < bytes);
    let exact = fields[first..]
        .iter()
        .take_while(|field| field.bytes == bytes);
    // These are the types that every back end can move, and make a zero of.
    let usable = exact.filter(|field| match field.shape.ty {
        types::I8 | types::I16 | types::I32 | types::I64 | types::F32 | types::F64 => true,
        ty => ty.is_vector() && ty.bytes() == 16 && !matches!(ty.lane_type(), types::F16),
    });
    let best = usable.max_by_key(|field| (field.votes, field.part_cost))?;
    Some(best.shape)
}
