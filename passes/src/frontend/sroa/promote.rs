//! Replaces the loads and stores of pieces by reads and assignments of variables.

use super::bits::{self, Bits, Part, Parts, Shape};
use super::operation::{Operation, Transfer};
use super::pieces::Split;
use super::plan::Plan;
use super::survey::{Bytes, Decoded, OperationId, Survey};
use crate::ir::flow::Flow;
use crate::ir::insts;
use crate::ir::ssa::{self, Leftovers, Variable, Variables};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::{EntityRef, SecondaryMap};
use cranelift_codegen::ir::types::{I8X16, I16X8, I32X4, I64, I64X2};
use cranelift_codegen::ir::{Function, Inst, InstBuilder, Opcode, StackSlot, Type, Value};
use smallvec::SmallVec;

pub(super) fn apply(func: &mut Function, flow: &Flow, survey: &Survey, plan: &Plan) {
    let mut promoter = Promoter {
        survey,
        plan,
        first_variable: SecondaryMap::with_capacity(func.sized_stack_slots.len()),
        parts: Vec::with_capacity(survey.operations.len()),
        loaded: vec![(0, 0); survey.operations.len()],
        leftovers: Leftovers::new(func),
    };
    let variables = promoter.declare(func);
    ssa::rename(func, flow, variables, |func, block, variables| {
        for id in survey.operations_in(block) {
            let Decoded { inst, ref what, .. } = survey.operations[id];
            let promoter = &mut promoter;
            let mut site = Site {
                promoter,
                variables,
                func,
                inst,
            };
            site.rewrite(id, what);
        }
    });
    promoter.leftovers.prune(func, flow);
}

pub(super) struct Promoter<'a> {
    pub survey: &'a Survey,
    plan: &'a Plan,
    /// The pieces of a slot have consecutive variables, from the one of this index on.
    first_variable: SecondaryMap<StackSlot, usize>,
    /// What the removed loads read, each from offset zero on. A store passes these on as they are.
    parts: Vec<Part>,
    /// For each operation, where its share of `parts` starts and ends.
    loaded: Vec<(u32, u32)>,
    pub leftovers: Leftovers,
}

impl<'a> Promoter<'a> {
    /// Declares a variable for each piece. Bytes that were never written read as zero.
    fn declare(&mut self, func: &mut Function) -> Variables {
        let splits = self.plan.slots.iter();
        let splits = splits.filter_map(|(slot, split)| Some((slot, &split.as_ref()?.pieces)));
        let count = self
            .plan
            .slots
            .values()
            .flatten()
            .map(|split| split.pieces.len())
            .sum();
        let mut variables = Variables::new(func, count);
        let entry = func
            .layout
            .entry_block()
            .expect("an access lies in a block");
        let mut pos = FuncCursor::new(func).at_first_insertion_point(entry);
        let mut zeros = SmallVec::<[(Type, Value); 8]>::new();
        for (slot, pieces) in splits {
            self.first_variable[slot] = variables.next().index();
            for piece in pieces {
                let ty = piece.shape.ty;
                let index = zeros
                    .iter()
                    .position(|zero| zero.0 == ty)
                    .unwrap_or_else(|| {
                        zeros.push((ty, Bits(&mut pos).zero(ty)));
                        zeros.len() - 1
                    });
                variables.declare(ty, zeros[index].1, &piece.joins);
            }
        }
        variables
    }

    /// Where an access falls, if its slot is being split.
    #[inline]
    pub fn span(&self, address: Value, offset: i64, len: u32) -> Option<Span<'a>> {
        let (slot, bytes) = self.survey.bytes(address, offset, len)?;
        let split = self.plan.slots[slot].as_ref()?;
        let first_variable = self.first_variable[slot];
        Some(Span {
            bytes,
            split,
            first_variable,
        })
    }

    /// The removed load that gave `value`, and what it read.
    fn removed_load(&self, value: Value) -> Option<(&'a Transfer, &[Part])> {
        let (id, load) = self.survey.load_of(value)?;
        let (start, end) = self.loaded[id.index()];
        (start < end).then(|| (load, &self.parts[start as usize..end as usize]))
    }

    /// Whether each store of the loaded value makes what it needs of it, and nothing else uses it.
    fn is_deferred(&self, load: &Transfer) -> bool {
        load.is_plain && self.survey.values[load.value].is_only_stored()
    }
}

