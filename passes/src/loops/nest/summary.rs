//! Says what a nest is, and what its schedule does to it.

use super::dependences::parallel_loops;
use super::model::Model;
use super::plan::Analysis;
use super::region::Region;
use super::schedule::{Axis, Schedule};
use crate::loops::Refusal;
use crate::loops::kernel::{Code, Lanes, has_loop};
use crate::pass::{PassContext, RemarkKind};
use cranelift_codegen::ir::{Block, Function};
use std::fmt;

/// The statistics of a region that has a model, and its parallel loops.
pub(super) struct Census {
    counts: [(&'static str, usize); 4],
    parallel_loops: Vec<Block>,
    undone: Vec<&'static str>,
}

impl Census {
    pub fn of(region: &Region, analysis: &Analysis) -> Self {
        let counts = [
            ("blocks", region.blocks.blocks().len()),
            ("loops", analysis.model.loops.len()),
            ("conditions", region.conditions()),
            ("statements", analysis.model.statements.len()),
        ];
        Self {
            counts,
            undone: analysis.nest.undone.iter().copied().collect(),
            parallel_loops: parallel_loops(&analysis.model, &analysis.dependences),
        }
    }
}

/// What came of one nest.
pub(super) struct Summary {
    pub outcome: Result<Vec<&'static str>, Refusal>,
    pub census: Option<Census>,
}

impl Summary {
    pub fn report(self, cx: &mut PassContext, func: &Function, header: Block) {
        if let Some(census) = &self.census {
            cx.count("regions", 1);
            for (name, count) in census.counts {
                cx.count(name, count);
            }
            for name in census.undone.iter().filter(|_| self.outcome.is_ok()) {
                cx.count(name, 1);
            }
            for &header in &census.parallel_loops {
                cx.parallel_loop(header);
            }
        }
        let (kind, stat) = match self.outcome {
            Ok(_) => (RemarkKind::Applied, "nests transformed"),
            Err(_) => (RemarkKind::Missed, "nests declined"),
        };
        for name in self.outcome.iter().flatten().chain([&stat]) {
            cx.count(name, 1);
        }
        cx.remark(kind, func, Some(header), self);
    }
}

impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.outcome {
            Ok(names) if names.is_empty() => write!(f, "regenerated")?,
            Ok(names) => write!(f, "{}", names.join(", "))?,
            Err(refusal) => refusal.fmt(f)?,
        }
        let Some(Census {
            counts,
            parallel_loops,
            ..
        }) = &self.census
        else {
            return Ok(());
        };
        let counts = counts.map(|(name, count)| format!("{name}: {count}"));
        write!(f, " ({}", counts.join(", "))?;
        if !parallel_loops.is_empty() {
            let headers: Vec<_> = parallel_loops.iter().map(Block::to_string).collect();
            write!(f, "; free of dependences: {}", headers.join(", "))?;
        }
        write!(f, ")")
    }
}

/// Whether a loop of `schedule` runs statements of two outermost loops.
pub(super) fn fuses_nests(model: &Model, schedule: &Schedule) -> bool {
    schedule.nodes().any(|node| {
        let nests = (node.statements()).map(|at| model.statements[at].loops.first());
        let nests: Vec<_> = nests.flatten().map(|&lp| model.loops[lp].header).collect();
        matches!(node, Schedule::Loop { .. }) && nests.iter().any(|&own| own != nests[0])
    })
}

/// The transformations that `schedule` makes, by the names of their counters.
pub(super) fn transformations(
    model: &Model,
    schedule: &Schedule,
    code: &[Code],
) -> Vec<&'static str> {
    let (mut axes, mut lanes, mut loops) = (Vec::<&Axis>::new(), Vec::new(), Vec::new());
    let (mut tiled, mut blocked, mut interchanged) = (false, false, false);
    for node in schedule.nodes() {
        match node {
            Schedule::Loop { depth, body, .. } => {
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
    let fuses_nests = fuses_nests(model, schedule);
    let has_lanes = |is_wanted: fn(Lanes) -> bool| {
        lanes.iter().any(|&own| is_wanted(own)) || has_loop(code, &|lp| is_wanted(lp.lanes))
    };
    let found = [
        ("fused with the next nest", fuses_nests),
        ("distributed", (0..model.loops.len()).any(is_split)),
        (
            "fused",
            !fuses_nests && loops.iter().any(|originals| originals.len() > 1),
        ),
        ("interchanged", interchanged),
        ("skewed", axes.iter().any(is_skewed)),
        ("tiled", tiled),
        ("blocked", blocked),
        ("packed", has_loop(code, &|lp| lp.packing.is_some())),
        ("jammed", has_lanes(|own| matches!(own, Lanes::Jammed(_)))),
        (
            "vectorized",
            has_lanes(Lanes::is_vector) || has_loop(code, &|lp| lp.prefix.is_some()),
        ),
    ];
    found
        .into_iter()
        .filter(|own| own.1)
        .map(|own| own.0)
        .collect()
}
