//! Remarks, each placed in the user's file, as text or as JSON.

use crate::diagnostics::Position;
use crate::dwarf::Dwarf;
use crate::names::Names;
use crate::output;
use anyhow::Result;
use cranelift_codegen::ir::SourceLoc;
use flyjib::{Remark, RemarkKind};
use serde::Serialize;
use std::collections::HashMap;
use std::fmt;
use std::path::PathBuf;

/// Which remarks to give, and how.
#[derive(clap::Args)]
pub struct RemarkFlags {
    /// Tell what the passes changed
    #[arg(long)]
    pass_remarks: bool,

    /// Tell what the passes left alone, and why
    #[arg(long)]
    pass_remarks_missed: bool,

    /// How to write remarks; with neither flag above, all are written [default: text]
    #[arg(long, value_enum, value_name = "FORMAT")]
    remarks_format: Option<Format>,

    /// Write remarks to a file, not to stderr; with neither flag above, all are written
    #[arg(long, value_name = "FILE")]
    pub remarks_output: Option<PathBuf>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Format {
    /// A line for each
    Text,
    /// An object for each, one on a line
    Json,
}

impl RemarkFlags {
    pub fn wants(&self, kind: Kind) -> bool {
        match (self.pass_remarks, self.pass_remarks_missed, kind) {
            (false, false, _) => self.remarks_format.is_some() || self.remarks_output.is_some(),
            (applied, _, Kind::Applied) => applied,
            (_, missed, Kind::Missed) => missed,
        }
    }

    /// The remark's line.
    pub fn format(&self, remark: &Placed) -> Result<String> {
        Ok(match self.remarks_format {
            Some(Format::Json) => serde_json::to_string(remark)?,
            Some(Format::Text) | None => output::printable(&remark.to_string()),
        } + "\n")
    }
}

#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    Applied,
    Missed,
}

impl Kind {
    pub fn of(remark: &Remark) -> Self {
        match remark.kind {
            RemarkKind::Applied => Self::Applied,
            _ => Self::Missed,
        }
    }
}

/// A remark with its place. The fields are the JSON format: one may be added, but none changed.
#[derive(Clone, Serialize)]
pub struct Placed {
    pub kind: Kind,
    /// None if the function never reached the passes.
    pub pass: Option<&'static str>,
    pub file: String,
    pub line: Option<usize>,
    pub offset: Option<usize>,
    pub function: String,
    pub module: u32,
    pub index: u32,
    pub block: Option<String>,
    pub message: String,
    pub source_file: Option<String>,
    pub source_line: Option<u32>,
    pub source_column: Option<u32>,
    pub inlined: Option<String>,
    pub advice: Option<&'static str>,
    /// Its loop's part of the instructions of a recorded run.
    pub share: Option<f64>,
    pub entered: Option<u64>,
    pub fast_copy_ran: Option<u64>,
    /// Whether it speaks of Wasm.
    #[serde(skip)]
    is_wasm: bool,
    /// For the verdict on a loop, whether that may only finish another.
    #[serde(skip)]
    remainder: Option<bool>,
}

/// Leaves a loop of the source one verdict, where its compiler has made an unrolled loop and a
/// remainder of it, and adds their shares up. Verdicts that differ in more than that all stay. The hottest come first.
pub fn merge_verdicts(remarks: Vec<Placed>) -> Vec<Placed> {
    let place = |own: &Placed| {
        let line = own
            .source_line
            .zip(own.source_column)
            .filter(|_| own.remainder.is_some())?;
        Some((own.module, own.index, own.source_file.clone(), line))
    };
    let (mut merged, mut seen) = (Vec::<Placed>::new(), HashMap::new());
    // The verdict on the unrolled loop is the one to keep.
    let mut whole = HashMap::new();
    for own in remarks.iter().filter(|own| own.remainder == Some(false)) {
        whole.entry(place(own)).or_insert_with(|| own.clone());
    }
    for own in remarks {
        let Some(at) = place(&own) else {
            merged.push(own);
            continue;
        };
        let main = whole
            .get(&Some(at.clone()))
            .filter(|_| own.remainder == Some(true));
        let verdict = main.unwrap_or(&own);
        let index = *seen
            .entry((at, verdict.message.clone()))
            .or_insert_with(|| {
                merged.push(Placed {
                    share: None,
                    ..verdict.clone()
                });
                merged.len() - 1
            });
        let shares = merged[index].share.into_iter().chain(own.share);
        merged[index].share = shares.reduce(|a, b| (a + b).min(1.0));
    }
    merged.sort_by(|a, b| b.share.unwrap_or(-1.0).total_cmp(&a.share.unwrap_or(-1.0)));
    merged
}

/// What tells where the offsets of one binary are.
pub struct Map<'a> {
    pub names: Names,
    pub dwarf: Dwarf<'a>,
}

