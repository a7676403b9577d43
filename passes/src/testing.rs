//! What the unit tests share.

use crate::host::Facts;
use crate::pipeline::{Options, Pipeline, Report};
use cranelift_codegen::ir::Function;
use cranelift_codegen::isa::{self, OwnedTargetIsa};
use cranelift_codegen::settings::{self, Configurable};

/// The target of this name, with these features.
pub(crate) fn isa(name: &str, features: &[&str]) -> OwnedTargetIsa {
    let mut builder = isa::lookup_by_name(name).unwrap();
    for feature in features {
        builder.enable(feature).unwrap();
    }
    let mut flags = settings::builder();
    flags.set("opt_level", "speed").unwrap();
    builder.finish(settings::Flags::new(flags)).unwrap()
}

pub(crate) fn function(text: &str) -> Function {
    cranelift_reader::parse_functions(text).unwrap().remove(0)
}

/// The first function of `text` after the standard passes, with the host facts in `text`.
pub(crate) fn optimized(text: &str) -> (Function, Report) {
    let (mut func, facts) = (function(text), Facts::parse(text).unwrap());
    let mut pipeline = Pipeline::new(Options::default().verify_each(true));
    let report = pipeline.run(&mut func, &*isa("x86_64", &["skylake"]), &facts);
    (func, report.unwrap())
}
