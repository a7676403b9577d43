//! Why a copy or a clone stays.

use super::lifetimes::Plan;
use crate::frontend::ownership::counts::Cause;
use crate::frontend::ownership::form::{Form, LiftRefusal};
use crate::frontend::ownership::needs::Needs;
use crate::frontend::ownership::{Analysis, Violation};
use cranelift_codegen::ir::{Inst, Value};
use std::fmt;

pub(super) enum Refusal {
    TooLarge,
    Broken(Violation),
    NotLifted(Value, LiftRefusal),
    Consumed(Value),
    NoOwner(Value),
    /// The clone into this address can be neither a move nor a loan.
    Clone(Value, Hindrance, Hindrance),
}

/// What stands in the way of removing a clone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Hindrance {
    NotPromised,
    ImmovableCall,
    NotPrivate,
    SourceUsed,
    SourceEnds,
    CopyChanged,
    NoTwin,
    NotDropped,
    NoParts,
    Barrier,
    Merges,
    TooManyCopies,
}

/// The reason for each copy that `plan` leaves.
pub(super) fn of_copies(form: &Form, needs: &Needs, plan: &Plan) -> Vec<(Inst, Refusal)> {
    let value = |reference| form.refs[reference].value;
    let consumed = plan.copies.iter();
    let consumed = consumed.map(|&(of, inst)| (inst, Refusal::Consumed(value(of))));
    let acquired = needs.acquired.iter();
    let acquired = acquired.map(|&(of, inst)| (inst, Refusal::NoOwner(value(of))));
    consumed.chain(acquired).collect()
}

/// The reason for the copies of each web that is not lifted.
pub(super) fn of_webs(analysis: &Analysis) -> impl Iterator<Item = (Inst, Refusal)> {
    let form = &analysis.form;
    analysis.faults().filter_map(|fault| match fault.cause {
        Cause::Refusal(why) if form.web(fault.reference).copied => {
            let value = form.refs[fault.reference].value;
            Some((fault.inst, Refusal::NotLifted(value, why)))
        }
        _ => None,
    })
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::TooLarge => f.write_str("too many references are alive at once"),
            Self::Broken(violation) => write!(f, "ownership is broken: {violation}"),
            Self::NotLifted(value, why) => {
                let why = match why {
                    LiftRefusal::UnknownCallee => "it is passed to a callee with no facts",
                    LiftRefusal::MixedRoutines => "two different routines count it",
                    LiftRefusal::ImmovableCall => "a call that counts it cannot be moved",
                    LiftRefusal::Disguised => "its count may leave with a value computed from it",
                    LiftRefusal::UnknownOwner => "it is consumed, and no fact says who owned it",
                };
                write!(f, "{value} is not lifted: {why}")
            }
            Self::Consumed(value) => write!(
                f,
                "a copy of {value} stays: it is consumed, and is borrowed or needed afterwards"
            ),
            Self::NoOwner(value) => write!(
                f,
                "a copy of {value} stays: nothing else is known to keep it alive"
            ),
            Self::Clone(dst, moving, lending) if moving == lending => {
                write!(f, "the clone into {dst} stays: {moving}")
            }
            Self::Clone(dst, moving, lending) => write!(
                f,
                "the clone into {dst} stays: no move, as {moving}; no loan, as {lending}"
            ),
        }
    }
}

impl fmt::Display for Hindrance {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self {
            Self::NotPromised => "the host does not promise a bit copy",
            Self::ImmovableCall => "the call cannot be replaced",
            Self::NotPrivate => "others may reach the memory",
            Self::SourceUsed => "the source is used again",
            Self::SourceEnds => "the source may change or end first",
            Self::CopyChanged => "the copy is changed",
            Self::NoTwin => "a callee with no borrowing twin takes the copy",
            Self::NotDropped => "a path does not drop the value",
            Self::NoParts => "it is dropped within a value whose parts are not known",
            Self::Barrier => "a drop would move across a barrier",
            Self::Merges => "other paths join before the drop",
            Self::TooManyCopies => "its words are copied to too many places",
        })
    }
}
