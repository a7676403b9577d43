//! Chooses code for the loads that are in no stream: each lane is loaded by itself.

use super::permute::Pick;
use super::{Lanes, Lowering};
use crate::analysis::expr::{Expr, Graph, Memo, Node, Sign};
use crate::loops::analysis::{Confinement, LEAST_DIVISOR, Quotient};
use crate::loops::cost::Price;
use crate::loops::kernel::vector::{Op, Scalars, Vector};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Opcode, Type, types};

/// The instructions of a scalar load with its address, and those of a check of the bounds.
const LOAD: f64 = 2.0;
const CHECK: f64 = 5.0;
/// The vector instructions to move a lane into a vector, and out of one.
const INSERT: f64 = 1.0;
const EXTRACT: f64 = 1.5;

impl Lowering<'_> {
    /// `e`, which is the load `load` or an extension of it.
    pub(super) fn gathered(&mut self, e: Expr, load: Expr) -> Option<Lanes> {
        let Node::Load(_, address) = self.g.node(load) else {
            return None;
        };
        let (data, _) = self.g.split_regular(address);
        let rows = (e == load)
            .then(|| self.by_rows(e, self.g.bits(e), Pick::Zero))
            .flatten();
        if rows.is_some() && self.has_shared_rows(load) {
            return rows;
        }
        // Under a race all uses must agree, so there is one way to each element.
        let races = |&part: &Expr| {
            matches!(self.g.node(part), Node::Load(own, _) if self.spaces.is_concurrent(own))
                && !self.g.is_invariant(part)
        };
        if self.g.reachable([load]).iter().any(races) {
            (e == load).then_some(())?;
            return match data.filter(|&data| self.g.inputs(data).any_load) {
                Some(data) => self.by_indexes(e, data),
                None => rows.or_else(|| self.one_by_one(e)),
            };
        }
        let options = [
            rows,
            data.and_then(|data| self.by_blocks(e, data)),
            self.one_by_one(e),
            data.and_then(|data| self.by_indexes(e, data)),
        ];
        self.cheapest(options)
    }

    /// `e` by scalar code alone.
    fn one_by_one(&mut self, e: Expr) -> Option<Lanes> {
        let is_operand = |&part: &Expr| matches!(self.g.node(part), Node::Operand(_));
        let has_operands = self.g.reachable([e]).iter().any(is_operand);
        (self.g.inputs(e).carried == 0 && !has_operands).then_some(())?;
        let lanes = 0..self.shape.lanes;
        let lanes = Vec::from_iter(lanes.map(|lane| self.in_lane(e, lane, Memo::default())));
        let count = self.code.target.lanes(self.g.bits(e)) as usize;
        let vectors = lanes.chunks(count);
        vectors.map(|own| self.scalars(own, &[], &[])).collect()
    }

    /// `e`, with the index that its part `data` is scaled from taken out of vectors.
    fn by_indexes(&mut self, e: Expr, data: Expr) -> Option<Lanes> {
        let scaled = self.g.as_binary_const(data, Opcode::Ishl);
        let index = scaled.map_or(data, |own| own.0);
        let index = self.g.as_extension(index).map_or(index, |own| own.0);
        let (ty, indexes) = (self.g.ty(index), self.low(index, self.g.bits(index))?);
        let [each, count] = [ty.bits(), self.g.bits(e)].map(|bits| self.code.target.lanes(bits));
        let firsts = (0..self.shape.lanes).step_by(count as usize);
        let vector = |first: u32| {
            let (mut lanes, mut extracted) = (Vec::new(), Vec::new());
            let sources = (first / each) as usize..=((first + count - 1) / each) as usize;
            for lane in first..first + count {
                let leaf = self.extraction(lane, ty);
                extracted.push((
                    leaf,
                    (lane / each) as usize - sources.start(),
                    (lane % each) as u8,
                ));
                lanes.push(self.in_lane(e, lane, Memo::from_iter([(index, leaf)])));
            }
            self.scalars(&lanes, &extracted, &indexes[sources])
        };
        firsts.map(vector).collect()
    }

    /// `e`, whose `data` is a quotient that changes at most once in a group: so each lane has the
    /// value of the first iteration, or that of the last.
    fn by_blocks(&mut self, e: Expr, data: Expr) -> Option<Lanes> {
        let (quotient, own, _) = Quotient::scaled(self.g, data)?;
        let (lanes, bits) = (self.shape.period, self.g.bits(e));
        let least = self.g.as_const(quotient.divisor).unwrap_or(LEAST_DIVISOR);
        // Distances within a group are compared in signed lanes, which may be bytes.
        let is_short = quotient.step as u64 * u64::from(lanes) <= least.min(127);
        let Node::Load(_, address) = self.g.node(self.g.as_extension(e).map_or(e, |own| own.0))
        else {
            return None;
        };
        let base = self.g.split_regular(address).1;
        (is_short && self.g.is_invariant(base)).then_some(())?;
        let [first, last] = [0, lanes - 1].map(|iteration| self.shape.turn(iteration));
        let [early, late] = [first, last].map(|lane| self.in_lane(e, lane, Memo::default()));

        // How far the counter is from the last iteration's block, at the start of the group.
        let step = self.g.constant(types::I32, quotient.step);
        let counter = self.g.affine(quotient.start, step);
        let start = self.in_lane(counter, first, Memo::default());
        let block = self.in_lane(own, last, Memo::default());
        let border = self.g.mul(block, quotient.divisor);
        let ahead = self.g.sub(border, start);
        let ahead = self.g.binary_const(Opcode::Smax, ahead, 0);
        let ahead = self
            .g
            .resize(ahead, self.ints(bits).lane_type(), Sign::Unsigned);

        let [early, late, ahead] = [early, late, ahead].map(|own| self.scalars(&[own], &[], &[]));
        let (ty, shape) = (self.ints(bits), self.shape);
        let vector = |first: u32| {
            let travel = |lane| quotient.step as u64 * u64::from(shape.turn(first + lane));
            let travel = self.constant(ty, travel)?;
            let is_early = Op::Compare(IntCC::SignedLessThan);
            let is_early = self.code.push(is_early, ty, &[travel, ahead?])?;
            self.code
                .push(Op::Blend, types::I8X16, &[is_early, early?, late?])
        };
        (0..shape.lanes)
            .step_by(ty.lane_count() as usize)
            .map(vector)
            .collect()
    }

    /// The leaf for the `lane` of a group that is taken out of a vector.
    fn extraction(&mut self, lane: u32, ty: Type) -> Expr {
        *(self.extractions.entry((lane, ty))).or_insert_with(|| self.g.fresh(ty))
    }

    /// `e` as the iteration of `lane` computes it, in the group at hand.
    fn in_lane(&mut self, e: Expr, lane: u32, mut memo: Memo) -> Expr {
        let before = *(self.code.iteration).get_or_insert_with(|| self.g.fresh(types::I64));
        let before = self
            .g
            .binary_const(Opcode::Imul, before, self.iteration.copies);
        let own = self.g.constant(types::I64, self.shape.turn(lane));
        let (iteration, lanes) = (self.g.add(before, own), self.shape.period);
        self.g.rebuild(e, &mut memo, &mut |g, e| {
            if let Some((counter, mask)) = as_periodic(g, e, lanes) {
                let in_any_group = g.in_iteration(counter, own);
                return Some(g.binary_const(Opcode::Band, in_any_group, mask));
            }
            g.is_regular(e).then(|| g.in_iteration(e, iteration))
        })
    }

    /// A vector of `lanes`, or of one value in all.
    pub(super) fn scalars(
        &mut self,
        lanes: &[Expr],
        extracted: &[(Expr, usize, u8)],
        args: &[Vector],
    ) -> Option<Vector> {
        let (g, mut moving) = (&*self.g, Vec::from_iter(self.code.iteration));
        moving.extend(extracted.iter().map(|own| own.0));
        let (mut weight, mut moves) = (0.0, false);
        let parts = g.reachable(lanes.iter().copied());
        self.code.budget.charge(parts.len().pow(2) / 8);
        for e in parts {
            moves |= Some(e) == self.code.iteration;
            if !g.operands(e).iter().any(|own| moving.contains(own)) {
                continue;
            }
            moving.push(e);
            weight += match (g.node(e), g.operator(e)) {
                (Node::Load(space, _), _) => match self.spaces[space].confinement {
                    Confinement::GuardPages => LOAD,
                    _ => LOAD + CHECK,
                },
                (Node::Unary(Opcode::Uextend | Opcode::Sextend, _), _) | (_, None) => 0.0,
                (_, Some(own)) => Price::of(g, own.opcode(), &g.operands(e)).weight(Some(g.ty(e))),
            };
        }
        let moved = INSERT * lanes.len() as f64 + EXTRACT * extracted.len() as f64;
        let cost = weight / self.code.target.against_scalar(1.0) + moved;
        let scalars = Scalars {
            lanes: lanes.to_vec(),
            extracted: extracted.to_vec(),
            moves,
        };
        let known = self.code.scalars.iter().find(|own| *own.1 == scalars);
        let id = (known.map(|own| own.0)).unwrap_or_else(|| self.code.scalars.push(scalars));
        let ty = self.vector_of(self.g.ty(lanes[0]));
        self.code
            .push(Op::Scalars(id, cost.round() as u32), ty, args)
    }
}

/// The counter and the mask, if `e` is some low bits of a counter that are the same in each group.
fn as_periodic(g: &mut Graph, e: Expr, lanes: u32) -> Option<(Expr, i64)> {
    let (counter, mask) = g.as_binary_const(e, Opcode::Band)?;
    let (_, step) = g.as_strided(counter)?;
    let period = step.trailing_zeros() + lanes.trailing_zeros();
    (mask > 0 && mask.ilog2() < period).then_some((counter, mask))
}
