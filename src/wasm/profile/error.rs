//! Why a profile could not be read.

use std::fmt;

/// Why [`Profile::from_bytes`](super::Profile::from_bytes) refused its input.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum ProfileError {
    /// The bytes do not start as a profile does.
    NotAProfile,
    /// The profile has this version of the format, which this Flyjib does not know.
    Version(u8),
    /// The profile is cut short, or was changed after it was written.
    Damaged,
    /// The profile was made from other bytes than the module's.
    OtherModule,
}

impl fmt::Display for ProfileError {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::NotAProfile => write!(f, "this is not a profile that Flyjib wrote"),
            Self::Version(version) => write!(
                f,
                "the profile has version {version} of the format, and this Flyjib reads version {}",
                super::VERSION
            ),
            Self::Damaged => write!(f, "the profile is cut short or damaged; record it again"),
            Self::OtherModule => write!(
                f,
                "the profile is of another module, or of another build of this one; record it again"
            ),
        }
    }
}

impl std::error::Error for ProfileError {}
