//! Reads the instructions that make up nearly all Wasm functions, several times as fast as
//! `cranelift-reader`, whose time alone would be a third of a stock compilation.
//!
//! It can be quick because its input is what Cranelift's own writer printed: there is one
//! instruction on a line, no error needs a position, and punctuation tells nothing that the words
//! do not. It knows only the plainest formats. At any word that it does not expect, it gives up, and
//! the whole function goes to `cranelift-reader`, which also reads every preamble.

use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::immediates::{Imm64, Offset32};
use cranelift_codegen::ir::instructions::InstructionFormat as Format;
use cranelift_codegen::ir::{
    Block, BlockArg, BlockCall, ConstantData, DataFlowGraph, Function, InstructionData as Data,
    JumpTableData, MemFlags, MemFlagsData, Opcode, SourceLoc, Type, Value, ValueList, types,
};
use std::str::FromStr;

/// The function that `text` shows, with the same numbers for all its entities.
pub(super) fn read(text: &str) -> Option<Function> {
    let is_header = |line: &&str| line.trim_ascii_start().starts_with("block");
    let preamble = text.split_inclusive('\n').take_while(|l| !is_header(l));
    let (preamble, body) = text.split_at(preamble.map(str::len).sum());
    let mut reader = Reader {
        func: cranelift_reader::parse_functions(&format!("{preamble}}}"))
            .ok()?
            .pop()?,
        results: Vec::new(),
    };
    for line in body.trim_ascii_end().strip_suffix('}')?.lines() {
        let mut words = Words::new(line);
        reader.line(&mut words)?;
        if !words.word.is_empty() {
            return None;
        }
    }
    Some(reader.func)
}

struct Reader {
    func: Function,
    results: Vec<Value>,
}

impl Reader {
    fn line(&mut self, words: &mut Words) -> Option<()> {
        if words.word.is_empty() {
            return Some(());
        }
        if let Some(block) = words.entity("block") {
            return self.block_header(block, words);
        }
        let srcloc = words.take(|word| u32::from_str_radix(word.strip_prefix('@')?, 16).ok());
        self.results.clear();
        while let Some(result) = self.definition(words) {
            self.results.push(result);
        }
        if words.keyword("->") {
            let (alias, original) = (self.results.pop()?, words.value()?);
            let dfg = &mut self.func.dfg;
            dfg.make_value_alias_for_serialization(original, alias);
            // An alias is printed after its original, so its type is known by now.
            return dfg.value_is_valid_for_parser(alias).then_some(());
        }
        words.keyword("=");
        self.instruction(srcloc, words)
    }

    fn block_header(&mut self, block: Block, words: &mut Words) -> Option<()> {
        while !self.func.dfg.block_is_valid(block) {
            self.func.dfg.make_block();
        }
        self.func.layout.append_block(block);
        while let Some(param) = self.definition(words) {
            let ty = words.take(type_named)?;
            let dfg = &mut self.func.dfg;
            dfg.append_block_param_for_parser(block, ty, param);
        }
        if words.keyword("cold") {
            self.func.layout.set_cold(block);
        }
        Some(())
    }

    /// Takes a value that is about to be defined, and makes room for it.
    fn definition(&mut self, words: &mut Words) -> Option<Value> {
        let value = words.value()?;
        while self.func.dfg.num_values() <= value.index() {
            self.func.dfg.make_invalid_value_for_parser();
        }
        Some(value)
    }

