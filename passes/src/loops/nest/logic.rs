//! The unknowns of one nest, what is assumed of them, and proofs from that.

use super::guard::Guard;
use crate::analysis::expr::{Expr, Graph};
use crate::analysis::sets::{Monomial, Poly, Solver, Var};
use crate::budget::Budget;
use crate::loops::Refusal;
use std::cell::{RefCell, RefMut};

/// The deepest nest that is analysed.
pub(super) const MAX_DEPTH: usize = 6;
/// The most loops that a schedule puts around a statement.
pub(super) const MAX_LEVELS: usize = 24;
/// A size, a stride or a bound is tested to be at most this, so that sums of them cannot wrap.
pub(super) const MAX_SIZE: i64 = 1 << 26;
/// The most unknowns that a walk through one definition may visit. Such walks recurse, and visit
/// shared parts again.
const MAX_WEIGHT: usize = 128;

/// The counter of the loop at `depth`, from 0. Sibling loops share it.
pub(super) fn counter(depth: usize) -> Var {
    Var(1 + depth as u8)
}

/// The same counter for a second instance of a statement.
pub(super) fn primed(depth: usize) -> Var {
    counter(MAX_DEPTH + depth)
}

/// The variable of a generated loop.
pub(super) fn level(index: usize) -> Var {
    counter(2 * MAX_DEPTH + index)
}

/// A temporary unknown, for use within one query.
pub(super) fn scratch(index: usize) -> Var {
    level(MAX_LEVELS + index)
}

/// The depth whose counter `var` is.
pub(super) fn depth_of(var: Var) -> Option<usize> {
    Some(usize::from(var.0) - 1).filter(|&depth| depth < MAX_DEPTH)
}

const FIRST_DEFINED: usize = 2 * MAX_DEPTH + MAX_LEVELS + 8;

#[derive(Clone, PartialEq)]
pub(super) enum Definition {
    /// A value from before the nest, read as unsigned, and its width.
    Param(Expr, u32),
    /// A quotient by a positive constant, rounded down.
    Floor(Poly, i64),
    Min(Poly, Poly),
    Max(Poly, Poly),
}

impl Definition {
    pub fn is_floor(&self) -> bool {
        matches!(self, Self::Floor(..))
    }
}

#[derive(Clone)]
struct Unknown {
    definition: Definition,
    /// The constraints that the definition implies without a split into cases.
    facts: Vec<Poly>,
    /// The counters and parameters that it is made of.
    roots: Vec<Var>,
    /// How many unknowns a walk through its definition visits.
    weight: usize,
    /// Whether it is tested against [`MAX_SIZE`].
    is_size: bool,
    is_bounded: bool,
    /// Whether it makes some loop longer, and whether it makes one shorter.
    lengthens: bool,
    shortens: bool,
}

pub(super) struct Logic {
    /// The nest's budget. Once it is spent nothing more is proved, and the nest is refused.
    pub budget: Budget,
    /// The graph of the formulas. Any step may add one, which changes nothing that is known.
    graph: RefCell<Graph>,
    /// Whether another thread may store to the nest's cells. Then a cell is not known to hold what
    /// was last read from it or written to it.
    pub may_race: bool,
    /// Whether the outermost loop may stop after any iteration, to poll.
    pub is_chunked: bool,
    /// Whether the nest had vectors, which were taken apart.
    pub has_lanes: bool,
    /// The counters that step through slices in chunks, and the negated lengths of those.
    pub chunks: Vec<(Var, i64)>,
    unknowns: Vec<Unknown>,
    /// Polynomials of parameters that are tested not to be negative before the fast copy runs.
    pub assumed: Vec<Poly>,
    /// Polynomials of parameters that the fast copy itself keeps from being negative.
    pub given: Vec<Poly>,
    /// Conditions on parameters that are tested too, though no proof uses them.
    pub tested: Vec<Guard>,
}

impl Logic {
    pub fn new(budget: Budget) -> Self {
        Self {
            graph: RefCell::new(Graph::new(budget.clone())),
            budget,
            may_race: false,
            is_chunked: false,
            has_lanes: false,
            chunks: Vec::new(),
            unknowns: Vec::new(),
            assumed: Vec::new(),
            given: Vec::new(),
            tested: Vec::new(),
        }
    }

    /// A copy of what is known so far, for proofs that `budget` pays for. It has no formulas.
    pub fn with_budget(&self, budget: Budget) -> Self {
        Self {
            may_race: self.may_race,
            unknowns: self.unknowns.clone(),
            assumed: self.assumed.clone(),
            ..Self::new(budget)
        }
    }

