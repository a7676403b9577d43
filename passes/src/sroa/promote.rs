//! Replaces the loads and stores of pieces by reads and assignments of variables.

use super::bits::{self, Bits, Part, Parts, Shape};
use super::operation::{Operation, Transfer};
use super::pieces::Split;
use super::plan::Plan;
use super::survey::{Bytes, Survey};
use crate::flow::Flow;
use crate::labels;
use crate::ssa::{self, Variable, Variables};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntitySet, SecondaryMap};
use cranelift_codegen::ir::types::{I8X16, I16X8, I32X4, I64, I64X2};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Opcode, StackSlot, Type, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

/// Leaves aliases and unused values behind. Returns the loads that may go if nothing uses them.
pub(super) fn apply(
    func: &mut Function,
    flow: &Flow,
    survey: &Survey,
    plan: &Plan,
) -> EntitySet<Inst> {
    let mut promoter = Promoter {
        survey,
        plan,
        variables: SecondaryMap::new(),
        loaded: FxHashMap::default(),
        harmless_loads: survey.loads(),
    };
    let variables = promoter.declare(func);
    ssa::rename(func, flow, variables, |func, block, variables| {
        let mut next = func.layout.first_inst(block);
        while let Some(inst) = next {
            next = func.layout.next_inst(inst);
            if let Some(operation) = Operation::of(func, inst) {
                let srcloc = func.srcloc(inst);
                let pos = FuncCursor::new(func).with_srcloc(srcloc).at_inst(inst);
                let promoter = &mut promoter;
                Site {
                    promoter,
                    variables,
                    pos,
                    inst,
                }
                .rewrite(operation);
            }
        }
    });
    promoter.harmless_loads
}

pub(super) struct Promoter<'a> {
    pub survey: &'a Survey,
    plan: &'a Plan,
    /// One for each piece.
    variables: SecondaryMap<StackSlot, SmallVec<[Variable; 4]>>,
    /// What a removed load read, from offset zero on. A store of it passes these on as they are.
    loaded: FxHashMap<Value, (Shape, Parts)>,
    pub harmless_loads: EntitySet<Inst>,
}

impl<'a> Promoter<'a> {
    /// Bytes that were never written read as zero.
    fn declare(&mut self, func: &mut Function) -> Variables {
        let entry = func
            .layout
            .entry_block()
            .expect("an access lies in a block");
        let mut pos = FuncCursor::new(func).at_first_insertion_point(entry);
        let mut zeros = FxHashMap::default();
        let mut variables = Variables::default();
        for (slot, split) in self.plan.slots.iter() {
            for piece in split.iter().flat_map(|split| &split.pieces) {
                let ty = piece.shape.ty;
                let zero = *zeros.entry(ty).or_insert_with(|| Bits(&mut pos).zero(ty));
                self.variables[slot].push(variables.declare(ty, zero, &piece.joins));
            }
        }
        variables
    }

    /// Where an access falls, if its slot is being split.
    pub fn span(&self, address: Value, offset: i64, len: u32) -> Option<Span<'a>> {
        let (slot, bytes) = self.survey.bytes(address, offset, len)?;
        let split = self.plan.slots[slot].as_ref()?;
        Some(Span { slot, bytes, split })
    }
}

#[derive(Clone, Copy)]
pub(super) struct Span<'a> {
    pub slot: StackSlot,
    pub bytes: Bytes,
    pub split: &'a Split,
}

/// The rewriting of one instruction.
pub(super) struct Site<'s, 'a> {
    pub promoter: &'s mut Promoter<'a>,
    variables: &'s mut Variables,
    pub pos: FuncCursor<'s>,
    pub inst: Inst,
}

