//! The polyhedral model of a nest: its statements, each with the integer points at which it runs.

use super::guard::{Case, trim};
use super::logic::{Definition, Logic, counter};
use super::privatization;
use super::tree::{self, Item, Kind, Nest};
use crate::analysis::sets::Poly;
use crate::loops::Refusal;
use crate::loops::kernel::{Assign, Place, Scalar};
use cranelift_codegen::ir::{Block, Type};

pub(super) const MAX_STATEMENTS: usize = 48;

#[derive(Clone)]
pub(super) struct Statement {
    pub assign: Assign,
    /// Affine constraints on its counters.
    pub domain: Case,
    /// The loops around it, outermost first.
    pub loops: Vec<usize>,
}

impl Statement {
    pub fn depth(&self) -> usize {
        self.loops.len()
    }

    /// How many loops it shares with `other`.
    pub fn common_depth(&self, other: &Self) -> usize {
        self.loops
            .iter()
            .zip(&other.loops)
            .take_while(|(a, b)| a == b)
            .count()
    }

    /// About how many instructions it takes.
    pub fn operations(&self) -> usize {
        self.assign.value.size + 1
    }

    pub fn scalars(&self) -> impl Iterator<Item = Scalar> {
        self.assign.places().filter_map(Place::as_scalar)
    }
}

#[derive(Clone)]
pub(super) struct ModelLoop {
    pub header: Option<Block>,
    /// The first value of its counter, and how many it takes.
    pub first: Poly,
    pub count: Poly,
}

pub(super) struct Model {
    /// In program order.
    pub statements: Vec<Statement>,
    pub loops: Vec<ModelLoop>,
    /// The type of each scalar, and its [depth](privatization::depths).
    pub scalars: Vec<(Type, usize)>,
}

impl Model {
    pub fn of(nest: &Nest, logic: &mut Logic) -> Result<Self, Refusal> {
        let scalars = nest
            .scalars
            .iter()
            .copied()
            .zip(privatization::depths(nest, logic));
        let mut model = Self {
            statements: Vec::new(),
            loops: Vec::new(),
            scalars: scalars.collect(),
        };
        model.add(&nest.body, logic, &[], &mut Vec::new())?;
        for statement in &mut model.statements {
            let domain = statement.domain.iter().cloned();
            let domain = trim(
                logic,
                &[],
                domain.flat_map(|poly| expand(logic, poly)).collect(),
            );
            let subscripts = statement.assign.cells().flat_map(|cell| &cell.subscripts);
            let polys = domain
                .iter()
                .chain(statement.assign.polys())
                .chain(subscripts);
            if polys
                .flat_map(Poly::vars)
                .any(|var| logic.moves(var) && logic.definition(var).is_some())
            {
                return Err(Refusal::Periodic);
            }
            statement.domain = domain;
        }
        model
            .statements
            .retain(|statement| !logic.is_empty(&statement.domain));
        Ok(model)
    }

    fn add(
        &mut self,
        body: &[Item],
        logic: &mut Logic,
        context: &[Poly],
        loops: &mut Vec<usize>,
    ) -> Result<(), Refusal> {
        for (item, mut domain) in body
            .iter()
            .flat_map(|item| item.guard.cases(context).map(move |case| (item, case)))
        {
            if self.statements.len().max(self.loops.len()) == MAX_STATEMENTS {
                return Err(Refusal::TooLarge("statements"));
            }
            let lp = match &item.kind {
                Kind::Loop(lp) => lp,
                Kind::Assign(assign) => {
                    self.statements.push(Statement {
                        assign: assign.clone(),
                        domain,
                        loops: loops.clone(),
                    });
                    continue;
                }
            };
            // A loop whose length is a plain size is not worth a fast copy that lets it be empty.
            if item.guard.is_always()
                && lp.count.degree() > 0
                && lp.count.vars().all(|var| logic.is_param(var))
            {
                logic.assume(&lp.count - 1)?;
            }
            // Counting from `i` to `n`, not from 0 to `n - i`, lines the loop up with others.
            let mut first = -lp.count.filter(|monomial, factor| {
                factor < 0 && monomial.vars().any(|var| logic.moves(var))
            });
            if !first.is_zero() && lp.count.constant() == -1 {
                first = first + 1;
            }
            let (iteration, is_hidden) = (counter(lp.depth), std::cell::Cell::new(false));
            let from_zero = Poly::from(iteration) - &first;
            let shift = |poly: &Poly| {
                is_hidden.set(is_hidden.get() || !first.is_zero() && logic.hides(poly, iteration));
                poly.replace(iteration, &from_zero)
            };
            logic.budget.spend(50 + 20 * tree::size(&lp.body))?;
            let inner: Vec<_> = lp.body.iter().map(|item| item.map(&shift)).collect();
            if is_hidden.get() {
                return Err(Refusal::Periodic);
            }
            domain.extend([&lp.count - &from_zero - 1, from_zero]);
            loops.push(self.loops.len());
            self.loops.push(ModelLoop {
                header: lp.header,
                first,
                count: lp.count.clone(),
            });
            self.add(&inner, logic, &domain, loops)?;
            loops.pop();
        }
        Ok(())
    }
}

/// Splits an upper bound that is a minimum, or a lower bound that is a maximum, into a bound for
/// each operand.
fn expand(logic: &Logic, constraint: Poly) -> Vec<Poly> {
    const MAX_PARTS: usize = 8;
    let (mut open, mut done) = (vec![constraint], Vec::new());
    while let Some(poly) = open.pop() {
        let extremum = poly.terms().iter().find_map(|&(monomial, factor)| {
            let var = monomial.as_var().filter(|&var| logic.moves(var))?;
            match (logic.definition(var)?, factor) {
                (Definition::Min(a, b), 1..) | (Definition::Max(a, b), ..0) => Some((var, [a, b])),
                _ => None,
            }
        });
        match extremum.filter(|_| open.len() + done.len() < MAX_PARTS) {
            Some((var, operands)) => {
                open.extend(operands.map(|operand| poly.replace(var, operand)))
            }
            None => done.push(poly),
        }
    }
    done
}
