//! Dependences and the check of schedules against enumeration, on small random nests.

use super::dependences::{self, Dependence};
use super::logic::{Logic, MAX_DEPTH, counter, depth_of};
use super::model::{Model, ModelLoop, Statement};
use super::schedule::{Schedule, is_legal};
use crate::analysis::expr::Space;
use crate::analysis::sets::Poly;
use crate::budget::Budget;
use crate::loops::kernel::{Assign, Cell, Lanes, Place, Term};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::types::I32;
use fastrand::Rng;
use std::rc::Rc;

const SIDE: i64 = 4;
const DEPTH: usize = 3;

/// A statement, and its counters.
type Instance = (usize, [i64; DEPTH]);

fn logic() -> Logic {
    Logic::new(Budget::new(usize::MAX))
}

fn affine(rng: &mut Rng, depth: usize) -> Poly {
    let factors = [0, 0, 0, 1, 1, 1, -1, 2, 3];
    let terms = (0..depth).map(|at| (counter(at).into(), factors[rng.usize(..factors.len())]));
    terms.collect::<Poly>() + rng.i64(-1..=1)
}

fn cell(rng: &mut Rng) -> Place {
    let subscripts = vec![affine(rng, DEPTH), affine(rng, DEPTH)];
    let address = (&subscripts[0] * 1000 + &subscripts[1]) * 4;
    Cell {
        space: Space::new(0),
        array: rng.usize(..3),
        address,
        subscripts,
        ty: I32,
    }
    .into()
}

/// Two statements under three loops, of which they share some.
fn model(rng: &mut Rng) -> Model {
    let shared = rng.usize(1..=DEPTH);
    let mut statement = |index: usize| {
        let counters = (0..DEPTH).map(|depth| Poly::from(counter(depth)));
        let mut domain: Vec<_> = counters.flat_map(|x| [-&x + (SIDE - 1), x]).collect();
        domain.push(affine(rng, DEPTH) - &affine(rng, DEPTH));
        let reads = [cell(rng), cell(rng)].map(|place| Term::read(place, I32));
        let value = Term::combine(&mut logic().graph(), &reads, |g, own| g.add(own[0], own[1]));
        let loops = (0..DEPTH).map(|depth| depth + if depth < shared { 0 } else { DEPTH * index });
        Statement {
            assign: Assign::new(cell(rng), value),
            domain,
            loops: loops.collect(),
        }
    };
    let lp = ModelLoop {
        header: None,
        first: 0.into(),
        count: SIDE.into(),
    };
    Model {
        statements: vec![statement(0), statement(1)],
        loops: vec![lp; 2 * DEPTH],
        scalars: Vec::new(),
    }
}

/// The value of `poly`, with the counters of `source` and the primed ones of `target`.
fn value(poly: &Poly, source: Instance, target: Instance) -> i64 {
    let of = |var| {
        depth_of(var).map_or_else(
            || target.1[usize::from(var.0) - 1 - MAX_DEPTH],
            |at| source.1[at],
        )
    };
    poly.estimate(|var| of(var) as f64) as i64
}

/// Every pair of instances that touch one cell, one of them to write it, the earlier first.
fn conflicts(model: &Model) -> Vec<(Instance, Instance)> {
    let points = (0..SIDE.pow(3)).map(|n| [n / SIDE / SIDE, n / SIDE % SIDE, n % SIDE]);
    let mut all: Vec<Instance> = points.flat_map(|point| [(0, point), (1, point)]).collect();
    all.retain(|&one| {
        model.statements[one.0]
            .domain
            .iter()
            .all(|poly| value(poly, one, one) >= 0)
    });
    let shared = model.statements[0].common_depth(&model.statements[1]);
    all.sort_by_key(|&(statement, point)| (point[..shared].to_vec(), statement, point));
    let cells = |one: Instance| -> Vec<_> {
        let cells = model.statements[one.0].assign.cells();
        cells
            .map(|cell| (cell.array, value(&cell.address, one, one)))
            .collect()
    };
    let all: Vec<_> = all.into_iter().map(|one| (one, cells(one))).collect();
    let pairs = (0..all.len()).flat_map(|late| (0..late).map(move |early| (early, late)));
    let clashes = pairs
        .map(|(a, b)| (&all[a], &all[b]))
        .filter(|(a, b)| b.1.contains(&a.1[2]) || a.1.contains(&b.1[2]));
    clashes.map(|(a, b)| (a.0, b.0)).collect()
}

