//! What each slot's accesses say of its layout.
//!
//! A copy says nothing by itself, so the fields on its two sides are joined into classes, which are
//! cut and typed as one. That is how a float stays a float on its way through slots that only hold
//! it as a word.

use super::bits::Shape;
use super::operation::{Operation, Transfer};
use super::pieces::Pins;
use super::survey::{Access, Bytes, Effect, Manner, OperationId, Survey};
use crate::budget::Budget;
use crate::ir::insts::constant;
use cranelift_codegen::entity::{PrimaryMap, SecondaryMap};
use cranelift_codegen::ir::{Function, StackSlot, types};
use smallvec::SmallVec;

/// Bytes that are accessed as one, here or in a copy.
#[derive(Clone, Copy, Debug)]
pub(super) struct Field {
    pub bytes: Bytes,
    /// Whether they are loaded from this very slot.
    pub is_read: bool,
    /// A load or store of the same class.
    class: OperationId,
}

/// What the accesses of one class want. Costs are in instructions, weighted by how often they run.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Wishes {
    /// The shape that leads the vote, among those that a piece can have.
    pub shape: Option<Shape>,
    lead: u64,
    /// The cost of a cut through the field.
    pub split_cost: u64,
    /// The cost of being only a part of a piece.
    pub part_cost: u64,
}

impl Wishes {
    /// Votes for different shapes cancel out, so a shape with most of them wins.
    fn add(&mut self, other: Self) {
        self.split_cost += other.split_cost;
        self.part_cost += other.part_cost;
        if self.shape == other.shape {
            self.lead += other.lead;
        } else {
            if self.shape.is_none() || other.lead > self.lead {
                self.shape = other.shape;
            }
            self.lead = self.lead.abs_diff(other.lead);
        }
    }
}

/// Disjoint sets of loads and stores. The root of each holds its wishes.
struct Classes(PrimaryMap<OperationId, (OperationId, Wishes)>);

impl Classes {
    fn root(&mut self, mut member: OperationId) -> OperationId {
        while self.0[member].0 != member {
            self.0[member].0 = self.0[self.0[member].0].0;
            member = self.0[member].0;
        }
        member
    }

    fn unite(&mut self, a: OperationId, b: OperationId) {
        let (a, b) = (self.root(a), self.root(b));
        if a != b {
            let (root, member) = (a.min(b), a.max(b));
            let wishes = self.0[member].1;
            self.0[root].1.add(wishes);
            self.0[member].0 = root;
        }
    }
}

#[derive(Clone, Default)]
struct Layout {
    /// The slot's fields, in order.
    fields: SmallVec<[Field; 8]>,
    has_overlaps: bool,
}

/// `len` bytes are copied from one of two places to the other.
struct Link {
    ends: [(StackSlot, u32); 2],
    len: u32,
    /// The load and the store, if the copy is such a pair. It is then a field at each end.
    scalars: Option<[OperationId; 2]>,
    /// How many fields its two slots had when it last passed them on.
    fields_seen: usize,
}

/// The fields of all slots that may be split.
pub(super) struct Fields {
    layouts: SecondaryMap<StackSlot, Layout>,
    classes: Classes,
}

impl Fields {
    pub fn gather(func: &Function, survey: &Survey, pins: &Pins) -> Self {
        let alone = survey.operations.keys().map(|id| (id, Wishes::default()));
        let mut gatherer = Gatherer {
            func,
            survey,
            pins,
            fields: Self {
                layouts: SecondaryMap::new(),
                classes: Classes(alone.collect()),
            },
            links: Vec::with_capacity(survey.operations.len() / 2),
        };
        gatherer.fields.layouts.resize(func.sized_stack_slots.len());
        for (slot, _) in pins.candidates() {
            gatherer.slot(slot);
        }
        gatherer.spread(&survey.share(func));
        gatherer.fields
    }

    /// The fields of `slot`, in order.
    pub fn of(&mut self, slot: StackSlot) -> impl Iterator<Item = (Field, Wishes)> {
        let classes = &mut self.classes;
        self.layouts[slot].fields.iter().map(move |&field| {
            let root = classes.root(field.class);
            (field, classes.0[root].1)
        })
    }
}

struct Gatherer<'a> {
    func: &'a Function,
    survey: &'a Survey,
    pins: &'a Pins,
    fields: Fields,
    links: Vec<Link>,
}

