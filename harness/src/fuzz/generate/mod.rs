//! The table of generators, and the case that each seed stands for.

mod blocks;
mod control_flow;
mod costly;
mod loops;
mod nests;
mod owned;
mod slots;
mod smith;
mod timed;

pub(crate) use costly::{FAMILIES, Family};
pub(crate) use timed::{Recipe, Timed};

use super::case::{Case, Input, Language};
use super::dice::Dice;
use super::settings::{Bounds, Requirement, Settings};

/// This many seeds in a row share a generator and settings, and so share their engines.
pub const BATCH: u64 = 16;

/// The generator whose cases run on the GPU too.
const GPU: &str = "clif-gpu";

/// The generator whose memories always have explicit checks.
const CHECKED: &str = "wasm-checked";

/// The generator whose programs always run under fuel or epochs.
const POLLED: &str = "wasm-polled";

/// The generator whose programs may collect garbage. On a fiber that yields, where fuel does not.
const SMITH: &str = "wasm-smith";

/// The generator whose functions are always optimized together.
const MODULES: &str = "clif-modules";

/// A kind of program. To aim at a new pass, write a `generate` and add a row to [`GENERATORS`].
#[derive(Debug)]
pub struct Generator {
    /// The name that `--generator` takes.
    pub name: &'static str,
    /// The passes that must fire in a fifth of its cases.
    pub aims: &'static [&'static str],
    language: Language,
    /// Its part of all seeds.
    share: u64,
    /// The program must stop on each input, and behave the same each time that it runs.
    generate: fn(&mut Dice, &Settings) -> (String, Vec<Input>),
}

/// Every generator.
pub const GENERATORS: &[Generator] = &[
    Generator {
        name: "wasm-loops",
        aims: &["vectorize"],
        language: Language::Wasm,
        share: 7,
        generate: loops::wasm::<{ loops::LOOPS }>,
    },
    Generator {
        name: "wasm-idioms",
        aims: &[
            "inline-bulk",
            "lower-switches",
            "rotate-loops",
            "widen-arguments",
        ],
        language: Language::Wasm,
        share: 2,
        generate: blocks::idiomatic,
    },
    Generator {
        name: "clif-loops",
        aims: &["vectorize"],
        language: Language::Clif,
        share: 4,
        generate: loops::clif::<{ loops::LOOPS }>,
    },
    Generator {
        name: "clif-flow",
        aims: &["loop-form", "pin-stores"],
        language: Language::Clif,
        share: 2,
        generate: control_flow::generate,
    },
    Generator {
        name: "clif-tangles",
        aims: &["make-reducible", "unify-loop-exits", "structurize"],
        language: Language::Clif,
        share: 1,
        generate: control_flow::tangle,
    },
    Generator {
        name: "clif-owned",
        aims: &["copy-prop", "lower-ownership"],
        language: Language::Clif,
        share: 2,
        generate: owned::generate,
    },
    Generator {
        name: MODULES,
        aims: &["inline", "hoist-constants"],
        language: Language::Clif,
        share: 2,
        generate: owned::module,
    },
    Generator {
        name: GPU,
        aims: &["unify-loop-exits"],
        language: Language::Clif,
        share: 1,
        generate: control_flow::lanes::generate,
    },
    Generator {
        name: SMITH,
        aims: &[],
        language: Language::Wasm,
        share: 1,
        generate: smith::generate,
    },
    Generator {
        name: "clif-slots",
        aims: &["sroa"],
        language: Language::Clif,
        share: 2,
        generate: slots::generate,
    },
    Generator {
        name: "wasm-nests",
        aims: &["loop-nest"],
        language: Language::Wasm,
        share: 1,
        generate: nests::wasm,
    },
    Generator {
        name: "wasm-nests-identity",
        aims: &["loop-nest-identity"],
        language: Language::Wasm,
        share: 1,
        generate: nests::wasm,
    },
    Generator {
        name: "wasm-nests-stress",
        aims: &["loop-nest-stress"],
        language: Language::Wasm,
        share: 2,
        generate: nests::wasm,
    },
    Generator {
        name: "clif-nests",
        aims: &["loop-nest-stress"],
        language: Language::Clif,
        share: 1,
        generate: nests::clif,
    },
    Generator {
        name: "wasm-blocks",
        aims: &["local-dataflow", "thread-jumps"],
        language: Language::Wasm,
        share: 2,
        generate: blocks::generate,
    },
    Generator {
        name: CHECKED,
        aims: &["merge-checks"],
        language: Language::Wasm,
        share: 1,
        generate: blocks::generate,
    },
    Generator {
        name: POLLED,
        aims: &["cheap-polls"],
        language: Language::Wasm,
        share: 1,
        generate: blocks::generate,
    },
    Generator {
        name: "wasm-costly",
        aims: &[],
        language: Language::Wasm,
        share: 1,
        generate: costly::generate,
    },
    Generator {
        name: "wasm-shapes",
        aims: &["vectorize"],
        language: Language::Wasm,
        share: 4,
        generate: loops::wasm::<{ loops::SHAPES }>,
    },
    Generator {
        name: "clif-shapes",
        aims: &["vectorize"],
        language: Language::Clif,
        share: 1,
        generate: loops::clif::<{ loops::SHAPES }>,
    },
    Generator {
        name: "wasm-straight",
        aims: &["superword"],
        language: Language::Wasm,
        share: 2,
        generate: loops::wasm::<{ loops::STRAIGHT }>,
    },
    Generator {
        name: "clif-straight",
        aims: &["superword"],
        language: Language::Clif,
        share: 1,
        generate: loops::clif::<{ loops::STRAIGHT }>,
    },
];

