//! The functions of a module that call each other.

use super::{Local, Writer};

/// A helper's noise, a borrowed and a consumed reference, and the addresses of a value that it takes,
/// of one that it reads, and of one that it makes. It returns an owned reference.
pub(super) const SIGNATURE: &str = "(i64, i64, i64, i64, i64, i64) -> i64";
const TAKEN: u32 = 3;
const READ: u32 = 4;
const MADE: u32 = 5;

/// What a frontend generates for a record, and says nothing of.
pub(super) const GENERATED: &str = "
function %clone_record(i64, i64) system_v {
    fn0 = %mem_clone(i64, i64) system_v
block0(v0: i64, v1: i64):
    call fn0(v0, v1)
    v2 = iconst.i64 16
    v3 = iadd v0, v2
    v4 = iadd v1, v2
    call fn0(v3, v4)
    return
}

function %drop_record(i64) system_v {
    fn0 = %mem_drop(i64) system_v
block0(v0: i64):
    call fn0(v0)
    v1 = iconst.i64 16
    v2 = iadd v0, v1
    call fn0(v2)
    return
}
";

impl Writer<'_> {
    /// A helper with some of its facts. Callers with markers need those on references.
    pub(super) fn helper(&mut self, number: usize, has_markers: bool) -> String {
        let references = "borrows(1), consumes(2), owned-result, barrier";
        let facts = match self.dice.below(4) {
            0 | 1 if !has_markers => None,
            2 => Some(format!(
                "{references}, takes({TAKEN}, 16), initializes({MADE}, 16)"
            )),
            _ => Some(references.to_owned()),
        };
        let line = facts.map(|facts| format!("\n; callee %helper{number}: {facts}"));
        match self.dice.percent(50) {
            true => self.call("mem_read", &[READ]),
            false => {
                let copy = self.slot(16);
                self.call("mem_clone", &[copy, READ]);
                self.locals.push(Local::Value(copy));
            }
        }
        self.locals.push(Local::Value(TAKEN));
        line.unwrap_or_default() + &self.function(&format!("helper{number}"), MADE + 1)
    }

    /// What a helper does before it returns.
    pub(super) fn deliver(&mut self) {
        if self.is_helper {
            self.fill(MADE);
        }
    }

    pub(super) fn call_helper(&mut self, helpers: usize) {
        let (taken, made) = (self.temporary(), self.slot(16));
        let read = self.place().unwrap_or_else(|| {
            let at = self.temporary();
            self.locals.push(Local::Value(at));
            at
        });
        let (lent, given) = (self.stable(), self.owned());
        let callee = format!("helper{}", self.dice.below(helpers));
        let result = self.evaluate(&callee, &[self.noise, lent, given, taken, read, made]);
        let result = self.adopt(result);
        self.locals
            .extend([Local::Owned(result), Local::Value(made)]);
    }

    /// The runtime's routine for a record, or in a module mostly the generated one.
    pub(super) fn for_record(&mut self, verb: &str, args: &[u32]) {
        let is_generated = self.helpers.is_some() && self.dice.percent(70);
        let prefix = if is_generated { "" } else { "mem_" };
        self.call(&format!("{prefix}{verb}_record"), args);
    }
}
