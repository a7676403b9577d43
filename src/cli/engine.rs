//! From Wasmtime's `-O`, `-C`, `-D` and `-W` flags to its `Config`.

use anyhow::{Result, bail, ensure};
use wasmtime::Config;
use wasmtime_cli_flags::CommonOptions;

/// The `Config` that `flags` describe, without a cache.
///
/// Only after this call do the fields of `flags` hold what was parsed.
pub fn wasmtime_config(flags: &mut CommonOptions) -> Result<Config> {
    flags.target.as_deref().map_or(Ok(()), check_target)?;
    // Built without its logger, this only fills in the fields, and objects if they ask for a log.
    let filled = flags.init_logging();
    refuse_unsupported(flags)?;
    if flags.debug.logging != Some(true) {
        filled?;
    }

    // Merely configuring a cache creates its folder.
    let mut uncached = flags.clone();
    uncached.codegen.cache = Some(false);
    let mut config = uncached.config(None)?;
    if flags.wasm.timeout.is_some() {
        config.epoch_interruption(true);
    }
    Ok(config)
}

/// Refuses the flags that only Wasmtime's own command acts on.
fn refuse_unsupported(flags: &CommonOptions) -> Result<()> {
    let debug = &flags.debug;
    let of_debugger = [
        ("debugger", debug.debugger.is_some()),
        ("arg", !debug.arg.is_empty()),
        ("inherit-stdin", debug.inherit_stdin == Some(true)),
        ("inherit-stdout", debug.inherit_stdout == Some(true)),
        ("inherit-stderr", debug.inherit_stderr == Some(true)),
    ];
    if let Some((name, _)) = of_debugger.iter().find(|(_, asked)| *asked) {
        bail!("`-D {name}` is not supported: Flyjib cannot attach a debugger component");
    }
    ensure!(
        debug.log_to_files != Some(true),
        "`-D log-to-files` is not supported: the log goes to stderr"
    );
    ensure!(
        flags.record == Default::default(),
        "`-R` is not supported: Flyjib cannot record a run"
    );
    Ok(())
}

/// Refuses the one target for which Cranelift's look-up panics, where it should fail.
pub fn check_target(triple: &str) -> Result<()> {
    ensure!(
        !triple.starts_with("aarch64_be"),
        "unsupported target `{triple}`: aarch64 must be little-endian"
    );
    Ok(())
}
