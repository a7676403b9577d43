//! A file's `set` and `target` lines, and the ISAs that a test makes of them.
//!
//! Cranelift's reader drops the targets that it was built without, and keeps no record of which
//! settings a file named, so these lines are read here.

use super::Machine;
use anyhow::{Context, Result, anyhow};
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable, Flags};
use cranelift_reader::{Location, ParseError};
use target_lexicon::Triple;

/// The `set` lines so far.
#[derive(Clone)]
pub(super) struct Shared {
    builder: settings::Builder,
    names_opt_level: bool,
}

impl Shared {
    pub fn new() -> Result<Self> {
        let mut builder = settings::builder();
        // The first two are as in Cranelift's runner, so that listings match its expectations.
        builder.set("unwind_info", "false")?;
        builder.enable("machine_code_cfg_info")?;
        builder.enable("regalloc_checker")?;
        Ok(Self {
            builder,
            names_opt_level: false,
        })
    }

    /// Reads what follows the word `set`.
    pub fn set(&mut self, words: &str) -> Result<()> {
        self.names_opt_level |= words
            .split_whitespace()
            .any(|w| w.starts_with("opt_level="));
        configure(&mut self.builder, words)
    }

    pub fn flags(&self) -> Flags {
        Flags::new(self.builder.clone())
    }
}

fn configure(builder: &mut dyn Configurable, words: &str) -> Result<()> {
    cranelift_reader::parse_options(words.split_whitespace(), builder, Location::default())
        .map_err(|error| anyhow!(ParseError::from(error).message))
}

/// A `target` line that this build can compile for.
pub(super) struct Target {
    triple: Triple,
    features: String,
    shared: Shared,
}

/// One way to compile a file.
pub(super) struct Variant {
    pub isa: OwnedTargetIsa,
    /// Such as `x86_64 has_avx, opt_level=speed`.
    pub label: String,
}

impl Target {
    /// Reads what follows the word `target`. None is a real target that this build lacks.
    pub fn parse(words: &str, shared: &Shared) -> Result<Option<Self>> {
        let (name, features) = words.split_once(char::is_whitespace).unwrap_or((words, ""));
        let triple: Triple = name
            .parse()
            .map_err(|error| anyhow!("unknown target `{name}`: {error}"))?;
        if isa::lookup(triple.clone()).is_err() {
            return Ok(None);
        }
        let target = Self {
            triple,
            features: features.trim().to_owned(),
            shared: shared.clone(),
        };
        target.as_written()?;
        Ok(Some(target))
    }

    /// What a file with no `target` line is compiled for.
    pub fn implied(machine: Machine, shared: &Shared) -> Self {
        Self {
            triple: machine.triple(),
            features: String::new(),
            shared: shared.clone(),
        }
    }

    pub fn is_for(&self, machine: Machine) -> bool {
        self.triple.architecture == machine.triple().architecture
    }

    /// The ISA that the file describes.
    pub fn as_written(&self) -> Result<Variant> {
        self.variant(&self.builder(self.triple.clone())?, &self.features, None)
    }

    /// The ISAs worth trying on `machine`: also this processor's features where the line names
    /// none, and also `speed` where the file names no `opt_level`.
    pub fn variants(&self, machine: Machine) -> Result<Vec<Variant>> {
        let triple = match self.is_for(machine) {
            true => machine.triple(),
            false => self.triple.clone(),
        };
        let mut builders = vec![(self.builder(triple)?, &self.features[..])];
        if machine == Machine::Host && self.is_for(machine) && self.features.is_empty() {
            let native = cranelift_native::builder().map_err(|error| anyhow!(error))?;
            builders.push((native, "with this machine's features"));
        }
        let mut variants = Vec::new();
        for (builder, features) in builders {
            variants.push(self.variant(&builder, features, None)?);
            if !self.shared.names_opt_level {
                variants.push(self.variant(&builder, features, Some("speed"))?);
            }
        }
        Ok(variants)
    }

    fn builder(&self, triple: Triple) -> Result<isa::Builder> {
        let mut builder = isa::lookup(triple)?;
        configure(&mut builder, &self.features)?;
        Ok(builder)
    }

    fn variant(
        &self,
        builder: &isa::Builder,
        features: &str,
        opt_level: Option<&str>,
    ) -> Result<Variant> {
        let mut shared = self.shared.clone();
        if let Some(level) = opt_level {
            shared.builder.set("opt_level", level)?;
        }
        let isa = builder.finish(shared.flags());
        let isa = isa.context("these settings do not suit the target")?;
        let target = format!("{} {features}", self.triple.architecture);
        let label = format!("{}, opt_level={}", target.trim(), isa.flags().opt_level());
        Ok(Variant { isa, label })
    }
}

impl Machine {
    fn triple(self) -> Triple {
        match self {
            Self::Host | Self::SimdGpu => Triple::host(),
            Self::Aarch64 => crate::aarch64::triple(),
        }
    }

    /// Why a test has nothing to do here.
    pub(super) fn no_target(self) -> String {
        format!("the file has no `target {}`", self.triple().architecture)
    }
}
