//! Finds the loop bounds and the conditions that carry out a schedule.
//!
//! Each statement brings its constraints down the schedule. A loop takes for its bounds what holds
//! for all the statements in it, and each statement is guarded by whatever is left. So bounds need
//! only be wide enough.

use super::guard::{Case, trim};
use super::logic::{Logic, MAX_LEVELS, counter, depth_of, level};
use super::model::Model;
use super::schedule::{Axis, Blocks, Schedule, first};
use crate::analysis::sets::{Poly, Var};
use crate::loops::Refusal;
use crate::loops::kernel::{Assign, Code, CodeBlock, CodeLoop, Lanes, Range, Scalar};

pub(super) fn generate(
    model: &Model,
    logic: &Logic,
    schedule: &Schedule,
) -> Result<Vec<Code>, Refusal> {
    let statements = model
        .statements
        .iter()
        .enumerate()
        .map(|(id, statement)| Instances {
            id,
            assign: statement.assign.clone(),
            constraints: statement.domain.clone(),
        });
    let scope = Scope {
        model,
        logic,
        context: Case::new(),
        counters: Vec::new(),
        levels: 0,
    };
    scope.generate(schedule, statements.collect())
}

/// The instances of one statement that the enclosing loops select.
#[derive(Clone)]
struct Instances {
    id: usize,
    assign: Assign,
    /// The constraints that the enclosing loops and conditions are not yet known to enforce.
    constraints: Case,
}

impl Instances {
    fn map(&self, map: &impl Fn(&Poly) -> Poly) -> Self {
        Self {
            id: self.id,
            assign: self.assign.map(map),
            constraints: self.constraints.iter().map(map).collect(),
        }
    }
}

fn is_settled(poly: &Poly) -> bool {
    poly.vars().all(|var| depth_of(var).is_none())
}

#[derive(Clone)]
struct Scope<'a> {
    model: &'a Model,
    logic: &'a Logic,
    context: Case,
    /// The variable that stands for the counter at each depth that has a loop.
    counters: Vec<(usize, Var)>,
    levels: usize,
}

