//! Turns the command line's words into the benchmarks to run.

use super::gpu;
use super::kernels::{self, Group};
use super::libraries::{self, Library};
use super::nests::{self, Nest};
use super::programs::{PROGRAMS, Program};
use super::scaling::{SHAPES, Shape};
use super::{counted, exports, peak, records};
use crate::fuzz::{FAMILIES, Family};
use anyhow::{Result, ensure};
use std::path::{Path, PathBuf};

/// Benchmarks that share a table.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Suite {
    Kernels,
    Neutral,
    Nests,
    Peak,
    Cases,
    Programs,
    Libraries,
    HeldOut,
    Records,
    Counted,
    Scaling,
    Cost,
    Gpu,
    GpuScaling,
    Files,
}

impl Suite {
    pub fn name(self) -> &'static str {
        match self {
            Self::Kernels => "kernels",
            Self::Neutral => "neutral",
            Self::Nests => "nests",
            Self::Peak => "flops",
            Self::Cases => "cases",
            Self::Programs => "programs",
            Self::Libraries => "libraries",
            Self::HeldOut => "held-out",
            Self::Records => "records",
            Self::Counted => "counted",
            Self::Scaling => "scaling",
            Self::Cost => "cost",
            Self::Gpu => "gpu",
            Self::GpuScaling => "gpu-scaling",
            Self::Files => "files",
        }
    }

    pub fn title(self) -> &'static str {
        match self {
            Self::Kernels => "Kernel",
            Self::Neutral => "Neutral kernel",
            Self::Nests => "Nest",
            Self::Peak => "Product",
            Self::Cases => "Case",
            Self::Programs => "Program",
            Self::Libraries => "Library",
            Self::HeldOut => "Held-out library",
            Self::Records => "Record program",
            Self::Counted => "Counted program",
            Self::Scaling => "Shape",
            Self::Cost => "Family",
            Self::Gpu => "GPU kernel",
            Self::GpuScaling => "GPU shape",
            Self::Files => "File",
        }
    }

    fn is_named(self, word: &str) -> bool {
        word == self.name() || (self == Self::Neutral && word == Self::Kernels.name())
    }
}

pub(super) struct Benchmark {
    pub suite: Suite,
    pub name: String,
    pub source: Source,
}

