//! A frontend for a small language of records, which docs/sroa.md describes.
//!
//! It compiles as Roto does. Scalars are SSA variables. Each record literal, variable, argument and
//! result has a slot, and is copied by integer words, or by `memcpy` if it is over 32 bytes.

use super::tokens::{self, Tokens};
use anyhow::Result;
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::types::{F32, F64, I8, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, Function, InstBuilder, LibCall, MemFlagsData, Signature,
    StackSlotData, StackSlotKind, Type, UserFuncName, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use std::collections::HashMap;
use std::fmt::Write;

const MAX_WORD_COPY: u32 = 32;
const ALIGNED: MemFlagsData = MemFlagsData::new().with_aligned();

/// Operators, from the loosest to the tightest.
const LEVELS: &[&[&str]] = &[
    &["<", ">", "=="],
    &["&", "|", "^"],
    &["<<", ">>"],
    &["+", "-"],
    &["*", "/"],
];

#[derive(Clone, Copy, PartialEq)]
enum Ty<'a> {
    Scalar(Type),
    /// With its size.
    Record(&'a str, u32),
}

impl Ty<'_> {
    fn size(self) -> u32 {
        match self {
            Self::Scalar(ty) => ty.bytes(),
            Self::Record(_, size) => size,
        }
    }
}

/// A scalar, or the address of a record.
type Operand<'a> = (Ty<'a>, Value);

#[derive(Clone)]
struct Routine<'a> {
    params: Vec<(&'a str, Ty<'a>)>,
    result: Ty<'a>,
    body: Tokens<'a>,
    is_inline: bool,
}

#[derive(Default)]
struct Items<'a> {
    /// The name, type and offset of each field.
    fields: HashMap<&'a str, Vec<(&'a str, Ty<'a>, u32)>>,
    types: HashMap<&'a str, Ty<'a>>,
    routines: HashMap<&'a str, Routine<'a>>,
}

/// The CLIF of a program, with the facts of its functions.
pub(super) fn compile(source: &str) -> Result<String> {
    let words = tokens::split(source);
    let (mut tokens, mut items, mut clif) = (Tokens::new(&words), Items::default(), String::new());
    let scalars = [
        ("i8", I8),
        ("i32", I32),
        ("i64", I64),
        ("f32", F32),
        ("f64", F64),
    ];
    items
        .types
        .extend(scalars.map(|(name, ty)| (name, Ty::Scalar(ty))));
    while !tokens.peek().is_empty() {
        if tokens.eat("record") {
            items.record(&mut tokens)?;
            continue;
        }
        let is_inline = tokens.eat("inline");
        tokens.expect("fn")?;
        let name = tokens.word()?;
        tokens.expect("(")?;
        let params = items.typed_names(&mut tokens, ")")?;
        tokens.expect("->")?;
        let result = items.ty(&mut tokens)?;
        tokens.expect("{")?;
        let routine = Routine {
            params,
            result,
            body: tokens,
            is_inline,
        };
        tokens.skip_block()?;
        if !is_inline {
            writeln!(clif, "; callee %{name}: {}", routine.facts().join(", "))?;
            writeln!(clif, "{}", items.define(name, &routine)?)?;
        }
        items.routines.insert(name, routine);
    }
    Ok(clif)
}

impl<'a> Routine<'a> {
    /// The types of the arguments. The first takes the result, if that is a record.
    fn arguments(&self) -> impl Iterator<Item = Ty<'a>> {
        let result = Some(self.result).filter(|ty| matches!(ty, Ty::Record(..)));
        result
            .into_iter()
            .chain(self.params.iter().map(|param| param.1))
    }

    fn signature(&self) -> Signature {
        let mut signature = Signature::new(CallConv::SystemV);
        signature
            .params
            .extend(self.arguments().map(|ty| AbiParam::new(machine_type(ty))));
        if let Ty::Scalar(ty) = self.result {
            signature.returns.push(AbiParam::new(ty));
        }
        signature
    }

    /// A callee copies its arguments before it changes them.
    fn facts(&self) -> Vec<String> {
        let fact = |(position, ty)| match (position, ty, self.result) {
            (0, Ty::Record(_, size), Ty::Record(..)) => Some(format!("initializes(0, {size})")),
            (_, Ty::Record(_, size), _) => Some(format!("reads({position}, {size})")),
            _ => None,
        };
        self.arguments().enumerate().filter_map(fact).collect()
    }
}