impl<'a> Site<'_, 'a> {
    fn rewrite(mut self, operation: Operation) {
        match operation {
            Operation::Load(load) => {
                if let Some(span) = self.span(&load) {
                    self.load(&load, span);
                }
            }
            Operation::Store(store) => match self.span(&store) {
                Some(span) => self.store(&store, span),
                None => self.store_in_own_type(&store),
            },
            Operation::Copy {
                to, from, bytes, ..
            } => self.copy(to, from, bytes),
            Operation::Fill { to, byte, bytes } => self.fill(to, byte, bytes),
        }
    }

    fn span(&self, transfer: &Transfer) -> Option<Span<'a>> {
        let span = self
            .promoter
            .span(transfer.address, transfer.offset, transfer.ty.bytes())?;
        (!span.split.kept.overlaps(span.bytes)).then_some(span)
    }

    fn load(&mut self, load: &Transfer, span: Span) {
        let shape = Shape::of(load, self.promoter.survey);
        let parts: Parts = self.read(span).collect();
        let narrow = Bits(&mut self.pos).assemble(&parts, Bytes::at(0, span.bytes.len()), shape);
        let value = self.extend(narrow, load);
        self.promoter.loaded.insert(load.value, (shape, parts));
        self.remove(value);
    }

    /// Does what an extending load does after it has read.
    fn extend(&mut self, narrow: Value, load: &Transfer) -> Value {
        use Opcode::*;
        let dfg = &self.pos.func.dfg;
        let (opcode, ty) = (dfg.insts[self.inst].opcode(), dfg.value_type(load.value));
        let lanes = match opcode {
            Uload8 | Uload16 | Uload32 => return self.pos.ins().uextend(ty, narrow),
            Sload8 | Sload16 | Sload32 => return self.pos.ins().sextend(ty, narrow),
            Uload8x8 | Sload8x8 => I8X16,
            Uload16x4 | Sload16x4 => I16X8,
            Uload32x2 | Sload32x2 => I32X4,
            _ => return narrow,
        };
        // Not every back end has 64-bit vectors, so look past the cast that made this one.
        let made_by = dfg.value_def(narrow).inst();
        let made_by = made_by.filter(|&inst| dfg.insts[inst].opcode() == Bitcast);
        let word = made_by
            .map(|inst| dfg.inst_args(inst)[0])
            .filter(|&w| dfg.value_type(w) == I64);
        let word = word.unwrap_or_else(|| Bits(&mut self.pos).cast(narrow, I64));
        let vector = self.pos.ins().scalar_to_vector(I64X2, word);
        let vector = Bits(&mut self.pos).cast(vector, lanes);
        match opcode {
            Uload8x8 | Uload16x4 | Uload32x2 => self.pos.ins().uwiden_low(vector),
            _ => self.pos.ins().swiden_low(vector),
        }
    }

    fn store(&mut self, store: &Transfer, span: Span) {
        let mut shape = Shape::of(store, self.promoter.survey);
        let parts = match self.promoter.loaded.get(&store.value) {
            Some((loaded, parts)) if *loaded == shape => parts.clone(),
            _ => {
                let value = self.pos.func.dfg.resolve_aliases(store.value);
                let value = match self.pos.func.dfg.value_type(value) == store.ty {
                    true => self
                        .load_in_own_type(store, &mut shape, span)
                        .unwrap_or(value),
                    false => Bits(&mut self.pos).resize(value, store.ty),
                };
                [Part::new(Bytes::at(0, span.bytes.len()), value, shape)]
                    .into_iter()
                    .collect()
            }
        };
        self.write(span, &parts);
        self.pos.func.layout.remove_inst(self.inst);
    }

    /// Makes a load whose only use is to fill a piece load that piece's type.
    fn load_in_own_type(
        &mut self,
        store: &Transfer,
        shape: &mut Shape,
        span: Span,
    ) -> Option<Value> {
        let [piece] = &span.split.pieces[span.split.touching(span.bytes)] else {
            return None;
        };
        let (survey, func) = (self.promoter.survey, &mut *self.pos.func);
        let Operation::Load(load) = Operation::of(func, func.dfg.value_def(store.value).inst()?)?
        else {
            return None;
        };
        let fits = piece.bytes == span.bytes
            && load.value == store.value
            && survey.values[load.value].all == 1
            && Shape::of(&load, survey) == *shape
            && is_plain_recast(*shape, piece.shape);
        fits.then(|| {
            *shape = piece.shape;
            let value = func.dfg.replace_result(load.value, piece.shape.ty);
            labels::carry(func, load.value, value);
            value
        })
    }

    /// Makes a store that stays take a piece as it is, and not cast to the type that was loaded.
    fn store_in_own_type(&mut self, store: &Transfer) {
        let shape = Shape::of(store, self.promoter.survey);
        if let Some((loaded, parts)) = self.promoter.loaded.get(&store.value)
            && let [part] = parts[..]
            && *loaded == shape
            && part.is_whole()
            && is_plain_recast(shape, part.shape)
            && self.pos.func.dfg.insts[self.inst].opcode() == Opcode::Store
        {
            self.pos.func.dfg.inst_args_mut(self.inst)[0] = part.value;
        }
    }

    /// What the pieces hold of `span`, with its start as offset zero.
    pub fn read(&self, span: Span) -> impl Iterator<Item = Part> {
        span.split.touching(span.bytes).filter_map(move |index| {
            let part = self.current(span, index).within(span.bytes)?;
            Some(part.moved(span.bytes.start, 0))
        })
    }

    /// Assigns to the pieces of `span`. `parts` cover those, with its start as offset zero.
    pub fn write(&mut self, span: Span, parts: &[Part]) {
        let Bytes { start, end } = span.bytes;
        for index in span.split.touching(span.bytes) {
            let old = self.current(span, index);
            let written = old.bytes.overlap(span.bytes).expect("the piece is touched");
            let mut all = Parts::new();
            all.extend(old.within(Bytes::at(0, start)));
            all.extend(
                bits::within(parts, written.moved(start, 0)).map(|part| part.moved(0, start)),
            );
            all.extend(old.within(Bytes {
                start: end,
                end: u32::MAX,
            }));
            let value = Bits(&mut self.pos).assemble(&all, old.bytes, old.shape);
            self.variables
                .set(self.promoter.variables[span.slot][index], value);
        }
    }

    fn current(&self, span: Span, index: usize) -> Part {
        let piece = &span.split.pieces[index];
        let value = self
            .variables
            .get(self.promoter.variables[span.slot][index]);
        Part::new(piece.bytes, value, piece.shape)
    }

    pub fn remove(&mut self, replacement: Value) {
        replace(self.pos.func, self.inst, replacement);
    }
}

/// Removes `inst`. `replacement` stands for its result, if it has one.
pub(super) fn replace(func: &mut Function, inst: Inst, replacement: Value) {
    if let [result] = *func.dfg.inst_results(inst) {
        func.dfg.clear_results(inst);
        func.dfg.change_to_alias(result, replacement);
    }
    func.layout.remove_inst(inst);
}

/// Whether an access of one shape can become one of the other, with its flags unchanged.
fn is_plain_recast(from: Shape, to: Shape) -> bool {
    let size = |ty: Type| ty.bytes();
    from != to
        && (from.order, size(from.ty)) == (to.order, size(to.ty))
        // A vector access may rely on more alignment than a scalar one does.
        && from.ty.is_vector() == to.ty.is_vector()
        && !(from.is_big() || to.is_big())
}
