//! Chooses a script's Wasm features from its modules, wherever the script is kept.
//!
//! All that Wasmtime has are on, except those that would accept a module which the script asserts
//! to be invalid: a script for Wasm 1.0 expects a second memory to be refused.

use super::script::Script;
use wasmparser::{Validator, WasmFeatures as Features};

/// What may be turned off, with each feature ahead of those that it builds on.
const OPTIONAL: &[Features] = &[
    Features::CM_ASYNC,
    Features::COMPONENT_MODEL,
    Features::WIDE_ARITHMETIC,
    Features::CUSTOM_PAGE_SIZES,
    Features::THREADS,
    Features::RELAXED_SIMD,
    Features::EXCEPTIONS,
    Features::GC,
    Features::FUNCTION_REFERENCES,
    Features::TAIL_CALL,
    Features::EXTENDED_CONST,
    Features::MEMORY64,
    Features::MULTI_MEMORY,
    Features::SIMD,
    Features::REFERENCE_TYPES,
    Features::BULK_MEMORY,
    Features::MULTI_VALUE,
    Features::SATURATING_FLOAT_TO_INT,
    Features::SIGN_EXTENSION,
    Features::MUTABLE_GLOBAL,
];

/// The features, or the validator's word on a module that needs one which Wasmtime lacks.
pub(super) fn choose(script: &Script) -> Result<Features, String> {
    let supported = OPTIONAL.iter().fold(Features::WASM1, |all, &one| all | one);
    let mut needed = Vec::new();
    for module in &script.valid {
        match validate(module, supported) {
            Ok(()) => needed.push(module),
            Err(cause) if validate(module, Features::all()).is_ok() => return Err(cause),
            // No features would help, and its command will fail.
            Err(_) => {}
        }
    }

    let mut features = supported;
    for module in &script.invalid {
        if validate(module, features).is_err() {
            continue;
        }
        let spared = |&fewer: &Features| needed.iter().all(|m| validate(m, fewer).is_ok());
        let refused = |&fewer: &Features| validate(module, fewer).is_err();
        // Some modules are accepted under either of two features, so whole runs are tried too.
        let one_less = OPTIONAL.iter().map(|&one| without(features, one));
        let ever_fewer = OPTIONAL.iter().scan(features, |rest, &one| {
            *rest = Some(without(*rest, one)).filter(spared).unwrap_or(*rest);
            Some(*rest)
        });
        let mut candidates = one_less.chain(ever_fewer).filter(refused);
        features = candidates.find(spared).unwrap_or(features);
    }
    Ok(features)
}

/// Also drops what builds on `feature`, since Wasmtime refuses such a mixture.
fn without(features: Features, feature: Features) -> Features {
    let mut rest = features - feature;
    for (base, dependent) in [
        (
            Features::BULK_MEMORY,
            Features::REFERENCE_TYPES | Features::THREADS,
        ),
        (
            Features::REFERENCE_TYPES,
            Features::FUNCTION_REFERENCES | Features::EXCEPTIONS,
        ),
        (Features::FUNCTION_REFERENCES, Features::GC),
        (Features::SIMD, Features::RELAXED_SIMD),
        (Features::COMPONENT_MODEL, Features::CM_ASYNC),
    ] {
        if !rest.contains(base) {
            rest -= dependent;
        }
    }
    rest
}

fn validate(module: &[u8], features: Features) -> Result<(), String> {
    let result = Validator::new_with_features(features).validate_all(module);
    result.map(drop).map_err(|error| error.message().to_owned())
}
