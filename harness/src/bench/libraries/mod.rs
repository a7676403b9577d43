//! The real libraries that `benches/libraries/build.sh` fetches and builds.
//!
//! Each has a driver with [a kernel's exports](super::kernels), in three builds.

mod native;

pub(super) use native::Native;

use super::case::{Case, Workload};
use super::{kernels, programs};
use anyhow::{Context, Result, bail, ensure};
use std::fs;
use std::path::Path;

/// A line of `libraries.txt`.
pub(super) struct Library {
    pub name: String,
    /// Whether it is kept from those who tune the passes.
    pub is_held_out: bool,
    /// Whether native code computes the same bits.
    is_exact: bool,
}

pub(super) fn all() -> Result<Vec<Library>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("benches/libraries");
    let list = root.join("libraries.txt");
    let text = fs::read_to_string(&list);
    let text = text.with_context(|| format!("cannot read {}", list.display()))?;
    let lines = text.lines().filter(|line| !line.starts_with('#'));
    lines.map(Library::parse).collect()
}

impl Library {
    fn parse(line: &str) -> Result<Self> {
        match Vec::from_iter(line.split_whitespace())[..] {
            [
                name,
                _,
                suite @ ("libraries" | "held-out"),
                native @ ("exact" | "inexact"),
            ] => Ok(Self {
                name: name.to_owned(),
                is_held_out: suite == "held-out",
                is_exact: native == "exact",
            }),
            _ => bail!("libraries.txt has a malformed line: `{line}`"),
        }
    }

    /// Its builds in `folder`, or else where the script puts them by default.
    pub fn load(&self, folder: Option<&Path>) -> Result<Case> {
        let default = || programs::cache_folder("libraries", "pass `--library-dir`");
        let folder = folder.map_or_else(default, |folder| Ok(folder.to_owned()))?;
        let plain = folder.join(format!("{}.wasm", self.name));
        let (simd, native) = (kernels::simd_build(&plain), plain.with_extension("so"));
        for path in [&plain, &simd, &native] {
            ensure!(
                path.exists(),
                "{} is missing: run `benches/libraries/build.sh {}`",
                path.display(),
                self.name
            );
        }
        Ok(Case {
            native: Some(Native::load(&native, self.is_exact)?),
            ..Case::from_files(&plain, Some(&simd), Workload::Driver)?
        })
    }
}
