//! The one remark that a loop pass makes on a loop: where it is, what is to blame, and what ran.

use super::Refusal;
use crate::ir::flow::Flow;
use crate::pass::{PassContext, RemarkKind};
use cranelift_codegen::ir::{Block, Function, Inst, Value};
use std::fmt::Display;

pub(super) struct Verdict<'a> {
    pub func: &'a Function,
    pub flow: &'a Flow,
    pub header: Block,
    /// Where to look for the cause of a refusal. Blocks that `func` lacks are passed over.
    pub blocks: &'a [Block],
    /// A block at the start of the fast copy.
    pub outcome: Result<Block, Refusal>,
    /// The instructions that the loop ran, if a profile tells.
    pub work: Option<u64>,
}

/// The instructions that `blocks` ran, if there is a profile.
pub(super) fn work(
    func: &Function,
    cx: &PassContext,
    blocks: impl IntoIterator<Item = Block>,
) -> Option<u64> {
    let profile = cx.host.profile()?;
    let size = |block| func.layout.block_insts(block).count() as u64;
    let works = blocks
        .into_iter()
        .filter_map(|block| Some(profile.count(block)?.saturating_mul(size(block))));
    Some(works.fold(0, u64::saturating_add))
}

impl Verdict<'_> {
    pub fn tell(self, cx: &mut PassContext, message: impl Display + Send + Sync + 'static) {
        let Self {
            func, flow, header, ..
        } = self;
        let back_edges = flow
            .incoming(header)
            .iter()
            .filter(|edge| flow.dominates(header, edge.source));
        let ends = back_edges
            .map(|edge| func.srcloc(edge.inst))
            .filter(|end| !end.is_default());
        let end = ends.max_by_key(|end| end.bits()).unwrap_or_default();
        let culprit = self.outcome.err().and_then(|refusal| self.blame(refusal));
        let culprit = culprit.map(|(noun, inst)| cx.culprit(noun, func, inst));
        let trial = cx.host.profile().and_then(|profile| profile.trial(end));

        let kind = self
            .outcome
            .map_or(RemarkKind::Missed, |_| RemarkKind::Applied);
        cx.remark(kind, func, Some(header), message);
        let remark = cx.last_remark();
        (remark.loop_end, remark.culprit, remark.work) = (Some(end), culprit, self.work);
        match self.outcome {
            Ok(copy) => (remark.fast_copy, remark.trial) = (Some(copy), self.work.and(trial)),
            Err(refusal) => {
                let is_integer = matches!(refusal, Refusal::Recurrence(Some(value))
                    if func.dfg.value_is_valid(value) && func.dfg.value_type(value).is_int());
                remark.advice = refusal.advice().filter(|_| !is_integer);
                remark.may_be_remainder = matches!(
                    refusal,
                    Refusal::TooShort { .. }
                        | Refusal::Remainder
                        | Refusal::Rare
                        | Refusal::FewIterations(_)
                );
            }
        }
    }

    fn blame(&self, refusal: Refusal) -> Option<(&'static str, Inst)> {
        let (dfg, layout) = (&self.func.dfg, &self.func.layout);
        let insts = |is_cold| {
            let blocks = self
                .blocks
                .iter()
                .filter(move |&&block| layout.is_cold(block) == is_cold);
            blocks.flat_map(|&block| layout.block_insts(block))
        };
        // The calls of a runtime's polls are cold.
        let first =
            |test: &dyn Fn(Inst) -> bool| insts(false).chain(insts(true)).find(|&inst| test(inst));
        let touching = |value: Value| {
            let uses = |inst| {
                dfg.inst_args(inst)
                    .iter()
                    .any(|&arg| dfg.resolve_aliases(arg) == value)
            };
            first(&|inst| dfg.inst_results(inst).contains(&value) || uses(inst))
        };
        let (noun, inst) = match refusal {
            Refusal::Call => (
                "the call",
                first(&|inst| dfg.insts[inst].opcode().is_call()),
            ),
            Refusal::Instruction(opcode) | Refusal::NoLowering(opcode, _) => (
                "the instruction",
                first(&|inst| dfg.insts[inst].opcode() == opcode),
            ),
            Refusal::Address(Some(address)) | Refusal::Subscript(address) => {
                ("the access", touching(address))
            }
            Refusal::Condition(value) => ("the condition", touching(value)),
            Refusal::Recurrence(Some(value)) | Refusal::VectorEscapes(value) => {
                ("the value", touching(value))
            }
            _ => return None,
        };
        Some((noun, inst?))
    }
}
