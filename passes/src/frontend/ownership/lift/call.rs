//! What a call is known to be.

use crate::frontend::ownership::Marker;
use crate::frontend::ownership::form::Action;
use crate::frontend::ownership::memory::effects::described;
use crate::host::{CallSite, CalleeFacts, Host, Role, Yield};
use cranelift_codegen::ir::{Function, Inst, Opcode, Value};
use std::borrow::Cow;

pub(super) struct Call<'a> {
    pub inst: Inst,
    pub opcode: Opcode,
    pub args: &'a [Value],
    pub results: &'a [Value],
    pub kind: Kind<'a>,
    /// Whether the callee is decided at run time.
    pub is_dynamic: bool,
}

pub(super) enum Kind<'a> {
    Marker(Marker),
    /// A marker with the wrong operands.
    Malformed,
    Known(Box<Cow<'a, CalleeFacts>>),
    Unknown,
}

impl<'a> Call<'a> {
    pub fn of(func: &'a Function, inst: Inst, host: &'a dyn Host) -> Option<Self> {
        let opcode = Some(func.dfg.insts[inst].opcode()).filter(|opcode| opcode.is_call())?;
        let (args, kind, is_dynamic) = match Marker::of(func, inst) {
            Some(marker) => match marker.fits(func, inst) {
                true => (func.dfg.inst_args(inst), Kind::Marker(marker), false),
                false => (func.dfg.inst_args(inst), Kind::Malformed, false),
            },
            None => {
                let site = CallSite::of(func, inst)?;
                let facts = host.callee(&site).map(Box::new);
                let kind = facts.map_or(Kind::Unknown, Kind::Known);
                (site.args, kind, site.callee.is_none())
            }
        };
        Some(Self {
            inst,
            opcode,
            args,
            results: func.dfg.inst_results(inst),
            kind,
            is_dynamic,
        })
    }

    pub fn is_marker(&self) -> bool {
        matches!(self.kind, Kind::Marker(_))
    }

    pub fn facts(&self) -> Option<&CalleeFacts> {
        match &self.kind {
            Kind::Known(facts) => Some(facts),
            _ => None,
        }
    }

    /// Whether it is stated to reach memory through argument `index`.
    pub fn accesses(&self, index: usize) -> bool {
        self.facts().is_some_and(|facts| {
            let reads = facts.pointer(index).and_then(|pointer| pointer.reads);
            let uses = described(facts, index).unwrap_or_default();
            reads.is_some() || self.writes(index) || !uses.is_empty()
        })
    }

    /// Whether it is stated to write through argument `index`.
    pub fn writes(&self, index: usize) -> bool {
        let pointer = self.facts().and_then(|facts| facts.pointer(index));
        pointer.is_some_and(|pointer| pointer.writes.is_some())
    }

    /// What it is stated to do to the reference in argument `index`.
    pub fn action(&self, index: usize) -> Option<Action> {
        use Marker::*;
        match &self.kind {
            Kind::Unknown | Kind::Malformed | Kind::Marker(Owned | Borrowed) => None,
            Kind::Marker(Aggregate) => Some(Action::Consume),
            Kind::Marker(_) if index > 0 => None,
            Kind::Marker(Give | Destroy | Move | EndBorrow | Destructure) => Some(Action::Consume),
            Kind::Marker(Field | Copy | Borrow | Extract) => Some(Action::Use),
            Kind::Marker(Lexical) => Some(Action::Mention),
            Kind::Marker(Debug) => Some(Action::Debug),
            Kind::Marker(Retain) => Some(Action::Copy),
            Kind::Marker(Release) => Some(Action::Destroy),
            Kind::Known(facts) => {
                let facts = &facts.ownership;
                match (facts.role, facts.result) {
                    (Some(Role::Retain(arg)), _) if arg == index => Some(Action::Copy),
                    (Some(Role::Release(arg)), _) if arg == index => Some(Action::Destroy),
                    (Some(Role::DebugUse(arg)), _) if arg == index => Some(Action::Debug),
                    (_, Some(Yield::Forwards(arg))) if arg == index => Some(Action::Consume),
                    _ if facts.consumes.contains(&index) => Some(Action::Consume),
                    (_, Some(Yield::Projects(arg))) if arg == index => Some(Action::Use),
                    _ => facts.borrows.contains(&index).then_some(Action::Use),
                }
            }
        }
    }
}
