//! Decides whether a nest gets a fast copy, and everything about it. Changes nothing.

use super::arrays::{self, Array};
use super::chunks::{Polled, Size};
use super::dependences::{self, Dependence};
use super::entry::{self, Builder, Demands};
use super::generate::generate;
use super::guard::Case;
use super::lift::lift;
use super::logic::Logic;
use super::model::{Model, Statement};
use super::region::Region;
use super::schedule::{Estimator, Freedom, Order, Schedule, is_legal, search};
use super::tree::Nest;
use super::{
    MAX_STEPS, Mode, Settings, canonicalize, elements, registers, split, subscripts, summary,
};

use crate::analysis::sets::{Poly, Var, exactly};
use crate::budget::Budget;
use crate::loops::Refusal;
use crate::loops::analysis::Spaces;
use crate::loops::cost::MIN_GAIN;
use crate::loops::kernel::{Code, Departure, Exit, Kernel, Scalar, Stage, Trace};
use crate::loops::vectorize::{Formulas, choose_lanes};
use std::collections::{BTreeMap, BTreeSet};

/// Cycles for the test before the nest, and for running out of line.
const ENTRY_COST: f64 = 150.0;
/// With fewer iterations of its innermost loop in all, a nest is left to the original.
const MIN_WORK: i64 = 128;
/// The shortest loop that gets register tiles. They pay only where few of them are partial.
const MIN_SIDE: i64 = 36;

/// The estimated cycles of a chunk, for each unit of the limit on work between polls. A single loop
/// gets no such estimate, and may wait for memory at every step.
const CYCLES_PER_WORK: f64 = 2.5;
/// No schedule is trusted to do more operations than this in a cycle.
const MAX_SPEED: f64 = 32.0;

/// All that is known of a nest before any order is chosen.
pub(super) struct Analysis {
    pub logic: Logic,
    pub nest: Nest,
    pub model: Model,
    pub dependences: Vec<Dependence>,
    spaces: Spaces,
    polled: Option<Polled>,
    arrays: Vec<Array>,
}

