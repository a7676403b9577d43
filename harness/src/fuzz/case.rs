//! A program with its settings and inputs, and the text file that holds all three.
//!
//! ```text
//! ;; language: wasm
//! ;; settings: --bounds=checked --passes=vectorize
//! ;; input: 0(1024, 0xfffffff0, 33) memory=boundary-i16
//! (module ...)
//! ```
//!
//! The header is made of comments, so other tools read the file as plain Wasm text or CLIF.

use super::image::Image;
use super::settings::Settings;
use anyhow::{Context, Result, bail, ensure};
use std::path::Path;
use std::str::FromStr;
use std::{fmt, fs};

/// All that is needed to repeat one comparison.
#[derive(Clone, Debug)]
pub struct Case {
    pub language: Language,
    /// Free text, such as where the case came from.
    pub notes: Vec<String>,
    pub settings: Settings,
    pub inputs: Vec<Input>,
    pub program: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Language {
    Wasm,
    Clif,
}

/// One call. Each starts from a fresh state.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Input {
    /// Counts a module's exported functions, or a CLIF file's functions, round and round.
    pub function: usize,
    /// Those that are missing are zero.
    pub arguments: Vec<Argument>,
    pub image: Image,
    /// Used only if the settings turn fuel on. The default is plenty.
    pub fuel: Option<u64>,
    /// The seed of a host that ends fuel, yields and takes epochs, and changes the store meanwhile.
    /// It overrides `fuel`.
    pub interrupts: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Argument {
    Bits(u64),
    /// A pointer, as an offset from the start of the memory.
    Address(i64),
}

impl Input {
    /// The same call, with a host that leaves it alone.
    pub fn uninterrupted(&self) -> Self {
        Self {
            interrupts: None,
            ..self.clone()
        }
    }

    /// The arguments for a memory that starts at `base`, and then zeros.
    pub fn bits(&self, base: u64) -> impl Iterator<Item = u64> {
        let given = self.arguments.iter().map(move |argument| match *argument {
            Argument::Bits(bits) => bits,
            Argument::Address(offset) => base.wrapping_add_signed(offset),
        });
        given.chain(std::iter::repeat(0))
    }
}

impl Language {
    pub fn extension(self) -> &'static str {
        match self {
            Self::Wasm => "wat",
            Self::Clif => "clif",
        }
    }

    fn name(self) -> &'static str {
        match self {
            Self::Wasm => "wasm",
            Self::Clif => "clif",
        }
    }
}

impl Case {
    pub fn read(path: &Path) -> Result<Self> {
        let case = flyjib::cli::read_text(path).map_err(anyhow::Error::from);
        let case = case.and_then(|text| text.parse());
        case.with_context(|| format!("cannot read {}", path.display()))
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        let folder = path.parent().unwrap_or(Path::new(""));
        let written = fs::create_dir_all(folder).and_then(|()| fs::write(path, self.to_string()));
        written.with_context(|| format!("cannot write {}", path.display()))
    }
}

impl fmt::Display for Case {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, ";; language: {}", self.language.name())?;
        for line in self.notes.iter().flat_map(|note| note.lines()) {
            writeln!(f, ";; note: {line}")?;
        }
        writeln!(
            f,
            "{}",
            format!(";; settings: {}", self.settings).trim_end()
        )?;
        for input in &self.inputs {
            writeln!(f, ";; input: {input}")?;
        }
        f.write_str(&self.program)
    }
}

impl FromStr for Case {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let text = text.replace('\t', " ");
        let mut lines = text.split_inclusive('\n').zip(1..).peekable();
        let language = match lines.next().map(|(line, _)| line.trim_end()) {
            Some(";; language: wasm") => Language::Wasm,
            Some(";; language: clif") => Language::Clif,
            _ => bail!("line 1: expected `;; language: wasm` or `;; language: clif`"),
        };
        let (mut notes, mut settings, mut inputs) = (Vec::new(), Settings::default(), Vec::new());
        while let Some((line, number)) = lines.next_if(|(line, _)| line.starts_with(";; ")) {
            let place = || format!("line {number}");
            match line[3..]
                .split_once(':')
                .map(|(key, value)| (key, value.trim()))
            {
                Some(("note", note)) => notes.push(note.to_owned()),
                Some(("settings", flags)) => settings = flags.parse().with_context(place)?,
                Some(("input", input)) => inputs.push(input.parse().with_context(place)?),
                _ => bail!("line {number}: expected `note:`, `settings:` or `input:`"),
            }
        }
        let program: String = lines.map(|(line, _)| line).collect();
        ensure!(!program.trim().is_empty(), "no program follows the header");
        Ok(Self {
            language,
            notes,
            settings,
            inputs,
            program,
        })
    }
}

impl fmt::Display for Input {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{}(", self.function)?;
        for (index, argument) in self.arguments.iter().enumerate() {
            f.write_str(if index > 0 { ", " } else { "" })?;
            match argument {
                Argument::Bits(bits @ ..=0xf_ffff) => write!(f, "{bits}")?,
                Argument::Bits(bits) => write!(f, "{bits:#x}")?,
                Argument::Address(offset) => write!(f, "@{offset}")?,
            }
        }
        write!(f, ") memory={}", self.image)?;
        self.fuel.map_or(Ok(()), |fuel| write!(f, " fuel={fuel}"))?;
        (self.interrupts).map_or(Ok(()), |seed| write!(f, " interrupts={seed}"))
    }
}

impl FromStr for Input {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let (function, rest) = text.split_once('(').context("expected `(`")?;
        let (arguments, options) = rest.split_once(')').context("expected `)`")?;
        let arguments = arguments
            .split(',')
            .map(str::trim)
            .filter(|a| !a.is_empty());
        let mut input = Self {
            function: function.parse().context("expected a function's number")?,
            arguments: arguments.map(str::parse).collect::<Result<_>>()?,
            image: Image::default(),
            fuel: None,
            interrupts: None,
        };
        for option in options.split_whitespace() {
            match option.split_once('=') {
                Some(("memory", name)) => input.image = name.parse()?,
                Some(("fuel", amount)) => input.fuel = Some(amount.parse().context("bad fuel")?),
                Some(("interrupts", seed)) => {
                    input.interrupts = Some(seed.parse().context("bad seed")?);
                }
                _ => bail!("expected `memory=`, `fuel=` or `interrupts=`, not `{option}`"),
            }
        }
        Ok(input)
    }
}

impl FromStr for Argument {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let argument = match (text.strip_prefix('@'), text.strip_prefix("0x")) {
            (Some(offset), _) => offset.parse().map(Self::Address),
            (_, Some(digits)) => u64::from_str_radix(digits, 16).map(Self::Bits),
            _ => text.parse().map(Self::Bits),
        };
        argument.with_context(|| format!("bad argument `{text}`"))
    }
}
