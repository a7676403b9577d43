//! Prints expressions, for those who debug a pass.

use super::{Expr, Graph, Node, sign_extend};
use std::fmt;

impl Graph {
    /// One line for each expression that `roots` are computed from.
    pub fn display(&self, roots: Vec<Expr>) -> impl fmt::Display {
        fmt::from_fn(move |f| {
            for e in self.reachable(roots.iter().copied()) {
                write!(f, "{e}: {} = ", self.ty(e))?;
                self.write_node(f, e)?;
                writeln!(f)?;
            }
            Ok(())
        })
    }

    fn write_node(&self, f: &mut fmt::Formatter, e: Expr) -> fmt::Result {
        let signed = |value| sign_extend(value, self.bits(e));
        match self.node(e) {
            Node::Const(value) => write!(f, "{}", signed(value)),
            Node::Sum(id) => {
                for &(atom, factor) in &self.sums[id].terms {
                    write!(f, "{} * {atom} + ", signed(factor))?;
                }
                write!(f, "{}", signed(self.sums[id].constant))
            }
            node => write!(f, "{node:?}"),
        }
    }
}