impl<'a> Map<'a> {
    pub fn of(binary: &'a [u8]) -> Self {
        Self {
            names: Names::of(binary),
            dwarf: Dwarf::of(binary),
        }
    }
}

impl Placed {
    /// A pass's remark on CLIF, as yet with no file.
    pub fn in_clif(position: Position, function: &str, remark: &Remark, line: usize) -> Self {
        Self {
            kind: Kind::of(remark),
            pass: Some(remark.pass),
            line: Some(line),
            offset: offset(remark.srcloc),
            block: remark.block.map(|block| block.to_string()),
            ..Self::new(position, function.to_owned(), format!("{remark:#}"))
        }
    }

    /// A pass's remark on Wasm. `work` is that of the whole recorded run.
    pub fn in_wasm(position: Position, remark: &Remark, map: &Map, work: Option<u64>) -> Self {
        let module = position.0;
        let mut message = remark.to_string();
        if let Some(culprit) = remark.culprit
            && let Some(at) = offset(culprit.srcloc)
        {
            let place = map
                .dwarf
                .place(module, at)
                .map_or(format!("{at:#x}"), |place| place.to_string());
            message += &format!(" ({} at {place})", culprit.noun);
        }
        message.extend(remark.trial.map(|trial| format!("; {trial}")));
        let placed = Self {
            kind: Kind::of(remark),
            pass: Some(remark.pass),
            block: remark.block.map(|block| block.to_string()),
            advice: remark.advice,
            remainder: remark.loop_end.map(|_| remark.may_be_remainder),
            share: remark
                .work
                .zip(work)
                .map(|(own, all)| (own as f64 / all.max(1) as f64).min(1.0)),
            entered: remark.trial.map(|trial| trial.entered),
            fast_copy_ran: remark.trial.map(|trial| trial.passed),
            ..Self::new(position, String::new(), message)
        };
        placed.at(offset(remark.srcloc), remark.loop_end.and_then(offset), map)
    }

    /// Why a Wasm function never reached the passes.
    pub fn on_function(position: Position, message: String, map: &Map) -> Self {
        Self::new(position, String::new(), message).at(None, None, map)
    }

    fn new((module, index): Position, function: String, message: String) -> Self {
        Self {
            kind: Kind::Missed,
            pass: None,
            file: String::new(),
            line: None,
            offset: None,
            function,
            module,
            index,
            block: None,
            message,
            source_file: None,
            source_line: None,
            source_column: None,
            inlined: None,
            advice: None,
            share: None,
            entered: None,
            fast_copy_ran: None,
            is_wasm: false,
            remainder: None,
        }
    }

    /// Places it at `offset`, or else at the start of its function. `end` closes its loop.
    fn at(mut self, offset: Option<usize>, end: Option<usize>, map: &Map) -> Self {
        let (module, index) = (self.module, self.index);
        self.function = map.names.name(module, index);
        self.offset = map
            .names
            .offset(module, index)
            .map(|start| offset.unwrap_or(start));
        if let Some(place) = self
            .offset
            .and_then(|start| map.dwarf.place_from(module, start, end))
        {
            (self.source_line, self.source_column) = (Some(place.line), Some(place.column));
            (self.source_file, self.inlined) = (Some(place.file), place.inlined);
        }
        self.is_wasm = true;
        self
    }
}

fn offset(srcloc: SourceLoc) -> Option<usize> {
    (!srcloc.is_default()).then(|| srcloc.bits() as usize)
}

impl fmt::Display for Placed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (file, word) = match self.kind {
            Kind::Applied => (&self.file, "remark"),
            Kind::Missed => (&self.file, "missed"),
        };
        match (
            &self.source_file,
            self.source_line.zip(self.source_column),
            self.line,
            self.offset,
        ) {
            (Some(source), Some((line, column)), ..) => {
                write!(f, "{source}:{line}:{column}: {word}: ")?
            }
            (.., Some(line), _) => write!(f, "{word}: {file}:{line}: ")?,
            (.., Some(offset)) => write!(f, "{word}: {file}:{offset:#x}: ")?,
            _ => write!(f, "{word}: {file}: ")?,
        }
        if let Some(share) = self.share {
            write!(f, "[{:.1}%] ", 100.0 * share)?;
        }
        if let Some(inlined) = &self.inlined {
            write!(f, "{inlined}, inlined in ")?;
        }
        f.write_str(&self.function)?;
        if let Some(block) = self.block.as_ref().filter(|_| !self.is_wasm) {
            write!(f, ", {block}")?;
        }
        write!(
            f,
            ": {}: {}",
            self.pass.unwrap_or("not optimized"),
            self.message
        )?;
        self.advice
            .map_or(Ok(()), |advice| write!(f, ". Try: {advice}"))
    }
}
