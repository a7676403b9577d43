//! Chooses one ISA from `--target` and a file's `set` and `target` lines.
//!
//! Cranelift's reader keeps neither their text nor a line for a back end that is not built in, so
//! they are read here and hidden from it.

use anyhow::{Context, Result, anyhow, bail};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use cranelift_reader::{Location, ParseError};
use target_lexicon::{Architecture, Triple};

pub struct Target {
    pub isa: OwnedTargetIsa,
    /// The `set` and `target` lines that choose it again.
    pub header: String,
}

/// A file's `set` and `target` lines.
pub struct Header<'a> {
    name: &'a str,
    settings: Vec<Line<'a>>,
    targets: Vec<Line<'a>>,
}

/// A line's number, and what follows its keyword.
#[derive(Clone, Copy)]
struct Line<'a> {
    number: usize,
    text: &'a str,
}

impl<'a> Header<'a> {
    /// Reads the header, and also gives `text` with its lines emptied.
    pub fn extract(name: &'a str, text: &'a str) -> Result<(Self, String)> {
        let (mut settings, mut targets, mut rest) = (Vec::new(), Vec::new(), String::new());
        let mut in_header = true;
        for (number, whole) in (1..).zip(text.lines()) {
            let code = whole.split(';').next().unwrap_or(whole).trim();
            let (keyword, text) = code.split_once(char::is_whitespace).unwrap_or((code, ""));
            let text = text.trim();
            in_header &= keyword != "function";
            match keyword {
                "set" if in_header => settings.push(Line { number, text }),
                "target" if in_header => targets.push(Line { number, text }),
                _ => rest += whole,
            }
            rest.push('\n');
        }
        rest.truncate(rest.trim_end().len());
        if let (Some(set), Some(target)) = (settings.last(), targets.last())
            && set.number > target.number
        {
            bail!(
                "{name}:{}: `set` has no effect after the last `target`",
                set.number
            );
        }
        Ok((
            Self {
                name,
                settings,
                targets,
            },
            rest,
        ))
    }

    /// The flag wins, but takes its CPU flags from a line for the same architecture if it has none.
    /// Without it, a line for this machine wins, then any other, then this machine as it is.
    pub fn choose(&self, flag: Option<&str>) -> Result<Target> {
        let lines = || self.targets.iter().copied();
        let line_for = |wanted| lines().find(|line| architecture(line.text) == Some(wanted));
        let chosen = match flag {
            Some(spec) if spec.contains(' ') => None,
            Some(spec) => architecture(spec).and_then(line_for),
            None => line_for(Triple::host().architecture)
                .or_else(|| lines().find(|line| builder(line.text).is_ok()))
                .or_else(|| lines().next()),
        };
        let spec = match (flag, chosen) {
            (Some(triple), Some(line)) => {
                let cpu_flags = line.text.split_whitespace().skip(1);
                cpu_flags.fold(triple.to_owned(), |spec, flag| spec + " " + flag)
            }
            (Some(spec), None) => spec.to_owned(),
            (None, Some(line)) => line.text.to_owned(),
            (None, None) => native_spec()?,
        };
        let (flags, header) =
            self.settings_before(chosen.map_or(usize::MAX, |line| line.number))?;
        let isa = builder(&spec).and_then(|builder| Ok(builder.finish(flags)?));
        Ok(Target {
            isa: isa.with_context(|| chosen.map_or("--target".to_owned(), |line| self.at(line)))?,
            header: format!("{header}target {spec}\n"),
        })
    }

    /// The settings that are in force at line `end`, and their text.
    fn settings_before(&self, end: usize) -> Result<(settings::Flags, String)> {
        let (mut builder, mut text) = (settings::builder(), String::new());
        // Cranelift's default is not to optimize, which no one who runs `opt` means.
        builder.set("opt_level", "speed")?;
        for &line in self.settings.iter().filter(|line| line.number < end) {
            apply(line.text.split_whitespace(), &mut builder).with_context(|| self.at(line))?;
            text += &format!("set {}\n", line.text);
        }
        if !text.contains("opt_level") {
            text += "set opt_level=speed\n";
        }
        Ok((settings::Flags::new(builder), text))
    }

    fn at(&self, line: Line) -> String {
        format!("{}:{}", self.name, line.number)
    }
}

fn architecture(spec: &str) -> Option<Architecture> {
    let triple: Triple = spec.split_whitespace().next()?.parse().ok()?;
    Some(triple.architecture)
}

fn builder(spec: &str) -> Result<isa::Builder> {
    let mut words = spec.split_whitespace();
    let name = words.next().context("the target is empty")?;
    flyjib::cli::check_target(name)?;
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
