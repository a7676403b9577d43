//! The two ends of Wasmtime's incremental cache: a function's key, and the blob that holds its code.
//!
//! Both cover only the function's stencil. Wasmtime completes the blob with its own function's
//! parameters: the table of callee names, and the base of the source locations. Ours must therefore
//! stay as they came, and code must be right for any callees that fit the stencil.

use super::release::{self, MachReloc};
use crate::panics::contain;
use crate::{Error, backend};
use cranelift_codegen::ir::{Function, SourceLoc, UserExternalName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{Context, MachBufferFrameLayout, incremental_cache};
use std::hash::{Hash, Hasher};

/// Whether `key` is the one under which Wasmtime asks for `func`'s code for `isa`.
pub(super) fn has_key(func: &Function, isa: &dyn TargetIsa, key: &[u8]) -> bool {
    /// A key keeps its bytes private, but gives them to a hasher.
    #[derive(Default, PartialEq)]
    struct Bytes(Vec<u8>);

    impl Hasher for Bytes {
        fn write(&mut self, bytes: &[u8]) {
            self.0.extend_from_slice(bytes);
        }

        fn finish(&self) -> u64 {
            0
        }
    }

    let (mut ours, mut theirs) = (Bytes::default(), Bytes::default());
    incremental_cache::compute_cache_key(isa, func).hash(&mut ours);
    key.hash(&mut theirs);
    ours == theirs
}

/// What Wasmtime takes from its own copy of a function.
#[derive(PartialEq)]
pub(super) struct Parameters {
    callees: Vec<UserExternalName>,
    base_srcloc: SourceLoc,
}

impl Parameters {
    pub fn of(func: &Function) -> Self {
        Self {
            callees: func.params.user_named_funcs().values().cloned().collect(),
            base_srcloc: func.params.base_srcloc(),
        }
    }
}

/// A function's machine code.
pub(super) struct Stencil {
    /// All of it, as Cranelift's cache stores it.
    pub blob: Vec<u8>,
    pub links: Vec<MachReloc>,
    pub frame: MachBufferFrameLayout,
    pub alignment: u32,
}

/// `is_late` says that `func` has been through Cranelift's optimizer and the late passes.
pub(super) fn compile(
    func: Function,
    (isa, is_late): (&dyn TargetIsa, bool),
    context: &mut Context,
) -> Result<Stencil, Error> {
    context.clear();
    context.func = func;
    let stencil = contain(|| backend::compile_stencil!(context, isa, is_late))
        .inspect_err(|_| *context = Context::new())
        .map_err(|message| Error::Backend(format!("the back end panicked: {message}").into()))?
        .map_err(|error| Error::Backend(Box::new(error)))?;
    let (stencil, blob) = incremental_cache::serialize_compiled(stencil);
    let code = stencil.apply_params(&context.func.params);
    let frame = code.buffer.frame_layout().cloned();
    Ok(Stencil {
        blob: blob.map_err(|error| Error::Backend(error.to_string().into()))?,
        links: code.buffer.relocs().to_vec(),
        frame: frame.ok_or_else(|| Error::Backend("the back end laid out no frame".into()))?,
        alignment: release::alignment(&code),
    })
}
