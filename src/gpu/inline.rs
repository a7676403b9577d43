//! Checks a function and all that it calls, and makes them one.

use super::isa::Ty;
use super::{CompileError, routines};
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::inline::{Inline, InlineCommand};
use cranelift_codegen::ir::{
    ArgumentPurpose, FuncRef, Function, Inst, InstBuilder, InstructionData, Opcode, Type, Value,
};
use cranelift_codegen::{Context, settings, verify_function};
use std::borrow::Cow;
use std::collections::HashMap;

/// The limit on the [`size`] after inlining, which can double the code with each level of calls.
const MAX_INLINED_SIZE: usize = 1_000_000;

/// What a call that has no callee among the functions may grow to.
const ROUTINE_SIZE: usize = 50;

/// A call of this name, where no function has it, is the instruction.
const BARRIER: &str = "%barrier";

const CPU_STATE: [Opcode; 5] = [
    Opcode::GetFramePointer,
    Opcode::GetPinnedReg,
    Opcode::GetReturnAddress,
    Opcode::GetStackPointer,
    Opcode::SetPinnedReg,
];

/// `root` with every call inlined, but for barriers.
pub(super) fn flatten(root: &Function, callees: &[Function]) -> Result<Function, CompileError> {
    let mut library = Library::default();
    for func in callees {
        let entry = library.0.entry(func.name.to_string());
        entry.and_modify(|f| *f = None).or_insert(Some(func));
    }
    library.0.insert(root.name.to_string(), Some(root));
    if library.inlined_size(root)? > MAX_INLINED_SIZE.max(size(root)) {
        return Err(CompileError::TooLarge(format!(
            "with its calls inlined, {} has more than {MAX_INLINED_SIZE} instructions, edges and declarations",
            root.name
        )));
    }
    let mut context = Context::for_function(root.clone());
    let invalid = |error| CompileError::Invalid(format!("cannot inline: {error}"));
    context.inline(library).map_err(invalid)?;
    routines::define_slots(&mut context.func);
    context.inline(Routines).map_err(invalid)?;
    Ok(without_handlers(context.func))
}

/// What the inliner copies: the instructions, and all that can be large beside them.
fn size(func: &Function) -> usize {
    let dfg = &func.dfg;
    let tables = dfg.jump_tables.values().map(|t| t.all_branches().len());
    let handlers = dfg
        .exception_tables
        .values()
        .map(|t| t.all_branches().len());
    let operands = insts(func).map(|inst| dfg.inst_values(inst).count().max(3) / 3);
    let signatures = dfg
        .signatures
        .values()
        .map(|s| 1 + s.params.len() + s.returns.len());
    let constants = dfg.constants.iter().map(|(_, data)| 1 + data.len() / 8);
    let lists = tables
        .chain(handlers)
        .chain(operands)
        .chain(signatures)
        .chain(constants);
    lists.sum::<usize>()
        + dfg.num_blocks()
        + dfg.ext_funcs.len()
        + func.sized_stack_slots.len()
        + func.global_values.len()
}

/// Turns each `try_call` of a barrier back into a call. A barrier throws nothing, but inlining
/// under a `try_call` gives it handlers.
fn without_handlers(mut func: Function) -> Function {
    for inst in insts(&func).collect::<Vec<Inst>>() {
        if let InstructionData::TryCall {
            func_ref,
            exception,
            ..
        } = func.dfg.insts[inst]
        {
            let (next, pool) = (
                func.dfg.exception_tables[exception].normal_return(),
                &func.dfg.value_lists,
            );
            let (target, args): (_, Vec<_>) = (next.block(pool), next.args(pool).collect());
            let mut pos = FuncCursor::new(&mut func).at_inst(inst);
            pos.ins().call(func_ref, &[]);
            pos.ins().jump(target, &args);
            pos.remove_inst();
        }
    }
    func
}

/// Functions by name, with none for a name that two share.
#[derive(Default)]
struct Library<'a>(HashMap<String, Option<&'a Function>>);

/// A function whose callees are being measured.
struct Visit<'a> {
    func: &'a Function,
    calls: Vec<(Inst, &'a Function)>,
    size: usize,
}

impl<'a> Library<'a> {
    /// The size of `root` with every call inlined. It also checks each function that it meets.
    fn inlined_size(&self, root: &'a Function) -> Result<usize, CompileError> {
        // A function that is still on the stack has no size yet.
        let mut sizes = HashMap::from([(root.name.to_string(), None)]);
        let (mut stack, mut size) = (vec![self.visit(root)?], 0);
        while let Some(top) = stack.last_mut() {
            let Some(&(inst, callee)) = top.calls.last() else {
                size = top.size;
                sizes.insert(top.func.name.to_string(), Some(size));
                stack.pop();
                continue;
            };
            match sizes.get(&callee.name.to_string()) {
                Some(&Some(more)) => {
                    top.size = top.size.saturating_add(more);
                    top.calls.pop();
                }
                Some(None) => {
                    return Err(CompileError::unsupported(top.func, inst, "it is recursive"));
                }
                None => {
                    sizes.insert(callee.name.to_string(), None);
                    stack.push(self.visit(callee)?);
                }
            }
        }
        Ok(size)
    }

