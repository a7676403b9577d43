//! Why a function does not become a kernel.

use cranelift_codegen::ir::{Function, Inst};
use std::fmt;

/// Why a function does not become a kernel.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum CompileError {
    /// The CLIF is valid, but asks for what the GPU lacks.
    #[non_exhaustive]
    Unsupported {
        /// The name of the function.
        function: String,
        /// The instruction, or else the signature or the block.
        instruction: String,
        /// What is in the way.
        reason: String,
    },
    /// A function is not valid CLIF.
    Invalid(String),
    /// The function needs more code or more scratch than a kernel may have.
    TooLarge(String),
    /// The options do not suit one another or the function.
    Options(String),
    /// A fault in Flyjib, such as an objection of regalloc2's checker.
    Internal(String),
}

impl CompileError {
    pub(super) fn unsupported(func: &Function, inst: Inst, reason: impl Into<String>) -> Self {
        let text = func.dfg.display_inst(inst).to_string();
        Self::Unsupported {
            function: func.name.to_string(),
            instruction: text.split(';').next().unwrap_or(&text).trim().to_owned(),
            reason: reason.into(),
        }
    }
}

impl fmt::Display for CompileError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Unsupported {
                function,
                instruction,
                reason,
            } => write!(
                f,
                "simd-gpu cannot run `{instruction}` in {function}: {reason}"
            ),
            Self::Invalid(message) | Self::TooLarge(message) | Self::Options(message) => {
                f.write_str(message)
            }
            Self::Internal(message) => write!(f, "internal error in the GPU back end: {message}"),
        }
    }
}

impl std::error::Error for CompileError {}
