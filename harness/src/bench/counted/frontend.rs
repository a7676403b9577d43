//! A naive frontend for a small language of counted objects.
//!
//! A name that starts with `$` stands for an object, and any other for an `i32`. Every expression
//! gives an owned value, so reading a variable or a field copies. A callee borrows its arguments,
//! which the caller then destroys; `$new` consumes its fields.

use super::runtime::{FIELDS, FIRST_FIELD, NUMBER, TAG};
use super::syntax::{self, Expr};
use anyhow::{Context, Result, bail, ensure};
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::{I32, I64};
use cranelift_codegen::ir::{
    AbiParam, ExtFuncData, ExternalName, Function, InstBuilder, MemFlagsData, Signature, Type,
    UserFuncName, Value,
};
use cranelift_codegen::isa::TargetIsa;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};
use flyjib::ownership::OwnershipBuilder;
use std::collections::HashMap;

const RUNTIME: &str = "($letter code) ($concat $a $b) (byte $string index)";

fn type_of(name: &str) -> Type {
    if name.starts_with('$') { I64 } else { I32 }
}

fn symbol(name: &str) -> String {
    name.trim_start_matches('$').replace('-', "_")
}

/// Compiles a list of `(define (name parameters...) body...)`.
pub fn compile(text: &str, isa: &dyn TargetIsa) -> Result<Vec<Function>> {
    let (runtime, program) = (syntax::parse(RUNTIME)?, syntax::parse(text)?);
    let mut definitions = Vec::new();
    for item in &program {
        let ("define", [header, body @ ..]) = item.form()? else {
            bail!("expected `(define (name ...) ...)`");
        };
        definitions.push((header, body));
    }
    let new = syntax::parse("($new tag number $first $second $third)")?;
    let mut signatures = HashMap::new();
    for header in runtime
        .iter()
        .chain(&new)
        .chain(definitions.iter().map(|d| d.0))
    {
        let (name, params) = header.form()?;
        let mut signature = Signature::new(isa.default_call_conv());
        for param in params {
            signature.params.push(AbiParam::new(type_of(param.word()?)));
        }
        signature.returns.push(AbiParam::new(type_of(name)));
        signatures.insert(name, signature);
    }

    let (mut functions, mut context) = (Vec::new(), FunctionBuilderContext::new());
    for (header, body) in definitions {
        let (name, params) = header.form()?;
        let signature = signatures[name].clone();
        let mut func =
            Function::with_name_signature(UserFuncName::testcase(symbol(name)), signature);
        let mut translator = Translator {
            builder: FunctionBuilder::new(&mut func, &mut context),
            signatures: &signatures,
            scope: Vec::new(),
        };
        let translated = translator.function(params, body, type_of(name));
        translated.with_context(|| format!("in `{name}`"))?;
        translator.builder.seal_all_blocks();
        translator.builder.finalize(isa.frontend_config());
        functions.push(func);
    }
    Ok(functions)
}

struct Translator<'a> {
    builder: FunctionBuilder<'a>,
    signatures: &'a HashMap<&'a str, Signature>,
    scope: Vec<(&'a str, Variable)>,
}

impl<'a> Translator<'a> {
    fn function(&mut self, params: &'a [Expr], body: &'a [Expr], ty: Type) -> Result<()> {
        let entry = self.builder.create_block();
        self.builder.append_block_params_for_function_params(entry);
        self.builder.switch_to_block(entry);
        for (index, param) in params.iter().enumerate() {
            let mut value = self.builder.block_params(entry)[index];
            // A parameter is a variable like any other, which may be assigned.
            if self.is_object(value) {
                value = self.builder.own_borrowed(value);
                value = self.builder.own_copy(value);
            }
            self.bind(param.word()?, value)?;
        }
        let mut result = self.block(body, 0)?;
        self.expect(result, ty)?;
        if self.is_object(result) {
            result = self.builder.own_give(result);
        }
        self.builder.ins().return_(&[result]);
        Ok(())
    }

    fn is_object(&self, value: Value) -> bool {
        self.builder.func.dfg.value_type(value) == I64
    }

    fn expect(&self, value: Value, ty: Type) -> Result<()> {
        let is_right = self.builder.func.dfg.value_type(value) == ty;
        ensure!(is_right, "an object and a number are mixed up");
        Ok(())
    }

    fn discard(&mut self, value: Value) {
        if self.is_object(value) {
            self.builder.own_destroy(value);
        }
    }

    fn bind(&mut self, name: &'a str, value: Value) -> Result<()> {
        self.expect(value, type_of(name))?;
        let variable = self.builder.declare_var(type_of(name));
        self.builder.def_var(variable, value);
        self.scope.push((name, variable));
        Ok(())
    }

    fn variable(&self, name: &str) -> Result<Variable> {
        let found = self.scope.iter().rev().find(|entry| entry.0 == name);
        Ok(found.with_context(|| format!("`{name}` is not defined"))?.1)
    }

    /// Evaluates `body`, and then ends all variables but the first `outer`.
    fn block(&mut self, body: &'a [Expr], outer: usize) -> Result<Value> {
        let (last, before) = body.split_last().context("a body is empty")?;
        for expr in before {
            let value = self.expr(expr)?;
            self.discard(value);
        }
        let result = self.expr(last)?;
        for (_, variable) in self.scope.split_off(outer).into_iter().rev() {
            let value = self.builder.use_var(variable);
            self.discard(value);
        }
        Ok(result)
    }

    fn typed(&mut self, expr: &'a Expr, ty: Type) -> Result<Value> {
        let value = self.expr(expr)?;
        self.expect(value, ty).map(|()| value)
    }

