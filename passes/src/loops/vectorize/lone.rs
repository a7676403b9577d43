//! Makes the kernels of an innermost loop that stands alone. Changes nothing.

use super::entry::Bounds;
use super::plan::{Length, SHORT_ROW};
use super::strides::Guess;
use super::warm_up;
use crate::analysis::expr::Graph;
use crate::analysis::machine::Machine;
use crate::budget::Budget;
use crate::ir::flow::Loop;
use crate::loops::Refusal;
use crate::loops::analysis::{Access, Body, Group, Polls, Restart, Spaces, Test, Translator};
use crate::loops::form::LoopForm;
use crate::loops::kernel::{Chunks, Code, Departure, Exit, Innermost, Kernel, Stage, Trace};
use crate::pass::PassContext;
use cranelift_codegen::ir::{Block, Function, Opcode, types};

/// The estimated speed-ups from which on the other kind of lanes is not tried.
const GOOD_GAIN_OF_ITERATIONS: f64 = 1.6;
const GOOD_GAIN_OF_STATEMENTS: f64 = 3.5;

/// One loop, and what its kernels are planned for.
#[derive(Clone, Copy)]
pub(super) struct Planner<'a> {
    pub form: &'a LoopForm,
    pub lp: &'a Loop,
    pub surroundings: Surroundings,
    pub cx: &'a PassContext<'a>,
    pub target: Machine,
    pub budget: &'a Budget,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Surroundings {
    None,
    Loop,
    /// A nest that has a fast copy of its own.
    CopiedNest,
}

/// A loop's graph and memories, and how its fast copy is entered.
#[derive(Clone)]
struct Lifting<'a> {
    translator: Translator,
    spaces: Spaces,
    restart: Option<Restart<'a>>,
}

