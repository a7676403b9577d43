//! The one budget of a function, from which all passes pay for work that is not linear.
//!
//! Work is counted in *steps* of about 10 ns, never by a clock, so the output is the same on every
//! machine. Code that a pass adds is work too, because Cranelift must compile it.
//!
//! An attempt gets a *share*: a budget with a lower limit, whose steps also come out of the whole.
//! That keeps a hopeless attempt from starving those after it.

use cranelift_codegen::ir::Function;
use std::cell::Cell;
use std::rc::Rc;

/// The steps for each instruction that the loop passes must leave to the passes after them.
const RESERVE: usize = 128;
/// A linear share treats a function as this many instructions longer than it is.
const MARGIN: usize = 256;

/// The steps that the later passes and Cranelift take for a new instruction, and for a new block.
const NEW_INST: usize = 450;
const NEW_BLOCK: usize = 1400;

/// The steps of one function, up to a limit. Clones and shares spend the same steps.
#[derive(Clone)]
pub(crate) struct Budget {
    meter: Rc<Meter>,
    /// The reading of the meter at which it is used up.
    limit: usize,
    /// The steps that the loop passes must leave.
    reserve: usize,
}

#[derive(Default)]
struct Meter {
    taken: Cell<usize>,
    /// All steps that were charged, including those that exceeded the limit.
    charged: Cell<usize>,
}

/// The budget is used up.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Exhausted;

impl Budget {
    /// A budget of `steps`, and the reserve for the passes after the loop passes.
    pub fn with_reserve(func: &Function, steps: usize) -> Self {
        let reserve = linear(func, RESERVE);
        Self {
            reserve,
            ..Self::new(steps.saturating_add(reserve))
        }
    }

    pub fn new(steps: usize) -> Self {
        Self {
            meter: Rc::default(),
            limit: steps,
            reserve: 0,
        }
    }

    /// The next `steps` of what is left, at most.
    pub fn share(&self, steps: usize) -> Self {
        Self {
            meter: self.meter.clone(),
            reserve: 0,
            limit: self.limit.min(self.meter.taken.get().saturating_add(steps)),
        }
    }

    /// A share for work that is nearly always linear, and whose memory or output grows with it.
    pub fn linear_share(&self, func: &Function, steps_per_inst: usize) -> Self {
        self.share(linear(func, steps_per_inst))
    }

    /// All that the loop passes may spend.
    pub fn for_loops(&self) -> Self {
        self.share(self.left().saturating_sub(self.reserve))
    }

    /// The share of a loop of `own` instructions, when loops of `others` are still to come. It may
    /// borrow half of their part, since most loops need little of theirs.
    pub fn fair_share(&self, own: usize, others: usize) -> Self {
        let kept = (self.left() / 2 / (own + others).max(1)).saturating_mul(others);
        self.share(self.left() - kept)
    }

    pub fn left(&self) -> usize {
        self.limit.saturating_sub(self.meter.taken.get())
    }

    /// All that was charged for the function, which may be a little more than it had.
    pub fn charged(&self) -> usize {
        self.meter.charged.get()
    }

    /// Pays for work that cannot stop here. Whoever can stop it asks [`check`](Self::check).
    pub fn charge(&self, steps: usize) {
        // Steps beyond the limit are not taken from the whole budget, so a share cannot use what is
        // kept for others.
        let Meter { taken, charged } = &*self.meter;
        taken.set(taken.get() + steps.min(self.left()));
        charged.set(charged.get().saturating_add(steps));
    }

    /// Fails once nothing is left.
    pub fn check(&self) -> Result<(), Exhausted> {
        (self.left() > 0).then_some(()).ok_or(Exhausted)
    }

    /// Pays for work. If it fails, nothing is left.
    pub fn spend(&self, steps: usize) -> Result<(), Exhausted> {
        self.charge(steps);
        self.check()
    }

    /// Pays for work that is done only if it can be paid for. If it fails, nothing is taken.
    pub fn afford(&self, steps: usize) -> Result<(), Exhausted> {
        (steps < self.left())
            .then(|| self.charge(steps))
            .ok_or(Exhausted)
    }

    /// Pays for compiling new blocks and instructions that stay, as [`afford`](Self::afford) does.
    pub fn afford_code(&self, insts: usize, blocks: usize) -> Result<(), Exhausted> {
        let steps = insts.saturating_mul(NEW_INST);
        self.afford(steps.saturating_add(blocks.saturating_mul(NEW_BLOCK)))
    }
}

fn linear(func: &Function, steps_per_inst: usize) -> usize {
    steps_per_inst.saturating_mul(func.dfg.num_insts() + MARGIN)
}
