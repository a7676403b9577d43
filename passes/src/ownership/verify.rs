//! The ownership verifier.

use super::counts::{Cause, Counts, Fault};
use super::form::{Form, Origin, Ref};
use super::needs::Needs;
use super::{Budget, Exhausted, desugar};
use crate::host::{Host, Ownership};
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use std::fmt;

/// A place where a function breaks the rules of ownership.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Which rule.
    pub kind: ViolationKind,
    /// The reference at fault, if there is one.
    pub value: Option<Value>,
    /// The instruction at which it shows.
    pub inst: Inst,
    /// The blocks of a path on which it does, from the entry.
    pub path: Vec<Block>,
    text: String,
}

/// A rule of ownership, by the way in which it is broken.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ViolationKind {
    /// An owned value is not consumed, or a borrow scope is not ended.
    Leak,
    /// An owned value is consumed more than once.
    ConsumedTwice,
    /// A value that is only borrowed is consumed.
    NotOwned,
    /// A value is used after it was consumed, or after its scope was ended.
    UseAfterEnd,
    /// A borrow is used after its owner was consumed.
    OutlivesOwner,
    /// A marker has operands that do not suit it.
    Malformed,
    /// Too many references are alive at once for the function to be checked.
    TooLarge,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(value) = self.value {
            write!(f, "{value} ")?;
        }
        f.write_str(match self.kind {
            ViolationKind::Leak => "leaks",
            ViolationKind::ConsumedTwice => "is consumed twice",
            ViolationKind::NotOwned => "is consumed but only borrowed",
            ViolationKind::UseAfterEnd => "is used after its end",
            ViolationKind::OutlivesOwner => "outlives what it is borrowed from",
            ViolationKind::Malformed if self.value.is_some() => "does not suit its use",
            ViolationKind::Malformed => "a marker has the wrong operands",
            ViolationKind::TooLarge => "the function is too large to check",
        })?;
        write!(f, " at `{}`", self.text)?;
        for (index, block) in self.path.iter().enumerate() {
            let lead = if index == 0 { ", on the path" } else { " ->" };
            write!(f, "{lead} {block}")?;
        }
        Ok(())
    }
}

impl std::error::Error for Violation {}

impl Violation {
    pub(super) fn new(func: &Function, kind: ViolationKind, of: Option<Value>, inst: Inst) -> Self {
        let text = func.dfg.display_inst(inst).to_string();
        Self {
            kind,
            value: of,
            inst,
            path: Vec::new(),
            text: text.split("  ;").next().unwrap_or_default().to_owned(),
        }
    }
}

/// Checks that each owned value of `func` is consumed exactly once on every path that returns, and
/// that no use lies outside its lifetime or borrow. `func` must pass Cranelift's verifier.
///
/// References are known from [markers](super::Marker) and from the facts of `host`. One that is
/// passed to a callee with no facts, or released with no known source, is not checked. Of
/// references that block parameters connect, the first violation is reported.
pub fn verify(func: &Function, host: &dyn Host) -> Result<(), Vec<Violation>> {
    let entry = func.layout.entry_block();
    let Some(first) = entry.and_then(|block| func.layout.first_inst(block)) else {
        return Ok(());
    };
    let violations = match Analysis::of(func, host, &host.ownership(func), &Budget::of(func)) {
        Ok(analysis) => analysis.violations(func),
        Err(Exhausted) => vec![Violation::new(func, ViolationKind::TooLarge, None, first)],
    };
    match violations.is_empty() {
        true => desugar::check(func).map_err(|violation| vec![violation]),
        false => Err(violations),
    }
}

/// All that is known of a function's references.
pub(crate) struct Analysis {
    pub form: Form,
    pub counts: Counts,
    pub needs: Needs,
}

impl Analysis {
    pub fn of(
        func: &Function,
        host: &dyn Host,
        settings: &Ownership,
        budget: &Budget,
    ) -> Result<Self, Exhausted> {
        let form = super::lift(func, host, settings, budget)?;
        Self::from_form(func, form, settings, budget)
    }

    pub fn from_form(
        func: &Function,
        form: Form,
        settings: &Ownership,
        budget: &Budget,
    ) -> Result<Self, Exhausted> {
        let counts = Counts::of(func, &form, budget)?;
        let needs = Needs::of(func, &form, &counts, settings, budget)?;
        Ok(Self {
            form,
            counts,
            needs,
        })
    }

    pub fn violations(&self, func: &Function) -> Vec<Violation> {
        let form = &self.form;
        let mut all = Vec::new();
        let mut add = |kind, reference: Option<Ref>, inst, target| {
            let value = reference.map(|reference| form.refs[reference].value);
            all.push(self.trace(func, Violation::new(func, kind, value, inst), target));
        };
        for &inst in &form.malformed {
            add(ViolationKind::Malformed, None, inst, None);
        }
        for &(reference, inst) in &form.mismatched {
            add(ViolationKind::Malformed, Some(reference), inst, None);
        }
        for fault in self.faults() {
            if let Cause::Violation(kind) = fault.cause {
                add(kind, Some(fault.reference), fault.inst, fault.target);
            }
        }
        let is_stated = !self.needs.outliving.is_empty() && desugar::is_stated(func);
        for &(reference, inst) in &self.needs.outliving {
            let web = form.web(reference);
            let is_field = matches!(form.refs[reference].origin, Origin::Field(_));
            // A field that is retained may outlive its parent. A stated copy has a new name.
            let is_borrow = web.scoped || (is_field && is_stated && !web.copied);
            if is_borrow && self.has_counted_owner(reference) {
                add(ViolationKind::OutlivesOwner, Some(reference), inst, None);
            }
        }
        all
    }

    /// Whether the function knows when the owner of a borrow ends.
    fn has_counted_owner(&self, mut reference: Ref) -> bool {
        let form = &self.form;
        while let Origin::Field(parent) | Origin::Scope(parent) = form.refs[reference].origin {
            reference = parent;
        }
        self.counts.is_counted(form, reference)
            && match form.refs[reference].origin {
                Origin::Param => self.counts.brought[reference] > 0,
                origin => origin == Origin::Owned,
            }
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.counts.faults.values().filter_map(|&fault| fault)
    }

    fn trace(&self, func: &Function, mut violation: Violation, to: Option<Block>) -> Violation {
        let last = func.layout.inst_block(violation.inst);
        let back = std::iter::successors(last, |&block| self.counts.previous[block].expand());
        violation.path = to.into_iter().chain(back).collect();
        violation.path.reverse();
        violation
    }
}