    fn visit(&self, func: &'a Function) -> Result<Visit<'a>, CompileError> {
        let invalid = |cause: &str| CompileError::Invalid(format!("{}: {cause}", func.name));
        if func.layout.entry_block().is_none() {
            return Err(invalid("it has no block"));
        }
        // Without a CPU, the verifier rejects these as if they were invalid.
        let is_cpu_state = |&inst: &Inst| CPU_STATE.contains(&func.dfg.insts[inst].opcode());
        if let Some(inst) = insts(func).find(is_cpu_state) {
            return Err(CompileError::unsupported(
                func,
                inst,
                "it has no such register",
            ));
        }
        verify_function(func, &settings::Flags::new(settings::builder()))
            .map_err(|errors| invalid(errors.to_string().trim()))?;
        check_types(func)?;
        let (mut calls, mut size) = (Vec::new(), size(func));
        for inst in insts(func).filter(|&inst| func.dfg.insts[inst].opcode().is_call()) {
            let callee = self.callee(func, inst);
            let callee = callee.map_err(|reason| CompileError::unsupported(func, inst, reason))?;
            calls.extend(callee.map(|callee| (inst, callee)));
            size += callee.map_or(ROUTINE_SIZE, |_| 0);
        }
        Ok(Visit { func, calls, size })
    }

    /// The function that `inst` calls. None for a barrier or a routine of C's.
    fn callee(&self, func: &Function, inst: Inst) -> Result<Option<&'a Function>, String> {
        let data = &func.dfg.insts[inst];
        let (InstructionData::Call { func_ref, .. } | InstructionData::TryCall { func_ref, .. }) =
            *data
        else {
            return Err("it has no indirect calls".to_owned());
        };
        let external = &func.dfg.ext_funcs[func_ref];
        let name = external.name.display(Some(&func.params)).to_string();
        let signature = &func.dfg.signatures[external.signature];
        let is_plain = signature.params.is_empty() && signature.returns.is_empty();
        match self.0.get(&name) {
            _ if external.patchable => Err("a patchable call cannot be inlined".to_owned()),
            Some(Some(callee)) if callee.signature == *signature => Ok(Some(callee)),
            Some(Some(callee)) => Err(format!("{name} is defined as `{}`", callee.signature)),
            Some(None) => Err(format!("two functions are named {name}")),
            None if name == BARRIER && is_plain && data.opcode() != Opcode::ReturnCall => Ok(None),
            None if routines::of(func, external).is_some() => Ok(None),
            None => Err(format!("there is no body of {name} to inline")),
        }
    }
}

impl Inline for Library<'_> {
    fn inline(
        &mut self,
        caller: &Function,
        inst: Inst,
        _: Opcode,
        _: FuncRef,
        _: &[Value],
    ) -> InlineCommand<'_> {
        match self.callee(caller, inst) {
            Ok(Some(callee)) => InlineCommand::Inline {
                callee: Cow::Borrowed(callee),
                visit_callee: true,
            },
            _ => InlineCommand::KeepCall,
        }
    }
}

/// Inlines what is left but for barriers.
struct Routines;

impl Inline for Routines {
    fn inline(
        &mut self,
        caller: &Function,
        _: Inst,
        _: Opcode,
        callee: FuncRef,
        _: &[Value],
    ) -> InlineCommand<'_> {
        let callee = &caller.dfg.ext_funcs[callee];
        routines::of(caller, callee).map_or(InlineCommand::KeepCall, |routine| {
            InlineCommand::Inline {
                callee: Cow::Owned(routines::body(
                    routine,
                    &caller.dfg.signatures[callee.signature],
                )),
                visit_callee: false,
            }
        })
    }
}

pub(super) fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    func.layout
        .blocks()
        .flat_map(|block| func.layout.block_insts(block))
}

fn check_types(func: &Function) -> Result<(), CompileError> {
    let lack = |ty: Type| Ty::of(ty).is_none().then(|| format!("it has no `{ty}`"));
    let lack_in = |value: Value| lack(func.dfg.value_type(value));
    for inst in insts(func) {
        let results = func.dfg.inst_results(inst).iter().copied();
        if let Some(reason) = func.dfg.inst_values(inst).chain(results).find_map(lack_in) {
            return Err(CompileError::unsupported(func, inst, reason));
        }
    }
    let mut returns = func.signature.returns.iter();
    let in_returns = returns.find_map(|r| Some((func.signature.to_string(), lack(r.value_type)?)));
    // The callee would work on its caller's bytes, where it is owed a copy.
    let mut purposes = func.signature.params.iter().map(|param| param.purpose);
    let by_value = purposes.any(|purpose| matches!(purpose, ArgumentPurpose::StructArgument(_)));
    let by_value = by_value.then(|| (func.signature.to_string(), "it has no `sarg`".to_owned()));
    let in_params = func.layout.blocks().find_map(|block| {
        let reason = func
            .dfg
            .block_params(block)
            .iter()
            .copied()
            .find_map(lack_in)?;
        Some((block.to_string(), reason))
    });
    in_returns
        .or(by_value)
        .or(in_params)
        .map_or(Ok(()), |(instruction, reason)| {
            Err(CompileError::Unsupported {
                function: func.name.to_string(),
                instruction,
                reason,
            })
        })
}
