//! The ownership form of a function, and its verifier.
//!
//! The form is kept beside the function. It names the values that are counted references, and
//! lists what each instruction does to them. It is lifted from calls that the host describes and
//! from [`Marker`]s, by which a frontend states ownership outright.
//!
//! | Step | Finds |
//! |---|---|
//! | `lift` | The references, where each comes from, and the events on it |
//! | `counts` | How many counts of each the function holds at each point, and any imbalance |
//! | `needs` | Which references live through others, and where each one must be alive |
//! | `memory` | The same for values in stack slots: what each instruction does to their bytes |

mod aggregates;
pub(crate) mod counts;
pub(crate) mod desugar;
pub(crate) mod edit;
pub(crate) mod form;
mod lenders;
mod lift;
pub(crate) mod lower;
mod marker;
pub(crate) mod memory;
pub(crate) mod names;
pub(crate) mod needs;
pub(super) mod pins;
mod verify;

pub use marker::Marker;
pub use verify::{Violation, ViolationKind, verify};

pub(crate) use lift::lift;
pub(crate) use verify::{Analysis, verify_values};

use crate::budget::Budget;
use crate::ir::flow::Flow;
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::Function;
use names::Names;

/// What lifting needs to know of the control flow. It outlasts edits that leave the edges alone.
pub(crate) fn shape(func: &Function) -> (Flow, Names) {
    let flow = Flow::of(func);
    let names = Names::of(func, &flow);
    (flow, names)
}

/// A map with `len` defaults. Growing one entry by entry costs more than the analyses do.
pub(crate) fn filled<K: EntityRef, V: Clone + Default>(len: usize) -> SecondaryMap<K, V> {
    let mut map = SecondaryMap::new();
    map.resize(len);
    map
}

/// The part of `whole` that the analyses of ownership may take.
pub(crate) fn share(whole: &Budget, func: &Function) -> Budget {
    whole.linear_share(func, 400)
}
