//! Gathers the values that others stand in for, so that one sweep renames them all.

use crate::ir::insts::{self, labels};
use cranelift_codegen::ir::{Function, Value};
use rustc_hash::FxHashMap;

#[derive(Default)]
pub(super) struct Replacements {
    pairs: Vec<(Value, Value)>,
    by: FxHashMap<Value, Value>,
}

impl Replacements {
    /// `new` is defined before `old`, and may be replaced in its turn.
    pub fn insert(&mut self, old: Value, new: Value) {
        let new = self.resolve(new);
        self.by.insert(old, new);
        self.pairs.push((old, new));
    }

    fn resolve(&self, mut value: Value) -> Value {
        while let Some(&next) = self.by.get(&value) {
            value = next;
        }
        value
    }

    /// Renames the operands of `func`, and hands the pairs over.
    pub fn apply(&mut self, func: &mut Function) -> Vec<(Value, Value)> {
        for position in 0..self.pairs.len() {
            self.pairs[position].1 = self.resolve(self.pairs[position].1);
        }
        if !self.pairs.is_empty() {
            for inst in Vec::from_iter(insts::all(func)) {
                func.dfg.map_inst_values(inst, |value| self.resolve(value));
            }
        }
        (self.pairs.iter()).for_each(|&(old, new)| labels::carry(func, old, new));
        self.by.clear();
        std::mem::take(&mut self.pairs)
    }
}
