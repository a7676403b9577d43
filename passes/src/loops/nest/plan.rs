//! Decides whether a nest gets a fast copy, and everything about it. Changes nothing.

use super::arrays::{self, Array};
use super::code::Code;
use super::dependences::{self, Dependence};
use super::entry::{self, Demands, Entry};
use super::generate::generate;
use super::lift::{Surroundings, lift};
use super::logic::{Logic, counter};
use super::model::Model;
use super::region::Region;
use super::schedule::{Estimator, Freedom, Order, Schedule, is_legal, search};
use super::term::Scalar;
use super::tree::Nest;
use super::{Mode, Refusal, canonicalize, elements, registers, split, subscripts};
use crate::analysis::sets::{Poly, Var};
use crate::budget::Budget;
use crate::ir::flow::Edge;
use cranelift_codegen::ir::{Block, Type, Value};

/// The estimates are rough, so a narrow win is none.
const MIN_GAIN: f64 = 1.15;
/// Cycles for the test before the nest, and for running out of line.
const ENTRY_COST: f64 = 150.0;
/// With fewer iterations of its innermost loop in all, a nest is left to the original.
const MIN_WORK: i64 = 128;
/// Blocks pay only where few of them are ragged, which takes loops about this long.
const MIN_SIDE: i64 = 36;

/// All that is known of a nest before any order is chosen.
pub(super) struct Analysis {
    pub logic: Logic,
    pub nest: Nest,
    pub model: Model,
    pub dependences: Vec<Dependence>,
    surroundings: Surroundings,
    arrays: Vec<Array>,
}

impl Analysis {
    pub fn of(region: &Region, budget: &Budget) -> Result<Self, Refusal> {
        let mut logic = Logic::new(budget.clone());
        let (mut nest, surroundings) = lift(region, &mut logic)?;
        arrays::identify(&mut nest, &logic)?;
        elements::unify(&mut nest)?;
        canonicalize::restore_loops(&mut nest, &mut logic);
        let arrays = arrays::measure(&nest, &logic)?;
        subscripts::recover(&mut nest, &mut logic)?;
        canonicalize::restore_cells(&mut nest, &logic);
        let mut model = Model::of(&nest, &mut logic)?;
        split::at_pivots(&mut model, &logic);
        let dependences = dependences::find(&model, &logic)?;
        budget.check()?;
        Ok(Self {
            logic,
            nest,
            model,
            dependences,
            surroundings,
            arrays,
        })
    }

    fn facts(&self) -> (&Model, &Logic, &[Dependence]) {
        (&self.model, &self.logic, &self.dependences)
    }

    /// The code for `schedule`, if a check that is independent of the search accepts it.
    fn carry_out(&self, schedule: Schedule) -> Result<(Schedule, Vec<Code>), Refusal> {
        if !is_legal(self.facts(), &schedule) {
            return Err(Refusal::Illegal);
        }
        generate(&self.model, &self.logic, &schedule).map(|code| (schedule, code))
    }

    fn choose(
        &self,
        estimator: &mut Estimator,
        mode: Mode,
    ) -> Result<(Schedule, Vec<Code>), Refusal> {
        let order = Order::new(&self.model, &self.logic, &self.dependences);
        let find = |estimator: &Estimator, freedom| {
            search(&order, estimator, freedom).ok_or(Refusal::Illegal)
        };
        let all: Vec<_> = (0..self.model.statements.len()).collect();
        match mode {
            Mode::Identity => self.carry_out(Schedule::original(&self.model, &all, 0)),
            Mode::Stress => self.carry_out(find(estimator, Freedom::Stress)?.schedule),
            Mode::Best => {
                let before = find(estimator, Freedom::Baseline)?.cost.cycles;
                estimator.charge_for_code(before);
                let attempt = |freedom| {
                    let choice = find(estimator, freedom)?;
                    match before / (choice.cost.cycles + ENTRY_COST) {
                        gain @ ..MIN_GAIN => {
                            Err(Refusal::Unprofitable(((gain - 1.0) * 100.0) as u32))
                        }
                        _ => self.carry_out(choice.schedule),
                    }
                };
                attempt(Freedom::All).or_else(|refusal| match refusal {
                    Refusal::Illegal => attempt(Freedom::Rectangles),
                    _ => Err(refusal),
                })
            }
        }
    }

