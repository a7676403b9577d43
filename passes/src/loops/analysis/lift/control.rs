//! Branches: those inside the loop become selections, and the others exits.

use super::{Lifter, Path, read};
use crate::analysis::expr::Expr;
use crate::ir::flow::{Edge, ends_badly};
use crate::loops::Refusal;
use crate::loops::analysis::body::Exit;
use cranelift_codegen::ir::condcodes::IntCC;
use cranelift_codegen::ir::{Block, Inst, Opcode};

const MAX_CASES: usize = 64;

impl Lifter<'_> {
    /// Merges the arguments and the facts of the edges into `block`.
    pub(super) fn enter(&mut self, block: Block) -> Result<(), Refusal> {
        let edges = self.flow.incoming(block);
        if edges
            .iter()
            .any(|edge| self.position(edge.source) >= self.ends.len())
        {
            return Err(Refusal::Irreducible);
        }
        let args = edges.iter().map(|&edge| self.arguments(edge));
        let args = args.collect::<Result<Vec<_>, _>>()?;
        for (index, &param) in self.func.dfg.block_params(block).iter().enumerate() {
            let incoming: Vec<_> = args.iter().map(|args| args[index]).collect();
            let merged = self.merge(block, &incoming);
            self.values.insert(param, merged);
        }

        let paths: Vec<Path> = edges.iter().map(|&edge| self.path_along(edge)).collect();
        let mut path = paths[0].clone();
        path.certain
            .retain(|access| paths.iter().all(|p| p.certain.contains(access)));
        path.facts
            .retain(|fact| paths.iter().all(|p| p.facts.contains(fact)));
        if paths.len() > 1 {
            path.stored.clear();
            for &(cell, _) in paths.iter().flat_map(|path| &path.stored) {
                if path.stored.iter().all(|&(known, _)| known != cell) {
                    let incoming = paths.iter().map(|path| read(self.graph(), path, cell));
                    let incoming: Vec<_> = incoming.collect();
                    path.stored.push((cell, self.merge(block, &incoming)));
                }
            }
        }
        self.path = path;
        Ok(())
    }

    pub(super) fn path_along(&mut self, edge: Edge) -> Path {
        let (path, conditions) = &self.ends[self.position(edge.source)];
        let mut path = path.clone();
        if let Some(&holds) = conditions.get(edge.index) {
            path.facts.extend(self.translator.graph.conjuncts(holds));
        }
        path
    }

    /// The value at `block` of something that is `incoming[i]` along its `i`th edge.
    fn merge(&mut self, block: Block, incoming: &[Expr]) -> Expr {
        if incoming.iter().all(|&e| e == incoming[0]) {
            return incoming[0];
        }
        let fork = self
            .flow
            .domtree
            .idom(block)
            .expect("a block after the header");
        let edges = self.flow.incoming(block);
        let along = |edge| edges.iter().position(|&e| e == edge).map(|i| incoming[i]);
        self.choose(fork, block, &along, None)
    }

    /// The condition under which an iteration that stays in the loop reaches `block`.
    fn reaches(&mut self, block: Block) -> Expr {
        let [no, yes] = [false, true].map(|value| self.graph().boolean(value));
        if block == self.lp.header() {
            return yes;
        }
        let func = self.func;
        let along = |edge: Edge| (edge.target(func) == block).then_some(yes);
        self.choose(self.lp.header(), block, &along, Some(no))
    }

    /// Selects, by the branches from `from` on, among the values that `along` gives the edges into
    /// `to`. A path that avoids `to` yields `bypass`. A path out of the loop does not matter.
    fn choose(
        &mut self,
        from: Block,
        to: Block,
        along: &dyn Fn(Edge) -> Option<Expr>,
        bypass: Option<Expr>,
    ) -> Expr {
        let (first, last) = (self.position(from), self.position(to));
        let mut chosen = vec![None; last];
        for position in (first..last).rev() {
            let edges = Edge::leaving(self.func, self.lp.blocks()[position]);
            let arms = edges.filter_map(|edge| {
                let target = self.lp.position(edge.target(self.func))?;
                let ahead = (position + 1..last).contains(&target);
                Some((
                    edge.index,
                    along(edge).or(if ahead { chosen[target] } else { bypass })?,
                ))
            });
            let arms: Vec<_> = arms.collect();
            let (g, conditions) = (&mut self.translator.graph, &self.ends[position].1);
            // The conditions exclude each other, so the first arm can stand for all that equal it.
            chosen[position] = arms.first().map(|&(_, usual)| {
                let others = arms.iter().filter(|arm| arm.1 != usual);
                others.fold(usual, |rest, &(index, arm)| {
                    g.select(conditions[index], arm, rest)
                })
            });
        }
        chosen[first].expect("a way from a dominator")
    }

    /// Notes the exits of `inst`, and returns the condition of each edge if there is a choice.
    pub(super) fn control(
        &mut self,
        block: Block,
        inst: Inst,
        args: &[Expr],
    ) -> Result<Vec<Expr>, Refusal> {
        let (func, &[operand]) = (self.func, args) else {
            return Ok(Vec::new());
        };
        let edges: Vec<Edge> = Edge::leaving(func, block).take(MAX_CASES + 2).collect();
        let g = self.graph();
        let set = g.truth(operand);
        let conditions = match func.dfg.insts[inst].opcode() {
            Opcode::Brif => vec![set, g.not(set)],
            Opcode::BrTable if edges.len() > MAX_CASES + 1 => {
                return Err(Refusal::TooLarge("cases"));
            }
            Opcode::BrTable => {
                let cases = edges.len() as u32 - 1;
                let default = g.compare_const(IntCC::UnsignedGreaterThanOrEqual, operand, cases);
                let cases = (0..cases).map(|case| g.compare_const(IntCC::Equal, operand, case));
                [default].into_iter().chain(cases).collect()
            }
            opcode => {
                let stay = if opcode == Opcode::Trapz {
                    set
                } else {
                    g.not(set)
                };
                self.exit(block, stay, None);
                return Ok(Vec::new());
            }
        };
        let is_inner = |edge: &Edge| self.lp.contains(edge.target(func)) && *edge != self.back_edge;
        if edges.iter().all(is_inner) {
            self.effects.branches.extend(&conditions);
        }
        for (edge, &taken) in edges.into_iter().zip(&conditions) {
            if !self.lp.contains(edge.target(func)) && edge != self.back_edge {
                let (stay, args) = (self.graph().not(taken), self.arguments(edge)?);
                self.exit(block, stay, Some((edge, args)));
            }
        }
        Ok(conditions)
    }

    pub(super) fn exit(&mut self, block: Block, stay: Expr, branch: Option<(Edge, Vec<Expr>)>) {
        let parts = self.graph().conjuncts(stay);
        if parts.iter().all(|part| self.path.facts.contains(part)) {
            return;
        }
        let func = self.func;
        let exit = Exit {
            stay,
            reached: self.reaches(block),
            is_rare: branch
                .as_ref()
                .is_none_or(|(edge, _)| ends_badly(func, edge.target(func))),
            branch,
            position: self.effects.accesses.len(),
        };
        self.effects.exits.push(exit);
    }
}
