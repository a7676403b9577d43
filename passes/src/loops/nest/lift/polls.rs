//! Lifts a nest that polls for fuel or epochs.
//!
//! The tree leaves the polls out, and the fuel and the deadline with them. What the iterations cost
//! is noted apart, as [`Charge`]s. The outermost loop starts from whatever its parameters hold, since
//! the fast copy may be entered in any of its iterations.

use super::Lifter;
use super::integers::REACH;
use crate::analysis::expr::Node;
use crate::analysis::sets::Poly;
use crate::host::Poll;
use crate::ir::flow::Edge;
use crate::loops::Refusal;
use crate::loops::analysis::{PollSite, Polls};
use crate::loops::kernel::{Place, Term};
use crate::loops::nest::chunks::{Charge, Param, Polled};
use crate::loops::nest::guard::Guard;
use crate::loops::nest::logic::counter;
use crate::loops::nest::region::{Control, Region};
use cranelift_codegen::ir::{Block, Inst, Opcode, Value};
use rustc_hash::{FxHashMap, FxHashSet};

/// The parts of a region that belong to its polls.
#[derive(Default)]
pub(super) struct Bookkeeping {
    /// The values that hold the fuel or the deadline.
    pub values: FxHashMap<Value, Poll>,
    /// The polls' first branches, their loads of the epoch, and their slow paths.
    insts: FxHashSet<Inst>,
}

impl Bookkeeping {
    pub fn of(region: &Region, polls: &Polls) -> Self {
        let Control {
            func, flow, host, ..
        } = region.control;
        let mut own = Self::default();
        for site in PollSite::all_in(func, host, &region.blocks) {
            let slow = site
                .slow_path(func)
                .flat_map(|block| func.layout.block_insts(block));
            own.insts
                .extend(slow.chain(site.clock).chain([site.onward.inst]));
        }
        own.values.extend(
            polls
                .carried
                .iter()
                .map(|carried| (carried.param, carried.kind)),
        );
        // In reverse postorder, each block has an edge from one that was visited.
        for &block in region.blocks.blocks() {
            for edge in flow.incoming(block) {
                for (&param, arg) in func.dfg.block_params(block).iter().zip(edge.args(func)) {
                    let kind = arg.as_value().and_then(|arg| own.values.get(&arg).copied());
                    own.values.extend(kind.map(|kind| (param, kind)));
                }
            }
            for inst in func.layout.block_insts(block) {
                if own.charge_of(region, inst).is_some() {
                    own.values.insert(func.dfg.first_result(inst), Poll::Fuel);
                }
            }
        }
        own
    }

    pub fn has_inst(&self, inst: Inst) -> bool {
        self.insts.contains(&inst)
    }

    pub fn has_value(&self, value: Value) -> bool {
        self.values.contains_key(&value)
    }

    /// What `inst` adds to the fuel.
    fn charge_of(&self, region: &Region, inst: Inst) -> Option<Value> {
        let dfg = &region.control.func.dfg;
        let is_fuel = |value| self.values.get(&value) == Some(&Poll::Fuel);
        match (dfg.insts[inst].opcode(), dfg.inst_args(inst)) {
            (Opcode::Iadd, &[a, b]) if is_fuel(a) => Some(b),
            (Opcode::Iadd, &[a, b]) if is_fuel(b) => Some(a),
            _ => None,
        }
    }
}

