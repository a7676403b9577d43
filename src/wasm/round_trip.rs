//! From Wasmtime's text to a function, and from a function to the blob that Wasmtime accepts.
//!
//! Wasmtime completes the blob with its own function's parameters: the table of callee names, and
//! the base of the source locations. Ours must therefore still be the ones that we parsed.

use super::{Decline, quick_reader};
use crate::Error;
use crate::panics::contain;
use cranelift_codegen::ir::{ExternalName, Function, SourceLoc, UserExternalName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::{Context, FinalizedRelocTarget, incremental_cache};

/// The reader refuses block numbers from here on.
const MAX_BLOCKS: usize = 100_000;
/// The reader's time is quadratic in the number of callees.
const MAX_CALLEES: usize = 10_000;

/// Declines a text that the reader would refuse, or would take too long over.
pub(super) fn check_size(text: &str) -> Result<(), Decline> {
    // Each callee or block takes a line of more than ten bytes.
    if text.len() < 10 * MAX_CALLEES {
        return Ok(());
    }
    let too_large = |unit, limit| Err(Decline::TooLarge { unit, limit });
    for line in text.lines().map(str::trim_ascii_start) {
        let number_after = |prefix| {
            let rest = line.strip_prefix(prefix)?;
            rest.split([' ', '(', ':']).next()?.parse::<usize>().ok()
        };
        if number_after("block") >= Some(MAX_BLOCKS) {
            return too_large("blocks", MAX_BLOCKS);
        }
        if number_after("fn") >= Some(MAX_CALLEES) {
            return too_large("callees", MAX_CALLEES);
        }
    }
    Ok(())
}

pub(super) fn parse(text: &str) -> Result<Function, Error> {
    if let Ok(Some(func)) = contain(|| quick_reader::read(text)) {
        return Ok(func);
    }
    let parsed = contain(|| cranelift_reader::parse_functions(text))
        .and_then(|result| result.map_err(|error| error.to_string()));
    match <[Function; 1]>::try_from(parsed.map_err(Error::InvalidInput)?) {
        Ok([func]) => Ok(func),
        Err(_) => Err(Error::InvalidInput("expected one function".to_owned())),
    }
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

/// Compiles `func`, which had the parameters `original` when it was parsed.
pub(super) fn compile(
    func: Function,
    original: &Parameters,
    isa: &dyn TargetIsa,
    context: &mut Context,
) -> Result<Vec<u8>, Error> {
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
        {
            let name = name.display(None);
            return Err(refused(format!("Wasmtime cannot link {name}")));
        }
    }
    let (_, blob) = incremental_cache::serialize_compiled(stencil);
    blob.map_err(|error| refused(error.to_string()))
}
