//! Says what a nest is, and what its schedule does to it.

use super::dependences::parallel_loops;
use super::model::Model;
use super::plan::Analysis;
use super::region::Region;
use super::schedule::{Axis, Schedule};
use crate::loops::Refusal;
use crate::loops::kernel::{Code, Lanes, has_loop};
use crate::pass::PassContext;
use cranelift_codegen::ir::Block;
use std::fmt;

const TILED: &str = "tiled";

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

/// One thing that was done to a nest.
pub(super) struct Transformation {
    /// The name of its counter.
    name: &'static str,
    /// Its sizes, in iterations.
    sizes: Vec<i64>,
}

/// What came of one nest.
pub(super) struct Summary {
    pub outcome: Result<Vec<Transformation>, Refusal>,
    pub census: Option<Census>,
}

impl Summary {
    pub fn count(&self, cx: &mut PassContext) {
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
        let stat = self
            .outcome
            .as_ref()
            .map_or("nests declined", |_| "nests transformed");
        for name in self
            .outcome
            .iter()
            .flatten()
            .map(|own| own.name)
            .chain([stat])
        {
            cx.count(name, 1);
        }
    }
}

impl fmt::Display for Transformation {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(self.name)?;
        let leads = std::iter::once(" by ").chain(std::iter::repeat(" and "));
        leads
            .zip(&self.sizes)
            .try_for_each(|(lead, size)| write!(f, "{lead}{size}"))
    }
}

/// The census is for those who read CLIF.
impl fmt::Display for Summary {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match &self.outcome {
            Ok(all) if all.is_empty() => write!(f, "regenerated")?,
            Ok(all) => write!(
                f,
                "{}",
                Vec::from_iter(all.iter().map(ToString::to_string)).join(", ")
            )?,
            Err(refusal) if f.alternate() => refusal.fmt(f)?,
            Err(refusal) => write!(f, "its loops keep their order, as {refusal}")?,
        }
        let Some(Census {
            counts,
            parallel_loops,
            ..
        }) = self.census.as_ref().filter(|_| f.alternate())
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

/// The transformations that `schedule` makes.
pub(super) fn transformations(
    model: &Model,
    schedule: &Schedule,
    code: &[Code],
) -> Vec<Transformation> {
    let (mut axes, mut lanes, mut loops) = (Vec::<&Axis>::new(), Vec::new(), Vec::new());
    let (mut tiles, mut blocked, mut interchanged) = (Vec::new(), false, false);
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
            Schedule::Tile { axis, size, .. } => {
                axes.push(axis);
                tiles.extend((!tiles.contains(size)).then_some(*size));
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
        (TILED, !tiles.is_empty()),
        ("blocked", blocked),
        ("packed", has_loop(code, &|lp| lp.packing.is_some())),
        (
            "unrolled in an outer loop",
            has_lanes(|own| matches!(own, Lanes::Jammed(_))),
        ),
        (
            "vectorized",
            has_lanes(Lanes::is_vector) || has_loop(code, &|lp| lp.prefix.is_some()),
        ),
    ];
    found
        .into_iter()
        .filter(|own| own.1)
        .map(|(name, _)| Transformation {
            name,
            sizes: if name == TILED {
                tiles.clone()
            } else {
                Vec::new()
            },
        })
        .collect()
}