pub(super) enum Source {
    File(PathBuf),
    Export(PathBuf, String),
    Nest(Nest),
    Program(&'static Program),
    Library(Library),
    Records(PathBuf),
    Counted(PathBuf),
    Shape(&'static Shape),
    Family(&'static Family),
    GpuKernel(PathBuf),
    GpuShape(&'static gpu::scaling::Shape),
}

impl Source {
    pub fn is_one_module(&self) -> bool {
        matches!(
            self,
            Self::File(_) | Self::Export(..) | Self::Program(_) | Self::Library(_)
        )
    }
}

/// The benchmarks that `words` name, suite by suite. No words name kernels and programs.
pub(super) fn select(words: &[String]) -> Result<Vec<Benchmark>> {
    let (files, words): (Vec<_>, Vec<_>) = words.iter().partition(|word| is_path(word));
    let mut selected = match (&files[..], &words[..]) {
        ([], []) => named(&["kernels", "programs"])?,
        (_, []) => Vec::new(),
        _ => named(&words)?,
    };
    selected.extend(files.into_iter().flat_map(|file| {
        let exports = exports_of(file.as_ref(), Suite::Files);
        if !exports.is_empty() {
            return exports;
        }
        let (suite, source) = match records::takes(file.as_ref()) {
            true => (Suite::Records, Source::Records(file.into())),
            false => (Suite::Files, Source::File(file.into())),
        };
        let name = file.clone();
        vec![Benchmark {
            suite,
            name,
            source,
        }]
    }));
    Ok(selected)
}

fn exports_of(path: &Path, suite: Suite) -> Vec<Benchmark> {
    let module = path.file_stem().unwrap_or_default().display();
    let benchmark = |export| Benchmark {
        suite,
        name: format!("{module}:{export}"),
        source: Source::Export(path.to_owned(), export),
    };
    exports::of(path).into_iter().map(benchmark).collect()
}

fn is_path(word: &str) -> bool {
    word.contains('/') || Path::new(word).extension().is_some()
}

fn named(words: &[impl AsRef<str>]) -> Result<Vec<Benchmark>> {
    let all = built_in()?;
    let mut wanted = vec![false; all.len()];
    for word in words.iter().map(AsRef::as_ref) {
        // Nobody should come upon the held-out libraries by chance.
        let is_open = |b: &Benchmark| b.suite != Suite::HeldOut;
        let exact = |b: &Benchmark| (is_open(b) && b.name == word) || b.suite.is_named(word);
        let partial = |b: &Benchmark| is_open(b) && b.name.contains(word);
        let matches: &dyn Fn(&Benchmark) -> bool = if all.iter().any(exact) {
            &exact
        } else {
            &partial
        };
        ensure!(
            all.iter().any(matches) || all.iter().all(|b| b.name != word),
            "`{word}` runs only with the whole suite `held-out`"
        );
        ensure!(
            all.iter().any(matches),
            "no suite or benchmark matches `{word}`; `--list` names them all"
        );
        for (wanted, benchmark) in wanted.iter_mut().zip(&all) {
            *wanted |= matches(benchmark);
        }
    }
    let pairs = wanted.into_iter().zip(all);
    Ok(pairs
        .filter_map(|(wanted, b)| wanted.then_some(b))
        .collect())
}

fn built_in() -> Result<Vec<Benchmark>> {
    let kernels = kernels::all()?.into_iter().map(|kernel| Benchmark {
        suite: match kernel.group {
            Group::C | Group::Rust => Suite::Kernels,
            Group::Neutral => Suite::Neutral,
        },
        name: kernel.name,
        source: Source::File(kernel.path),
    });
    let nests = nests::all()?.into_iter().map(|nest| Benchmark {
        suite: Suite::Nests,
        name: nest.name.clone(),
        source: Source::Nest(nest),
    });
    let products = nests::all()?.into_iter();
    let products = products.filter(|nest| nest.name == peak::PRODUCT);
    let peak = products.map(|nest| Benchmark {
        suite: Suite::Peak,
        name: Suite::Peak.name().to_owned(),
        source: Source::Nest(nest),
    });
    let cases = exports::all()?.into_iter();
    let cases = cases.flat_map(|path| exports_of(&path, Suite::Cases));
    let programs = PROGRAMS.iter().map(|program| Benchmark {
        suite: Suite::Programs,
        name: program.name.to_owned(),
        source: Source::Program(program),
    });
    let libraries = libraries::all()?.into_iter().map(|library| Benchmark {
        suite: match library.is_held_out {
            true => Suite::HeldOut,
            false => Suite::Libraries,
        },
        name: library.name.clone(),
        source: Source::Library(library),
    });
    let records = records::all()?.into_iter().map(|path| Benchmark {
        suite: Suite::Records,
        name: path.file_stem().unwrap_or_default().display().to_string(),
        source: Source::Records(path),
    });
    let counted = counted::all()?.into_iter().map(|path| Benchmark {
        suite: Suite::Counted,
        name: path.file_stem().unwrap_or_default().display().to_string(),
        source: Source::Counted(path),
    });
    let shapes = SHAPES.iter().map(|shape| Benchmark {
        suite: Suite::Scaling,
        name: shape.name.to_owned(),
        source: Source::Shape(shape),
    });
    let families = FAMILIES.iter().map(|family| Benchmark {
        suite: Suite::Cost,
        name: family.name.to_owned(),
        source: Source::Family(family),
    });
    let gpu_kernels = gpu::kernels()?.into_iter().map(|(name, path)| Benchmark {
        suite: Suite::Gpu,
        name,
        source: Source::GpuKernel(path),
    });
    let gpu_shapes = gpu::scaling::SHAPES.iter().map(|shape| Benchmark {
        suite: Suite::GpuScaling,
        name: shape.name.to_owned(),
        source: Source::GpuShape(shape),
    });
    let on_cpus = kernels
        .chain(nests)
        .chain(peak)
        .chain(cases)
        .chain(programs)
        .chain(libraries)
        .chain(records)
        .chain(counted)
        .chain(shapes)
        .chain(families);
    Ok(on_cpus.chain(gpu_kernels).chain(gpu_shapes).collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn names(words: &[&str]) -> Vec<String> {
        let words: Vec<_> = words.iter().map(ToString::to_string).collect();
        select(&words)
            .unwrap()
            .into_iter()
            .map(|b| b.name)
            .collect()
    }

    #[test]
    fn a_whole_name_is_not_also_a_part() {
        assert_eq!(names(&["loops"]), ["loops"]);
        assert_eq!(names(&["count_"]), ["count_lines", "count_chars"]);
    }

    #[test]
    fn each_benchmark_comes_once_and_files_come_last() {
        assert_eq!(
            names(&["a.wat", "zstd", "sad", "sad"]),
            ["sad", "zstd", "a.wat"]
        );
    }

    #[test]
    fn only_its_suite_selects_a_library_that_is_held_out() {
        let (open, held_out) = (names(&["libraries"]), names(&["held-out"]));
        assert_eq!(open.len(), 2 * held_out.len());
        assert!(!names(&["a"]).iter().any(|name| held_out.contains(name)));
        let error = select(&["pugixml".into()]).err().unwrap();
        assert!(error.to_string().contains("`held-out`"));
    }

    #[test]
    fn a_word_that_matches_nothing_is_an_error() {
        let error = select(&["sad".into(), "sadd".into()]).err().unwrap();
        assert!(error.to_string().contains("`sadd`"));
    }
}
