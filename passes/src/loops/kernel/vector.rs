//! Straight-line vector code, kept apart from the function so that alternatives can be tried.
//!
//! A vector here has no type. Each operation says how it reads its operands. Where the lanes are
//! statements, the scalars of the other statements count as vectors too.

use crate::analysis::expr::{Expr, Sign};
use crate::analysis::machine::Machine;
use crate::budget::Budget;
use cranelift_codegen::entity::{EntitySet, PrimaryMap, entity_impl};
use cranelift_codegen::ir::condcodes::{FloatCC, IntCC};
use cranelift_codegen::ir::{Opcode, Type};
use rustc_hash::FxHashMap;
use smallvec::SmallVec;
use std::fmt;

/// The most budget that one search may spend, about 10 ms. However large its function, a search
/// that needs more is hopeless.
const MAX_STEPS: usize = 1_000_000;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Vector(u32);
entity_impl!(Vector, "w");

/// A vector that one pass through the code hands to the next.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct Register(u32);
entity_impl!(Register, "r");

/// A list of [`Scalars`].
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct ScalarsId(u32);
entity_impl!(ScalarsId, "lanes");

/// The lanes of a vector as scalar expressions, which may use [`VectorCode::iteration`].
#[derive(Clone, PartialEq)]
pub(crate) struct Scalars {
    /// One for each lane, or one for all.
    pub lanes: Vec<Expr>,
    /// The leaves that stand for lanes of the instruction's operands, with the operand and the lane.
    pub extracted: Vec<(Expr, usize, u8)>,
    /// Whether they differ from group to group, if the operands do not.
    pub moves: bool,
}

pub(crate) type Bytes = [u8; 16];

/// A byte offset in a stream, from where the first of the iterations at hand is.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct Place {
    pub stream: usize,
    /// In a stream with a pitch, the iteration of the group from whose start the offset counts.
    pub row: u32,
    pub offset: i64,
}

impl Place {
    pub fn new(stream: usize, offset: i64) -> Self {
        Self {
            stream,
            row: 0,
            offset,
        }
    }

    pub fn plus(self, bytes: i64) -> Self {
        let offset = self.offset + bytes;
        Self { offset, ..self }
    }
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self.row {
            0 => write!(f, "stream{}{:+}", self.stream, self.offset),
            row => write!(f, "stream{}[{row}]{:+}", self.stream, self.offset),
        }
    }
}

/// The lanes of `vector`, read as `ty`, stored `stride` bytes apart from `place` on.
#[derive(Clone, Copy)]
pub(crate) struct Store {
    pub place: Place,
    pub vector: Vector,
    pub ty: Type,
    pub stride: i64,
    pub manner: Manner,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Manner {
    Always,
    /// Stores only the lanes that differ from this vector, which is what memory held.
    IfChanged(Vector),
}

impl Store {
    pub fn is_contiguous(&self) -> bool {
        self.stride == i64::from(self.ty.lane_type().bytes())
    }

