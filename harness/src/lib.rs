//! Flyjib.
