//! Makes one region of outermost nests that follow each other, so that they can be fused.
//!
//! ```text
//!                              loop:
//! for i, j: b[i][j] = ...  =>      for i, j: b[i][j] = ...
//! for i, j: c[i][j] = ...          for i, j: c[i][j] = ...
//!                                  if false: continue
//! ```
//!
//! A loop that never repeats is put around them, in a copy of the function. It gives the region one
//! entry and one main exit, so every later step treats it as any other. The tree leaves that loop
//! out, and its back edge goes once the fast copy is written.

use super::dependences::{Dependence, distance};
use super::logic::Logic;
use super::model::Model;
use super::region::{Control, Region};
use crate::budget::Budget;
use crate::host::Host;
use crate::ir::flow::{Edge, Flow, Forest};
use crate::ir::insts;
use crate::loops::Refusal;
use crate::loops::analysis::PollSite;
use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::ir::{Block, Function, Inst, InstBuilder, types};

/// The most nests in a sequence.
pub(super) const MAX_LENGTH: usize = 3;
/// A deeper nest reuses its own data so often that sharing it with the next gains nothing.
const MAX_DEPTH: usize = 2;
/// How many dominators are searched for the branch that leads to all nests.
const REACH: usize = 16;

/// A copy of a function, with a loop around some of its nests.
pub(super) struct Sequence {
    func: Function,
    flow: Flow,
    forest: Forest,
    header: Block,
    /// The branch that never takes the back edge.
    pub latch: Inst,
    /// The number of nests.
    pub length: usize,
}

impl Sequence {
    /// The first few of the outermost nests at `headers`, if there are two that may gain by fusion.
    pub fn of(control: Control, headers: &[Block], budget: &Budget) -> Option<Self> {
        let Control {
            func,
            flow,
            forest,
            host,
        } = control;
        let suited = |&header: &Block| {
            let lp = forest
                .innermost(header)
                .filter(|&lp| forest.parent(lp).is_none())?;
            let region = Region::of(control, lp).ok()?;
            budget.spend(10 * region.blocks.insts(func).count()).ok()?;
            // A chunk is some iterations of one outermost loop.
            let is_suited = region.loops().all(|own| region.depth(own) < MAX_DEPTH)
                && PollSite::ending(func, host, header).is_none();
            region.main_exit(lp).ok().filter(|_| is_suited)
        };
        (headers.len() > 1).then_some(())?;
        let exits: Vec<_> = headers.iter().map_while(suited).collect();
        (2..=exits.len()).rev().find_map(|length| {
            let headers = &headers[..length];
            let dominators =
                std::iter::successors(flow.domtree.idom(headers[0]), |&own| flow.domtree.idom(own));
            let leads_to_all =
                |&block: &Block| headers.iter().all(|&own| flow.dominates(block, own));
            let start = dominators.take(REACH).find(leads_to_all)?;
            let is_straight = headers
                .windows(2)
                .zip(&exits)
                .all(|(pair, exit)| leads_to(control, exit.target(func), pair[1]));
            (is_straight && forest.innermost(start).is_none()).then_some(())?;
            budget.afford(30 * func.dfg.num_insts()).ok()?;
            Some(Self::enclose(
                func.clone(),
                start,
                exits[length - 1],
                length,
            ))
        })
    }

    /// Puts a loop around all from the branch that ends `start`, up to `exit`.
    fn enclose(mut func: Function, start: Block, exit: Edge, length: usize) -> Self {
        let (header, branch) = (
            func.dfg.make_block(),
            func.layout.last_inst(start).expect("a terminator"),
        );
        func.layout.split_block(header, branch);
        FuncCursor::new(&mut func)
            .at_bottom(start)
            .ins()
            .jump(header, &[]);

        let last = exit.split(&mut func);
        let (target, args) = (last.target(&func), Vec::from_iter(last.args(&func)));
        let never = insts::before(&mut func, last.inst)
            .ins()
            .iconst(types::I8, 0);
        func.replace(last.inst)
            .brif(never, header, &[], target, &args);
        let flow = Flow::of(&func);
        Self {
            func,
            forest: Forest::of(&flow),
            flow,
            header,
            latch: last.inst,
            length,
        }
    }

    pub fn region<'a>(&'a self, host: &'a dyn Host) -> Result<Region<'a>, Refusal> {
        let control = Control {
            func: &self.func,
            flow: &self.flow,
            forest: &self.forest,
            host,
        };
        let root = self
            .forest
            .innermost(self.header)
            .ok_or(Refusal::Irreducible)?;
        let region = Region::of_sequence(control, root)?;
        let is_whole = region.header() == self.header && region.main_exit(root)?.inst == self.latch;
        is_whole.then_some(region).ok_or(Refusal::Irreducible)
    }

    /// Removes the loop from `func`, which was made of this one's function.
    pub fn dissolve(&self, func: &mut Function) {
        let source = func
            .layout
            .inst_block(self.latch)
            .expect("a branch of the layout");
        let exit = Edge {
            source,
            inst: self.latch,
            index: 1,
        };
        let (target, args) = (exit.target(func), Vec::from_iter(exit.args(func)));
        func.replace(self.latch).jump(target, &args);
    }
}

/// Whether a short path leads from `block` to `header`, through no other loop.
fn leads_to(Control { func, forest, .. }: Control, block: Block, header: Block) -> bool {
    let mut found = vec![block];
    for at in 0..REACH {
        let Some(&block) = found.get(at) else {
            break;
        };
        if forest.innermost(block).is_none() {
            found.extend(func.block_successors(block).take(2));
        }
    }
    found.contains(&header)
}

/// Whether two of the outermost loops run alike, share an array, and may take turns. The search is
/// costly, and finds no fusion otherwise.
pub(super) fn may_fuse(model: &Model, logic: &Logic, dependences: &[Dependence]) -> bool {
    let outermost = |statement: usize| model.statements[statement].loops.first().copied();
    let statements = 0..model.statements.len();
    let mut loops: Vec<_> = statements.filter_map(outermost).collect();
    loops.dedup();
    let arrays = |lp: usize| {
        let own = model
            .statements
            .iter()
            .filter(move |own| own.loops.first() == Some(&lp));
        own.flat_map(|own| own.assign.cells())
            .map(|cell| cell.array)
    };
    loops.windows(2).any(|pair| {
        let ([a, b], backward) = (
            [0, 1].map(|at| &model.loops[pair[at]]),
            distance(0).complement(),
        );
        let mut between = dependences.iter().filter(|own| {
            [own.source, own.target].map(outermost) == [Some(pair[0]), Some(pair[1])]
        });
        (&a.first, &a.count) == (&b.first, &b.count)
            && arrays(pair[0]).any(|array| arrays(pair[1]).any(|other| other == array))
            && between.all(|own| logic.is_empty(own.pairs.iter().chain([&backward])))
    })
}
