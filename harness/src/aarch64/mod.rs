//! Executes aarch64 code under qemu-user: CLIF functions, and Wasm modules.

mod program;
mod wasm;

pub use program::Program;
pub use wasm::{Setting, run_wasm};

use anyhow::{Context, Result, bail};
use std::env;
use std::io::{Seek, Write};
use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use target_lexicon::Triple;

const QEMU: &str = "qemu-aarch64";
const GCC: &str = "aarch64-linux-gnu-gcc";
const TRIPLE: &str = "aarch64-unknown-linux-gnu";

/// What is to be run.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Need {
    /// CLIF functions, which need a cross linker.
    Clif,
    /// Wasm modules, which need a Wasmtime built for aarch64.
    Wasm,
}

/// The missing tool, if there is one. Under `FLYJIB_REQUIRE_TOOLS` that is an error.
pub fn reason_to_skip(need: Need) -> Result<Option<String>> {
    let search = env::var_os("PATH").unwrap_or_default();
    let on_path = |tool| env::split_paths(&search).any(|folder| folder.join(tool).is_file());
    let missing = match need {
        _ if !on_path(QEMU) => QEMU.to_owned(),
        Need::Clif if !on_path(GCC) => GCC.to_owned(),
        Need::Wasm if !runner().is_file() => runner().display().to_string(),
        _ => return Ok(None),
    };
    let reason = format!("{missing} is missing; .ci/install-aarch64 installs it");
    if env::var_os("FLYJIB_REQUIRE_TOOLS").is_some() {
        bail!(reason);
    }
    Ok(Some(reason))
}

/// The system that the code runs on.
pub fn triple() -> Triple {
    TRIPLE.parse().expect("a valid triple")
}

/// Where `.ci/install-aarch64` puts the Wasm runner.
fn runner() -> PathBuf {
    let cache = env::home_dir().unwrap_or_default().join(".cache/flyjib");
    cache.join(format!(
        "aarch64-runner/{TRIPLE}/release/flyjib-aarch64-runner"
    ))
}

/// A command that runs `executable` on a processor with every feature.
fn qemu(executable: &Path) -> Command {
    let mut command = Command::new(QEMU);
    // The architecture's own algorithm for signing pointers is slow to emulate.
    command
        .args(["-cpu", "max,pauth-impdef=on"])
        .arg(executable);
    command
}

/// Runs `command` on `input`. That comes from a file, where a pipe could fill up and block.
fn feed(command: &mut Command, input: &[u8]) -> Result<Output> {
    let mut stdin = tempfile::tempfile().context("cannot create a temporary file")?;
    stdin.write_all(input)?;
    stdin.rewind()?;
    let output = command.stdin(stdin).output();
    output.with_context(|| format!("cannot start {}", command.get_program().display()))
}

/// As [`feed`], for a command that must succeed.
fn output_of(command: &mut Command, input: &[u8]) -> Result<Vec<u8>> {
    let output = feed(command, input)?;
    if !output.status.success() {
        let (program, status) = (command.get_program().display(), output.status);
        let complaint = String::from_utf8_lossy(&output.stderr);
        bail!("{program} failed ({status}): {}", complaint.trim_end());
    }
    Ok(output.stdout)
}
