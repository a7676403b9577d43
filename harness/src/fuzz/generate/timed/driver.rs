//! Places a program's arrays, and wraps its function in the exports of a benchmark's kernel.

use super::Program;
use super::single::COUNT;
use crate::fuzz::generate::loops::kernel::Kernel;
use crate::fuzz::generate::loops::to_wasm;
use crate::fuzz::generate::nests::lower::Parameter;
use crate::fuzz::generate::nests::survey;
use anyhow::{Result, ensure};
use cranelift_codegen::ir::Type;
use cranelift_codegen::ir::types::{F32, F64};
use std::ops::Range;

const PAGE: i64 = 4096;
const CALLER_PLACEMENTS: usize = 7;
const MAX_BYTES: i64 = 1 << 30;

/// Where the arrays are.
pub struct Layout {
    pub bases: Vec<i64>,
    /// The addresses that each array takes.
    extents: Vec<Range<i64>>,
    /// Whether no index is negative.
    pub has_natural_indexes: bool,
}

impl Layout {
    /// Each array starts `gap` bytes further into its page than the one before.
    pub fn of(program: &Program, gap: i64) -> Result<Self> {
        let nest = &program.nest;
        let mut reaches = vec![0..1; nest.arrays.len()];
        survey::scan(&nest.body, &program.sizes, &mut |cell, point| {
            let inner = cell.subscripts[1..]
                .iter()
                .zip(&program.pitches[cell.array]);
            let first = i128::from(cell.subscripts[0].at(point));
            let index = inner.fold(first, |index, (next, &pitch)| {
                index * i128::from(pitch) + i128::from(next.at(point))
            });
            let index = index.clamp((-MAX_BYTES).into(), MAX_BYTES.into()) as i64;
            let reach = &mut reaches[cell.array];
            *reach = reach.start.min(index)..reach.end.max(index + 1);
        });
        let (mut bases, mut extents, mut end) = (Vec::new(), Vec::new(), 0);
        for ((number, array), reach) in (0..).zip(&nest.arrays).zip(&reaches) {
            let size = i64::from(array.element.bytes());
            let base = ((end - reach.start * size) / PAGE + 2) * PAGE + number * gap % PAGE / 8 * 8;
            end = base + reach.end * size;
            bases.push(base);
            extents.push(base + reach.start * size..end);
        }
        ensure!(end < MAX_BYTES, "its arrays would take over a gigabyte");
        Ok(Self {
            bases,
            extents,
            has_natural_indexes: reaches.iter().all(|reach| reach.start == 0),
        })
    }
}

pub struct Driver {
    program: Program,
    layout: Layout,
    kernel: Kernel,
    parameters: Vec<Parameter>,
}

impl Driver {
    pub fn new(
        program: Program,
        layout: Layout,
        kernel: Kernel,
        parameters: Vec<Parameter>,
    ) -> Self {
        Self {
            program,
            layout,
            kernel,
            parameters,
        }
    }

