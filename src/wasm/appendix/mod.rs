//! Code that is appended to a function's own: its [fast copies](copies), and the [stubs] of its
//! polls.
//!
//! Wasmtime links only the calls that it knows. So the function calls a made-up name, and once
//! it is compiled that call is patched to reach the appended code, and its relocation is dropped.

mod aarch64;
mod copies;
mod outline;
mod regions;
mod stubs;
mod tables;
mod x64;

pub(super) use copies::Copies;
pub(super) use stubs::Stubs;

use super::release::{MachReloc, RelocTarget, TAKES_APPENDIX};
use super::stencil::Stencil;
use cranelift_codegen::binemit::{CodeOffset, Reloc};
use cranelift_codegen::ir::{ExtFuncData, ExternalName, FuncRef, Function, Signature};
use cranelift_codegen::isa::TargetIsa;
use tables::Tables;

/// What appended code is made of on one target.
struct Target {
    /// The relocation of a direct call.
    reloc: Reloc,
    /// How far into the call that lies.
    reloc_offset: CodeOffset,
    /// A direct call before it is linked. A jump is as long.
    blank_call: &'static [u8],
    alignment: usize,
    /// A call or a jump that goes so many bytes on from its own start.
    call: fn(i32) -> Vec<u8>,
    jump: fn(i32) -> Vec<u8>,
    /// A routine that pushes every register which a call clobbers, and then loads the first
    /// argument from so many bytes below the frame pointer.
    save: fn(u32) -> Vec<u8>,
    /// A routine that pops them.
    restore: fn() -> Vec<u8>,
}

/// What waits to be appended to one function.
#[derive(Default)]
pub(super) struct Appendix {
    pub stubs: Option<Stubs>,
    pub copies: Option<Copies>,
}

impl Appendix {
    /// The blob that holds all of the function's code, and how many bytes of that are appended.
    pub fn link(&self, code: Stencil) -> Result<(Vec<u8>, u32), String> {
        if self.stubs.is_none() && self.copies.is_none() {
            return all_link(&code.links).map(|()| (code.blob, 0));
        }
        let unexpected = || "its code cannot be given an appendix".to_owned();
        let mut tables = Tables::read(&code.blob).ok_or_else(unexpected)?;
        let start = tables.end();
        if let Some(stubs) = &self.stubs {
            (stubs.append(&mut tables, &code.frame)).ok_or_else(unexpected)?;
        }
        if let Some(copies) = &self.copies {
            copies.append(&mut tables).ok_or_else(unexpected)?;
        }
        all_link(&tables.relocs)?;
        let added = tables.end() - start;
        Ok((tables.write().ok_or_else(unexpected)?, added))
    }
}

fn all_link(relocs: &[MachReloc]) -> Result<(), String> {
    relocs.iter().try_for_each(|reloc| match &reloc.target {
        RelocTarget::ExternalName(name) if !matches!(name, ExternalName::User(_)) => {
            Err(format!("Wasmtime cannot link {}", name.display(None)))
        }
        _ => Ok(()),
    })
}

/// Whether code can be appended to `func`.
pub(super) fn is_possible(func: &Function, isa: &dyn TargetIsa) -> bool {
    Target::of(func, isa).is_some()
}

impl Target {
    fn of(func: &Function, isa: &dyn TargetIsa) -> Option<&'static Self> {
        match isa.name() {
            _ if !TAKES_APPENDIX => None,
            // A debugger finds its way by the addresses of calls.
            _ if !func.debug_tags.is_empty() => None,
            "x64" => Some(&x64::TARGET),
            "aarch64" => Some(&aarch64::TARGET),
            _ => None,
        }
    }

    /// Takes the relocations out of `tables` for which `callee` has an answer. Returns where each call
    /// starts, its relocation and that answer, or none if the code there is not as expected.
    fn take_calls<T>(
        &self,
        tables: &mut Tables,
        mut callee: impl FnMut(&ExternalName) -> Option<T>,
    ) -> Option<Vec<(CodeOffset, MachReloc, T)>> {
        let mut calls = Vec::new();
        for reloc in std::mem::take(&mut tables.relocs) {
            let found = match &reloc.target {
                RelocTarget::ExternalName(name) => callee(name),
                _ => None,
            };
            let Some(found) = found else {
                tables.relocs.push(reloc);
                continue;
            };
            let start = reloc.offset.checked_sub(self.reloc_offset)?;
            let code = tables.code.get(start as usize..)?;
            (reloc.kind == self.reloc && code.starts_with(self.blank_call)).then_some(())?;
            calls.push((start, reloc, found));
        }
        Some(calls)
    }
}

/// Declares a callee that only [`Target::take_calls`] can link.
fn import(func: &mut Function, name: ExternalName, signature: Signature) -> FuncRef {
    let signature = func.import_signature(signature);
    func.import_function(ExtFuncData {
        name,
        signature,
        colocated: true,
        patchable: false,
    })
}

/// None if a branch of aarch64 cannot go so far.
fn distance(from: CodeOffset, to: CodeOffset) -> Option<i32> {
    (from.abs_diff(to) < 1 << 27).then(|| to.wrapping_sub(from).cast_signed())
}
