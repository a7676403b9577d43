//! The settings of real hosts, under each of which a benchmark is measured again.

use super::sampling::{Ratio, geometric_mean};
use super::table::cell;
use anyhow::{Result, ensure};
use serde::Serialize;
use std::borrow::Cow;
use std::collections::BTreeMap;
use wasmparser::{Parser, Payload};
use wasmtime::Config;

/// A setting that both sides get.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, clap::ValueEnum)]
#[serde(rename_all = "lowercase")]
pub(super) enum Setting {
    /// Epoch interruption, with a deadline that never comes
    Epochs,
    /// Fuel, which never runs out
    Fuel,
    /// A shared memory; not for whole programs
    Shared,
}

impl Setting {
    const ALL: [Self; 3] = [Self::Epochs, Self::Fuel, Self::Shared];

    pub fn configure(self, config: &mut Config) {
        match self {
            Self::Epochs => config.epoch_interruption(true),
            Self::Fuel => config.consume_fuel(true),
            Self::Shared => config.wasm_threads(true).shared_memory(true),
        };
    }

    /// The module that runs in place of `wasm`.
    pub fn adapt(self, wasm: &[u8]) -> Result<Cow<'_, [u8]>> {
        match self {
            Self::Epochs | Self::Fuel => Ok(wasm.into()),
            Self::Shared => Ok(with_shared_memories(wasm)?.into()),
        }
    }
}

/// A figure for each setting that was measured.
pub(super) type Under<T> = BTreeMap<Setting, T>;

pub(super) const HEADINGS: [&str; 3] = ["Under epochs", "Under fuel", "Shared memory"];

/// The cells below [`HEADINGS`].
pub(super) fn cells(figures: &Under<impl std::fmt::Display>) -> [String; 3] {
    Setting::ALL.map(|setting| cell(figures.get(&setting)))
}

/// The geometric mean under each setting that all of `rows` have.
pub(super) fn means<'a>(rows: impl Iterator<Item = &'a Under<Ratio>> + Clone) -> Under<f64> {
    let mean = |setting| {
        let medians = rows.clone().map(|row| Some(row.get(&setting)?.median));
        Some((setting, geometric_mean(medians)?))
    };
    Setting::ALL.into_iter().filter_map(mean).collect()
}

/// `wasm` with each memory that it defines declared shared, as a build with threads would have it.
fn with_shared_memories(wasm: &[u8]) -> Result<Vec<u8>> {
    const MEMORY_SECTION: u8 = 5;
    const SHARED_WITH_MAXIMUM: u8 = 3;
    const PAGES_IN_4_GIB: u64 = 1 << 16;
    let mut output = wasm.iter().copied().take(8).collect::<Vec<u8>>();
    for payload in Parser::new(0).parse_all(wasm) {
        let payload = payload?;
        let Some((id, range)) = payload.as_section() else {
            continue;
        };
        let mut contents = wasm.get(range).unwrap_or_default().to_vec();
        if let (MEMORY_SECTION, Payload::MemorySection(memories)) = (id, payload) {
            contents = leb128(memories.count().into());
            for memory in memories {
                let memory = memory?;
                let is_plain = !memory.memory64 && memory.page_size_log2.is_none();
                ensure!(is_plain, "only a 32-bit memory can be made shared");
                contents.push(SHARED_WITH_MAXIMUM);
                contents.extend(leb128(memory.initial));
                contents.extend(leb128(memory.maximum.unwrap_or(PAGES_IN_4_GIB)));
            }
        }
        output.push(id);
        output.extend(leb128(contents.len() as u64));
        output.extend(contents);
    }
    Ok(output)
}

fn leb128(mut number: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while number >= 0x80 {
        bytes.push(number as u8 | 0x80);
        number >>= 7;
    }
    bytes.push(number as u8);
    bytes
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_memories_change() {
        let module = |memories: &str| {
            let wat = format!(r#"(module {memories} (func (nop)) (data (i32.const 0) "text"))"#);
            wat::parse_str(wat).unwrap()
        };
        assert_eq!(
            with_shared_memories(&module("(memory 200) (memory 1 2)")).unwrap(),
            module("(memory 200 65536 shared) (memory 1 2 shared)")
        );
        assert!(with_shared_memories(&module("(memory i64 1)")).is_err());
    }
}
