//! Cuts one slot into pieces.

use super::bits::{Shape, integer_for};
use super::fields::{Field, Wishes};
use super::survey::{Access, Bytes, Effect, Manner, SlotUses, Survey};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, StackSlot};
use smallvec::SmallVec;

/// A longer run of bytes that are only copied or filled is better left to `memcpy`.
const MAX_BULK_BYTES: u32 = 64;

/// Ranges of bytes, in order and apart.
#[derive(Clone, Debug, Default)]
pub(super) struct Ranges(Vec<Bytes>);

impl Ranges {
    fn new(ranges: impl IntoIterator<Item = Bytes>) -> Self {
        let mut set = Self::default();
        set.fill(ranges);
        set
    }

    fn fill(&mut self, ranges: impl IntoIterator<Item = Bytes>) {
        self.0.clear();
        ranges
            .into_iter()
            .filter(|r| r.len() > 0)
            .for_each(|range| self.0.push(range));
        self.0.sort_unstable_by_key(|range| range.key());
        self.0.dedup_by(|next, run| {
            let touches = next.start <= run.end;
            if touches {
                run.end = run.end.max(next.end);
            }
            touches
        });
    }

    /// The parts of `bytes` that are in the set.
    pub fn within(&self, bytes: Bytes) -> impl Iterator<Item = Bytes> {
        let first = self.0.partition_point(|range| range.end <= bytes.start);
        self.0[first..]
            .iter()
            .map_while(move |range| range.overlap(bytes))
    }

    pub fn overlaps(&self, bytes: Bytes) -> bool {
        !self.0.is_empty() && self.within(bytes).next().is_some()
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
    pub joins: SmallVec<[Block; 4]>,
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
        let first = (self.pieces).partition_point(|piece| piece.bytes.end <= bytes.start);
        let after = self.pieces[first..].iter();
        let count = after
            .take_while(|piece| piece.bytes.overlap(bytes).is_some())
            .count();
        first..first + count
    }
}

/// For each slot that may be split, the bytes that must stay in memory.
pub(super) struct Pins(SecondaryMap<StackSlot, Option<Ranges>>);

impl Pins {
    pub fn of(survey: &Survey) -> Self {
        let mut pins = SecondaryMap::new();
        pins.resize(survey.slots.keys().len());
        for (slot, uses) in survey
            .slots
            .iter()
            .filter(|(_, uses)| uses.refusal.is_none())
        {
            pins[slot] = Some(pinned(uses)).filter(|pinned| frees_an_access(uses, pinned));
        }
        Self(pins)
    }

    pub fn candidates(&self) -> impl Iterator<Item = (StackSlot, &Ranges)> {
        let all = self.0.iter();
        all.filter_map(|(slot, pinned)| Some((slot, pinned.as_ref()?)))
    }

    /// Whether some bytes may become a piece.
    pub fn is_free(&self, slot: StackSlot, bytes: Bytes) -> bool {
        self.0[slot].as_ref().is_some_and(|p| !p.overlaps(bytes))
    }
}

pub(super) fn frees_an_access(uses: &SlotUses, kept: &Ranges) -> bool {
    uses.accesses.iter().any(|access| match access.manner {
        Manner::Opaque(_) => false,
        _ => access.bytes.len() == 0 || !kept.contains(access.bytes),
    })
}