    fn instruction(&mut self, srcloc: Option<u32>, words: &mut Words) -> Option<()> {
        let (opcode, suffix) = words.take(|word| match word.split_once('.') {
            Some((name, ty)) => Some((name.parse().ok()?, Some(type_named(ty)?))),
            None => Some((word.parse::<Opcode>().ok()?, None)),
        })?;
        let dfg = &mut self.func.dfg;
        let data = operands(opcode, suffix, words, dfg)?;
        let ctrl_type = match suffix {
            Some(ty) => ty,
            None if opcode.constraints().is_polymorphic() => {
                let operand = data.typevar_operand(&dfg.value_lists)?;
                let known = dfg.value_is_valid_for_parser(operand);
                known.then(|| dfg.value_type(operand))?
            }
            None => types::INVALID,
        };
        let inst = dfg.make_inst(data);
        let count = dfg.make_inst_results_for_parser(inst, ctrl_type, &self.results);
        let block = self.func.layout.last_block()?;
        self.func.layout.append_inst(inst, block);
        if let Some(bits) = srcloc {
            self.func.set_srcloc(inst, SourceLoc::new(bits));
        }
        (count == self.results.len()).then_some(())
    }
}

/// Fields are evaluated as they are written here, which is the order of the text.
#[rustfmt::skip]
fn operands(opcode: Opcode, ty: Option<Type>, w: &mut Words, dfg: &mut DataFlowGraph) -> Option<Data> {
    Some(match opcode.format() {
        Format::Unary => Data::Unary { opcode, arg: w.value()? },
        Format::Binary => Data::Binary { opcode, args: w.pair()? },
        Format::Ternary => Data::Ternary { opcode, args: [w.value()?, w.value()?, w.value()?] },
        Format::MultiAry => Data::MultiAry { opcode, args: w.values(dfg) },
        Format::UnaryImm => Data::UnaryImm { opcode, imm: zero_extend(w.parse()?, ty?) },
        Format::UnaryIeee32 => Data::UnaryIeee32 { opcode, imm: w.parse()? },
        Format::UnaryIeee64 => Data::UnaryIeee64 { opcode, imm: w.parse()? },
        Format::UnaryConst => Data::UnaryConst { opcode, constant_handle: w.entity("const")? },
        Format::BinaryImm8 => Data::BinaryImm8 { opcode, arg: w.value()?, imm: w.parse()? },
        Format::TernaryImm8 => Data::TernaryImm8 { opcode, args: w.pair()?, imm: w.parse()? },
        Format::Shuffle => {
            let (args, mask) = (w.pair()?, w.parse::<ConstantData>()?);
            Data::Shuffle { opcode, args, imm: dfg.immediates.push(mask) }
        }
        Format::IntCompare => Data::IntCompare { opcode, cond: w.parse()?, args: w.pair()? },
        Format::FloatCompare => Data::FloatCompare { opcode, cond: w.parse()?, args: w.pair()? },
        Format::IntAddTrap => Data::IntAddTrap { opcode, args: w.pair()?, code: w.parse()? },
        Format::Trap => Data::Trap { opcode, code: w.parse()? },
        Format::CondTrap => Data::CondTrap { opcode, arg: w.value()?, code: w.parse()? },
        Format::Call => Data::Call { opcode, func_ref: w.entity("fn")?, args: w.values(dfg) },
        Format::CallIndirect => {
            Data::CallIndirect { opcode, sig_ref: w.entity("sig")?, args: w.values(dfg) }
        }
        Format::Jump => Data::Jump { opcode, destination: w.block_call(dfg)? },
        Format::Brif => {
            Data::Brif { opcode, arg: w.value()?, blocks: [w.block_call(dfg)?, w.block_call(dfg)?] }
        }
        Format::BranchTable => {
            let (arg, default) = (w.value()?, w.block_call(dfg)?);
            let cases: Vec<_> = std::iter::from_fn(|| w.block_call(dfg)).collect();
            let table = dfg.jump_tables.push(JumpTableData::new(default, &cases));
            Data::BranchTable { opcode, arg, table }
        }
        Format::LoadNoOffset => Data::LoadNoOffset { opcode, flags: w.flags(dfg)?, arg: w.value()? },
        Format::Load => {
            let (flags, (arg, offset)) = (w.flags(dfg)?, w.address()?);
            Data::Load { opcode, flags, arg, offset }
        }
        Format::Store => {
            let (flags, value, (address, offset)) = (w.flags(dfg)?, w.value()?, w.address()?);
            Data::Store { opcode, flags, args: [value, address], offset }
        }
        _ => return None,
    })
}

