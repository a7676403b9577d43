//! Statements on references that are SSA values.

use super::{Local, Writer};

impl Writer<'_> {
    /// Marks a new reference as lexical, where that has to be stated.
    pub(super) fn adopt(&mut self, value: u32) -> u32 {
        if self.is_stated && self.is_lexical {
            self.call("own_lexical", &[value]);
        }
        value
    }

    pub(super) fn make(&mut self) -> u32 {
        let payload = self.constant(self.values);
        let callee = self.dice.pick(&["rc_make", "rc_make", "rc_make_pure"]);
        let value = self.evaluate(callee, &[payload]);
        self.adopt(value)
    }

    fn copy(&mut self, value: u32) -> u32 {
        if self.is_stated {
            let copy = self.evaluate("own_copy", &[value]);
            return self.adopt(copy);
        }
        self.call("rc_retain", &[value]);
        value
    }

    pub(super) fn destroy(&mut self, value: u32) {
        self.call(
            if self.is_stated {
                "own_destroy"
            } else {
                "rc_release"
            },
            &[value],
        );
    }

    /// Moves `value` into memory.
    pub(super) fn put(&mut self, mut value: u32, at: u32) {
        if self.is_stated {
            value = self.evaluate("own_give", &[value]);
        }
        self.line(&format!("store.i64 v{value}, v{at}"));
    }

    /// Moves a reference out of memory.
    pub(super) fn take(&mut self, at: u32) -> u32 {
        let raw = self.assign(&format!("load.i64 v{at}"));
        if !self.is_stated {
            return raw;
        }
        let value = self.evaluate("own_owned", &[raw]);
        self.adopt(value)
    }

    fn child(&mut self, parent: u32) -> u32 {
        match self.dice.below(3) {
            0 => self.evaluate("rc_child", &[parent]),
            1 => self.assign(&format!("load.i64 notrap readonly v{parent}+16")),
            _ => {
                let raw = self.assign(&format!("load.i64 v{parent}+16"));
                match self.is_stated {
                    true => self.evaluate("own_field", &[parent, raw]),
                    false => raw,
                }
            }
        }
    }

    /// A reference that is alive until its scope closes.
    pub(super) fn stable(&mut self) -> u32 {
        let value = loop {
            match self.dice.pick(&self.locals) {
                Local::Owned(value) | Local::Borrowed(value) | Local::Scope(value) => break value,
                Local::Aggregate(aggregate, depth) => break self.leaf(aggregate, depth),
                Local::Value(_) | Local::Record(_) => {}
            }
        };
        if self.dice.percent(20) {
            self.child(value)
        } else {
            value
        }
    }

    /// Borrows some reference from an aggregate.
    fn leaf(&mut self, aggregate: u32, depth: u32) -> u32 {
        let index = self.dice.pick(&[0, 1]);
        let constant = self.constant(index);
        let field = self.evaluate("own_extract", &[aggregate, constant]);
        match (index, depth) {
            (0, 1..) => self.leaf(field, depth - 1),
            _ => field,
        }
    }

    /// A reference that is alive until the next assignment.
    fn borrowed(&mut self) -> u32 {
        if self.variables.is_empty() || self.dice.percent(50) {
            return self.stable();
        }
        let value = self.dice.pick(&self.variables);
        if self.dice.percent(30) {
            self.child(value)
        } else {
            value
        }
    }

    pub(super) fn owned(&mut self) -> u32 {
        let value = match self.dice.below(10) {
            0 | 1 => self.make(),
            2 => {
                let raw = self.assign(&format!("load.i64 v{}", self.cell));
                self.copy(raw)
            }
            _ => {
                let value = self.borrowed();
                self.copy(value)
            }
        };
        let forwarded = match self.dice.below(10) {
            0 => self.evaluate("rc_cast", &[value]),
            1 if self.is_stated => self.evaluate("own_move", &[value]),
            _ => return value,
        };
        self.adopt(forwarded)
    }

    pub(super) fn value_statement(&mut self) {
        match self.dice.below(16) {
            0..=2 => {
                let value = self.owned();
                self.locals.push(Local::Owned(value));
            }
            3 | 4 if !self.variables.is_empty() => {
                let (new, index) = (self.owned(), self.dice.below(self.variables.len()));
                let old = std::mem::replace(&mut self.variables[index], new);
                self.destroy(old);
            }
            5 | 6 => {
                let value = self.owned();
                self.call("rc_consume", &[value]);
            }
            7 => {
                let (given, lent) = (self.owned(), self.borrowed());
                self.call("rc_both", &[given, lent]);
            }
            8 if self.dice.percent(50) => self.call("rc_replace", &[self.cell]),
            8 => {
                let (new, old) = (self.owned(), self.take(self.cell));
                self.put(new, self.cell);
                self.destroy(old);
            }
            9 => self.choose(),
            10 if self.is_stated => self.aggregate(),
            11 => {
                let mut value = self.stable();
                if self.is_stated {
                    value = self.evaluate("own_borrow", &[value]);
                }
                self.locals.push(self.scope_on(value));
            }
            12 => {
                let value = self.owned();
                self.read(value);
                self.destroy(value);
            }
            _ => {
                let value = self.borrowed();
                self.read(value);
            }
        }
    }

    fn scope_on(&self, value: u32) -> Local {
        if self.is_stated {
            Local::Scope(value)
        } else {
            Local::Borrowed(value)
        }
    }

    fn read(&mut self, value: u32) {
        match self.dice.below(8) {
            0 => {
                let payload = self.assign(&format!("load.i64 v{value}+8"));
                self.call("rc_note", &[payload]);
            }
            1 => {
                let offset = self.constant(8);
                let inside = self.assign(&format!("iadd.i64 v{value}, v{offset}"));
                self.call("rc_peek", &[inside]);
            }
            2 => self.call(
                if self.is_stated {
                    "own_debug"
                } else {
                    "rc_debug"
                },
                &[value],
            ),
            3 if self.is_wild => self.call("rc_opaque", &[value]),
            4 if self.is_wild && !self.is_stated => {
                let spill = self.slot(8);
                self.line(&format!("store.i64 v{value}, v{spill}"));
                let reloaded = self.assign(&format!("load.i64 v{spill}"));
                self.call("rc_use", &[reloaded]);
            }
            5 if self.is_wild => {
                let view = self.slot(8);
                self.call("rc_view", &[view, value]);
                self.call("view_read", &[view]);
            }
            _ => self.call("rc_use", &[value]),
        }
    }

    /// Two arms pass borrows of different owners to a join.
    fn choose(&mut self) {
        let (condition, join) = (self.condition(), self.new_block());
        let arms = [(); 2].map(|()| self.new_block());
        self.line(&format!(
            "brif v{condition}, block{}, block{}",
            arms[0], arms[1]
        ));
        for arm in arms {
            self.start(arm, 0);
            let mut value = self.stable();
            if self.is_stated {
                value = self.evaluate("own_borrow", &[value]);
            }
            self.line(&format!("jump block{join}(v{value})"));
        }
        let chosen = self.start(join, 1)[0];
        self.locals.push(self.scope_on(chosen));
    }

    fn aggregate(&mut self) {
        let (mut aggregate, depth) = (self.owned(), self.dice.pick(&[0, 0, 1, 2]));
        for _ in 0..=depth {
            let fields = [aggregate, self.owned()];
            aggregate = self.evaluate("own_aggregate", &fields);
        }
        if self.dice.percent(30) {
            let next = self.new_block();
            self.line(&format!("jump block{next}(v{aggregate})"));
            aggregate = self.start(next, 1)[0];
        }
        self.locals.push(Local::Aggregate(aggregate, depth));
        if self.dice.percent(40) {
            let copy = self.copy(aggregate);
            let (a, b) = (self.fresh(), self.fresh());
            let call = Self::call_text("own_destructure", &[copy]);
            self.line(&format!("v{a}, v{b} = {call}"));
            let inner = depth.checked_sub(1).map(|depth| Local::Aggregate(a, depth));
            let first = inner.unwrap_or(Local::Owned(a));
            self.locals.extend([first, Local::Owned(b)]);
        }
    }
}
