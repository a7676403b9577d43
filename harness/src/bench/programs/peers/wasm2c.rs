//! Builds a module with `wasm2c` and clang `-O2`, around `replay.c`.

use super::imported_pages;
use crate::bench::programs::fetch::{cache_folder, output};
use crate::bench::programs::guest::{Import, Library};
use crate::bench::programs::trace::Trace;
use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};
use wasmtime::Module;

const DRIVER: &str = include_str!("replay.c");
/// Where Debian's `wabt` keeps the source of its runtime.
const RUNTIME: &str = "/usr/share/wabt/wasm2c/wasm-rt-impl.c";

/// The executable that repeats `trace` on the module in the file `wasm`. A large one takes
/// minutes to compile, so it is kept.
pub(super) fn build(
    wasm: &Path,
    library: &Library,
    module: &Module,
    trace: &Trace,
) -> Result<PathBuf> {
    let file = |name| wasm.with_file_name(name);
    let mut translate = Command::new("wasm2c");
    translate.args(["--no-debug-names", "--module-name=m", "-o"]);
    output(translate.arg(file("m.c")).arg(wasm))?;
    let header = Header(fs::read_to_string(file("m.h"))?);
    let glue = header.glue(library, module, trace);
    let glue = glue.context("the header is not as `wasm2c` 1.0.32 writes it")?;

    let sources = [&fs::read(file("m.c"))?, glue.as_bytes(), DRIVER.as_bytes()].concat();
    let cache = cache_folder("peers", "set `XDG_CACHE_HOME`")?;
    let executable = cache.join(format!("{:x}", Sha256::digest(sources)));
    if !executable.exists() {
        fs::create_dir_all(&cache)?;
        fs::write(file("glue.h"), glue)?;
        fs::write(file("replay.c"), DRIVER)?;
        let built = tempfile::NamedTempFile::new_in(&cache)?.into_temp_path();
        let mut clang = Command::new(env::var_os("CLANG").unwrap_or("clang-19".into()));
        clang.args(["-O2", "-march=native", "-ffp-contract=off", "-w", "-o"]);
        clang.arg(&built).args([file("replay.c"), file("m.c")]);
        output(clang.args([RUNTIME, "-lm"]))?;
        built.persist(&executable)?;
    }
    Ok(executable)
}

/// What `wasm2c` declares. A comment above each import and export gives its name in Wasm.
struct Header(String);

impl Header {
    /// The C that `replay.c` needs to know of this module.
    fn glue(&self, library: &Library, module: &Module, trace: &Trace) -> Option<String> {
        let mut glue = String::new();
        for import in module.imports() {
            let comment = format!("/* import: '{}' '{}' */", import.module(), import.name());
            let declaration = match import.ty().memory() {
                Some(_) => {
                    (self.0.lines()).find(|own| own.starts_with("extern wasm_rt_memory_t"))?
                }
                None => self.after(&comment)?,
            };
            let stub = library.imports.iter().find(|own| own.0 == import.name());
            let body = match stub.map(|own| own.1) {
                _ if import.ty().memory().is_some() => "return memory;",
                Some(Import::ResizeHeap) => "return resize_heap(a1);",
                Some(Import::Memcpy) => "memmove(memory->data + a1, memory->data + a2, a3);",
                Some(Import::Zero) if declaration.starts_with("void") => "",
                Some(Import::Zero) => "return 0;",
                Some(Import::Denied) => "return -1;",
                None => "abort();",
            };
            let (head, params) = declaration.strip_suffix(");")?.split_once('(')?;
            let params = (params.split(", ").enumerate()).map(|(at, ty)| format!("{ty} a{at}"));
            let params = Vec::from_iter(params).join(", ");
            writeln!(glue, "{head}({params}) {{ {body} }}").ok()?;
        }

        let instantiate = self.0.lines().find(|own| own.contains("_instantiate("))?;
        let nulls = ", NULL".repeat(instantiate.matches(',').count());
        let memory = match imported_pages(module) {
            Some([least, most]) => format!("wasm_rt_allocate_memory(memory, {least}, {most})"),
            None => format!("memory = {}(&instance)", self.export(library.memory)?.1),
        };
        let body = format!("{memory}; Z_m_init_module(); Z_m_instantiate(&instance{nulls});");
        writeln!(glue, "static void instantiate(void) {{ {body} }}").ok()?;

        glue += "static u32 call(u32 number, const u32 *args) { switch (number) {\n";
        for (number, export) in trace.exports.iter().enumerate() {
            let (result, name) = self.export(&export.name)?;
            let args = String::from_iter((0..export.arity).map(|at| format!(", args[{at}]")));
            let otherwise = if result == "u32" { "" } else { ", 0" };
            let call = format!("{name}(&instance{args}){otherwise}");
            writeln!(glue, "case {number}: return {call};").ok()?;
        }
        Some(glue + "} abort(); }\n")
    }

    /// The C type of an export's result, and its name in C.
    fn export(&self, name: &str) -> Option<(&str, &str)> {
        let declaration = self.after(&format!("/* export: '{name}' */"))?;
        declaration.split_once('(')?.0.split_once(' ')
    }

    fn after(&self, comment: &str) -> Option<&str> {
        self.0.lines().skip_while(|&line| line != comment).nth(1)
    }
}
