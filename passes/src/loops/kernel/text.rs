//! The text form of kernels, which `--print-after`, filetests and `explore` show.
//!
//! ```text
//! require ule(8, p41)
//! for x13 in 0 ..= p41 - 1, unrolled and jammed by 2:
//!     for x14 in 0 ..= p41 - 1, in 2 vectors of 4 lanes:
//!         a1.f32[4*x14 + p43] = fadd(a1.f32[4*x14 + p43], a0.f32[4*x13*p41 + 4*x14 + p42])
//! leave()
//! ```

use super::vector::{Arm, Goal, Manner, Need, Op, Vector, VectorCode};
use super::{
    Assign, Cell, Code, CodeLoop, Departure, Exit, InLanes, Innermost, Kernel, Lanes, Meter,
    Operand, Place, Sum, Term, VectorBody,
};
use crate::analysis::expr::{Expr, Graph, Node, Printer};
use crate::analysis::sets::{Poly, Var};
use crate::loops::analysis::{Combine, Home, MemoryKind, Spaces};
use crate::pass::{KernelText, PassContext};
use cranelift_codegen::ir::Block;
use std::fmt::{Display, Write};

#[derive(Clone, Copy)]
pub(crate) enum Stage {
    /// The original's loops in their own order.
    Lifted,
    /// Rerolled, or in the order that was chosen.
    Rescheduled,
    InLanes,
}

/// The texts of one loop's kernel, if the user asked for them.
pub(crate) struct Trace {
    header: Block,
    texts: Option<Vec<KernelText>>,
}

impl Trace {
    pub fn new(cx: &PassContext, header: Block) -> Self {
        Self {
            header,
            texts: cx.prints.then(Vec::new),
        }
    }

    pub fn is_on(&self) -> bool {
        self.texts.is_some()
    }

    /// Records what `write` lists. It cannot change the graph, so no trace changes a plan.
    pub fn show(
        &mut self,
        stage: Stage,
        g: &Graph,
        spaces: &Spaces,
        write: impl FnOnce(&mut Listing),
    ) {
        let Some(texts) = &mut self.texts else {
            return;
        };
        let mut listing = Listing::new(g, spaces);
        write(&mut listing);
        texts.push(KernelText {
            header: self.header,
            stage: match stage {
                Stage::Lifted => "lifted",
                Stage::Rescheduled => "rescheduled",
                Stage::InLanes => "in lanes",
            },
            text: listing.text,
        });
    }

    pub fn show_finished(&mut self, kernel: &Kernel) {
        self.show(Stage::InLanes, &kernel.graph, &kernel.spaces, |listing| {
            listing.kernel(kernel)
        });
    }

    pub fn report(self, cx: &mut PassContext) {
        cx.run.kernels.extend(self.texts.into_iter().flatten());
    }
}

pub(crate) struct Listing<'a> {
    printer: Printer<'a>,
    /// The variables of the loops around the line at hand.
    counters: Vec<Var>,
    depth: usize,
    text: String,
}

impl<'a> Listing<'a> {
    fn new(graph: &'a Graph, spaces: &Spaces) -> Self {
        let mut printer = Printer::new(graph);
        for space in spaces.all() {
            if let MemoryKind::Heap { base, length, .. } = spaces[space].kind {
                printer.name(base, format_args!("base({space})"));
                printer.name(length, format_args!("length({space})"));
            }
        }
        Self {
            printer,
            counters: Vec::new(),
            depth: 0,
            text: String::new(),
        }
    }

    fn line(&mut self, line: impl Display) {
        for line in self.printer.definitions.drain(..).chain([line.to_string()]) {
            let _ = writeln!(self.text, "{:1$}{line}", "", 4 * self.depth);
        }
    }

    fn under(&mut self, heading: impl Display, write: impl FnOnce(&mut Self)) {
        self.line(format_args!("{heading}:"));
        self.depth += 1;
        write(self);
        self.depth -= 1;
    }

    /// A line that ends in `e`.
    fn ending_in(&mut self, start: impl Display, e: Expr) {
        let text = self.printer.text(e);
        self.line(format_args!("{start} {text}"));
    }

    fn list(&mut self, exprs: impl IntoIterator<Item = Expr>) -> String {
        let texts: Vec<_> = exprs.into_iter().map(|e| self.printer.text(e)).collect();
        texts.join(", ")
    }

