//! Checks every simplification and range against plain evaluation, on seeded random expressions.

use super::*;
use crate::budget::Budget;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::types::I8;
use fastrand::Rng;

const SAMPLES: usize = 24;
const WIDTHS: [u32; 4] = [8, 16, 32, 64];

fn interesting(rng: &mut Rng) -> u64 {
    let near = rng.i64(-1..=1) as u64;
    match rng.u8(..6) {
        0 => rng.u64(..),
        1 => rng.u64(..256),
        2 => near,
        3 => (1u64 << rng.choice([3, 5, 7, 8, 15, 16, 31, 32, 63]).unwrap()).wrapping_add(near),
        4 => (u64::MAX << rng.choice([7, 15, 31]).unwrap()).wrapping_add(near),
        _ => rng.choice([7, 8, 15, 16, 24, 31, 63]).unwrap(),
    }
}

fn unary(opcode: Opcode, a: u64, from: u32) -> u64 {
    let signed = sign_extend(a, from);
    match opcode {
        Opcode::Uextend | Opcode::Ireduce => a,
        Opcode::Sextend => signed as u64,
        Opcode::Iabs => signed.unsigned_abs(),
        Opcode::Ineg => a.wrapping_neg(),
        Opcode::Bnot => !a,
        Opcode::Popcnt => a.count_ones().into(),
        _ => panic!("{opcode}"),
    }
}

fn binary(opcode: Opcode, a: u64, b: u64, bits: u32) -> u64 {
    let (x, y) = (sign_extend(a, bits), sign_extend(b, bits));
    let amount = b % u64::from(bits);
    match opcode {
        Opcode::Iadd => a.wrapping_add(b),
        Opcode::Isub => a.wrapping_sub(b),
        Opcode::Imul => a.wrapping_mul(b),
        Opcode::Band => a & b,
        Opcode::Bor => a | b,
        Opcode::Bxor => a ^ b,
        Opcode::Ishl => a << amount,
        Opcode::Ushr => a >> amount,
        Opcode::Sshr => (x >> amount) as u64,
        Opcode::Umin => a.min(b),
        Opcode::Umax => a.max(b),
        Opcode::Smin => x.min(y) as u64,
        Opcode::Smax => x.max(y) as u64,
        Opcode::UsubSat => a.saturating_sub(b),
        Opcode::Udiv => a / b.max(1),
        Opcode::Urem => a % b.max(1),
        Opcode::Sdiv => x.checked_div(y).unwrap_or(x) as u64,
        Opcode::Srem => x.checked_rem(y).unwrap_or(0) as u64,
        _ => panic!("{opcode}"),
    }
}

fn compare(cc: IntCC, a: u64, b: u64, bits: u32) -> u64 {
    let order = if cc.unsigned() == cc {
        a.cmp(&b)
    } else {
        sign_extend(a, bits).cmp(&sign_extend(b, bits))
    };
    u64::from(match cc.unsigned() {
        IntCC::Equal => order.is_eq(),
        IntCC::NotEqual => order.is_ne(),
        IntCC::UnsignedLessThan => order.is_lt(),
        IntCC::UnsignedLessThanOrEqual => order.is_le(),
        IntCC::UnsignedGreaterThan => order.is_gt(),
        _ => order.is_ge(),
    })
}

/// An expression as it was asked for, with the values that it must have.
#[derive(Clone, Copy)]
struct Known(Expr, [u64; SAMPLES]);

struct Model {
    graph: Graph,
    rng: Rng,
    /// The value of every node, worked out from its simplified form.
    values: Vec<[u64; SAMPLES]>,
    pool: Vec<Known>,
}

