//! Superword vectorization: makes one expression of several that stand side by side.
//!
//! ```text
//! s0 + p[0] * q[0],  s1 + p[1] * q[1],  ...      =>      s + p * q
//! ```
//!
//! The result is a *pack*. It is an expression like any other, so the search for lanes applies to it,
//! and its [leaves](Leaf) have a value in each lane. Each lane does its own scalar's operations, so
//! packing never fails and is always exact. What does not match is left to scalar code, and the cost
//! model decides.

mod matching;
mod order;

pub(super) use order::similar_runs;

use super::lanes::Layout;
use crate::analysis::expr::{Expr, Graph, Node, Sign};
use crate::loops::analysis::{Cell, Streams};
use crate::loops::kernel::vector::Place;
use cranelift_codegen::ir::Opcode;
use rustc_hash::FxHashMap;

/// The most terms of a sum that are looked at together.
const MAX_TERMS: usize = 64;

/// A pack, and one of its lanes.
type Home = (Expr, usize);

/// What the lanes of a pack's leaf hold.
#[derive(Clone)]
pub(super) enum Leaf {
    Loads(Layout),
    /// Variables that share their registers.
    Variables,
    /// Lanes of other packs.
    Picked(Vec<Home>),
    Scalars(Vec<Expr>),
}

/// The packs of one iteration.
#[derive(Default)]
pub(super) struct Packs {
    known: FxHashMap<Vec<Expr>, Expr>,
    leaves: FxHashMap<Expr, Leaf>,
    /// Where each scalar was first packed.
    homes: FxHashMap<Expr, Home>,
}

impl Packs {
    pub fn is_empty(&self) -> bool {
        self.leaves.is_empty()
    }

    pub fn leaf(&self, e: Expr) -> Option<&Leaf> {
        self.leaves.get(&e)
    }

    pub fn home(&self, e: Expr) -> Option<Home> {
        self.homes.get(&e).copied()
    }
}

pub(super) struct Packer<'a> {
    pub g: &'a mut Graph,
    pub packs: &'a mut Packs,
    pub streams: &'a Streams,
    /// How many lanes each pack has.
    pub lanes: usize,
}

impl Packer<'_> {
    /// The pack of `scalars`, which have one type, and one for each lane.
    pub fn pack(&mut self, scalars: &[Expr]) -> Expr {
        if let Some(&known) = self.packs.known.get(scalars) {
            return known;
        }
        let is_paid = self.g.budget.spend(40 + 10 * scalars.len()).is_ok();
        let (first, g) = (scalars[0], &*self.g);
        let is_uniform = scalars.iter().all(|&e| e == first);
        let homes: Option<Vec<_>> = scalars.iter().map(|&e| self.packs.home(e)).collect();
        let pack = if is_uniform && g.is_invariant(first) {
            first
        } else if let Some(homes) = homes {
            self.leaf(scalars, Leaf::Picked(homes))
        } else if !is_paid || is_uniform || scalars.iter().all(|&e| g.is_regular(e)) {
            self.leaf(scalars, Leaf::Scalars(scalars.to_vec()))
        } else if let Some(layout) = self.layout(scalars) {
            self.leaf(scalars, Leaf::Loads(layout))
        } else if let Some(pack) = self.matched(scalars) {
            self.settle(scalars, pack);
            pack
        } else {
            self.leaf(scalars, Leaf::Scalars(scalars.to_vec()))
        };
        self.packs.known.insert(scalars.to_vec(), pack);
        pack
    }

    /// The leaf for the variables whose values are `currents`.
    pub fn variables(&mut self, currents: &[Expr]) -> Expr {
        let leaf = self.leaf(currents, Leaf::Variables);
        self.settle(currents, leaf);
        self.packs.known.insert(currents.to_vec(), leaf);
        leaf
    }

    /// The packs of the terms of the sum `e`, and the terms that fill none. None if it has no pack.
    pub fn terms_of(&mut self, e: Expr) -> Option<(Vec<Expr>, Vec<Expr>)> {
        let terms = terms(self.g, e, &|term| self.packs.home(term).is_some());
        let (packs, others) = self.pack_terms(terms);
        (!packs.is_empty()).then_some((packs, others))
    }

    /// Packs of similar `terms`, and the terms that are left over.
    pub fn pack_terms(&mut self, terms: Vec<Expr>) -> (Vec<Expr>, Vec<Expr>) {
        let (mut packs, mut others) = (Vec::new(), Vec::new());
        if terms.len() < self.lanes.max(4) {
            return (packs, terms);
        }
        for run in similar_runs(self.g, self.streams, terms, |&term| term) {
            let whole = run.chunks_exact(self.lanes);
            others.extend(whole.remainder());
            packs.extend(whole.map(|terms| self.pack(terms)));
        }
        (packs, others)
    }

    /// Where `e` loads from, if it is a load of a stream that moves.
    pub fn place_of(&self, e: Expr) -> Option<Place> {
        place_of(self.g, self.streams, e)
    }

    fn settle(&mut self, scalars: &[Expr], pack: Expr) {
        for (lane, &e) in scalars.iter().enumerate() {
            if !self.g.is_invariant(e) && self.place_of(e).is_none() {
                self.packs.homes.entry(e).or_insert((pack, lane));
            }
        }
    }

    fn layout(&self, scalars: &[Expr]) -> Option<Layout> {
        let places = scalars.iter().map(|&e| self.place_of(e));
        let places: Vec<_> = places.collect::<Option<_>>()?;
        let stream = places[0].stream;
        places
            .iter()
            .all(|own| own.stream == stream)
            .then(|| Layout {
                stream,
                offsets: places.iter().map(|own| own.offset).collect(),
                size: self.g.ty(scalars[0]).bytes().into(),
            })
    }

    fn leaf(&mut self, scalars: &[Expr], leaf: Leaf) -> Expr {
        let hull = |sign| {
            let bounds = scalars.iter().map(|&e| self.g.bounds(e, sign));
            bounds.reduce(|a, b| a.union(b)).expect("a lane")
        };
        let [signed, unsigned] = [Sign::Signed, Sign::Unsigned].map(hull);
        let range = if unsigned.width() < signed.width() {
            unsigned
        } else {
            signed
        };
        let e = self.g.fresh_operand(self.g.ty(scalars[0]), range);
        self.packs.leaves.insert(e, leaf);
        e
    }
}

fn place_of(g: &Graph, streams: &Streams, e: Expr) -> Option<Place> {
    let Node::Load(space, address) = g.node(e) else {
        return None;
    };
    let (ty, moves) = (g.ty(e), !g.is_invariant(e));
    g.budget.charge(streams.0.len());
    let (stream, offset) = streams
        .place_of(Cell { space, address, ty })
        .filter(|_| moves)?;
    Some(Place::new(stream, offset))
}

/// The terms of the integer sum `e`. A part that `is_whole` stays one term.
pub(super) fn terms(g: &Graph, e: Expr, is_whole: &dyn Fn(Expr) -> bool) -> Vec<Expr> {
    let (mut terms, mut pending) = (Vec::new(), vec![e]);
    while let Some(term) = pending.pop() {
        g.budget.charge(2);
        match g.node(term) {
            Node::Binary(Opcode::Iadd, a, b)
                if terms.len() + pending.len() < MAX_TERMS && !is_whole(term) =>
            {
                pending.extend([b, a]);
            }
            _ => terms.push(term),
        }
    }
    terms
}
