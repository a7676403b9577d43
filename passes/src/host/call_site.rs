//! Who a call instruction calls.

use cranelift_codegen::ir::instructions::CallInfo;
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, Inst, InstructionData, LibCall, Opcode, UserExternalName,
    UserFuncName, Value,
};
use std::fmt;

/// A callee, named so that all calls of it agree, however many `FuncRef`s they use.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub enum Callee {
    /// `u0:7`. In a `cranelift_module::Module`, the namespace is 0 and the index is the `FuncId`.
    User(UserExternalName),
    /// `%name`, without the sign.
    Named(Box<str>),
    /// One of Cranelift's library routines.
    LibCall(LibCall),
    /// The constant that an indirect call goes through.
    Address(u64),
}

impl Callee {
    /// The name by which others call `func`.
    pub fn of_definition(func: &Function) -> Self {
        match &func.name {
            UserFuncName::User(name) => Self::User(name.clone()),
            UserFuncName::Testcase(name) => Self::Named(String::from_utf8_lossy(name.raw()).into()),
        }
    }

    pub(crate) fn of_reference(func: &Function, reference: FuncRef) -> Option<Self> {
        Some(match &func.dfg.ext_funcs[reference].name {
            ExternalName::User(name) => {
                Self::User(func.params.user_named_funcs().get(*name)?.clone())
            }
            ExternalName::TestCase(name) => Self::Named(String::from_utf8_lossy(name.raw()).into()),
            ExternalName::LibCall(routine) => Self::LibCall(*routine),
            ExternalName::KnownSymbol(_) => return None,
        })
    }

    fn at_address(func: &Function, address: Value) -> Option<Self> {
        match func.dfg.insts[func.dfg.value_def(address).inst()?] {
            InstructionData::UnaryImm {
                opcode: Opcode::Iconst,
                imm,
            } => Some(Self::Address(imm.bits().cast_unsigned())),
            InstructionData::FuncAddr { func_ref, .. } => Self::of_reference(func, func_ref),
            _ => None,
        }
    }
}

impl fmt::Display for Callee {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::User(name) => name.fmt(f),
            Self::Named(name) => write!(f, "%{name}"),
            Self::LibCall(routine) => write!(f, "%{routine}"),
            Self::Address(address) => write!(f, "{address:#x}"),
        }
    }
}

/// A call that the passes ask the host about: plain, tail or `try_call`, direct or not.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct CallSite<'a> {
    /// The caller, as earlier passes left it.
    pub func: &'a Function,
    /// The call instruction.
    pub inst: Inst,
    /// Who is called. None if that is decided at run time.
    pub callee: Option<Callee>,
    /// The arguments, without the address that an indirect call goes through.
    pub args: &'a [Value],
}

impl<'a> CallSite<'a> {
    /// The call that `inst` makes, if it makes one.
    pub fn of(func: &'a Function, inst: Inst) -> Option<Self> {
        let dfg = &func.dfg;
        let (callee, args) = match dfg.insts[inst]
            .analyze_call(&dfg.value_lists, &dfg.exception_tables)
        {
            CallInfo::NotACall => return None,
            CallInfo::Direct(reference, args) | CallInfo::DirectWithSig(reference, _, args) => {
                (Callee::of_reference(func, reference), args)
            }
            CallInfo::Indirect(_, args) => (Callee::at_address(func, dfg.inst_args(inst)[0]), args),
        };
        Some(Self {
            func,
            inst,
            callee,
            args,
        })
    }
}
