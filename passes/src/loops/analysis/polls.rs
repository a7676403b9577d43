//! Finds the polls for fuel and epochs in a loop, and the values that they carry.

use crate::analysis::expr::{Expr, Graph};
use crate::host::{Host, Poll};
use crate::ir::flow::{Edge, Loop};
use crate::ir::insts::{self, constant, operands};
use crate::loops::Refusal;
use cranelift_codegen::ir::{Block, Function, Inst, Opcode, Value};

/// One poll. [`Poll`] describes its shape.
#[derive(Clone, Copy)]
pub(crate) struct PollSite {
    pub kind: Poll,
    /// The edge that is taken when the poll is not due.
    pub onward: Edge,
    /// The fuel or the deadline that it tests.
    pub tested: Value,
    /// For an epoch, the load of the runtime's counter.
    pub clock: Option<Inst>,
}

impl PollSite {
    /// The poll that ends `block`.
    pub fn ending(func: &Function, host: &dyn Host, block: Block) -> Option<Self> {
        let onward = Edge::leaving(func, block).nth(1)?;
        let kind = host.poll(func, onward.inst)?;
        let [left, right] = operands(func, func.dfg.inst_args(onward.inst)[0], Opcode::Icmp)?;
        let (tested, clock) = match kind {
            Poll::Fuel => (left, None),
            Poll::Epoch => (right, func.dfg.value_def(left).inst()),
        };
        Some(Self {
            kind,
            onward,
            tested,
            clock,
        })
    }

    pub fn all_in(func: &Function, host: &dyn Host, lp: &Loop) -> Vec<Self> {
        let blocks = lp.blocks().iter();
        blocks
            .filter_map(|&block| Self::ending(func, host, block))
            .collect()
    }

    /// The blocks that run only when it is due.
    pub fn slow_path(self, func: &Function) -> impl Iterator<Item = Block> {
        let first_target = |&block: &Block| func.block_successors(block).next();
        let path = std::iter::successors(first_target(&self.onward.source), first_target);
        path.take_while(move |&block| block != self.onward.target(func))
    }

    /// The parameter that holds the tested value after the poll, whichever way it went.
    pub fn result(self, func: &Function) -> Option<Value> {
        let mut args = self.onward.args(func);
        let position = args.position(|arg| {
            arg.as_value().map(|arg| func.dfg.resolve_aliases(arg)) == Some(self.tested)
        })?;
        Some(func.dfg.block_params(self.onward.target(func))[position])
    }
}

/// The fuel or the deadline, as a loop carries it.
#[derive(Clone, Copy)]
pub(crate) struct Carried {
    pub kind: Poll,
    /// The header's parameter.
    pub param: Value,
    /// What the header adds to that before it polls.
    pub charge: i64,
    /// What the loop's body sees in its place.
    pub result: Value,
}

/// The polls with which each iteration of a loop begins.
#[derive(Clone)]
pub(crate) struct Polls {
    pub carried: Vec<Carried>,
    /// The blocks that do nothing but poll.
    pub blocks: Vec<Block>,
    /// The block after those, in which the iteration's own work begins.
    pub start: Block,
}

impl Polls {
    /// Those of a loop that does not poll.
    pub fn none(lp: &Loop) -> Self {
        Self {
            carried: Vec::new(),
            blocks: Vec::new(),
            start: lp.header(),
        }
    }

    /// None if `lp` has no poll at all. Its redundant parameters must have been removed.
    pub fn of(func: &Function, host: &dyn Host, lp: &Loop) -> Result<Option<Self>, Refusal> {
        let sites = PollSite::all_in(func, host, lp);
        if sites.is_empty() {
            return Ok(None);
        }
        let mut polls = Self::none(lp);
        while let Some(site) = sites.iter().find(|site| site.onward.source == polls.start)
            && polls.of_kind(site.kind).is_none()
            && let Some(carried) = carried_by(func, lp.header(), *site)
        {
            polls.carried.push(carried);
            polls
                .blocks
                .extend(site.slow_path(func).chain([polls.start]));
            polls.start = site.onward.target(func);
        }
        let covers = |site: &PollSite| polls.of_kind(site.kind).is_some();
        let is_plain =
            sites.iter().all(covers) && lp.contains(polls.start) && polls.is_sealed(func, lp);
        is_plain.then_some(Some(polls)).ok_or(Refusal::Poll)
    }

    /// How much may be added to the count `fuel` while it stays negative, so that no poll would call.
    pub fn room(g: &mut Graph, fuel: Expr) -> Expr {
        let left = g.binary_const(Opcode::Bxor, fuel, -1);
        g.binary_const(Opcode::Smax, left, 0)
    }

    pub fn of_kind(&self, kind: Poll) -> Option<Carried> {
        self.carried.iter().copied().find(|own| own.kind == kind)
    }

    pub fn of_param(&self, param: Value) -> Option<Carried> {
        self.carried.iter().copied().find(|own| own.param == param)
    }

    /// Whether the rest of the loop uses nothing that the polls compute, but for their results.
    fn is_sealed(&self, func: &Function, lp: &Loop) -> bool {
        let is_polls = |value| {
            let inst = func
                .dfg
                .value_def(value)
                .inst()
                .filter(|&inst| !insts::is_constant(func, inst));
            let home = inst.and_then(|inst| func.layout.inst_block(inst));
            home.is_some_and(|home| self.blocks.contains(&home)) || self.of_param(value).is_some()
        };
        let others = lp
            .blocks()
            .iter()
            .filter(|block| !self.blocks.contains(block));
        let insts = others.flat_map(|&block| func.layout.block_insts(block));
        !insts
            .flat_map(|inst| func.dfg.inst_values(inst))
            .any(is_polls)
    }
}

/// None unless the block of `site` only polls, and tests what a parameter of `header` brings.
fn carried_by(func: &Function, header: Block, site: PollSite) -> Option<Carried> {
    let (block, join) = (site.onward.source, site.onward.target(func));
    let is_polls = |inst| {
        inst == site.onward.inst
            || Some(inst) == site.clock
            || !insts::has_effect(insts::opcode(func, inst))
    };
    let (param, charge) = match operands(func, site.tested, Opcode::Iadd) {
        Some([param, charge]) => (param, constant::signed(func, charge)?),
        None => (site.tested, 0),
    };
    let is_plain = func.layout.block_insts(block).all(is_polls)
        && func.dfg.block_params(header).contains(&param)
        && func.dfg.num_block_params(join) == 1;
    Some(Carried {
        kind: site.kind,
        param,
        charge,
        result: site.result(func).filter(|_| is_plain)?,
    })
}
