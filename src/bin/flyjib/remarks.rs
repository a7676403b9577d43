//! Remarks, each placed in the user's file, as text or as JSON.

use crate::diagnostics::Position;
use crate::output;
use anyhow::Result;
use flyjib::{Remark, RemarkKind};
use serde::Serialize;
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
#[derive(Serialize)]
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
}

impl Placed {
    /// A pass's remark, as yet with no file.
    pub fn of(position: Position, function: &str, remark: &Remark, line: Option<usize>) -> Self {
        let srcloc = Some(remark.srcloc).filter(|srcloc| !srcloc.is_default());
        Self {
            kind: Kind::of(remark),
            pass: Some(remark.pass),
            line,
            offset: srcloc.map(|srcloc| srcloc.bits() as usize),
            block: remark.block.map(|block| block.to_string()),
            ..Self::on_function(position, function, remark.to_string())
        }
    }

    /// Why a function never reached the passes.
    pub fn on_function((module, index): Position, function: &str, message: String) -> Self {
        Self {
            kind: Kind::Missed,
            pass: None,
            file: String::new(),
            line: None,
            offset: None,
            function: function.to_owned(),
            module,
            index,
            block: None,
            message,
        }
    }
}

impl fmt::Display for Placed {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.kind {
            Kind::Applied => write!(f, "remark: {}", self.file)?,
            Kind::Missed => write!(f, "missed: {}", self.file)?,
        }
        match (self.line, self.offset) {
            (Some(line), _) => write!(f, ":{line}")?,
            (None, Some(offset)) => write!(f, ":{offset:#x}")?,
            (None, None) => {}
        }
        write!(f, ": {}", self.function)?;
        if let Some(block) = &self.block {
            write!(f, ", {block}")?;
        }
        let pass = self.pass.unwrap_or("not optimized");
        write!(f, ": {pass}: {}", self.message)
    }
}
