//! Statements on values that live in stack slots, and are moved by word copies.

use super::{Local, Writer};

impl Writer<'_> {
    fn field(&mut self, record: u32, index: u32) -> u32 {
        let offset = self.constant(16 * index);
        self.assign(&format!("iadd.i64 v{record}, v{offset}"))
    }

    /// The address of a value in scope, if there is one.
    pub(super) fn place(&mut self) -> Option<u32> {
        let in_memory = |local: &Local| matches!(local, Local::Value(_) | Local::Record(_));
        let places: Vec<_> = self.locals.iter().copied().filter(in_memory).collect();
        match (!places.is_empty()).then(|| self.dice.pick(&places))? {
            Local::Value(at) => Some(at),
            Local::Record(at) => {
                let index = self.dice.pick(&[0, 1]);
                Some(self.field(at, index))
            }
            _ => None,
        }
    }

    fn move_words(&mut self, to: u32, from: u32, count: u32) {
        let load = |index| self.assign(&format!("load.i64 v{from}+{}", 8 * index));
        let words: Vec<_> = (0..count).map(load).collect();
        for (index, word) in words.into_iter().enumerate() {
            self.line(&format!("store.i64 v{word}, v{to}+{}", 8 * index));
        }
    }

    /// Puts an owned value at `to`, maybe by way of a temporary.
    pub(super) fn fill(&mut self, to: u32) {
        let first = if self.dice.percent(30) {
            self.slot(16)
        } else {
            to
        };
        match self
            .place()
            .filter(|_| self.dice.percent(self.helpers.map_or(80, |_| 50)))
        {
            Some(from) => self.call("mem_clone", &[first, from]),
            None => {
                let payload = self.constant(self.values);
                let callee = self.dice.pick(&["mem_make", "mem_literal"]);
                self.call(callee, &[first, payload]);
            }
        }
        if first != to {
            self.move_words(to, first, 2);
        }
    }

    pub(super) fn temporary(&mut self) -> u32 {
        let at = self.slot(16);
        self.fill(at);
        at
    }

    fn record(&mut self) {
        let at = self.slot(32);
        match self.dice.pick(&self.locals) {
            Local::Record(from) => self.for_record("clone", &[at, from]),
            _ => (0..2).for_each(|index| {
                let field = self.field(at, index);
                self.fill(field);
            }),
        }
        let home = if self.dice.percent(30) {
            self.slot(32)
        } else {
            at
        };
        if home != at {
            self.move_words(home, at, 4);
        }
        self.locals.push(Local::Record(home));
    }

    /// Clones a view of a value, and uses the clone when that value is gone.
    fn outlive_view(&mut self) {
        let (owner, view, copy) = (self.temporary(), self.slot(16), self.slot(16));
        self.call("mem_view", &[view, owner]);
        self.call("mem_clone", &[copy, view]);
        self.call("mem_drop", &[owner]);
        self.call("mem_take", &[copy]);
    }

    pub(super) fn memory_statement(&mut self) {
        match (self.dice.below(12), self.place()) {
            (0, _) => self.record(),
            (1 | 2, _) | (_, None) => {
                let at = self.temporary();
                self.locals.push(Local::Value(at));
            }
            (3..=5, _) => {
                let (at, callee) = (
                    self.temporary(),
                    self.dice.pick(&["mem_take", "mem_take_alone"]),
                );
                self.call(callee, &[at]);
            }
            (6, Some(variable)) => {
                let new = self.temporary();
                self.call("mem_drop", &[variable]);
                self.move_words(variable, new, 2);
            }
            (7, _) => {
                // An argument that waits while others are worked out.
                let at = self.temporary();
                self.locals.push(Local::Value(at));
                self.scope();
                self.locals.pop();
                self.call("mem_take", &[at]);
            }
            (8, Some(at)) if self.is_wild && self.dice.percent(50) => {
                self.call("mem_opaque", &[at])
            }
            (8, Some(at)) if self.is_wild => {
                let inside = self.assign(&format!("load.i64 v{at}"));
                let other = self.temporary();
                self.call("mem_take_alone", &[other]);
                self.call("rc_use", &[inside]);
            }
            (10, Some(at)) if self.is_wild => {
                let view = self.slot(16);
                self.call("mem_view", &[view, at]);
                let other = self.temporary();
                self.call("mem_take_alone", &[other]);
                self.call("view_read", &[view]);
            }
            (11, Some(_)) if self.is_wild => self.outlive_view(),
            (9, Some(at)) => {
                let word = self.assign(&format!("load.i32 v{at}+8"));
                let word = self.assign(&format!("uextend.i64 v{word}"));
                self.call("rc_note", &[word]);
            }
            (_, Some(at)) => self.call("mem_read", &[at]),
        }
    }
}
