//! Describes a stretch of straight code as the body of a loop that runs once.

use crate::analysis::expr::{Expr, Sign};
use crate::host::Host;
use crate::ir::flow::Edge;
use crate::ir::insts;
use crate::loops::Refusal;
use crate::loops::analysis::{
    Access, Body, Cell, Class, Effects, Exit, Spaces, Translator, classify,
};
use crate::loops::cost::Price;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Function, Inst, Opcode, Type, Value, types};
use rustc_hash::FxHashMap;

/// What each address is taken to move by, so that no load looks invariant. With one iteration any
/// value is right.
const PITCH: i64 = 1 << 12;

pub(super) struct Lifter<'a> {
    pub func: &'a Function,
    pub host: &'a dyn Host,
    pub translator: &'a mut Translator,
    pub spaces: &'a mut Spaces,
    pub values: FxHashMap<Value, Expr>,
    pub effects: Effects,
}

impl Lifter<'_> {
    /// The body of `stretch`, which leaves with its `escaping` values along `edge`.
    pub fn body(
        mut self,
        stretch: &[Inst],
        escaping: &[Value],
        edge: Edge,
    ) -> Result<Body, Refusal> {
        for &inst in stretch {
            self.translator
                .graph
                .budget
                .spend(15 + self.effects.stores.len() / 4)?;
            self.lift(inst)?;
        }
        let args = Vec::from_iter(escaping.iter().map(|&value| self.value(value)));
        let g = &mut self.translator.graph;
        // The sandbox checker could not follow a pointer of the runtime through the fast copy.
        let words = g.reachable_while(args.iter().copied(), |e| g.ty(e) == types::I64);
        if (words.into_iter()).any(|e| g.ty(e) == types::I64 && self.spaces.is_field(g, e)) {
            return Err(Refusal::RuntimeState(Opcode::Load));
        }
        let [zero, one] = [0, 1].map(|value| g.constant(types::I32, value));
        let counter = g.affine(zero, one);
        self.effects.exits.push(Exit {
            stay: g.compare(IntCC::NotEqual, counter, zero),
            reached: g.boolean(true),
            branch: Some((edge, args)),
            is_rare: false,
            position: self.effects.accesses.len(),
        });
        Ok(Body {
            variables: Vec::new(),
            effects: self.effects,
            done: None,
            is_warm: false,
        })
    }

    fn value(&mut self, value: Value) -> Expr {
        match self.values.get(&value) {
            Some(&e) => e,
            None => self.translator.outer(self.func, value),
        }
    }

    fn lift(&mut self, inst: Inst) -> Result<(), Refusal> {
        let (func, opcode) = (self.func, insts::opcode(self.func, inst));
        let args = func.dfg.inst_args(inst);
        let result = match classify(opcode) {
            Class::Load(narrow) => {
                let wide = func.dfg.value_type(func.dfg.first_result(inst));
                let (ty, sign) = narrow.unwrap_or((wide, Sign::Unsigned));
                let (cell, g) = (self.access(inst, ty)?, &mut self.translator.graph);
                let stored = self.effects.stores.iter().find(|own| Some(own.0) == cell);
                let contents = match (stored, cell) {
                    (Some(own), _) => Some(own.1),
                    (None, Some(cell)) => Some(cell.contents(g)),
                    (None, None) => self.spaces.runtime_field(g, func, self.host, inst),
                };
                g.resize(contents.ok_or(Refusal::RuntimeState(opcode))?, wide, sign)
            }
            Class::Store(narrow) => {
                let (value, g) = (self.value(args[0]), &mut self.translator.graph);
                let value = narrow.map_or(value, |ty| g.resize(value, ty, Sign::Unsigned));
                let ty = g.ty(value);
                let cell = self
                    .access(inst, ty)?
                    .ok_or(Refusal::RuntimeState(opcode))?;
                self.effects.stores.retain(|own| own.0 != cell);
                self.effects.stores.push((cell, value));
                return Ok(());
            }
            _ => {
                let args = Vec::from_iter(args.iter().map(|&own| self.value(own)));
                let (result, g) = (
                    self.translator.apply(func, inst, &args),
                    &self.translator.graph,
                );
                if !g.is_invariant(result) {
                    self.effects.weight += Price::of(g, opcode, &args).weight(Some(g.ty(result)));
                }
                result
            }
        };
        self.values.insert(func.dfg.first_result(inst), result);
        Ok(())
    }

    /// The cell that `inst` reaches. None for a field of the runtime's state.
    fn access(&mut self, inst: Inst, ty: Type) -> Result<Option<Cell>, Refusal> {
        let located = self
            .spaces
            .locate(&mut self.translator.graph, self.func, self.host, inst)?;
        let Some((space, index, offset)) = located else {
            return Ok(None);
        };
        let (index, g) = (self.value(index), &mut self.translator.graph);
        let index = g.resize(index, self.spaces.index_type(space), Sign::Unsigned);
        if !g.is_invariant(index) {
            return Err(Refusal::Address(None));
        }
        let (start, pitch) = (
            g.binary_const(Opcode::Iadd, index, offset),
            g.constant(g.ty(index), PITCH),
        );
        let cell = Cell {
            space,
            address: g.affine(start, pitch),
            ty,
        };
        self.effects.weight += 1.0;
        self.effects.accesses.push(Access {
            cell,
            array: 0,
            offset,
            is_store: insts::opcode(self.func, inst).can_store(),
            is_certain: true,
            pointer: None,
        });
        Ok(Some(cell))
    }
}
