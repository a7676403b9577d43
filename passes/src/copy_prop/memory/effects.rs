//! Spans of private memory, and what an instruction may do to them.

use crate::host::{CallSite, Callee, CalleeFacts, Extent, Part, Role};
use cranelift_codegen::ir::{Function, Inst, StackSlot, Value};
use smallvec::SmallVec;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) enum Base {
    Slot(StackSlot),
    /// A parameter that points at a value which the function takes.
    Taken(Value),
}

/// Some bytes of a base.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Span {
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
pub(super) struct Access {
    pub span: Span,
    pub kind: Kind,
    /// The argument that points there, if the instruction is a call.
    pub arg: usize,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// `wide` if what it reads could be a pointer, and is put to use.
    Load {
        wide: bool,
    },
    /// `wide` if what it writes could be a pointer.
    Store {
        wide: bool,
    },
    /// A word copy from the span to this one.
    CopyTo(Span),
    Read,
    Write,
    Drop,
    Take,
}

#[derive(Clone, Default)]
pub(super) struct Effects {
    pub accesses: SmallVec<[Access; 2]>,
    /// It could tell whether an object is alive.
    pub barrier: bool,
    /// It goes through a pointer that may lead into any object.
    pub hazard: bool,
    /// It is a call that is given something which might be such a pointer.
    pub opaque: bool,
    pub details: Option<Box<Details>>,
}

/// What the host says of a clone, a drop or a callee that has twins.
#[derive(Clone)]
pub(super) struct Details {
    pub callee: Option<Callee>,
    pub clone: Option<CloneCall>,
    pub early: bool,
    pub parts: Vec<Part>,
    pub twins: Vec<(usize, Callee)>,
}

#[derive(Clone, Copy)]
pub(super) struct CloneCall {
    pub dst_arg: usize,
    pub src_arg: usize,
    pub bit_copy: bool,
    pub removable: bool,
}

/// All that touches one base, wherever in the function.
#[derive(Default)]
pub(super) struct Summary {
    /// Pairs of a span of this base and one that it is copied to or from.
    pub copies: Vec<(Span, Span)>,
    /// The spans from which a pointer may have been taken.
    pub exposed: Vec<Span>,
    /// The spans into which a pointer may have been put.
    pub assembled: Vec<Span>,
}

/// What a callee does through argument `arg`. None if it may do anything.
pub(super) fn described(facts: &CalleeFacts, arg: usize) -> Option<SmallVec<[(Kind, Extent); 2]>> {
    let taken = facts.ownership.takes.iter().find(|taken| taken.0 == arg);
    let (kind, bytes) = match (facts.ownership.role, taken) {
        (Some(Role::Clone { dst, bytes, .. }), _) if dst == arg => (Kind::Write, bytes),
        (Some(Role::Clone { src, bytes, .. }), _) if src == arg => (Kind::Read, bytes),
        (Some(Role::Drop { arg: at, bytes }), _) if at == arg => (Kind::Drop, bytes),
        (_, Some(&(_, bytes))) => (Kind::Take, bytes),
        _ => {
            let pointer = facts.pointer(arg).filter(|pointer| !pointer.captures)?;
            let reads = pointer.reads.map(|extent| (Kind::Read, extent));
            let writes = pointer.writes.map(|extent| (Kind::Write, extent));
            return Some(reads.into_iter().chain(writes).collect());
        }
    };
    Some(smallvec::smallvec![(kind, Extent::first(bytes))])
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

pub(super) fn is_removable(func: &Function, call: Inst) -> bool {
    !func.dfg.insts[call].opcode().is_terminator()
        && !func.dfg.has_results(call)
        && func.dfg.user_stack_map_entries(call).is_none()
        && !func.debug_tags.has(call)
}
