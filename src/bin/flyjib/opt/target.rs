//! Chooses one ISA from `--target` and a file's `set` and `target` lines.

use anyhow::{Context, Result, anyhow};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_reader::{Location, ParseError};
use target_lexicon::{Architecture, Triple};

pub struct Target {
    pub isa: OwnedTargetIsa,
    /// The `set` and `target` lines that choose it again.
    pub header: String,
}

/// A `target` line, and the settings that are in force there.
#[derive(Clone, Copy)]
struct Candidate<'a> {
    spec: &'a str,
    settings: usize,
}

impl Target {
    /// The flag wins, but takes its CPU flags from a line for the same architecture if it has none.
    /// Without it, a line for this machine wins, then any other, then this machine as it is.
    pub fn choose(text: &str, flag: Option<&str>) -> Result<Self> {
        let (settings, candidates) = read_header(text);
        let line_for = |wanted| {
            let mut lines = candidates.iter().copied();
            lines.find(|line| architecture(line.spec) == Some(wanted))
        };
        let chosen = match flag {
            Some(spec) if spec.contains(' ') => None,
            Some(spec) => architecture(spec).and_then(line_for),
            None => line_for(Triple::host().architecture).or_else(|| {
                let mut lines = candidates.iter().copied();
                let usable = lines.find(|line| builder(line.spec).is_ok());
                usable.or(candidates.first().copied())
            }),
        };
        let spec = match (flag, chosen) {
            (Some(triple), Some(line)) => {
                let cpu_flags = line.spec.split_whitespace().skip(1);
                cpu_flags.fold(triple.to_owned(), |spec, flag| spec + " " + flag)
            }
            (Some(spec), None) => spec.to_owned(),
            (None, Some(line)) => line.spec.to_owned(),
            (None, None) => native_spec()?,
        };
        let in_force = chosen.map_or(settings.len(), |line| line.settings);
        Self::new(&settings[..in_force], &spec)
    }

    fn new(settings: &[&str], spec: &str) -> Result<Self> {
        // Cranelift's default is not to optimize, which no one who runs `opt` means.
        let mut lines = settings.to_vec();
        if !lines.iter().any(|line| line.contains("opt_level")) {
            lines.insert(0, "opt_level=speed");
        }
        let mut shared = settings::builder();
        apply(lines.iter().flat_map(|s| s.split_whitespace()), &mut shared)?;
        let header: String = lines.iter().map(|line| format!("set {line}\n")).collect();
        Ok(Self {
            isa: builder(spec)?.finish(settings::Flags::new(shared))?,
            header: format!("{header}target {spec}\n"),
        })
    }
}

/// The reader has checked these lines already, but it does not keep their text.
fn read_header(text: &str) -> (Vec<&str>, Vec<Candidate<'_>>) {
    let (mut settings, mut candidates) = (Vec::new(), Vec::new());
    for line in text.lines() {
        let code = line.split(';').next().unwrap_or(line).trim();
        match code.split_once(char::is_whitespace) {
            Some(("set", options)) => settings.push(options.trim()),
            Some(("target", spec)) => candidates.push(Candidate {
                spec: spec.trim(),
                settings: settings.len(),
            }),
            Some(("function", _)) => break,
            _ => {}
        }
    }
    (settings, candidates)
}

fn architecture(spec: &str) -> Option<Architecture> {
    let triple: Triple = spec.split_whitespace().next()?.parse().ok()?;
    Some(triple.architecture)
}

fn builder(spec: &str) -> Result<isa::Builder> {
    let mut words = spec.split_whitespace();
    let name = words.next().context("the target is empty")?;
    let triple = name.parse().map_err(|error| anyhow!("{error}"));
    let mut builder = triple
        .and_then(|triple| Ok(isa::lookup(triple)?))
        .with_context(|| format!("unsupported target `{name}`"))?;
    apply(words, &mut builder)?;
    Ok(builder)
}

fn apply<'a>(options: impl Iterator<Item = &'a str>, to: &mut dyn Configurable) -> Result<()> {
    cranelift_reader::parse_options(options, to, Location::default())
        .map_err(|error| anyhow!(ParseError::from(error).message))
}

/// This machine, as a `target` line would name it.
fn native_spec() -> Result<String> {
    let builder = cranelift_native::builder().map_err(|cause| anyhow!(cause))?;
    let isa = builder.finish(settings::Flags::new(settings::builder()))?;
    let flags = isa.isa_flags().into_iter();
    let present = flags.filter(|flag| flag.as_bool() == Some(true));
    Ok(present.fold(isa.triple().to_string(), |spec, flag| {
        spec + " " + flag.name
    }))
}
