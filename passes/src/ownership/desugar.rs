//! Turns stated ownership into counts, so that one optimizer serves both ways in.
//!
//! A copy becomes a retain of the same value. Moves and borrow scopes become other names for it,
//! and an aggregate becomes its fields. A copy of a field and a destroy of its aggregate then meet
//! as a retain and a release of one value, which is what makes a destructure of them.

use super::edit::{self, Target};
use super::names::Names;
use super::{Marker, Violation, ViolationKind};
use crate::flow::{Edge, Flow};
use crate::host::Callee;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{AbiParam, Block, Function, Inst, Signature, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::{SmallVec, smallvec};

type Fields = SmallVec<[Value; 4]>;

/// Whether `func` has markers that [`desugar`] would replace.
pub(crate) fn is_stated(func: &Function) -> bool {
    use Marker::*;
    let mut insts = func
        .layout
        .blocks()
        .flat_map(|b| func.layout.block_insts(b));
    Marker::any_declared(func)
        && insts.any(|inst| {
            Marker::of(func, inst).is_some_and(|marker| {
                !matches!(
                    marker,
                    Owned | Borrowed | Field | Give | Lexical | Debug | Retain | Release
                ) || !marker.fits(func, inst)
            })
        })
}

/// Checks the use of aggregates.
pub(super) fn check(func: &Function) -> Result<(), Violation> {
    match is_stated(func) {
        true => desugar(func).map(drop),
        false => Ok(()),
    }
}

pub(crate) fn desugar(input: &Function) -> Result<Function, Violation> {
    let flow = Flow::of(input);
    let mut state = Desugarer {
        input,
        names: Names::of(input, &flow),
        func: input.clone(),
        aggregates: FxHashMap::default(),
        declared: FxHashMap::default(),
    };
    for &block in flow.domtree.cfg_rpo() {
        state.spread_params(block, &flow);
        for inst in input.layout.block_insts(block) {
            state.visit(inst)?;
        }
    }
    for &block in flow.domtree.cfg_rpo() {
        for edge in Edge::leaving(input, block) {
            state.spread_args(edge)?;
        }
    }
    // Dead code has no ownership to speak of, and may name the parameters that are about to go.
    let mut func = state.func;
    for block in input.layout.blocks() {
        if !flow.domtree.is_reachable(block) {
            while let Some(inst) = func.layout.first_inst(block) {
                func.layout.remove_inst(inst);
            }
            func.layout.remove_block(block);
        }
    }
    Ok(func)
}

struct Desugarer<'a> {
    input: &'a Function,
    names: Names,
    func: Function,
    /// The name of an aggregate goes on to stand for its first field.
    aggregates: FxHashMap<Value, Fields>,
    declared: FxHashMap<(Marker, Type), Target>,
}

impl Desugarer<'_> {
    fn aggregate(&self, value: Value) -> Option<&Fields> {
        self.aggregates.get(&self.input.dfg.resolve_aliases(value))
    }

    fn malformed(&self, value: Option<Value>, inst: Inst) -> Violation {
        Violation::new(self.input, ViolationKind::Malformed, value, inst)
    }

    fn spread_params(&mut self, block: Block, flow: &Flow) {
        let Some(edge) = flow.incoming(block).first() else {
            return;
        };
        for (arg, &param) in edge
            .args(self.input)
            .zip(self.input.dfg.block_params(block))
        {
            if let Some(fields) = arg.as_value().and_then(|arg| self.aggregate(arg)) {
                let (ty, count) = (self.input.dfg.value_type(param), fields.len());
                let rest = (1..count).map(|_| self.func.dfg.append_block_param(block, ty));
                let fields = std::iter::once(param).chain(rest).collect();
                self.aggregates.insert(param, fields);
            }
        }
    }

    fn spread_args(&mut self, edge: Edge) -> Result<(), Violation> {
        let params = self.input.dfg.block_params(edge.target(self.input));
        for (arg, &param) in edge.args(self.input).zip(params) {
            let fields = arg.as_value().and_then(|arg| self.aggregate(arg)).cloned();
            if fields.as_ref().map(|f| f.len()) != self.aggregate(param).map(|f| f.len()) {
                return Err(self.malformed(Some(param), edge.inst));
            }
            for &field in fields.iter().flat_map(|fields| &fields[1..]) {
                edge.edit(&mut self.func, |call, pool| {
                    call.append_argument(field, pool)
                });
            }
        }
        Ok(())
    }

    fn visit(&mut self, inst: Inst) -> Result<(), Violation> {
        use Marker::*;
        let dfg = &self.input.dfg;
        let (args, results) = (dfg.inst_args(inst), dfg.inst_results(inst));
        let marker = Marker::of(self.input, inst);
        if marker.is_some_and(|marker| !marker.fits(self.input, inst)) {
            return Err(self.malformed(None, inst));
        }
        let Some(marker) =
            marker.filter(|m| !matches!(m, Owned | Borrowed | Field | Give | Aggregate))
        else {
            if let Some(&arg) = args.iter().find(|&&arg| self.aggregate(arg).is_some()) {
                return Err(self.malformed(Some(arg), inst));
            }
            if marker == Some(Aggregate) {
                self.aggregates.insert(results[0], args.into());
                edit::replace(&mut self.func, inst, args);
            }
            return Ok(());
        };

        let aggregate = self.aggregate(args[0]).cloned();
        let fields = aggregate.clone().unwrap_or(smallvec![args[0]]);
        let mut values = &fields[..];
        match marker {
            Copy | Retain => self.emit(Retain, &fields, inst),
            Destroy | Release => self.emit(Release, &fields, inst),
            Lexical | Debug => self.emit(marker, &fields, inst),
            Extract => {
                let index = self.names.constant(self.input, args[1]);
                let index = index.and_then(|index| usize::try_from(index).ok());
                let index = index.filter(|&index| aggregate.is_some() && index < fields.len());
                values = &fields[index.ok_or_else(|| self.malformed(Some(args[0]), inst))?..];
            }
            Destructure if aggregate.is_none() || fields.len() != results.len() => {
                return Err(self.malformed(Some(args[0]), inst));
            }
            _ => {}
        }
        if let (Copy | Move | Borrow, Some(fields)) = (marker, aggregate) {
            self.aggregates.insert(results[0], fields);
        }
        edit::replace(&mut self.func, inst, values);
        Ok(())
    }

    fn emit(&mut self, marker: Marker, values: &[Value], before: Inst) {
        let (func, ty) = (&mut self.func, self.input.dfg.value_type(values[0]));
        let target = *self.declared.entry((marker, ty)).or_insert_with(|| {
            let mut signature = Signature::new(func.signature.call_conv);
            signature.params.push(AbiParam::new(ty));
            let signature = func.import_signature(signature);
            Target::declare(func, &Callee::Named(marker.name().into()), signature)
        });
        let srcloc = func.srcloc(before);
        let mut pos = FuncCursor::new(func).with_srcloc(srcloc).at_inst(before);
        for &value in values {
            target.call(&mut pos, ty, &[value]);
        }
    }
}
