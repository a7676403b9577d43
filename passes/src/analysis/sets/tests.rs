//! Tests the solver against enumeration.

use super::{Monomial, Poly, Solver, Var, exactly};
use crate::budget::Budget;

const VARS: [Var; 4] = [Var(1), Var(2), Var(3), Var(4)];
const REACH: i64 = 3;

fn value(poly: &Poly, point: [i64; 4]) -> i64 {
    poly.estimate(|var| point[usize::from(var.0) - 1] as f64) as i64
}

fn points() -> impl Iterator<Item = [i64; 4]> {
    let side = 2 * REACH + 1;
    (0..side.pow(4)).map(move |n| [0, 1, 2, 3].map(|digit| n / side.pow(digit) % side - REACH))
}

/// A box, cut by planes, some of which it must lie in.
fn random_set(rng: &mut fastrand::Rng) -> Vec<Poly> {
    let sides = VARS.map(Poly::from).into_iter();
    let mut set: Vec<_> = sides.flat_map(|x| [&x + REACH, -x + REACH]).collect();
    let steepest = rng.i64(1..12);
    for _ in 0..rng.usize(1..5) {
        let terms = VARS.map(|var| (Monomial::from(var), rng.i64(-steepest..=steepest)));
        let plane = Poly::from_iter(terms) + rng.i64(-25..10);
        if rng.bool() {
            set.push(-&plane + rng.i64(0..3));
        }
        set.push(plane);
    }
    set
}

#[test]
fn emptiness_is_exact() {
    let (mut rng, mut counts) = (fastrand::Rng::with_seed(1), [0, 0]);
    for _ in 0..1500 {
        let (set, budget) = (random_set(&mut rng), Budget::new(100_000_000));
        let empty = !points().any(|point| set.iter().all(|poly| value(poly, point) >= 0));
        if let Some(has_point) = Solver(&budget).has_point(&set.iter().collect::<Vec<_>>()) {
            assert_eq!(has_point, !empty, "{set:?}");
            counts[usize::from(empty)] += 1;
        }
    }
    // A few dense sets with steep planes are past the limit on rows.
    assert!(counts.iter().all(|&count| count > 300), "{counts:?}");
    assert!(counts[0] + counts[1] > 1400, "{counts:?}");
}

#[test]
fn a_projection_holds_every_point() {
    let (mut rng, mut bounded) = (fastrand::Rng::with_seed(2), 0);
    for _ in 0..300 {
        let set = random_set(&mut rng);
        let keep = |monomial| monomial < Monomial::from(VARS[2]);
        let shadow = Solver(&Budget::new(1_000_000)).project(&set.iter().collect::<Vec<_>>(), keep);
        assert!(shadow.iter().flat_map(Poly::vars).all(|var| var < VARS[2]));
        for point in points().filter(|&point| set.iter().all(|poly| value(poly, point) >= 0)) {
            assert!(shadow.iter().all(|poly| value(poly, point) >= 0), "{set:?}");
        }
        bounded += usize::from(!shadow.is_empty());
    }
    assert!(bounded > 290);
}

#[test]
fn overflow_and_exhaustion_promise_nothing() {
    let [x, y, ..] = VARS.map(Poly::from);
    let impossible = [&x - 1, -&x];
    assert!(Solver(&Budget::new(1000)).is_empty(&impossible.each_ref()));
    assert!(!Solver(&Budget::new(1)).is_empty(&impossible.each_ref()));

    // The origin is a point, but a wrapped elimination would deny it.
    let (a, b) = ((1 << 59) + 1, (1 << 58) + 3);
    let steep = [
        x.plus(&y, a) * 3 + 1,
        (&x * -b).plus(&y, -a),
        &y * (1 << 61),
        y,
    ];
    assert!(!Solver(&Budget::new(10_000)).is_empty(&steep.each_ref()));
}

#[test]
fn polynomials_multiply_and_substitute() {
    let [x, y, ..] = VARS.map(Poly::from);
    let square = &(&x + &y) * &(&x - &y);
    assert_eq!(square, &x * &x - &(&y * &y));
    assert_eq!(square.replace(VARS[1], &(&x + 1)), &x * -2 - 1);
    assert_eq!((&square + &(&x * 3)).per(VARS[0]), &x + 3);
    assert_eq!((&x + 5).distance_from(&x), Some(5));
    assert_eq!(x.distance_from(&y), None);
}

#[test]
fn no_operation_wraps_unnoticed() {
    let [x, y, ..] = VARS.map(Poly::from);
    let big = &x * (1 << 61);
    let ninth_power = || (0..8).fold(x.clone(), |power, _| &power * &x);
    let overflows: [&dyn Fn() -> Poly; 9] = [
        &|| &big + &big,
        &|| -&big - &big,
        &|| &big * 8,
        &|| &big * &(&y * 8),
        &|| big.replace(VARS[0], &(&y * 8)),
        &|| big.plus(&big, 7),
        &|| &x - i64::MIN,
        &|| i64::MAX.into(),
        &ninth_power,
    ];
    for (at, overflow) in overflows.into_iter().enumerate() {
        assert_eq!(exactly(overflow), None, "operation {at}");
        // Neither a result that cancels nor an inner scope clears the flag.
        let cancelled = || overflow().filter(|_, _| false) + &exactly(|| x.clone()).unwrap();
        assert_eq!(exactly(cancelled), None, "operation {at}");
    }
    assert_eq!(exactly(|| exactly(|| &big * 8)), Some(None));
    assert_eq!(exactly(|| &big - &big + &x), Some(x));
}
