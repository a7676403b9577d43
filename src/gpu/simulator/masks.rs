//! The mask stack: where each lane that is not active waits.

use crate::gpu::isa::Op;

pub(super) struct Masks {
    pub active: u32,
    /// The lanes that have neither halted nor trapped.
    pub alive: u32,
    /// One for each open `if` and `do`.
    frames: Vec<Frame>,
    loops: Vec<Loop>,
}

struct Frame {
    /// The `else`, `endif` or `loop` at which `waiting` become active again.
    join: usize,
    waiting: u32,
}

struct Loop {
    frame: usize,
    start: usize,
    broken: u32,
}

impl Masks {
    pub fn new(lanes: u32) -> Self {
        Self {
            active: lanes,
            alive: lanes,
            frames: Vec::new(),
            loops: Vec::new(),
        }
    }

    pub fn retire(&mut self, lanes: u32) {
        self.active &= !lanes;
        self.alive &= !lanes;
    }

    /// Carries out the branch at `pc`, which `partner` ends, for the `chosen` lanes. Gives the
    /// position that follows.
    pub fn branch(&mut self, op: Op, pc: usize, partner: usize, chosen: u32) -> usize {
        let others = self.active & !chosen;
        if matches!(op, Op::If | Op::Do) {
            if op == Op::Do {
                self.loops.push(Loop {
                    frame: self.frames.len(),
                    start: pc + 1,
                    broken: 0,
                });
            }
            self.frames.push(Frame {
                join: partner,
                waiting: others,
            });
            self.active = chosen;
            return pc + 1;
        }
        let top = self.frames.len() - 1;
        match (op, self.loops.last_mut()) {
            (Op::Else, _) => {
                self.frames[top].join = partner;
                std::mem::swap(&mut self.active, &mut self.frames[top].waiting);
            }
            (Op::EndIf, _) => {
                self.active |= self.frames[top].waiting;
                self.frames.pop();
            }
            (Op::Break, Some(inner)) => {
                inner.broken |= chosen;
                self.active = others;
            }
            (Op::Continue, Some(inner)) => {
                self.frames[inner.frame].waiting |= chosen;
                self.active = others;
            }
            (Op::Loop, Some(inner)) => {
                self.active |= std::mem::take(&mut self.frames[top].waiting);
                if self.active != 0 {
                    return inner.start;
                }
                self.active = inner.broken;
                self.frames.pop();
                self.loops.pop();
            }
            _ => unreachable!("branches are validated to nest"),
        }
        pc + 1
    }

    /// Where the thread goes when no lane is active, unless it is done.
    pub fn next_join(&self) -> Option<usize> {
        self.frames.last().map(|frame| frame.join)
    }
}