impl Planner<'_> {
    /// At least one kernel. The first whose tests pass is to run.
    pub fn kernels(&self, trace: &mut Trace) -> Result<Vec<Kernel>, Refusal> {
        self.require_trips(2)?;
        let polls = Polls::of(&self.form.func, self.cx.host, self.lp)?;
        let mut translator = Translator::new(self.budget.clone());
        let restart = polls.as_ref().map(|polls| Restart {
            polls,
            done: Some(translator.graph.fresh(types::I64)),
        });
        match self.alternatives(translator, restart, trace) {
            // Such are the searches of tokenizers and matchers. A copy takes registers from the loop around it.
            Err(Refusal::EarlyExit) if self.surroundings != Surroundings::None => {
                Err(Refusal::InnerSearch)
            }
            Err(refusal @ (Refusal::EarlyExit | Refusal::Lag)) => {
                let polls = &polls.unwrap_or_else(|| Polls::none(self.lp));
                let restart = Some(Restart { polls, done: None });
                let translator = Translator::new(self.budget.clone());
                // What keeps a search from vectors is mostly that it is one.
                let is_telling = |why: &Refusal| {
                    matches!(why, Refusal::CostlyLanes { .. } | Refusal::OverBudget)
                };
                (self.alternatives(translator, restart, trace))
                    .map_err(|why| Some(why).filter(is_telling).unwrap_or(refusal))
            }
            outcome => outcome,
        }
    }

    /// Refuses a loop whose mean trip count in the profile is below `least`.
    fn require_trips(&self, least: u64) -> Result<(), Refusal> {
        let Self { form, lp, cx, .. } = self;
        let mean = cx.host.profile().and_then(|profile| {
            let preheader = lp.entries(&form.flow).next()?.source;
            (profile.count(lp.header())?).checked_div(profile.count(preheader)?)
        });
        mean.filter(|&mean| mean < least)
            .map_or(Ok(()), |mean| Err(Refusal::FewIterations(mean)))
    }

    /// A kernel for each guess at the strides that pays, and then one for any strides.
    fn alternatives(
        &self,
        translator: Translator,
        restart: Option<Restart>,
        trace: &mut Trace,
    ) -> Result<Vec<Kernel>, Refusal> {
        let mut general = Lifting {
            translator,
            spaces: Spaces::default(),
            restart,
        };
        let (body, mut kernels) = (self.body(&mut general)?, Vec::new());
        let guesses = match self.surroundings {
            Surroundings::CopiedNest => Vec::new(),
            _ => Guess::all_for(&mut general.translator.graph, &body, self.cx.host.profile()),
        };
        for guess in guesses {
            let mut lifting = general.clone();
            lifting.translator.guesses = guess.memo(&mut lifting.translator.graph);
            let body = self.body(&mut lifting);
            let planned = body.and_then(|body| {
                self.plan(&mut lifting, body, (Group::Iterations, Some(&guess)), trace)
            });
            kernels.extend(planned.and_then(|own| self.kernel(lifting, own)));
        }
        let planned = self.plan_either(&mut general, body, trace);
        let short = (planned.as_ref().ok())
            .filter(|own| kernels.is_empty() && self.may_have_short_rows(own))
            .map(|own| (general.clone(), own.without_lanes()));
        match planned.and_then(|own| self.kernel(general, own)) {
            Err(refusal) if kernels.is_empty() => return Err(refusal),
            kernel => kernels.extend(kernel),
        }
        if let Some(short) = short.and_then(|(lifting, own)| self.for_short_rows(lifting, own)) {
            // Its test of the count asks for less than the other's.
            (kernels[0].chunks.iter_mut()).for_each(|chunks| chunks.is_promising = None);
            kernels.push(short);
            return Ok(kernels);
        }
        let warm_up_of = |own: &Kernel| own.chunks.as_ref().and_then(|own| own.warm_up);
        let first = warm_up_of(&kernels[0]);
        kernels.retain(|own| warm_up_of(own) == first);
        // One test before the loop cannot speak for several kernels.
        if kernels.len() > 1 {
            let chunks = kernels.iter_mut().flat_map(|own| &mut own.chunks);
            chunks.for_each(|chunks| chunks.is_promising = None);
        }
        Ok(kernels)
    }

    /// Whether `planned` runs over bytes within another loop, and would leave a short row to the original.
    fn may_have_short_rows(&self, planned: &Innermost) -> bool {
        let lanes = planned.in_lanes();
        let least = lanes.min_iterations * planned.iteration.copies as u64;
        self.surroundings == Surroundings::Loop
            && lanes.group == Group::Iterations
            && u64::from(lanes.shape.period) > SHORT_ROW
            && least > SHORT_ROW
            && !planned.body.is_warm
    }

    fn for_short_rows(&self, mut lifting: Lifting, mut innermost: Innermost) -> Option<Kernel> {
        let (g, spaces) = (&mut lifting.translator.graph, &lifting.spaces);
        innermost.count.constant_bound(g).is_none().then_some(())?;
        (innermost.choose_lanes(g, (spaces, Bounds::Tested), (self.target, Length::Short))).ok()?;
        let kernel = self.kernel(lifting, innermost).ok()?;
        Some(Kernel {
            near_tests: 0,
            ..kernel
        })
    }

    fn body(&self, lifting: &mut Lifting) -> Result<Body, Refusal> {
        Body::of(
            (&self.form.func, &self.form.flow, self.lp),
            self.cx.host,
            lifting.restart,
            &mut lifting.translator,
            &mut lifting.spaces,
        )
    }

    /// Puts iterations in lanes, or statements, whichever gains more.
    fn plan_either(
        &self,
        lifting: &mut Lifting,
        body: Body,
        trace: &mut Trace,
    ) -> Result<Innermost, Refusal> {
        let groups = match is_wide(&mut lifting.translator.graph, &body) {
            _ if body.is_warm => &[Group::Iterations][..],
            true => &[Group::Statements, Group::Iterations],
            false => &[Group::Iterations, Group::Statements],
        };
        let (mut best, gain) = (Err(Refusal::NoPacks), |own: &Innermost| own.in_lanes().gain);
        for &group in groups {
            match (
                self.plan(lifting, body.clone(), (group, None), trace),
                &best,
            ) {
                (Ok(own), Ok(other)) if gain(&own) <= gain(other) => {}
                (Ok(own), _) => best = Ok(own),
                (Err(why), Err(_)) if group == Group::Iterations => best = Err(why),
                (Err(_), _) => {}
            }
            let enough = match group {
                Group::Iterations => GOOD_GAIN_OF_ITERATIONS,
                Group::Statements => GOOD_GAIN_OF_STATEMENTS,
            };
            if best.as_ref().is_ok_and(|own| gain(own) >= enough) {
                break;
            }
        }
        best
    }

    fn plan(
        &self,
        lifting: &mut Lifting,
        body: Body,
        (group, guess): (Group, Option<&Guess>),
        trace: &mut Trace,
    ) -> Result<Innermost, Refusal> {
        let (g, spaces) = (&mut lifting.translator.graph, &lifting.spaces);
        let mut innermost = Innermost::of(g, spaces, body, group)?;
        if self.surroundings == Surroundings::CopiedNest
            && (group == Group::Statements || innermost.streams.have_pitch())
        {
            return Err(Refusal::InCopiedNest);
        }
        if let Some(guess) = guess {
            innermost
                .count
                .tests
                .extend(guess.tests(g).into_iter().map(Test::Holds));
            innermost.guessed = guess.values().collect();
        }
        if let Some(restart) = lifting.restart {
            innermost.limit_by(g, restart.polls, self.cx.limits.poll_work)?;
        }
        if group == Group::Statements {
            innermost.choose_packs(g, spaces, self.target)?;
            return Ok(innermost);
        }
        trace.show(Stage::Lifted, g, spaces, |text| text.innermost(&innermost));
        // The copies of a row are streams of their own, which a rolled store could not find.
        if !(innermost.streams.0.iter()).any(|own| own.stores && own.pitch.is_some()) {
            innermost.iteration = innermost.iteration.rerolled(g, spaces);
        }
        trace.show(Stage::Rescheduled, g, spaces, |text| {
            text.innermost(&innermost)
        });
        innermost.choose_lanes(g, (spaces, Bounds::Tested), (self.target, Length::Any))?;
        Ok(innermost)
    }

    fn kernel(&self, lifting: Lifting, mut innermost: Innermost) -> Result<Kernel, Refusal> {
        let (
            Self {
                form, lp, target, ..
            },
            mut graph,
        ) = (*self, lifting.translator.graph);
        let (g, spaces) = (&mut graph, lifting.spaces);
        let least = innermost.in_lanes().min_iterations;
        self.require_trips(least / 2)?;
        let warm_up = (innermost.body.is_warm.then(|| warm_up::of(g, &innermost))).transpose()?;
        let mut chunks = lifting.restart.map(|Restart { polls, done }| {
            let done = done.unwrap_or_else(|| g.fresh(types::I64));
            Chunks {
                start: polls.start,
                back_edge: lp.back_edges(&form.flow).next().expect("a back edge"),
                done,
                warm_up,
                unrolled: (polls.carried.is_empty() && innermost.is_search())
                    .then(|| warm_up::copies((&form.func, lp), (self.cx.host, &spaces), &innermost))
                    .flatten()
                    .map(|copies| (lp.clone(), copies)),
                is_promising: None,
                has_fuel: innermost.count.fuel.map(|fuel| fuel.allows(g, least)),
                meter: None,
                is_long: None,
                end: match warm_up {
                    Some(own) => g.binary_const(
                        Opcode::Iadd,
                        innermost.iteration.finals[own.counter],
                        own.distance(),
                    ),
                    None => g.add(done, innermost.iteration.done),
                },
            }
        });

        let lanes = innermost.lanes.as_mut().expect("lanes were chosen");
        let tests = std::mem::take(&mut lanes.tests);
        // A copy that nearly always runs would only pay for the call.
        let may_be_short = g.as_const(lanes.iterations).is_none();
        if let Some(chunks) = chunks.as_mut().filter(|_| warm_up.is_none()) {
            chunks.test_early(g, &tests, &form.func, lp);
        }
        let blocks = tests.len() + 5 * lanes.bodies.len() + 3 * chunks.iter().len();
        let unrolled = chunks.iter().flat_map(|own| &own.unrolled);
        let copies = unrolled.map(|own| own.1 as usize - 1).sum::<usize>();
        let copied = copies * lp.insts(&form.func).count();
        self.budget.afford_code(
            g.reachable(tests.iter().copied()).len() + innermost.size() + copied / 2,
            blocks + copies * lp.blocks().len(),
        )?;
        let is_nested = self.surroundings != Surroundings::None;
        let near_tests = match innermost.is_search() {
            // Cranelift would hoist their parts to where the shortest search pays for them.
            true => 0,
            false => near_tests(tests.len(), is_nested) * usize::from(may_be_short),
        };
        Ok(Kernel {
            header: lp.header(),
            target,
            graph,
            spaces,
            chunks,
            near_tests,
            tests,
            parameters: Default::default(),
            scalars: Vec::new(),
            globals: Vec::new(),
            is_hot: false,
            scratch_bytes: 0,
            exit: exit(&form.func, lp.header(), &innermost),
            body: vec![Code::Innermost(Box::new(innermost))],
        })
    }
}

