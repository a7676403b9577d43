//! Takes aggregates apart, down to the references at their leaves.
//!
//! The name of an aggregate goes on to stand for its first leaf. A block parameter that is an
//! aggregate gets a new parameter for each other leaf.

use super::names::Names;
use super::{Violation, ViolationKind};
use crate::ir::flow::Flow;
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The most leaves of nested aggregates. Nesting can double them with each instruction, and each
/// leaf is counted by itself.
const MAX_NESTED_LEAVES: usize = 256;

/// How an aggregate nests. Equal shapes have one number.
type Shape = usize;

/// The shape of a plain reference.
const LEAF: Shape = 0;

#[derive(Clone)]
struct Aggregate {
    shape: Shape,
    leaves: Rc<[Value]>,
}

pub(super) struct Aggregates<'a> {
    input: &'a Function,
    flow: &'a Flow,
    names: Option<Names>,
    by_value: FxHashMap<Value, Aggregate>,
    /// For each shape but the leaf's, the shape of each field and where its leaves end.
    fields: Vec<Vec<(Shape, usize)>>,
    shapes: FxHashMap<Vec<(Shape, usize)>, Shape>,
}

impl<'a> Aggregates<'a> {
    pub fn new(input: &'a Function, flow: &'a Flow) -> Self {
        Self {
            input,
            flow,
            names: None,
            by_value: FxHashMap::default(),
            fields: Vec::new(),
            shapes: FxHashMap::default(),
        }
    }

    fn get(&self, value: Value) -> Option<&Aggregate> {
        let any = Some(&self.by_value).filter(|all| !all.is_empty())?;
        any.get(&self.input.dfg.resolve_aliases(value))
    }

    /// The leaves of `value`. None if it is not an aggregate.
    pub fn leaves(&self, value: Value) -> Option<&[Value]> {
        Some(&self.get(value)?.leaves)
    }

    fn misuse(&self, value: Value, inst: Inst) -> Violation {
        Violation::new(self.input, ViolationKind::Malformed, Some(value), inst)
    }

    /// Fails if an operand of `inst` is an aggregate, which has no bits for it to use.
    pub fn forbid(&self, inst: Inst) -> Result<(), Violation> {
        if self.by_value.is_empty() {
            return Ok(());
        }
        let mut args = self.input.dfg.inst_args(inst).iter();
        let found = args.find(|&&arg| self.get(arg).is_some());
        found.map_or(Ok(()), |&arg| Err(self.misuse(arg, inst)))
    }

    /// The result of `inst`, if it has one, is another name for `operand`.
    pub fn forward(&mut self, operand: Value, inst: Inst) {
        if let Some(aggregate) = self.get(operand)
            && let &[result] = self.input.dfg.inst_results(inst)
        {
            self.by_value.insert(result, aggregate.clone());
        }
    }

    /// Records the aggregate that `inst` makes. Like `extract` and `destructure`, this returns what
    /// the results stand for from now on.
    pub fn build(&mut self, func: &Function, inst: Inst) -> Result<Vec<Value>, Violation> {
        let (mut fields, mut leaves) = (Vec::new(), Vec::new());
        let result = self.input.dfg.first_result(inst);
        let args = self.input.dfg.inst_args(inst);
        for &arg in args {
            let inner = self.get(arg);
            match inner {
                Some(inner) => leaves.extend_from_slice(&inner.leaves),
                None => leaves.push(func.dfg.resolve_aliases(arg)),
            }
            fields.push((inner.map_or(LEAF, |inner| inner.shape), leaves.len()));
            if leaves.len() > MAX_NESTED_LEAVES.max(args.len()) {
                let kind = ViolationKind::TooLarge;
                return Err(Violation::new(self.input, kind, None, inst));
            }
        }
        let shape = *self.shapes.entry(fields).or_insert_with_key(|fields| {
            self.fields.push(fields.clone());
            self.fields.len()
        });
        let (first, leaves) = (leaves[0], leaves.into());
        self.by_value.insert(result, Aggregate { shape, leaves });
        Ok(vec![first])
    }

    pub fn extract(&mut self, inst: Inst) -> Result<Vec<Value>, Violation> {
        let (input, args) = (self.input, self.input.dfg.inst_args(inst));
        let names = (self.names).get_or_insert_with(|| Names::of(input, self.flow));
        let index = names.constant(input, args[1]);
        let index = index.and_then(|index| usize::try_from(index).ok());
        let result = input.dfg.first_result(inst);
        let first = index.and_then(|index| self.field(args[0], index, result));
        Ok(vec![first.ok_or_else(|| self.misuse(args[0], inst))?])
    }

    pub fn destructure(&mut self, inst: Inst) -> Result<Vec<Value>, Violation> {
        let dfg = &self.input.dfg;
        let (whole, results) = (dfg.inst_args(inst)[0], dfg.inst_results(inst));
        let count = self.get(whole).map(|it| self.fields[it.shape - 1].len());
        let field = |(index, &result): (usize, &Value)| self.field(whole, index, result);
        let firsts: Option<Vec<_>> = results.iter().enumerate().map(field).collect();
        let firsts = firsts.filter(|_| count == Some(results.len()));
        firsts.ok_or_else(|| self.misuse(whole, inst))
    }

    /// Makes `name` stand for a field of `whole`, and returns that field's first leaf.
    fn field(&mut self, whole: Value, index: usize, name: Value) -> Option<Value> {
        let whole = self.get(whole)?;
        let fields = &self.fields[whole.shape - 1];
        let &(shape, end) = fields.get(index)?;
        let start = index.checked_sub(1).map_or(0, |before| fields[before].1);
        let first = whole.leaves[start];
        if shape != LEAF {
            let leaves = whole.leaves[start..end].into();
            self.by_value.insert(name, Aggregate { shape, leaves });
        }
        Some(first)
    }

    /// Gives `block` a parameter for each leaf of its aggregates. Its first edge comes from an
    /// earlier block, and shows which parameters those are.
    pub fn spread_params(&mut self, func: &mut Function, block: Block) {
        let (input, edges) = (self.input, self.flow.incoming(block));
        let Some(edge) = edges.first().filter(|_| !self.by_value.is_empty()) else {
            return;
        };
        for (arg, &param) in edge.args(input).zip(input.dfg.block_params(block)) {
            if let Some(passed) = arg.as_value().and_then(|arg| self.get(arg)) {
                let (ty, shape) = (input.dfg.value_type(param), passed.shape);
                let rest = (1..passed.leaves.len()).map(|_| func.dfg.append_block_param(block, ty));
                let leaves = std::iter::once(param).chain(rest).collect();
                self.by_value.insert(param, Aggregate { shape, leaves });
            }
        }
    }

    pub fn spread_args(&self, func: &mut Function) -> Result<(), Violation> {
        let input = self.input;
        let edges = self.flow.edges(input);
        for edge in edges.take_while(|_| !self.by_value.is_empty()) {
            let params = input.dfg.block_params(edge.target(input));
            for (arg, &param) in edge.args(input).zip(params) {
                let passed = arg.as_value().and_then(|arg| self.get(arg));
                if passed.map(|it| it.shape) != self.get(param).map(|it| it.shape) {
                    return Err(self.misuse(param, edge.inst));
                }
                for &leaf in passed.iter().flat_map(|passed| &passed.leaves[1..]) {
                    edge.edit(func, |call, pool| call.append_argument(leaf, pool));
                }
            }
        }
        Ok(())
    }
}
