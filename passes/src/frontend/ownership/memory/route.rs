//! A function reduced to what matters for following a value through memory.

use super::Memory;
use super::effects::{Base, Kind, Span};
use crate::frontend::ownership::filled;
use crate::ir::flow::Edge;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{Block, Function, Inst};
use std::ops::Range;

/// The instructions that touch private memory or end a block, in layout order.
pub(super) struct Route {
    pub points: Vec<(Inst, Block)>,
    pub starts: SecondaryMap<Block, usize>,
    /// Where the successors of each block lie in `targets`.
    pub exits: SecondaryMap<Block, Range<usize>>,
    pub targets: Vec<Block>,
    /// For each point, a bound on the earliest point that control can reach from it.
    floors: Vec<usize>,
    horizons: SecondaryMap<Base, Horizon>,
}

/// How far the accesses of a base reach.
#[derive(Clone, Copy, Default)]
struct Horizon {
    last: Option<usize>,
    /// The one block that holds them all, if the first fills the base. A loop then carries nothing.
    home: Option<Block>,
}

impl Route {
    pub fn of(func: &Function, memory: &Memory) -> Self {
        let mut route = Self {
            points: Vec::with_capacity(func.dfg.num_insts()),
            starts: filled(func.dfg.num_blocks()),
            exits: filled(func.dfg.num_blocks()),
            targets: Vec::with_capacity(2 * func.dfg.num_blocks()),
            floors: Vec::new(),
            horizons: filled(memory.bases.len()),
        };
        let mut ends = Vec::with_capacity(func.dfg.num_blocks());
        for block in func.layout.blocks() {
            route.starts[block] = route.points.len();
            let last = func.layout.last_inst(block);
            for inst in func.layout.block_insts(block) {
                let accesses = &memory.effects[inst].accesses;
                for access in accesses {
                    let fills = |span: Span| span.len() == memory.bases[span.base].size.into();
                    let is_fill = access.kind == Kind::Fill
                        && accesses.iter().all(|other| {
                            other.kind == Kind::Fill || other.span.base != access.span.base
                        });
                    route.touch(access.span.base, block, is_fill && fills(access.span));
                    if let Kind::CopyTo(target) = access.kind {
                        route.touch(target.base, block, fills(target));
                    }
                }
                if !accesses.is_empty() || Some(inst) == last {
                    route.points.push((inst, block));
                }
            }
            ends.push((block, route.points.len()));
        }
        route.floors = (0..route.points.len()).collect();
        let mut lowest = usize::MAX;
        for &(block, end) in ends.iter().rev() {
            let first = route.targets.len();
            for edge in Edge::leaving(func, block) {
                let target = edge.target(func);
                route.targets.push(target);
                lowest = lowest.min(route.starts[target]);
            }
            route.exits[block] = first..route.targets.len();
            for floor in &mut route.floors[route.starts[block]..end] {
                *floor = lowest.min(*floor);
            }
        }
        for point in 0..route.floors.len() {
            route.floors[point] = route.floors[route.floors[point]];
        }
        route
    }

    fn touch(&mut self, base: Base, block: Block, fills: bool) {
        let horizon = &mut self.horizons[base];
        horizon.home = match horizon.last.replace(self.points.len()) {
            None => fills.then_some(block),
            Some(_) => horizon.home.filter(|&home| home == block),
        };
    }

    /// Whether anything that can run at or after `point` may touch what `spans` now hold.
    pub fn may_touch(&self, point: usize, spans: &[Span]) -> bool {
        let mut horizons = spans.iter().map(|span| self.horizons[span.base]);
        horizons.any(|horizon| match horizon.home {
            Some(home) => home == self.points[point].1 && horizon.last >= Some(point),
            None => horizon.last >= Some(self.floors[point]),
        })
    }
}
