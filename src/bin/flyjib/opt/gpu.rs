//! `flyjib opt --target simd-gpu`.

use super::Emit;
use anyhow::{Context, Result};
use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::InstructionData::{Call, TryCall};
use flyjib::gpu::{self, Options};

/// The settings that follow `simd-gpu`, if that is the target.
pub fn options(target: Option<&str>) -> Result<Option<Options>> {
    let target = target.unwrap_or_default().trim();
    let (name, settings) = target.split_once(' ').unwrap_or((target, ""));
    let options = (name == "simd-gpu").then(|| settings.parse());
    options.transpose().context("--target")
}

/// Lists the functions that none of the others calls. Each comes with its line in `file`.
pub fn listing(
    file: &str,
    functions: Vec<(usize, Function)>,
    options: &Options,
    emit: Emit,
) -> Result<String> {
    let (lines, functions): (Vec<_>, Vec<_>) = functions.into_iter().unzip();
    let mut listings = Vec::new();
    for index in roots(&functions) {
        let func = &functions[index];
        let listing = match emit {
            Emit::Chains => gpu::chains(func, &functions, options),
            _ => gpu::compile(func, &functions, options).map(|kernel| kernel.to_string()),
        };
        listings.push(listing.with_context(|| format!("{file}:{}", lines[index]))?);
    }
    Ok(listings.join("\n"))
}

/// Those that no function calls, and one of each cycle that these do not reach, for its error.
fn roots(functions: &[Function]) -> Vec<usize> {
    let names = functions.iter().map(|func| func.name.to_string());
    let indices: std::collections::HashMap<_, _> = names.zip(0..).collect();
    let callees = |func: &Function| -> Vec<usize> {
        let insts = func
            .layout
            .blocks()
            .flat_map(|b| func.layout.block_insts(b));
        let calls = insts.filter_map(|inst| match func.dfg.insts[inst] {
            Call { func_ref, .. } | TryCall { func_ref, .. } => Some(&func.dfg.ext_funcs[func_ref]),
            _ => None,
        });
        let names = calls.map(|callee| callee.name.display(Some(&func.params)).to_string());
        names
            .filter_map(|name| indices.get(&name).copied())
            .collect()
    };
    let callees: Vec<_> = functions.iter().map(callees).collect();
    let (mut called, mut reached) = (vec![false; functions.len()], vec![false; functions.len()]);
    callees
        .iter()
        .flatten()
        .for_each(|&callee| called[callee] = true);
    let mut roots: Vec<_> = (0..functions.len()).collect();
    roots.sort_by_key(|&index| called[index]);
    roots.retain(|&root| {
        let (is_new, mut work) = (!reached[root], vec![root]);
        while let Some(index) = work.pop() {
            if !std::mem::replace(&mut reached[index], true) {
                work.extend(&callees[index]);
            }
        }
        is_new
    });
    roots
}
