//! What can go wrong. After any of these the caller's function is as it was.

use std::fmt;

/// Why an optimizer could not be set up or could not finish.
#[derive(Debug)]
#[non_exhaustive]
pub enum Error {
    /// No pass has this name.
    UnknownPass(String),
    /// The input does not pass Cranelift's verifier.
    InvalidInput(String),
    /// A pass panicked or produced invalid code. This is a bug in Flyjib.
    #[non_exhaustive]
    Internal {
        /// The pass at fault.
        pass: &'static str,
        /// The panic's message, or the objection of the verifier or the sandbox checker.
        cause: String,
    },
    /// Cranelift or the module refused the optimized function.
    Backend(Box<dyn std::error::Error + Send + Sync>),
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::UnknownPass(name) => {
                let known: Vec<_> = super::passes().map(|pass| pass.name).collect();
                let known = known.join(", ");
                write!(f, "unknown pass `{name}`; the passes are: {known}")
            }
            Self::InvalidInput(cause) => write!(f, "the function is not valid CLIF: {cause}"),
            Self::Internal { pass, cause } => write!(f, "internal error in `{pass}`: {cause}"),
            Self::Backend(_) => write!(f, "the function could not be compiled"),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        match self {
            Self::Backend(cause) => Some(&**cause),
            _ => None,
        }
    }
}
