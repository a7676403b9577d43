//! Causes that Cranelift's reader cannot know: the syntax of its older versions, and characters
//! that only look like ASCII.

use cranelift_codegen::ir::Function;
use cranelift_reader::ParseError;

/// Words that CLIF no longer has, and what takes their place.
#[rustfmt::skip]
const GONE: &[(&[&str], &str)] = &[
    (&["stack_load"], "write `stack_addr`, and then `load notrap`"),
    (&["stack_store"], "write `stack_addr`, and then `store notrap`"),
    (&["dynamic_stack_load", "dynamic_stack_store"], "write `dynamic_stack_addr`, and then `load` or `store`"),
    (&["global_value"], "write `symbol_value` for a symbol, or else a `load` or `iadd` from the `vmctx` parameter"),
    (&["heap_addr", "table_addr", "heap_load", "heap_store"], "check the bounds yourself, and `iadd` the index to the base"),
    (&["load_complex", "store_complex"], "write `iadd`, and then `load` or `store`"),
    (&["const_addr"], "write `vconst`, or `symbol_value` of a data object"),
    (&["brnz"], "write `brif CONDITION, TARGET, OTHERWISE` for it and the `jump` after it"),
    (&["brz"], "write `brif CONDITION, OTHERWISE, TARGET` for it and the `jump` after it"),
    (&["br_icmp", "brff", "ifcmp", "ifcmp_imm", "ffcmp", "trueif", "trueff"], "write `icmp` or `fcmp`, and use its result"),
    (&["selectif", "selectif_spectre_guard"], "write `icmp`, and then `select` or `select_spectre_guard`"),
    (&["trapif", "trapff", "resumable_trapnz"], "write `trapnz`"),
    (&["resumable_trap"], "write `trap`"),
    (&["fallthrough"], "write `jump`"),
    (&["fallthrough_return"], "write `return`"),
    (&["jump_table"], "list the blocks in the instruction: `br_table v0, block9, [block1, block2]`"),
    (&["irsub_imm"], "write `iconst`, and then `isub` with the constant first"),
    (&["band_not"], "write `bnot` of the second operand, and then `band`"),
    (&["bor_not"], "write `bnot` of the second operand, and then `bor`"),
    (&["bxor_not"], "write `bnot` of the second operand, and then `bxor`"),
    (&["iadd_cout", "iadd_ifcout"], "write `uadd_overflow`"),
    (&["iadd_cin", "iadd_carry"], "write `uadd_overflow_cin`"),
    (&["isub_bout"], "write `usub_overflow`"),
    (&["isub_bin", "isub_borrow"], "write `usub_overflow_bin`"),
    (&["imin", "imax"], "write `smin` or `smax`"),
    (&["fmin_pseudo", "fmax_pseudo"], "write `fcmp`, and then `select` or `bitselect`"),
    (&["fcvt_low_from_sint"], "write `swiden_low`, and then `fcvt_from_sint`"),
    (&["vselect"], "write `bitselect`"),
    (&["x86_blendv"], "write `blendv`"),
    (&["raw_bitcast"], "write `bitcast`"),
    (&["copy"], "write an alias: `v2 -> v1`"),
    (&["bconst", "null"], "write `iconst`"),
    (&["is_null", "is_invalid"], "write `iconst`, and then `icmp`"),
    (&["bint", "bextend", "breduce"], "a condition is an `i8`, so write `uextend`, `ireduce` or nothing"),
    (&["b1", "b8", "b16", "b32", "b64", "b128"], "a condition is an `i8`, and a mask an integer"),
    (&["r32", "r64"], "write `i32` or `i64`, and list the value in the calls' stack maps"),
    (&["wasmtime_system_v"], "write `system_v` or `tail`"),
    (&["wasmtime_fastcall"], "write `windows_fastcall`"),
    (&["wasmtime_apple_aarch64"], "write `apple_aarch64`"),
    (&["heap", "table"], "declare an alias region, as in `region0 = 0 \"heap\"`, and write `region0`"),
    (&["checked"], "leave it out"),
    (&["unreachable", "icall_null", "bad_sig", "table_oob", "heap_misaligned", "interrupt"], "write a trap code from `user1` on"),
];

