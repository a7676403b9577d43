//! A target with other settings.

use super::Error;
use cranelift_codegen::isa::{self, OwnedTargetIsa, TargetIsa};
use cranelift_codegen::settings::{self, Configurable};

/// `isa`, with each setting of `changes` at its value.
pub fn twin(isa: &dyn TargetIsa, changes: &[(&str, &str)]) -> Result<OwnedTargetIsa, Error> {
    let copied = Vec::from_iter(isa.flags().iter().map(|f| (f.name, f.value_string())));
    let copied = copied.iter().map(|(name, value)| (*name, value.as_str()));
    let mut flags = settings::builder();
    for (name, value) in copied.chain(changes.iter().copied()) {
        let set = flags.set(name, value);
        set.map_err(|error| Error::Backend(Box::new(error)))?;
    }
    let twin = isa::Builder::from_target_isa(isa).finish(settings::Flags::new(flags));
    twin.map_err(|error| Error::Backend(Box::new(error)))
}
