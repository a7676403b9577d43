//! Prints CLIF that can be read back, with the facts that still hold of it.

use cranelift_codegen::ir::Function;
use flyjib::Facts;
use std::collections::HashSet;

/// Cranelift prints a dynamic vector type in full, but reads it only by a declared name.
pub fn function(func: &Function) -> String {
    let (mut text, mut declarations) = (func.to_string(), String::new());
    for (name, data) in &func.dfg.dynamic_types {
        let (base, scale) = (data.base_vector_ty, data.dynamic_scale);
        declarations += &format!("    {name} = {base}*{scale}\n");
        if let Some(ty) = data.concrete() {
            text = text.replace(&ty.to_string(), &name.to_string());
        }
    }
    // The preamble starts after the signature.
    let preamble = text.find('\n').map_or(0, |end| end + 1);
    text.insert_str(preamble, &declarations);
    text
}

/// Leaves out what `indexed` says of the `changed` functions. Their slots may have other numbers
/// and other accesses now, and a false fact is a miscompile.
pub fn facts(facts: &Facts, changed: &HashSet<String>) -> String {
    let is_stale = |line: &str| {
        let about = line.strip_prefix("; slots ");
        let about = about.and_then(|rest| rest.split_once(": indexed("));
        about.is_some_and(|(function, _)| changed.contains(function))
    };
    let text = facts.to_string();
    let lines = text.split_inclusive('\n');
    lines.filter(|line| !is_stale(line)).collect()
}
