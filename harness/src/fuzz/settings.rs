//! The compiler's settings for one case, spelled as flags.

use super::dice::Dice;
use super::oracle::Injection;
use anyhow::{Result, anyhow};
use clap::{Parser, ValueEnum};
use flyjib::cli::PassFlags;
use flyjib::gpu;
use std::fmt;
use std::str::FromStr;

/// How a case is compiled. The default is Wasmtime's.
#[derive(Parser, Clone, Debug, Default)]
#[command(no_binary_name = true, disable_help_flag = true)]
pub struct Settings {
    #[arg(long, default_value = "reserved")]
    pub bounds: Bounds,
    #[arg(long, default_value = "native")]
    pub cpu: Cpu,
    #[arg(long)]
    pub no_spectre: bool,
    #[arg(long)]
    pub fuel: bool,
    #[arg(long)]
    pub epochs: bool,
    /// Has the optimized code advance the epoch whenever it reads it.
    #[arg(long)]
    pub ticks: bool,
    /// Calls on a fiber, where fuel and epochs may yield.
    #[arg(long = "async")]
    pub is_async: bool,
    /// Uses the pooling allocator.
    #[arg(long)]
    pub pooling: bool,
    /// Has Wasmtime inline calls. Inlined code has no source locations.
    #[arg(long)]
    pub inlining: bool,
    /// Optimizes the functions of CLIF together.
    #[arg(long)]
    pub module: bool,
    /// Gives the passes a profile of random numbers from this seed.
    #[arg(long)]
    pub profile: Option<u64>,
    /// Has the code record a profile, in place of being optimized.
    #[arg(long, conflicts_with = "profile")]
    pub counters: bool,
    /// Allows shared memories.
    #[arg(long)]
    pub threads: bool,
    #[arg(long)]
    pub canonical_nans: bool,
    /// Leaves out Cranelift's own optimizations after the passes.
    #[arg(long)]
    pub no_egraph: bool,
    /// Turns on regalloc2's checker, which is slow.
    #[arg(long)]
    pub check_regalloc: bool,
    /// Also runs the inputs as the lanes of a GPU of this width.
    #[arg(long)]
    pub gpu: Option<u32>,
    #[arg(long)]
    pub gpu_registers: Option<u32>,
    /// Treats each partial write as a read and a write.
    #[arg(long)]
    pub gpu_no_chains: bool,
    #[arg(long)]
    pub inject: Option<Injection>,
    #[command(flatten)]
    pub passes: PassFlags,
}

/// How accesses are kept inside a Wasm memory.
#[derive(ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Bounds {
    /// 4 GiB and a guard region are reserved.
    #[default]
    Reserved,
    /// 4 GiB are reserved, with one page as the guard.
    ThinGuard,
    /// Checks against a small reservation that never moves.
    Fixed,
    /// Checks against the length, with a guard for small offsets.
    Guarded,
    /// Checks against the length alone.
    Checked,
    /// Checks against the length, and traps without signals.
    NoSignals,
}

/// What a campaign may require of every case.
#[derive(ValueEnum, Clone, Copy, Debug, PartialEq, Eq)]
pub enum Requirement {
    /// The engine consumes fuel
    Fuel,
    /// The engine has epochs
    Epochs,
    /// Calls run on a fiber
    Async,
    /// Instances come from the pooling allocator
    Pooling,
    /// Accesses have explicit bounds checks
    Checks,
    /// The passes get a random profile
    Profile,
}

/// The newest x86-64 extensions that may be used. Other processors use all that they have.
#[derive(ValueEnum, Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Cpu {
    Sse2,
    Ssse3,
    Sse42,
    Avx2,
    #[default]
    Native,
}

impl Cpu {
    /// The flags of Cranelift's to turn off.
    pub fn missing_features(self) -> impl Iterator<Item = String> {
        const ADDED_BY_NEXT: [&str; 4] = [
            "sse3 ssse3",
            "sse41 sse42 popcnt",
            "avx avx2 fma bmi1 bmi2 lzcnt",
            "avx512bitalg avx512dq avx512f avx512vbmi avx512vl avx512vnni",
        ];
        let level = if cfg!(target_arch = "x86_64") {
            self
        } else {
            Self::Native
        };
        let features = ADDED_BY_NEXT[level as usize..]
            .iter()
            .flat_map(|names| names.split(' '));
        features.map(|name| format!("has_{name}"))
    }
}