    fn kernel(&mut self, kernel: &Kernel) {
        let chunks = kernel.chunks.as_ref();
        if let Some(chunks) = chunks {
            if let Some(test) = chunks.is_promising {
                self.ending_in("require", test);
            }
            match chunks.warm_up {
                None => self.line("after each poll, at iteration `from`"),
                Some(own) => self.line(format_args!(
                    "after {} iterations of the original",
                    own.iterations
                )),
            }
            self.printer.name(chunks.done, "from");
        }
        if let Some(test) = chunks.and_then(|own| own.has_fuel) {
            self.ending_in("wait unless", test);
        }
        for &test in kernel.tests.iter() {
            self.ending_in("require", test);
        }
        if let Some(meter) = chunks.and_then(|own| own.meter.as_ref()) {
            self.meter(meter);
        }
        if let Some(test) = chunks.and_then(|own| own.is_long) {
            self.ending_in("wait unless", test);
        }
        self.parameters(kernel.parameters.iter().map(|(&var, &e)| (var, e)));
        self.code(&kernel.body);
        for &(scalar, leaf) in &kernel.globals {
            self.printer.name(leaf, format_args!("s{}", scalar.0));
        }
        match &kernel.exit {
            Exit::Resume(args) => self.resume(args),
            Exit::Leave(departure) => self.leave(departure),
            Exit::Branch {
                stay,
                args,
                departure,
            } => {
                let stay = self.printer.text(*stay);
                self.under(format_args!("if {stay}"), |this| this.resume(args));
                self.leave(departure);
            }
        }
    }

    fn meter(&mut self, meter: &Meter) {
        self.printer.name(meter.iteration, "to");
        self.printer.name(meter.spent, "spent");
        let [limit, room] = [meter.limit, meter.room].map(|e| self.printer.text(e));
        self.under(
            format_args!("for to in from .. {limit}, while spent <= {room}"),
            |this| {
                for Sum {
                    counter,
                    count,
                    term,
                    total,
                } in &meter.sums
                {
                    let count = this.printer.text(*count);
                    this.ending_in(
                        format_args!("{total} = sum over {counter} < {count} of"),
                        *term,
                    );
                }
                this.ending_in("spent +=", meter.cost);
            },
        );
    }

    pub fn parameters(&mut self, parameters: impl IntoIterator<Item = (Var, Expr)>) {
        for (var, e) in parameters {
            self.ending_in(format_args!("p{} =", var.0), e);
        }
    }

    fn resume(&mut self, args: &[Expr]) {
        let args = self.list(args.iter().copied());
        self.line(format_args!("resume({args})"));
    }

    fn leave(&mut self, departure: &Departure) {
        let results = self.list(departure.results.iter().map(|result| result.1));
        self.line(format_args!("leave({results})"));
    }

    pub fn code(&mut self, body: &[Code]) {
        for code in body {
            match code {
                Code::Assign(assign, formula) => {
                    self.assign(assign);
                    if let Some(formula) = formula {
                        self.depth += 1;
                        self.vectors(&formula.code, &formula.vectors);
                        self.depth -= 1;
                    }
                }
                Code::If(conditions, body) => {
                    self.under(format!("if {}", self.case(conditions)), |this| {
                        this.code(body)
                    });
                }
                Code::Loop(lp) => self.counted_loop(lp),
                Code::Block(block) => {
                    let lanes = block
                        .lanes
                        .iter()
                        .map(|own| format!(", x{}{}", own.0.0, lanes_text(own.1)));
                    let heading = format!("register tile{}", String::from_iter(lanes));
                    self.under(heading, |this| {
                        for (conditions, lp) in &block.kernels {
                            let heading = format!("in all lanes if {}", this.case(conditions));
                            this.under(heading, |this| this.counted_loop(lp));
                        }
                        this.counters.extend(block.piece);
                        let [first, last] = block.piece.map(|var| var.0);
                        let heading = format!("before and after that, from x{first} to x{last}");
                        this.under(heading, |this| this.code(&block.rest));
                    });
                }
                Code::Innermost(lp) => self.innermost(lp),
            }
        }
    }

    fn counted_loop(&mut self, lp: &CodeLoop) {
        self.counters.push(lp.var);
        let [first, last] =
            [("max", &lp.range.lower), ("min", &lp.range.upper)].map(|(name, bounds)| {
                let texts: Vec<_> = bounds.iter().map(|bound| self.poly(bound)).collect();
                match &texts[..] {
                    [only] => only.clone(),
                    _ => format!("{name}({})", texts.join(", ")),
                }
            });
        let step = match lp.step {
            1 => String::new(),
            size => format!(" in tiles of {size}"),
        };
        let rest = if lp.has_plain_rest {
            ", the rest one by one"
        } else {
            ""
        };
        let heading = format!(
            "for x{} in {first} ..= {last}{step}{}{rest}",
            lp.var.0,
            lanes_text(lp.lanes)
        );
        self.under(heading, |this| {
            for (cell, _) in &lp.kept {
                this.line(format!("keep {}", this.place(&cell.clone().into())));
            }
            if let Some(packing) = &lp.packing {
                let heading = format!("pack if {}", this.case(&packing.conditions));
                this.under(heading, |this| {
                    this.code(std::slice::from_ref(&packing.copy))
                });
            }
            for pair in &lp.packed {
                let [cell, copy] = [&pair.0, &pair.1].map(|cell| this.place(&cell.clone().into()));
                this.line(format!("if packed, read {cell} from {copy}"));
            }
            let Some(prefix) = &lp.prefix else {
                return this.code(&lp.body);
            };
            for (leaf, input) in &prefix.inputs {
                let text = this.term(input);
                this.printer.name(*leaf, text);
            }
            this.printer
                .name(prefix.remaining, format_args!("({last} - x{})", lp.var.0));
            this.innermost(&prefix.innermost);
            this.under("the rest", |this| this.code(&lp.body));
        });
    }

