//! The ownership verifier.

use super::counts::{Cause, Counts, Fault};
use super::form::{Form, Origin, Ref};
use super::needs::Needs;
use super::{desugar, lift, memory};
use crate::budget::{Budget, Exhausted};
use crate::host::Host;
use crate::ir::flow::Flow;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use std::fmt;

/// The most violations that are listed. Each has a path, so listing all could take memory that is
/// quadratic in the function.
pub(super) const MAX_VIOLATIONS: usize = 100;

/// A place where a function breaks the rules of ownership.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Violation {
    /// Which rule.
    pub kind: ViolationKind,
    /// The reference at fault, if there is one. For a value in memory, its first address.
    pub value: Option<Value>,
    /// The instruction at which it shows.
    pub inst: Inst,
    /// The blocks of a path on which it does, from the entry.
    pub path: Vec<Block>,
    text: String,
    /// Whether `value` is the address of the value at fault.
    pub(super) in_memory: bool,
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
    /// Too many references are alive at once for the function to be checked, or nested aggregates
    /// hold too many.
    TooLarge,
}

impl fmt::Display for Violation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        if let Some(value) = self.value {
            let lead = if self.in_memory { "the value at " } else { "" };
            write!(f, "{lead}{value} ")?;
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
            in_memory: false,
            text: text.split("  ;").next().unwrap_or_default().to_owned(),
        }
    }
}

/// Checks that each owned value of `func` is consumed exactly once on every path that returns, and
/// that no use lies outside its lifetime or borrow. `func` must pass Cranelift's verifier.
///
/// References are known from [markers](super::Marker) and from the facts of `host`. One that is
/// passed to a callee with no facts, or released with no known source, is not checked. Of
/// references that block parameters connect, the first violation is reported. Values in memory are
/// checked while they lie in stack slots that nothing else reaches, or in parameters that the
/// function takes. At most 100 violations are listed.
pub fn verify(func: &Function, host: &dyn Host) -> Result<(), Vec<Violation>> {
    let entry = func.layout.entry_block();
    let Some(first) = entry.and_then(|block| func.layout.first_inst(block)) else {
        return Ok(());
    };
    let budget = super::share(&Budget::of(func, host), func);
    let check = || {
        let mut all = verify_values(func, host, &budget)?;
        if all.is_empty() && desugar::is_stated(func) {
            all.extend(desugar::desugar(func, &Flow::of(func)).err());
        }
        all.extend(memory::violations(func, host, &budget)?);
        all.truncate(MAX_VIOLATIONS);
        Ok(all)
    };
    let too_large = |Exhausted| vec![Violation::new(func, ViolationKind::TooLarge, None, first)];
    match check().unwrap_or_else(too_large) {
        violations if violations.is_empty() => Ok(()),
        violations => Err(violations),
    }
}

/// Checks the references that are SSA values, each under the name that the frontend gave it.
pub(crate) fn verify_values(
    func: &Function,
    host: &dyn Host,
    budget: &Budget,
) -> Result<Vec<Violation>, Exhausted> {
    let form = lift(
        func,
        super::shape(func),
        host,
        &host.ownership(func),
        budget,
    )?;
    let analysis = Analysis::of(func, form, budget)?;
    let mut all = analysis.violations(func);
    // Without a marker that renames, a field that outlives its parent may have been retained.
    if desugar::is_stated(func) {
        let needs = Needs::of(func, &analysis.form, &analysis.counts, budget)?;
        let room = MAX_VIOLATIONS - all.len();
        all.extend(analysis.stale_borrows(func, &needs).take(room));
    }
    Ok(all)
}

/// A function's references, and their counts.
pub(crate) struct Analysis {
    pub form: Form,
    pub counts: Counts,
}

impl Analysis {
    pub fn of(func: &Function, form: Form, budget: &Budget) -> Result<Self, Exhausted> {
        let counts = Counts::of(func, &form, budget)?;
        Ok(Self { form, counts })
    }

    /// All violations, except those of borrows that outlive their owners.
    pub fn violations(&self, func: &Function) -> Vec<Violation> {
        let malformed = self.form.malformed.iter().map(|&inst| (None, inst));
        let mismatched = self.form.mismatched.iter().map(|&(r, i)| (Some(r), i));
        let misuses = malformed.chain(mismatched);
        let misuses = misuses.map(|(of, inst)| (ViolationKind::Malformed, of, inst, None));
        let faults = self.faults().filter_map(|fault| match fault.cause {
            Cause::Violation(kind) => Some((kind, Some(fault.reference), fault.inst, fault.target)),
            Cause::Refusal(_) => None,
        });
        let all = misuses.chain(faults).take(MAX_VIOLATIONS);
        all.map(|(kind, of, inst, target)| self.trace(func, kind, of, inst, target))
            .collect()
    }

    fn stale_borrows(&self, func: &Function, needs: &Needs) -> impl Iterator<Item = Violation> {
        let (form, mut owners) = (&self.form, SecondaryMap::new());
        let stale = needs.outliving.iter().filter(move |&&(reference, _)| {
            let web = form.web(reference);
            let is_field = matches!(form.refs[reference].origin, Origin::Field(_));
            // A field that is retained may outlive its parent. A stated copy has a new name.
            let is_borrow = web.scoped || (is_field && !web.copied);
            is_borrow && self.is_counted_owner(self.owner(reference, &mut owners))
        });
        let kind = ViolationKind::OutlivesOwner;
        stale.map(move |&(reference, inst)| self.trace(func, kind, Some(reference), inst, None))
    }

    /// The end of the chain of parents of `borrow`. `known` keeps long chains from being rewalked.
    fn owner(&self, borrow: Ref, known: &mut SecondaryMap<Ref, Option<Ref>>) -> Ref {
        let (mut chain, mut owner) = (Vec::new(), borrow);
        while let Origin::Field(parent) | Origin::Scope(parent) = self.form.refs[owner].origin {
            chain.push(owner);
            owner = known[owner].unwrap_or(parent);
        }
        chain.into_iter().for_each(|link| known[link] = Some(owner));
        owner
    }

    /// Whether the function knows when `owner` ends.
    fn is_counted_owner(&self, owner: Ref) -> bool {
        self.counts.is_counted(&self.form, owner)
            && match self.form.refs[owner].origin {
                Origin::Param => self.counts.brought[owner] > 0,
                origin => origin == Origin::Owned,
            }
    }

    pub fn faults(&self) -> impl Iterator<Item = Fault> {
        self.counts.faults.values().filter_map(|&fault| fault)
    }

    fn trace(
        &self,
        func: &Function,
        kind: ViolationKind,
        of: Option<Ref>,
        inst: Inst,
        to: Option<Block>,
    ) -> Violation {
        let value = of.map(|reference| self.form.refs[reference].value);
        let mut violation = Violation::new(func, kind, value, inst);
        let last = func.layout.inst_block(inst);
        let back = std::iter::successors(last, |&block| self.counts.previous[block].expand());
        violation.path = to.into_iter().chain(back).collect();
        violation.path.reverse();
        violation
    }
}
