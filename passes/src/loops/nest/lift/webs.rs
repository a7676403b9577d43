//! Guesses which values were one variable of the source program.
//!
//! Such a *web* shares a scalar, so that a sum looks the same in an unrolled loop and in the
//! remainder after it. Any grouping is sound if two parameters of one block stay apart.

use crate::ir::flow::defining_block;
use crate::ir::insts::definition;
use crate::loops::analysis::{Class, classify};
use crate::loops::nest::region::Region;
use cranelift_codegen::ir::{Block, Function, Value};
use rustc_hash::FxHashMap;

/// How many operations may lie between two values of one variable.
const REACH: u32 = 5;
/// How many steps of a sum that was unrolled are followed, besides.
const MAX_COPIES: usize = 32;

#[derive(Default)]
pub(super) struct Webs {
    web_of: FxHashMap<Value, usize>,
    /// The members of each web, and the blocks that have one as a parameter.
    webs: Vec<(Vec<Value>, Vec<Block>)>,
    /// The scalar of each web that has one.
    pub scalars: FxHashMap<usize, crate::loops::kernel::Scalar>,
}

impl Webs {
    pub fn of(region: &Region) -> Self {
        let (func, mut webs) = (region.control.func, Self::default());
        let is_inner =
            |value| defining_block(func, value).is_some_and(|b| region.blocks.contains(b));
        for &block in region.blocks.blocks() {
            for &param in func.dfg.block_params(block) {
                webs.web_of.insert(param, webs.webs.len());
                webs.webs.push((vec![param], vec![block]));
            }
        }
        let mut results = Vec::new();
        for &block in region.blocks.blocks() {
            for edge in region.control.flow.incoming(block) {
                for (&param, arg) in func.dfg.block_params(block).iter().zip(edge.args(func)) {
                    let arg = arg.as_value().map(|arg| func.dfg.resolve_aliases(arg));
                    if let Some(arg) =
                        arg.filter(|&arg| is_inner(arg) && !has_no_operands(func, arg))
                    {
                        results.extend(webs.unite(param, arg).then_some(arg));
                    }
                }
            }
        }
        // In `s = (s + a) + b`, the inner sum is a value of `s` too.
        while let Some(result) = results.pop() {
            let (web, ty) = (webs.web_of[&result], func.dfg.value_type(result));
            let mut links = operands(func, result).filter(|&operand| {
                func.dfg.value_type(operand) == ty
                    && (webs.leads_to(func, operand, web, REACH)
                        || webs.sums_up(func, [result, operand], web))
            });
            if let (Some(link), None) = (links.next(), links.next())
                && is_inner(link)
                && webs.unite(result, link)
            {
                results.push(link);
            }
        }
        webs
    }

    pub fn web_of(&self, value: Value) -> Option<usize> {
        self.web_of.get(&value).copied()
    }

    /// Puts `other` into the web of `member` if it can, and says whether it had none.
    fn unite(&mut self, member: Value, other: Value) -> bool {
        let web = self.web_of[&member];
        let Some(old) = self.web_of(other) else {
            self.web_of.insert(other, web);
            self.webs[web].0.push(other);
            return true;
        };
        if !self.webs[old]
            .1
            .iter()
            .any(|block| self.webs[web].1.contains(block))
        {
            let (members, blocks) = std::mem::take(&mut self.webs[old]);
            self.web_of
                .extend(members.iter().map(|&member| (member, web)));
            self.webs[web].0.extend(members);
            self.webs[web].1.extend(blocks);
        }
        false
    }

    /// Whether `operand` is a member of `web` with some terms added to it, as `result` adds one more.
    fn sums_up(&self, func: &Function, [result, operand]: [Value; 2], web: usize) -> bool {
        let opcode = |value| Some(definition(func, value)?.0);
        let mut open = vec![operand];
        for _ in 0..2 * MAX_COPIES {
            match open.pop() {
                Some(value) if self.web_of(value) == Some(web) => return true,
                Some(value) if opcode(value) == opcode(result) => {
                    open.extend(operands(func, value))
                }
                Some(_) => {}
                None => break,
            }
        }
        false
    }

    fn leads_to(&self, func: &Function, value: Value, web: usize, reach: u32) -> bool {
        self.web_of(value) == Some(web)
            || reach > 0 && operands(func, value).any(|v| self.leads_to(func, v, web, reach - 1))
    }
}

/// The operands of the pure instruction that defines `value`.
fn operands(func: &Function, value: Value) -> impl Iterator<Item = Value> {
    let inst = func.dfg.value_def(value).inst();
    let pure = inst.filter(|&inst| classify(func.dfg.insts[inst].opcode()) == Class::Pure);
    let args = pure.into_iter().flat_map(|inst| func.dfg.inst_args(inst));
    args.map(|&arg| func.dfg.resolve_aliases(arg))
}

fn has_no_operands(func: &Function, value: Value) -> bool {
    let inst = func.dfg.value_def(value).inst();
    inst.is_some_and(|inst| func.dfg.inst_args(inst).is_empty())
}
