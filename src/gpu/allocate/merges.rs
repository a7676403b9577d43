//! Decides which blocks need a parameter for which variables.
//!
//! Dominance frontiers would grow with the square of a nest's depth. Structured code needs none: one
//! sweep over the blocks where a variable is live finds where two of its values meet.

use super::graph::Graph;
use super::writes::Write;
use crate::gpu::program::Program;

/// For each block, the variables that need a parameter there.
pub(super) fn variables(program: &Program, graph: &Graph, writes: &[Write]) -> Vec<Vec<usize>> {
    let count = graph.blocks.len();
    let mut merged = vec![Vec::new(); count];
    // By block, the last variable that it was found to write, and to need at its start.
    let (mut written, mut live) = (vec![usize::MAX; count], vec![usize::MAX; count]);
    // By block, where the value that the variable has at its end was made.
    let mut origins = vec![None; count];
    for (variable, Mentions { writers, readers }) in mentions(program, graph, writes) {
        for &block in &writers {
            (written[block], origins[block]) = (variable, Some(block));
        }
        readers.iter().for_each(|&block| live[block] = variable);
        let mut range = readers.clone();
        graph.walk_back(readers, |block| {
            let is_new = written[block] != variable
                && std::mem::replace(&mut live[block], variable) != variable;
            range.extend(is_new.then_some(block));
            is_new
        });
        range.sort_unstable();
        for block in range {
            let sources = graph.blocks[block].predecessors.iter();
            let mut arriving = sources.filter(|&&from| from < block).map(|&b| origins[b]);
            let mut origin = arriving.next().flatten();
            if arriving.any(|other| other != origin) || is_rewritten(graph, block, &writers) {
                merged[block].push(variable);
                origin = Some(block);
            }
            if written[block] != variable {
                origins[block] = origin;
            }
        }
    }
    merged
}

/// Whether `header` starts a loop that goes around again after one of `writers`.
fn is_rewritten(graph: &Graph, header: usize, writers: &[usize]) -> bool {
    let latch = graph.blocks[header].predecessors.last().copied();
    let Some(latch) = latch.filter(|&latch| latch >= header) else {
        return false;
    };
    let later = &writers[writers.partition_point(|&block| block < header)..];
    let mut within = later.iter().take_while(|&&block| block <= latch);
    within.any(|&block| graph.blocks[block].successors.iter().any(|&to| to <= latch))
}

/// Blocks, in rising order.
#[derive(Clone, Default)]
struct Mentions {
    writers: Vec<usize>,
    /// Those that read the variable before they write it.
    readers: Vec<usize>,
}

fn mentions(
    program: &Program,
    graph: &Graph,
    writes: &[Write],
) -> impl Iterator<Item = (usize, Mentions)> {
    let mut all = vec![Mentions::default(); program.variables.len()];
    for (block, node) in graph.blocks.iter().enumerate() {
        let add = |blocks: &mut Vec<usize>| {
            blocks.extend((blocks.last() != Some(&block)).then_some(block));
        };
        for index in node.insts.clone().filter(|&i| writes[i] != Write::Dead) {
            let inst = &program.kernel.code[index];
            let kept = inst.written().filter(|_| writes[index] == Write::Keeps);
            for variable in inst.reads().chain(kept).filter_map(|o| program.varying(o)) {
                if all[variable].writers.last() != Some(&block) {
                    add(&mut all[variable].readers);
                }
            }
            if let Some(variable) = program.varying_result(inst) {
                add(&mut all[variable].writers);
            }
        }
    }
    let all = all.into_iter().enumerate();
    all.filter(|(_, mentions)| !mentions.readers.is_empty())
}
