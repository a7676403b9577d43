//! A child process that judges one case after another, and is replaced when it dies.
//!
//! Each side writes one JSON value to a line. The child is this same program, which must call
//! [`serve`] when its arguments are [`WORKER_ARGS`].

use super::case::Case;
use super::oracle::{Culprit, Finding, Judgement, Oracle, Symptom};
use crate::isolate::start_timers;
use anyhow::{Context, Result};
use serde::{Deserialize, Serialize};
use std::io::{self, BufRead, BufReader, Read, Seek, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;
use std::{env, fs::File};

/// The arguments with which a worker is started.
pub const WORKER_ARGS: [&str; 2] = ["fuzz", "--worker"];

/// A fault in native code leaks a little, so no child lives for longer.
const CASES_PER_CHILD: usize = 5000;

#[derive(Serialize, Deserialize)]
struct Request {
    case: String,
    limit: Duration,
}

#[derive(Serialize, Deserialize)]
enum Reply {
    /// Who is to blame if the child dies before it says more.
    Entering(Culprit),
    Done(Judgement),
}

/// Answers requests on standard input until it ends.
pub fn serve() -> Result<()> {
    flyjib::wasm::Tap::new().install()?;
    let mut oracle = Oracle::default();
    for line in io::stdin().lines() {
        let request: Request = serde_json::from_str(&line?)?;
        let case = request.case.parse()?;
        start_timers(request.limit);
        // If the parent is gone, the last reply fails too.
        let mut announce = |culprit| _ = send(io::stdout(), &Reply::Entering(culprit));
        let judgement = oracle.judge(&case, &mut announce);
        // SAFETY: cancelling an alarm touches no memory.
        unsafe { libc::alarm(0) };
        send(io::stdout(), &Reply::Done(judgement))?;
    }
    Ok(())
}

fn send(mut pipe: impl Write, message: &impl Serialize) -> Result<()> {
    let mut line = serde_json::to_vec(message)?;
    line.push(b'\n');
    Ok(pipe.write_all(&line)?)
}

/// The parent's side.
pub struct Worker {
    /// The processor time that a case may take.
    pub limit: Duration,
    process: Option<Process>,
}

struct Process {
    child: Child,
    replies: BufReader<ChildStdout>,
    errors: File,
    cases: usize,
}

impl Worker {
    pub fn new(limit: Duration) -> Self {
        Self {
            limit,
            process: None,
        }
    }

    /// The error is for a child that cannot be started. A child's death is a finding.
    pub fn judge(&mut self, case: &Case) -> Result<Judgement> {
        let mut judgement = self.ask(case)?;
        if let Some(finding) = &mut judgement.finding
            && finding.culprit == Culprit::Flyjib
            && matches!(finding.symptom, Symptom::Crash | Symptom::Timeout)
        {
            let stock = Case {
                settings: case.settings.stock(),
                ..case.clone()
            };
            let usual = self.ask(&stock)?.finding;
            if usual.is_some_and(|usual| usual.symptom == finding.symptom) {
                finding.culprit = Culprit::Stock;
            }
        }
        Ok(judgement)
    }

    fn ask(&mut self, case: &Case) -> Result<Judgement> {
        let process = self.process.take().filter(|p| p.cases < CASES_PER_CHILD);
        let process = process.map_or_else(Process::start, Ok);
        let mut process = process.context("cannot start a worker")?;
        process.cases += 1;
        let request = Request {
            case: case.to_string(),
            limit: self.limit,
        };
        // A child that cannot be written to is dead, and its end is reported below.
        let _ = send(
            process.child.stdin.as_ref().expect("it was piped"),
            &request,
        );

        let mut culprit = None;
        while let Some(line) = (&mut process.replies).lines().next() {
            match line.ok().and_then(|line| serde_json::from_str(&line).ok()) {
                Some(Reply::Entering(next)) => culprit = Some(next),
                Some(Reply::Done(judgement)) => {
                    self.process = Some(process);
                    return Ok(judgement);
                }
                None => process.child.kill()?,
            }
        }
        let (symptom, message) = process.post_mortem()?;
        let culprit = culprit.with_context(|| format!("a worker failed: {message}"))?;
        Ok(Judgement {
            finding: Some(Finding::new(culprit, symptom, message)),
            ..Judgement::default()
        })
    }
}

impl Process {
    fn start() -> Result<Self> {
        // Unlike the program's path, this link still leads to it after a rebuild.
        let link = std::path::PathBuf::from("/proc/self/exe");
        let program = if link.exists() {
            link
        } else {
            env::current_exe()?
        };
        let errors = tempfile::tempfile()?;
        let mut child = Command::new(program)
            .args(WORKER_ARGS)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(errors.try_clone()?)
            .spawn()?;
        Ok(Self {
            replies: BufReader::new(child.stdout.take().expect("it was piped")),
            child,
            errors,
            cases: 0,
        })
    }

    fn post_mortem(&mut self) -> Result<(Symptom, String)> {
        let status = self.child.wait()?;
        if matches!(status.signal(), Some(libc::SIGPROF | libc::SIGALRM)) {
            return Ok((Symptom::Timeout, "it ran out of time".to_owned()));
        }
        let mut last_words = Vec::new();
        self.errors.rewind()?;
        (&self.errors).take(2000).read_to_end(&mut last_words)?;
        let message = format!(
            "the process died ({status})\n{}",
            String::from_utf8_lossy(&last_words)
        );
        Ok((Symptom::Crash, message.trim_end().to_owned()))
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        // Waiting closes its input, at which it ends.
        let _ = self.child.wait();
    }
}
