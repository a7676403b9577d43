//! The ownership form: references, and what each instruction does to them.

use super::edit::Template;
use super::names::Names;
use crate::ir::flow::{Edge, Flow};
use cranelift_codegen::entity::packed_option::PackedOption;
use cranelift_codegen::entity::{EntitySet, PrimaryMap, SecondaryMap, entity_impl};
use cranelift_codegen::ir::{Block, BlockArg, Function, Inst, Value};
use smallvec::SmallVec;
use std::ops::Range;

/// A value that is a counted reference. All other values are trivial.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Ref(u32);
entity_impl!(Ref, "ref");

/// References that block parameters connect. They are optimized together or not at all.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Web(u32);
entity_impl!(Web, "web");

pub(crate) struct Form {
    pub flow: Flow,
    pub names: Names,
    pub refs: PrimaryMap<Ref, RefData>,
    pub webs: PrimaryMap<Web, WebData>,
    /// Whether no object may be freed earlier than it was, because the host asks so or the code
    /// needs it.
    pub keep_lifetimes: bool,
    pub debug_uses_keep_alive: bool,
    /// The bits of the narrowest reference.
    pub(super) narrowest: u32,
    /// Calls of markers that have the wrong operands.
    pub malformed: Vec<Inst>,
    /// Scopes that are destroyed, and other values that are ended as if they were scopes.
    pub mismatched: Vec<(Ref, Inst)>,
    /// The `try_call`s whose first result comes with a count.
    pub(super) owned_results: EntitySet<Inst>,
    pub(super) by_value: SecondaryMap<Value, PackedOption<Ref>>,
    /// The instructions that matter to references, in reverse postorder.
    pub ref_insts: Vec<RefInst>,
    pub(super) blocks: SecondaryMap<Block, Range<usize>>,
}

pub(crate) struct RefData {
    pub value: Value,
    pub block: Block,
    pub origin: Origin,
    pub web: Web,
}

/// Where a reference comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Origin {
    /// It comes with one count.
    Owned,
    /// Something else keeps it alive until the function returns.
    Borrowed,
    /// It lives for as long as this other one.
    Field(Ref),
    /// A borrow scope on this other one. Its one "count" is the duty to end it.
    Scope(Ref),
    /// A block parameter. How many counts come with it follows from what is done to it.
    Param,
    /// Nothing is known of what keeps it alive.
    Foreign,
}

#[derive(Default)]
pub(crate) struct WebData {
    pub retain: Option<Template>,
    pub release: Option<Template>,
    /// Why the web cannot be lifted, if that shows without counting.
    pub refusal: Option<(Ref, Inst, LiftRefusal)>,
    /// No destroy moves up across a barrier.
    pub lexical: bool,
    /// A marker has made it lexical, or one of its fields.
    pub marked: bool,
    /// No destroy moves up at all.
    pub fixed: bool,
    /// Markers speak of it, so each name must be owned by itself.
    pub stated: bool,
    /// It is made of borrow scopes.
    pub scoped: bool,
    /// It has [`Action::Hand`] events.
    pub handed: bool,
    /// It has [`Action::Copy`] events.
    pub copied: bool,
    /// Other values are computed from it, under which a count could travel unseen.
    pub derived: bool,
    /// It has a block parameter.
    pub joined: bool,
}

/// Why a web cannot be lifted, from the mildest reason to the gravest.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum LiftRefusal {
    /// A callee with no facts may do anything to its count.
    UnknownCallee,
    /// It is consumed, and where that count came from is not known.
    UnknownOwner,
    /// It is stored or returned, and so may be a value that is computed from it.
    Disguised,
    /// The call that counts it could not be removed, or repeated elsewhere.
    ImmovableCall,
    /// It is counted by two different routines.
    MixedRoutines,
}

/// An instruction that matters to some reference. Every terminator is one.
pub(crate) struct RefInst {
    pub inst: Inst,
    pub events: SmallVec<[(Ref, Action); 2]>,
    pub fence: Fence,
    /// Whether some object's count may fall during it, other than by its `Destroy` event.
    pub may_free: bool,
    /// Whether it only changes a count, so that it can be removed. If it has no events too, it is
    /// being removed.
    pub removable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Action {
    /// Looks at the address alone.
    Mention,
    /// Needs the object alive.
    Use,
    Debug,
    /// Adds a count, and does nothing else.
    Copy,
    /// Takes a count, and does nothing else.
    Destroy,
    Consume,
    /// Stores or returns it. Only the balance tells whether a count goes with it.
    Hand,
    /// Makes it, with one count.
    Define,
}

impl Action {
    pub fn is_count(self) -> bool {
        matches!(self, Self::Copy | Self::Destroy)
    }
}

/// Which destroys may not move up across an instruction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Fence {
    None,
    /// Those of lexical values: the instruction could tell whether an object is alive.
    Barrier,
    /// All: the instruction uses memory that any reference might be keeping alive.
    Hazard,
}

impl Form {
    pub fn reference(&self, func: &Function, value: Value) -> Option<Ref> {
        self.by_value[self.names.get(func, value)].expand()
    }

    pub fn web(&self, reference: Ref) -> &WebData {
        &self.webs[self.refs[reference].web]
    }

    pub fn ref_insts(&self, block: Block) -> &[RefInst] {
        &self.ref_insts[self.blocks[block].clone()]
    }

    /// The references among the parameters of `block`.
    pub fn params(&self, func: &Function, block: Block) -> impl Iterator<Item = Ref> {
        let params = func.dfg.block_params(block).iter();
        params.filter_map(|&param| self.by_value[param].expand())
    }

    /// Each reference among the target's parameters, with what `edge` passes to it.
    pub fn passed(&self, func: &Function, edge: Edge) -> impl Iterator<Item = (Ref, Passed)> {
        let params = func.dfg.block_params(edge.target(func)).iter();
        params.zip(edge.args(func)).filter_map(|(&param, arg)| {
            let param = self.by_value[param].expand()?;
            let passed = match arg {
                BlockArg::Value(value) => {
                    let reference = self.reference(func, value);
                    reference.map_or(Passed::Null, Passed::Ref)
                }
                BlockArg::TryCallRet(0) => Passed::Result,
                _ => Passed::Other,
            };
            Some((param, passed))
        })
    }
}

/// What an edge gives to a block parameter.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Passed {
    Ref(Ref),
    /// Null stands in for an owned or a borrowed reference alike.
    Null,
    /// The first result of the `try_call`.
    Result,
    Other,
}