    fn expr(&mut self, expr: &'a Expr) -> Result<Value> {
        if let Expr::Word(word) = expr {
            if let Ok(number) = word.parse::<u32>() {
                return Ok(self.builder.ins().iconst(I32, i64::from(number)));
            }
            let value = self.builder.use_var(self.variable(word)?);
            return Ok(if self.is_object(value) {
                self.builder.own_copy(value)
            } else {
                value
            });
        }
        match expr.form()? {
            ("do", body) => self.block(body, self.scope.len()),
            ("let", [name, value, body @ ..]) => {
                let value = self.expr(value)?;
                self.bind(name.word()?, value)?;
                self.block(body, self.scope.len() - 1)
            }
            ("set", [name, value]) => {
                let value = self.typed(value, type_of(name.word()?))?;
                let variable = self.variable(name.word()?)?;
                let old = self.builder.use_var(variable);
                self.discard(old);
                self.builder.def_var(variable, value);
                Ok(self.builder.ins().iconst(I32, 0))
            }
            ("if", [condition, then, otherwise]) => self.branch(condition, [then, otherwise]),
            ("while", [condition, body @ ..]) => self.repeat(condition, body),
            ("tag", [object]) => self.read(object, I32, TAG),
            ("number", [object]) => self.read(object, I32, NUMBER),
            ("$first", [object]) => self.read(object, I64, FIRST_FIELD),
            ("$second", [object]) => self.read(object, I64, FIRST_FIELD + 8),
            ("$third", [object]) => self.read(object, I64, FIRST_FIELD + 16),
            ("$new", [tag, number, fields @ ..]) if fields.len() <= FIELDS => {
                let mut args = vec![self.typed(tag, I32)?, self.typed(number, I32)?];
                for field in fields {
                    args.push(self.typed(field, I64)?);
                }
                for arg in &mut args[2..] {
                    *arg = self.builder.own_give(*arg);
                }
                args.resize(2 + FIELDS, self.builder.ins().iconst(I64, 0));
                Ok(self.call("$new", &args))
            }
            (operator @ ("+" | "-" | "*" | "/" | "%" | "<" | "="), [a, b]) => {
                let (a, b) = (self.typed(a, I32)?, self.typed(b, I32)?);
                Ok(self.arithmetic(operator, a, b))
            }
            (name, operands) => {
                let signature = self.signatures.get(name);
                let signature = signature.filter(|known| known.params.len() == operands.len());
                let signature = signature.with_context(|| format!("bad use of `{name}`"))?;
                let pairs = operands.iter().zip(&signature.params);
                let args = pairs.map(|(operand, param)| self.typed(operand, param.value_type));
                let args = args.collect::<Result<Vec<_>>>()?;
                let result = self.call(name, &args);
                args.into_iter().rev().for_each(|arg| self.discard(arg));
                Ok(result)
            }
        }
    }

    fn arithmetic(&mut self, operator: &str, a: Value, b: Value) -> Value {
        let ins = self.builder.ins();
        let truth = match operator {
            "+" => return ins.iadd(a, b),
            "-" => return ins.isub(a, b),
            "*" => return ins.imul(a, b),
            "/" => return ins.udiv(a, b),
            "%" => return ins.urem(a, b),
            "<" => ins.icmp(IntCC::SignedLessThan, a, b),
            _ => ins.icmp(IntCC::Equal, a, b),
        };
        self.builder.ins().uextend(I32, truth)
    }

    fn read(&mut self, object: &'a Expr, ty: Type, offset: i32) -> Result<Value> {
        let object = self.typed(object, I64)?;
        let mut value = self
            .builder
            .ins()
            .load(ty, MemFlagsData::trusted(), object, offset);
        if self.is_object(value) {
            value = self.builder.own_field(object, value);
            value = self.builder.own_copy(value);
        }
        self.builder.own_destroy(object);
        Ok(value)
    }

    fn call(&mut self, name: &str, args: &[Value]) -> Value {
        let signature = self.builder.import_signature(self.signatures[name].clone());
        let callee = self.builder.import_function(ExtFuncData {
            name: ExternalName::testcase(symbol(name)),
            signature,
            colocated: true,
            patchable: false,
        });
        let call = self.builder.ins().call(callee, args);
        let result = self.builder.inst_results(call)[0];
        if self.is_object(result) {
            self.builder.own_owned(result)
        } else {
            result
        }
    }

    fn branch(&mut self, condition: &'a Expr, arms: [&'a Expr; 2]) -> Result<Value> {
        let condition = self.typed(condition, I32)?;
        let [then, otherwise, join] = [(); 3].map(|()| self.builder.create_block());
        self.builder
            .ins()
            .brif(condition, then, &[], otherwise, &[]);
        self.builder.switch_to_block(then);
        let first = self.expr(arms[0])?;
        let ty = self.builder.func.dfg.value_type(first);
        let result = self.builder.append_block_param(join, ty);
        self.builder.ins().jump(join, &[first.into()]);
        self.builder.switch_to_block(otherwise);
        let second = self.typed(arms[1], ty)?;
        self.builder.ins().jump(join, &[second.into()]);
        self.builder.switch_to_block(join);
        Ok(result)
    }

    fn repeat(&mut self, condition: &'a Expr, body: &'a [Expr]) -> Result<Value> {
        let [header, round, exit] = [(); 3].map(|()| self.builder.create_block());
        self.builder.ins().jump(header, &[]);
        self.builder.switch_to_block(header);
        let condition = self.typed(condition, I32)?;
        self.builder.ins().brif(condition, round, &[], exit, &[]);
        self.builder.switch_to_block(round);
        let value = self.block(body, self.scope.len())?;
        self.discard(value);
        self.builder.ins().jump(header, &[]);
        self.builder.switch_to_block(exit);
        Ok(self.builder.ins().iconst(I32, 0))
    }
}