    fn assign(&mut self, assign: &Assign) {
        let (place, value) = (self.place(&assign.place), self.term(&assign.value));
        let manner = if assign.is_conditional {
            ", if changed"
        } else {
            ""
        };
        self.line(format_args!("{place} = {value}{manner}"));
    }

    fn term(&mut self, term: &Term) -> String {
        let operands = term.operands.iter().map(|(operand, _)| match operand {
            Operand::Read(place) => self.place(place),
            Operand::Index(poly) => self.poly(poly),
        });
        let mut operands: Vec<_> = operands.collect();
        let Some(formula) = term.formula() else {
            return operands.remove(0);
        };
        // Each statement gives the operands of a formula its own meaning.
        let mut printer = self.printer.clone();
        printer.name_leaves(formula, &|node| match node {
            Node::Operand(number) => Some(operands[number as usize].clone()),
            _ => None,
        });
        let text = printer.text(formula);
        self.printer.definitions = printer.definitions;
        text
    }

    fn place(&self, place: &Place) -> String {
        match place {
            Place::Scalar(scalar) => format!("s{}", scalar.0),
            Place::Cell(cell) if cell.array == Cell::SCRATCH => {
                format!("scratch.{}[{}]", cell.ty, self.poly(&cell.address))
            }
            Place::Cell(cell) => {
                format!("a{}.{}[{}]", cell.array, cell.ty, self.poly(&cell.address))
            }
        }
    }

    fn poly(&self, poly: &Poly) -> String {
        let name = |var: Var| {
            format!(
                "{}{}",
                if self.counters.contains(&var) {
                    "x"
                } else {
                    "p"
                },
                var.0
            )
        };
        let terms = poly.terms().iter().filter(|term| term.0.degree() > 0);
        let terms = terms.map(|&(monomial, factor)| {
            (factor, Vec::from_iter(monomial.vars().map(name)).join("*"))
        });
        Printer::sum(terms, poly.constant())
    }

    fn case(&self, conditions: &[Poly]) -> String {
        let texts = conditions
            .iter()
            .map(|poly| format!("{} >= 0", self.poly(poly)));
        texts
            .reduce(|all, text| format!("{all} and {text}"))
            .unwrap_or("true".to_owned())
    }

    pub fn innermost(&mut self, lp: &Innermost) {
        let iteration = &lp.iteration;
        self.printer.name(iteration.done, "done");
        for (number, recurrence) in iteration.recurrences.iter().enumerate() {
            let mut variables = lp.body.variables.iter();
            let name = match variables.find(|own| own.current == recurrence.current) {
                Some(variable) if let Home::Param(param) = variable.home => param.to_string(),
                _ => format!("carried{number}"),
            };
            self.printer
                .name(recurrence.result, format_args!("result({name})"));
            self.ending_in(format_args!("{name} ="), recurrence.init);
            self.printer.name(recurrence.current, name);
        }
        if let Some(lanes) = &lp.lanes {
            return self.in_lanes(lp, lanes);
        }
        let heading = match iteration.copies {
            1 => "for each i".to_owned(),
            copies => format!("for each i, {copies} to an iteration"),
        };
        self.under(heading, |this| {
            for &bail in &iteration.bails {
                this.ending_in("bail out if", bail);
            }
            for &(cell, value) in &iteration.stores {
                let address = this.printer.text(cell.address);
                this.ending_in(
                    format_args!("{}.{}[{address}] =", cell.space, cell.ty),
                    value,
                );
            }
            for recurrence in &iteration.recurrences {
                let name = this.printer.text(recurrence.current);
                match &recurrence.reduction {
                    None => this.ending_in(format_args!("next {name} ="), recurrence.next),
                    Some(reduction) => {
                        let terms = this.list(reduction.terms.iter().copied());
                        let combine = match reduction.combine {
                            Combine::Int(opcode) => opcode.to_string(),
                            Combine::Position(..) => "position".to_owned(),
                            Combine::FloatMin => "minimum".to_owned(),
                            Combine::FloatMax => "maximum".to_owned(),
                        };
                        this.line(format_args!("reduce {name} by {combine}: {terms}"));
                    }
                }
            }
        });
    }

