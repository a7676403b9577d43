//! Decides whether the passes changed what a case does.
//!
//! The reference is stock code at `opt_level=none`. Other builds are made only to explain a
//! difference: one with canonical NaNs shows whether the input exposes a payload, and stock at
//! `speed` shows whether the fault is Cranelift's own. Where a fast copy ran, two more builds show
//! which bytes are written. Under epochs the optimized code runs first, and the reference replays it.
//!
//! This runs compiled code in the calling process, which must be a worker.

mod clif;
mod contain;
mod cost;
mod counted;
mod frame;
mod gpu;
mod inject;
mod probe;
mod stores;
mod ticks;
mod trace;
mod wasm;

pub use inject::Injection;
pub use probe::BisectPoint;
pub use trace::Aspect;

use super::case::{Case, Input, Language};
use super::settings::Settings;
use super::tally::Tally;
use anyhow::Result;
use flyjib::cli::PassFlags;
use serde::{Deserialize, Serialize};
use std::fmt;
use stores::Watch;
use trace::{Action, Trace};

/// A compiled program.
trait Build {
    fn run(&mut self, input: &Input) -> Result<Trace>;

    /// Runs `input` as like `lead`, another build's run of it, as this program allows.
    fn replay(&mut self, input: &Input, lead: &Trace) -> Result<Trace> {
        let _ = lead;
        self.run(input)
    }
}

/// What came of a case.
#[derive(Default, Serialize, Deserialize)]
pub struct Judgement {
    pub finding: Option<Finding>,
    pub tally: Tally,
    pub steps: Vec<BisectPoint>,
}

/// Something that is wrong with a case.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Finding {
    /// Who is at fault.
    pub culprit: Culprit,
    /// How it shows.
    pub symptom: Symptom,
    /// The position of the input that shows it, if that is known.
    pub input: Option<usize>,
    /// The details.
    pub message: String,
}

/// Who is at fault.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Culprit {
    /// The passes or the seam.
    Flyjib,
    /// Cranelift, which does the same with no plug-in.
    Stock,
    /// The case, since not even the reference gets through it.
    Case,
}

/// How a fault shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Symptom {
    /// A run differs from the reference's.
    Difference(Aspect),
    /// Compilation failed: a panic, or an objection of the verifier or the sandbox checker.
    Error,
    /// Compilation took more work than the size of the case allows.
    Cost,
    /// The process died.
    Crash,
    /// The case used up its processor time.
    Timeout,
}

impl Finding {
    pub(super) fn new(culprit: Culprit, symptom: Symptom, message: String) -> Self {
        Self {
            culprit,
            symptom,
            input: None,
            message,
        }
    }
}

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(match self.culprit {
            Culprit::Flyjib => "",
            Culprit::Stock => "stock Cranelift does this too: ",
            Culprit::Case => "the reference fails: ",
        })?;
        f.write_str(&self.message)
    }
}

/// Keeps what is costly to set up from one case to the next.
#[derive(Default)]
pub struct Oracle {
    engines: wasm::Engines,
}

impl Oracle {
    /// `announce` is told who is to blame if the process should die from then on.
    pub fn judge(&mut self, case: &Case, announce: &mut dyn FnMut(Culprit)) -> Judgement {
        let mut trial = Trial {
            oracle: self,
            case,
            announce,
            judgement: Judgement::default(),
        };
        trial.judgement.finding = trial.conduct().err();
        trial.judgement
    }

    fn compile(
        &mut self,
        case: &Case,
        settings: &Settings,
        watch: Watch,
    ) -> Result<Box<dyn Build>> {
        let build = || -> Result<Box<dyn Build>> {
            Ok(match case.language {
                Language::Wasm => Box::new(self.engines.compile(&case.program, settings, watch)?),
                Language::Clif => Box::new(clif::compile(&case.program, settings, watch)?),
            })
        };
        crate::panics::catch(build).unwrap_or_else(|message| anyhow::bail!("panicked: {message}"))
    }
}

struct Trial<'a> {
    oracle: &'a mut Oracle,
    case: &'a Case,
    announce: &'a mut dyn FnMut(Culprit),
    judgement: Judgement,
}