    /// Has `budget` pay for all further proofs and formulas.
    pub fn set_budget(&mut self, budget: &Budget) {
        (self.budget, self.graph.get_mut().budget) = (budget.clone(), budget.clone());
    }

    /// The unknowns that are values from before the nest.
    pub fn params(&self) -> impl Iterator<Item = (Var, Expr)> {
        self.unknowns
            .iter()
            .filter_map(|unknown| match unknown.definition {
                Definition::Param(e, _) => Some((unknown.roots[0], e)),
                _ => None,
            })
    }

    pub fn graph(&self) -> RefMut<'_, Graph> {
        self.graph.borrow_mut()
    }

    /// Takes the graph out, which ends the work on formulas.
    pub fn take_graph(&self) -> Graph {
        self.graph.replace(Graph::new(self.budget.clone()))
    }

    pub fn solver(&self) -> Solver<'_> {
        Solver(&self.budget)
    }

    /// The unknown with this definition. None if there are too many unknowns, or the definition is
    /// too intricate.
    pub fn define(&mut self, definition: Definition) -> Option<Poly> {
        self.budget.charge(50 + self.unknowns.len());
        let known = self
            .unknowns
            .iter()
            .position(|u| u.definition == definition);
        let var = Var(u8::try_from(FIRST_DEFINED + known.unwrap_or(self.unknowns.len())).ok()?);
        let this = Poly::from(var);
        if known.is_some() {
            return Some(this);
        }
        let facts = match &definition {
            Definition::Param(..) => vec![this.clone()],
            Definition::Floor(x, by) => vec![x.plus(&this, -by), (-x).plus(&this, *by) + (by - 1)],
            Definition::Min(a, b) => vec![a - &this, b - &this],
            Definition::Max(a, b) => vec![&this - a, &this - b],
        };
        let operands = facts.iter().flat_map(Poly::vars).filter(|&v| v != var);
        let weight = 1 + operands
            .clone()
            .map(|operand| self.unknown(operand).map_or(1, |own| own.weight))
            .sum::<usize>();
        (weight <= MAX_WEIGHT).then_some(())?;
        let mut roots: Vec<_> = operands.flat_map(|operand| self.roots(operand)).collect();
        roots.extend(matches!(definition, Definition::Param(..)).then_some(var));
        roots.sort_unstable();
        roots.dedup();
        self.unknowns.push(Unknown {
            definition,
            facts,
            roots,
            weight,
            is_size: false,
            is_bounded: false,
            lengthens: false,
            shortens: false,
        });
        Some(this)
    }

    /// `floor(x / by)`, in one form for all dividends that leave the same remainder.
    pub fn floor(&mut self, x: &Poly, by: i64) -> Option<Poly> {
        let whole = x.map_factors(|factor| factor.div_euclid(by));
        let rest = x.map_factors(|factor| factor.rem_euclid(by));
        Some(match (rest.as_constant(), by, rest.constant()) {
            (Some(_), ..) => whole,
            (None, 2, 1) => whole + &(&rest - 1) - &self.define(Definition::Floor(rest - 1, 2))?,
            _ => whole + &self.define(Definition::Floor(rest, by))?,
        })
    }

    fn unknown(&self, var: Var) -> Option<&Unknown> {
        self.unknowns
            .get(usize::from(var.0).checked_sub(FIRST_DEFINED)?)
    }

    fn update(&mut self, var: Var, change: impl Fn(&mut Unknown)) {
        for root in self.roots(var).collect::<Vec<_>>() {
            if let Some(index) = usize::from(root.0).checked_sub(FIRST_DEFINED) {
                change(&mut self.unknowns[index]);
            }
        }
    }

    pub fn roots(&self, var: Var) -> impl Iterator<Item = Var> {
        let unknown = self.unknown(var);
        let roots = unknown.into_iter().flat_map(|u| u.roots.iter().copied());
        roots.chain(unknown.is_none().then_some(var))
    }

    pub fn definition(&self, var: Var) -> Option<&Definition> {
        Some(&self.unknown(var)?.definition)
    }

    pub fn is_param(&self, var: Var) -> bool {
        matches!(self.definition(var), Some(Definition::Param(..)))
    }

    /// The parameters whose range some proof may rely on, and which must be tested for it.
    pub fn bounded(&self) -> impl Iterator<Item = Var> {
        let params = self.unknowns.iter().filter(|u| {
            (u.is_size || u.is_bounded) && matches!(u.definition, Definition::Param(..))
        });
        params.map(|unknown| unknown.roots[0])
    }

    /// Whether `var` is made of sizes alone, and so is no pointer.
    pub fn is_size(&self, var: Var) -> bool {
        self.roots(var)
            .all(|root| self.unknown(root).is_none_or(|u| u.is_size))
    }

    pub fn mark_bounded(&mut self, var: Var) {
        self.update(var, |unknown| unknown.is_bounded = true);
    }

    pub fn mark_size(&mut self, var: Var) {
        self.update(var, |unknown| unknown.is_size = true);
    }

    /// Marks the factors of each product in `poly` as sizes, so that a test can compute it.
    pub fn mark_products(&mut self, poly: &Poly) {
        for &(monomial, _) in poly.terms().iter().filter(|term| term.0.degree() > 1) {
            monomial.vars().for_each(|var| self.mark_size(var));
        }
    }

    /// Notes the count of a loop, so that examples can make every loop run.
    pub fn mark_count(&mut self, count: &Poly) {
        for &(monomial, factor) in count.terms() {
            for var in monomial.vars() {
                let is_plain = self.is_param(var);
                self.update(var, |unknown| {
                    unknown.is_size = true;
                    unknown.lengthens |= factor > 0 || !is_plain;
                    unknown.shortens |= factor < 0 && is_plain;
                });
            }
        }
    }

    /// Whether `var` changes within the nest.
    pub fn moves(&self, var: Var) -> bool {
        // Counters have the lowest numbers.
        self.unknown(var)
            .is_none_or(|u| u.roots.first().is_some_and(|r| self.unknown(*r).is_none()))
    }

    pub fn is_fixed(&self, poly: &Poly) -> bool {
        !poly.vars().any(|var| self.moves(var))
    }

    /// Whether no unknown that moves has a factor other than a constant.
    pub fn is_affine(&self, poly: &Poly) -> bool {
        let mut products = poly.terms().iter().filter(|term| term.0.degree() > 1);
        products.all(|term| !term.0.vars().any(|var| self.moves(var)))
    }

    /// Whether `poly` depends on `counter` through a definition, where substitution misses it.
    pub fn hides(&self, poly: &Poly, counter: Var) -> bool {
        let mut others = poly.vars().filter(|&var| var != counter);
        others.any(|var| self.roots(var).any(|root| root == counter))
    }

    pub fn depends_on(&self, poly: &Poly, counter: Var) -> bool {
        poly.has(counter) || self.hides(poly, counter)
    }

    /// A value of `poly` for heuristics, when loops are about `size` long.
    pub fn example(&self, poly: &Poly, size: f64, counters: &[f64]) -> f64 {
        self.example_given(poly, (size, &[]), counters)
    }

    /// As [`example`](Self::example), where some unknowns have given values.
    pub fn example_given(
        &self,
        poly: &Poly,
        (size, given): (f64, &[(Var, f64)]),
        counters: &[f64],
    ) -> f64 {
        self.budget.charge(1 + poly.terms().len());
        poly.estimate(|var| {
            let of = |poly| self.example_given(poly, (size, given), counters);
            if let Some(&(_, value)) = given.iter().find(|own| own.0 == var) {
                return value;
            }
            let Some(unknown) = self.unknown(var) else {
                let value = depth_of(var).and_then(|depth| counters.get(depth));
                return value.copied().unwrap_or(0.0);
            };
            match (&unknown.definition, unknown.lengthens, unknown.shortens) {
                (Definition::Floor(x, by), ..) => (of(x) / *by as f64).floor(),
                (Definition::Min(a, b), ..) => of(a).min(of(b)),
                (Definition::Max(a, b), ..) => of(a).max(of(b)),
                (_, true, false) => size,
                (_, true, true) => 7.0,
                (_, false, true) => 3.0,
                // A stride, a length or a pointer, far from every other.
                _ => f64::from(var.0) * 4099.0,
            }
        })
    }

    /// The value of `poly` for a small example size. That is odd, so that the remainders of
    /// unrolled loops run, unless the nest is taken to have whole chunks.
    pub fn sample(&self, poly: &Poly, counters: &[f64]) -> f64 {
        let size = if self.chunks.is_empty() { 19.0 } else { 48.0 };
        self.example(poly, size, counters)
    }

    /// Adds a test before the nest.
    pub fn assume(&mut self, poly: Poly) -> Result<(), Refusal> {
        if self.follows(&[], &poly) {
            return Ok(());
        }
        if self.is_empty([&poly]) {
            return Err(Refusal::NeverSafe);
        }
        self.assumed
            .retain(|old| old.distance_from(&poly).is_none());
        self.assumed.push(poly);
        Ok(())
    }

    /// Adds a test before the nest that no proof uses.
    pub fn test(&mut self, guard: Guard) {
        self.budget.charge(5 * self.tested.len());
        if !guard.is_always() && !self.tested.contains(&guard) {
            self.tested.push(guard);
        }
    }

    /// Asks `question` of `set`, together with what is known of its unknowns.
    pub fn ask<'a, T>(
        &'a self,
        set: impl IntoIterator<Item = &'a Poly>,
        question: impl FnOnce(&[&Poly], &[Var]) -> T,
    ) -> T {
        let mut set: Vec<&Poly> = set.into_iter().collect();
        let (mut seen, mut defined, mut products) = ([false; 256], Vec::new(), Vec::new());
        let mut next = 0;
        while let Some(&poly) = set.get(next) {
            next += 1;
            for &(monomial, _) in poly.terms() {
                if let Some(var) = monomial.as_var() {
                    let is_new = !std::mem::replace(&mut seen[usize::from(var.0)], true);
                    if let Some(unknown) = self.unknown(var).filter(|_| is_new) {
                        set.extend(&unknown.facts);
                        defined.push(var);
                    }
                } else if monomial != Monomial::ONE && monomial.vars().all(|v| self.is_param(v)) {
                    products.push(Poly::from(monomial));
                }
            }
        }
        let is_about = |&(monomial, _): &(Monomial, i64)| match monomial.as_var() {
            Some(var) => seen[usize::from(var.0)],
            None => monomial == Monomial::ONE || products.contains(&monomial.into()),
        };
        set.extend(
            (self.assumed.iter().chain(&self.given))
                .filter(|poly| poly.terms().iter().all(is_about)),
        );
        set.extend(&products);
        self.budget.charge(30 + 6 * set.len() + self.assumed.len());
        question(&set, &defined)
    }

    /// Whether no values of the unknowns satisfy all of `set`.
    pub fn is_empty<'a>(&'a self, set: impl IntoIterator<Item = &'a Poly>) -> bool {
        self.ask(set, |set, defined| {
            // An extremum is one of its operands.
            let choices = defined
                .iter()
                .filter_map(|&var| match self.definition(var)? {
                    Definition::Min(a, b) => Some([a, b].map(|x| Poly::from(var) - x)),
                    Definition::Max(a, b) => Some([a, b].map(|x| x - &Poly::from(var))),
                    _ => None,
                });
            let choices: Vec<_> = choices.take(4).collect();
            if choices.is_empty() {
                return self.solver().is_empty(set);
            }
            (0..1usize << choices.len()).all(|picks| {
                let picked = choices
                    .iter()
                    .enumerate()
                    .map(|(at, pair)| &pair[picks >> at & 1]);
                let set: Vec<_> = set.iter().copied().chain(picked).collect();
                self.solver().is_empty(&set)
            })
        })
    }

    /// Whether `poly >= 0` follows from its signs or from one known constraint, without the solver.
    pub fn follows(&self, case: &[Poly], poly: &Poly) -> bool {
        let is_natural = |&(monomial, factor): &(Monomial, i64)| {
            factor >= 0 && monomial.vars().all(|var| self.is_param(var))
        };
        self.budget.charge(3 + case.len() + self.assumed.len());
        let mut known = case.iter().chain(&self.assumed).chain(&self.given);
        poly.terms().iter().all(is_natural)
            || known.any(|known| poly.distance_from(known).is_some_and(|room| room >= 0))
    }

    /// Whether `poly >= 0` wherever `case` holds.
    pub fn implies(&self, case: &[Poly], poly: &Poly) -> bool {
        self.follows(case, poly) || self.is_empty(case.iter().chain([&poly.complement()]))
    }

    /// Whether `poly`, which need not be affine, is zero wherever `case` holds.
    pub fn vanishes(&self, case: &[Poly], poly: &Poly) -> bool {
        if let Some(constant) = poly.as_constant() {
            return constant == 0;
        }
        if poly.degree() == 1 {
            return self.implies(case, poly) && self.implies(case, &-poly);
        }
        // A product vanishes if an equality of the case, solved for an unknown, cancels it.
        let is_solved_by = |equality: &Poly| {
            let units = equality.terms().iter().filter(|term| term.1.abs() == 1);
            let mut units = units.filter_map(|&(monomial, sign)| Some((monomial.as_var()?, sign)));
            units.any(|(var, sign)| {
                poly.replace(var, &Poly::from(var).plus(equality, -sign))
                    .is_zero()
            })
        };
        self.budget.charge(30 * case.len());
        let mut equalities = case.iter().filter(|constraint| constraint.degree() == 1);
        equalities.any(|equality| is_solved_by(equality) && self.implies(case, &-equality))
    }
}
