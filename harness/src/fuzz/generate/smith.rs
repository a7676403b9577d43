//! Arbitrary modules from wasm-smith, which reach the corners of Wasm that loops do not.

use crate::fuzz::case::{Argument, Input};
use crate::fuzz::dice::Dice;
use crate::fuzz::image::{self, Image};
use crate::fuzz::settings::Settings;
use arbitrary::Unstructured;
use cranelift_codegen::ir::types;
use wasm_smith::{Config, InstructionKind, InstructionKinds, MemoryOffsetChoices, Module};

/// Calls and iterations of loops, after which a module traps.
const STEPS: u32 = 300;
const MAX_FUNCTIONS: usize = 3;

pub fn generate(dice: &mut Dice, settings: &Settings) -> (String, Vec<Input>) {
    let program = std::iter::repeat_with(|| module(dice, settings))
        .flatten()
        .next();
    let input = |index| Input {
        function: index / 2,
        arguments: (0..6)
            .map(|_| Argument::Bits(dice.scalar(types::I64)))
            .collect(),
        image: Image::choose(dice, types::I32),
        interrupts: None,
        fuel: dice.percent(25).then(|| dice.between(1, 300) as u64),
    };
    let inputs = (0..2 * MAX_FUNCTIONS).map(input).collect();
    (program.expect("the attempts are endless"), inputs)
}

fn module(dice: &mut Dice, settings: &Settings) -> Option<String> {
    let memory_bytes = 2 * image::SIZE as u64;
    let mut config = Config {
        allow_start_export: false,
        canonicalize_nans: !settings.canonical_nans,
        disallow_traps: dice.percent(60),
        exceptions_enabled: dice.percent(30),
        export_everything: true,
        gc_enabled: dice.percent(15),
        limit_arrays_in_const_exprs: true,
        max_data_segments: dice.below(3),
        max_element_segments: dice.below(3),
        max_elements: 4,
        max_funcs: MAX_FUNCTIONS,
        max_globals: 4,
        max_imports: dice.below(4),
        max_instructions: 150,
        max_memories: dice.pick(&[1, 1, 2]),
        max_memory32_bytes: memory_bytes,
        max_memory64_bytes: memory_bytes.into(),
        max_table_elements: 20,
        max_tags: 2,
        max_types: 4,
        memory_offset_choices: MemoryOffsetChoices(95, 4, 1),
        min_funcs: 1,
        // The oracle starts each run afresh if there is a global.
        min_globals: 1,
        min_memories: 1,
        min_types: 1,
        // Their results may differ from run to run, or they may wait for ever.
        relaxed_simd_enabled: false,
        threads_enabled: false,
        simd_enabled: dice.percent(40),
        ..Config::default()
    };
    if dice.percent(50) {
        use InstructionKind::*;
        let kinds = [Control, Memory, Numeric, Parametric, Variable];
        config.allowed_instructions = InstructionKinds::new(&kinds);
    }
    let entropy: Vec<u8> = (0..512).flat_map(|_| dice.bits().to_le_bytes()).collect();
    let mut module = Module::new(config, &mut Unstructured::new(&entropy)).ok()?;
    module.ensure_termination(STEPS).ok()?;
    // Folded text is a tree, which the reducer can prune.
    let mut text = String::new();
    let mut printer = wasmprinter::Config::new();
    printer.fold_instructions(true);
    let output = &mut wasmprinter::PrintFmtWrite(&mut text);
    printer.print(&module.to_bytes(), output).ok()?;
    Some(text)
}
