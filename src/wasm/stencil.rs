//! The two ends of Wasmtime's incremental cache: a function's key, and the blob that holds its code.
//!
//! Both cover only the function's stencil. Wasmtime completes the blob with its own function's
//! parameters: the table of callee names, and the base of the source locations. Ours must therefore
//! stay as they came, and code must be right for any callees that fit the stencil.

use super::stubs::Stubs;
use crate::Error;
use crate::panics::contain;
use cranelift_codegen::ir::{ExternalName, Function, SourceLoc, UserExternalName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{Context, FinalizedRelocTarget, incremental_cache};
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

/// Compiles `func`, which had the parameters `original` when it came. Returns its blob, and how many
/// bytes of its code are `stubs`.
pub(super) fn compile(
    func: Function,
    original: &Parameters,
    stubs: Option<&Stubs>,
    isa: &dyn TargetIsa,
    context: &mut Context,
) -> Result<(Vec<u8>, u32), Error> {
    let refused = |cause: String| Error::Backend(cause.into());
    if Parameters::of(&func) != *original {
        let cause = "a pass changed its callee names or its base source location";
        return Err(refused(cause.to_owned()));
    }
    context.clear();
    context.func = func;
    let stencil = contain(|| context.compile_stencil(isa, &mut Default::default()))
        .inspect_err(|_| *context = Context::new())
        .map_err(|message| refused(format!("the back end panicked: {message}")))?
        .map_err(|error| Error::Backend(Box::new(error)))?;

    for reloc in stencil.buffer.relocs() {
        if let FinalizedRelocTarget::ExternalName(name) = &reloc.target
            && !matches!(name, ExternalName::User(_))
            && stubs.is_none_or(|stubs| stubs.builtin(name).is_none())
        {
            let name = name.display(None);
            return Err(refused(format!("Wasmtime cannot link {name}")));
        }
    }
    let (stencil, blob) = incremental_cache::serialize_compiled(stencil);
    let blob = blob.map_err(|error| refused(error.to_string()))?;
    let Some(stubs) = stubs else {
        return Ok((blob, 0));
    };
    let frame = stencil.buffer.frame_layout();
    let blob = frame.and_then(|frame| stubs.append(&blob, frame));
    blob.ok_or_else(|| refused("the calls of its polls cannot be given stubs".to_owned()))
}