/// A constant is printed with its sign, and kept without.
fn zero_extend(imm: Imm64, ty: Type) -> Imm64 {
    let mask = u64::MAX >> (64 - ty.bits());
    Imm64::new(imm.bits() & mask.cast_signed())
}

fn type_named(name: &str) -> Option<Type> {
    Some(match name {
        "i8" => types::I8,
        "i16" => types::I16,
        "i32" => types::I32,
        "i64" => types::I64,
        "f32" => types::F32,
        "f64" => types::F64,
        "i8x16" => types::I8X16,
        "i16x8" => types::I16X8,
        "i32x4" => types::I32X4,
        "i64x2" => types::I64X2,
        "f32x4" => types::F32X4,
        "f64x2" => types::F64X2,
        _ => return None,
    })
}

/// The words of one line, up to its comment.
struct Words<'a> {
    /// The next word, which is empty at the end.
    word: &'a str,
    rest: &'a str,
}

impl<'a> Words<'a> {
    fn new(line: &'a str) -> Self {
        let mut words = Self {
            word: "",
            rest: line,
        };
        words.advance();
        words
    }

    fn advance(&mut self) {
        let is_gap = |byte: &u8| matches!(byte, b' ' | b',' | b'(' | b')' | b'[' | b']');
        let bytes = self.rest.as_bytes();
        let start = bytes.iter().take_while(|byte| is_gap(byte)).count();
        let letters = bytes[start..].iter();
        let len = letters
            .take_while(|&byte| !is_gap(byte) && *byte != b';')
            .count();
        let (word, rest) = self.rest[start..].split_at(len);
        // A colon inside a word belongs to it, as in `NaN:0x1`.
        (self.word, self.rest) = (word.strip_suffix(':').unwrap_or(word), rest);
    }

    fn take<T>(&mut self, read: impl FnOnce(&str) -> Option<T>) -> Option<T> {
        let item = read(self.word)?;
        self.advance();
        Some(item)
    }

    fn keyword(&mut self, keyword: &str) -> bool {
        self.take(|word| (word == keyword).then_some(())).is_some()
    }

    fn parse<T: FromStr>(&mut self) -> Option<T> {
        self.take(|word| word.parse().ok())
    }

    fn entity<E: EntityRef>(&mut self, prefix: &str) -> Option<E> {
        self.take(|word| numbered(word, prefix))
    }

    fn value(&mut self) -> Option<Value> {
        self.entity("v")
    }

    fn pair(&mut self) -> Option<[Value; 2]> {
        Some([self.value()?, self.value()?])
    }

    fn values(&mut self, dfg: &mut DataFlowGraph) -> ValueList {
        ValueList::from_iter(std::iter::from_fn(|| self.value()), &mut dfg.value_lists)
    }

    fn block_call(&mut self, dfg: &mut DataFlowGraph) -> Option<BlockCall> {
        let block = self.entity("block")?;
        let args = std::iter::from_fn(|| self.value().map(BlockArg::Value));
        Some(BlockCall::new(block, args, &mut dfg.value_lists))
    }

    fn address(&mut self) -> Option<(Value, Offset32)> {
        self.take(
            |word| match word.bytes().position(|b| b == b'+' || b == b'-') {
                Some(sign) => Some((numbered(&word[..sign], "v")?, word[sign..].parse().ok()?)),
                None => Some((numbered(word, "v")?, Offset32::new(0))),
            },
        )
    }

    fn flags(&mut self, dfg: &mut DataFlowGraph) -> Option<MemFlags> {
        let mut flags = MemFlagsData::new();
        loop {
            if let Some(region) = self.entity("region") {
                flags.set_alias_region(Some(region));
            } else if flags.set_by_name(self.word).ok()? {
                self.advance();
            } else {
                return dfg.mem_flags.insert(flags).ok();
            }
        }
    }
}

