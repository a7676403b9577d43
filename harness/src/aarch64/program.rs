//! Links CLIF functions with `driver.c` into an executable, and has it make calls.

use super::{GCC, feed, output_of, qemu};
use crate::isolate::{self, Crash};
use crate::native::{Call, CodeMap, Hook, link};
use anyhow::{Result, anyhow};
use cranelift_codegen::data_value::DataValue;
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::OwnedTargetIsa;
use cranelift_object::{ObjectBuilder, ObjectModule};
use std::fs;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;
use tempfile::TempDir;

/// The driver's object file, compiled once.
static DRIVER: LazyLock<Result<Vec<u8>>> = LazyLock::new(|| {
    let folder = tempfile::tempdir()?;
    let mut gcc = Command::new(GCC);
    gcc.current_dir(&folder)
        .args(["-O1", "-ffreestanding", "-fno-stack-protector"])
        .args(["-c", "-o", "driver.o", "-x", "c", "-"]);
    output_of(&mut gcc, include_bytes!("driver.c"))?;
    Ok(fs::read(folder.path().join("driver.o"))?)
});

/// Functions in an aarch64 executable. Their addresses count from the first one.
pub struct Program {
    map: CodeMap,
    folder: TempDir,
}

impl Program {
    /// Compiles `functions` as [`native::Program`](crate::native::Program) does. `isa` must be for
    /// [`triple`](super::triple).
    pub fn compile(isa: OwnedTargetIsa, functions: &[Function], hook: &mut Hook) -> Result<Self> {
        let names = cranelift_module::default_libcall_names();
        let mut module = ObjectModule::new(ObjectBuilder::new(isa, "functions", names)?);
        let defined = link::define(&mut module, functions, &[link::THROW], hook)?;
        let product = module.finish();
        let map = defined.place(|id| {
            let symbol = product.object.symbol(product.function_symbol(id));
            symbol.value as usize
        });

        let folder = tempfile::tempdir()?;
        let driver = DRIVER.as_ref().map_err(|error| anyhow!("{error:#}"))?;
        fs::write(folder.path().join("driver.o"), driver)?;
        fs::write(folder.path().join("functions.o"), product.emit()?)?;
        let mut gcc = Command::new(GCC);
        gcc.current_dir(&folder)
            .args([
                "-static",
                "-nostdlib",
                "-fno-use-linker-plugin",
                "-o",
                "program",
            ])
            .args(["driver.o", "functions.o"]);
        output_of(&mut gcc, &[])?;
        Ok(Self { map, folder })
    }

    /// Where each function lies, with its traps and source locations.
    pub fn map(&self) -> &CodeMap {
        &self.map
    }

    /// Makes the calls under qemu, each with `limit` of processor time.
    pub fn call_each(
        &self,
        calls: &[Call],
        limit: Duration,
    ) -> Result<Vec<Result<Vec<DataValue>, Crash>>> {
        let executable = self.folder.path().join("program");
        let outputs = isolate::collect(calls.len(), |first| {
            let input = self.input(&calls[first..], limit)?;
            let output = feed(&mut qemu(&executable), &input)?;
            Ok((output.stdout, output.status))
        })?;
        Ok(self.map.decode(calls, outputs))
    }

    /// What `driver.c` reads.
    fn input(&self, calls: &[Call], limit: Duration) -> Result<Vec<u8>> {
        fn words<const N: usize>(words: [usize; N]) -> impl Iterator<Item = u8> {
            words.into_iter().flat_map(|w| (w as u64).to_le_bytes())
        }
        let mut input = Vec::new();
        input.extend(words([
            limit.as_micros() as usize,
            self.map.handlers().count(),
        ]));
        for handler in self.map.handlers() {
            let tag = handler.tag.map_or(usize::MAX, |tag| tag as usize);
            input.extend(words([
                handler.return_address,
                tag,
                handler.address,
                handler.frame_size,
            ]));
        }
        for &call in calls {
            let (function, slots) = self.map.prepare(call)?;
            input.extend(words([
                function.trampoline,
                function.range.start,
                slots.bytes().len(),
            ]));
            input.extend(slots.bytes());
        }
        Ok(input)
    }
}
