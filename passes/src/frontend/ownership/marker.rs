//! The operations by which a frontend states ownership.

use cranelift_codegen::ir::{
    AbiParam, ExternalName, Function, Inst, InstructionData, Opcode, Signature,
};

/// A stated operation. It is written as a call of a reserved name, so the function stays valid
/// CLIF. The pass `lower-ownership` replaces every such call.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Marker {
    /// `v = own_owned(raw)`: the function owns one count of `raw`.
    Owned,
    /// `v = own_borrowed(raw)`: something else keeps `raw` alive until the function returns.
    Borrowed,
    /// `v = own_field(parent, raw)`: `raw` lives for as long as `parent` does.
    Field,
    /// `raw = own_give(v)`: consumes `v`, whose count goes with `raw`.
    Give,
    /// `w = own_copy(v)`: a new owned value.
    Copy,
    /// `own_destroy(v)`: consumes `v`.
    Destroy,
    /// `w = own_move(v)`: consumes `v`, and gives its count to `w`.
    Move,
    /// `b = own_borrow(v)`: opens a scope, in which `v` may not be consumed.
    Borrow,
    /// `own_end_borrow(b)`: closes it.
    EndBorrow,
    /// `own_lexical(v)`: no destroy of `v` or of its copies moves up across a barrier.
    Lexical,
    /// `own_debug(v)`: a debugger may look at `v` here.
    Debug,
    /// `a = own_aggregate(v, ...)`: consumes the fields. An aggregate has no bits of its own, so
    /// only markers and branches can take it.
    Aggregate,
    /// `v = own_extract(a, constant)`: a field, borrowed from the aggregate.
    Extract,
    /// `v, ... = own_destructure(a)`: consumes the aggregate, and gives its fields, owned.
    Destructure,
    /// `own_retain(v)`: adds a count. `copy-prop` leaves this for each copy that stays.
    Retain,
    /// `own_release(v)`: takes a count. `copy-prop` leaves this for each destroy that stays.
    Release,
}

const NAMES: [(Marker, &str); 16] = [
    (Marker::Owned, "own_owned"),
    (Marker::Borrowed, "own_borrowed"),
    (Marker::Field, "own_field"),
    (Marker::Give, "own_give"),
    (Marker::Copy, "own_copy"),
    (Marker::Destroy, "own_destroy"),
    (Marker::Move, "own_move"),
    (Marker::Borrow, "own_borrow"),
    (Marker::EndBorrow, "own_end_borrow"),
    (Marker::Lexical, "own_lexical"),
    (Marker::Debug, "own_debug"),
    (Marker::Aggregate, "own_aggregate"),
    (Marker::Extract, "own_extract"),
    (Marker::Destructure, "own_destructure"),
    (Marker::Retain, "own_retain"),
    (Marker::Release, "own_release"),
];

impl Marker {
    /// The reserved name, without the `%`.
    pub fn name(self) -> &'static str {
        NAMES[self as usize].1
    }

    /// The marker that has this name.
    pub fn named(name: &ExternalName) -> Option<Self> {
        let ExternalName::TestCase(name) = name else {
            return None;
        };
        let name = Some(name.raw()).filter(|name| name.starts_with(b"own_"))?;
        let found = NAMES.iter().find(|(_, known)| known.as_bytes() == name);
        found.map(|&(marker, _)| marker)
    }

    /// The marker that `inst` calls.
    pub(crate) fn of(func: &Function, inst: Inst) -> Option<Self> {
        match func.dfg.insts[inst] {
            InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. } => {
                Self::named(&func.dfg.ext_funcs[func_ref].name)
            }
            _ => None,
        }
    }

    pub(crate) fn any_declared(func: &Function) -> bool {
        let mut callees = func.dfg.ext_funcs.values();
        callees.any(|callee| Self::named(&callee.name).is_some())
    }

    /// Whether `inst` is a plain call with this marker's operands, all of one integer type.
    pub(crate) fn fits(self, func: &Function, inst: Inst) -> bool {
        let dfg = &func.dfg;
        let InstructionData::Call {
            opcode: Opcode::Call,
            func_ref,
            ..
        } = dfg.insts[inst]
        else {
            return false;
        };
        let Signature {
            params, returns, ..
        } = &dfg.signatures[dfg.ext_funcs[func_ref].signature];
        let shape = (params.len(), returns.len());
        let fits = match self {
            Self::Owned | Self::Borrowed | Self::Give => shape == (1, 1),
            Self::Copy | Self::Move | Self::Borrow => shape == (1, 1),
            Self::Destroy | Self::EndBorrow | Self::Lexical => shape == (1, 0),
            Self::Debug | Self::Retain | Self::Release => shape == (1, 0),
            Self::Field | Self::Extract => shape == (2, 1),
            Self::Aggregate => matches!(shape, (1.., 1)),
            Self::Destructure => matches!(shape, (1, 1..)),
        };
        let agrees = |param: &AbiParam| param.value_type == params[0].value_type;
        fits && params[0].value_type.is_int()
            && params.iter().all(agrees)
            && returns.iter().all(agrees)
    }
}
