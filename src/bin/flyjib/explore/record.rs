//! What the page knows of a function before it unpacks the function's code.

use super::code::{Code, Size};
use crate::remarks::{Map, Placed};
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::entities::AnyEntity;
use flyjib::wasm::Versions;
use flyjib::{Error, Outcome, PassRun, Remark, RemarkKind, Report};
use serde::Serialize;
use std::collections::{BTreeMap, BTreeSet};

/// One function's row. `page/data.js` has the same types.
#[derive(Serialize)]
pub struct Record {
    #[serde(flatten)]
    pub identity: Identity,
    pub status: Status,
    /// Why it was declined, or what failed.
    reason: Option<String>,
    steps: Vec<PassRecord>,
    stock: Option<Size>,
    pub flyjib: Option<Size>,
    /// The indexes of the functions that it calls.
    pub callees: BTreeSet<u32>,
    /// The source locations of its instructions, and their packed source.
    #[serde(skip)]
    pub offsets: BTreeSet<usize>,
    #[serde(skip)]
    pub source: Option<String>,
    #[serde(skip)]
    pub target: Option<String>,
    /// Its packed [`Code`].
    #[serde(skip)]
    pub code: Option<String>,
}

/// Which function it is.
#[derive(Serialize)]
pub struct Identity {
    pub name: String,
    pub module: u32,
    pub index: u32,
    /// Its line in a CLIF file.
    pub line: Option<usize>,
}

/// Whether the passes ran.
pub enum Verdict<'a> {
    Ran(&'a Report),
    Declined(String),
    Failed(&'a Error),
}

/// What became of a function, from the most worth a look to the least.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Failed,
    Changed,
    Unchanged,
    Declined,
}

/// One pass on the function.
#[derive(Serialize)]
struct PassRecord {
    pass: &'static str,
    outcome: &'static str,
    counters: BTreeMap<&'static str, u64>,
    fast_copies: usize,
    notes: Vec<Note>,
}

/// A remark.
#[derive(Serialize)]
struct Note {
    applied: bool,
    message: String,
    block: Option<String>,
    /// What it is about in the input.
    origin: String,
    /// Its source location, which for Wasm is an offset in the binary.
    offset: Option<u32>,
    line: Option<usize>,
    /// Its file and its line in the program's source, and the inlined function that it is in.
    source: Option<(String, u32)>,
    inlined: Option<String>,
    advice: Option<&'static str>,
    share: Option<f64>,
    /// Where the fast copy starts that it tells of.
    copy: Option<String>,
    #[serde(skip)]
    remark: Remark,
}

impl Record {
    /// The record of one function. `line_of` finds an entity in a CLIF file.
    pub fn new(
        identity: Identity,
        verdict: Verdict,
        versions: Option<&Versions>,
        line_of: impl Fn(AnyEntity) -> Option<usize>,
    ) -> Self {
        let (status, reason, runs) = match verdict {
            Verdict::Ran(report) if report.changed() => (Status::Changed, None, report.runs()),
            Verdict::Ran(report) => (Status::Unchanged, None, report.runs()),
            Verdict::Declined(reason) => (Status::Declined, Some(reason), &[][..]),
            Verdict::Failed(error) => (Status::Failed, Some(with_causes(error)), &[][..]),
        };
        let code = versions.map(|versions| Code::new(versions, runs));
        let (stock, flyjib) = code.as_ref().map_or((None, None), Code::sizes);
        Self {
            identity,
            status,
            reason,
            steps: runs
                .iter()
                .map(|run| PassRecord::new(run, &line_of))
                .collect(),
            stock,
            flyjib,
            callees: BTreeSet::new(),
            offsets: versions
                .iter()
                .flat_map(|versions| offsets(&versions.input))
                .collect(),
            source: None,
            target: versions.map(|versions| versions.isa.triple().to_string()),
            code: code.as_ref().map(super::page::pack),
        }
    }

    /// Words and places its remarks as the terminal has those on Wasm.
    pub fn place_notes(&mut self, map: &Map, work: Option<u64>) {
        let position = (self.identity.module, self.identity.index);
        for note in self.steps.iter_mut().flat_map(|step| &mut step.notes) {
            let placed = Placed::in_wasm(position, &note.remark, map, work);
            (note.message, note.advice, note.share) = (placed.message, placed.advice, placed.share);
            (note.source, note.inlined) =
                (placed.source_file.zip(placed.source_line), placed.inlined);
        }
    }
}

fn offsets(func: &Function) -> impl Iterator<Item = usize> {
    let insts = func
        .layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block));
    let srclocs = insts
        .map(|inst| func.srcloc(inst))
        .filter(|srcloc| !srcloc.is_default());
    srclocs.map(|srcloc| srcloc.bits() as usize)
}

impl PassRecord {
    fn new(run: &PassRun, line_of: impl Fn(AnyEntity) -> Option<usize>) -> Self {
        let notes = run.remarks.iter().map(|remark| Note {
            applied: remark.kind == RemarkKind::Applied,
            message: format!("{remark:#}"),
            block: remark.block.map(|block| block.to_string()),
            origin: remark.origin.to_string(),
            offset: (!remark.srcloc.is_default()).then(|| remark.srcloc.bits()),
            line: line_of(remark.origin),
            source: None,
            inlined: None,
            advice: None,
            share: None,
            copy: remark.fast_copy.map(|block| block.to_string()),
            remark: remark.clone(),
        });
        Self {
            pass: run.pass,
            outcome: match run.outcome {
                Outcome::Changed => "changed",
                Outcome::Skipped => "skipped",
                _ => "unchanged",
            },
            counters: run.stats.clone(),
            fast_copies: run.fast_copies.len(),
            notes: notes.collect(),
        }
    }
}

/// An error's message, followed by those of its causes.
pub fn with_causes(error: &Error) -> String {
    let messages = anyhow::Chain::new(error).map(ToString::to_string);
    messages.collect::<Vec<_>>().join(": ")
}
