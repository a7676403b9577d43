//! Judges a function by its opcodes, as they are logged, before its CLIF is ever formatted.
//!
//! Printing and parsing a function costs most of what compiling it does, and few functions hold a
//! loop that a pass could use. Wasm's control flow is structured, so one forward sweep finds them:
//! each path carries the number of open loops, from the outermost, in which it has met a call or an
//! inner loop. A loop is a leaf if no path that is busy in that sense reaches its back edge. A call
//! on the way out, such as a panic, is therefore harmless. A leaf is still of no use if an address or
//! an exit depends on data, unless that exit leads to a trap.
//!
//! A wrong verdict costs compile time or a missed loop, and never correctness.

mod taint;

use taint::{LocalAccess, RoundEnd, Taint, Tracker};

/// From this many opcodes on, the order of straight code decides what is spilled.
const LONG_STRETCH: usize = 150;

/// What a function offers the passes, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    /// It has no loop.
    #[default]
    Straight,
    /// It has no loop, but a long stretch with no branch or call, which an unrolled loop leaves.
    LongStretch,
    /// Each of its loops holds a call or another loop, or is steered by data.
    BusyLoops,
    /// One of those opens with a jump through a table on a local.
    Dispatch,
    /// It may have a loop that is not busy in either way.
    LeafLoop,
}

impl Shape {
    pub const COUNT: usize = Self::LeafLoop as usize + 1;
}

/// An opcode whose operands the scan needs.
#[derive(Clone, Copy, Debug)]
pub(super) enum Asking {
    Branch(Branch),
    Local(LocalAccess),
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Branch {
    Always,
    Maybe,
    Table,
}

/// In how many of the open loops a path is busy; none if no path gets here.
type Path = Option<usize>;

#[derive(Debug)]
struct Frame {
    loops_outside: usize,
    /// The busiest path that branches to this frame's label.
    to_label: Path,
    kind: FrameKind,
    /// Whether a loop is of use if its label leads to a trap.
    awaits_trap: bool,
}

#[derive(Debug)]
enum FrameKind {
    Block,
    /// The path that takes the other arm.
    If(Path),
    Loop,
}

/// Whether the source location that the others are relative to shows in the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum BaseSrcloc {
    #[default]
    Unset,
    Visible,
    Hidden,
}

#[derive(Debug, Default)]
pub(super) struct Scan {
    frames: Vec<Frame>,
    open_loops: usize,
    path: Path,
    shape: Shape,
    /// There are edges that the sweep does not follow.
    unsure: bool,
    base_srcloc: BaseSrcloc,
    innermost: Innermost,
    /// Whether only `block` and `local.get` have come since a `loop`.
    at_loop_head: bool,
    /// The opcodes since the last branch or call.
    stretch: usize,
    /// Whether a loop is of use if the code at hand runs straight into a trap.
    awaits_trap: bool,
}

/// The loop that was opened last.
#[derive(Debug, Default)]
struct Innermost {
    /// Its place among the frames, while it is open.
    frame: Option<usize>,
    tracker: Tracker,
    /// Each branch out of it: the frame that it targets, and its condition.
    exits: Vec<(usize, Taint)>,
    /// At its latest back edge: the state, the edge's condition, and how many exits came before.
    latch: Option<(RoundEnd, Taint, usize)>,
}

impl Scan {
    /// Starts on a new function.
    pub fn clear(&mut self) {
        let mut frames = std::mem::take(&mut self.frames);
        frames.clear();
        *self = Self {
            frames,
            path: Some(0),
            ..Self::default()
        };
    }

    pub fn shape(&self) -> Shape {
        match self.shape {
            Shape::BusyLoops | Shape::Dispatch if self.unsure => Shape::LeafLoop,
            shape => shape,
        }
    }

    /// Dropping a segment that is not passive emits nothing, yet fixes the function's base source
    /// location if it comes first. The parsed text would have another, and every trap would shift.
    pub fn base_srcloc_is_hidden(&self) -> bool {
        self.base_srcloc == BaseSrcloc::Hidden
    }

    /// Takes the next opcode, by its name in `wasmparser`. If the scan asks, follow it up with
    /// [`operands`](Self::operands).
    pub fn step(&mut self, name: &str) -> Option<Asking> {
        if self.base_srcloc == BaseSrcloc::Unset {
            self.base_srcloc = base_srcloc_after(name);
        }
        if self.awaits_trap {
            self.look_for_trap(name);
        }
        self.stretch += 1;
        if name.starts_with(['B', 'C', 'E']) || name == "If" {
            self.stretch = 0;
        } else if self.stretch == LONG_STRETCH {
            self.shape = self.shape.max(Shape::LongStretch);
        }
        if self.at_loop_head && name == "BrTable" {
            self.shape = self.shape.max(Shape::Dispatch);
        }
        self.at_loop_head =
            name == "Loop" || self.at_loop_head && matches!(name, "Block" | "LocalGet");
        let tracking = self.innermost.frame.is_some() && self.path < Some(self.open_loops);
        match name {
            "LocalGet" => return tracking.then_some(Asking::Local(LocalAccess::Get)),
            "LocalSet" => return tracking.then_some(Asking::Local(LocalAccess::Set)),
            "LocalTee" => return tracking.then_some(Asking::Local(LocalAccess::Tee)),
            "Block" => self.open(FrameKind::Block),
            "If" => self.open(FrameKind::If(self.path)),
            "Loop" => {
                self.make_busy();
                self.innermost.start(self.frames.len());
                self.open(FrameKind::Loop);
                self.open_loops += 1;
            }
            "TryTable" => {
                self.unsure = true;
                self.open(FrameKind::Block);
            }
            "Resume" | "ResumeThrow" | "ResumeThrowRef" => self.unsure = true,
            "Else" => self.switch_arms(),
            "End" => self.close(),
            "Call" | "CallIndirect" | "CallRef" | "MemoryGrow" => self.make_busy(),
            "Unreachable" | "Return" | "ReturnCall" | "ReturnCallIndirect" | "ReturnCallRef"
            | "Throw" | "ThrowRef" => self.path = None,
            "Br" => return Some(Asking::Branch(Branch::Always)),
            "BrTable" => return Some(Asking::Branch(Branch::Table)),
            _ if name.starts_with("Br") => return Some(Asking::Branch(Branch::Maybe)),
            _ => {}
        }
        if tracking {
            self.innermost.tracker.step(name);
        }
        None
    }

