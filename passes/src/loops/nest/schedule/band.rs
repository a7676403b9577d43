//! Tiles a group of statements along axes on which no dependence runs backwards.
//!
//! Statements with different loops are embedded in one space: each gets a position on each axis,
//! which is one of its counters or a bound, skewed by its outermost counter and shifted. Any axes
//! that are legal one by one may be tiled and permuted together.

use super::estimate::Cost;
use super::order::by_counter;
use super::search::{Choice, Freedom, Search, cheaper};
use super::{Axis, Blocks, Dimension, Schedule, work};
use crate::analysis::sets::Poly;
use crate::loops::kernel::Lanes;
use crate::loops::nest::dependences::{Dependence, later};
use crate::loops::nest::logic::{MAX_DEPTH, counter, depth_of};
use std::rc::Rc;

const MAX_SKEW: i64 = 4;
const MAX_SHIFT: i64 = 64;
const MAX_EMBEDDINGS: usize = 64;
const MAX_KERNELS: usize = 3;
/// Cycles to find the ends of one block, and to run through its empty loops.
const BLOCK_OVERHEAD: f64 = 60.0;

/// A tile's iterations along the sum, and along the rows, of a product.
const PRODUCT_TILE: [i64; 2] = [128, 96];
/// A tile's time steps and then its sides, for stencils in one, two and three dimensions.
const STENCIL_TILES: [&[i64]; 3] = [&[128, 1024], &[12, 8, 384], &[6, 6, 16]];

/// A group that is being tiled.
#[derive(Clone, Copy)]
struct Band<'a> {
    group: &'a [usize],
    live: &'a [usize],
    path: &'a [Dimension],
    /// The statement with the most loops.
    main: usize,
    /// The depth of its outermost open loop.
    top: usize,
}

fn gap(axis: &Axis, dependence: &Dependence) -> Poly {
    later(axis.of(dependence.target)) - axis.of(dependence.source)
}

/// The distance of `dependence` on the loop at `depth`, which may be one of `axes`.
fn gap_along(axes: &[(Axis, Lanes)], dependence: &Dependence, depth: usize) -> Poly {
    match axes.iter().find(|own| own.0.depth == depth) {
        Some((axis, _)) => gap(axis, dependence),
        None => by_counter(dependence, depth),
    }
}