/// Prefixes of numbered entities that CLIF no longer has, and what takes their place.
const GONE_ENTITIES: &[(&str, &str)] = &[
    (
        "ebb",
        "write `block`, and end each block at its first branch",
    ),
    ("heap", "leave it out, and check the bounds yourself"),
    ("table", "leave it out, and check the bounds yourself"),
    ("mt", "leave out memory types and their facts"),
];

/// The instructions that once had a twin with an immediate operand.
const HAD_IMMEDIATE: &[&str] = &[
    "iadd", "imul", "udiv", "sdiv", "urem", "srem", "band", "bor", "bxor", "rotl", "rotr", "ishl",
    "ushr", "sshr", "icmp",
];

/// The functions of `text`, or an [explained](explain_clif_error) error.
pub fn parse_clif(text: &str) -> Result<Vec<Function>, ParseError> {
    cranelift_reader::parse_functions(text).map_err(|error| explain_clif_error(text, error))
}

/// The reader's `error` on `text`, with a better line and message if the text shows the cause.
pub fn explain_clif_error(text: &str, mut error: ParseError) -> ParseError {
    let reported = error.location.line_number.max(1);
    // Strings and comments may hold anything.
    let code = text
        .lines()
        .filter_map(|line| line.split([';', '"']).next());
    let mut lines = (1..).zip(code).take(reported);
    // The reader steps over a character that it does not know, and objects only further on.
    let odd = (lines.clone()).find_map(|(number, code)| Some((number, odd_character(code)?)));
    let older = || Some((reported, older_syntax(lines.nth(reported - 1)?.1)?));
    (error.location.line_number, error.message) =
        odd.or_else(older).unwrap_or((reported, error.message));
    error
}

fn odd_character(code: &str) -> Option<String> {
    let is_known = |c: char| c.is_ascii_graphic() && !"$&'/?\\^`|~".contains(c);
    let odd = code
        .chars()
        .find(|&c| !is_known(c) && !c.is_ascii_whitespace())?;
    Some(format!(
        "the character U+{:04X}, {odd:?}, may stand only in a comment, which starts with `;`",
        u32::from(odd)
    ))
}

fn older_syntax(code: &str) -> Option<String> {
    let mut words = code.split(|c: char| !c.is_ascii_alphanumeric() && !"%_".contains(c));
    // A global value still has its `iadd_imm`.
    let is_global_value = code.trim_start().starts_with("gv");
    let (word, advice) = words.find_map(|word| match word.strip_suffix("_imm") {
        Some(opcode) if HAD_IMMEDIATE.contains(&opcode) && !is_global_value => {
            Some((word, format!("write `iconst`, and then `{opcode}`")))
        }
        _ => Some((word, replacement(word)?.to_owned())),
    })?;
    Some(format!(
        "`{word}` is CLIF of an older Cranelift, and 0.135 no longer has it: {advice}"
    ))
}

fn replacement(word: &str) -> Option<&'static str> {
    let prefix = word.trim_end_matches(|c: char| c.is_ascii_digit());
    let words = GONE.iter().filter(|(words, _)| words.contains(&word));
    let entities = GONE_ENTITIES.iter().filter(|(kind, _)| *kind == prefix);
    let mut advice = words.map(|row| row.1).chain(entities.map(|row| row.1));
    advice.next()
}

#[cfg(test)]
mod tests {
    use super::*;
    use cranelift_codegen::ir::{Opcode, TrapCode};
    use cranelift_codegen::isa::CallConv;

    fn exists(word: &str) -> bool {
        word.parse::<Opcode>().is_ok()
            || word.parse::<TrapCode>().is_ok()
            || word.parse::<CallConv>().is_ok()
    }

    #[test]
    fn what_is_called_gone_is_gone_and_what_is_advised_is_there() {
        let other_words = ["vmctx", "v2", "i8", "i32", "i64", "region0"];
        for (words, advice) in GONE {
            assert_eq!(words.iter().find(|word| exists(word)), None);
            for quoted in advice.split('`').skip(1).step_by(2) {
                let word = quoted.split(' ').next().unwrap();
                assert!(exists(word) || other_words.contains(&word), "{word}");
            }
        }
        for opcode in HAD_IMMEDIATE {
            assert!(exists(opcode) && !exists(&format!("{opcode}_imm")));
        }
    }
}
