//! `flyjib explore`: one HTML page on what the passes did to each function.
//!
//! `wasm` or `clif` compiles the input as the other commands do, and makes a `Record` of each
//! function. `page` packs those with the script that shows them.

mod clif;
mod code;
mod difference;
mod lines;
mod page;
mod record;
mod source;
mod wasm;

use crate::input::{Input, Language};
use crate::output;
use anyhow::{Context, Result, ensure};
use flyjib::Options;
use flyjib::cli::{self, Logger, PassFlags};
use record::Record;
use source::Sources;
use std::path::{Path, PathBuf};
use wasmtime_cli_flags::CommonOptions;

#[derive(clap::Args)]
pub struct Args {
    /// A module or component, binary or text, or a CLIF file; `-` is stdin
    #[arg(required_unless_present = "print_passes")]
    file: Option<PathBuf>,

    /// Where to write [default: the input's name with `.html`, in the current folder]
    #[arg(short, long, value_name = "OUT")]
    output: Option<PathBuf>,

    /// Show only the functions whose name holds this text, or that have this index; may be repeated
    #[arg(long = "function", value_name = "PATTERN")]
    patterns: Vec<String>,

    /// Keep at most this many megabytes of code in the page; 0 for no limit
    #[arg(long, value_name = "MB", default_value = "100", value_parser = megabytes)]
    size_limit: usize,

    /// Optimize for this profile, and show the hottest loops first
    #[arg(long, value_name = "FILE", conflicts_with = "stock")]
    profile_use: Option<PathBuf>,

    /// Show source files from this folder too, besides the current one and the input's; may be repeated
    #[arg(long = "source-dir", value_name = "DIR")]
    source_dirs: Vec<PathBuf>,

    #[command(flatten, next_help_heading = "Wasmtime's settings")]
    wasmtime: CommonOptions,

    #[command(flatten)]
    passes: PassFlags,
}

/// What came of compiling a file.
struct Findings {
    /// What kind of file it is.
    kind: &'static str,
    /// How many functions it has.
    total: usize,
    /// Those that the filter admits, in order.
    records: Vec<Record>,
    /// Whether the functions have lost their names.
    is_stripped: bool,
}

/// The patterns of `--function`.
struct Filter(Vec<String>);

impl Args {
    pub fn execute(mut self) -> Result<()> {
        let file = self.file.context("no input file")?;
        let output = output::path_for(&file, self.output, "html")?;
        let options = with_all_texts(&self.passes)?;
        let passes = options.enabled_passes().collect();
        let settings = self.wasmtime.to_string();

        let input = Input::read(&file)?;
        let filter = Filter(self.patterns);
        let findings = match is_clif(&file, &input) {
            true => {
                ensure!(
                    self.profile_use.is_none(),
                    "{}: a profile is of Wasm, and this is CLIF",
                    input.name
                );
                output::ensure_apart(&[&file], &[&output])?;
                Logger::new(None).install();
                clif::explore(&input, self.wasmtime, options, &filter)?
            }
            false => {
                let config = cli::wasmtime_config(&mut self.wasmtime)?;
                let mut inputs = crate::wasm::with_settings_files(&[&file], &self.wasmtime);
                inputs.extend(self.profile_use.as_deref());
                output::ensure_apart(&inputs, &[&output])?;
                Logger::new(self.wasmtime.debug.logging).install_behind_tap();
                let profile = self
                    .profile_use
                    .as_deref()
                    .map(|path| crate::wasm::read_profile(path, &input));
                let sources = Sources::within(&file, &self.source_dirs)?;
                wasm::explore(
                    &input,
                    (config, options),
                    profile.transpose()?,
                    sources,
                    &filter,
                )?
            }
        };
        ensure!(
            filter.0.is_empty() || !findings.records.is_empty(),
            "{}: no function matches `{}`",
            input.name,
            filter.0.join("` or `")
        );

        let about = page::About {
            file: &input.name,
            settings: settings.trim(),
            passes,
            patterns: &filter.0,
        };
        let page = page::render(&about, findings, self.size_limit)?;
        output::write(&output, page.html.as_bytes())?;
        if page.left_out > 0 {
            log::warn!(
                "the page lacks the code of {} of its functions; choose some with `--function`, \
                 or raise `--size-limit`",
                page.left_out
            );
        }
        Ok(())
    }
}

impl Filter {
    fn admits(&self, name: &str, index: u32) -> bool {
        let matches = |pattern: &String| match pattern.parse::<u32>() {
            Ok(number) => number == index,
            Err(_) => name.contains(pattern),
        };
        self.0.is_empty() || self.0.iter().any(matches)
    }
}

fn megabytes(text: &str) -> Result<usize> {
    let number: f64 = text.parse()?;
    ensure!(number >= 0.0, "it must be 0 or more");
    Ok(match number == 0.0 {
        true => usize::MAX,
        false => (number * 1e6) as usize,
    })
}

/// The options for the chosen passes, each keeping its output. Stock's code is that of no passes.
fn with_all_texts(flags: &PassFlags) -> Result<Options> {
    let options = flags.options()?;
    let options = options.unwrap_or_else(|| Options::default().no_passes());
    let mut passes = options.enabled_passes();
    Ok(passes.try_fold(options, Options::print_after)?)
}

/// Whether the input is CLIF, by its extension or else by its first line that is not a comment.
fn is_clif(file: &Path, input: &Input) -> bool {
    match file.extension().and_then(|extension| extension.to_str()) {
        Some("clif") => true,
        Some("wasm" | "wat" | "cwasm") => false,
        _ => input.language() == Some(Language::Clif),
    }
}