impl Trial<'_> {
    fn conduct(&mut self) -> Result<(), Finding> {
        let (case, settings) = (self.case, &self.case.settings);
        (self.announce)(Culprit::Case);
        let mut reference = self.compile(&settings.reference(), Culprit::Case)?;
        let is_replayed = |input: &Input| settings.epochs && input.interrupts.is_some();
        let expected = case.inputs.iter().map(|input| match is_replayed(input) {
            true => reference.run(&input.uninterrupted()),
            false => reference.run(input),
        });
        let mut expected: Vec<_> = expected
            .collect::<Result<_>>()
            .map_err(blame(Culprit::Case))?;

        (self.announce)(Culprit::Flyjib);
        let mut subject = self.compile_subject()?;
        gpu::compare(case, &expected, &mut self.judgement.tally)?;
        let (mut differences, mut fast_inputs) = (Vec::new(), Vec::new());
        for (index, (input, expected)) in case.inputs.iter().zip(&mut expected).enumerate() {
            if trace::is_undefined(expected) {
                self.judgement.tally.set_aside += 1;
                continue;
            }
            let actual = subject.run(input).map_err(blame(Culprit::Flyjib))?;
            let entered = Vec::from_iter(probe::take_entered());
            if is_replayed(input) {
                (self.announce)(Culprit::Case);
                *expected = (reference.replay(input, &actual)).map_err(blame(Culprit::Case))?;
                (self.announce)(Culprit::Flyjib);
            }
            let tally = &mut self.judgement.tally;
            if trace::is_undefined(expected) {
                tally.set_aside += 1;
                continue;
            }
            tally.note_run(entered.iter().copied());
            for event in &actual {
                tally.yields += u64::from(event.action == Action::Yield);
                tally.polls += u64::from(matches!(event.action, Action::Poll(..)));
            }
            match trace::compare(expected, &actual, input.image) {
                Some(difference) => differences.push((index, actual, difference)),
                None if !entered.is_empty() => fast_inputs.push(index),
                None => {}
            }
        }

        let (mut canonical, mut stock, mut plain) = (None, None, None);
        let (mut our_canonical, mut early, mut stock_finding) = (None, None, None);
        for (index, actual, (aspect, message)) in differences {
            let input = &case.inputs[index];
            let mut is_right = |run: &Trace| -> Result<bool, Finding> {
                let expected = reference.replay(input, run).map_err(blame(Culprit::Case))?;
                Ok(trace::compare(&expected, run, input.image).is_none())
            };
            if !settings.canonical_nans && aspect != Aspect::Location {
                let settings = Settings {
                    canonical_nans: true,
                    ..settings.reference()
                };
                let theirs =
                    self.second_opinion(&mut canonical, &settings, input, Some(&actual))?;
                if theirs != expected[index] {
                    self.judgement.tally.set_aside += 1;
                    continue;
                }
            }
            // The reference's own NaN may happen to be the canonical one. No pass reads that flag.
            if !settings.canonical_nans && matches!(aspect, Aspect::Memory | Aspect::Polls) {
                let settings = Settings {
                    canonical_nans: true,
                    ..settings.clone()
                };
                let ours = self.second_opinion(&mut our_canonical, &settings, input, None)?;
                // A payload may show at a poll alone, where only the other canonical build can follow.
                let plain = Settings {
                    canonical_nans: true,
                    ..settings.reference()
                };
                let theirs = self.second_opinion(&mut canonical, &plain, input, Some(&ours))?;
                let is_followed = aspect == Aspect::Polls
                    && trace::compare(&theirs, &ours, input.image).is_none();
                if is_followed || is_right(&ours)? {
                    self.judgement.tally.set_aside += 1;
                    continue;
                }
            }
            // The e-graph may give a load a user with any place, or none. The passes may not.
            // So the place must be right without the e-graph, and wrong without the passes after it.
            if aspect == Aspect::Location && trace::ends_in_a_load(&expected[index]) {
                let no_egraph = Settings {
                    no_egraph: true,
                    ..settings.clone()
                };
                let plain = self.second_opinion(&mut plain, &no_egraph, input, None)?;
                let early =
                    self.second_opinion(&mut early, &settings.without_late_passes(), input, None)?;
                if is_right(&plain)? && !is_right(&early)? {
                    continue;
                }
            }
            let mut finding = Finding {
                culprit: Culprit::Flyjib,
                symptom: Symptom::Difference(aspect),
                input: Some(index),
                message: format!("input {input}: {message}"),
            };
            let usual = self.second_opinion(&mut stock, &settings.stock(), input, Some(&actual))?;
            if trace::compare(&usual, &actual, input.image).is_some() {
                return Err(finding);
            }
            // Where stock itself moves a trap, the promise allows us to.
            if aspect != Aspect::Location {
                finding.culprit = Culprit::Stock;
                stock_finding.get_or_insert(finding);
            }
        }
        self.compare_stores(&fast_inputs)?;
        stock_finding.map_or(Ok(()), Err)
    }

    /// Requires that the `inputs` at these positions write only where the original does.
    fn compare_stores(&mut self, inputs: &[usize]) -> Result<(), Finding> {
        if inputs.is_empty() {
            return Ok(());
        }
        let case = self.case;
        // Stock code cannot be instrumented.
        let untouched = Settings {
            passes: PassFlags {
                passes: Some(vec!["none".to_owned()]),
                ..PassFlags::default()
            },
            ..case.settings.reference()
        };
        let mut written = |settings| -> Result<Vec<_>> {
            let mut build = self.oracle.compile(case, settings, Watch::Stores)?;
            // What the host does at a poll depends on the build.
            let run = |&index: &usize| {
                let input = case.inputs[index].uninterrupted();
                build.run(&input).map(|_| stores::take())
            };
            inputs.iter().map(run).collect()
        };
        let original = written(&untouched).map_err(blame(Culprit::Flyjib))?;
        let actual = written(&case.settings).map_err(blame(Culprit::Flyjib))?;
        for ((&index, original), actual) in inputs.iter().zip(&original).zip(&actual) {
            if let Some(message) = stores::first_invented(original, actual) {
                return Err(Finding {
                    culprit: Culprit::Flyjib,
                    symptom: Symptom::Difference(Aspect::Stores),
                    input: Some(index),
                    message: format!("input {}: {message}", case.inputs[index]),
                });
            }
        }
        Ok(())
    }

    fn compile(
        &mut self,
        settings: &Settings,
        culprit: Culprit,
    ) -> Result<Box<dyn Build>, Finding> {
        self.oracle
            .compile(self.case, settings, Watch::Events)
            .map_err(blame(culprit))
    }

    fn compile_subject(&mut self) -> Result<Box<dyn Build>, Finding> {
        let settings = &self.case.settings;
        probe::reset();
        let subject = self.compile(settings, Culprit::Flyjib);
        let notes = probe::take_notes();
        self.judgement.steps = notes.steps;
        self.judgement.tally.passes = notes.passes;
        let options = settings.passes.options().ok().flatten();
        for pass in options.iter().flat_map(flyjib::Options::enabled_passes) {
            self.judgement
                .tally
                .passes
                .entry(pass.to_owned())
                .or_default()
                .enabled = 1;
        }
        let subject = match notes.errors.into_iter().next() {
            Some(error) => Err(Finding::new(Culprit::Flyjib, Symptom::Error, error)),
            None => subject,
        };
        if subject.is_err() {
            self.compile(&settings.stock(), Culprit::Stock)?;
        }
        subject.and_then(|subject| cost::check(self.case, notes.work).map(|()| subject))
    }

    /// Runs `input` on a build that is made when it is first needed, or has it replay `lead`.
    fn second_opinion(
        &mut self,
        build: &mut Option<Box<dyn Build>>,
        settings: &Settings,
        input: &Input,
        lead: Option<&Trace>,
    ) -> Result<Trace, Finding> {
        let culprit = if settings.passes.stock {
            Culprit::Stock
        } else {
            Culprit::Flyjib
        };
        let build = match build {
            Some(build) => build,
            None => build.insert(self.compile(settings, culprit)?),
        };
        let trace = match lead {
            Some(lead) => build.replay(input, lead),
            None => build.run(input),
        };
        trace.map_err(blame(culprit))
    }
}

fn blame(culprit: Culprit) -> impl Fn(anyhow::Error) -> Finding {
    move |error| Finding::new(culprit, Symptom::Error, format!("{error:#}"))
}
