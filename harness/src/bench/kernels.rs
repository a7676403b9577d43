//! The kernels in `benches/kernels`, and how to call one.
//!
//! A kernel is a module with no imports and three exports:
//!
//! | Export | Effect |
//! |---|---|
//! | `setup(seed: i32, size: i32)` | Fills the buffers for `size` elements with random data |
//! | `run(rounds: i32)` | Calls the function that holds the loop, `rounds` times |
//! | `checksum() -> i64` | Hashes the buffers, the gaps between them, and each round's result |

use super::clock::timed;
use super::engines::new_store;
use anyhow::{Context, Result};
use std::fs;
use std::path::{Path, PathBuf};
use std::time::Duration;
use wasmtime::{Instance, Module, Store, TypedFunc};

/// Sizes that reach every remainder: none, one, and around each multiple of a vector's lanes.
pub const TEST_SIZES: &[u32] = &[
    0, 1, 2, 3, 4, 5, 7, 8, 9, 15, 16, 17, 18, 31, 32, 33, 34, 47, 63, 64, 65, 66, 127, 128, 129,
    131, 255, 256, 257, 1001,
];

/// What a kernel is expected to show.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Group {
    /// A loop in C that should gain.
    C,
    /// A loop in Rust that should gain.
    Rust,
    /// A loop that cannot gain, and must not lose.
    Neutral,
}

/// A committed kernel.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Kernel {
    /// The folder of its source.
    pub group: Group,
    /// The name of its source, without the extension.
    pub name: String,
    /// The module, built without SIMD.
    pub path: PathBuf,
}

/// Every kernel that has a source, by group and name.
pub fn all() -> Result<Vec<Kernel>> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).with_file_name("benches/kernels");
    let mut kernels = Vec::new();
    for (group, folder) in [
        (Group::C, "c"),
        (Group::Rust, "rust"),
        (Group::Neutral, "neutral"),
    ] {
        let folder = root.join(folder);
        let entries = fs::read_dir(&folder)
            .with_context(|| format!("cannot list the kernels in {}", folder.display()))?;
        for entry in entries {
            let file = entry?.file_name();
            if let Some((name, "c" | "rs")) = file.to_string_lossy().rsplit_once('.') {
                kernels.push(Kernel {
                    group,
                    name: name.to_owned(),
                    path: root.join(format!("wasm/{name}.wasm")),
                });
            }
        }
    }
    kernels.sort();
    Ok(kernels)
}

/// Where the build with SIMD of the kernel at `path` is kept.
pub fn simd_build(path: &Path) -> PathBuf {
    path.with_extension("simd.wasm")
}

/// Whether `module` has a kernel's exports.
pub(super) fn is_kernel(module: &Module) -> bool {
    let exports = ["setup", "run", "checksum"];
    exports.iter().all(|name| module.get_export(name).is_some())
}

/// The seed of the inputs at `size`.
pub(super) fn seed(size: u32) -> u32 {
    size ^ 0x5eed
}

/// The rounds that warm the caches and the branch predictor for a sample of `rounds`.
pub(super) fn warm_up(rounds: u32) -> u32 {
    rounds.div_ceil(8)
}

/// An instance of a kernel.
pub struct Runner {
    store: Store<()>,
    setup: TypedFunc<(u32, u32), ()>,
    run: TypedFunc<u32, ()>,
    checksum: TypedFunc<(), u64>,
}

impl Runner {
    /// Instantiates `module`.
    pub fn new(module: &Module) -> Result<Self> {
        let mut store = new_store(module.engine(), ())?;
        let instance = Instance::new(&mut store, module, &[])?;
        Ok(Self {
            setup: instance.get_typed_func(&mut store, "setup")?,
            run: instance.get_typed_func(&mut store, "run")?,
            checksum: instance.get_typed_func(&mut store, "checksum")?,
            store,
        })
    }

    /// The checksum after `rounds` rounds on fresh data of `size` elements.
    pub fn checksum(&mut self, size: u32, rounds: u32) -> Result<u64> {
        Ok(self.sample(size, rounds)?.0)
    }

    /// The checksum, and the time of the rounds alone.
    pub(super) fn sample(&mut self, size: u32, rounds: u32) -> Result<(u64, Duration)> {
        self.setup.call(&mut self.store, (seed(size), size))?;
        let (result, time) = timed(|| self.run(rounds));
        result?;
        Ok((self.checksum.call(&mut self.store, ())?, time))
    }

    /// Does more rounds on the data of the last sample.
    pub(super) fn run(&mut self, rounds: u32) -> Result<()> {
        Ok(self.run.call(&mut self.store, rounds)?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use wasmtime::{Config, Engine};

    /// A compiler that lifts the call out of the rounds leaves nothing to measure.
    #[test]
    fn every_round_does_the_work() {
        const SIZE: u32 = 1000;
        let engine = Engine::new(Config::new().consume_fuel(true)).unwrap();
        for kernel in all().unwrap() {
            for path in [simd_build(&kernel.path), kernel.path] {
                let module = Module::from_file(&engine, &path).unwrap();
                let fuel_left = |rounds| {
                    let mut runner = Runner::new(&module).unwrap();
                    runner.checksum(SIZE, rounds).unwrap();
                    runner.store.get_fuel().unwrap()
                };
                let round = fuel_left(1) - fuel_left(2);
                assert!(round > u64::from(SIZE / 4), "{}: {round}", path.display());
            }
        }
    }
}