#[derive(Clone, Copy)]
pub(super) struct Span<'a> {
    pub bytes: Bytes,
    pub split: &'a Split,
    first_variable: usize,
}

impl Span<'_> {
    fn variable(&self, piece: usize) -> Variable {
        Variable::new(self.first_variable + piece)
    }

    /// What one piece holds.
    fn current(&self, variables: &Variables, index: usize) -> Part {
        let piece = &self.split.pieces[index];
        Part::new(
            piece.bytes,
            variables.get(self.variable(index)),
            piece.shape,
        )
    }

    /// What the pieces hold of it, with its start as offset zero.
    pub fn read(self, variables: &Variables) -> impl Iterator<Item = Part> {
        self.split.touching(self.bytes).map(move |index| {
            let part = self.current(variables, index).within(self.bytes);
            part.expect("the piece is touched")
                .moved(self.bytes.start, 0)
        })
    }
}

/// The rewriting of one instruction.
pub(super) struct Site<'s, 'a> {
    pub promoter: &'s mut Promoter<'a>,
    pub variables: &'s mut Variables,
    pub func: &'s mut Function,
    pub inst: Inst,
}

impl<'a> Site<'_, 'a> {
    /// Where new instructions go. Most rewrites need none.
    pub fn pos(&mut self) -> FuncCursor<'_> {
        insts::before(self.func, self.inst)
    }

    fn rewrite(&mut self, id: OperationId, operation: &Operation) {
        match *operation {
            Operation::Load(ref load) => match self.span(load) {
                Some(span) => self.load(id, load, span),
                None if self.promoter.survey.bytes_of(load).is_some() => {
                    self.promoter.leftovers.excuse(self.inst);
                }
                None => {}
            },
            Operation::Store(ref store) => match self.span(store) {
                Some(span) => self.store(store, span),
                None => self.store_in_memory(store),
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

    fn load(&mut self, id: OperationId, load: &Transfer, span: Span) {
        let promoter = &mut *self.promoter;
        let start = promoter.parts.len();
        for part in span.read(self.variables) {
            promoter.parts.push(part);
        }
        promoter.loaded[id.index()] = (start as u32, promoter.parts.len() as u32);

        let (shape, is_deferred) = (Shape::of(load, promoter.survey), promoter.is_deferred(load));
        let value = match promoter.parts[start..] {
            // A deferred value has no use left, but may have a label.
            [part] if part.is_whole() && (is_deferred || load.is_plain && part.shape == shape) => {
                Some(part.value)
            }
            _ if is_deferred => None,
            _ => Some(self.value_of(load)),
        };
        if let Some(value) = value {
            self.promoter.leftovers.replace(load.value, value);
        }
        self.func.layout.remove_inst(self.inst);
    }

    /// Puts together the result of a removed load. It is the one being rewritten, if it extends.
    fn value_of(&mut self, load: &Transfer) -> Value {
        let (_, parts) = self
            .promoter
            .removed_load(load.value)
            .expect("it has read a piece");
        let (parts, shape) = (
            Parts::from_slice(parts),
            Shape::of(load, self.promoter.survey),
        );
        let narrow = Bits(&mut self.pos()).assemble(&parts, Bytes::at(0, load.ty.bytes()), shape);
        match load.is_plain {
            true => narrow,
            false => self.extend(narrow, load),
        }
    }

    /// The operand of `store`, as a value that still exists.
    fn stored_value(&mut self, store: &Transfer) -> Value {
        match self.promoter.removed_load(store.value) {
            Some((load, _)) if self.promoter.is_deferred(load) => self.value_of(load),
            _ => self.promoter.leftovers.resolve(store.value),
        }
    }

    /// Does what an extending load does after it has read.
    fn extend(&mut self, narrow: Value, load: &Transfer) -> Value {
        use Opcode::*;
        let dfg = &self.func.dfg;
        let (opcode, ty) = (dfg.insts[self.inst].opcode(), dfg.value_type(load.value));
        let lanes = match opcode {
            Uload8 | Uload16 | Uload32 => return self.pos().ins().uextend(ty, narrow),
            Sload8 | Sload16 | Sload32 => return self.pos().ins().sextend(ty, narrow),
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
        let word = word.unwrap_or_else(|| Bits(&mut self.pos()).cast(narrow, I64));
        let vector = self.pos().ins().scalar_to_vector(I64X2, word);
        let vector = Bits(&mut self.pos()).cast(vector, lanes);
        match opcode {
            Uload8x8 | Uload16x4 | Uload32x2 => self.pos().ins().uwiden_low(vector),
            _ => self.pos().ins().swiden_low(vector),
        }
    }

    fn store(&mut self, store: &Transfer, span: Span) {
        let mut shape = Shape::of(store, self.promoter.survey);
        match self.promoter.removed_load(store.value) {
            Some((load, parts)) if Shape::of(load, self.promoter.survey) == shape => match *parts {
                [part] => self.write(span, &[part]),
                _ => self.write(span, &Parts::from_slice(parts)),
            },
            _ => {
                let value = self.stored_value(store);
                let value = match store.is_plain {
                    true => self
                        .load_in_own_type(store, &mut shape, span)
                        .unwrap_or(value),
                    false => Bits(&mut self.pos()).resize(value, store.ty),
                };
                self.write(
                    span,
                    &[Part::new(Bytes::at(0, span.bytes.len()), value, shape)],
                );
            }
        }
        self.func.layout.remove_inst(self.inst);
    }

    /// Makes a load whose only use is to fill a piece load that piece's type.
    fn load_in_own_type(
        &mut self,
        store: &Transfer,
        shape: &mut Shape,
        span: Span,
    ) -> Option<Value> {
        let survey = self.promoter.survey;
        let (_, load) = survey.load_of(store.value)?;
        let [piece] = &span.split.pieces[span.split.touching(span.bytes)] else {
            return None;
        };
        let fits = piece.bytes == span.bytes
            && survey.values[load.value].all == 1
            && Shape::of(load, survey) == *shape
            && is_plain_recast(*shape, piece.shape);
        fits.then(|| {
            *shape = piece.shape;
            let value = self.func.dfg.replace_result(load.value, piece.shape.ty);
            self.promoter.leftovers.replace(load.value, value);
            value
        })
    }

    /// A store that stays takes a piece as it is if it can, and not cast to the type that was loaded.
    fn store_in_memory(&mut self, store: &Transfer) {
        let survey = self.promoter.survey;
        let Some((load, parts)) = self.promoter.removed_load(store.value) else {
            return;
        };
        let shape = Shape::of(store, survey);
        let is_copy = store.is_plain && Shape::of(load, survey) == shape;
        let value = match *parts {
            [part]
                if is_copy
                    && part.is_whole()
                    && (part.shape == shape || is_plain_recast(shape, part.shape)) =>
            {
                part.value
            }
            _ => self.stored_value(store),
        };
        self.func.dfg.inst_args_mut(self.inst)[0] = value;
    }

    /// Assigns to the pieces of `span`. `parts` cover those, with its start as offset zero.
    pub fn write(&mut self, span: Span, mut parts: &[Part]) {
        let start = span.bytes.start;
        for index in span.split.touching(span.bytes) {
            let piece = &span.split.pieces[index];
            while start + parts[0].bytes.end <= piece.bytes.start {
                parts = &parts[1..];
            }
            let first = parts[0].moved(0, start);
            let value =
                match (first.bytes, first.skip, first.shape) == (piece.bytes, 0, piece.shape) {
                    true => first.value,
                    false => self.patched(span, span.current(self.variables, index), parts),
                };
            self.variables.set(span.variable(index), value);
        }
    }

    /// The value of a piece that held `old`, once `parts` have been written to `span`.
    fn patched(&mut self, span: Span, old: Part, parts: &[Part]) -> Value {
        let Bytes { start, end } = span.bytes;
        let written = old.bytes.overlap(span.bytes).expect("the piece is touched");
        let mut all = Parts::new();
        all.extend(old.within(Bytes::at(0, start)));
        all.extend(bits::within(parts, written.moved(start, 0)).map(|part| part.moved(0, start)));
        all.extend(old.within(Bytes {
            start: end,
            end: u32::MAX,
        }));
        Bits(&mut self.pos()).assemble(&all, old.bytes, old.shape)
    }

    pub fn remove(&mut self, replacement: Value) {
        self.promoter
            .leftovers
            .remove(self.func, self.inst, replacement);
    }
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