/// The bytes that opaque accesses need in memory, with the loads and stores that overlap those.
fn pinned(uses: &SlotUses) -> Ranges {
    if uses.opaque.is_none() {
        return Ranges::default();
    }
    let is_opaque = |access: &&Access| matches!(access.manner, Manner::Opaque(_));
    let opaque = Ranges::new(uses.accesses.iter().filter(is_opaque).map(|a| a.bytes));
    let scalars = uses.accesses.iter().filter(|a| a.manner == Manner::Scalar);
    let scalars = scalars.map(|access| access.bytes);
    let mut clusters = Vec::from_iter(scalars.filter(|&bytes| !opaque.contains(bytes)));
    if clusters.is_empty() {
        return opaque;
    }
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

/// Where an access starts or ends, with what a cut there saves and costs.
#[derive(Clone, Copy)]
struct End {
    offset: u32,
    gain: u64,
    loss: u64,
}

/// Splits one slot after another, in the same scratch memory.
pub(super) struct Cutter {
    fields: Vec<(Field, Wishes)>,
    ends: Vec<End>,
    read: Ranges,
}

impl Cutter {
    pub fn new() -> Self {
        Self {
            fields: Vec::with_capacity(16),
            ends: Vec::with_capacity(32),
            read: Ranges(Vec::with_capacity(32)),
        }
    }

    pub fn split(
        &mut self,
        uses: &SlotUses,
        pinned: &Ranges,
        fields: impl Iterator<Item = (Field, Wishes)>,
    ) -> Split {
        self.fields.clear();
        self.fields.extend(fields);
        let bulk = if uses.has_bulk {
            &uses.accesses[..]
        } else {
            &[]
        };
        let bulk = bulk.iter().filter(|access| access.manner == Manner::Bulk);
        self.find_cuts(
            bulk.clone()
                .map(|access| access.bytes)
                .chain(pinned.0.iter().copied()),
        );
        let loaded = self.fields.iter().filter(|(field, _)| field.is_read);
        let copied = bulk.filter(|access| access.effect == Effect::Read);
        self.read.fill(
            loaded
                .map(|(field, _)| field.bytes)
                .chain(copied.map(|a| a.bytes)),
        );

        let mut pieces = Vec::with_capacity(self.ends.len());
        let mut kept = pinned.0.clone();
        for pair in self.ends.windows(2) {
            let run = Bytes {
                start: pair[0].offset,
                end: pair[1].offset,
            };
            if pinned.overlaps(run) || !self.read.overlaps(run) {
                continue;
            }
            if run.len() > MAX_BULK_BYTES && !self.has_field_in(run) {
                kept.push(run);
                continue;
            }
            let mut add = |bytes, shape| {
                let joins = SmallVec::new();
                pieces.push(Piece {
                    bytes,
                    shape,
                    joins,
                });
            };
            if let Some(shape) = self.shape(run) {
                add(run, shape);
                continue;
            }
            // Words that are aligned in the slot are likely to be so wherever it is copied.
            let first = if run.len() > 8 {
                run.start - run.start % 8
            } else {
                run.start
            };
            for start in (first..run.end).step_by(8) {
                let end = start.saturating_add(8);
                let bytes = run
                    .overlap(Bytes { start, end })
                    .expect("the word starts before the end");
                add(
                    bytes,
                    self.shape(bytes)
                        .unwrap_or(Shape::little(integer_for(bytes.len()))),
                );
            }
        }
        let kept = if kept.is_empty() {
            Ranges(kept)
        } else {
            Ranges::new(kept)
        };
        Split { pieces, kept }
    }

    /// The ends of the fields and of `others`, but for those at which a cut would cost wider
    /// accesses more than it saves.
    fn find_cuts(&mut self, others: impl Iterator<Item = Bytes>) {
        let (ends, loss) = (&mut self.ends, 0);
        ends.clear();
        let mut add = |bytes: Bytes, gain| {
            for offset in [bytes.start, bytes.end] {
                match ends.last_mut() {
                    Some(last) if last.offset == offset => last.gain += gain,
                    _ => ends.push(End { offset, gain, loss }),
                }
            }
        };
        for (field, wishes) in &self.fields {
            add(field.bytes, wishes.part_cost);
        }
        others.for_each(|bytes| add(bytes, 0));
        ends.sort_unstable_by_key(|end| end.offset);
        ends.dedup_by(|next, sum| {
            let same = next.offset == sum.offset;
            sum.gain += if same { next.gain } else { 0 };
            same
        });
        let mut first = 0;
        for (field, wishes) in &self.fields {
            while ends[first].offset <= field.bytes.start {
                first += 1;
            }
            let inside = ends[first..].iter_mut();
            for end in inside.take_while(|end| end.offset < field.bytes.end) {
                end.loss += wishes.split_cost;
            }
        }
        ends.retain(|end| end.loss == 0 || end.gain > end.loss);
    }

    /// Whether a field starts in `run`.
    fn has_field_in(&self, run: Bytes) -> bool {
        let first = self
            .fields
            .partition_point(|(field, _)| field.bytes.start < run.start);
        self.fields
            .get(first)
            .is_some_and(|(field, _)| field.bytes.start < run.end)
    }

    /// The shape that the accesses of exactly `bytes` want most, if a piece can have it.
    fn shape(&self, bytes: Bytes) -> Option<Shape> {
        let found =
            (self.fields).binary_search_by_key(&bytes.key(), |(field, _)| field.bytes.key());
        self.fields[found.ok()?].1.shape
    }
}