impl Analysis {
    pub fn of(region: &Region, mode: Mode, budget: &Budget) -> Result<Self, Refusal> {
        let mut logic = Logic::new(budget.clone());
        let (mut nest, spaces, polled) = lift(region, &mut logic)?;
        arrays::identify(&mut nest, &logic)?;
        elements::unify(&mut nest, &mut logic.graph())?;
        canonicalize::restore_loops(&mut nest, &mut logic);
        // The cost model would price such lanes as scalar code, and so see a gain where none is.
        if mode == Mode::Best && nest.has_lanes() {
            return Err(Refusal::NotRolled);
        }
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
            spaces,
            polled,
            arrays,
        })
    }

    fn facts(&self) -> (&Model, &Logic, &[Dependence]) {
        (&self.model, &self.logic, &self.dependences)
    }

    /// The code for `schedule`, if a check that is independent of the search accepts it.
    fn carry_out(
        &self,
        schedule: Schedule,
        cycles: f64,
    ) -> Result<(Schedule, Vec<Code>, f64), Refusal> {
        if !is_legal(self.facts(), &schedule) {
            return Err(Refusal::Illegal);
        }
        generate(&self.model, &self.logic, &schedule).map(|code| (schedule, code, cycles))
    }

    /// The schedule, its code, and the cycles that it is estimated to take.
    fn choose(
        &self,
        estimator: &mut Estimator,
        mode: Mode,
    ) -> Result<(Schedule, Vec<Code>, f64), Refusal> {
        let order = Order::new(&self.model, &self.logic, &self.dependences);
        let find = |estimator: &Estimator, freedom| {
            search(&order, estimator, freedom).ok_or(Refusal::Illegal)
        };
        let all: Vec<_> = (0..self.model.statements.len()).collect();
        match mode {
            Mode::Identity => self.carry_out(Schedule::original(&self.model, &all, 0), f64::MAX),
            Mode::Stress => self.carry_out(find(estimator, Freedom::Stress)?.schedule, f64::MAX),
            Mode::Best => {
                let before = find(estimator, Freedom::Baseline)?.cost.cycles;
                estimator.charge_for_code(before);
                let attempt = |freedom| {
                    let choice = find(estimator, freedom)?;
                    match before / (choice.cost.cycles + ENTRY_COST) {
                        gain @ ..MIN_GAIN => Err(Refusal::SmallGain(((gain - 1.0) * 100.0) as u32)),
                        _ => self.carry_out(choice.schedule, choice.cost.cycles),
                    }
                };
                attempt(Freedom::All).or_else(|refusal| match refusal {
                    Refusal::Illegal => attempt(Freedom::Rectangles),
                    _ => Err(refusal),
                })
            }
        }
    }

    /// How many values each counter of `statement` takes, given the statements' `domains`.
    fn lengths(&self, statement: usize, domains: &[Case]) -> Vec<Poly> {
        let depths = 0..self.model.statements[statement].depth();
        depths
            .filter_map(|depth| self.logic.length(&domains[statement], depth))
            .collect()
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

    /// Shows the statements in the original's order. That takes proofs, which the plan does not pay for.
    fn show_lifted(&self, trace: &mut Trace) {
        let all: Vec<_> = (0..self.model.statements.len()).collect();
        let logic = self.logic.with_budget(Budget::new(MAX_STEPS));
        let code = exactly(|| {
            generate(
                &self.model,
                &logic,
                &Schedule::original(&self.model, &all, 0),
            )
        });
        if let Some(Ok(code)) = code {
            self.show(trace, Stage::Lifted, &code);
        }
    }

    fn show(&self, trace: &mut Trace, stage: Stage, code: &[Code]) {
        trace.show(stage, &self.logic.graph(), &self.spaces, |text| {
            text.parameters(self.logic.params());
            text.code(code);
        });
    }

    /// The kernel, and the names of the transformations that lead to it.
    pub fn into_kernel(
        mut self,
        region: &Region,
        Settings {
            mode,
            target,
            poll_work,
        }: Settings,
        trace: &mut Trace,
    ) -> Result<(Kernel, Vec<&'static str>), Refusal> {
        if trace.is_on() {
            self.show_lifted(trace);
        }
        let statements = self.model.statements.iter();
        self.logic
            .budget
            .spend(100 * statements.clone().map(Statement::operations).sum::<usize>())?;
        let domains: Vec<_> = statements.map(|own| own.domain.clone()).collect();
        let confine = |polled: &Polled| polled.confine(&mut self.model, &mut self.logic);
        let range = self.polled.as_ref().map(confine).transpose()?;

        let mut formulas = Formulas::new(target);
        let mut estimator = Estimator::new(&self.model, &self.logic, &mut formulas);
        let (schedule, mut body, cycles) = self.choose(&mut estimator, mode)?;
        registers::keep_cells(&mut body, &self.logic);
        self.show(trace, Stage::Rescheduled, &body);

        let lengths =
            (estimator.busiest()).map_or_else(Vec::new, |own| self.lengths(own, &domains));
        let has_blocks = (schedule.nodes()).any(|node| matches!(node, Schedule::Blocks(_)));
        let least = match mode {
            Mode::Best if has_blocks => MIN_SIDE.pow(lengths.len().min(3) as u32),
            Mode::Best => MIN_WORK,
            Mode::Identity | Mode::Stress => 0,
        };
        let mut demands = Demands {
            work: (lengths, least),
            arrays: &self.arrays,
            probes: &self.nest.probes,
            used: self.parameters(),
            conditions: Vec::new(),
        };

        let globals = self.globals();
        let mut graph = self.logic.take_graph();
        let last_value = |own: Scalar| (own, graph.fresh(self.nest.scalars[own.0]));
        let globals: BTreeMap<_, _> = globals.into_iter().map(last_value).collect();
        let results = self
            .nest
            .results
            .iter()
            .map(|(value, scalar)| (*value, globals[scalar]));
        let departure = Departure {
            edge: region.main_exit(region.root)?,
            results: results.collect(),
        };
        let mut builder = Builder::new(&self.logic, &mut graph);
        let (mut chunks, exit) = match self.polled.as_ref().zip(range.as_ref()) {
            None => (None, Exit::Leave(departure)),
            Some((polled, range)) => {
                let speed = (estimator.operations() / cycles).clamp(1.0, MAX_SPEED);
                let [lanes, least] = schedule.outermost_lanes();
                let size = Size {
                    operations: (poll_work as f64 * CYCLES_PER_WORK * speed) as u64,
                    lanes,
                    least,
                };
                let (chunks, conditions, exit) =
                    polled.plan((region, departure), (range, size), &globals, &mut builder)?;
                demands.conditions = conditions;
                (Some(chunks), exit)
            }
        };
        let (tests, parameters) = entry::build(&demands, builder, &self.spaces)?;

        if let Some(chunks) = &mut chunks {
            chunks.test_early(&mut graph, &tests, region.control.func, &region.blocks);
        }

        choose_lanes(&mut graph, &self.spaces, &mut formulas, &mut body)?;
        graph.budget.check()?;
        if graph.is_full() {
            return Err(Refusal::TooLarge("expressions"));
        }
        let names = summary::transformations(&self.model, &schedule, &body);
        let kernel = Kernel {
            header: region.header(),
            target,
            graph,
            spaces: self.spaces,
            chunks,
            tests,
            parameters,
            scalars: self.nest.scalars,
            globals: globals.into_iter().collect(),
            body,
            exit,
        };
        Ok((kernel, names))
    }

    /// The scalars that last throughout the nest.
    fn globals(&self) -> BTreeSet<Scalar> {
        let used = self.model.statements.iter().flat_map(|own| own.scalars());
        let all = used.chain(self.nest.outputs());
        all.filter(|scalar| self.model.scalars[scalar.0].1 == 0)
            .collect()
    }
}
