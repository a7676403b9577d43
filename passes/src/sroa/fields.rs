//! What each slot's accesses say of its layout.
//!
//! A copy says nothing by itself, so the fields that one side of it has are passed to the other.
//! That is how a float stays a float on its way through slots that only hold it as a word.

use super::bits::Shape;
use super::operation::{Operation, Transfer};
use super::survey::{Access, Bytes, Effect, Manner, Survey};
use crate::constant;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Function, StackSlot};
use std::collections::VecDeque;

/// Bytes that are accessed as one. Costs are in instructions, weighted by how often they run.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    pub bytes: Bytes,
    pub shape: Shape,
    /// The wish for a piece of this shape.
    pub votes: u64,
    /// The cost of a cut through it.
    pub split_cost: u64,
    /// The cost of being only a part of a piece.
    pub part_cost: u64,
}

/// The fields of each slot, in order.
pub(super) type Fields = SecondaryMap<StackSlot, Vec<Field>>;

/// Some bytes of one slot are copied to or from those at `start` in `other`.
#[derive(Clone, Copy)]
struct Link {
    bytes: Bytes,
    other: StackSlot,
    start: u32,
}

struct Gatherer<'a> {
    func: &'a Function,
    survey: &'a Survey,
    /// Whether some bytes may become a piece.
    is_free: &'a dyn Fn(StackSlot, Bytes) -> bool,
    links: SecondaryMap<StackSlot, Vec<Link>>,
}

pub(super) fn gather(
    func: &Function,
    survey: &Survey,
    candidates: &[StackSlot],
    is_free: &dyn Fn(StackSlot, Bytes) -> bool,
) -> Fields {
    let mut gatherer = Gatherer {
        func,
        survey,
        is_free,
        links: SecondaryMap::new(),
    };
    let mut fields = Fields::new();
    for &slot in candidates {
        let accesses = survey.slots[slot].accesses.iter();
        let mut own: Vec<_> = accesses.filter_map(|a| gatherer.field(slot, a)).collect();
        own.sort_unstable_by_key(Field::key);
        own.dedup_by(|next, sum| {
            let same = next.key() == sum.key();
            if same {
                sum.votes += next.votes;
                sum.split_cost += next.split_cost;
                sum.part_cost += next.part_cost;
            }
            same
        });
        fields[slot] = own;
    }
    gatherer.spread(&mut fields, candidates);
    fields
}

impl Field {
    fn key(&self) -> (Bytes, usize, bool) {
        (self.bytes, self.shape.ty.index(), self.shape.is_big())
    }

    /// Takes on the higher costs of `other`, and tells whether it had any.
    fn raise(&mut self, other: &Self) -> bool {
        let before = (self.votes, self.split_cost, self.part_cost);
        self.votes = self.votes.max(other.votes);
        self.split_cost = self.split_cost.max(other.split_cost);
        self.part_cost = self.part_cost.max(other.part_cost);
        before != (self.votes, self.split_cost, self.part_cost)
    }
}

impl Gatherer<'_> {
    /// The field that `access` shows. Notes the link if it is a copy.
    fn field(&mut self, slot: StackSlot, access: &Access) -> Option<Field> {
        let (func, survey, weight) = (self.func, self.survey, self.survey.weight(access));
        if matches!(access.manner, Manner::Opaque(_)) {
            return None;
        }
        let (transfer, is_copy, split_cost) = match Operation::of(func, access.inst)? {
            Operation::Copy { from, bytes, .. } if access.effect == Effect::Overwrite => {
                self.link((slot, access.bytes), survey.bytes(from, 0, bytes)?);
                return None;
            }
            Operation::Copy { .. } | Operation::Fill { .. } => return None,
            _ if !(self.is_free)(slot, access.bytes) => return None,
            Operation::Load(load) => {
                let uses = survey.values[load.value];
                let is_copy = uses.all == uses.stored;
                (load, is_copy, if is_copy { 0 } else { 2 })
            }
            Operation::Store(store) => match self.source(&store) {
                Some(load) => {
                    let source = survey.bytes_of(&load);
                    let source = source.filter(|&(other, bytes)| (self.is_free)(other, bytes));
                    source.inspect(|&source| self.link((slot, access.bytes), source));
                    (store, true, if source.is_some() { 0 } else { 2 })
                }
                // Constants can be cut anywhere for nothing, and wide ones often span fields.
                None if constant::signed(func, store.value).is_some() => (store, true, 0),
                None => (store, false, 2),
            },
        };
        let part_cost = match access.effect {
            Effect::Read if transfer.ty.is_int() => 1,
            Effect::Read => 2,
            _ => 3,
        };
        // A lane costs one instruction to reach, and a vector several to put together.
        let lanes = if transfer.ty.is_vector() { 3 } else { 1 };
        Some(Field {
            bytes: access.bytes,
            shape: Shape::of(&transfer, survey),
            votes: if is_copy { 0 } else { weight },
            split_cost: split_cost * lanes * weight,
            part_cost: part_cost * weight,
        })
    }

    /// The load whose bytes `store` stores.
    fn source(&self, store: &Transfer) -> Option<Transfer> {
        let inst = self.func.dfg.value_def(store.value).inst()?;
        match Operation::of(self.func, inst)? {
            Operation::Load(load) if load.ty == store.ty => Some(load),
            _ => None,
        }
    }

    fn link(&mut self, a: (StackSlot, Bytes), b: (StackSlot, Bytes)) {
        for ((slot, bytes), (other, there)) in [(a, b), (b, a)] {
            let start = there.start;
            self.links[slot].push(Link {
                bytes,
                other,
                start,
            });
        }
    }

    /// Passes fields along the links. To stop early costs only quality.
    fn spread(&self, fields: &mut Fields, candidates: &[StackSlot]) {
        let mut queue: VecDeque<_> = candidates.iter().copied().collect();
        let mut queued = SecondaryMap::with_default(true);
        let mut budget = self.survey.budget();
        let mut inside = Vec::new();
        while let Some(slot) = queue.pop_front() {
            queued[slot] = false;
            for link in &self.links[slot] {
                let all = &fields[slot];
                let first = all.partition_point(|field| field.bytes.start < link.bytes.start);
                let after = all[first..].iter();
                inside.extend(after.take_while(|field| field.bytes.start < link.bytes.end));
                let Some(left) = budget.checked_sub(1 + inside.len()) else {
                    return;
                };
                budget = left;
                for mut field in inside
                    .drain(..)
                    .filter(|f: &Field| link.bytes.contains(f.bytes))
                {
                    field.bytes = field.bytes.moved(link.bytes.start, link.start);
                    if (self.is_free)(link.other, field.bytes)
                        && add(&mut fields[link.other], field)
                        && !std::mem::replace(&mut queued[link.other], true)
                    {
                        queue.push_back(link.other);
                    }
                }
            }
        }
    }
}

/// Tells whether `field` was news.
fn add(fields: &mut Vec<Field>, field: Field) -> bool {
    match fields.binary_search_by_key(&field.key(), Field::key) {
        Ok(index) => fields[index].raise(&field),
        Err(index) => {
            fields.insert(index, field);
            true
        }
    }
}
