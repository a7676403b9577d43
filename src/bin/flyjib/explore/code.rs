//! A function's CLIF at each stage, and its machine code with and without Flyjib.
//!
//! The listings come from compiling the same CLIF with the same ISA once more, and Cranelift is
//! deterministic.

use super::difference::{self, Edit};
use super::lines;
use super::record::with_causes;
use crate::opt;
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::{Function, StackSlot};
use flyjib::cli::contain_panic;
use flyjib::wasm::{Parts, Versions};
use flyjib::{Error, KernelText, Listing, Outcome, PassRun};
use serde::Serialize;

/// What the page unpacks when a function is opened. `page/data.js` has the same types.
#[derive(Serialize)]
pub struct Code {
    stages: Vec<Stage>,
    stock: Assembly,
    /// Flyjib's machine code. None if the function gets stock's code.
    flyjib: Option<Assembly>,
}

/// The input, or the function after a pass that changed it, or after Cranelift's optimizer.
#[derive(Serialize)]
struct Stage {
    name: &'static str,
    /// The edits that make its text from that of the stage before, or from nothing.
    edits: Vec<Edit>,
    fast_copies: Vec<String>,
    /// The heading and the text of each kernel that the pass planned on, at each of its stages.
    kernels: Vec<(String, String)>,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Assembly {
    Listed {
        text: String,
        blocks: Vec<(Option<String>, u32)>,
        spill_lines: Vec<usize>,
        reload_lines: Vec<usize>,
        #[serde(skip)]
        size: Size,
    },
    Refused {
        error: String,
    },
}

/// The size of some machine code, and its weighted spills and reloads.
#[derive(Clone, Copy, Serialize)]
pub struct Size {
    bytes: u32,
    spills: u64,
    reloads: u64,
}

impl Code {
    pub fn new(versions: &Versions, runs: &[PassRun]) -> Self {
        let isa = &*versions.isa;
        let plain = |func: &Function| Listing::compile(func, isa);
        let list = |parts| match versions.is_lowered_alone.then(|| flyjib::lowering_isa(isa)) {
            Some(Ok(lowering)) => {
                Assembly::new(parts, |func| Listing::compile_late(func, &*lowering))
            }
            Some(Err(error)) => Assembly::refused(with_causes(&error)),
            None => Assembly::new(parts, plain),
        };
        Self {
            stages: stages(versions, runs),
            stock: Assembly::new(&Parts::whole(versions.input.clone()), plain),
            flyjib: versions.parts.as_ref().map(list),
        }
    }

    /// Stock's size, and Flyjib's.
    pub fn sizes(&self) -> (Option<Size>, Option<Size>) {
        let flyjib = self.flyjib.as_ref().unwrap_or(&self.stock);
        (self.stock.size(), flyjib.size())
    }
}

fn stages(versions: &Versions, runs: &[PassRun]) -> Vec<Stage> {
    let (mut stages, mut previous) = (Vec::new(), Vec::new());
    // A slot keeps the name that it came with, which remarks use. New ones come after all those.
    let mut renumbering: Option<(Vec<StackSlot>, usize)> = None;
    let mut add = |name, text: &str, run: Option<&PassRun>| {
        if let Some(old) = run.and_then(|run| run.old_slots.clone()) {
            let declared = previous
                .iter()
                .filter(|line: &&String| line.starts_with("ss"));
            renumbering = Some((old, declared.count()));
        }
        let lines = lines::of(text, |number| match &renumbering {
            Some((old, count)) => old
                .get(number)
                .map_or_else(|| number - old.len() + count, |slot| slot.index()),
            None => number,
        });
        let fast_copies = run.iter().flat_map(|run| &run.fast_copies);
        let kernels = run.iter().flat_map(|run| &run.kernels);
        let titled = |kernel: &KernelText| {
            (
                format!("{}, {}", kernel.header, kernel.stage),
                kernel.text.clone(),
            )
        };
        stages.push(Stage {
            kernels: kernels.map(titled).collect(),
            name,
            edits: difference::between(&previous, &lines),
            fast_copies: fast_copies.map(|copy| copy.taken.to_string()).collect(),
        });
        previous = lines;
    };
    let changes = runs.iter().filter(|run| run.outcome == Outcome::Changed);
    let texts = changes.filter_map(|run| Some((run, run.text.as_ref()?)));
    let (late, early): (Vec<_>, Vec<_>) = texts
        .partition(|(run, _)| flyjib::passes().any(|pass| pass.name == run.pass && pass.is_late));

    add("input", &versions.input.to_string(), None);
    for (run, text) in early {
        add(run.pass, text, Some(run));
    }
    let latest = versions.early.as_ref().unwrap_or(&versions.input);
    // If Cranelift fails here, it fails in the listing too, which says why.
    if let Ok(Ok(func)) = contain_panic(|| opt::optimized(latest.clone(), &*versions.isa)) {
        add("cranelift", &func.to_string(), None);
    }
    for (run, text) in late {
        add(run.pass, text, Some(run));
    }
    stages
}

impl Assembly {
    fn new(parts: &Parts, list: impl Fn(&Function) -> Result<Listing, Error>) -> Self {
        let compile = || {
            let mut listing = list(&parts.main)?;
            for copy in &parts.copies {
                listing.append(list(copy)?);
            }
            Ok::<_, Error>(listing)
        };
        let listing = match contain_panic(compile) {
            Ok(Ok(listing)) => listing,
            Ok(Err(error)) => return Self::refused(with_causes(&error)),
            Err(message) => return Self::refused(message),
        };
        let blocks = listing.blocks.into_iter();
        let blocks = blocks.map(|(origin, depth)| (origin.map(|b| b.to_string()), depth));
        Self::Listed {
            text: listing.text,
            blocks: blocks.collect(),
            spill_lines: listing.spill_lines,
            reload_lines: listing.reload_lines,
            size: Size {
                bytes: listing.bytes + parts.appended_bytes,
                spills: listing.spills.spills,
                reloads: listing.spills.reloads,
            },
        }
    }

    fn refused(error: String) -> Self {
        Self::Refused { error }
    }

    fn size(&self) -> Option<Size> {
        match self {
            Self::Listed { size, .. } => Some(*size),
            Self::Refused { .. } => None,
        }
    }
}
