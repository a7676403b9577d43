//! Writes a kernel as CLIF, the way a frontend would: through `cranelift-frontend`'s variables.

use super::kernel::{Access, Expr, Kernel, Sign, Stmt};
use crate::fuzz::dice::Dice;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::types::{F32, F64, I8, I16, I32, I64};
use cranelift_codegen::ir::{
    AbiParam, AliasRegionData, Block, ExtFuncData, ExternalName, Function, InstBuilder,
    MemFlagsData, Opcode, Signature, TrapCode, Type, UserFuncName, Value,
};
use cranelift_codegen::isa::CallConv;
use cranelift_frontend::{FunctionBuilder, FunctionBuilderContext, Variable};

pub fn write(kernel: &Kernel, dice: &mut Dice) -> String {
    let parameters = kernel.parameters.iter().map(|(var, _)| var.ty);
    let signature = signature(parameters, Some(I64));
    let mut func = Function::with_name_signature(UserFuncName::testcase("run"), signature);
    let mut context = FunctionBuilderContext::new();
    let mut builder = FunctionBuilder::new(&mut func, &mut context);
    let entry = builder.create_block();
    builder.append_block_params_for_function_params(entry);
    builder.switch_to_block(entry);
    let variables: Vec<_> = kernel
        .variables
        .iter()
        .map(|&ty| builder.declare_var(ty))
        .collect();
    for (index, (var, _)) in kernel.parameters.iter().enumerate() {
        builder.def_var(variables[var.index], builder.block_params(entry)[index]);
    }

    let region = dice.percent(30).then(|| {
        builder.func.dfg.alias_regions.insert(AliasRegionData {
            user_id: 0,
            description: "arrays".into(),
        })
    });
    let flags = MemFlagsData::new().with_alias_region(region);
    let (flags, facts) = dice.weighted(&[
        (14, (flags.with_notrap(), "")),
        (3, (flags, "; host: accesses-never-trap\n")),
        (3, (flags, "")),
    ]);
    let mut writer = Writer {
        builder,
        variables,
        exits: Vec::new(),
        flags,
        terse: dice.percent(50),
    };
    writer.block(&kernel.body);
    writer.builder.seal_all_blocks();
    func.dfg.resolve_all_aliases();
    format!("{facts}{func}")
}

fn signature(parameters: impl Iterator<Item = Type>, result: Option<Type>) -> Signature {
    let mut signature = Signature::new(CallConv::SystemV);
    signature.params.extend(parameters.map(AbiParam::new));
    signature.returns.extend(result.map(AbiParam::new));
    signature
}

struct Writer<'a> {
    builder: FunctionBuilder<'a>,
    variables: Vec<Variable>,
    /// The block after each enclosing loop.
    exits: Vec<Block>,
    flags: MemFlagsData,
    /// Whether to use extending loads, truncating stores and conditional traps.
    terse: bool,
}

