//! Turns stated ownership into counts, so that one optimizer serves both ways in.
//!
//! A copy becomes a retain of the same value. Moves and borrow scopes become other names for it,
//! and an aggregate becomes its fields. A copy of a field and a destroy of its aggregate then meet
//! as a retain and a release of one value, which is what makes a destructure of them.

use super::aggregates::Aggregates;
use super::edit::{self, Target};
use super::{Marker, Violation, ViolationKind};
use crate::host::Callee;
use crate::ir::flow::{Flow, make_editable};
use crate::ir::insts;
use cranelift_codegen::ir::{AbiParam, Function, Inst, Signature, Type, Value};

/// Whether `func` has markers that [`desugar`] would replace.
pub(crate) fn is_stated(func: &Function) -> bool {
    use Marker::*;
    Marker::any_declared(func)
        && insts::all(func).any(|inst| {
            Marker::of(func, inst).is_some_and(|marker| {
                !matches!(
                    marker,
                    Owned | Borrowed | Field | Give | Lexical | Debug | Retain | Release
                ) || !marker.fits(func, inst)
            })
        })
}

pub(crate) struct Counted {
    /// The rewritten function. It has the control flow of the input, and each of its edges can be
    /// edited alone.
    pub func: Function,
    /// Whether it had moves, scopes or aggregates. Their rules leave no trace in the counts.
    pub had_structure: bool,
}

pub(crate) fn desugar(input: &Function, flow: &Flow) -> Result<Counted, Violation> {
    let mut state = Desugarer {
        input,
        func: input.clone(),
        aggregates: Aggregates::new(input, flow),
        declared: Vec::new(),
        had_structure: false,
    };
    for &block in flow.domtree.cfg_rpo() {
        state.aggregates.spread_params(&mut state.func, block);
        for inst in input.layout.block_insts(block) {
            state.visit(inst)?;
        }
    }
    // Dead code has no ownership to speak of, and its branches would lack the new arguments.
    make_editable(&mut state.func, flow);
    state.aggregates.spread_args(&mut state.func)?;
    Ok(Counted {
        func: state.func,
        had_structure: state.had_structure,
    })
}

struct Desugarer<'a> {
    input: &'a Function,
    func: Function,
    aggregates: Aggregates<'a>,
    /// The markers declared so far. A list will do, as there are only a few markers and integer
    /// types.
    declared: Vec<((Marker, Type), Target)>,
    had_structure: bool,
}

impl Desugarer<'_> {
    fn visit(&mut self, inst: Inst) -> Result<(), Violation> {
        use Marker::*;
        let input = self.input;
        let marker = Marker::of(input, inst);
        if marker.is_some_and(|marker| !marker.fits(input, inst)) {
            return Err(Violation::new(input, ViolationKind::Malformed, None, inst));
        }
        let count = match marker {
            None | Some(Owned | Borrowed | Field | Give) => return self.aggregates.forbid(inst),
            Some(Copy | Retain) => Some(Retain),
            Some(Destroy | Release) => Some(Release),
            Some(Lexical | Debug) => marker,
            Some(_) => None,
        };
        self.had_structure |= count.is_none();
        let operand = input.dfg.inst_args(inst)[0];
        let results = match marker {
            Some(Aggregate) => self.aggregates.build(&self.func, inst)?,
            Some(Extract) => self.aggregates.extract(inst)?,
            Some(Destructure) => self.aggregates.destructure(inst)?,
            _ => {
                self.aggregates.forward(operand, inst);
                if let Some(count) = count {
                    self.count(count, operand, inst);
                } else {
                    edit::replace(&mut self.func, inst, &[operand]);
                }
                return Ok(());
            }
        };
        edit::replace(&mut self.func, inst, &results);
        Ok(())
    }

    /// Makes `inst` a call of `marker` for each reference in `operand`.
    fn count(&mut self, marker: Marker, operand: Value, inst: Inst) {
        let ty = self.input.dfg.value_type(operand);
        let (target, func) = (self.declare(marker, ty), &mut self.func);
        let Some(leaves) = self.aggregates.leaves(operand) else {
            edit::rename_results(func, inst, &[operand]);
            return target.redirect(func, inst, ty);
        };
        for &leaf in leaves {
            let call = target.call(&mut insts::before(func, inst), ty, &[leaf]);
            edit::inherit(func, inst, call);
        }
        edit::replace(func, inst, &[operand]);
    }

    fn declare(&mut self, marker: Marker, ty: Type) -> Target {
        if let Some(&(_, target)) = self.declared.iter().find(|known| known.0 == (marker, ty)) {
            return target;
        }
        let mut signature = Signature::new(self.func.signature.call_conv);
        signature.params.push(AbiParam::new(ty));
        let signature = self.func.import_signature(signature);
        let callee = Callee::Named(marker.name().into());
        let target = Target::declare(&mut self.func, &callee, signature);
        self.declared.push(((marker, ty), target));
        target
    }
}
