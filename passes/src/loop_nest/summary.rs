//! Says what a nest is, and what its schedule does to it.

use super::model::Model;
use super::region::Region;
use super::schedule::{Axis, Lanes, Schedule};
use cranelift_codegen::ir::Block;
use std::fmt;

/// The size of a region that has a model.
#[derive(Clone, Default)]
pub(super) struct Census {
    pub counts: [(&'static str, usize); 4],
    pub parallel_loops: Vec<Block>,
}

impl Census {
    pub fn of(region: &Region, model: &Model, parallel_loops: Vec<Block>) -> Self {
        let counts = [
            ("blocks", region.blocks.blocks().len()),
            ("loops", model.loops.len()),
            ("conditions", region.conditions()),
            ("statements", model.statements.len()),
        ];
        Self {
            counts,
            parallel_loops,
        }
    }
}

impl fmt::Display for Census {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let counts = self.counts.map(|(name, count)| format!("{name}: {count}"));
        write!(f, "{}", counts.join(", "))?;
        if !self.parallel_loops.is_empty() {
            let headers: Vec<_> = self.parallel_loops.iter().map(Block::to_string).collect();
            write!(f, "; free of dependences: {}", headers.join(", "))?;
        }
        Ok(())
    }
}

/// The transformations that `schedule` makes, by the names of their counters.
pub(super) fn transformations(model: &Model, schedule: &Schedule) -> Vec<&'static str> {
    let (mut axes, mut lanes, mut loops) = (Vec::<&Axis>::new(), Vec::new(), Vec::new());
    let (mut tiled, mut blocked, mut interchanged) = (false, false, false);
    for node in schedule.nodes() {
        match node {
            Schedule::Loop {
                depth,
                lanes: own,
                body,
            } => {
                lanes.push(*own);
                let mut originals: Vec<_> = body
                    .statements()
                    .map(|at| model.statements[at].loops[*depth])
                    .collect();
                originals.sort_unstable();
                originals.dedup();
                loops.push(originals);
                interchanged |= body.nodes().any(
                    |inner| matches!(inner, Schedule::Loop { depth: deeper, .. } if deeper < depth),
                );
            }
            Schedule::Tile { axis, .. } => {
                axes.push(axis);
                tiled = true;
            }
            Schedule::Blocks(blocks) => {
                axes.extend(blocks.outer.iter().map(|own| &own.0).chain([&blocks.inner]));
                lanes.extend(blocks.outer.iter().map(|own| own.1));
                blocked = true;
            }
            Schedule::Statement(_) | Schedule::Sequence(_) => {}
        }
    }
    let is_split = |lp: usize| {
        loops
            .iter()
            .filter(|originals| originals.contains(&lp))
            .count()
            > 1
    };
    let is_skewed = |axis: &&Axis| {
        axis.positions
            .iter()
            .any(|own| own.1.vars().filter_map(super::logic::depth_of).count() > 1)
    };
    let found = [
        ("distributed", (0..model.loops.len()).any(is_split)),
        ("fused", loops.iter().any(|originals| originals.len() > 1)),
        ("interchanged", interchanged),
        ("skewed", axes.iter().any(is_skewed)),
        ("tiled", tiled),
        ("blocked", blocked),
        (
            "jammed",
            lanes.iter().any(|own| matches!(own, Lanes::Jammed(_))),
        ),
        ("vectorized", lanes.iter().any(|own| own.is_vector())),
        ("handed on", lanes.contains(&Lanes::Handed)),
    ];
    found
        .into_iter()
        .filter(|own| own.1)
        .map(|own| own.0)
        .collect()
}
