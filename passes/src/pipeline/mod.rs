//! Runs the pass table. Dumps, timing, validation and bisection live here, not in the passes.

mod bottom_up;
mod error;
mod hoisting;
mod options;
pub mod panics;
mod report;
mod table;
#[cfg(test)]
mod tests;
mod trap_places;
mod twin;

pub use bottom_up::{BottomUp, Unit};
pub use error::Error;
pub use options::Options;
pub use report::Report;
pub use table::{PassInfo, all_passes, passes};
pub use twin::twin;

use crate::budget::Budget;
use crate::frontend::summary;
use crate::host::{Host, Summary};
use crate::ir::flow::Flow;
use crate::pass::{Interest, Interests, Origins, Outcome, Pass, PassContext, PassRun};
use crate::release::forbids_code_motion;
use crate::sandbox;
use crate::scalar::cheap_polls;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{Context, verify_function};
use panics::contain;
use std::cell::OnceCell;
use std::rc::Rc;
use std::time::Instant;
use table::{Row, Selection, Stage};

/// The enabled passes, ready to run on one function after another.
#[derive(Debug)]
pub struct Pipeline {
    options: Options,
    steps: u64,
    /// Whether it sums each function up for its callers, and the latest summary.
    summarizes: bool,
    summary: Option<Summary>,
}

/// What the passes of one stage run for.
#[derive(Clone, Copy)]
struct Setting<'a> {
    isa: &'a dyn TargetIsa,
    host: &'a dyn Host,
    interests: Interests,
    /// Whether the sandbox checker reads each pass's output. If not, the caller checks the last.
    checks_each: bool,
}

/// What one pass hands to the next, besides the function.
struct State {
    origins: Origins,
    budget: Budget,
    flow: OnceCell<Rc<Flow>>,
}

impl Pipeline {
    /// A pipeline that has taken no step yet.
    pub fn new(options: Options) -> Self {
        Self {
            options,
            steps: 0,
            summarizes: false,
            summary: None,
        }
    }

    /// Its settings.
    pub fn options(&self) -> &Options {
        &self.options
    }

    /// Runs the early passes on `func`, which is left as it was if there is an error.
    pub fn run(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        host: &dyn Host,
    ) -> Result<Report, Error> {
        self.run_for(Interests::ALL, func, isa, host)
    }

    /// As [`run`](Self::run), for a function that is known to meet only `interests`.
    pub fn run_for(
        &mut self,
        interests: Interests,
        func: &mut Function,
        isa: &dyn TargetIsa,
        host: &dyn Host,
    ) -> Result<Report, Error> {
        let first_step = self.steps;
        let mut attempt = |checks_each| {
            self.steps = first_step;
            let setting = Setting {
                isa,
                host,
                interests,
                checks_each,
            };
            let early = self.options.passes.with_required().at(Stage::Early);
            let budget = self.budget(func, setting);
            self.run_passes(early, func, setting, Origins::of(func), budget)
        };
        // One check of all changes costs less than one of each. If it objects, the checker may yet
        // follow them step by step, and otherwise finds the pass to blame.
        let (mut output, mut report) = attempt(false)?;
        let is_safe = |output| contain(|| sandbox::check(func, output, host)) == Ok(Ok(()));
        if !output.iter().all(is_safe) {
            (output, report) = attempt(true)?;
        }
        if let Some(output) = output {
            *func = output;
        }
        Ok(report)
    }

    /// Whether a late pass could gain on the function that `report` is on.
    pub fn wants_to_finish(&self, report: &Report) -> bool {
        let mut late = self.options.passes.at(Stage::Late);
        late.any(|row| report.interests.contains(row.pass.interest))
    }

    /// Runs Cranelift's optimizer as `isa` sets it, and then the late passes, whose runs it adds to
    /// `report`. If one of those fails, `func` is left as the optimizer made it.
    pub fn finish(
        &mut self,
        func: &mut Function,
        isa: &dyn TargetIsa,
        host: &dyn Host,
        report: &mut Report,
    ) -> Result<(), Error> {
        // A function with no loop polls at its entry alone.
        let lacks_motion =
            forbids_code_motion(isa) && hoisting::fuel_polls(func, host).nth(1).is_some();
        let origins = report.origins.clone();
        let runs = self.run_late(func, (isa, host), report, origins, lacks_motion)?;
        report.add_late(runs);
        Ok(())
    }