impl Settings {
    /// Random settings, under which the passes `aims` mostly run.
    pub fn choose(dice: &mut Dice, aims: &[&str]) -> Self {
        use {Bounds::*, Cpu::*};
        // A pass that runs alone sees the input as the generator made it.
        let alone = dice
            .percent(15)
            .then(|| dice.bits() as usize % flyjib_passes::all_passes().count());
        let extras = dice.percent(25);
        let passes = flyjib_passes::all_passes()
            .enumerate()
            .filter(|(row, pass)| match alone {
                Some(alone) => *row == alone || (aims.contains(&pass.name) && !pass.by_default),
                // The variants for tests would take every nest from the pass that is aimed at.
                None if !flyjib::passes().any(|listed| listed == *pass) => {
                    aims.contains(&pass.name)
                }
                None => pass.by_default || extras || aims.contains(&pass.name),
            });
        let mut settings = Self {
            bounds: dice.weighted(&[
                (10, Reserved),
                (1, ThinGuard),
                (1, Fixed),
                (3, Guarded),
                (3, Checked),
                (2, NoSignals),
            ]),
            cpu: dice.weighted(&[(5, Native), (1, Avx2), (2, Sse42), (1, Ssse3), (2, Sse2)]),
            no_spectre: dice.percent(30),
            fuel: dice.percent(20),
            epochs: dice.percent(20),
            threads: dice.percent(15),
            canonical_nans: dice.percent(25),
            no_egraph: dice.percent(8),
            gpu: None,
            gpu_registers: None,
            gpu_no_chains: false,
            inject: None,
            passes: PassFlags {
                passes: Some(passes.map(|(_, pass)| pass.name.to_owned()).collect()),
                hub_flag_limit: dice.percent(30).then(|| dice.below(3) as u32),
                ..PassFlags::default()
            },
            check_regalloc: dice.percent(10),
            inlining: dice.percent(12),
            ticks: dice.percent(50),
            is_async: dice.percent(60),
            pooling: dice.percent(10),
            module: false,
            profile: None,
            counters: false,
        };
        // At the default, no loop of a case would need a second chunk.
        settings.passes.poll_work_limit = dice.percent(75).then(|| 1 << dice.between(7, 14));
        let seed = dice.bits() >> 48;
        (settings.profile, settings.counters) = dice.weighted(&[
            (40, (None, false)),
            (9, (Some(seed), false)),
            (1, (None, true)),
        ]);
        settings
    }

    /// These settings, changed to meet `requirements`, and without those that cannot take effect.
    pub fn meeting(mut self, requirements: &[Requirement]) -> Self {
        for requirement in requirements {
            match (requirement, self.bounds) {
                (Requirement::Fuel, _) => self.fuel = true,
                (Requirement::Epochs, _) => self.epochs = true,
                (Requirement::Async, _) => self.is_async = true,
                (Requirement::Pooling, _) => self.pooling = true,
                (Requirement::Checks, Bounds::Reserved) => self.bounds = Bounds::Checked,
                (Requirement::Checks, Bounds::ThinGuard) => self.bounds = Bounds::Guarded,
                (Requirement::Checks, _) => {}
                (Requirement::Profile, _) => {
                    (self.profile, self.counters) = (self.profile.or(Some(0)), false);
                }
            }
        }
        self.ticks &= self.epochs;
        self.passes.poll_work_limit.take_if(|_| !self.epochs);
        self.is_async &= self.fuel || self.epochs || requirements.contains(&Requirement::Async);
        // The reference would inline, and counting code does not.
        self.inlining &= !self.counters;
        // A pool holds no shared memory.
        self.threads &= !self.pooling;
        self
    }

    /// Whether a memory may have 4 GiB. Without signals, it would be filled with zeros.
    pub fn allows_4_gib(&self) -> bool {
        !self.pooling && !matches!(self.bounds, Bounds::Fixed | Bounds::NoSignals)
    }

    /// Only the settings that mean something outside Wasmtime.
    pub fn without_wasm(self) -> Self {
        Self {
            bounds: Bounds::default(),
            no_spectre: false,
            fuel: false,
            epochs: false,
            ticks: false,
            is_async: false,
            pooling: false,
            inlining: false,
            threads: false,
            profile: None,
            counters: false,
            ..self
        }
    }