    /// How many values each counter of the busiest statement takes.
    fn lengths(&self, estimator: &Estimator) -> Vec<Poly> {
        let statements = 0..self.model.statements.len();
        let busiest =
            statements.max_by(|&a, &b| estimator.instances(a).total_cmp(&estimator.instances(b)));
        let Some(statement) = busiest.map(|at| &self.model.statements[at]) else {
            return Vec::new();
        };
        let length = |depth: usize| {
            let (logic, counter) = (&self.logic, &Poly::from(counter(depth)));
            Some(
                logic.highest(&statement.domain, counter)?
                    - &logic.lowest(&statement.domain, counter)?
                    + 1,
            )
        };
        (0..statement.depth()).filter_map(length).collect()
    }

    /// The parameters that the statements and their loops use.
    fn parameters(&self) -> Vec<Var> {
        let polys = self
            .model
            .statements
            .iter()
            .flat_map(|s| s.domain.iter().chain(s.assign.polys()));
        let vars = polys
            .chain(self.model.loops.iter().map(|lp| &lp.count))
            .flat_map(Poly::vars);
        vars.filter(|&var| !self.logic.moves(var)).collect()
    }
}

pub(super) struct Plan {
    pub header: Block,
    pub exit: Edge,
    pub surroundings: Surroundings,
    pub entry: Entry,
    pub schedule: Schedule,
    pub code: Vec<Code>,
    pub scalars: Vec<Type>,
    /// The scalars that last throughout the nest.
    pub globals: Vec<Scalar>,
    pub results: Vec<(Value, Scalar)>,
    pub model: Model,
}

impl Plan {
    pub fn of(
        region: &Region,
        mut analysis: Analysis,
        mode: Mode,
        registers: u32,
    ) -> Result<Self, Refusal> {
        let statements = analysis.model.statements.iter();
        let size: usize = statements.map(|own| own.assign.value.size + 1).sum();
        analysis.logic.budget.spend(100 * size)?;
        let mut estimator = Estimator::new(&analysis.model, &analysis.logic, registers);
        let (schedule, mut code) = analysis.choose(&mut estimator, mode)?;
        registers::keep_cells(&mut code, &analysis.logic);
        let lengths = analysis.lengths(&estimator);
        let least = match mode {
            Mode::Best
                if schedule
                    .nodes()
                    .any(|node| matches!(node, Schedule::Blocks(_))) =>
            {
                MIN_SIDE.pow(lengths.len().min(3) as u32)
            }
            Mode::Best => MIN_WORK,
            Mode::Identity | Mode::Stress => 0,
        };
        let demands = Demands {
            work: (lengths, least),
            arrays: &analysis.arrays,
            probes: &analysis.nest.probes,
            used: analysis.parameters(),
        };
        let entry = entry::build(&demands, &analysis.logic, &mut analysis.surroundings)?;
        analysis.logic.budget.check()?;
        let Analysis {
            nest,
            model,
            surroundings,
            ..
        } = analysis;
        let used = model
            .statements
            .iter()
            .flat_map(|statement| statement.scalars());
        let mut globals: Vec<_> = used
            .chain(nest.results.iter().map(|result| result.1))
            .collect();
        globals.retain(|scalar| model.scalars[scalar.0].1 == 0);
        globals.sort_unstable();
        globals.dedup();
        Ok(Self {
            header: region.header(),
            exit: region.main_exit(region.root)?,
            surroundings,
            entry,
            schedule,
            code,
            scalars: nest.scalars,
            globals,
            results: nest.results,
            model,
        })
    }
}
