//! Loops and nests that are made to be timed: well behaved, and of realistic sizes.
//!
//! `single` or `nested` writes a [`Program`] as its `knobs` say. The nest generator lowers that as
//! LLVM would, and `driver` gives it data and the exports of a benchmark's kernel.

mod driver;
mod functions;
mod knobs;
mod nested;
mod single;
mod source;

pub use knobs::Recipe;

use super::loops::builder::{Builder, Dialect, Nans};
use super::loops::kernel::{Expr, Stmt};
use super::nests::affine::Point;
use super::nests::lower::Lowering;
use super::nests::nest::{Array, Cell, Item, Nest, Op, Place, Value};
use super::nests::registers;
use anyhow::Result;
use cranelift_codegen::ir::types::I64;
use driver::{Driver, Layout};
use knobs::Knobs;

const SIZE_NAMES: [&str; 4] = ["m", "n", "p", "few"];

/// A function's source, and what it is called with.
struct Program {
    nest: Nest,
    sizes: Point,
    /// For each array that has rows, the length of each dimension but the first.
    pitches: Vec<Vec<i64>>,
    /// The locals that are set before the loops, and used after them.
    kept: Vec<Place>,
    /// An array of zeros and ones, and how many of a thousand are ones.
    flags: Option<(usize, i64)>,
    /// Whether each call has another count, down to half of the first size.
    count_varies: bool,
}

impl Program {
    fn new(nest: Nest, sizes: Point) -> Self {
        Self {
            nest,
            sizes,
            pitches: Vec::new(),
            kept: Vec::new(),
            flags: None,
            count_varies: false,
        }
    }

    fn local(&mut self) -> Place {
        self.nest.locals += 1;
        Place::Local(self.nest.locals - 1)
    }

    fn kept(&mut self) -> Place {
        let local = self.local();
        self.kept.push(local.clone());
        local
    }

    /// Sets the kept locals before the loops, and stores them afterwards.
    fn surround(&mut self) {
        let (array, element) = (self.nest.arrays.len(), self.nest.ty);
        let pitches = Vec::new();
        self.nest.arrays.push(Array { element, pitches });
        self.pitches.resize(array + 1, Vec::new());
        for (index, local) in (0..).zip(&self.kept) {
            let first = Value::Scalar(0).op(Op::Mul, Value::Constant(index + 2));
            let subscripts = vec![index.into()];
            let cell = Place::Cell(Cell { array, subscripts });
            self.nest.body.insert(0, local.assign(first));
            self.nest.body.push(cell.assign(local.read()));
        }
    }
}

/// A case of the fuzzer for speed.
pub struct Timed {
    knobs: Knobs,
    driver: Driver,
    source: String,
    /// Whether it has loops in loops.
    pub is_nest: bool,
}

impl Timed {
    /// Fails if a knob has a value that it does not take, or the arrays would be too large.
    pub fn new(recipe: &Recipe) -> Result<Self> {
        let mut knobs = Knobs::new(recipe);
        let is_nest = recipe.seed % 3 == 2;
        let mut program = match is_nest {
            true => nested::write(&mut knobs)?,
            false => single::write(&mut knobs)?,
        };
        let calls = [(16, "none"), (1, "before"), (2, "after"), (2, "both")];
        let calls = knobs.pick("calls", &calls)?;
        for _ in 0..knobs.number("live", 0..=32, &[(14, 0), (3, 1), (2, 4), (1, 12)])? {
            program.kept();
        }
        program.surround();
        let source = source::text(&program.nest);
        let gap = knobs.number("gap", 0..=4096, &[(6, 320), (2, 0), (2, 8), (2, 1096)])?;
        let layout = Layout::of(&program, gap)?;

        // Loops that promotion has wrapped stay between the statements for the kept locals.
        registers::promote(&mut program.nest, &mut knobs.fixed_dice());
        let statics = knobs.flag("static", 10)?.then(|| layout.bases.clone());
        let builder = Builder::new(knobs.fixed_dice(), Dialect::Wasm32, Nans::Canonical, false);
        let mut lowering = Lowering::new(&program.nest, builder, statics);
        let (style, percent) = (&mut lowering.style, |is_on| if is_on { 100 } else { 0 });
        (style.rotates, style.reveals) = (true, 0);
        // An array's address can be an offset only if no index is negative.
        style.offsets &= lowering.statics.is_none();
        style.unrolls = percent(knobs.flag("unrolled", 40)?);
        (style.vectorizes, style.stray_lanes) = (percent(knobs.flag("vectorized", 10)?), 0);
        style.pointers = percent(!knobs.flag("indexed", 25)?);
        style.checks = knobs.flag("checked", 8)? && layout.has_natural_indexes;
        lower(&mut lowering, &program.nest.body, program.kept.len(), calls);
        let (kernel, parameters) = lowering.finish();
        Ok(Self {
            driver: Driver::new(program, layout, kernel, parameters),
            knobs,
            source,
            is_nest,
        })
    }

    /// Fails if the recipe sets a knob that this case does not have.
    pub fn check_knobs(&self) -> Result<()> {
        self.knobs.check_all_used()
    }

    /// The recipe that gives this case, and names each knob that is not at its default.
    pub fn recipe(&self) -> Recipe {
        self.knobs.spelled_out()
    }

    /// The recipes that are one step simpler.
    pub fn simpler(&self) -> Vec<Recipe> {
        self.knobs.simpler()
    }

    /// The loops as a programmer would have written them.
    pub fn source(&self) -> &str {
        &self.source
    }

    /// The module as text. Each step of `placement` moves its loops by a few bytes.
    pub fn module(&self, placement: usize) -> String {
        let comments = self.source.lines().map(|line| format!(";; {line}\n"));
        let (comments, module) = (comments.collect::<String>(), self.driver.module(placement));
        format!(
            ";; flyjib-harness speed {}\n{comments}{module}",
            self.recipe()
        )
    }
}

/// Lowers `body`, with `calls` between the loops and the `kept` statements on each side of them.
fn lower(lowering: &mut Lowering, body: &[Item], kept: usize, calls: &str) {
    let (before, rest) = body.split_at(kept);
    let (loops, after) = rest.split_at(rest.len() - kept);
    for (items, place) in [(before, "before"), (loops, "after")] {
        lowering.items(items);
        if calls == place || calls == "both" {
            lowering.builder.push(Stmt::Call(Expr::int(I64, 1)));
        }
    }
    lowering.items(after);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_recipe_that_is_spelled_out_gives_the_same_valid_module() {
        for seed in 0..300 {
            let drawn = Timed::new(&Recipe::drawn(seed)).unwrap();
            let again = Timed::new(&drawn.recipe().to_string().parse().unwrap()).unwrap();
            again.check_knobs().unwrap();
            assert_eq!(drawn.module(3), again.module(3));
            wasmparser::validate(&wat::parse_str(drawn.module(3)).unwrap()).unwrap();
        }
    }

    #[test]
    fn simplifying_ends_with_only_the_sizes() {
        let mut case = Timed::new(&"0:m=9,work=add+abs,branch=store,arm=3".parse().unwrap());
        while let Some(simpler) = case.as_ref().unwrap().simpler().first() {
            case = Timed::new(simpler);
        }
        assert_eq!(case.unwrap().recipe().to_string(), "0:m=9");
    }
}
