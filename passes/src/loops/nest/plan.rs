//! Decides whether a nest gets a fast copy, and everything about it. Changes nothing.

use super::arrays::{self, Array};
use super::chunks::{Polled, Size};
use super::dependences::{self, Dependence};
use super::entry::{self, Builder, Demands, Tests};
use super::generate::generate;
use super::guard::Case;
use super::lift::lift;
use super::logic::Logic;
use super::model::{Model, Statement};
use super::region::Region;
use super::schedule::{Choice, Estimator, Freedom, Order, Schedule, is_legal, search};
use super::sizes::{Contest, ENTRY_COST, Sizes};
use super::tree::Nest;
use super::{
    MAX_STEPS, Mode, Settings, canonicalize, elements, packing, registers, sequence, split,
    subscripts, summary, thrift,
};

use crate::analysis::sets::{Poly, Var, exactly};
use crate::budget::Budget;
use crate::loops::Refusal;
use crate::loops::analysis::Spaces;
use crate::loops::cost::MIN_GAIN;
use crate::loops::kernel::{Code, Departure, Exit, Kernel, Scalar, Stage, Trace, has_loop};
use crate::loops::vectorize::{Formulas, choose_lanes};
use std::collections::{BTreeMap, BTreeSet};

/// The estimated cycles of a chunk, for each unit of the limit on work between polls. A single loop
/// gets no such estimate, and may wait for memory at every step.
const CYCLES_PER_WORK: f64 = 2.5;
/// No schedule is trusted to do more operations than this in a cycle.
const MAX_SPEED: f64 = 32.0;

/// An order, with its code.
struct Plan {
    schedule: Schedule,
    body: Vec<Code>,
    /// The operations that it is estimated to do in a cycle.
    speed: f64,
    sizes: Sizes,
}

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
        if region.is_sequence && !sequence::may_fuse(&model, &logic, &dependences) {
            return Err(Refusal::NotFused);
        }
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

    /// The plan for `schedule` at any size, if a check that is independent of the search accepts it.
    fn carry_out(&self, schedule: Schedule, speed: f64) -> Result<Plan, Refusal> {
        if !is_legal(self.facts(), &schedule) {
            return Err(Refusal::Illegal);
        }
        Ok(Plan {
            body: generate(&self.model, &self.logic, &schedule)?,
            schedule,
            speed,
            sizes: Sizes::default(),
        })
    }

    /// `domains` are those of the statements, before they were confined to a chunk.
    fn choose(
        &self,
        formulas: &mut Formulas,
        domains: &[Case],
        settings: Settings,
    ) -> Result<Plan, Refusal> {
        let order = Order::new(&self.model, &self.logic, &self.dependences);
        let mut estimator =
            Estimator::new(&self.model, &self.logic, formulas, settings.allows_scratch);
        let find = |estimator: &Estimator, freedom| {
            search(&order, estimator, freedom).ok_or(Refusal::Illegal)
        };
        let all: Vec<_> = (0..self.model.statements.len()).collect();
        let original = Schedule::original(&self.model, &all, 0);
        match settings.mode {
            Mode::Identity => return self.carry_out(original, 1.0),
            Mode::Stress => {
                return self.carry_out(find(&estimator, Freedom::Stress)?.schedule, 1.0);
            }
            Mode::Best => {}
        }
        let before = find(&estimator, Freedom::Baseline)?;
        estimator.charge_for_code(before.cost.cycles);
        let attempt = |freedom| {
            let Choice { cost, schedule } = find(&estimator, freedom)?;
            match before.cost.cycles / (cost.cycles + ENTRY_COST) {
                gain @ ..MIN_GAIN => Err(Refusal::SmallGain(((gain - 1.0) * 100.0) as u32)),
                _ => self.carry_out(schedule, estimator.operations() / cost.cycles),
            }
        };
        let mut plan = attempt(Freedom::All).or_else(|refusal| match refusal {
            Refusal::Illegal => attempt(Freedom::Rectangles),
            _ => Err(refusal),
        })?;

        let lengths = |statement: usize| {
            let length = |depth| {
                let length = self.logic.length(&domains[statement], depth)?;
                Some((length, plan.schedule.lanes(statement, depth)))
            };
            let depths = 0..self.model.statements[statement].depth();
            depths.filter_map(length).collect()
        };
        let lengths = estimator.busiest().map_or_else(Vec::new, lengths);
        let contest = Contest {
            order: &order,
            estimator: &mut estimator,
            schedule: &plan.schedule,
            rivals: [&original, &before.schedule],
            polls: self.polled.is_some(),
        };
        plan.sizes = contest.sizes(lengths).ok_or(Refusal::SmallGain(0))?;
        Ok(plan)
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
        settings: Settings,
        trace: &mut Trace,
    ) -> Result<(Kernel, Vec<summary::Transformation>), Refusal> {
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

        let mut formulas = Formulas::new(settings.target);
        let Plan {
            schedule,
            mut body,
            speed,
            sizes,
        } = self.choose(&mut formulas, &domains, settings)?;
        if region.is_sequence && !summary::fuses_nests(&self.model, &schedule) {
            return Err(Refusal::NotFused);
        }
        let is_stress = settings.mode == Mode::Stress;
        registers::keep_cells(&mut body, &self.logic);
        let scratch_bytes = match settings.allows_scratch {
            true => packing::pack(&mut body, &self.logic, &mut self.spaces, is_stress),
            false => 0,
        };
        self.show(trace, Stage::Rescheduled, &body);

        let mut demands = Demands {
            sizes,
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
                let speed = speed.clamp(1.0, MAX_SPEED);
                let [lanes, least] = schedule.outermost_lanes();
                let size = Size {
                    operations: (settings.poll_work as f64 * CYCLES_PER_WORK * speed) as u64,
                    lanes,
                    least,
                };
                let (chunks, conditions, exit) =
                    polled.plan((region, departure), (range, size), &globals, &mut builder)?;
                demands.conditions = conditions;
                (Some(chunks), exit)
            }
        };
        let Tests {
            tests,
            of_sizes,
            parameters,
        } = entry::build(&demands, builder, &self.spaces)?;

        if let Some(chunks) = &mut chunks {
            chunks.test_early(&mut graph, &tests, region.control.func, &region.blocks);
        }

        choose_lanes(&mut graph, &self.spaces, &mut formulas, &mut body)?;
        graph.budget.check()?;
        if graph.is_full() {
            return Err(Refusal::TooLarge("expressions"));
        }
        match is_stress {
            true => thrift::stress(&mut body),
            false => thrift::fit(&mut body, graph.budget.left()),
        }
        let scratch_bytes = scratch_bytes * u32::from(has_loop(&body, &|lp| lp.packing.is_some()));
        let names = summary::transformations(&self.model, &schedule, &body);
        let kernel = Kernel {
            header: region.header(),
            target: settings.target,
            graph,
            spaces: self.spaces,
            chunks,
            // The others take many registers, and rarely fail. A copy that nearly always runs needs
            // a frame of its own only for scratch memory.
            near_tests: of_sizes
                .max(usize::from(scratch_bytes > 0))
                .min(tests.len()),
            tests,
            parameters,
            scalars: self.nest.scalars,
            globals: globals.into_iter().collect(),
            is_hot: false,
            scratch_bytes,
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
