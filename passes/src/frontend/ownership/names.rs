//! One name for each value, through aliases and block parameters that always get the same one.

use crate::ir::flow::Flow;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::entity::packed_option::PackedOption;
use cranelift_codegen::ir::{Block, Function, InstructionData, Opcode, Value, ValueDef};

/// The most sweeps. Stopping early only leaves some parameters with names of their own.
const MAX_SWEEPS: usize = 16;

/// The name of each value that the function had.
pub(crate) struct Names(SecondaryMap<Value, PackedOption<Value>>);

/// For each block parameter that always gets one value, that value.
struct Sources(SecondaryMap<Value, PackedOption<Value>>);

impl Sources {
    fn of(func: &Function, flow: &Flow) -> Self {
        let mut sources = Self(super::filled(func.dfg.num_values()));
        let blocks = flow.domtree.cfg_postorder().iter().copied();
        let is_entered = |block| !flow.incoming(block).is_empty();
        let mut blocks: Vec<_> = blocks
            .filter(|&block| is_entered(block) && func.dfg.num_block_params(block) > 0)
            .collect();
        for _ in 0..MAX_SWEEPS {
            // Chains resolve in one direction, and nested loops in the other.
            blocks.reverse();
            let mut changed = false;
            for &block in &blocks {
                changed |= sources.resolve_params(func, flow, block);
            }
            if !changed {
                break;
            }
            for &block in flow.domtree.cfg_rpo() {
                for &param in func.dfg.block_params(block) {
                    let source = sources.0[param].expand();
                    sources.0[param] = source.map(|source| sources.get(func, source)).into();
                }
            }
        }
        sources
    }

    fn resolve_params(&mut self, func: &Function, flow: &Flow, block: Block) -> bool {
        let params = func.dfg.block_params(block);
        // For each parameter, the one other value that it gets; itself once there are two.
        let mut sources: smallvec::SmallVec<[_; 16]> = params.iter().map(|_| None).collect();
        for edge in flow.incoming(block) {
            for ((arg, &param), source) in edge.args(func).zip(params).zip(&mut sources) {
                if self.0[param].is_some() {
                    continue;
                }
                match arg.as_value().map(|arg| self.get(func, arg)) {
                    Some(arg) if arg == param => {}
                    Some(arg) if source.is_none_or(|known| known == arg) => *source = Some(arg),
                    _ => *source = Some(param),
                }
            }
        }
        let mut changed = false;
        for (&param, source) in params.iter().zip(sources) {
            let source = source.map(|source| self.get(func, source));
            if let Some(source) = source.filter(|&source| source != param) {
                self.0[param] = source.into();
                changed = true;
            }
        }
        changed
    }

    fn get(&self, func: &Function, value: Value) -> Value {
        let mut value = func.dfg.resolve_aliases(value);
        while let Some(source) = self.0[value].expand() {
            value = source;
        }
        value
    }
}

impl Names {
    pub fn of(func: &Function, flow: &Flow) -> Self {
        let sources = Sources::of(func, flow);
        let mut names = Self(super::filled(func.dfg.num_values()));
        for value in func.dfg.values() {
            names.0[value] = sources.get(func, value).into();
        }
        names
    }

    /// The name of `value`. Its definition dominates that of `value`.
    pub fn get(&self, func: &Function, value: Value) -> Value {
        let known = self.0[value].expand();
        known.unwrap_or_else(|| func.dfg.resolve_aliases(value))
    }

    pub fn definition(&self, func: &Function, value: Value) -> Option<InstructionData> {
        let inst = func.dfg.value_def(self.get(func, value)).inst()?;
        Some(func.dfg.insts[inst])
    }

    pub fn constant(&self, func: &Function, value: Value) -> Option<i64> {
        crate::ir::insts::constant::bits(func, self.get(func, value))
    }

    /// Splits an address into a base and the constants that were added to it.
    pub fn base(&self, func: &Function, address: Value) -> (Value, i64) {
        let (mut base, mut offset) = (self.get(func, address), 0i64);
        for _ in 0..8 {
            let Some(InstructionData::Binary {
                opcode: Opcode::Iadd,
                args: [a, b],
            }) = self.definition(func, base)
            else {
                break;
            };
            let (rest, step) = match (self.constant(func, a), self.constant(func, b)) {
                (_, Some(step)) => (a, step),
                (Some(step), _) => (b, step),
                _ => break,
            };
            (base, offset) = (self.get(func, rest), offset.wrapping_add(step));
        }
        (base, offset)
    }

    /// Whether `value` can be had anywhere: it is a constant or a parameter of the function.
    pub fn is_portable(&self, func: &Function, value: Value) -> bool {
        let opcode = self.definition(func, value).map(|data| data.opcode());
        matches!(
            opcode,
            Some(Opcode::Iconst | Opcode::FuncAddr | Opcode::StackAddr | Opcode::SymbolValue)
        ) || self.parameter(func, value).is_some()
    }

    /// The position of `value` among the function's parameters.
    pub fn parameter(&self, func: &Function, value: Value) -> Option<usize> {
        match func.dfg.value_def(self.get(func, value)) {
            ValueDef::Param(block, index) => {
                (Some(block) == func.layout.entry_block()).then_some(index)
            }
            _ => None,
        }
    }
}
