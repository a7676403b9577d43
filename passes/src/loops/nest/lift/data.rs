//! Lifts loads, stores and the arithmetic between them.

use super::Lifter;
use crate::loops::Refusal;

use super::integers::REACH;
use super::predicates::Branch;
use crate::analysis::expr::{Expr, Graph, Node, Sign, Space};
use crate::ir::flow::{Edge, defining_block};
use crate::ir::insts::{constant, is_scalar_constant};
use crate::loops::analysis::{Class, classify};
use crate::loops::kernel::{Assign, Cell, MAX_TERM, Operand, Place, Term};
use crate::loops::nest::guard::Guard;
use crate::loops::nest::logic::counter;
use crate::loops::nest::tree::Kind;

use cranelift_codegen::ir::{Block, Inst, Opcode, Type, Value, types};

impl Lifter<'_> {
    pub(super) fn assign(&mut self, place: Place, value: Term) -> Result<(), Refusal> {
        self.push(self.guard.clone(), Kind::Assign(Assign::new(place, value)))
    }

    /// Copies the current value of `term` into a new scalar, which then stands for `value`.
    fn hold(&mut self, value: Value, term: Term) -> Result<(), Refusal> {
        let copy = Place::Scalar(self.new_scalar(term.ty));
        self.terms.insert(value, Term::read(copy.clone(), term.ty));
        self.assign(copy, term)
    }

    pub(super) fn web(&mut self, member: Value) -> Place {
        let web = self.webs.web_of(member).expect("a member of a web");
        let known = self.webs.scalars.get(&web).copied();
        let scalar = known.unwrap_or_else(|| self.new_scalar(self.func.dfg.value_type(member)));
        self.webs.scalars.insert(web, scalar);
        Place::Scalar(scalar)
    }

    /// Notes that the web of `member` holds `value` now.
    pub(super) fn copy_from_web(&mut self, value: Value, member: Value) -> Result<(), Refusal> {
        let web = Term::read(self.web(member), self.func.dfg.value_type(member));
        self.hold(value, web)
    }

    /// Updates the copy of a header's parameter for the last, partial iteration, which only takes
    /// the exit.
    pub(super) fn reread(&mut self, param: Value) -> Result<(), Refusal> {
        let copy = self.terms[&param].clone();
        let web = Term::read(self.web(param), copy.ty);
        self.assign(copy.as_read().expect("a parameter's copy").clone(), web)
    }

    /// Whether `value`, which `block` defines, is assigned to the scalar of a web.
    pub(super) fn is_web_data(&mut self, block: Block, value: Value) -> bool {
        self.webs.web_of(value).is_some()
            && !self.bookkeeping.has_value(value)
            && self.integer_at(block, value, REACH).is_none()
    }

    pub(super) fn pass_arguments(
        &mut self,
        (edge, guard, predicate): (Edge, &Guard, &[Branch]),
        positions: &[usize],
    ) -> Result<(), Refusal> {
        let target = edge.target(self.func);
        for &position in positions {
            let argument = self.argument(edge, position).ok_or(Refusal::Call)?;
            let place = self.web(self.func.dfg.block_params(target)[position]);
            let value = self.term_at(target, argument)?;
            let value = self.select(predicate, value, &place);
            self.push(guard.clone(), Kind::Assign(Assign::new(place, value)))?;
        }
        Ok(())
    }

    pub(super) fn receive_arguments(
        &mut self,
        block: Block,
        positions: &[usize],
    ) -> Result<(), Refusal> {
        let params = self.func.dfg.block_params(block);
        positions
            .iter()
            .try_for_each(|&at| self.copy_from_web(params[at], params[at]))
    }

    pub(super) fn lift_data(&mut self, block: Block, inst: Inst) -> Result<(), Refusal> {
        let dfg = &self.func.dfg;
        let (opcode, args) = (dfg.insts[inst].opcode(), dfg.inst_args(inst));
        match classify(opcode) {
            Class::Store(narrow) => return self.lift_store(block, inst, narrow),
            Class::Load(narrow) => self.lift_load(block, inst, narrow)?,
            Class::Partial => {
                let divisor = args
                    .get(1)
                    .and_then(|&arg| constant::signed(self.func, arg));
                if divisor.is_none_or(|divisor| divisor <= 0) {
                    return Err(Refusal::Instruction(opcode));
                }
            }
            _ => {}
        }
        let result = dfg.first_result(inst);
        if self.is_web_data(block, result) {
            let (web, term) = (self.web(result), self.term_at(block, result)?);
            self.assign(web, term)?;
            self.copy_from_web(result, result)?;
        }
        Ok(())
    }

    fn lift_load(
        &mut self,
        block: Block,
        inst: Inst,
        narrow: Option<(Type, Sign)>,
    ) -> Result<(), Refusal> {
        let result = self.func.dfg.first_result(inst);
        let wide = self.func.dfg.value_type(result);
        let ty = narrow.map_or(wide, |(ty, _)| ty);
        let Some(cell) = self.cell(block, inst, ty)? else {
            return Ok(());
        };
        self.hold(result, Term::read(cell.into(), ty))?;
        if let Some((_, sign)) = narrow {
            let extended = self.resize(self.terms[&result].clone(), wide, sign);
            self.terms.insert(result, extended);
        }
        Ok(())
    }

    fn lift_store(
        &mut self,
        block: Block,
        inst: Inst,
        narrow: Option<Type>,
    ) -> Result<(), Refusal> {
        let value = self
            .func
            .dfg
            .resolve_aliases(self.func.dfg.inst_args(inst)[0]);
        let mut term = self.term_at(block, value)?;
        // Later users can then read it back from memory.
        if term.size > 1 && defining_block(self.func, value) == Some(block) {
            self.hold(value, term)?;
            term = self.terms[&value].clone();
        }
        if let Some(ty) = narrow {
            term = self.resize(term, ty, Sign::Unsigned);
        }
        let opcode = self.func.dfg.insts[inst].opcode();
        let cell = self
            .cell(block, inst, term.ty)?
            .ok_or(Refusal::RuntimeState(opcode))?;
        let place = cell.into();
        let assign = Assign {
            value: self.select(&self.predicate, term, &place),
            place,
            is_conditional: !self.predicate.is_empty(),
        };
        self.push(self.guard.clone(), Kind::Assign(assign))
    }

    fn resize(&self, term: Term, ty: Type, sign: Sign) -> Term {
        Term::combine(&mut self.logic.graph(), &[term], |g, parts| {
            g.resize(parts[0], ty, sign)
        })
    }

    pub(super) fn low_bits(
        &mut self,
        user: Block,
        value: Value,
        ty: Type,
    ) -> Result<Term, Refusal> {
        let term = self.term_at(user, value)?;
        Ok(self.resize(term, ty, Sign::Unsigned))
    }

    /// The cell that the load or store `inst` reaches. None for a field of the runtime's state.
    fn cell(&mut self, block: Block, inst: Inst, ty: Type) -> Result<Option<Cell>, Refusal> {
        let found = self
            .spaces
            .locate(&mut self.logic.graph(), self.func, self.host, inst)?;
        let Some((space, index, offset)) = found else {
            return Ok(None);
        };
        // Only a heap can be read where the original might not have touched it.
        if !self.predicate.is_empty() && self.spaces.is_native(space) {
            return Err(Refusal::ConditionalAccess);
        }
        self.cell_at(block, (space, index, offset), ty).map(Some)
    }

    pub(super) fn cell_at(
        &mut self,
        block: Block,
        (space, index, offset): (Space, Value, i64),
        ty: Type,
    ) -> Result<Cell, Refusal> {
        let mut found = self
            .integer_at(block, index, REACH)
            .ok_or(Refusal::Subscript(index))?;
        let bits = self.func.dfg.value_type(index).bits();
        // A constant index into a heap is unsigned.
        if bits < 32 || found.poly.degree() == 0 {
            found = found.exact(bits, Sign::Unsigned);
        }
        self.require_all(&found.conditions)?;
        for &(monomial, factor) in found.poly.terms() {
            let moving = monomial.part(|var| self.logic.moves(var));
            if moving.degree() > 1 || monomial.degree() > 0 && factor.unsigned_abs() > 1 << 28 {
                return Err(Refusal::Subscript(index));
            }
            if monomial.degree() > 1 {
                monomial.vars().for_each(|var| self.logic.mark_size(var));
            }
        }
        self.logic.may_race |= self.spaces.is_concurrent(space);
        let cell = Cell {
            space,
            array: 0,
            address: &found.poly + offset,
            subscripts: Vec::new(),
            ty,
        };
        // The offset is added without wrapping, so the index alone must be in bounds too.
        if offset != 0 && !self.spaces.is_native(space) {
            let index = Cell {
                address: found.poly,
                ty: types::I8,
                ..cell.clone()
            };
            self.nest
                .probes
                .push((index, self.guard.within(&self.context)));
        }
        Ok(cell)
    }

    /// `value` as `user` sees it.
    pub(super) fn term_at(&mut self, user: Block, value: Value) -> Result<Term, Refusal> {
        self.term_within(user, value, REACH)
    }

    fn term_within(&mut self, user: Block, value: Value, reach: u32) -> Result<Term, Refusal> {
        const TOO_LARGE: Refusal = Refusal::TooLarge("expressions");
        let value = self.func.dfg.resolve_aliases(value);
        let mut term = match self.terms.get(&value) {
            Some(known) => known.clone(),
            None => self.translate(value, reach.checked_sub(1).ok_or(TOO_LARGE)?)?,
        };
        if term.size > MAX_TERM || self.logic.graph().is_full() {
            return Err(TOO_LARGE);
        }
        self.logic.budget.spend(15)?;
        self.terms.insert(value, term.clone());
        for (depth, last) in self.loops_left(value, user).ok_or(Refusal::Uncounted)? {
            if term
                .polys()
                .any(|poly| self.in_iteration(poly, depth, &last).is_none())
            {
                return Err(Refusal::Periodic);
            }
            self.logic.budget.spend(10 * term.size)?;
            term = term.map(&|poly| poly.replace(counter(depth), &last));
        }
        Ok(term)
    }

    fn translate(&mut self, value: Value, reach: u32) -> Result<Term, Refusal> {
        let dfg = &self.func.dfg;
        let (ty, inst) = (dfg.value_type(value), dfg.value_def(value).inst());

        if !crate::loops::analysis::is_plain(ty) {
            return Err(Refusal::Type(ty));
        }
        let is_constant = inst.is_some_and(|inst| is_scalar_constant(self.func, inst));
        let home = defining_block(self.func, value).filter(|&b| self.region.blocks.contains(b));
        let Some(home) = home.filter(|_| !is_constant) else {
            let g = &mut self.logic.graph();
            let e = match inst.filter(|_| is_constant) {
                Some(inst) => g.instruction(self.func, inst, &[]),
                None => g.leaf(Node::Value(value), ty),
            };
            return Ok(Term::invariant(g, e));
        };
        let is_pure = |&inst: &Inst| {
            let class = classify(dfg.insts[inst].opcode());
            matches!(class, Class::Pure | Class::Partial) && !dfg.inst_args(inst).is_empty()
        };
        let inst = inst.filter(is_pure);
        if let Some(integer) = self.integer_at(home, value, REACH) {
            let is_simple = integer
                .poly
                .vars()
                .all(|var| self.logic.definition(var).is_none() || self.logic.is_param(var));
            // A power of a counter would grow without bound as the counter is replaced.
            let is_linear = integer
                .poly
                .terms()
                .iter()
                .all(|term| term.0.part(|var| self.logic.moves(var)).degree() <= 1);
            if inst.is_none() || is_simple && is_linear && integer.conditions.is_empty() {
                self.require_everywhere(&integer.conditions)?;
                return Ok(Term::operand(Operand::Index(integer.poly.into()), ty));
            }
        }
        let inst = inst.ok_or(Refusal::Recurrence(Some(value)))?;
        if dfg.insts[inst].opcode() == Opcode::SelectSpectreGuard {
            return Err(Refusal::Instruction(Opcode::SelectSpectreGuard));
        }
        let parts = dfg
            .inst_args(inst)
            .iter()
            .map(|&arg| self.term_within(home, arg, reach));
        let parts = parts.collect::<Result<Vec<_>, _>>()?;
        let build = |g: &mut Graph, args: &[Expr]| g.instruction(self.func, inst, args);
        Ok(Term::combine(&mut self.logic.graph(), &parts, build))
    }

    /// Terms are shared between blocks, so their conditions may rely on no guard or counter.
    fn require_everywhere(
        &mut self,
        conditions: &[crate::analysis::sets::Poly],
    ) -> Result<(), Refusal> {
        conditions
            .iter()
            .try_for_each(|condition| self.logic.require(&[], &[], condition))
    }
}
