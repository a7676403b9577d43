//! Rebuilds an engine's `TargetIsa` from the record that it leaves in every artifact.

use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};
use object::read::elf::ElfFile64;
use object::{Endianness, Object, ObjectSection};
use std::error::Error;
use wasmtime_environ::FlagValue;
use wasmtime_environ::obj::ELF_WASM_ENGINE;

type Flags<'a> = Vec<(&'a str, FlagValue<'a>)>;

/// The ISA that compiled `artifact`, with all its flags.
pub(super) fn isa_of(artifact: &[u8]) -> Result<OwnedTargetIsa, Box<dyn Error>> {
    let elf = ElfFile64::<Endianness>::parse(artifact)?;
    let section = elf.section_by_name(ELF_WASM_ENGINE).ok_or("no section")?;
    // A format number and a length-prefixed version come before the record.
    let [0, version_len, rest @ ..] = section.data()? else {
        return Err("unknown format".into());
    };
    let record = rest.get(usize::from(*version_len)..).ok_or("no record")?;
    let ((triple, shared_flags, isa_flags), _) =
        postcard::take_from_bytes::<(&str, Flags, Flags)>(record)?;

    let mut shared = settings::builder();
    set_all(&mut shared, &shared_flags)?;
    let triple = triple.parse().map_err(|_| "unknown target")?;
    let mut builder = isa::lookup(triple)?;
    set_all(&mut builder, &isa_flags)?;
    Ok(builder.finish(settings::Flags::new(shared))?)
}

fn set_all(builder: &mut impl Configurable, flags: &Flags) -> settings::SetResult<()> {
    let mut flags = flags.iter();
    flags.try_for_each(|(name, value)| builder.set(name, &value.to_string()))
}