fn machine_type(ty: Ty) -> Type {
    match ty {
        Ty::Scalar(ty) => ty,
        Ty::Record(..) => I64,
    }
}

impl<'a> Items<'a> {
    fn ty(&self, tokens: &mut Tokens<'a>) -> Result<Ty<'a>> {
        let found = self.types.get(tokens.word()?);
        found.copied().ok_or_else(|| tokens.error("unknown type"))
    }

    fn typed_names(&self, tokens: &mut Tokens<'a>, end: &str) -> Result<Vec<(&'a str, Ty<'a>)>> {
        let mut list = Vec::new();
        while !tokens.eat(end) {
            let name = tokens.word()?;
            tokens.expect(":")?;
            list.push((name, self.ty(tokens)?));
            tokens.eat(",");
        }
        Ok(list)
    }

    fn record(&mut self, tokens: &mut Tokens<'a>) -> Result<()> {
        let (name, mut end) = (tokens.word()?, 0_u32);
        tokens.expect("{")?;
        let fields = self
            .typed_names(tokens, "}")?
            .into_iter()
            .map(|(field, ty)| {
                let offset = end.next_multiple_of(ty.size().clamp(1, 8));
                end = offset + ty.size();
                (field, ty, offset)
            });
        let fields = fields.collect();
        self.fields.insert(name, fields);
        self.types
            .insert(name, Ty::Record(name, end.next_multiple_of(8)));
        Ok(())
    }

    fn define(&self, name: &str, routine: &Routine<'a>) -> Result<Function> {
        let mut func =
            Function::with_name_signature(UserFuncName::testcase(name), routine.signature());
        let mut context = FunctionBuilderContext::new();
        let mut b = FunctionBuilder::new(&mut func, &mut context);
        let entry = b.create_block();
        b.append_block_params_for_function_params(entry);
        b.switch_to_block(entry);
        let params = b.block_params(entry).to_vec();
        let mut body = Body {
            items: self,
            b,
            tokens: routine.body,
            names: HashMap::new(),
        };
        let result = body.expand(routine, &params[params.len() - routine.params.len()..])?;
        match routine.result {
            Ty::Scalar(_) => body.b.ins().return_(&[result]),
            ty => {
                body.assign(ty, params[0], result);
                body.b.ins().return_(&[])
            }
        };
        body.b.seal_all_blocks();
        Ok(func)
    }
}

/// Reads a function's body, and emits it on the way.
struct Body<'a, 'b> {
    items: &'b Items<'a>,
    b: FunctionBuilder<'b>,
    tokens: Tokens<'a>,
    names: HashMap<&'a str, (Ty<'a>, Variable)>,
}

