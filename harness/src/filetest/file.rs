//! Reads a filetest: its header, its functions, and what their comments ask for.

use super::Machine;
use super::command::{Command, Kind};
use super::targets::{Shared, Target};
use crate::panics;
use anyhow::{Context, Result, anyhow, bail, ensure};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::entities::AnyEntity;
use cranelift_reader::{Comparison, ParseOptions, RunCommand, parse_run_command, parse_test};
use flyjib::Facts;
use std::fmt;

pub(super) struct File {
    pub commands: Vec<Command>,
    /// Whether the file has no `test` line, as a frontend's output has none. It is only compiled.
    pub bare: bool,
    /// The targets that this build has, and that suit the machine if it is not the host.
    pub targets: Vec<Target>,
    /// Whether there is a `target` line, of ours or not.
    pub has_target: bool,
    /// The settings of all `set` lines.
    pub shared: Shared,
    pub facts: Facts,
    /// The comments before the first function.
    pub preamble: Vec<Comment>,
    pub functions: Vec<Function>,
    /// One for each function.
    pub subjects: Vec<Subject>,
    pub runs: Vec<Run>,
}

/// Where a function stands in the file, and what is said of it.
pub(super) struct Subject {
    pub line: usize,
    /// The line of the closing brace.
    pub last_line: usize,
    /// Those inside it, and those after it up to the next function.
    pub comments: Vec<Comment>,
}

pub(super) struct Comment {
    pub line: usize,
    /// What it follows.
    pub entity: AnyEntity,
    /// From the semicolon on.
    pub text: String,
}

/// A `; run:` or `; print:` line.
pub(super) struct Run {
    pub line: usize,
    pub function: usize,
    pub command: RunCommand,
}

impl Run {
    pub fn args(&self) -> &[DataValue] {
        let (RunCommand::Print(call) | RunCommand::Run(call, ..)) = &self.command;
        &call.args
    }
}

/// A fault in a file that has a place.
#[derive(Debug)]
pub(super) struct BadLine {
    pub line: usize,
    pub message: String,
}

impl BadLine {
    fn at(line: usize, cause: impl fmt::Display) -> Self {
        let message = format!("{cause:#}");
        Self { line, message }
    }
}

impl fmt::Display for BadLine {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "line {}: {}", self.line, self.message)
    }
}

impl std::error::Error for BadLine {}

impl File {
    pub fn parse(text: &str, machine: Machine) -> Result<Self> {
        let mut header = Header::read(text)?;
        let facts = Facts::parse(text).map_err(|e| BadLine::at(e.line, e.message))?;
        let source = &header.remainder;
        let parsed = parse_test(source, ParseOptions::default())
            .map_err(|e| flyjib::cli::explain_clif_error(source, e))
            .map_err(|e| BadLine::at(e.location.line_number, e.message))?;
        ensure!(!parsed.functions.is_empty(), "the file has no function");

        let lines: Vec<&str> = source.split('\n').collect();
        let own = |comment: &cranelift_reader::Comment| Comment {
            line: lines.partition_point(|line| line.as_ptr() <= comment.text.as_ptr()),
            entity: comment.entity,
            text: comment.text.trim_end().to_owned(),
        };
        let preamble = parsed.preamble_comments.iter().map(own).collect();
        let (mut functions, mut subjects) = (Vec::new(), Vec::new());
        for (func, details) in parsed.functions {
            let line = details.location.line_number;
            let mut body = lines.iter().skip(line.saturating_sub(1));
            let length = body.position(|line| code_of(line).ends_with('}'));
            functions.push(func);
            subjects.push(Subject {
                line,
                last_line: line + length.unwrap_or(0),
                comments: details.comments.iter().map(own).collect(),
            });
        }

        if !header.has_target {
            header.targets = vec![Target::implied(machine, &header.shared)];
        }
        if machine != Machine::Host {
            header.targets.retain(|target| target.is_for(machine));
        }
        let bare = header.commands.is_empty();
        if bare {
            header.commands.push(Command::parse("compile")?);
        }
        let mut file = Self {
            commands: header.commands,
            bare,
            targets: header.targets,
            has_target: header.has_target,
            shared: header.shared,
            facts,
            preamble,
            functions,
            subjects,
            runs: Vec::new(),
        };
        file.runs = file.read_runs()?;
        Ok(file)
    }

