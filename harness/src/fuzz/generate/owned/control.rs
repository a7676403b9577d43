//! Scopes, branches, loops, exceptions, and the ways out of the function.

use super::{Local, Writer, list};

impl Writer<'_> {
    pub(super) fn body(&mut self) {
        self.cell = self.slot(8);
        let first = self.make();
        self.put(first, self.cell);
        let given = self.adopt(2);
        self.locals.push(Local::Owned(given));
        for _ in 0..self.dice.below(3) {
            let value = self.owned();
            self.variables.push(value);
        }
        while self.fuel > 0 {
            self.statement();
        }
        self.leave();
    }

    fn statement(&mut self) {
        self.fuel = self.fuel.saturating_sub(1);
        match self.dice.below(20) {
            0..=2 if self.fuel > 0 => self.branch(),
            3 | 4 if self.fuel > 0 => self.repeat(),
            // No constant is hoisted in a function that catches.
            5 if self.fuel > 0 && (self.helpers.is_none() || self.is_wild) => self.attempt(),
            8..=10 if let Some(helpers @ 1..) = self.helpers => self.call_helper(helpers),
            6 | 7 if self.is_lexical => self.call("rc_probe", &[]),
            _ if self.dice.percent(self.in_memory) => self.memory_statement(),
            _ => self.value_statement(),
        }
    }

    /// Some statements, and the ends of the locals that they declare.
    pub(super) fn scope(&mut self) {
        let outer = self.locals.len();
        for _ in 0..self.dice.below(5).min(self.fuel as usize) {
            self.statement();
        }
        self.close(outer);
    }

    pub(super) fn close(&mut self, outer: usize) {
        for local in self.locals.split_off(outer).into_iter().rev() {
            match local {
                Local::Owned(value) | Local::Aggregate(value, _) => self.destroy(value),
                Local::Scope(scope) => self.call("own_end_borrow", &[scope]),
                Local::Borrowed(_) => {}
                Local::Value(at) => self.call("mem_drop", &[at]),
                Local::Record(at) => self.for_record("drop", &[at]),
            }
        }
    }

    fn leave(&mut self) {
        self.deliver();
        let (result, locals) = (self.owned(), self.locals.clone());
        self.close(0);
        self.locals = locals;
        for variable in self.variables.clone() {
            self.destroy(variable);
        }
        let last = self.take(self.cell);
        self.destroy(last);
        self.line(&format!("return v{result}"));
    }

    pub(super) fn new_block(&mut self) -> u32 {
        self.blocks += 1;
        self.blocks - 1
    }

    /// Starts `block`, and returns its parameters.
    pub(super) fn start(&mut self, block: u32, params: usize) -> Vec<u32> {
        let params: Vec<_> = (0..params).map(|_| self.fresh()).collect();
        self.text += &format!("block{block}({}):\n", list(&params, ": i64"));
        params
    }

    pub(super) fn condition(&mut self) -> u32 {
        let bit = self.dice.below(32);
        let mask = self.constant(1 << bit);
        self.assign(&format!("band.i64 v{}, v{mask}", self.noise))
    }

    fn onward(&self, block: u32) -> String {
        format!("block{block}({})", list(&self.variables, ""))
    }

    fn branch(&mut self) {
        let (condition, before) = (self.condition(), self.variables.clone());
        let [then, otherwise, join] = [(); 3].map(|()| self.new_block());
        let has_else = self.dice.percent(50);
        let other = match has_else {
            true => format!("block{otherwise}"),
            false => self.onward(join),
        };
        self.line(&format!("brif v{condition}, block{then}, {other}"));
        self.start(then, 0);
        self.scope();
        match self.dice.below(12) {
            0 | 1 => self.leave(),
            2 => {
                // Cranelift reports a trap that is alone in its block at the branch to it.
                self.call("rc_note", &[0]);
                self.line("trap user1");
            }
            3 => self.for_ever(),
            _ => self.line(&format!("jump {}", self.onward(join))),
        }
        self.variables.clone_from(&before);
        if has_else {
            self.start(otherwise, 0);
            self.scope();
            self.line(&format!("jump {}", self.onward(join)));
        }
        self.variables = self.start(join, before.len());
    }

    /// Enters a loop, and returns its header and the count of its iterations so far.
    fn enter(&mut self) -> (u32, u32) {
        let (header, zero) = (self.new_block(), self.constant(0));
        self.variables.push(zero);
        self.line(&format!("jump {}", self.onward(header)));
        self.variables = self.start(header, self.variables.len());
        let iteration = self.variables.pop().expect("it was pushed");
        self.noise = self.assign(&format!("rotl.i64 v{}, v{iteration}", self.noise));
        (header, iteration)
    }

    fn again(&mut self, header: u32, iteration: u32) -> String {
        let one = self.constant(1);
        let next = self.assign(&format!("iadd.i64 v{iteration}, v{one}"));
        self.variables.push(next);
        let call = self.onward(header);
        self.variables.pop();
        call
    }

    fn is_iteration(&mut self, iteration: u32) -> u32 {
        let last = self.dice.pick(&[0, 1, 2, 5]);
        let last = self.constant(last);
        self.assign(&format!("icmp.i64 eq v{iteration}, v{last}"))
    }

    fn repeat(&mut self) {
        let (noise, (header, iteration)) = (self.noise, self.enter());
        let (done, exit) = (self.is_iteration(iteration), self.new_block());
        if self.dice.percent(60) {
            let body = self.new_block();
            self.line(&format!("brif v{done}, {}, block{body}", self.onward(exit)));
            self.start(body, 0);
            self.scope();
            let again = self.again(header, iteration);
            self.line(&format!("jump {again}"));
        } else {
            self.scope();
            let again = self.again(header, iteration);
            self.line(&format!("brif v{done}, {}, {again}", self.onward(exit)));
        }
        self.variables = self.start(exit, self.variables.len());
        self.noise = noise;
    }

    /// A loop that only a conditional trap leaves.
    fn for_ever(&mut self) {
        let (noise, (header, iteration)) = (self.noise, self.enter());
        let start = self.text.len();
        self.scope();
        if self.dice.percent(30) && !self.text[start..].contains("return") {
            let _leaked = self.owned();
        }
        let done = self.is_iteration(iteration);
        self.line(&format!("trapnz v{done}, user3"));
        let again = self.again(header, iteration);
        self.line(&format!("jump {again}"));
        self.noise = noise;
    }

    fn attempt(&mut self) {
        let (condition, given) = (self.condition(), self.owned());
        let [normal, join] = [(); 2].map(|()| self.new_block());
        self.line(&format!(
            "try_call fn0(v{condition}, v{given}), sig0, block{normal}(ret0), [default: {}]",
            self.onward(join)
        ));
        let (result, outer) = (self.start(normal, 1)[0], self.locals.len());
        let result = self.adopt(result);
        self.locals.push(Local::Owned(result));
        self.scope();
        self.close(outer);
        self.line(&format!("jump {}", self.onward(join)));
        self.variables = self.start(join, self.variables.len());
    }
}