impl Search<'_> {
    /// The best schedule for `group` that starts with tiles or blocks.
    pub(super) fn tiled(
        &mut self,
        group: &[usize],
        live: &[usize],
        path: &[Dimension],
    ) -> Option<Choice> {
        let statements = &self.order.model.statements;
        let main = *group
            .iter()
            .rev()
            .max_by_key(|&&statement| statements[statement].depth())?;
        let (top, depth) = (path.len(), statements[main].depth());
        // Only under the original's own outer loops is a position in the path also a depth.
        let is_outer =
            |step: &Dimension| matches!(*step, Dimension::Loop(depth, Lanes::One) if depth < top);
        let is_plain = path.iter().all(is_outer);
        let is_local = |statement: usize| {
            let mut open = self.order.open_scalars(statement, path);
            open.all(|scalar| self.order.model.scalars[scalar.0].1 == statements[statement].depth())
        };
        let is_tileable =
            |&own: &usize| statements[own].common_depth(&statements[main]) >= top && is_local(own);
        if !self.is_free() || top + 2 > depth || !is_plain || !group.iter().all(is_tileable) {
            return None;
        }
        let band = Band {
            group,
            live,
            path,
            main,
            top,
        };
        let mut best = self.time_tiles(band);
        match depth - top {
            2 => best = cheaper(best, self.plane_blocks(band)),
            3 => best = cheaper(best, self.product_tiles(band)),
            _ => {}
        }
        best
    }

    fn tile_size(&self, size: i64) -> i64 {
        if self.freedom == Freedom::Stress {
            3 + size % 11
        } else {
            size
        }
    }

    /// The counters that move the cell that the main statement writes.
    fn written(&self, band: Band) -> u8 {
        work::counters_of(
            &self.order.model.statements[band.main].assign.place,
            self.order.model,
        )
    }

    /// The schedule that `inside` chooses, under a tile on each axis.
    fn under_tiles(
        &mut self,
        band: Band,
        tiles: &[(Axis, i64)],
        inside: impl FnOnce(&mut Self, Band) -> Option<Choice>,
    ) -> Option<Choice> {
        let (mut live, mut path) = (band.live.to_vec(), band.path.to_vec());
        for (axis, size) in tiles {
            live = self
                .order
                .pass(&live, self.tile_size(*size), |dependence| {
                    gap(axis, dependence)
                })?;
            path.push(Dimension::Tile(axis.clone(), self.tile_size(*size)));
        }
        let mut choice = inside(
            self,
            Band {
                live: &live,
                path: &path,
                ..band
            },
        )?;
        for (axis, size) in tiles.iter().rev() {
            let body = Rc::new(choice.schedule);
            choice.schedule = Schedule::Tile {
                axis: axis.clone(),
                size: self.tile_size(*size),
                body,
            };
        }
        // Tiles are more code, and help little where sizes turn out small.
        choice.cost.cycles *= 1.03;
        Some(choice)
    }

    /// Tiles a stencil in time: several time steps run on one part of its arrays before the next
    /// part.
    fn time_tiles(&mut self, band: Band) -> Option<Choice> {
        let depth = self.order.model.statements[band.main].depth();
        let sizes = STENCIL_TILES.get(depth - band.top - 2)?;
        let moves = |cell: &crate::loops::kernel::Cell| cell.address.has(counter(band.top));
        if self.order.model.statements[band.main]
            .assign
            .cells()
            .any(moves)
        {
            return None;
        }
        let axes =
            (band.top..).map(|depth| (0..=MAX_SKEW).find_map(|skew| self.axis(band, depth, skew)));
        let tiles: Vec<_> = sizes
            .iter()
            .zip(axes)
            .map_while(|(&size, axis)| Some((axis?, size)))
            .collect();
        (tiles.len() > 1).then_some(())?;
        self.under_tiles(band, &tiles, |search, band| {
            search.best(band.group, band.live, band.path)
        })
    }

    /// Tiles a nest like a matrix product: three loops, of which one sums into the cell that the
    /// other two select.
    fn product_tiles(&mut self, band: Band) -> Option<Choice> {
        let (written, depths) = (self.written(band), band.top..band.top + 3);
        let sum = depths.clone().rfind(|depth| written >> depth & 1 == 0)?;
        let is_row = |depth: &usize| *depth != sum && written >> depth & 1 == 1;
        let [a, b] = depths.filter(is_row).collect::<Vec<_>>()[..] else {
            return None;
        };
        let along = self.axis(band, sum, 0)?;
        let axes = [self.axis(band, a, 0)?, self.axis(band, b, 0)?];
        let is_contiguous = |axis: &Axis| self.estimator.contiguity(&[band.main], axis.depth).1;
        let across = usize::from(is_contiguous(&axes[1]) >= is_contiguous(&axes[0]));
        let (rows, columns) = (&axes[1 - across], &axes[across]);
        let tiles = [
            (along.clone(), PRODUCT_TILE[0]),
            (rows.clone(), PRODUCT_TILE[1]),
        ];
        self.under_tiles(band, &tiles, |search, band| {
            let mut best = search.best(band.group, band.live, band.path);
            let wide = match search.estimator.vector_width(&[band.main], columns.depth) {
                Some(width) => [(4, 2), (2, 4), (2, 2)]
                    .map(|(count, jam)| (Lanes::Vectors { count, width }, Lanes::Jammed(jam))),
                None => [4, 3, 2].map(|jam| (Lanes::Jammed(jam), Lanes::One)),
            };
            for (vectors, jam) in wide {
                let outer = vec![(columns.clone(), vectors), (rows.clone(), jam)];
                best = cheaper(best, search.blocks(band, outer, along.clone()));
            }
            best
        })
    }

    /// Runs a few rows at once, each skewed behind the one before if it needs that one's results.
    fn plane_blocks(&mut self, band: Band) -> Option<Choice> {
        let rows = self.axis(band, band.top, 0)?;
        let (skew, mut along) =
            (0..MAX_SKEW).find_map(|skew| Some((skew, self.axis(band, band.top + 1, skew)?)))?;
        if skew > 0 || self.written(band) >> band.top == 3 {
            // With a skew of one more, no lane waits for its neighbour in the same iteration.
            along = self.axis(band, band.top + 1, skew + 1)?;
        }
        self.blocks(band, vec![(rows, Lanes::Jammed(4))], along)
    }

    fn blocks(&mut self, band: Band, outer: Vec<(Axis, Lanes)>, inner: Axis) -> Option<Choice> {
        let (model, estimator) = (self.order.model, self.estimator);
        let axes: Vec<_> = outer
            .iter()
            .cloned()
            .chain([(inner.clone(), Lanes::One)])
            .collect();
        // A kernel's statements have the main statement's loops, or loops like them.
        let is_full = |&statement: &usize| {
            model.statements[statement].depth() == band.top + axes.len()
                && axes.iter().all(|(axis, _)| {
                    axis.of(statement)
                        .distance_from(axis.of(band.main))
                        .is_some()
                })
        };
        let full = Vec::from_iter(band.group.iter().copied().filter(is_full));
        let kernels =
            full.chunk_by(|&a, &b| model.statements[a].loops == model.statements[b].loops);
        let kernels: Vec<_> = kernels.map(<[usize]>::to_vec).collect();
        if self.freedom == Freedom::Rectangles || kernels.len() > MAX_KERNELS {
            return None;
        }

        let (mut live, mut path) = (band.live.to_vec(), band.path.to_vec());
        for (axis, lanes) in &axes {
            live = self.order.pass(&live, lanes.iterations(), |dependence| {
                gap(axis, dependence)
            })?;
            path.push(Dimension::Loop(axis.depth, *lanes));
        }
        let by_axis = |dependence: &Dependence, depth| gap_along(&axes, dependence, depth);
        for kernel in &kernels {
            let live = self.order.within(&live, kernel);
            let is_forward = |&at: &usize| {
                self.order.dependences[at].source <= self.order.dependences[at].target
            };
            let is_alike = |&other: &usize| {
                model.statements[other].domain == model.statements[kernel[0]].domain
                    && axes
                        .iter()
                        .all(|(axis, _)| axis.of(other) == axis.of(kernel[0]))
            };
            let has_code = |(axis, lanes): &(Axis, Lanes)| match *lanes {
                Lanes::Vectors { width, .. } => {
                    estimator.vector_width(kernel, axis.depth) == Some(width)
                }
                _ => true,
            };
            if !(live.iter().all(is_forward)
                && kernel.iter().all(is_alike)
                && axes.iter().all(has_code)
                && self.order.lanes_keep(&live, &path, by_axis))
            {
                return None;
            }
        }
        let blocks = Blocks {
            outer,
            inner,
            kernels,
            rest: Schedule::original(model, band.group, band.top),
        };
        Some(Choice {
            cost: self.price_blocks(&blocks, band.path),
            schedule: Schedule::Blocks(Rc::new(blocks)),
        })
    }

    /// The cost of `blocks` under `path`.
    pub(super) fn price_blocks(&mut self, blocks: &Blocks, path: &[Dimension]) -> Cost {
        let (model, estimator) = (self.order.model, self.estimator);
        let axes = blocks.outer.iter().cloned();
        let axes = Vec::from_iter(axes.chain([(blocks.inner.clone(), Lanes::One)]));
        let own = axes.iter().map(|own| Dimension::Loop(own.0.depth, own.1));
        let path = Vec::from_iter(path.iter().cloned().chain(own));
        let mut cost = Cost::default();
        for kernel in &blocks.kernels {
            let by_axis = |dependence: &Dependence, depth| gap_along(&axes, dependence, depth);
            cost.add(&self.price(kernel, &path, by_axis));
        }
        if self.freedom == Freedom::Stress {
            // Random prices favour the schedules that have the most alternatives, so this makes up
            // for that.
            cost.cycles /= 8.0;
            return cost;
        }
        let plain = (0..MAX_DEPTH).map(|depth| Dimension::Loop(depth, Lanes::One));
        let plain = Vec::from_iter(plain);
        let mut as_written = |group: &[usize]| {
            let depth = model.statements[group[0]].depth();
            self.price(group, &plain[..depth], by_counter)
        };
        for kernel in &blocks.kernels {
            let extent = |axis: &Axis| estimator.extent(kernel[0], axis.depth);
            let lanes = || {
                blocks
                    .outer
                    .iter()
                    .map(|own| (&own.0, own.1.iterations() as f64))
            };
            let ragged = lanes().map(|(axis, lanes)| lanes / extent(axis) / 2.0);
            let per_block = lanes()
                .map(|(axis, lanes)| lanes.min(extent(axis)))
                .product::<f64>()
                * extent(&blocks.inner).min(PRODUCT_TILE[0] as f64);
            cost.cycles += ragged.sum::<f64>().min(1.0) * as_written(kernel).cycles
                + estimator.instances(kernel[0]) / per_block * BLOCK_OVERHEAD;
        }
        let is_other = |own: &usize| !blocks.kernels.iter().any(|kernel| kernel.contains(own));
        for other in blocks.rest.statements().filter(is_other) {
            cost.add(&as_written(&[other]));
        }
        cost
    }

    /// Positions for all statements, given that the main one's is its counter at `depth`.
    fn axis(&self, band: Band, depth: usize, skew: i64) -> Option<Axis> {
        let statements = &self.order.model.statements;
        let slope = Poly::from(counter(band.top)) * skew;
        let limits = statements[band.main]
            .domain
            .iter()
            .filter(|poly| poly.vars().filter_map(depth_of).eq([depth]));
        let ends = limits
            .filter(|poly| poly.factor(counter(depth)) == -1)
            .map(|poly| poly + &counter(depth).into());
        let ends: Vec<Poly> = [0.into()].into_iter().chain(ends).collect();
        let candidates = |statement: usize| -> Vec<Poly> {
            let own = &statements[statement];
            if own.common_depth(&statements[band.main]) > depth {
                return vec![&slope + &counter(depth).into()];
            }
            let mut depths: Vec<_> = (band.top..own.depth()).rev().collect();
            depths.sort_by_key(|&own| own != depth);
            let counters = depths.into_iter().map(|depth| Poly::from(counter(depth)));
            let mut all: Vec<_> = counters.chain(ends.iter().cloned()).collect();
            // Without a counter of its own for this axis, a statement is best at an end of it.
            if own.depth() < statements[band.main].depth() {
                all.rotate_right(ends.len());
            }
            all.into_iter()
                .filter(|_| own.depth() > band.top || skew == 0)
                .map(|poly| poly + &slope)
                .collect()
        };
        let mut group = band.group.to_vec();
        group.sort_by_key(|&statement| statement != band.main);

        // The search is depth first, and keeps the choices that are left for each statement so far.
        let (mut positions, mut choices) = (Vec::new(), vec![candidates(group[0]).into_iter()]);
        for _ in 0..MAX_EMBEDDINGS {
            self.order
                .logic
                .budget
                .spend(60 + group.len().pow(2))
                .ok()?;
            let Some(position) = choices.last_mut()?.next() else {
                choices.pop();
                positions.pop();
                continue;
            };
            positions.push((group[positions.len()], position));
            let axis = Axis {
                positions: positions.as_slice().into(),
                depth,
            };
            match self.shifted(
                axis,
                &self.order.within(band.live, &group[..positions.len()]),
            ) {
                Some(axis) if positions.len() == group.len() => return Some(axis),
                Some(_) => choices.push(candidates(group[positions.len()]).into_iter()),
                None => drop(positions.pop()),
            }
        }
        None
    }

    /// `axis` with the least shifts that let no dependence run backwards, which are found as
    /// longest paths.
    fn shifted(&self, axis: Axis, live: &[usize]) -> Option<Axis> {
        let statements = &self.order.model.statements;
        let mut lags = Vec::new();
        for &at in live {
            let dependence = &self.order.dependences[at];
            lags.push((
                dependence.source,
                dependence.target,
                -self.order.least(at, gap(&axis, dependence))?,
            ));
        }
        // Statements of one loop body get the same shift, so that they can share lanes and scalars.
        for (&(a, _), &(b, _)) in axis
            .positions
            .iter()
            .flat_map(|a| axis.positions.iter().map(move |b| (a, b)))
        {
            lags.extend(
                (statements[a].loops == statements[b].loops && statements[a].depth() > axis.depth)
                    .then_some((a, b, 0)),
            );
        }
        let mut shifts = vec![0; statements.len()];
        while let Some(&(source, target, lag)) = lags
            .iter()
            .find(|&&(a, b, lag)| shifts[b] < shifts[a] + lag)
        {
            self.order.logic.budget.spend(1 + lags.len() / 4).ok()?;
            shifts[target] = Some(shifts[source] + lag).filter(|&shift| shift <= MAX_SHIFT)?;
        }
        let positions = axis
            .positions
            .iter()
            .map(|(statement, poly)| (*statement, poly + shifts[*statement]));
        Some(Axis {
            positions: positions.collect(),
            ..axis
        })
    }
}