    /// Adds a GPU, which mostly has few registers, and leaves the CPU only the passes `aims`.
    pub fn with_gpu(mut self, dice: &mut Dice, aims: &[&str]) -> Self {
        let width = dice.pick(gpu::Width::ALL);
        let fewest = gpu::Options::fewest_registers(width);
        self.no_egraph = true;
        self.gpu = Some(width.lanes());
        self.gpu_registers = dice.pick(&[None, Some(fewest), Some(fewest + width.lanes() / 4)]);
        self.gpu_no_chains = dice.percent(10);
        self.passes.passes = Some(aims.iter().map(|&name| name.to_owned()).collect());
        self
    }

    /// The same settings with no plug-in.
    pub fn stock(&self) -> Self {
        Self {
            inject: None,
            check_regalloc: false,
            profile: None,
            counters: false,
            passes: PassFlags {
                stock: true,
                ..PassFlags::default()
            },
            ..self.clone()
        }
    }

    /// The settings of the code whose behaviour is right by definition.
    pub fn reference(&self) -> Self {
        Self {
            no_egraph: true,
            ..self.stock()
        }
    }

    /// The same settings with no pass after Cranelift's optimizer.
    pub fn without_late_passes(&self) -> Self {
        let late = flyjib_passes::all_passes().filter(|pass| pass.is_late);
        let mut settings = self.clone();
        (settings.passes.skip_pass).extend(late.map(|pass| pass.name.to_owned()));
        settings
    }

    /// The flags that differ from the default, each with its value.
    pub fn flags(&self) -> Vec<String> {
        let passes = &self.passes;
        let switches = [
            ("no-spectre", self.no_spectre),
            ("fuel", self.fuel),
            ("epochs", self.epochs),
            ("ticks", self.ticks),
            ("async", self.is_async),
            ("pooling", self.pooling),
            ("module", self.module),
            ("inlining", self.inlining),
            ("counters", self.counters),
            ("threads", self.threads),
            ("canonical-nans", self.canonical_nans),
            ("no-egraph", self.no_egraph),
            ("check-regalloc", self.check_regalloc),
            ("gpu-no-chains", self.gpu_no_chains),
            ("stock", passes.stock),
        ];
        let skipped = Some(passes.skip_pass.join(",")).filter(|names| !names.is_empty());
        let options = [
            ("bounds", unless_default(self.bounds)),
            ("cpu", unless_default(self.cpu)),
            ("profile", self.profile.map(|seed| seed.to_string())),
            ("gpu", self.gpu.map(|lanes| lanes.to_string())),
            ("gpu-registers", self.gpu_registers.map(|n| n.to_string())),
            (
                "passes",
                passes.passes.as_ref().map(|names| names.join(",")),
            ),
            ("skip-pass", skipped),
            (
                "opt-bisect-limit",
                passes.opt_bisect_limit.map(|limit| limit.to_string()),
            ),
            (
                "hub-flag-limit",
                passes.hub_flag_limit.map(|limit| limit.to_string()),
            ),
            (
                "poll-work-limit",
                passes.poll_work_limit.map(|limit| limit.to_string()),
            ),
            ("inject", self.inject.as_ref().map(Injection::to_string)),
        ];
        let switches = switches.iter().filter(|switch| switch.1);
        let switches = switches.map(|(name, _)| format!("--{name}"));
        let options = options.into_iter();
        let options = options.filter_map(|(name, value)| Some(format!("--{name}={}", value?)));
        switches.chain(options).collect()
    }
}

fn unless_default<T: ValueEnum + Default + PartialEq>(value: T) -> Option<String> {
    let spelling = value
        .to_possible_value()
        .filter(|_| value != T::default())?;
    Some(spelling.get_name().to_owned())
}

impl fmt::Display for Settings {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.flags().join(" "))
    }
}

impl FromStr for Settings {
    type Err = anyhow::Error;

    fn from_str(text: &str) -> Result<Self> {
        let settings = Self::try_parse_from(text.split_whitespace()).map_err(|error| {
            let message = error.to_string();
            let first_line = message.lines().next().unwrap_or_default();
            anyhow!("{}", first_line.trim_start_matches("error: "))
        })?;
        settings.passes.options()?;
        Ok(settings)
    }
}