    fn read_runs(&self) -> Result<Vec<Run>, BadLine> {
        let subjects = self.subjects.iter().enumerate();
        let owned = subjects.flat_map(|(i, s)| s.comments.iter().map(move |c| (Some(i), c)));
        let comments = self.preamble.iter().map(|c| (None, c)).chain(owned);
        let runs = comments.filter(|(_, comment)| comment.is_run_line());
        runs.map(|(owner, comment)| {
            let run = self.read_run(owner, comment);
            run.map_err(|error| BadLine::at(comment.line, error))
        })
        .collect()
    }

    fn read_run(&self, owner: Option<usize>, comment: &Comment) -> Result<Run> {
        ensure!(
            !self.bare,
            "a run line needs `test run` or `test interpret`"
        );
        let owner = owner.context("a run line must follow its function")?;
        let call = comment.text.split_once(':').map_or("", |(_, call)| call);
        let name = call.split('(').next().unwrap_or_default().trim();
        // Cranelift's `test run` ignores the name, and its files rely on that. Its interpreter
        // goes by the name.
        let by_name = self.commands.iter().all(|test| test.kind != Kind::Run);
        let mut candidates = [owner].into_iter().chain(0..self.functions.len());
        let named = candidates.find(|&index| self.functions[index].name.to_string() == name);
        let function = named.filter(|_| by_name).unwrap_or(owner);

        let signature = &self.functions[function].signature;
        let command = panics::catch(|| parse_run_command(&comment.text, signature))
            .map_err(|message| anyhow!("bad run line: {message}"))?
            .map_err(|error| anyhow!("bad run line for `{signature}`: {}", error.message))?;
        let mut command = command.context("bad run line")?;
        // A bare `; run` asks for a result other than zero. The reader's zero is always an `i8`,
        // which no wider result could equal.
        if let RunCommand::Run(_, Comparison::NotEquals, values) = &mut command
            && call.is_empty()
        {
            *values = vec![DataValue::from_integer(0, signature.returns[0].value_type)?];
        }
        Ok(Run {
            line: comment.line,
            function,
            command,
        })
    }
}

impl Comment {
    /// Prose that happens to start with "run" is not one.
    pub fn is_run_line(&self) -> bool {
        let text = self.text.trim_start_matches([';', ' ', '\t']);
        let rest = text.strip_prefix("run").or(text.strip_prefix("print"));
        rest.is_some_and(|rest| rest.is_empty() || rest.trim_start().starts_with([':', '%']))
    }
}

fn code_of(line: &str) -> &str {
    line.split(';').next().unwrap_or_default().trim()
}

/// The `test`, `set` and `target` lines.
struct Header {
    commands: Vec<Command>,
    shared: Shared,
    targets: Vec<Target>,
    has_target: bool,
    /// The line of a `set` that no `target` has followed yet.
    unused_set: Option<usize>,
    /// The file for Cranelift's reader: the `set` and `target` lines are blank.
    remainder: String,
}

impl Header {
    fn read(text: &str) -> Result<Self> {
        let mut header = Self {
            commands: Vec::new(),
            shared: Shared::new()?,
            targets: Vec::new(),
            has_target: false,
            unused_set: None,
            remainder: String::with_capacity(text.len()),
        };
        let mut lines = (1..).zip(text.split_inclusive('\n')).peekable();
        while let Some((number, line)) = lines.next_if(|(_, l)| !code_of(l).starts_with("function"))
        {
            let read = header.read_line(number, line);
            read.map_err(|error| BadLine::at(number, error))?;
        }
        if let Some(line) = header.unused_set.filter(|_| header.has_target) {
            bail!(BadLine::at(
                line,
                "a `set` after the last `target` has no effect"
            ));
        }
        header.remainder.extend(lines.map(|(_, line)| line));
        Ok(header)
    }

    fn read_line(&mut self, number: usize, line: &str) -> Result<()> {
        let code = code_of(line);
        let (word, rest) = code.split_once(char::is_whitespace).unwrap_or((code, ""));
        let mut kept = "\n";
        match word {
            "set" => {
                self.unused_set = Some(number);
                self.shared.set(rest)?;
            }
            "target" => {
                (self.has_target, self.unused_set) = (true, None);
                self.targets
                    .extend(Target::parse(rest.trim(), &self.shared)?);
            }
            "test" => {
                self.commands.push(Command::parse(rest)?);
                kept = line;
            }
            "" | "feature" => kept = line,
            _ => bail!("expected `test`, `set`, `target` or `function`, not `{word}`"),
        }
        self.remainder.push_str(kept);
        Ok(())
    }
}
