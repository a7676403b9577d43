//! Profiles that have nothing to do with what a module does.

use crate::fuzz::dice::Dice;
use anyhow::Result;
use flyjib::Options;
use flyjib::wasm::{EngineBuilder, Profile, Profiler};
use wasmtime::Config;

/// A profile of `wasm` whose counts and strides are zero, small, large or at a limit.
pub(super) fn random(wasm: &[u8], config: Config, seed: u64) -> Result<Profile> {
    let profiler = Profiler::new();
    let builder = EngineBuilder::new(config, Options::default()).profile_generate(&profiler);
    builder.build()?.precompile_module(wasm)?;
    let dice = &mut Dice::new(seed ^ wasm.len() as u64);
    // After one huge count, all else is rare and gets no fast copy.
    let wild = dice.pick(&[0, 0, 2, 30]);
    profiler.set_all(|| match dice.below(10) {
        _ if dice.percent(wild) => dice.integer(64).cast_unsigned(),
        0 => 0,
        1..=5 => dice.between(1, 16).cast_unsigned(),
        _ => dice.between(17, 900).cast_unsigned(),
    });
    Ok(profiler.profile(wasm))
}
