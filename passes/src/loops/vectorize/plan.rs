//! Takes an innermost loop from one iteration's expressions to vector code that pays.

use super::body::Setting;
use super::entry::{self, Bounds};
use super::{arms, forwarding, speculate};
use crate::analysis::expr::Graph;
use crate::analysis::machine::Machine;
use crate::loops::Refusal;
use crate::loops::analysis::{
    Body, Count, Gather, Group, Iteration, MAX_OFFSET, Spaces, Streams, Test,
};
use crate::loops::cost::{self, ENTERING, MISPREDICTIONS};
use crate::loops::kernel::{InLanes, Innermost, Shape, VectorBody};

/// One group alone overlaps with no other, so it takes longer than its instructions suggest.
const MIN_GROUPS: u64 = 2;
/// A search may end at once, so its vector code must gain this much more than another loop's.
const SEARCH_GAIN: f64 = 2.0;

/// The elements in a row of a codec's block.
pub(super) const SHORT_ROW: u64 = 8;

/// How long a loop is taken to be.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Length {
    Any,
    /// Too short for a copy of that kind, but with a [`SHORT_ROW`] at least. Its copy stays in its function.
    Short,
}

impl Innermost {
    pub(super) fn of(
        g: &mut Graph,
        spaces: &Spaces,
        body: Body,
        group: Group,
    ) -> Result<Self, Refusal> {
        let gathers = Gather::all_of(g, &body)?;
        let streams = Streams::of(g, &body, &gathers)?;
        let (mut iteration, mut count) = Iteration::of(g, spaces, &body)?;
        if group == Group::Iterations {
            if count.is_search && !body.is_warm {
                return Err(Refusal::EarlyExit);
            }
            streams.check_rows(&body)?;
            iteration.find_reductions(g, &mut count.tests)?;
        }
        if iteration.roots().is_empty() {
            return Err(Refusal::NoWork);
        }
        if count.is_search && body.is_warm {
            // Its own bound may be missing, or lie past the heap.
            let rooms = Vec::from_iter(streams.0.iter().filter_map(|own| own.room(g, spaces)));
            rooms.first().ok_or(Refusal::EarlyExit)?;
            count.tests.splice(..0, rooms.into_iter().map(Test::Limit));
        }
        Ok(Self {
            body,
            streams,
            gathers,
            iteration,
            count,
            guessed: Vec::new(),
            lanes: None,
        })
    }

    fn shape(&self, g: &mut Graph, target: Machine, length: Length) -> Result<Shape, Refusal> {
        let (whole, iteration) = (Shape::of(g, &self.iteration, target), &self.iteration);
        if length == Length::Short {
            let count = SHORT_ROW / iteration.copies as u64;
            return (whole.shortened(g, iteration, count, target)).ok_or(Refusal::NoShuffle);
        }
        let count = self.count.constant_bound(g);
        Ok((count.and_then(|own| whole.shortened(g, iteration, own, target))).unwrap_or(whole))
    }

    pub(super) fn choose_lanes(
        &mut self,
        g: &mut Graph,
        (spaces, bounds): (&Spaces, Bounds),
        (target, length): (Machine, Length),
    ) -> Result<(), Refusal> {
        let shape = self.shape(g, target, length)?;
        let group = i64::from(shape.period) / self.iteration.copies;
        let is_long = |needed| match self.count.likely_most < needed {
            true => Err(Refusal::TooShort { needed }),
            false => Ok(needed),
        };
        is_long(group as u64)?;
        // The tests are built twice, as their cost decides the minimum that they ask for. Most
        // loops fail this trial, which spares them the search for lanes.
        let (trial, iterations) =
            entry::tests(g, (self, spaces, bounds), group, group as u64, &[])?;
        let mut groups = if g.as_signed(iterations) == Some(group) || length == Length::Short {
            1
        } else {
            MIN_GROUPS
        };
        is_long(groups * group as u64)?;

        let setting = Setting {
            streams: &self.streams,
            spaces,
            shape,
            target,
            is_search: self.count.is_search,
        };
        let mut bodies = bodies(g, &self.iteration, setting)?;
        let mut testing = g.reachable(trial.iter().copied()).len() as u32 * 2 / 3;
        if g.as_const(iterations).is_none() && length == Length::Any {
            testing += MISPREDICTIONS;
            if bounds == Bounds::Tested {
                testing += ENTERING;
            }
        }
        let mut scalar = self.body.effects.weight.times(group);
        if self.count.is_search {
            (scalar.least, scalar.most) = (scalar.least / SEARCH_GAIN, scalar.most / SEARCH_GAIN);
            // The warm-up has shown what there is to know of its length.
            testing = 0;
        }
        let rare = cost::costly_streams(&self.streams, self.body.effects.weight);
        let mut stalls = Vec::new();
        for body in &mut bodies {
            body.unroll = if length == Length::Short {
                1
            } else {
                body.unroll
            };
            fit_unrolling(body, &self.streams, group, &self.count)?;
            let paying = self.paying_iterations(g, (body, group), &trial)?;
            // Branches can be mispredicted, so arms are skipped only where masks alone could lose.
            let earning = match cost::break_even(body, testing, (scalar, shape.period)) {
                Ok(earning) if rare.is_empty() && !cost::is_slowed_by_arms(body, scalar) => earning,
                _ => {
                    arms::add(body, shape.period, &rare)?;
                    cost::break_even(body, testing, (scalar, shape.period))?
                }
            };
            groups = groups.max(paying.div_ceil(group as u64)).max(earning);
            stalls.extend(forwarding::stalls(
                body,
                &self.streams,
                group,
                scalar.least,
            )?);
        }
        let min_iterations = is_long(groups * group as u64)?;
        if length == Length::Short && groups > 1 {
            return Err(Refusal::TooShort {
                needed: min_iterations,
            });
        }

        let (tests, iterations) =
            entry::tests(g, (self, spaces, bounds), group, min_iterations, &stalls)?;
        self.lanes = Some(InLanes {
            group: Group::Iterations,
            shape,
            tests,
            iterations,
            min_iterations,
            gain: scalar.at(0.5) / target.against_scalar(bodies[0].cost.max(1).into()),
            may_stall: !stalls.is_empty(),
            bodies,
        });
        Ok(())
    }
}

fn bodies(
    g: &mut Graph,
    iteration: &Iteration,
    setting: Setting,
) -> Result<Vec<VectorBody>, Refusal> {
    let mut general = VectorBody::of(g, iteration, setting)?;
    // Guesses are optional, so they must leave enough to finish without them.
    let whole = g.budget.clone();
    g.budget = whole.share(whole.left() / 2);
    let special = speculate::body(g, iteration, setting, &general);
    g.budget = whole;
    if special.is_some() {
        general.unroll = 1;
    }
    Ok(special.into_iter().chain([general]).collect())
}

/// Unrolls no further than the loop is long, or than one checked address reaches.
fn fit_unrolling(
    body: &mut VectorBody,
    streams: &Streams,
    group: i64,
    count: &Count,
) -> Result<(), Refusal> {
    let reaches = |iterations| {
        let mut extents = streams.0.iter().map(|stream| stream.extent(iterations));
        extents.all(|extent| extent.end - extent.start <= MAX_OFFSET)
    };
    while body.unroll > 0 {
        let iterations = group * body.unroll as i64;
        if iterations as u64 <= count.likely_most && reaches(iterations) {
            return Ok(());
        }
        body.unroll /= 2;
    }
    Err(Refusal::TooLarge("the spread of accesses"))
}