impl Gatherer<'_> {
    fn slot(&mut self, slot: StackSlot) {
        let mut own = SmallVec::<[Field; 32]>::new();
        for access in &self.survey.slots[slot].accesses {
            if let Some(field) = self.field(slot, access) {
                own.push(field);
            }
        }
        own.sort_unstable_by_key(|field| field.bytes.key());
        let Fields { layouts, classes } = &mut self.fields;
        let layout = &mut layouts[slot];
        for &field in &own {
            match layout.fields.last_mut() {
                Some(last) if last.bytes == field.bytes => {
                    last.is_read |= field.is_read;
                    classes.unite(last.class, field.class);
                }
                last => {
                    layout.has_overlaps |= last.is_some_and(|l| l.bytes.end > field.bytes.start);
                    layout.fields.push(field);
                }
            }
        }
    }

    /// The field that `access` shows. Notes the link if it is a copy.
    fn field(&mut self, slot: StackSlot, access: &Access) -> Option<Field> {
        let (survey, class) = (self.survey, access.operation.expand()?);
        if matches!(access.manner, Manner::Opaque(_)) {
            return None;
        }
        let (transfer, is_copy, split_cost) = match &survey.operations[class].what {
            &Operation::Copy { from, bytes, .. } if access.effect == Effect::Overwrite => {
                self.link((slot, access.bytes), survey.bytes(from, 0, bytes)?, None);
                return None;
            }
            Operation::Copy { .. } | Operation::Fill { .. } => return None,
            _ if !self.pins.is_free(slot, access.bytes) => return None,
            Operation::Load(load) => {
                let is_copy = survey.values[load.value].is_only_stored();
                (load, is_copy, if is_copy { 0 } else { 2 })
            }
            Operation::Store(store) => match survey.load_of(store.value) {
                Some((id, load)) if load.ty == store.ty => match survey.bytes_of(load) {
                    Some(source) if self.pins.is_free(source.0, source.1) => {
                        self.link((slot, access.bytes), source, Some([id, class]));
                        (store, true, 0)
                    }
                    _ => (store, true, 2),
                },
                // Constants can be cut anywhere for nothing, and wide ones often span fields.
                _ if constant::bits(self.func, store.value).is_some() => (store, true, 0),
                _ => (store, false, 2),
            },
        };
        let (is_read, weight) = (access.effect == Effect::Read, survey.weight(access.block));
        let part_cost = match is_read {
            true if transfer.ty.is_int() => 1,
            true => 2,
            false => 3,
        };
        // A lane costs one instruction to reach, and a vector several to put together.
        let lanes = if transfer.ty.is_vector() { 3 } else { 1 };
        let shape = suits_a_piece(transfer).then(|| Shape::of(transfer, survey));
        self.fields.classes.0[class].1 = Wishes {
            shape,
            lead: if is_copy || shape.is_none() {
                0
            } else {
                weight
            },
            split_cost: split_cost * lanes * weight,
            part_cost: part_cost * weight,
        };
        Some(Field {
            bytes: access.bytes,
            is_read,
            class,
        })
    }

    fn link(
        &mut self,
        a: (StackSlot, Bytes),
        b: (StackSlot, Bytes),
        scalars: Option<[OperationId; 2]>,
    ) {
        self.links.push(Link {
            ends: [(a.0, a.1.start), (b.0, b.1.start)],
            len: a.1.len(),
            scalars,
            fields_seen: 0,
        });
    }

    /// Passes fields along the links. To stop early costs only quality.
    fn spread(&mut self, budget: &Budget) -> Option<()> {
        let mut links = std::mem::take(&mut self.links);
        for [load, store] in links.iter().filter_map(|link| link.scalars) {
            self.fields.classes.unite(load, store);
        }
        loop {
            let mut grew = false;
            budget.spend(links.len()).ok()?;
            for link in &mut links {
                let [a, b] = link.ends;
                let count = |fields: &Fields| {
                    fields.layouts[a.0].fields.len() + fields.layouts[b.0].fields.len()
                };
                let layouts = &self.fields.layouts;
                let has_parts = link.scalars.is_none()
                    || layouts[a.0].has_overlaps
                    || layouts[b.0].has_overlaps;
                if has_parts && link.fields_seen != count(&self.fields) {
                    grew |= self.pass(a, b, link.len, budget)?;
                    grew |= self.pass(b, a, link.len, budget)?;
                    link.fields_seen = count(&self.fields);
                }
            }
            if !grew {
                return Some(());
            }
            // Fields travel both ways along a chain of copies.
            links.reverse();
        }
    }

    /// Gives `to` the fields within `len` bytes of `from`, and tells whether any was new to it.
    fn pass(
        &mut self,
        from: (StackSlot, u32),
        to: (StackSlot, u32),
        len: u32,
        budget: &Budget,
    ) -> Option<bool> {
        let Fields { layouts, classes } = &mut self.fields;
        let (range, mut grew) = (Bytes::at(from.1, len), false);
        let mut next = (layouts[from.0].fields).partition_point(|f| f.bytes.start < range.start);
        while let Some(&field) = layouts[from.0].fields.get(next)
            && field.bytes.start < range.end
        {
            next += 1;
            budget.spend(1).ok()?;
            if field.bytes.end > range.end {
                continue;
            }
            let (bytes, layout) = (field.bytes.moved(from.1, to.1), &mut layouts[to.0]);
            match (layout.fields).binary_search_by_key(&bytes.key(), |f| f.bytes.key()) {
                Ok(index) => classes.unite(layout.fields[index].class, field.class),
                Err(index) if self.pins.is_free(to.0, bytes) => {
                    let (before, after) = layout.fields.split_at(index);
                    budget.spend(after.len() / 16).ok()?;
                    let mut neighbours = before.last().into_iter().chain(after.first());
                    layout.has_overlaps |= neighbours.any(|f| f.bytes.overlap(bytes).is_some());
                    let is_read = false;
                    layout.fields.insert(
                        index,
                        Field {
                            bytes,
                            is_read,
                            ..field
                        },
                    );
                    grew = true;
                }
                Err(_) => {}
            }
        }
        Some(grew)
    }
}

/// Whether every back end can move the type of `transfer`, and make a zero of it.
fn suits_a_piece(transfer: &Transfer) -> bool {
    match transfer.ty {
        types::I8 | types::I16 | types::I32 | types::I64 | types::F32 | types::F64 => true,
        ty => ty.is_vector() && ty.bytes() == 16 && ty.lane_type() != types::F16,
    }
}
