//! Judges a function by its opcodes, as they are logged, before its CLIF is ever formatted.
//!
//! Printing and parsing a function costs most of what compiling it does, and few functions hold a
//! loop that a pass could use. Wasm's control flow is structured, so one forward sweep finds them:
//! each path carries the number of open loops, from the outermost, in which it has met a call or an
//! inner loop. A loop is a leaf if no path that is busy in that sense reaches its back edge. A call
//! on the way out, such as a panic, is therefore harmless.
//!
//! A wrong verdict costs compile time or a missed loop, and never correctness.

/// What a function offers the loop passes, from least to most.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Shape {
    /// It has no loop.
    #[default]
    Straight,
    /// Each of its loops holds a call or another loop.
    BusyLoops,
    /// It may have a loop with neither.
    LeafLoop,
}

impl Shape {
    pub const COUNT: usize = Self::LeafLoop as usize + 1;
}

/// An opcode whose operands the scan needs.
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
            Shape::BusyLoops if self.unsure => Shape::LeafLoop,
            shape => shape,
        }
    }

    /// Dropping a segment that is not passive emits nothing, yet fixes the function's base source
    /// location if it comes first. The parsed text would have another, and every trap would shift.
    pub fn base_srcloc_is_hidden(&self) -> bool {
        self.base_srcloc == BaseSrcloc::Hidden
    }

    /// Takes the next opcode, by its name in `wasmparser`. A branch must be followed up with
    /// [`branch`](Self::branch).
    pub fn step(&mut self, name: &str) -> Option<Branch> {
        if self.base_srcloc == BaseSrcloc::Unset {
            self.base_srcloc = base_srcloc_after(name);
        }
        match name {
            "Block" => self.open(FrameKind::Block),
            "If" => self.open(FrameKind::If(self.path)),
            "Loop" => {
                self.make_busy();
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
            "Br" => return Some(Branch::Always),
            "BrTable" => return Some(Branch::Table),
            _ if name.starts_with("Br") => return Some(Branch::Maybe),
            _ => {}
        }
        None
    }

    /// Takes the numbers among a branch's operands.
    pub fn branch(&mut self, branch: Branch, operands: impl Iterator<Item = u32>) {
        // A table's targets follow their count. Any other branch names its one target first.
        let (skip, take) = match branch {
            Branch::Table => (1, usize::MAX),
            Branch::Always | Branch::Maybe => (0, 1),
        };
        for depth in operands.skip(skip).take(take) {
            if let Some(frame) = self.frames.iter_mut().nth_back(depth as usize) {
                frame.to_label = frame.to_label.max(self.path);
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
        self.open_loops = frame.loops_outside;
        self.path = self.path.max(joining).map(|busy| busy.min(self.open_loops));
    }

    fn judge_loop(&mut self, frame: &Frame) {
        let shape = match frame.to_label {
            Some(busy) if busy <= frame.loops_outside => Shape::LeafLoop,
            Some(_) => Shape::BusyLoops,
            None => {
                // It never repeats, yet it has made the loops around it look busy.
                self.unsure |= frame.loops_outside > 0;
                Shape::BusyLoops
            }
        };
        self.shape = self.shape.max(shape);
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
mod tests {
    use super::Shape::{BusyLoops, LeafLoop, Straight};
    use super::*;
    use crate::wasm::message::numbers;

    fn scan(body: &str) -> Scan {
        let mut scan = Scan::default();
        scan.clear();
        for opcode in body.split_whitespace() {
            let (name, operands) = opcode.split_once(':').unwrap_or((opcode, ""));
            if let Some(branch) = scan.step(name) {
                scan.branch(branch, numbers(operands));
            }
        }
        scan
    }

    #[test]
    fn a_loop_is_a_leaf_unless_a_busy_path_repeats() {
        for (shape, body) in [
            (Straight, "Block Call BrIf:0 End"),
            (LeafLoop, "Call Loop BrIf:0 End Call"),
            (BusyLoops, "Loop Call BrIf:0 End"),
            (LeafLoop, "Loop BrIf:0 Call End"),
            (LeafLoop, "Loop If Call Unreachable End BrIf:0 End"),
            (LeafLoop, "Block Loop If Call Br:2 End Br:0 End End"),
            (BusyLoops, "Loop If Call End BrIf:0 End"),
            (BusyLoops, "Loop If Else Call End BrIf:0 End"),
            (LeafLoop, "Loop If Call Return Else End BrIf:0 End"),
            (BusyLoops, "Loop BrIf:0 Call Br:0 End"),
            (LeafLoop, "Loop Call Loop BrIf:0 End BrIf:0 End"),
            (BusyLoops, "Loop Loop Call BrIf:0 End BrIf:0 End"),
            (LeafLoop, "Loop BrIf:0 Loop Call BrIf:0 End End"),
            (LeafLoop, "Loop Loop If Call Br:2 End BrIf:0 End End"),
            (LeafLoop, "Block Loop BrTable:1,1,0 End End"),
            (BusyLoops, "Block Loop Call BrTable:1,1,0 End End"),
            (LeafLoop, "Loop Block Br:0 Call End BrIf:0 End"),
            (LeafLoop, "Loop Loop End BrIf:0 End"),
            (
                LeafLoop,
                "Block TryTable Throw End Return End Loop Br:0 End",
            ),
        ] {
            assert_eq!(scan(body).shape(), shape, "{body}");
        }
    }

    #[test]
    fn only_a_leading_drop_hides_the_base() {
        assert!(scan("Nop Block LocalGet Drop ElemDrop").base_srcloc_is_hidden());
        assert!(!scan("I32Const DataDrop").base_srcloc_is_hidden());
    }
}