    fn in_lanes(&mut self, lp: &Innermost, lanes: &InLanes) {
        for &test in lanes.tests.iter() {
            self.ending_in("require", test);
        }
        for (number, stream) in lp.streams.0.iter().enumerate() {
            let (space, stride) = (stream.space, stream.stride);
            self.ending_in(
                format_args!("stream{number} = {space} by {stride} from"),
                stream.start,
            );
        }
        let iterations = self.printer.text(lanes.iterations);
        for body in &lanes.bodies {
            let mut heading = format!(
                "for {iterations} iterations, in {} lanes",
                lanes.shape.period
            );
            if body.unroll > 1 {
                heading += &format!(", unrolled {} times", body.unroll);
            }
            if let Some(condition) = body.condition {
                heading += &format!(", if {}", self.printer.text(condition));
            }
            self.under(heading, |this| this.vector_body(body));
        }
    }

    fn vector_body(&mut self, body: &VectorBody) {
        self.with_arms(body, &body.unconditional());
        for bail in &body.bails {
            self.line(format_args!("bail out if any {bail}"));
        }
        let stores = |this: &mut Self| {
            for store in &body.stores {
                let manner = match store.manner {
                    Manner::Always => String::new(),
                    Manner::IfChanged(old) => format!(", if changed from {old}"),
                };
                let (place, ty, vector) = (store.place, store.ty, store.vector);
                this.line(format_args!("store.{ty} {vector}, {place}{manner}"));
            }
        };
        match body.arm_for(Goal::Stores) {
            Some(arm) => self.arm(body, arm, stores),
            None => stores(self),
        }
    }

    fn with_arms(&mut self, body: &VectorBody, vectors: &[Vector]) {
        for &vector in vectors {
            if let Some(arm) = body.arm_for(Goal::Operand(vector)) {
                self.arm(body, arm, |_| {});
            }
            self.vectors(&body.code, &[vector]);
        }
    }

    fn arm(&mut self, body: &VectorBody, arm: &Arm, goal: impl FnOnce(&mut Self)) {
        let heading = match arm.need {
            Need::Set => format!("if any {}", arm.mask),
            Need::Clear => format!("unless all {}", arm.mask),
        };
        self.under(heading, |this| {
            this.with_arms(body, &arm.vectors);
            goal(this);
        });
    }

    fn vectors(&mut self, code: &VectorCode, vectors: &[Vector]) {
        for &vector in vectors {
            let inst = &code[vector];
            let mut args: Vec<_> = inst.args.iter().map(Vector::to_string).collect();
            let (name, extra) = match inst.op {
                Op::Apply(opcode) => (opcode.to_string(), None),
                Op::Shift(opcode, amount) => (opcode.to_string(), Some(self.printer.text(amount))),
                Op::Scalar(e, _) => {
                    let own = (self.printer.graph.operator(e)).filter(|_| !args.is_empty());
                    match own {
                        Some(own) => (own.opcode().to_string(), None),
                        None => ("scalar".to_owned(), Some(self.printer.text(e))),
                    }
                }
                Op::Splat(e) => ("splat".to_owned(), Some(self.printer.text(e))),
                Op::Constant(bytes) => {
                    let bits = u128::from_le_bytes(bytes);
                    ("vconst".to_owned(), Some(format!("{bits:#034x}")))
                }
                Op::Compare(cc) => (cc.to_string(), None),
                Op::FloatCompare(cc) => (format!("f{cc}"), None),
                Op::Load(place) => ("load".to_owned(), Some(place.to_string())),
                Op::Scalars(id, _) => {
                    let scalars = &code.scalars[id];
                    (code.iteration.iter()).for_each(|&leaf| self.printer.name(leaf, "i"));
                    for &(leaf, operand, lane) in &scalars.extracted {
                        let operand = inst.args[operand];
                        self.printer.name(leaf, format_args!("{operand}[{lane}]"));
                    }
                    args.clear();
                    (
                        "lanes".to_owned(),
                        Some(self.list(scalars.lanes.iter().copied())),
                    )
                }
                Op::Read(register) => {
                    let data = code.registers[register];
                    (
                        "phi".to_owned(),
                        Some(format!("{}, {}", data.init, data.next)),
                    )
                }
                op => (format!("{op:?}").to_lowercase(), None),
            };
            args.extend(extra);
            let line = format!("{vector} = {name}.{} {}", inst.ty, args.join(", "));
            self.line(line.trim_end());
        }
    }
}

fn lanes_text(lanes: Lanes) -> String {
    match lanes {
        Lanes::One => String::new(),
        Lanes::Jammed(count) => format!(", unrolled and jammed by {count}"),
        Lanes::Vectors { count, width } => format!(", in {count} vectors of {width} lanes"),
        Lanes::Deferred => ", in vectors".to_owned(),
    }
}