impl<'a> Body<'a, '_> {
    /// Emits the statements of `routine`, and gives its result.
    fn expand(&mut self, routine: &Routine<'a>, args: &[Value]) -> Result<Value> {
        let outer = (
            std::mem::replace(&mut self.tokens, routine.body),
            std::mem::take(&mut self.names),
        );
        for (&(name, ty), &arg) in routine.params.iter().zip(args) {
            self.bind(name, (ty, arg));
        }
        while !self.tokens.eat("return") {
            self.statement()?;
        }
        let result = self.expression_of(routine.result)?;
        (self.tokens, self.names) = outer;
        Ok(result)
    }

    fn bind(&mut self, name: &'a str, (ty, value): Operand<'a>) {
        let (variable, value) = (
            self.b.declare_var(machine_type(ty)),
            self.copy_of((ty, value)),
        );
        self.b.def_var(variable, value);
        self.names.insert(name, (ty, variable));
    }

    fn statement(&mut self) -> Result<()> {
        match self.tokens.word()? {
            "let" => {
                let name = self.tokens.word()?;
                self.tokens.expect("=")?;
                let operand = self.expression(0)?;
                self.bind(name, operand);
            }
            keyword @ ("if" | "while") => return self.control(keyword == "while"),
            name => {
                let (ty, variable) = self.lookup(name)?;
                let address = self.b.use_var(variable);
                let (target, address) = self.project((ty, address))?;
                self.tokens.expect("=")?;
                let value = self.expression_of(target)?;
                match ty {
                    Ty::Scalar(_) => self.b.def_var(variable, value),
                    Ty::Record(..) => self.assign(target, address, value),
                }
            }
        }
        self.tokens.expect(";")
    }

    fn control(&mut self, repeats: bool) -> Result<()> {
        let [test, yes, no, after] = [(); 4].map(|()| self.b.create_block());
        self.b.ins().jump(test, &[]);
        self.b.switch_to_block(test);
        let (_, condition) = self.expression(0)?;
        self.b.ins().brif(condition, yes, &[], no, &[]);
        for (block, next) in [(yes, if repeats { test } else { after }), (no, after)] {
            self.b.switch_to_block(block);
            if block == yes || self.tokens.eat("else") {
                self.tokens.expect("{")?;
                while !self.tokens.eat("}") {
                    self.statement()?;
                }
            }
            self.b.ins().jump(next, &[]);
        }
        self.b.switch_to_block(after);
        Ok(())
    }

    fn lookup(&self, name: &str) -> Result<(Ty<'a>, Variable)> {
        let found = self.names.get(name).copied();
        found.ok_or_else(|| self.tokens.error(format!("unknown name `{name}`")))
    }

    /// Follows `.field` for as long as there is one, to an address.
    fn project(&mut self, (mut ty, mut address): Operand<'a>) -> Result<Operand<'a>> {
        while let Ty::Record(record, _) = ty
            && self.tokens.eat(".")
        {
            let name = self.tokens.word()?;
            let field = self.items.fields[record]
                .iter()
                .find(|field| field.0 == name);
            let &(_, inner, offset) = field.ok_or_else(|| self.tokens.error("unknown field"))?;
            (ty, address) = (inner, self.offset(address, offset));
        }
        Ok((ty, address))
    }

    fn expression_of(&mut self, ty: Ty<'a>) -> Result<Value> {
        let operand = self.expression(0)?;
        self.convert(operand, ty)
    }

    /// The right operand of an operator is converted to the type of the left.
    fn expression(&mut self, level: usize) -> Result<Operand<'a>> {
        let Some(operators) = LEVELS.get(level) else {
            return self.primary();
        };
        let (mut ty, mut x) = self.expression(level + 1)?;
        while operators.contains(&self.tokens.peek()) {
            let (operator, right) = (self.tokens.word()?, self.expression(level + 1)?);
            let (y, ins) = (self.convert(right, ty)?, self.b.ins());
            x = match (operator, machine_type(ty).is_float()) {
                ("+", true) => ins.fadd(x, y),
                ("-", true) => ins.fsub(x, y),
                ("*", true) => ins.fmul(x, y),
                ("/", true) => ins.fdiv(x, y),
                ("<", true) => ins.fcmp(FloatCC::LessThan, x, y),
                (">", true) => ins.fcmp(FloatCC::GreaterThan, x, y),
                ("==", true) => ins.fcmp(FloatCC::Equal, x, y),
                ("+", _) => ins.iadd(x, y),
                ("-", _) => ins.isub(x, y),
                ("*", _) => ins.imul(x, y),
                ("/", _) => ins.sdiv(x, y),
                ("<", _) => ins.icmp(IntCC::SignedLessThan, x, y),
                (">", _) => ins.icmp(IntCC::SignedGreaterThan, x, y),
                ("==", _) => ins.icmp(IntCC::Equal, x, y),
                ("&", _) => ins.band(x, y),
                ("|", _) => ins.bor(x, y),
                ("^", _) => ins.bxor(x, y),
                ("<<", _) => ins.ishl(x, y),
                _ => ins.ushr(x, y),
            };
            ty = Ty::Scalar(self.b.func.dfg.value_type(x));
        }
        Ok((ty, x))
    }

    fn primary(&mut self) -> Result<Operand<'a>> {
        let word = self.tokens.word()?;
        if let Ok(number) = word.parse::<i64>() {
            return Ok((Ty::Scalar(I64), self.b.ins().iconst(I64, number)));
        }
        if let Ok(number) = word.parse::<f64>() {
            return Ok((Ty::Scalar(F64), self.b.ins().f64const(number)));
        }
        let operand = if word == "(" {
            let inner = self.expression(0)?;
            self.tokens.expect(")")?;
            inner
        } else if self.tokens.eat("(") {
            self.apply(word)?
        } else {
            let (ty, variable) = self.lookup(word)?;
            (ty, self.b.use_var(variable))
        };
        Ok(match (operand.0, self.project(operand)?) {
            (Ty::Record(..), (Ty::Scalar(ty), address)) => {
                (Ty::Scalar(ty), self.b.ins().load(ty, ALIGNED, address, 0))
            }
            (_, projected) => projected,
        })
    }

    /// A conversion, a record literal or a call.
    fn apply(&mut self, name: &str) -> Result<Operand<'a>> {
        let items = self.items;
        let operand = match (items.types.get(name), items.routines.get(name)) {
            (Some(&ty @ Ty::Scalar(_)), _) => (ty, self.expression_of(ty)?),
            (Some(&ty), _) => {
                let record = self.slot(ty);
                for &(_, field, offset) in &items.fields[name] {
                    let (value, address) =
                        (self.expression_of(field)?, self.offset(record, offset));
                    self.assign(field, address, value);
                    self.tokens.eat(",");
                }
                (ty, record)
            }
            (None, Some(routine)) => {
                let mut args = Vec::new();
                for &(_, ty) in &routine.params {
                    let value = self.expression_of(ty)?;
                    args.push(if routine.is_inline {
                        value
                    } else {
                        self.copy_of((ty, value))
                    });
                    self.tokens.eat(",");
                }
                (routine.result, self.invoke(name, routine, args)?)
            }
            (None, None) => return Err(self.tokens.error(format!("unknown function `{name}`"))),
        };
        self.tokens.expect(")")?;
        Ok(operand)
    }

    fn invoke(&mut self, name: &str, routine: &Routine<'a>, mut args: Vec<Value>) -> Result<Value> {
        if routine.is_inline {
            return self.expand(routine, &args);
        }
        if let Ty::Record(..) = routine.result {
            args.insert(0, self.slot(routine.result));
        }
        let result = self.call(ExternalName::testcase(name), routine.signature(), &args);
        Ok(result.unwrap_or_else(|| args[0]))
    }

    fn call(&mut self, name: ExternalName, signature: Signature, args: &[Value]) -> Option<Value> {
        let (signature, colocated) = (
            self.b.import_signature(signature),
            matches!(name, ExternalName::TestCase(_)),
        );
        let callee = self.b.import_function(ExtFuncData {
            name,
            signature,
            colocated,
            patchable: false,
        });
        let call = self.b.ins().call(callee, args);
        self.b.inst_results(call).first().copied()
    }

    fn convert(&mut self, (from, value): Operand<'a>, to: Ty<'a>) -> Result<Value> {
        let ins = self.b.ins();
        Ok(match (from, to) {
            _ if from == to => value,
            (Ty::Scalar(from), Ty::Scalar(to)) => {
                match (from.is_int(), to.is_int(), from.bits() < to.bits()) {
                    (true, true, true) => ins.sextend(to, value),
                    (true, true, false) => ins.ireduce(to, value),
                    (true, false, _) => ins.fcvt_from_sint(to, value),
                    (false, true, _) => ins.fcvt_to_sint_sat(to, value),
                    (false, false, true) => ins.fpromote(to, value),
                    (false, false, false) => ins.fdemote(to, value),
                }
            }
            _ => return Err(self.tokens.error("the types do not match")),
        })
    }

    fn slot(&mut self, ty: Ty) -> Value {
        let data = StackSlotData::new(StackSlotKind::ExplicitSlot, ty.size(), 3);
        let slot = self.b.create_sized_stack_slot(data);
        self.b.ins().stack_addr(I64, slot, 0)
    }

    fn offset(&mut self, address: Value, offset: u32) -> Value {
        if offset == 0 {
            return address;
        }
        let offset = self.b.ins().iconst(I64, i64::from(offset));
        self.b.ins().iadd(address, offset)
    }

    fn copy_of(&mut self, (ty, value): Operand) -> Value {
        if let Ty::Scalar(_) = ty {
            return value;
        }
        let copy = self.slot(ty);
        self.assign(ty, copy, value);
        copy
    }

    fn assign(&mut self, ty: Ty, to: Value, value: Value) {
        match ty {
            Ty::Scalar(_) => drop(self.b.ins().store(ALIGNED, value, to, 0)),
            Ty::Record(_, size @ ..=MAX_WORD_COPY) => {
                let offsets = (0..size as i32).step_by(8);
                let load = |offset| (offset, self.b.ins().load(I64, ALIGNED, value, offset));
                for (offset, word) in Vec::from_iter(offsets.map(load)) {
                    self.b.ins().store(ALIGNED, word, to, offset);
                }
            }
            Ty::Record(_, size) => {
                let mut signature = Signature::new(CallConv::SystemV);
                signature.params.extend([AbiParam::new(I64); 3]);
                signature.returns.push(AbiParam::new(I64));
                let size = self.b.ins().iconst(I64, i64::from(size));
                self.call(
                    ExternalName::LibCall(LibCall::Memcpy),
                    signature,
                    &[to, value, size],
                );
            }
        }
    }
}