impl Generator {
    /// Whether its cases can meet `requirements`.
    pub(super) fn can_meet(&self, requirements: &[Requirement]) -> bool {
        (self.language == Language::Wasm || requirements.is_empty())
            && !(self.name == SMITH && requirements.contains(&Requirement::Async))
    }

    /// The generator to which `seed` belongs.
    pub fn of(seed: u64) -> &'static Self {
        let shares = GENERATORS.iter();
        let turns: Vec<_> = shares.flat_map(|g| (0..g.share).map(move |_| g)).collect();
        turns[(seed / BATCH % turns.len() as u64) as usize]
    }
}

/// The case that `seed` stands for, under `requirements`.
pub fn case(seed: u64, requirements: &[Requirement]) -> Case {
    let generator = Generator::of(seed);
    let mut settings = Settings::choose(&mut Dice::new(!(seed / BATCH)), generator.aims);
    if generator.name == POLLED && !settings.fuel && !settings.epochs {
        settings.fuel = Dice::new(seed / BATCH).percent(50);
        settings.epochs = !settings.fuel;
    }
    settings = settings.meeting(requirements);
    settings.is_async &= generator.name != SMITH;
    if generator.language == Language::Clif {
        settings = settings.without_wasm();
        settings.module = generator.name == MODULES || (seed / BATCH).is_multiple_of(3);
    }
    if generator.name == CHECKED {
        (settings.bounds, settings.no_spectre) = (Bounds::Checked, false);
    }
    if generator.name == GPU {
        settings = settings.with_gpu(&mut Dice::new(seed.reverse_bits()), generator.aims);
    }
    let (program, mut inputs) = (generator.generate)(&mut Dice::new(seed), &settings);
    let dice = &mut Dice::new(seed.swap_bytes() ^ 1);
    for input in &mut inputs {
        input.fuel = input.fuel.filter(|_| settings.fuel);
        if (settings.fuel || settings.epochs) && input.fuel.is_none() && dice.percent(60) {
            input.interrupts = Some(dice.bits() >> 40);
        }
    }
    Case {
        language: generator.language,
        notes: vec![format!("seed {seed} of {}", generator.name)],
        settings,
        inputs,
        program,
    }
}
