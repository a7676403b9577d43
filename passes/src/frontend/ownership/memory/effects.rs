//! Spans of private memory, and what an instruction may do to them.

use crate::host::{CallSite, Callee, CalleeFacts, Extent, Handling, Part, Role};
use cranelift_codegen::entity::{SecondaryMap, entity_impl};
use cranelift_codegen::ir::{Function, Inst};
use smallvec::SmallVec;
use std::ops::{Index, IndexMut};

/// A stack slot, or the memory behind a parameter that the function takes.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Base(u32);
entity_impl!(Base, "base");

/// Some bytes of a base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Span {
    pub base: Base,
    pub start: i64,
    pub end: i64,
}

impl Span {
    pub fn len(self) -> i64 {
        self.end - self.start
    }

    pub fn overlaps(self, other: Self) -> bool {
        self.base == other.base && self.start < other.end && other.start < self.end
    }

    pub fn contains(self, other: Self) -> bool {
        self.base == other.base && self.start <= other.start && other.end <= self.end
    }

    /// Where the bytes of this span that lie in `from` are, once `from` is copied to `to`.
    pub fn carried(self, from: Self, to: Self) -> Self {
        let shift = to.start - from.start;
        Self {
            base: to.base,
            start: self.start.max(from.start) + shift,
            end: self.end.min(from.end) + shift,
        }
    }
}

#[derive(Clone, Copy)]
pub(crate) struct Access {
    pub span: Span,
    pub kind: Kind,
    /// The argument that points there, if the instruction is a call.
    pub arg: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Kind {
    Load(Reach),
    /// A store, which is `wide` if what it writes could be a reference.
    Store {
        wide: bool,
    },
    /// A word copy from the span to this one.
    CopyTo(Span),
    /// A read by a callee, which `exposes` the bytes if it could hand back a view of them.
    Read {
        exposes: bool,
    },
    /// A callee may change the bytes.
    Write,
    /// A callee puts a new value there.
    Fill,
    Drop,
    Take,
}

/// What may become of the bits that are loaded.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Reach {
    /// They are no reference, or are only compared.
    Narrow,
    /// They could be a reference, and are put to use.
    Wide,
    /// They leave the function, and no later clone can depend on them.
    Departing,
}

#[derive(Clone, Default)]
pub(crate) struct Effects {
    pub accesses: SmallVec<[Access; 2]>,
    /// It could tell whether an object is alive.
    pub barrier: bool,
    /// It goes through a pointer that may lead into any object.
    pub hazard: bool,
    /// It is a call that is given something which might be such a pointer.
    pub opaque: bool,
    /// It is a call that may free some object.
    pub may_free: bool,
    pub details: Option<Box<Details>>,
}

/// What the host says of a clone, a drop or a callee that has twins.
#[derive(Clone)]
pub(crate) struct Details {
    pub callee: Option<Callee>,
    pub clone: Option<CloneCall>,
    pub early: bool,
    pub parts: Vec<Part>,
    pub twins: Vec<(usize, Callee)>,
}

#[derive(Clone, Copy)]
pub(crate) struct CloneCall {
    pub dst_arg: usize,
    pub src_arg: usize,
    pub bit_copy: bool,
    pub removable: bool,
}

/// The effects of each instruction. Most have none, and take no room.
pub(crate) struct Record {
    positions: SecondaryMap<Inst, u32>,
    /// The distinct entries, of which the first stands for no effect.
    all: Vec<Effects>,
}

impl Record {
    pub fn new(func: &Function) -> Self {
        let mut all = Vec::with_capacity(1 + func.dfg.num_insts() / 2);
        all.push(Effects::default());
        let positions = crate::frontend::ownership::filled(func.dfg.num_insts());
        Self { positions, all }
    }

    pub fn has(&self, inst: Inst) -> bool {
        self.positions[inst] != 0
    }
}

impl Index<Inst> for Record {
    type Output = Effects;

    fn index(&self, inst: Inst) -> &Effects {
        &self.all[self.positions[inst] as usize]
    }
}

impl IndexMut<Inst> for Record {
    fn index_mut(&mut self, inst: Inst) -> &mut Effects {
        if self.positions[inst] == 0 {
            self.positions[inst] = self.all.len() as u32;
            self.all.push(Effects::default());
        }
        &mut self.all[self.positions[inst] as usize]
    }
}

/// What a callee does through argument `arg`. None if it may do anything.
pub(crate) fn described(facts: &CalleeFacts, arg: usize) -> Option<SmallVec<[(Kind, Extent); 2]>> {
    let read = Kind::Read { exposes: false };
    let mut uses = SmallVec::new();
    if let Some((handling, bytes)) = facts.ownership.handling(arg) {
        let kind = match handling {
            Handling::Filled => Kind::Fill,
            Handling::Copied => read,
            Handling::Dropped => Kind::Drop,
            Handling::Taken => Kind::Take,
        };
        uses.push((kind, bytes));
        return Some(uses);
    }
    let pointer = facts.pointer(arg).filter(|pointer| !pointer.captures)?;
    uses.extend(pointer.reads.map(|extent| (read, extent)));
    if let Some(extent) = pointer.writes {
        let is_new = pointer.initializes == Some(extent) && pointer.reads.is_none();
        uses.push((if is_new { Kind::Fill } else { Kind::Write }, extent));
    }
    Some(uses)
}

pub(super) fn details(site: &CallSite, facts: &CalleeFacts) -> Option<Box<Details>> {
    let facts = &facts.ownership;
    let clone = match facts.role {
        Some(Role::Clone { dst, src, .. }) if dst != src && dst.max(src) < site.args.len() => {
            Some(CloneCall {
                dst_arg: dst,
                src_arg: src,
                bit_copy: facts.bit_copy,
                removable: is_removable(site.func, site.inst) && !facts.barrier,
            })
        }
        _ => None,
    };
    (facts.role.is_some() || !facts.twins.is_empty()).then(|| {
        Box::new(Details {
            callee: site.callee.clone(),
            clone,
            early: facts.early,
            parts: facts.parts.clone(),
            twins: facts.twins.clone(),
        })
    })
}

pub(crate) fn is_removable(func: &Function, call: Inst) -> bool {
    !func.dfg.insts[call].opcode().is_terminator()
        && !func.dfg.has_results(call)
        && func.dfg.user_stack_map_entries(call).is_none()
        && !func.debug_tags.has(call)
}