impl Lifter<'_> {
    /// Takes `inst` in if it belongs to a poll or to the fuel, and says whether it does.
    pub(super) fn lift_bookkeeping(&mut self, block: Block, inst: Inst) -> Result<bool, Refusal> {
        if let Some(amount) = self.bookkeeping.charge_of(self.region, inst) {
            let amount = self.integer_at(block, amount, REACH);
            let is_known = |poly: &Poly| self.predicate.is_empty() && self.logic.is_affine(poly);
            let amount = amount
                .filter(|own| is_known(&own.poly))
                .ok_or(Refusal::FuelByData)?;
            self.require_all(&amount.conditions)?;
            self.charges
                .push((self.guard.clone(), Charge::Amount(amount.poly)));
            return Ok(true);
        }
        let is_polls = self.bookkeeping.has_inst(inst);
        let onward = Edge::leaving(self.func, block).nth(1);
        if let Some(onward) = onward.filter(|edge| is_polls && edge.inst == inst) {
            self.take(onward, self.guard.clone());
        }
        Ok(is_polls)
    }

    /// The charges of a loop's iterations, of which the `last` makes only the first `before_exit`.
    pub(super) fn loop_charges(
        &mut self,
        mut charges: Vec<(Guard, Charge)>,
        before_exit: usize,
        last: &Poly,
        is_while: bool,
    ) -> Result<[Vec<(Guard, Charge)>; 2], Refusal> {
        let mut after = charges.split_off(before_exit);
        // The guards were worked out for the iterations that do some work.
        if is_while && !charges.iter().all(|own| own.0.is_always()) {
            return Err(Refusal::FuelByData);
        }
        let not_last = last - &counter(self.extents.len()).into() - 1;
        for case in after.iter_mut().flat_map(|own| &mut own.0.0) {
            case.retain(|poly| *poly != not_last);
        }
        Ok([charges, after])
    }

    /// Starts the scalars that the outermost loop carries from its own parameters.
    pub(super) fn take_up(&mut self, header: Block, carried: &[usize]) -> Result<(), Refusal> {
        for &position in carried {
            let param = self.func.dfg.block_params(header)[position];
            let ty = self.func.dfg.value_type(param);
            if !crate::loops::analysis::is_plain(ty) {
                return Err(Refusal::Type(ty));
            }
            let actual = self.logic.graph().leaf(Node::Value(param), ty);
            let (web, actual) = (
                self.web(param),
                Term::invariant(&self.logic.graph(), actual),
            );
            self.assign(web, actual)?;
        }
        Ok(())
    }

    /// What the outermost loop's header must be given after a chunk. `last` is its last iteration.
    pub(super) fn hand_back(&mut self, header: Block, last: &Poly) -> Result<Vec<Param>, Refusal> {
        let mut params = Vec::new();
        for &param in self.func.dfg.block_params(header) {
            params.push(match self.integers[&param].clone() {
                _ if self.bookkeeping.has_value(param) => Param::Bookkeeping,
                Some(integer) => {
                    // They are linear in the counter, or else they are not accepted.
                    let is_linear = |poly: &Poly| {
                        !self.logic.hides(poly, counter(0)) && !poly.per(counter(0)).has(counter(0))
                    };
                    if !integer
                        .conditions
                        .iter()
                        .chain([&integer.poly])
                        .all(is_linear)
                    {
                        return Err(Refusal::Poll);
                    }
                    for end in [&Poly::from(0), last] {
                        let conditions = integer
                            .conditions
                            .iter()
                            .map(|own| own.replace(counter(0), end));
                        self.require_all(&Vec::from_iter(conditions))?;
                    }
                    Param::Induction(integer.poly)
                }
                None => {
                    let ty = self.func.dfg.value_type(param);
                    let (web, scalar) = (Term::read(self.web(param), ty), self.new_scalar(ty));
                    self.assign(Place::Scalar(scalar), web)?;
                    self.nest.handed_back.push(scalar);
                    Param::Data(scalar)
                }
            });
        }
        Ok(params)
    }

    /// Whether the fuel with which the nest is left is that which another iteration would get.
    pub(super) fn leaves_with_next_fuel(&self, back_edge: Edge) -> bool {
        let mut used = self.polled.iter().flat_map(|own: &Polled| &own.results);
        used.all(|&(value, kind)| {
            kind == Poll::Epoch
                || back_edge
                    .args(self.func)
                    .any(|arg| arg.as_value() == Some(value))
        })
    }
}