fn numbered<E: EntityRef>(word: &str, prefix: &str) -> Option<E> {
    Some(E::new(word.strip_prefix(prefix)?.parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::*;

    const EVERY_FORMAT: &str = r#"function u0:1(i64 vmctx, i32, f32) -> i32, f64 tail {
        region0 = 8 "a block: of (memory)"
        sig0 = (i32) -> i32, i64 tail
        fn0 = colocated u0:7 sig0
        const0 = 0x000102030405060708090a0b0c0d0e0f

        block0(v0: i64, v1: i32, v2: f32):
            v40 -> v1
            v41 -> v40
        @0021 v3 = iconst.i32 -1
        @0022 v4 = iconst.i8 -128
        @0022 v5 = iconst.i64 -9223372036854775808
            v6 = f32const -NaN:0x1234
            v7 = f64const 0x1.8000000000000p-3
        @001f v8 = iadd v41, v3
            v9 = icmp ult v8, v1
            v10 = fcmp uno v2, v6
            v11 = select v9, v8, v3
            v12 = uadd_overflow_trap v0, v5, heap_oob
            v13 = load.i64 notrap aligned readonly can_move region0 v0-8
            v14 = sload8.i32 little user7 v13+0x0001_0000
            istore16 little region0 v14, v13
            v15 = bitcast.f32 little v14
            v30 = vconst.i8x16 const0
            v31 = shuffle v30, v30, 0x0000000000000000001f1e1d1c030200
            v32 = insertlane v31, v4, 15
            v33 = extractlane v32, 1
            v34 = sload16x4 little v13+8
            v16, v17 = call fn0(v14)
            v18, v19 = call_indirect sig0, v13(v16)
            trapz v10, int_divz
            brif v4, block7(v18, v19), block3

        block3 cold:
            br_table v1, block4, [block7(v1, v0), block3]

        block4:
            v20 = uextend.i64 v21
            trap user1

        block7(v21: i32, v22: i64) cold:
            return v21, v7
        }"#;

    fn printed(text: &str) -> (Function, String) {
        let func = cranelift_reader::parse_functions(text).unwrap().remove(0);
        let text = func.to_string();
        (func, text)
    }

    #[test]
    fn it_agrees_with_cranelifts_reader() {
        let infinite = EVERY_FORMAT.replace("-NaN:0x1234", "+Inf");
        for text in [EVERY_FORMAT, &infinite] {
            let (expected, text) = printed(text);
            let func = read(&text).unwrap();
            assert_eq!(func.to_string(), text);
            assert!(func.params == expected.params && func.layout == expected.layout);
            for value in expected.dfg.values() {
                assert_eq!(func.dfg.value_type(value), expected.dfg.value_type(value));
            }
            assert!(func.dfg.immediates == expected.dfg.immediates);
            assert!(func.dfg.constants == expected.dfg.constants);
            // The text shows a constant's sign whether or not its high bits are clear.
            for inst in func.layout.block_insts(Block::new(0)).take(5) {
                assert_eq!(func.dfg.insts[inst], expected.dfg.insts[inst]);
            }
        }
    }

    #[test]
    fn it_gives_up_rather_than_drop_anything() {
        for (plain, other) in [
            ("call fn0(v14)", "call fn0(v14), stack_map=[i32 @ ss0+0]"),
            ("v16, v17 = call", "<ss0, 1> v16, v17 = call"),
            ("trap user1", "v35 = uextend.i128 v1\n trap user1"),
            ("trap user1", "fence\n trap user1"),
        ] {
            let text = EVERY_FORMAT.replace("region0 = 8", "ss0 = explicit_slot 4\n region0 = 8");
            assert!(read(&printed(&text).1).is_some());
            assert!(
                read(&printed(&text.replace(plain, other)).1).is_none(),
                "{other}"
            );
        }
    }
}