    /// As [`finish`](Self::finish), for a fast copy that was moved out of the function that `report`
    /// is on. That function is finished last, and its late passes answer for their work here too.
    pub fn finish_part(
        &mut self,
        part: &mut Function,
        isa: &dyn TargetIsa,
        host: &dyn Host,
        report: &mut Report,
    ) -> Result<(), Error> {
        let (steps, origins) = (self.steps, Origins::of(part));
        let runs = self.run_late(part, (isa, host), report, origins, forbids_code_motion(isa));
        self.steps = steps;
        report.parts.extend(runs?);
        Ok(())
    }

    fn run_late(
        &mut self,
        func: &mut Function,
        (isa, host): (&dyn TargetIsa, &dyn Host),
        report: &mut Report,
        origins: Origins,
        lacks_motion: bool,
    ) -> Result<Vec<PassRun>, Error> {
        let hoists = lacks_motion && report.has_run(cheap_polls::PASS.name);
        match hoists.then(|| hoisting::optimize(func, isa)).flatten() {
            Some(hoisted) => *func = hoisted,
            None => optimize(func, isa)?,
        }
        let setting = Setting {
            isa,
            host,
            interests: report.interests,
            checks_each: true,
        };
        let late = self.options.passes.with_required().at(Stage::Late);
        let budget = (report.steps_left.map(Budget::new)).or_else(|| self.budget(func, setting));
        let (output, late) = self.run_passes(late, func, setting, origins, budget)?;
        if let Some(output) = output {
            *func = output;
        }
        report.steps_left = late.steps_left;
        Ok(late.runs)
    }

    /// None if no pass is chosen. A required pass cannot decline, so it needs no budget.
    fn budget(&self, func: &Function, setting: Setting) -> Option<Budget> {
        let any = self.options.passes.iter().next();
        let may_copy = [
            Interest::Loops,
            Interest::Arithmetic,
            Interest::CheckedAccesses,
        ];
        any.map(|_| {
            match may_copy
                .into_iter()
                .any(|own| setting.interests.contains(own))
            {
                true => Budget::of(func, setting.host),
                false => Budget::for_size(func),
            }
        })
    }

