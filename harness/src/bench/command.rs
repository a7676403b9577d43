//! Runs a WASI command, and keeps what it printed.

use super::case::Run;
use super::clock::timed;
use super::engines::new_store;
use anyhow::{Context, Result, bail};
use std::path::PathBuf;
use wasmtime::{Linker, Module};
use wasmtime_wasi::p2::pipe::{MemoryInputPipe, MemoryOutputPipe};
use wasmtime_wasi::{FsPerms, I32Exit, WasiCtxBuilder, p1};

/// What a command sees of the world. It can change nothing, so every run starts alike.
#[derive(Clone, Debug, Default)]
pub(super) struct Command {
    /// With the program's name first.
    pub args: Vec<String>,
    pub stdin: Vec<u8>,
    pub read_only_dirs: Vec<PathBuf>,
}

impl Command {
    /// Times `_start`. The output is the standard output, and any exit code but 0 is an error.
    pub fn run(&self, module: &Module) -> Result<Run> {
        let [stdout, stderr] = [(); 2].map(|()| MemoryOutputPipe::new(1 << 30));
        let mut wasi = WasiCtxBuilder::new();
        wasi.args(&self.args)
            .stdin(MemoryInputPipe::new(self.stdin.clone()))
            .stdout(stdout.clone())
            .stderr(stderr.clone())
            .allow_blocking_current_thread(true);
        for dir in &self.read_only_dirs {
            wasi.preopened_dir(dir, dir.to_string_lossy(), FsPerms::ReadOnly)
                .map_err(anyhow::Error::from)
                .with_context(|| format!("cannot open the folder {}", dir.display()))?;
        }
        let mut store = new_store(module.engine(), wasi.build_p1())?;
        let mut linker = Linker::new(module.engine());
        p1::add_to_linker_sync(&mut linker, |wasi| wasi)?;
        let instance = linker.instantiate(&mut store, module)?;
        let start = instance.get_typed_func::<(), ()>(&mut store, "_start")?;

        let (result, time) = timed(|| start.call(&mut store, ()));
        if let Err(error) = result {
            let I32Exit(code) = error.downcast()?;
            if code != 0 {
                let stderr = stderr.contents();
                let stderr = String::from_utf8_lossy(&stderr);
                bail!("it exited with code {code}\n{}", stderr.trim_end());
            }
        }
        let output = stdout.contents().to_vec();
        Ok(Run { time, output })
    }
}
