//! How large an index can be, from its arithmetic and from the checks that dominate it.

use crate::ir::flow::{Edge, Flow};
use crate::ir::insts::constant;
use cranelift_codegen::ir::condcodes::{CondCode, IntCC};
use cranelift_codegen::ir::{Function, Inst, InstructionData, Opcode, ProgramPoint, Value};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

const MAX_DEPTH: u32 = 6;
const MAX_CHECKS_PER_VALUE: usize = 16;

pub(super) struct Bounds<'a> {
    func: &'a Function,
    flow: &'a Flow,
    /// For a value, each point after which it is at most some number.
    checks: FxHashMap<Value, SmallVec<[(ProgramPoint, u64); 2]>>,
}

impl<'a> Bounds<'a> {
    pub fn of(func: &'a Function, flow: &'a Flow) -> Self {
        let mut bounds = Self {
            func,
            flow,
            checks: FxHashMap::default(),
        };
        for block in func.layout.blocks() {
            for inst in func.layout.block_insts(block) {
                match func.dfg.insts[inst] {
                    InstructionData::CondTrap { opcode, arg, .. } => {
                        bounds.note(arg, opcode == Opcode::Trapz, inst.into());
                    }
                    InstructionData::Brif { arg, .. } => {
                        for edge in Edge::leaving(func, block) {
                            let target = edge.target(func);
                            if flow.incoming(target).len() == 1 {
                                bounds.note(arg, edge.index == 0, target.into());
                            }
                        }
                    }
                    _ => {}
                }
            }
        }
        bounds
    }

    /// Records that `condition` is `truth` after `point`.
    fn note(&mut self, condition: Value, truth: bool, point: ProgramPoint) -> Option<()> {
        let dfg = &self.func.dfg;
        let InstructionData::IntCompare { cond, args, .. } =
            dfg.insts[dfg.value_def(condition).inst()?]
        else {
            return None;
        };
        let cond = if truth { cond } else { cond.complement() };
        let (value, cond, limit) = match constant::signed(self.func, args[1]) {
            Some(limit) => (args[0], cond, limit),
            None => (
                args[1],
                cond.swap_args(),
                constant::signed(self.func, args[0])?,
            ),
        };
        let limit = u64::try_from(limit).ok()?;
        let most = match cond {
            IntCC::UnsignedLessThan => limit.checked_sub(1)?,
            IntCC::UnsignedLessThanOrEqual => limit,
            _ => return None,
        };
        let checks = self.checks.entry(value).or_default();
        (checks.len() < MAX_CHECKS_PER_VALUE).then(|| checks.push((point, most)))
    }

    /// The least and the greatest unsigned value that `value` can have at `user`.
    pub fn range(&self, value: Value, user: Inst) -> (u64, u64) {
        self.range_within(value, user, MAX_DEPTH)
    }

    fn range_within(&self, value: Value, user: Inst, depth: u32) -> (u64, u64) {
        let ty = self.func.dfg.value_type(value);
        let all = u64::MAX >> 64_u32.saturating_sub(ty.bits());
        let computed = (depth > 0 && ty.is_int() && ty.bits() <= 64)
            .then(|| self.computed(value, user, depth - 1))
            .flatten();
        // A result that could wrap tells us nothing.
        let (least, most) = computed.filter(|range| range.1 <= all).unwrap_or((0, all));
        let checks = self.checks.get(&value).into_iter().flatten();
        let most = checks
            .filter(|check| {
                self.flow
                    .domtree
                    .dominates(check.0, user, &self.func.layout)
            })
            .fold(most, |most, check| most.min(check.1));
        (least.min(most), most)
    }

    fn computed(&self, value: Value, user: Inst, depth: u32) -> Option<(u64, u64)> {
        let dfg = &self.func.dfg;
        let inst = dfg.value_def(value).inst()?;
        let args = dfg.inst_args(inst);
        let arg = |index: usize| self.range_within(args[index], user, depth);
        let shift = || {
            Some(
                constant::signed(self.func, args[1])? & i64::from(dfg.value_type(value).bits() - 1),
            )
        };
        let both = |combine: fn(u64, u64) -> Option<u64>, a: (u64, u64), b: (u64, u64)| {
            combine(a.0, b.0).zip(combine(a.1, b.1))
        };
        match dfg.insts[inst].opcode() {
            Opcode::Iconst => u64::try_from(constant::signed(self.func, value)?)
                .ok()
                .map(|c| (c, c)),
            Opcode::Uextend => Some(arg(0)),
            Opcode::Icmp | Opcode::Fcmp => Some((0, 1)),
            Opcode::Uload8 => Some((0, 0xff)),
            Opcode::Band | Opcode::Umin => Some((0, arg(0).1.min(arg(1).1))),
            Opcode::Urem => Some((0, arg(1).1.checked_sub(1)?)),
            Opcode::Iadd => both(u64::checked_add, arg(0), arg(1)),
            Opcode::Imul => both(u64::checked_mul, arg(0), arg(1)),
            Opcode::Ishl => both(u64::checked_mul, arg(0), (1 << shift()?, 1 << shift()?)),
            Opcode::Ushr => both(u64::checked_div, arg(0), (1 << shift()?, 1 << shift()?)),
            Opcode::Select => {
                let (a, b) = (arg(1), arg(2));
                Some((a.0.min(b.0), a.1.max(b.1)))
            }
            _ => None,
        }
    }
}