impl Model {
    fn evaluate(&mut self, e: Expr) -> [u64; SAMPLES] {
        while self.values.len() < self.graph.nodes.len() {
            let (g, e) = (&self.graph, Expr::from_u32(self.values.len() as u32));
            let row = std::array::from_fn(|sample| {
                let of = |e: Expr| self.values[e.as_u32() as usize][sample];
                let value = match g.node(e) {
                    Node::Const(value) => value,
                    Node::Later(_) | Node::Carried(_) => interesting(&mut self.rng),
                    Node::Sum(id) => (g.sums[id].terms.iter())
                        .map(|&(atom, factor)| of(atom).wrapping_mul(factor))
                        .fold(g.sums[id].constant, u64::wrapping_add),
                    Node::Affine { start, step } => {
                        of(start).wrapping_add(of(step).wrapping_mul(sample as u64))
                    }
                    Node::Unary(opcode, a) => unary(opcode, of(a), g.bits(a)),
                    Node::Binary(opcode, a, b) => binary(opcode, of(a), of(b), g.bits(a)),
                    Node::Compare(cc, a, b) => compare(cc, of(a), of(b), g.bits(a)),
                    Node::Select(condition, a, b) => [of(b), of(a)][of(condition) as usize],
                    node => panic!("{node:?}"),
                };
                let value = value & mask(g.bits(e));
                let above = (i128::from(value) - g.range(e).lo) & i128::from(mask(g.bits(e)));
                assert!(above <= g.range(e).width(), "{}", listing(g, e));
                value
            });
            self.values.push(row);
        }
        self.values[e.as_u32() as usize]
    }

    fn expect(&mut self, e: Expr, value: impl Fn(usize) -> u64) -> Known {
        let expected = std::array::from_fn(|sample| value(sample) & mask(self.graph.bits(e)));
        assert_eq!(self.evaluate(e), expected, "{}", listing(&self.graph, e));
        self.pool.push(Known(e, expected));
        Known(e, expected)
    }

    fn constant(&mut self, ty: Type, value: u64) -> Known {
        Known(
            self.graph.constant(ty, value),
            [value & mask(ty.bits()); SAMPLES],
        )
    }

    fn pick(&mut self, ty: Type) -> Known {
        let recent = self.rng.usize(1..12);
        let typed = self.pool.iter().rev().filter(|k| self.graph.ty(k.0) == ty);
        let typed: Vec<_> = typed.take(recent).copied().collect();
        match self.rng.u8(..8) {
            0..=4 if !typed.is_empty() => self.rng.choice(typed).unwrap(),
            0..=5 => {
                let node = [Node::Later, Node::Carried][self.rng.usize(..2)](self.rng.u32(..3));
                let e = self.graph.leaf(node, ty);
                Known(e, self.evaluate(e))
            }
            _ => {
                let value = interesting(&mut self.rng);
                self.constant(ty, value)
            }
        }
    }

    fn unary(&mut self, opcode: Opcode, a: Known, ty: Type) -> Known {
        let (e, from) = (self.graph.unary(opcode, a.0, ty), self.graph.bits(a.0));
        self.expect(e, |s| unary(opcode, a.1[s], from))
    }

    fn binary(&mut self, opcode: Opcode, a: Known, b: Known) -> Known {
        let (e, bits) = (self.graph.binary(opcode, a.0, b.0), self.graph.bits(a.0));
        self.expect(e, |s| binary(opcode, a.1[s], b.1[s], bits))
    }

    fn compare(&mut self, a: Known, b: Known) -> Known {
        let cc = *self.rng.choice(IntCC::all()).unwrap();
        let (e, bits) = (self.graph.compare(cc, a.0, b.0), self.graph.bits(a.0));
        self.expect(e, |s| compare(cc, a.1[s], b.1[s], bits))
    }

    /// A selection among the things that the idioms are made of.
    fn select(&mut self, a: Known, b: Known, ty: Type) {
        let (other, zero, one) = (self.pick(ty), self.constant(ty, 0), self.constant(ty, 1));
        let mut arms = vec![a, a, b, b, other, zero, one];
        for (opcode, x, y) in [
            (Opcode::Isub, a, b),
            (Opcode::Isub, b, a),
            (Opcode::Iadd, b, one),
            (Opcode::Isub, b, one),
            (Opcode::Smin, a, other),
            (Opcode::Smax, a, other),
        ] {
            arms.push(self.binary(opcode, x, y));
        }
        let right = if self.rng.u8(..4) == 0 { arms[7] } else { b };
        let condition = self.compare(a, right);
        for (x, y) in arms.iter().flat_map(|x| arms.iter().map(move |y| (x, y))) {
            let e = self.graph.select(condition.0, x.0, y.0);
            self.expect(e, |s| [y.1[s], x.1[s]][condition.1[s] as usize]);
            if self.rng.u8(..50) != 0 {
                self.pool.pop();
            }
        }
    }

