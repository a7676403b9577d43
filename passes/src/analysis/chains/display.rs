//! Chains as text: a line an operand, which names instructions by their positions.

use super::{Chains, Region};
use std::fmt;

impl fmt::Display for Region {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "v{}[{:?}", self.var.0, self.element(0))?;
        if self.count != 1 {
            write!(f, " x{} step {}", self.count, self.stride)?;
        }
        write!(f, "]")
    }
}

impl fmt::Display for Chains {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        for (position, inst) in self.block.insts.iter().enumerate() {
            for used in self.uses(position) {
                write!(f, "{position}: read {} <-", self.use_site(used).region)?;
                if self.is_open(used) {
                    write!(f, " outside")?;
                }
                for &def in self.reaching(used) {
                    write!(f, " {}", self.def_site(def).inst)?;
                }
                writeln!(f)?;
            }
            for var in &inst.lifetimes {
                writeln!(f, "{position}: lifetime v{}", var.0)?;
            }
            if inst.is_barrier {
                writeln!(f, "{position}: barrier")?;
            }
            for def in self.defs(position) {
                write!(f, "{position}: write {} ->", self.def_site(def).region)?;
                for &used in self.reached(def) {
                    write!(f, " {}", self.use_site(used).inst)?;
                }
                if self.escapes(def) {
                    write!(f, " outside")?;
                }
                writeln!(f)?;
            }
        }
        Ok(())
    }
}