fn holds(dependence: &Dependence, (source, target): (Instance, Instance)) -> bool {
    (dependence.source, dependence.target) == (source.0, target.0)
        && dependence
            .pairs
            .iter()
            .all(|poly| value(poly, source, target) >= 0)
}

#[test]
fn dependences_are_exact() {
    let (mut rng, mut total, mut undecided) = (Rng::with_seed(3), 0, 0);
    for _ in 0..300 {
        let model = model(&mut rng);
        let (found, expected) = (
            dependences::find(&model, &logic()).unwrap(),
            conflicts(&model),
        );
        for &pair in &expected {
            assert!(
                found.iter().any(|dependence| holds(dependence, pair)),
                "{pair:?} is missed"
            );
        }
        for dependence in found
            .iter()
            .filter(|own| !expected.iter().any(|&pair| holds(own, pair)))
        {
            let answer = logic()
                .solver()
                .has_point(&dependence.pairs.iter().collect::<Vec<_>>());
            assert_eq!(answer, None, "{dependence:?} is spurious");
            undecided += 1;
        }
        total += found.len();
    }
    assert!(
        total > 500 && undecided * 100 < total,
        "{undecided} of {total}"
    );
}

#[test]
fn the_check_accepts_just_the_orders_that_keep_every_conflict() {
    let (mut rng, mut verdicts) = (Rng::with_seed(4), [0, 0]);
    for _ in 0..400 {
        let (model, logic) = (model(&mut rng), logic());
        let (mut depths, mut statements) = ([0, 1, 2], [0, 1]);
        rng.shuffle(&mut depths);
        rng.shuffle(&mut statements);
        let (shared, jammed) = (rng.usize(..=DEPTH), rng.usize(..2 * DEPTH));
        let width = |depth: usize| if depth == jammed { 2 } else { 1 };
        let nest = |depths: &[usize], body: Schedule| {
            depths.iter().rev().fold(body, |body, &depth| {
                let lanes = if width(depth) > 1 {
                    Lanes::Jammed(2)
                } else {
                    Lanes::One
                };
                Schedule::Loop {
                    depth,
                    lanes,
                    body: Rc::new(body),
                }
            })
        };
        let parts =
            statements.map(|statement| nest(&depths[shared..], Schedule::Statement(statement)));
        let schedule = nest(&depths[..shared], Schedule::Sequence(parts.into()));

        // Lanes may pair the even iterations with the next, or with the one before.
        let time = |(statement, point): Instance, start: i64| {
            let mut time: Vec<_> = depths
                .iter()
                .map(|&depth| (point[depth] + start) / width(depth))
                .collect();
            time.insert(shared, i64::from(statement != statements[0]));
            (time, point)
        };
        let keeps =
            |&(a, b): &(Instance, Instance)| (0..2).all(|start| time(a, start) < time(b, start));
        let is_right = conflicts(&model).iter().all(keeps);
        let verdict = is_legal(
            (&model, &logic, &dependences::find(&model, &logic).unwrap()),
            &schedule,
        );
        assert_eq!(verdict, is_right, "{schedule:?}");
        verdicts[usize::from(verdict)] += 1;
    }
    assert!(verdicts.iter().all(|&count| count > 40), "{verdicts:?}");
}

#[test]
fn the_check_rejects_a_lost_statement_and_a_lost_loop() {
    let (model, logic) = (model(&mut Rng::with_seed(5)), logic());
    let check = |group: &[usize], depth| {
        is_legal(
            (&model, &logic, &[]),
            &Schedule::original(&model, group, depth),
        )
    };
    assert_eq!(
        [check(&[0, 1], 0), check(&[0], 0), check(&[0, 1], 1)],
        [true, false, false]
    );
}