    /// The function jumps over `placement` stores at its start, and its caller over some too. Padding
    /// between them would not do, because functions are aligned.
    pub fn module(&self, placement: usize) -> String {
        let declare = |index| format!("\n  (global $pad{index} (mut i32) (i32.const 0))");
        let globals: String = (0..placement.max(CALLER_PLACEMENTS)).map(declare).collect();
        let kernel = to_wasm::function(&self.kernel, &padding(placement));
        let padding = padding(3 * placement % CALLER_PLACEMENTS);
        let end = self.layout.extents.last().map_or(0, |extent| extent.end);
        let pages = (end + PAGE) / 65536 + 1;
        let arguments = self.parameters.iter().map(|&p| self.argument(p));
        let arguments = Vec::from_iter(arguments).join(" ");
        let arrays = 0..self.layout.bases.len();
        let fills: String = arrays.clone().map(|array| self.fill(array)).collect();
        let hashes: String = arrays.map(|array| self.hash(array)).collect();
        format!(
            r#"(module
  (memory {pages})
  (global $seen (mut i64) (i64.const 0))
  (global $state (mut i32) (i32.const 0)){globals}
  {kernel}
  (func $observe (param i64) (global.set $seen (local.get 0)))
  (func $random (result i32)
    (global.set $state (i32.add (i32.mul (global.get $state) (i32.const 1664525)) (i32.const 1013904223)))
    (i32.rotl (global.get $state) (i32.const 16)))
  (func (export "setup") (param $seed i32) (param $size i32) (local $at i32)
    (global.set $state (local.get $seed)){fills})
  (func (export "run") (param $rounds i32){padding}
    (block $done (loop $again
      (br_if $done (i32.eqz (local.get $rounds)))
      (drop (call $kernel {arguments}))
      (local.set $rounds (i32.sub (local.get $rounds) (i32.const 1)))
      (br $again))))
  (func (export "checksum") (result i64) (local $at i32) (local $hash i64) (local $f64 f64){hashes}
    (local.get $hash)))
"#
        )
    }

    fn argument(&self, parameter: Parameter) -> String {
        let Program { nest, sizes, .. } = &self.program;
        let number = match parameter {
            Parameter::Base(array) => self.layout.bases[array],
            Parameter::Pitch(array, dimension) => self.program.pitches[array][dimension],
            Parameter::Length(_) => MAX_BYTES,
            Parameter::Size(COUNT) if self.program.count_varies => {
                let (most, spread) = (sizes[COUNT], sizes[COUNT] / 2 + 1);
                let less = below(spread);
                return format!("(i32.sub (i32.const {most}) {less})");
            }
            Parameter::Size(name) => sizes[name],
            Parameter::Scalar(number) => {
                let point = if nest.ty.is_float() { "0." } else { "" };
                return format!("({}.const {point}{})", nest.ty, 3 + 4 * number);
            }
        };
        format!("(i32.const {number})")
    }

    /// A loop that runs `body` with `$at` on each element of `array`.
    fn for_each(&self, array: usize, body: &str) -> String {
        let Range { start, end } = self.layout.extents[array];
        let size = self.program.nest.arrays[array].element.bytes();
        format!(
            "
    (local.set $at (i32.const {start}))
    (loop $again
      {body}
      (br_if $again (i32.lt_u (local.tee $at (i32.add (local.get $at) (i32.const {size}))) (i32.const {end}))))"
        )
    }

    /// Integers get random bits, and floats lie between -1 and 1.
    fn fill(&self, array: usize) -> String {
        let element = self.program.nest.arrays[array].element;
        let (integer, scale) = match self.program.flags {
            Some((flags, odds)) if flags == array => (
                format!("(i32.lt_u {} (i32.const {odds}))", below(1000)),
                "1",
            ),
            _ => ("(call $random)".to_owned(), "0x1p-31"),
        };
        let value = match element {
            F32 | F64 => format!(
                "({element}.mul ({element}.convert_i32_s {integer}) ({element}.const {scale}))"
            ),
            _ => format!("(i64.extend_i32_s {integer})"),
        };
        let store = access(element, "store", "");
        self.for_each(array, &format!("({store} (local.get $at) {value})"))
    }

    /// All NaNs count as one.
    fn hash(&self, array: usize) -> String {
        let element = self.program.nest.arrays[array].element;
        let mut bits = format!("({} (local.get $at))", access(element, "load", "_u"));
        if element == F32 {
            bits = format!("(f64.promote_f32 {bits})");
        }
        if element.is_float() {
            let is_number = "(f64.eq (local.get $f64) (local.get $f64))";
            bits = format!(
                "(select (i64.reinterpret_f64 (local.tee $f64 {bits})) (i64.const 1) {is_number})"
            );
        }
        let mixed = format!("(i64.add (i64.rotl (local.get $hash) (i64.const 7)) {bits})");
        self.for_each(array, &format!("(local.set $hash {mixed})"))
    }
}

/// Code that is jumped over, with this many stores of about 10 bytes each.
fn padding(stores: usize) -> String {
    let stores = (0..stores).map(|index| format!(" (global.set $pad{index} (i32.const 1))"));
    match &*stores.collect::<String>() {
        "" => String::new(),
        stores => format!("\n    (if (global.get $pad0) (then{stores}))"),
    }
}

/// A random number below `limit`, from the generator's high bits.
fn below(limit: i64) -> String {
    let fraction = "(i64.and (i64.extend_i32_u (call $random)) (i64.const 65535))";
    format!("(i32.wrap_i64 (i64.shr_u (i64.mul {fraction} (i64.const {limit})) (i64.const 16)))")
}

/// The instruction that moves an `element`. An integer comes from an `i64`, or becomes one.
fn access(element: Type, verb: &str, extension: &str) -> String {
    match element.bits() {
        bits @ ..64 if element.is_int() => format!("i64.{verb}{bits}{extension}"),
        _ => format!("{element}.{verb}"),
    }
}
