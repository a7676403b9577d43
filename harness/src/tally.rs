//! Counts and prints the results of `test` and `wast`.

use anyhow::{Context, Result, ensure};
use flyjib::cli::Progress;
use std::collections::BTreeMap;
use std::fmt::{self, Write as _};
use std::io::{self, Write as _};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc;
use std::{fs, thread};

/// What counts as one: a run line, an assertion or a checked function. It may be tried in several
/// ways, and one failure fails it.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Case {
    /// Counted from 1. Zero stands for the whole file.
    pub line: usize,
    /// Whether some try succeeded.
    pub passed: bool,
    /// Why tries failed.
    pub failures: Vec<String>,
    /// Why tries were not made.
    pub skips: Vec<String>,
    /// What it has to show in any event.
    pub output: Vec<String>,
}

/// What came of a [`Case`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// No try failed, and one succeeded.
    Passed,
    /// A try failed.
    Failed,
    /// No try was made.
    Skipped,
}

impl Case {
    /// A case on which nothing has been tried.
    pub fn at(line: usize) -> Self {
        Self {
            line,
            ..Self::default()
        }
    }

    /// A case that failed for one reason.
    pub fn failed(line: usize, reason: impl Into<String>) -> Self {
        Self {
            failures: vec![reason.into()],
            ..Self::at(line)
        }
    }

    /// None for a case that only prints.
    pub fn verdict(&self) -> Option<Verdict> {
        if !self.failures.is_empty() {
            Some(Verdict::Failed)
        } else if self.passed {
            Some(Verdict::Passed)
        } else {
            (!self.skips.is_empty()).then_some(Verdict::Skipped)
        }
    }
}

/// How many cases came to each verdict.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[expect(missing_docs, reason = "one field for each verdict")]
pub struct Tally {
    pub passed: usize,
    pub failed: usize,
    pub skipped: usize,
}

impl Tally {
    /// The count of `cases`.
    pub fn of(cases: &[Case]) -> Self {
        let mut tally = Self::default();
        tally.add(cases);
        tally
    }

    fn add(&mut self, cases: &[Case]) {
        for verdict in cases.iter().filter_map(Case::verdict) {
            match verdict {
                Verdict::Passed => self.passed += 1,
                Verdict::Failed => self.failed += 1,
                Verdict::Skipped => self.skipped += 1,
            }
        }
    }
}

impl fmt::Display for Tally {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let (passed, failed, skipped) = (self.passed, self.failed, self.skipped);
        write!(f, "{passed} passed, {failed} failed, {skipped} skipped")
    }
}

/// The failures and the output of one file's cases, and if `verbose` their skips.
pub fn describe(path: &Path, cases: &[Case], verbose: bool) -> String {
    let mut text = String::new();
    for case in cases {
        let place = match case.line {
            0 => path.display().to_string(),
            line => format!("{}:{line}", path.display()),
        };
        let skip = match case.verdict() {
            Some(Verdict::Skipped) => "SKIP ",
            _ => "SKIP in part ",
        };
        let skips = if verbose { &case.skips[..] } else { &[] };
        for (label, messages) in [
            ("", &case.output[..]),
            ("FAIL ", &case.failures),
            (skip, skips),
        ] {
            for message in messages {
                let message = message.trim_end().replace('\n', "\n    ");
                let _ = writeln!(text, "{label}{place}: {message}");
            }
        }
    }
    text
}

/// The files that `path` names: itself, or those below it with this extension, in order.
pub fn find_files(path: &Path, extension: &str) -> Result<Vec<PathBuf>> {
    let cannot_read = |path: &Path| format!("cannot read {}", path.display());
    let metadata = fs::metadata(path).with_context(|| cannot_read(path))?;
    if !metadata.is_dir() {
        return Ok(vec![path.to_owned()]);
    }
    let (mut files, mut folders) = (Vec::new(), vec![path.to_owned()]);
    while let Some(folder) = folders.pop() {
        for entry in fs::read_dir(&folder).with_context(|| cannot_read(&folder))? {
            let entry = entry.with_context(|| cannot_read(&folder))?;
            if entry.file_type()?.is_dir() {
                folders.push(entry.path());
            } else if entry.path().extension().is_some_and(|e| e == extension) {
                files.push(entry.path());
            }
        }
    }
    files.sort();
    Ok(files)
}

/// Runs the files under `paths` on all cores, and prints their results in order, then the tally.
pub(crate) fn run_files(
    paths: &[PathBuf],
    extension: &str,
    verbose: bool,
    run_file: impl Fn(&Path) -> Vec<Case> + Sync,
) -> Result<ExitCode> {
    let mut files = Vec::new();
    for path in paths {
        let found = find_files(path, extension)?;
        let path = path.display();
        ensure!(!found.is_empty(), "{path} holds no .{extension} file");
        files.extend(found);
    }

    let progress = Progress::start("Testing", Some(files.len() as u64), "files");
    let mut tally = Tally::default();
    let next = AtomicUsize::new(0);
    thread::scope(|scope| -> Result<()> {
        let (sender, results) = mpsc::channel();
        for _ in 0..thread::available_parallelism().map_or(1, usize::from) {
            let (sender, files, next, run_file) = (sender.clone(), &files, &next, &run_file);
            let worker = thread::Builder::new().stack_size(16 << 20);
            worker.spawn_scoped(scope, move || {
                loop {
                    let index = next.fetch_add(1, Ordering::Relaxed);
                    let Some(file) = files.get(index) else { break };
                    if sender.send((index, run_file(file))).is_err() {
                        break;
                    }
                }
            })?;
        }
        drop(sender);

        let (mut early, mut due) = (BTreeMap::new(), 0);
        for (index, cases) in results {
            Progress::advance();
            early.insert(index, cases);
            while let Some(cases) = early.remove(&due) {
                tally.add(&cases);
                let text = describe(&files[due], &cases, verbose);
                if !text.is_empty() {
                    Progress::aside(|| write!(io::stdout(), "{text}"))?;
                }
                due += 1;
            }
        }
        Ok(())
    })?;
    drop(progress);
    writeln!(io::stdout(), "{tally}")?;
    Ok(ExitCode::from(u8::from(tally.failed > 0)))
}