    /// What `rows` make of `func`, if they change it.
    fn run_passes<'a>(
        &mut self,
        rows: impl IntoIterator<Item = &'a Row>,
        func: &Function,
        setting: Setting,
        origins: Origins,
        allowance: Option<Budget>,
    ) -> Result<(Option<Function>, Report), Error> {
        let mut state = State {
            origins,
            budget: allowance.clone().unwrap_or_else(|| Budget::new(0)),
            flow: OnceCell::new(),
        };
        let mut runs = Vec::new();
        let mut latest = None;
        for row in rows {
            let input = latest.as_ref().unwrap_or(func);
            // A caller wants a body with few slots, and with no fast copies.
            if row.pass.interest != Interest::FrontendCode {
                self.summarize(input, func, setting.host);
            }
            let (run, output) = (self.step(row, input, setting, &mut state))
                .map_err(|cause| blame(&row.pass, cause, func, setting.isa))?;
            // A pass that was not chosen shows only if it had something to do.
            if self.is_chosen(row) || output.is_some() || !run.remarks.is_empty() {
                runs.push(run);
            }
            if output.is_some() {
                (latest, state.flow) = (output, OnceCell::new());
            }
        }
        self.summarize(latest.as_ref().unwrap_or(func), func, setting.host);
        // A fast copy is hot code, whatever its function looked like.
        let has_copy = runs.iter().any(|run| !run.fast_copies.is_empty());
        let report = Report {
            runs,
            parts: Vec::new(),
            origins: state.origins,
            interests: if has_copy {
                Interests::ALL
            } else {
                setting.interests
            },
            steps_left: allowance.as_ref().map(Budget::left),
        };
        Ok((latest, report))
    }

    /// Invalid input gets no summary, and its error from a pass or from the back end.
    fn summarize(&mut self, func: &Function, original: &Function, host: &dyn Host) {
        if self.summarizes && self.summary.is_none() {
            self.summary = contain(|| summary::of(func, original, host)).ok();
        }
    }

    fn is_chosen(&self, row: &Row) -> bool {
        row.selection != Selection::Required || self.options.passes.contains(&row.pass)
    }

    fn step(
        &mut self,
        row: &Row,
        input: &Function,
        setting: Setting,
        state: &mut State,
    ) -> Result<(PassRun, Option<Function>), String> {
        let (pass, budget) = (&row.pass, &state.budget);
        self.steps += u64::from(self.is_chosen(row));
        let mut run = PassRun {
            pass: pass.name,
            step: self.steps,
            outcome: Outcome::Skipped,
            time: Default::default(),
            work: 0,
            remarks: Vec::new(),
            stats: Default::default(),
            fast_copies: Vec::new(),
            old_slots: None,
            parallel_loops: Vec::new(),
            text: None,
            kernels: Vec::new(),
        };
        let is_past_limit = self.steps > self.options.get_bisect_limit().unwrap_or(u64::MAX);
        if is_past_limit && row.selection != Selection::Required {
            return Ok((run, None));
        }

        let (start, charged) = (Instant::now(), budget.charged());
        let cx = &mut PassContext {
            isa: setting.isa,
            host: setting.host,
            limits: self.options.limits,
            budget,
            replaced: Vec::new(),
            prints: self.options.print_after.contains(pass),
            run: &mut run,
            origins: &mut state.origins,
            input_flow: &state.flow,
        };
        // Unwinding is safe here: the input is only read, and the record is dropped.
        let output = contain(|| self.run_checked(row, input, setting, cx))
            .map_err(|message| format!("panicked: {message}"))??;
        run.time = start.elapsed();
        run.work = (budget.charged() - charged) as u64;
        run.outcome = match output {
            Some(_) => Outcome::Changed,
            None if is_past_limit => Outcome::Skipped,
            None => Outcome::Unchanged,
        };
        if self.options.print_after.contains(pass) {
            run.text = Some(output.as_ref().unwrap_or(input).to_string());
        }
        Ok((run, output))
    }

    fn run_checked(
        &self,
        row: &Row,
        input: &Function,
        setting: Setting,
        cx: &mut PassContext,
    ) -> Result<Option<Function>, String> {
        let is_of_interest = setting.interests.contains(row.pass.interest);
        let Some(mut output) = is_of_interest.then(|| (row.pass.run)(input, cx)).flatten() else {
            return Ok(None);
        };
        if row.stage == Stage::Early {
            trap_places::keep(input, &mut output);
        }
        if self.options.verify_each {
            verify_function(&output, cx.isa).map_err(|errors| format!("invalid CLIF: {errors}"))?;
        }
        let verdict = match row.stage {
            _ if !setting.checks_each => Ok(()),
            Stage::Late => sandbox::late::check(input, &output, &cx.replaced, cx.host),
            Stage::Early => sandbox::check(input, &output, cx.host),
        };
        verdict.map_err(|objection| format!("the sandbox checker objects: {objection}"))?;
        Ok(Some(output))
    }
}

/// Runs Cranelift's optimizer.
fn optimize(func: &mut Function, isa: &dyn TargetIsa) -> Result<(), Error> {
    let mut context = Context::for_function(std::mem::replace(func, Function::new()));
    // Unwinding is safe here: Cranelift panics only on a function that is of no use anyway.
    let optimized = contain(|| context.optimize(isa, &mut Default::default()));
    *func = context.func;
    optimized
        .map_err(|message| Error::Backend(message.into()))?
        .map_err(|error| Error::Backend(Box::new(error)))
}

/// The passes assume valid input. Verifying it only after a failure keeps that free.
fn blame(pass: &Pass, cause: String, input: &Function, isa: &dyn TargetIsa) -> Error {
    match contain(|| verify_function(input, isa)) {
        Ok(Ok(())) => Error::Internal {
            pass: pass.name,
            cause,
        },
        Ok(Err(errors)) => Error::InvalidInput(errors.to_string()),
        Err(message) => Error::InvalidInput(message),
    }
}
