//! Finds out what the passes did to a case, and which of their fast copies ran.

use super::Injection;
use crate::engine::flag_fast_copies;
use crate::fuzz::tally::PassTally;
use cranelift_codegen::ir::Function;
use flyjib::{Outcome, RemarkKind, Report};
use serde::{Deserialize, Serialize};
use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

/// Compiled code sets the flag at a pass's row in the table when it enters a fast copy.
static ENTERED: [AtomicU64; 32] = [const { AtomicU64::new(0) }; 32];

/// A worker compiles one case at a time.
static NOTES: Mutex<Notes> = Mutex::new(Notes {
    passes: BTreeMap::new(),
    steps: Vec::new(),
    errors: Vec::new(),
    work: 0,
});

/// What the optimizer said while it compiled a case.
#[derive(Default)]
pub struct Notes {
    pub passes: BTreeMap<String, PassTally>,
    pub steps: Vec<BisectPoint>,
    pub errors: Vec<String>,
    /// The steps that all passes charged to their budgets.
    pub work: u64,
}

/// One pass on one function.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct BisectPoint {
    /// Its number for `--opt-bisect-limit`.
    pub number: u64,
    /// The pass's name.
    pub pass: String,
    /// The function's name.
    pub function: String,
}

fn notes() -> MutexGuard<'static, Notes> {
    NOTES.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Forgets what earlier builds did.
pub fn reset() {
    take_notes();
    take_entered().for_each(drop);
}

pub fn take_notes() -> Notes {
    std::mem::take(&mut notes())
}

pub fn note_error(function: &str, error: &flyjib::Error) {
    let cause = std::error::Error::source(error).map(|cause| format!(": {cause}"));
    notes()
        .errors
        .push(format!("{function}: {error}{}", cause.unwrap_or_default()));
}

pub fn note_work(steps: u64) {
    notes().work += steps;
}

pub fn note_report(function: &str, report: &Report) {
    let notes = &mut *notes();
    for run in report.runs() {
        notes.steps.push(BisectPoint {
            number: run.step,
            pass: run.pass.to_owned(),
            function: function.to_owned(),
        });
        notes.work += run.work;
        let tally = notes.passes.entry(run.pass.to_owned()).or_default();
        tally.fired |= u64::from(run.outcome == Outcome::Changed);
        tally.versioned |= u64::from(!run.fast_copies.is_empty());
        for (name, count) in &run.stats {
            *tally.stats.entry((*name).to_owned()).or_default() += count;
        }
        for remark in run.remarks.iter().filter(|r| r.kind == RemarkKind::Missed) {
            let message = without_entity_numbers(&remark.to_string());
            *tally.refusals.entry(message).or_default() += 1;
        }
    }
}

/// Makes `v12` and `v31` the same, so that refusals of one kind are counted together.
fn without_entity_numbers(message: &str) -> String {
    let words = message.split_inclusive(|c: char| !c.is_alphanumeric());
    let general = |word: &str| {
        let prefix = word
            .split(|c: char| c.is_ascii_digit())
            .next()
            .unwrap_or_default();
        match prefix {
            "" | "v" | "block" | "inst" if prefix != word => {
                let rest = word[prefix.len()..].trim_start_matches(|c: char| c.is_ascii_digit());
                format!("{prefix}N{rest}")
            }
            _ => word.to_owned(),
        }
    };
    words.map(general).collect()
}

/// Injects the fault, if there is one, and makes each fast copy set its pass's flag.
pub fn instrument(func: &mut Function, report: &Report, injection: Option<&Injection>) {
    if let Some(injection) = injection {
        injection.apply(func, report);
    }
    for run in report.runs() {
        let row = flyjib_passes::all_passes().position(|pass| pass.name == run.pass);
        flag_fast_copies(func, run, &ENTERED[row.expect("the pass is in the table")]);
    }
}

/// The passes whose fast copies ran since the last call.
pub fn take_entered() -> impl Iterator<Item = &'static str> {
    let flags = flyjib_passes::all_passes().zip(&ENTERED);
    flags.filter_map(|(pass, flag)| (flag.swap(0, Ordering::Relaxed) != 0).then_some(pass.name))
}