    pub fn operands(&self) -> impl Iterator<Item = Vector> + use<> {
        let old = match self.manner {
            Manner::Always => None,
            Manner::IfChanged(old) => Some(old),
        };
        [self.vector].into_iter().chain(old)
    }
}

/// Vectors that are computed only if a lane of `mask` needs them.
pub(crate) struct Arm {
    pub mask: Vector,
    pub need: Need,
    /// How many iterations the mask stands for.
    pub lanes: u32,
    pub goal: Goal,
    /// Operands first, and without those of the arms in it. Nothing else uses them, but for the goal.
    pub vectors: Vec<Vector>,
    /// The vectors that it takes from the code around it, and that are computed for each group.
    pub inputs: Vec<Vector>,
}

impl Arm {
    pub fn new((mask, need): (Vector, Need), lanes: u32, goal: Goal) -> Self {
        Self {
            mask,
            need,
            lanes,
            goal,
            vectors: Vec::new(),
            inputs: Vec::new(),
        }
    }
}

/// Which lanes of a mask need an [`Arm`].
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Need {
    Set,
    Clear,
}

/// What an [`Arm`] is computed for.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Goal {
    /// This selection, which ignores the arm's last vector if no lane needs it.
    Operand(Vector),
    /// All the stores, which are skipped with the arm.
    Stores,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Half {
    Low,
    High,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Op {
    Splat(Expr),
    Constant(Bytes),
    Read(Register),
    /// The operand of this number, in a [`VectorFormula`].
    Input(u32),
    Load(Place),
    /// Loads 8 bytes and doubles the width of each lane.
    LoadWide(Place, Sign),
    /// Lanes that are computed one by one, at this cost.
    Scalars(ScalarsId, u32),
    /// A scalar: the top operation of this expression, whose operands are the instruction's unless they
    /// are invariant. The flag says whether it uses [`VectorCode::iteration`].
    Scalar(Expr, bool),
    /// A scalar operand in all lanes.
    Broadcast,
    /// The first operand, with a scalar in this lane.
    Insert(u8),
    /// This lane, as a scalar.
    Extract(u8),
    /// The sum of all lanes, as a scalar.
    Total,
    /// The CLIF instruction of this name.
    Apply(Opcode),
    Shift(Opcode, Expr),
    Compare(IntCC),
    FloatCompare(FloatCC),
    /// The first operand without the bits of the second.
    AndNot,
    /// A selection by a mask whose lanes are all ones or all zeros.
    Blend,
    /// `if a < b { a } else { b }`.
    PseudoMin,
    /// `if b < a { a } else { b }`.
    PseudoMax,
    /// Bytes of two operands, numbered from 0 to 31.
    Shuffle(Bytes),
    /// Bytes of one operand, or zero for [`ZERO_BYTE`].
    Table(Bytes),
    /// Products of twice the width.
    WideMul(Sign, Half),
    /// Sums of neighbouring products of signed 16-bit lanes.
    Dot,
    /// Sums of two lanes each, of twice the width. Below 32 bits, the two are neighbours.
    AddPairs(Sign),
    /// The low two 32-bit integers, signed, as doubles.
    LowIntsToDoubles,
    /// Two doubles converted to 32-bit integers, by this opcode, in the low half.
    DoublesToLowInts(Opcode),
    /// The operand, summed over all copies of an unrolled loop body.
    Pool,
}

pub(crate) fn widening(sign: Sign, half: Half) -> Opcode {
    match half {
        Half::Low => sign.pick(Opcode::UwidenLow, Opcode::SwidenLow),
        Half::High => sign.pick(Opcode::UwidenHigh, Opcode::SwidenHigh),
    }
}

/// Selects zero in an [`Op::Table`].
pub(crate) const ZERO_BYTE: u8 = 0x80;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct VectorInst {
    pub op: Op,
    /// How the operands are read. With no operands, the type of the result.
    pub ty: Type,
    pub args: SmallVec<[Vector; 3]>,
}

struct Data {
    inst: VectorInst,
    /// The instruction's cost. It is zero if it is computed once, before the loop.
    cost: u32,
    invariant: bool,
    /// If it selects as a branch of the original does, how many lanes its mask has.
    selects: Option<u32>,
    /// The number of the last walk that visited it, or `u32::MAX` once it is known to be needed.
    mark: u32,
}

#[derive(Clone, Copy)]
pub(crate) struct RegisterData {
    pub ty: Type,
    pub init: Vector,
    pub next: Vector,
}

pub(crate) struct VectorCode {
    pub target: Machine,
    vectors: PrimaryMap<Vector, Data>,
    index: FxHashMap<VectorInst, Vector>,
    pub registers: PrimaryMap<Register, RegisterData>,
    pub scalars: PrimaryMap<ScalarsId, Scalars>,
    /// The leaf for the original's iterations before the group at hand, once [`Scalars`] need it.
    pub iteration: Option<Expr>,
    walks: u32,
    pub budget: Budget,
    has_given_up: bool,
}

impl std::ops::Index<Vector> for VectorCode {
    type Output = VectorInst;

    fn index(&self, vector: Vector) -> &VectorInst {
        &self.vectors[vector].inst
    }
}

impl VectorCode {
    /// Where `vector` is loaded from and how many bytes, if it is loaded in one piece.
    pub fn loaded(&self, vector: Vector) -> Option<(Place, i64)> {
        match self[vector].op {
            Op::Load(place) => Some((place, self[vector].ty.bytes().into())),
            Op::LoadWide(place, _) => Some((place, 8)),
            _ => None,
        }
    }

    pub fn new(target: Machine, budget: &Budget) -> Self {
        Self {
            target,
            vectors: PrimaryMap::new(),
            index: FxHashMap::default(),
            registers: PrimaryMap::new(),
            scalars: PrimaryMap::new(),
            iteration: None,
            walks: 0,
            budget: budget.share(MAX_STEPS),
            has_given_up: false,
        }
    }

    pub fn is_over_budget(&self) -> bool {
        self.has_given_up || self.budget.check().is_err()
    }

    /// Ends the search, as if the budget were spent.
    pub fn give_up(&mut self) {
        self.has_given_up = true;
    }

    pub fn is_invariant(&self, vector: Vector) -> bool {
        self.vectors[vector].invariant
    }

    /// Adds an instruction, or finds an equal one. None if the target cannot do it, or the budget
    /// is spent.
    pub fn push(&mut self, op: Op, ty: Type, args: &[Vector]) -> Option<Vector> {
        self.budget.charge(16);
        let inst = VectorInst {
            op,
            ty,
            args: args.into(),
        };
        let cost = self.target.cost(&inst).filter(|_| !self.is_over_budget())?;
        let moves = match op {
            Op::Read(_) | Op::Input(_) | Op::Load(_) | Op::LoadWide(..) | Op::Pool => true,
            Op::Scalar(_, moves) => moves,
            Op::Scalars(id, _) => self.scalars[id].moves,
            _ => false,
        };
        let invariant = !moves && args.iter().all(|&arg| self.is_invariant(arg));
        let vectors = &mut self.vectors;
        Some(*self.index.entry(inst).or_insert_with_key(|inst| {
            vectors.push(Data {
                inst: inst.clone(),
                cost: if invariant { 0 } else { cost },
                invariant,
                selects: None,
                mark: 0,
            })
        }))
    }

    /// Notes that `vector` selects as a branch of the original does, by a mask of `lanes` lanes. That
    /// is the first operand of a blend, and the second of a bitwise operation.
    pub fn note_selection(&mut self, vector: Vector, lanes: u32) {
        self.vectors[vector].selects = Some(lanes);
    }

    /// The number of lanes that was noted for `vector`.
    pub fn selects(&self, vector: Vector) -> Option<u32> {
        self.vectors[vector].selects
    }

    /// A new register, which keeps its value until [`set_next`](Self::set_next) says otherwise.
    pub fn register(&mut self, ty: Type, init: Vector) -> Option<(Register, Vector)> {
        let next = self.push(Op::Read(self.registers.next_key()), ty, &[])?;
        Some((self.registers.push(RegisterData { ty, init, next }), next))
    }

    pub fn set_next(&mut self, register: Register, next: Vector) {
        self.registers[register].next = next;
    }

    /// A measure of what computing `roots` would add to the code that is needed already.
    pub fn added_cost(&mut self, roots: &[Vector]) -> u32 {
        self.walks += 1;
        self.walk(roots, self.walks)
    }

    /// Notes that `roots` are needed, which makes their parts free for others to use.
    pub fn commit(&mut self, roots: &[Vector]) {
        self.walk(roots, u32::MAX);
    }

    fn walk(&mut self, roots: &[Vector], mark: u32) -> u32 {
        let (mut stack, mut total) = (SmallVec::<[Vector; 32]>::from(roots), 0);
        while let Some(vector) = stack.pop() {
            self.budget.charge(1);
            let data = &mut self.vectors[vector];
            if data.mark < mark {
                data.mark = mark;
                // An invariant costs no instruction, but it does take a register.
                total += if data.invariant { 1 } else { 4 * data.cost };
                stack.extend(data.inst.args.iter().copied().filter(|_| !data.invariant));
            }
        }
        total
    }

    /// All that `roots` need, through registers too, with operands first.
    pub fn needed_by(&self, roots: impl IntoIterator<Item = Vector>) -> Vec<Vector> {
        let mut stack: Vec<Vector> = roots.into_iter().collect();
        let mut needed = EntitySet::new();
        while let Some(vector) = stack.pop() {
            if needed.insert(vector) {
                stack.extend(&self[vector].args);
                if let Op::Read(register) = self[vector].op {
                    stack.extend([self.registers[register].init, self.registers[register].next]);
                }
            }
        }
        needed.iter().collect()
    }

    /// Roughly how many machine instructions `vectors` take in each pass.
    pub fn cost_of(&self, vectors: &[Vector]) -> u32 {
        vectors
            .iter()
            .map(|&vector| self.vectors[vector].cost)
            .sum()
    }
}

/// The vector form of a statement's formula, for one vector of each operand.
pub(crate) struct VectorFormula {
    pub code: VectorCode,
    /// Every vector that is needed, operands first.
    pub vectors: Vec<Vector>,
    pub result: Vector,
    /// For each operand that is the same in all lanes, the leaf that stands for it.
    pub scalars: Vec<Option<Expr>>,
}