impl Scope<'_> {
    fn new_var(&mut self) -> Result<Var, Refusal> {
        self.levels += 1;
        (self.levels <= MAX_LEVELS)
            .then(|| level(self.levels - 1))
            .ok_or(Refusal::TooLarge("depth"))
    }

    fn position(&self, axis: &Axis, statement: usize) -> Poly {
        let rename = |var| {
            Some(
                self.counters
                    .iter()
                    .find(|own| counter(own.0) == var)?
                    .1
                    .into(),
            )
        };
        axis.of(statement).substitute(rename)
    }

    /// Generates the code for `group`, under one test of the constraints that all of it needs and
    /// no inner loop can change.
    fn generate(
        mut self,
        schedule: &Schedule,
        mut group: Vec<Instances>,
    ) -> Result<Vec<Code>, Refusal> {
        let Some((first, others)) = group.split_first() else {
            return Ok(Vec::new());
        };
        let size = |own: &Instances| own.assign.value.size + own.constraints.len();
        (self.logic.budget).spend(100 + 15 * group.iter().map(size).sum::<usize>())?;
        let is_shared = |poly: &&Poly| {
            is_settled(poly) && others.iter().all(|other| other.constraints.contains(poly))
        };
        let shared: Case = first
            .constraints
            .iter()
            .filter(is_shared)
            .cloned()
            .collect();
        for instances in &mut group {
            instances.constraints.retain(|poly| !shared.contains(poly));
        }
        let conditions = trim(self.logic, &self.context, shared);
        self.context.extend_from_slice(&conditions);
        let body = match schedule {
            Schedule::Statement(_) => vec![Code::Assign(group.swap_remove(0).assign, None)],
            Schedule::Sequence(parts) => {
                let mut body = Vec::new();
                for part in parts {
                    let own = group.extract_if(.., |instances| {
                        part.statements().any(|id| id == instances.id)
                    });
                    body.extend(self.clone().generate(part, own.collect())?);
                }
                body
            }
            Schedule::Loop { depth, lanes, body } => {
                vec![self.counter_loop(*depth, *lanes, body, group)?]
            }
            Schedule::Tile { axis, size, body } => {
                let mut lp = self.tile(axis, *size, &mut group)?;
                lp.body = self.generate(body, group)?;
                vec![Code::Loop(Box::new(lp))]
            }
            Schedule::Blocks(blocks) => vec![self.blocks(blocks, group)?],
        };
        Ok(if conditions.is_empty() {
            body
        } else {
            vec![Code::If(conditions, body)]
        })
    }

    /// The scalars of `group` that become private to an iteration here: with the loops at `depths`,
    /// and not before, each of their subscripts has a loop.
    fn fresh_scalars(&self, group: &[Instances], depths: u8) -> Vec<Scalar> {
        let before = self.counters.iter().map(|own| 1 << own.0).sum::<u8>();
        let written = group
            .iter()
            .filter_map(|instances| instances.assign.place.as_scalar());
        let is_fresh = |scalar: &Scalar| {
            let needed = first(self.model.scalars[scalar.0].1);
            needed & !before != 0 && needed & !(before | depths) == 0
        };
        let mut fresh: Vec<_> = written.filter(is_fresh).collect();
        fresh.sort_unstable();
        fresh.dedup();
        fresh
    }

    fn counter_loop(
        mut self,
        depth: usize,
        lanes: Lanes,
        body: &Schedule,
        group: Vec<Instances>,
    ) -> Result<Code, Refusal> {
        let (var, fresh) = (self.new_var()?, self.fresh_scalars(&group, 1 << depth));
        self.counters.push((depth, var));
        let rename = |poly: &Poly| poly.replace(counter(depth), &var.into());
        let mut group: Vec<_> = group
            .iter()
            .map(|instances| instances.map(&rename))
            .collect();
        let sets: Vec<_> = group
            .iter()
            .map(|instances| instances.constraints.clone())
            .collect();
        let range = self.range(var, &sets)?;
        for instances in &mut group {
            let is_met = |poly: &Poly| {
                is_settled(poly) && poly.has(var) && self.logic.implies(&self.context, poly)
            };
            instances.constraints.retain(|poly| !is_met(poly));
            // All lanes must take the same branches.
            if lanes.iterations() > 1 && instances.constraints.iter().any(|poly| poly.has(var)) {
                return Err(Refusal::Illegal);
            }
        }
        let body = self.generate(body, group)?;
        Ok(Code::Loop(Box::new(CodeLoop {
            lanes,
            fresh,
            ..CodeLoop::new(var, range, body)
        })))
    }

    /// A loop over the starts of tiles, with no body yet. Confines `group` to the tile.
    fn tile(
        &mut self,
        axis: &Axis,
        size: i64,
        group: &mut [Instances],
    ) -> Result<CodeLoop, Refusal> {
        let var = self.new_var()?;
        let offset = |instances: &Instances| self.position(axis, instances.id) - &var.into();
        let offsets: Vec<_> = group.iter().map(offset).collect();
        let at_start = |(instances, offset): (&Instances, &Poly)| {
            [&instances.constraints[..], &[offset.clone(), -offset]].concat()
        };
        let range = self.range(
            var,
            &group.iter().zip(&offsets).map(at_start).collect::<Vec<_>>(),
        )?;
        for (instances, offset) in group.iter_mut().zip(offsets) {
            instances
                .constraints
                .extend([-&offset + (size - 1), offset]);
        }
        Ok(CodeLoop {
            step: size,
            ..CodeLoop::new(var, range, Vec::new())
        })
    }

    /// A range that holds every value of `var` in any of `sets`. It joins the context.
    fn range(&mut self, var: Var, sets: &[Case]) -> Result<Range, Refusal> {
        let logic = self.logic;
        let mut candidates: Vec<Poly> = Vec::new();
        for set in sets {
            let is_linked = set.iter().any(|poly| poly.has(var) && !is_settled(poly));
            let is_kept = |monomial: crate::analysis::sets::Monomial| is_settled(&monomial.into());
            let shadow = is_linked.then(|| {
                logic
                    .solver()
                    .project(&set.iter().collect::<Vec<_>>(), is_kept)
            });
            for poly in shadow.as_ref().unwrap_or(set) {
                let is_bound = poly.factor(var).abs() == 1 && is_settled(poly);
                // Elimination multiplies coefficients, and the original never computes its results.
                let is_safe = || set.contains(poly) || logic.fits_a_word(poly);
                if is_bound && !candidates.contains(poly) && is_safe() {
                    candidates.push(poly.clone());
                }
            }
        }
        let sets: Vec<Case> = sets
            .iter()
            .map(|set| [&self.context[..], set].concat())
            .collect();
        // A bound of one statement may serve all, with a little more room.
        let widen = |poly: Poly| {
            let lack = |set: &Case| {
                if logic.implies(set, &poly) {
                    Some(0)
                } else {
                    Some(-logic.least(set, &poly)?)
                }
            };
            let lack = sets
                .iter()
                .try_fold(0, |most, set| Some(lack(set)?.max(most)))?;
            (lack < 1 << 20).then(|| poly + lack)
        };
        let bounds = trim(
            logic,
            &self.context,
            candidates.into_iter().filter_map(widen).collect(),
        );
        let range = Range::of(var, &bounds);
        if range.lower.is_empty() || range.upper.is_empty() {
            return Err(Refusal::Illegal);
        }
        self.context.extend(bounds);
        Ok(range)
    }

    fn blocks(mut self, blocks: &Blocks, mut group: Vec<Instances>) -> Result<Code, Refusal> {
        let (mut loops, mut lanes, whole) = (Vec::new(), Vec::new(), group.clone());
        for (axis, own) in &blocks.outer {
            let lp = self.tile(axis, own.iterations(), &mut group)?;
            lanes.push((lp.var, *own));
            loops.push(lp);
        }
        let (var, piece) = (self.new_var()?, [self.new_var()?, self.new_var()?]);
        let mut kernels = Vec::new();
        for kernel in &blocks.kernels {
            let own: Vec<_> = whole
                .iter()
                .filter(|instances| kernel.contains(&instances.id))
                .cloned()
                .collect();
            let (conditions, mut lp) = self.kernel(blocks, &lanes, var, own)?;
            let others = group
                .iter()
                .filter(|instances| !kernel.contains(&instances.id));
            lp.range = self.clear_of(others.collect(), &blocks.inner, &conditions, &lp)?;
            kernels.push((conditions, lp));
        }
        for instances in &mut group {
            let position = self.position(&blocks.inner, instances.id);
            instances.constraints.extend([
                &position - &piece[0].into(),
                Poly::from(piece[1]) - &position,
            ]);
        }
        let rest = self.generate(&blocks.rest, group)?;
        let block = Code::Block(Box::new(CodeBlock {
            lanes,
            piece,
            rest,
            kernels,
        }));
        Ok(loops.into_iter().rev().fold(block, |inner, lp| {
            Code::Loop(Box::new(CodeLoop {
                body: vec![inner],
                ..lp
            }))
        }))
    }

    /// The loop along `var` over the iterations in which every lane is an instance of `own`.
    fn kernel(
        &self,
        blocks: &Blocks,
        lanes: &[(Var, Lanes)],
        var: Var,
        mut own: Vec<Instances>,
    ) -> Result<(Case, CodeLoop), Refusal> {
        let axes = blocks.outer.iter().map(|own| &own.0).chain([&blocks.inner]);
        let vars = lanes.iter().map(|own| own.0).chain([var]);
        let mut equations: Vec<_> = axes
            .zip(vars)
            .map(|(axis, var)| (axis.depth, self.position(axis, own[0].id) - &var.into()))
            .collect();
        let fresh =
            self.fresh_scalars(&own, equations.iter().map(|equation| 1 << equation.0).sum());
        while let Some((depth, equation)) = equations.pop() {
            if equation.factor(counter(depth)) != 1 {
                return Err(Refusal::Illegal);
            }
            let solution = Poly::from(counter(depth)) - &equation;
            let solve = |poly: &Poly| poly.replace(counter(depth), &solution);
            own = own.iter().map(|instances| instances.map(&solve)).collect();
            equations
                .iter_mut()
                .for_each(|other| other.1 = solve(&other.1));
        }
        let in_all_lanes = |poly: &Poly| {
            lanes.iter().fold(poly.clone(), |worst, &(var, lanes)| {
                worst.plus(&poly.factor(var).min(0).into(), lanes.iterations() - 1)
            })
        };
        let constraints = trim(
            self.logic,
            &self.context,
            own[0].constraints.iter().map(in_all_lanes).collect(),
        );
        let (bounds, conditions): (Case, Case) =
            constraints.into_iter().partition(|poly| poly.has(var));
        let range = Range::of(var, &bounds);
        let is_exact = range.lower.len() + range.upper.len() == bounds.len()
            && !range.lower.is_empty()
            && !range.upper.is_empty()
            && own.iter().all(|other| {
                other.constraints == own[0].constraints && other.constraints.iter().all(is_settled)
            });
        let body = own
            .into_iter()
            .map(|instances| Code::Assign(instances.assign, None))
            .collect();
        let lp = CodeLoop {
            fresh,
            ..CodeLoop::new(var, range, body)
        };
        is_exact.then_some((conditions, lp)).ok_or(Refusal::Illegal)
    }

    /// The range of a kernel's loop, cut short so that none of `others` has an instance in it.
    fn clear_of(
        &self,
        others: Vec<&Instances>,
        inner: &Axis,
        conditions: &[Poly],
        lp: &CodeLoop,
    ) -> Result<Range, Refusal> {
        let cut = |(early, late): (i64, i64)| Range {
            lower: lp.range.lower.iter().map(|bound| bound + early).collect(),
            upper: lp.range.upper.iter().map(|bound| bound - late).collect(),
        };
        let is_clear = |range: &Range| {
            others.iter().all(|other| {
                let position = self.position(inner, other.id);
                let inside: Case = range
                    .constraints(lp.var)
                    .map(|poly| poly.replace(lp.var, &position))
                    .collect();
                self.logic.is_empty(
                    self.context
                        .iter()
                        .chain(conditions)
                        .chain(&inside)
                        .chain(&other.constraints),
                )
            })
        };
        [(0, 0), (1, 0), (0, 1), (1, 1)]
            .into_iter()
            .map(cut)
            .find(is_clear)
            .ok_or(Refusal::Illegal)
    }
}
