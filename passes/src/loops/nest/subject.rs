//! Holds the function that `loop-nest` works on, with the fast copies that it has made so far.
//!
//! Each fast copy renames values that later nests use, so nests are planned one after another.

use super::region::{Control, Region};
use crate::host::Host;
use crate::ir::flow::{Flow, Forest, make_editable};
use crate::ir::ssa::params;
use crate::loops::Refusal;
use cranelift_codegen::ir::{Block, Function};
use std::borrow::Cow;
use std::rc::Rc;

pub(super) struct Subject<'a> {
    func: Cow<'a, Function>,
    flow: Rc<Flow>,
    forest: Forest,
    host: &'a dyn Host,
    has_fast_copy: bool,
}

impl<'a> Subject<'a> {
    pub fn of(func: &'a Function, flow: Rc<Flow>, host: &'a dyn Host) -> Self {
        Self {
            func: Cow::Borrowed(func),
            forest: Forest::of(&flow),
            flow,
            host,
            has_fast_copy: false,
        }
    }

    pub fn control(&self) -> Control<'_> {
        Control {
            func: &self.func,
            flow: &self.flow,
            forest: &self.forest,
            host: self.host,
        }
    }

    pub fn region(&mut self, header: Block) -> Result<Region<'_>, Refusal> {
        let root = self.forest.innermost(header).ok_or(Refusal::Irreducible)?;
        // A frontend's redundant parameters hide counters. Most functions never need them removed.
        if let Cow::Borrowed(_) = self.func {
            Region::of(self.control(), root)?;
            self.simplify();
        }
        Region::of(self.control(), root)
    }

    pub fn replace(&mut self, versioned: Function) {
        self.flow = Rc::new(Flow::of(&versioned));
        self.forest = Forest::of(&self.flow);
        (self.func, self.has_fast_copy) = (Cow::Owned(versioned), true);
    }

    pub fn finish(mut self) -> Option<Function> {
        self.has_fast_copy.then(|| {
            self.simplify();
            self.func.into_owned()
        })
    }

    fn simplify(&mut self) {
        make_editable(self.func.to_mut(), &self.flow);
        params::simplify(self.func.to_mut(), &self.flow);
    }
}
