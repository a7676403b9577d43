//! The words at the end of an artifact that say how it was made, and `flyjib info`.
//!
//! An artifact is an ELF file, whose readers pass over whatever follows its sections.

use crate::input::{Contents, Input};
use crate::output;
use anyhow::{Context, Result, bail};
use flyjib::Options;
use std::path::PathBuf;

/// The stamp is text between these two.
const START: u8 = 0;
const END: &[u8] = b"\0flyjib stamp\0";

#[derive(clap::Args)]
pub struct Args {
    /// The output of `flyjib compile` or `wasmtime compile`; `-` is stdin
    #[arg(required_unless_present = "print_passes")]
    file: Option<PathBuf>,
}

impl Args {
    pub fn execute(self) -> Result<()> {
        let input = Input::read(&self.file.context("no input file")?)?;
        let Contents::Artifact(_, bytes) = &input.contents else {
            bail!("{}: this is no artifact of Wasmtime's", input.name);
        };
        let stamp = bytes
            .strip_suffix(END)
            .and_then(|rest| rest.rsplit(|&byte| byte == START).next());
        let text = stamp.map_or(
            "made by: stock Wasmtime, or an embedder".into(),
            String::from_utf8_lossy,
        );
        let lines = text.lines().map(|line| output::printable(line) + "\n");
        output::print(String::from_iter(lines).as_bytes())
    }
}

/// What to append to an artifact. With no passes that is stock's, to the byte.
pub fn of(options: &Options, has_profile: bool) -> Vec<u8> {
    let passes = Vec::from_iter(options.enabled_passes()).join(", ");
    if passes.is_empty() {
        return Vec::new();
    }
    let text = format!(
        "made by: Flyjib {}\npasses: {passes}\nprofile: {}\n",
        env!("CARGO_PKG_VERSION"),
        if has_profile { "yes" } else { "no" },
    );
    [&[START], text.as_bytes(), END].concat()
}