    /// Takes the numbers among an opcode's operands.
    pub fn operands(&mut self, asking: Asking, mut operands: impl Iterator<Item = u32>) {
        match asking {
            Asking::Branch(branch) => self.branch(branch, operands),
            Asking::Local(access) => self
                .innermost
                .tracker
                .local(access, operands.next().unwrap_or(0)),
        }
    }

    fn look_for_trap(&mut self, name: &str) {
        match name {
            "Unreachable" => self.shape = Shape::LeafLoop,
            "If" | "Loop" | "Return" | "BrIf" | "BrTable" => self.awaits_trap = false,
            _ => {}
        }
    }

    fn branch(&mut self, branch: Branch, operands: impl Iterator<Item = u32>) {
        let condition = match branch {
            Branch::Maybe => self.innermost.tracker.pop(),
            Branch::Always | Branch::Table => Taint::default(),
        };
        // A table's targets follow their count. Any other branch names its one target first.
        let (skip, take) = match branch {
            Branch::Table => (1, usize::MAX),
            Branch::Always | Branch::Maybe => (0, 1),
        };
        for depth in operands.skip(skip).take(take) {
            if let Some(target) = self.frames.len().checked_sub(depth as usize + 1) {
                let frame = &mut self.frames[target];
                frame.to_label = frame.to_label.max(self.path);
                frame.awaits_trap |= std::mem::take(&mut self.awaits_trap);
                self.innermost.branch(target, condition);
            }
        }
        if !matches!(branch, Branch::Maybe) {
            self.path = None;
        }
    }

    fn make_busy(&mut self) {
        self.path = self.path.and(Some(self.open_loops));
    }

    fn open(&mut self, kind: FrameKind) {
        self.frames.push(Frame {
            loops_outside: self.open_loops,
            to_label: None,
            awaits_trap: false,
            kind,
        });
    }

    fn switch_arms(&mut self) {
        if let Some(frame) = self.frames.last_mut()
            && let FrameKind::If(other_arm) = &mut frame.kind
        {
            frame.to_label = frame.to_label.max(self.path);
            self.path = other_arm.take();
        }
    }

    fn close(&mut self) {
        let Some(frame) = self.frames.pop() else {
            return;
        };
        let joining = match frame.kind {
            FrameKind::Block => frame.to_label,
            FrameKind::If(other_arm) => frame.to_label.max(other_arm),
            FrameKind::Loop => {
                self.judge_loop(&frame);
                None
            }
        };
        self.awaits_trap |= frame.awaits_trap;
        self.open_loops = frame.loops_outside;
        self.path = self.path.max(joining).map(|busy| busy.min(self.open_loops));
    }

    fn judge_loop(&mut self, frame: &Frame) {
        let shape = match frame.to_label {
            Some(busy) if busy <= frame.loops_outside => self.judge_leaf(),
            Some(_) => Shape::BusyLoops,
            None => {
                // It never repeats, yet it has made the loops around it look busy.
                self.unsure |= frame.loops_outside > 0;
                Shape::BusyLoops
            }
        };
        self.shape = self.shape.max(shape);
        self.innermost.frame = None;
    }

    fn judge_leaf(&mut self) -> Shape {
        let tracked = self
            .innermost
            .latch
            .filter(|_| self.innermost.frame.is_some());
        let Some((end, repeats, exits)) = tracked else {
            return Shape::LeafLoop;
        };
        if end.is_data(end.addresses) || end.is_data(repeats) {
            return Shape::BusyLoops;
        }
        let mut shape = Shape::LeafLoop;
        for &(target, condition) in &self.innermost.exits[..exits] {
            if end.is_data(condition) {
                self.frames[target].awaits_trap = true;
                shape = Shape::BusyLoops;
            }
        }
        shape
    }
}

impl Innermost {
    fn start(&mut self, frame: usize) {
        self.tracker.clear();
        self.exits.clear();
        (self.frame, self.latch) = (Some(frame), None);
    }

    fn branch(&mut self, target: usize, condition: Taint) {
        match self.frame {
            Some(own) if target == own => {
                self.latch = Some((self.tracker.round_end(), condition, self.exits.len()))
            }
            Some(own) if target < own => self.exits.push((target, condition)),
            _ => {}
        }
    }
}

/// Only opcodes that surely emit an instruction make the base visible.
fn base_srcloc_after(name: &str) -> BaseSrcloc {
    const EMITTING: [&str; 7] = ["I32", "I64", "F32", "F64", "Call", "If", "Loop"];
    if matches!(name, "DataDrop" | "ElemDrop") {
        BaseSrcloc::Hidden
    } else if EMITTING.iter().any(|prefix| name.starts_with(prefix)) {
        BaseSrcloc::Visible
    } else {
        BaseSrcloc::Unset
    }
}

#[cfg(test)]
mod tests;