impl Writer<'_> {
    /// Returns whether control reaches the end of `body`.
    fn block(&mut self, body: &[Stmt]) -> bool {
        body.iter().for_each(|stmt| self.statement(stmt));
        !matches!(body.last(), Some(Stmt::Trap | Stmt::Return(_)))
    }

    fn statement(&mut self, stmt: &Stmt) {
        let trap_code = TrapCode::unwrap_user(1);
        match stmt {
            Stmt::Set(var, value) => {
                let value = self.value(value);
                self.builder.def_var(self.variables[var.index], value);
            }
            Stmt::Store(access, value) => self.store(access, value),
            Stmt::If(condition, then, _) if self.terse && matches!(then[..], [Stmt::Trap]) => {
                let condition = self.condition(condition);
                self.builder.ins().trapnz(condition, trap_code);
            }
            Stmt::If(condition, then, otherwise) => {
                let join = self.builder.create_block();
                let arms = [then, otherwise].map(|arm| match arm.is_empty() {
                    true => (arm, join),
                    false => (arm, self.builder.create_block()),
                });
                self.branch(condition, arms[0].1, arms[1].1);
                for (arm, block) in arms.into_iter().filter(|arm| arm.1 != join) {
                    self.builder.switch_to_block(block);
                    if self.block(arm) {
                        self.builder.ins().jump(join, &[]);
                    }
                }
                self.builder.switch_to_block(join);
            }
            Stmt::Loop(body, again) => {
                let [header, exit] = [(); 2].map(|()| self.builder.create_block());
                self.builder.ins().jump(header, &[]);
                self.builder.switch_to_block(header);
                self.exits.push(exit);
                self.block(body);
                self.exits.pop();
                match again {
                    Some(again) => self.branch(again, header, exit),
                    None => _ = self.builder.ins().jump(header, &[]),
                }
                self.builder.switch_to_block(exit);
            }
            Stmt::BreakIf(condition, loops) => {
                let rest = self.builder.create_block();
                self.branch(condition, self.exits[self.exits.len() - loops], rest);
                self.builder.switch_to_block(rest);
            }
            Stmt::Call(value) => {
                let signature = self
                    .builder
                    .import_signature(signature([I64].into_iter(), None));
                let callee = self.builder.import_function(ExtFuncData {
                    name: ExternalName::testcase("observe"),
                    signature,
                    colocated: false,
                    patchable: false,
                });
                let value = self.value(value);
                self.builder.ins().call(callee, &[value]);
            }
            Stmt::Grow => {}
            Stmt::Block(_) | Stmt::Fill(..) | Stmt::Copy(..) => unreachable!("only Wasm has these"),
            Stmt::Trap => _ = self.builder.ins().trap(trap_code),
            Stmt::Return(value) => {
                let value = self.value(value);
                self.builder.ins().return_(&[value]);
            }
        }
    }

    fn branch(&mut self, condition: &Expr, then: Block, otherwise: Block) {
        let condition = self.condition(condition);
        self.builder
            .ins()
            .brif(condition, then, &[], otherwise, &[]);
    }

    fn store(&mut self, access: &Access, value: &Expr) {
        let (address, mut bits) = (self.value(&access.address), self.value(value));
        let (flags, offset) = (self.flags, access.offset as i32);
        let narrows = value.ty() != access.ty;
        if narrows && !self.terse {
            bits = self.builder.ins().ireduce(access.ty, bits);
        }
        let ins = self.builder.ins();
        match access.ty {
            _ if !(narrows && self.terse) => ins.store(flags, bits, address, offset),
            I8 => ins.istore8(flags, bits, address, offset),
            I16 => ins.istore16(flags, bits, address, offset),
            _ => ins.istore32(flags, bits, address, offset),
        };
    }

    fn load(&mut self, ty: Type, sign: Sign, access: &Access) -> Value {
        let address = self.value(&access.address);
        let (flags, offset) = (self.flags, access.offset as i32);
        let ins = self.builder.ins();
        if ty == access.ty || !self.terse {
            let loaded = ins.load(access.ty, flags, address, offset);
            return match sign {
                _ if ty == access.ty => loaded,
                Sign::Signed => self.builder.ins().sextend(ty, loaded),
                Sign::Unsigned => self.builder.ins().uextend(ty, loaded),
            };
        }
        match (access.ty, sign) {
            (I8, Sign::Signed) => ins.sload8(ty, flags, address, offset),
            (I8, Sign::Unsigned) => ins.uload8(ty, flags, address, offset),
            (I16, Sign::Signed) => ins.sload16(ty, flags, address, offset),
            (I16, Sign::Unsigned) => ins.uload16(ty, flags, address, offset),
            (_, Sign::Signed) => ins.sload32(flags, address, offset),
            (_, Sign::Unsigned) => ins.uload32(flags, address, offset),
        }
    }

    /// Like `value`, but a comparison is left as a byte.
    fn condition(&mut self, value: &Expr) -> Value {
        match value {
            Expr::Icmp(cc, args) => {
                let [a, b] = args.each_ref().map(|arg| self.value(arg));
                self.builder.ins().icmp(*cc, a, b)
            }
            Expr::Fcmp(cc, args) => {
                let [a, b] = args.each_ref().map(|arg| self.value(arg));
                self.builder.ins().fcmp(*cc, a, b)
            }
            _ => self.value(value),
        }
    }

    fn value(&mut self, value: &Expr) -> Value {
        match *value {
            Expr::Const(F32, bits) => self.builder.ins().f32const(Ieee32::with_bits(bits as u32)),
            Expr::Const(F64, bits) => self.builder.ins().f64const(Ieee64::with_bits(bits)),
            Expr::Const(ty, bits) => self.builder.ins().iconst(ty, bits as i64),
            Expr::Get(var) => self.builder.use_var(self.variables[var.index]),
            Expr::Reload(_, ref load) => self.value(load),
            Expr::Load(ty, sign, ref access) => self.load(ty, sign, access),
            Expr::Unary(Opcode::Bitcast, ty, ref arg) => {
                let arg = self.value(arg);
                self.builder.ins().bitcast(ty, MemFlagsData::new(), arg)
            }
            Expr::Unary(opcode, ty, ref arg) => {
                let arg = self.value(arg);
                let (inst, dfg) = self.builder.ins().Unary(opcode, ty, arg);
                dfg.first_result(inst)
            }
            Expr::Binary(opcode, ref args) => {
                let [a, b] = args.each_ref().map(|arg| self.value(arg));
                let (inst, dfg) = self.builder.ins().Binary(opcode, value.ty(), a, b);
                dfg.first_result(inst)
            }
            Expr::Icmp(..) | Expr::Fcmp(..) => {
                let flag = self.condition(value);
                self.builder.ins().uextend(I32, flag)
            }
            Expr::Simd(..) => unreachable!("only Wasm has these"),
            Expr::Select(ref args) => {
                let condition = self.condition(&args[0]);
                let (then, otherwise) = (self.value(&args[1]), self.value(&args[2]));
                self.builder.ins().select(condition, then, otherwise)
            }
        }
    }
}
