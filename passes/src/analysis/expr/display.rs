//! Prints expressions as nested calls of CLIF's opcodes.

use super::{Expr, Graph, Node, Operator, sign_extend};
use cranelift_codegen::ir::types::{F32, F64};
use rustc_hash::{FxHashMap, FxHashSet};

/// A longer expression gets a line of its own, so that shared parts are not printed again and again.
const MAX_INLINE: usize = 56;

/// Turns expressions into text, and collects the lines that define the names in that text.
#[derive(Clone)]
pub(crate) struct Printer<'a> {
    pub graph: &'a Graph,
    texts: FxHashMap<Expr, String>,
    /// The definitions that must be printed before the texts that were returned.
    pub definitions: Vec<String>,
}

impl<'a> Printer<'a> {
    pub fn new(graph: &'a Graph) -> Self {
        Self {
            graph,
            texts: FxHashMap::default(),
            definitions: Vec::new(),
        }
    }

    /// Has `e` printed as `name`.
    pub fn name(&mut self, e: Expr, name: impl ToString) {
        self.texts.insert(e, name.to_string());
    }

    /// Names the leaves of `e` for which `name` has a name. Unlike a walk of the graph's own, it
    /// charges no budget.
    pub fn name_leaves(&mut self, e: Expr, name: &dyn Fn(Node) -> Option<String>) {
        let (mut stack, mut seen) = (vec![e], FxHashSet::default());
        while let Some(e) = stack.pop() {
            if seen.insert(e) {
                self.texts
                    .extend(name(self.graph.node(e)).map(|name| (e, name)));
                stack.extend(self.graph.operands(e));
            }
        }
    }

    pub fn text(&mut self, e: Expr) -> String {
        self.texts.get(&e).cloned().unwrap_or_else(|| self.spell(e))
    }

    fn operand(&mut self, e: Expr) -> String {
        let mut text = self.text(e);
        if text.len() > MAX_INLINE && !self.texts.contains_key(&e) {
            self.definitions.push(format!("{e} = {text}"));
            text = e.to_string();
            self.name(e, &text);
        }
        text
    }

    fn spell(&mut self, e: Expr) -> String {
        let (g, ty) = (self.graph, self.graph.ty(e));
        let signed = |bits| sign_extend(bits, ty.bits());
        let operands: Vec<_> = g.operands(e).iter().map(|&e| self.operand(e)).collect();
        let list = operands.join(", ");
        match (g.node(e), g.operator(e)) {
            (Node::Const(bits), _) if ty == F32 => format!("{:?}", f32::from_bits(bits as u32)),
            (Node::Const(bits), _) if ty == F64 => format!("{:?}", f64::from_bits(bits)),
            (Node::Const(bits), _) => signed(bits).to_string(),
            (Node::Value(value), _) => value.to_string(),
            (Node::Nullary(inst), _) => inst.to_string(),
            (Node::Carried(number), _) => format!("carried{number}"),
            (Node::Sum(id), _) => {
                let factors = g.sums[id].terms.iter().map(|term| signed(term.1));
                Self::sum(factors.zip(operands), signed(g.sums[id].constant))
            }
            (Node::Affine { start, step }, _) => {
                let start = (g.as_const(start) != Some(0)).then(|| (1, operands[0].clone()));
                let step = match g.as_signed(step) {
                    Some(step) => (step, "i".to_owned()),
                    None => (1, format!("({})*i", operands[1])),
                };
                Self::sum(start.into_iter().chain([step]), 0)
            }
            (Node::Load(space, _), _) => format!("{space}.{ty}[{list}]"),
            _ if g.as_negation(e).is_some() => format!("not({})", operands[0]),
            (Node::Unary(opcode, a), _) if g.ty(a) != ty => format!("{opcode}.{ty}({list})"),
            (_, Some(Operator::Apply(opcode))) => format!("{opcode}({list})"),
            (_, Some(Operator::Compare(cc))) => format!("{cc}({list})"),
            (_, Some(Operator::FloatCompare(cc))) => format!("f{cc}({list})"),
            (_, None) => e.to_string(),
        }
    }

    /// `constant` plus each name times its factor.
    pub fn sum(terms: impl IntoIterator<Item = (i64, String)>, constant: i64) -> String {
        let terms = terms
            .into_iter()
            .map(|(factor, name)| match factor.unsigned_abs() {
                1 => (factor, name),
                times => (factor, format!("{times}*{name}")),
            });
        let constant = (constant != 0).then(|| (constant, constant.unsigned_abs().to_string()));
        let mut text = String::new();
        for (factor, term) in terms.chain(constant) {
            text += match (text.is_empty(), factor < 0) {
                (true, false) => "",
                (true, true) => "-",
                (false, false) => " + ",
                (false, true) => " - ",
            };
            text += &term;
        }
        if text.is_empty() {
            "0".to_owned()
        } else {
            text
        }
    }
}
