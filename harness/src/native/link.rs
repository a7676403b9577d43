//! Defines a set of functions, which name one another as CLIF text does, in any `Module`.

use super::{CodeMap, CompiledFunction, trampoline};
use crate::panics;
use anyhow::{Context as _, Result, anyhow, bail};
use cranelift_codegen::Context;
use cranelift_codegen::ir::{ExternalName, Function, GlobalValueData, Opcode, UserExternalName};
use cranelift_codegen::isa::TargetIsa;
use cranelift_codegen::print_errors::pretty_error;
use cranelift_module::{FuncId, Linkage, Module, ModuleError};
use std::collections::HashMap;

/// Sees each function just before Cranelift does, and may change its body.
pub type Hook<'a> = dyn FnMut(&mut Function, &dyn TargetIsa) -> Result<()> + 'a;

/// The function that raises an exception, as Cranelift's filetests name it.
pub(crate) const THROW: &str = "__cranelift_throw";

/// Functions that are compiled and have no address yet.
pub(crate) struct Defined(Vec<Definition>);

struct Definition {
    code: CompiledFunction,
    id: FuncId,
    trampoline: Option<FuncId>,
}

impl Defined {
    pub fn place(self, address: impl Fn(FuncId) -> usize) -> CodeMap {
        let functions = self.0.into_iter().map(|mut definition| {
            let start = address(definition.id);
            definition.code.range = start..start + definition.code.range.len();
            definition.code.trampoline = definition.trampoline.map_or(0, &address);
            definition.code
        });
        CodeMap {
            functions: functions.collect(),
        }
    }
}

/// Compiles `functions` and a trampoline for each signature. `imports` are the other names that
/// they may use.
pub(crate) fn define(
    module: &mut impl Module,
    functions: &[Function],
    imports: &[&str],
    hook: &mut Hook,
) -> Result<Defined> {
    let mut names = Names {
        defined: HashMap::new(),
        imports,
    };
    let mut ids = Vec::new();
    for (index, func) in functions.iter().enumerate() {
        let symbol = format!("flyjib_function_{index}");
        let id = module.declare_function(&symbol, Linkage::Hidden, &func.signature)?;
        let name = names.defined.entry(func.name.to_string());
        name.and_modify(|id| *id = None).or_insert(Some(id));
        ids.push(id);
    }

    let mut trampolines = HashMap::new();
    let mut definitions = Vec::new();
    for (func, id) in functions.iter().zip(ids) {
        let mut define_one = || -> Result<Definition> {
            let mut body = func.clone();
            hook(&mut body, module.isa())?;
            names.resolve(&mut body, module)?;
            let code = compile(module, id, body)?;
            let signature = &func.signature;
            if trampoline::is_callable(signature) && !trampolines.contains_key(signature) {
                let body = trampoline::build(signature, module.isa());
                let id = module.declare_anonymous_function(&body.signature)?;
                compile(module, id, body).context("in its trampoline")?;
                trampolines.insert(signature, id);
            }
            let trampoline = trampolines.get(signature).copied();
            Ok(Definition {
                code,
                id,
                trampoline,
            })
        };
        let definition = panics::catch(&mut define_one)
            .unwrap_or_else(|message| Err(anyhow!("panicked: {message}")));
        definitions.push(definition.with_context(|| format!("cannot compile {}", func.name))?);
    }
    Ok(Defined(definitions))
}

fn compile(module: &mut impl Module, id: FuncId, func: Function) -> Result<CompiledFunction> {
    let mut ctx = Context::for_function(func);
    match module.define_function(id, &mut ctx) {
        Ok(()) => {}
        Err(ModuleError::Compilation(error)) => bail!(pretty_error(&ctx.func, error)),
        Err(error) => bail!(error),
    }
    let code = ctx.compiled_code().context("no code was produced")?;
    Ok(CompiledFunction::new(&ctx.func, code))
}

struct Names<'a> {
    /// None for a name that two functions share.
    defined: HashMap<String, Option<FuncId>>,
    imports: &'a [&'a str],
}

impl Names<'_> {
    /// Gives each callee that `func` uses the name by which `module` knows it.
    fn resolve(&self, func: &mut Function, module: &mut impl Module) -> Result<()> {
        let mut callees = Vec::new();
        for inst in func
            .layout
            .blocks()
            .flat_map(|b| func.layout.block_insts(b))
        {
            use cranelift_codegen::ir::InstructionData::*;
            match func.dfg.insts[inst] {
                Call { func_ref, .. } | TryCall { func_ref, .. } | FuncAddr { func_ref, .. } => {
                    callees.push(func_ref);
                }
                UnaryGlobalValue {
                    opcode: Opcode::SymbolValue | Opcode::TlsValue,
                    global_value,
                } => {
                    if let GlobalValueData::Symbol { name, .. } = &func.global_values[global_value]
                    {
                        bail!("no data is named `{}`", name.display(Some(&func.params)));
                    }
                }
                _ => {}
            }
        }
        callees.sort();
        callees.dedup();

        for callee in callees {
            let data = &func.dfg.ext_funcs[callee];
            let name = data.name.display(Some(&func.params)).to_string();
            let import = name.trim_start_matches('%');
            let id = match (self.defined.get(&name), &data.name) {
                (_, ExternalName::LibCall(_)) => None,
                (Some(Some(id)), _) => Some(*id),
                (Some(None), _) => bail!("two functions are named `{name}`"),
                (None, _) if self.imports.contains(&import) => {
                    let signature = &func.dfg.signatures[data.signature];
                    Some(module.declare_function(import, Linkage::Import, signature)?)
                }
                (None, _) => bail!("it calls `{name}`, which is not defined"),
            };
            // The host's code may lie beyond a near call's reach.
            func.dfg.ext_funcs[callee].colocated &= self.defined.contains_key(&name);
            if let Some(id) = id {
                let name = UserExternalName::new(0, id.as_u32());
                let name = func.declare_imported_user_function(name);
                func.dfg.ext_funcs[callee].name = ExternalName::User(name);
            }
        }
        Ok(())
    }
}
