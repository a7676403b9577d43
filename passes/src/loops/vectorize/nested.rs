//! Chooses vector code for the loops to which a nest's schedule has given lanes.
//!
//! Where the schedule fixes the number of lanes, each statement's formula gets a vector form. Where
//! it defers that, the loop gets a [`prefix`], like an innermost loop that stands alone.

use super::lanes::Lowering;
use super::prefix;
use crate::analysis::expr::{Expr, Graph, Node, Operator};
use crate::analysis::machine::Machine;
use crate::analysis::sets::Var;
use crate::loops::Refusal;
use crate::loops::analysis::{Iteration, Spaces, Streams};
use crate::loops::kernel::vector::{VectorCode, VectorFormula};
use crate::loops::kernel::{
    Assign, Cell, Code, CodeLoop, Lanes, Operand, Place, Scalar, Shape, Term,
};
use cranelift_codegen::ir::Opcode;
use rustc_hash::FxHashMap;
use std::rc::Rc;

/// The vector forms that have been searched for. Many statements of a nest share a formula.
pub(crate) struct Formulas {
    pub target: Machine,
    known: FxHashMap<(Expr, Vec<bool>), Option<Rc<VectorFormula>>>,
}

impl Formulas {
    pub fn new(target: Machine) -> Self {
        Self {
            target,
            known: FxHashMap::default(),
        }
    }

    /// The vector form of `term`, when those of its operands differ between the lanes for which
    /// `varies` is set. None if it needs none, since it computes nothing from those.
    pub fn of(
        &mut self,
        g: &mut Graph,
        term: &Term,
        varies: Vec<bool>,
    ) -> Result<Option<Rc<VectorFormula>>, Refusal> {
        let mut varying = term.operands.iter().zip(&varies).filter(|own| *own.1);
        if !varying
            .all(|((operand, ty), _)| operand.as_read().is_some() && ty.bits() == term.ty.bits())
        {
            return Err(Refusal::NoShuffle);
        }
        let Some(formula) = term.formula().filter(|_| varies.contains(&true)) else {
            return Ok(None);
        };
        let (target, entry) = (self.target, self.known.entry((formula, varies)));
        let form = entry.or_insert_with_key(|key| lower(g, target, term, &key.1).map(Rc::new));
        let opcode = g.operator(formula).map_or(Opcode::Nop, Operator::opcode);
        form.clone()
            .map(Some)
            .ok_or(Refusal::NoLowering(opcode, term.ty))
    }
}

fn lower(g: &mut Graph, target: Machine, term: &Term, varies: &[bool]) -> Option<VectorFormula> {
    let leaves = (0..).zip(&term.operands).zip(varies);
    let leaves = leaves.map(|((number, &(_, ty)), varies)| match varies {
        true => g.leaf(Node::Operand(number), ty),
        false => g.fresh(ty),
    });
    let leaves: Vec<_> = leaves.collect();
    let formula = term.instantiate(g, &leaves);
    let scalars = leaves
        .iter()
        .map(|&leaf| g.is_invariant(leaf).then_some(leaf))
        .collect();

    let (iteration, streams, spaces) =
        (Iteration::empty(g), Streams(Vec::new()), Spaces::default());
    let shape = Shape {
        lanes: target.lanes(term.ty.bits()),
        period: target.lanes(term.ty.bits()),
        narrowest: term.ty.bits(),
        backward: false,
    };
    let code = VectorCode::new(target, &g.budget);
    let mut lowering = Lowering::new(g, code, (&iteration, &streams, &spaces), shape);
    let result = lowering.low(formula, shape.narrowest)?[0];
    Some(VectorFormula {
        vectors: lowering.code.needed_by([result]),
        code: lowering.code,
        result,
        scalars,
    })
}

pub(crate) fn choose_lanes(
    g: &mut Graph,
    spaces: &Spaces,
    formulas: &mut Formulas,
    body: &mut [Code],
) -> Result<(), Refusal> {
    let mut chooser = Chooser {
        g,
        spaces,
        formulas,
    };
    chooser.body(body, &Scope::default())
}

struct Chooser<'a> {
    g: &'a mut Graph,
    spaces: &'a Spaces,
    formulas: &'a mut Formulas,
}

/// What the loops around some code have set up.
#[derive(Clone, Default)]
struct Scope {
    /// The variable that differs between the lanes of a vector.
    across: Option<Var>,
    /// The scalars that have a value for each of those lanes.
    vectors: Vec<Scalar>,
    /// The cells that are in registers.
    kept: Vec<Cell>,
}

impl Scope {
    fn add_lanes(&mut self, var: Var, lanes: Lanes) {
        self.across = self.across.or(lanes.is_vector().then_some(var));
    }

    fn varies(&self, operand: &Operand) -> bool {
        match operand {
            Operand::Read(Place::Scalar(scalar)) => self.vectors.contains(scalar),
            _ => (operand.poly().zip(self.across)).is_some_and(|(poly, var)| poly.has(var)),
        }
    }
}

impl Chooser<'_> {
    fn body(&mut self, body: &mut [Code], scope: &Scope) -> Result<(), Refusal> {
        for code in body {
            match code {
                Code::Assign(Assign { value, .. }, formula) => {
                    let varies = value.operands.iter().map(|own| scope.varies(&own.0));
                    *formula = self.formulas.of(self.g, value, varies.collect())?;
                }
                Code::If(_, body) => self.body(body, scope)?,
                Code::Loop(lp) => self.enter(lp, scope.clone())?,
                Code::Block(block) => {
                    self.body(&mut block.rest, scope)?;
                    let mut scope = scope.clone();
                    (block.lanes.iter()).for_each(|&(var, lanes)| scope.add_lanes(var, lanes));
                    for (_, lp) in &mut block.kernels {
                        self.enter(lp, scope.clone())?;
                    }
                }
                Code::Innermost(_) => {}
            }
        }
        Ok(())
    }

    fn enter(&mut self, lp: &mut CodeLoop, mut scope: Scope) -> Result<(), Refusal> {
        scope.kept.extend(lp.kept.iter().map(|own| own.0.clone()));
        if lp.lanes == Lanes::Deferred {
            // Failure is harmless: the schedule is legal with one lane too, and its gain is not
            // this loop's alone.
            lp.prefix =
                prefix::of(self.g, (self.spaces, self.formulas.target), lp, &scope.kept).ok();
            lp.lanes = Lanes::One;
        }
        scope.add_lanes(lp.var, lp.lanes);
        let is_across = scope.across.is_some();
        scope.vectors.extend(lp.fresh.iter().filter(|_| is_across));
        self.body(&mut lp.body, &scope)
    }
}