/// Whether the iterations of `body` lie so far apart that lanes for them would be mostly shuffles.
fn is_wide(g: &mut Graph, body: &Body) -> bool {
    let is_far = |own: &Access| {
        let stride = g
            .as_strided(own.cell.address)
            .map(|own| own.1.unsigned_abs());
        let size = u64::from(own.cell.ty.bytes());
        g.is_regular(own.cell.address) && stride.is_none_or(|stride| stride > 16 * size)
    };
    body.effects.accesses.iter().any(is_far)
}

/// How many of a loop's tests stay beside it. The last is of the bounds, and hardly ever fails. Within
/// another loop, Cranelift hoists the parts of all that stay, which then take the original's registers.
/// Elsewhere each still adds an edge into the original, with its moves.
fn near_tests(tests: usize, is_nested: bool) -> usize {
    let likely = if tests > 1 { tests - 1 } else { tests };
    likely.min(if is_nested { 2 } else { 6 })
}

fn exit(func: &Function, header: Block, lp: &Innermost) -> Exit {
    let params = func.dfg.num_block_params(header);
    let args = lp.iteration.finals[..params].to_vec();
    let Some(closing) = &lp.iteration.closing else {
        return Exit::Resume(args);
    };
    let values = closing.edge.args(func).filter_map(|arg| arg.as_value());
    let departure = Departure {
        edge: closing.edge,
        results: values.zip(closing.args.iter().copied()).collect(),
    };
    Exit::Branch {
        stay: closing.stay,
        args,
        departure,
    }
}
