//! The loop nests in `benches/nests`. Each has a [kernel's exports](super::kernels).

mod measure;
mod results;

pub(super) use measure::Choice;
pub(super) use results::Results;

use anyhow::{Context, Result, bail};
use serde::Serialize;
use std::fs;
use std::path::{Path, PathBuf};

/// How much work a nest is given.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    /// The data do not fit the second-level cache
    Large,
    /// Sides of about 40 to 150, which fill a few tiles
    Moderate,
    /// Sides of 4 to 30
    Small,
}

/// How a nest's source was compiled.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Build {
    /// `-O2`, which all others are compared with
    #[value(skip)]
    O2,
    /// `-O3`
    O3,
    /// `-O3`, with LLVM's vectorizer
    Simd,
    /// `-O3`, by clang 22; only for C
    Clang22,
    /// `-O3`, by clang 22 with its vectorizer; only for C
    Clang22Simd,
    /// `-Os`
    Os,
    /// `-O2`, and then `wasm-opt -O3`
    WasmOpt,
    /// `-O3`, with Polly and LLVM's vectorizer; only for C
    Polly,
}

impl Build {
    /// Those besides `-O2` that run under Flyjib.
    pub const OTHERS: [Self; 6] = [
        Self::O3,
        Self::Simd,
        Self::Clang22,
        Self::Clang22Simd,
        Self::Os,
        Self::WasmOpt,
    ];

    /// What its modules have in their names, and its title in a table.
    fn names(self) -> (&'static str, &'static str) {
        match self {
            Self::O2 => ("", "-O2"),
            Self::O3 => (".o3", "-O3"),
            Self::Simd => (".simd", "SIMD"),
            Self::Clang22 => (".clang22", "clang 22"),
            Self::Clang22Simd => (".clang22-simd", "clang 22 SIMD"),
            Self::Os => (".os", "-Os"),
            Self::WasmOpt => (".wasm-opt", "wasm-opt"),
            Self::Polly => (".polly", "Polly"),
        }
    }
}

/// A line of `nests.txt`.
#[derive(Clone, Debug)]
pub struct Nest {
    /// The name of its source, without the extension.
    pub name: String,
    folder: String,
    family: String,
    /// In the order of [`Size`].
    sides: [u32; 3],
    /// How often a sample at the large size calls it.
    rounds: u32,
}

fn root() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("benches/nests")
}

/// Every nest, in the order of `nests.txt`.
pub fn all() -> Result<Vec<Nest>> {
    let path = root().join("nests.txt");
    let place = path.display();
    let text = fs::read_to_string(&path).with_context(|| format!("cannot read {place}"))?;
    let lines = text.lines().zip(1..);
    lines
        .filter(|(line, _)| !line.is_empty() && !line.starts_with('#'))
        .map(|(line, number)| Nest::parse(line).with_context(|| format!("{place}:{number}")))
        .collect()
}

impl Nest {
    fn parse(line: &str) -> Result<Self> {
        let words: Vec<_> = line.split_whitespace().collect();
        let [name, folder, family, small, moderate, large, rounds] = words[..] else {
            bail!("expected a name, a folder, a family, three sizes and a number of rounds");
        };
        Ok(Self {
            name: name.to_owned(),
            folder: folder.to_owned(),
            family: family.to_owned(),
            sides: [large.parse()?, moderate.parse()?, small.parse()?],
            rounds: rounds.parse()?,
        })
    }

    /// The argument of `setup`.
    pub fn side(&self, size: Size) -> u32 {
        self.sides[size as usize]
    }

    /// Whether each size is a module of its own.
    pub fn has_constant_sizes(&self) -> bool {
        self.folder == "fixed"
    }

    /// Where a build is kept.
    pub fn module(&self, build: Build, size: Size) -> PathBuf {
        let stem = match self.has_constant_sizes() {
            true => format!("{}.{}", self.name, self.side(size)),
            false => self.name.clone(),
        };
        let (suffix, _) = build.names();
        root().join(format!("wasm/{stem}{suffix}.wasm"))
    }

    /// Whether it is built in that way.
    pub fn has(&self, build: Build) -> bool {
        !matches!(build, Build::Polly | Build::Clang22 | Build::Clang22Simd)
            || self.folder != "rust"
    }

    /// Whether it is a product, a column sweep or a convolution, with sizes known only at run time.
    fn is_core(&self) -> bool {
        matches!(&*self.family, "product" | "sweep" | "convolution") && !self.has_constant_sizes()
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::collections::BTreeSet;

    #[test]
    fn the_modules_are_those_of_the_list() {
        let mut listed = BTreeSet::new();
        for nest in all().unwrap() {
            let builds = [Build::O2, Build::Polly].into_iter().chain(Build::OTHERS);
            for build in builds.filter(|&build| nest.has(build)) {
                let sizes = [Size::Small, Size::Moderate, Size::Large];
                listed.extend(sizes.map(|size| nest.module(build, size)));
            }
        }
        let files = fs::read_dir(root().join("wasm")).unwrap();
        assert_eq!(listed, files.map(|file| file.unwrap().path()).collect());
    }
}