    fn grow(&mut self) {
        use Opcode::*;
        let [ty, to] = [(); 2].map(|()| int(self.rng.choice(WIDTHS).unwrap()));
        let (a, b) = (self.pick(ty), self.pick(ty));
        let binaries = [
            Iadd, Iadd, Isub, Isub, Imul, Band, Band, Bor, Bxor, Ishl, Ushr, Sshr, Umin, Umax,
            Smin, Smax, UsubSat, Udiv, Urem, Sdiv, Srem,
        ];
        match self.rng.u8(..20) {
            0..=8 => {
                let opcode = self.rng.choice(binaries).unwrap();
                self.binary(opcode, a, b);
            }
            9..=13 if to.bits() < ty.bits() => _ = self.unary(Ireduce, a, to),
            9..=13 => {
                let opcode = self.rng.choice([Uextend, Sextend]).unwrap();
                self.unary(opcode, a, to);
            }
            14 => {
                let opcode = self.rng.choice([Iabs, Ineg, Bnot, Popcnt]).unwrap();
                self.unary(opcode, a, ty);
            }
            15 if self.rng.bool() => {
                let set = interesting(&mut self.rng) & self.rng.u64(..);
                let [set, one, zero] = [set, 1, 0].map(|value| self.constant(ty, value));
                let (opcode, x, y) = self
                    .rng
                    .choice([(Ishl, one, set), (Ushr, set, one)])
                    .unwrap();
                let shifted = self.binary(opcode, x, a);
                let bit = self.binary(Band, shifted, y);
                self.compare(bit, zero);
            }
            15 => self.select(a, b, ty),
            16 => {
                let condition = self.compare(a, b);
                assert_eq!(self.graph.ty(condition.0), I8);
                self.unary(Uextend, condition, to);
            }
            17 => {
                let top = self.constant(ty, u64::from(ty.bits() - 1));
                let sign = self.binary(Sshr, a, top);
                let [first, second] = self.rng.choice([[Bxor, Isub], [Iadd, Bxor]]).unwrap();
                let flipped = self.binary(first, a, sign);
                self.binary(second, flipped, sign);
            }
            18 if self.graph.is_invariant(a.0) && self.graph.is_invariant(b.0) => {
                let e = self.graph.affine(a.0, b.0);
                self.expect(e, |s| a.1[s].wrapping_add(b.1[s].wrapping_mul(s as u64)));
            }
            _ => {
                let by = self.rng.choice([8, 16, 24, 32, 48]).unwrap();
                let [up, down] = [by, by + self.rng.u64(..2)].map(|by| self.constant(ty, by));
                let raised = self.binary(Ishl, a, up);
                self.binary(Sshr, raised, down);
            }
        }
    }
}

#[test]
fn simplification_keeps_values_and_ranges_hold_them() {
    for seed in 0..1500 {
        let mut model = Model {
            graph: Graph::new(Budget::new(usize::MAX)),
            rng: Rng::with_seed(seed),
            values: Vec::new(),
            pool: Vec::new(),
        };
        for _ in 0..60 {
            model.grow();
        }
    }
}

#[test]
fn a_graph_that_grows_too_deep_says_so() {
    let mut graph = Graph::new(Budget::new(usize::MAX));
    let mut e = graph.leaf(Node::Carried(0), I8);
    for _ in 0..MAX_DEPTH {
        e = graph.mul(e, e);
    }
    assert!(!graph.is_full());
    graph.mul(e, e);
    assert!(graph.is_full());
}

fn listing(g: &Graph, e: Expr) -> String {
    let mut printer = super::Printer::new(g);
    let text = printer.text(e);
    format!("{}\n{text}", printer.definitions.join("\n"))
}
