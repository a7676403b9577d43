//! Undoes unrolling, in an innermost loop and in a nest alike.
//!
//! ```text
//! for i in (0..n).step_by(2) { b[i] = f(a[i]); b[i + 1] = f(a[i + 1]) }
//!     =>  for i in 0..n { b[i] = f(a[i]) }
//! ```
//!
//! The caller describes the body by a counter that takes one step for each unrolled copy, and says
//! what each statement is one step of that counter later. The rolled body is guessed. It is
//! accepted only if unrolling it gives exactly the original back, so a bad guess costs speed and
//! nothing else.

use crate::budget::Budget;

const MAX_COPIES: i64 = 32;

/// The numbers of copies that are worth a try, most first. Each of `strides` is the bytes by which
/// an access moves in one iteration, and its size.
pub(crate) fn factors(strides: &[(i64, i64)]) -> impl Iterator<Item = i64> {
    (2..=MAX_COPIES).rev().filter(|copies| {
        let divides = |&(stride, size): &(i64, i64)| stride % (size * copies) == 0;
        strides.iter().all(divides)
    })
}

/// Matches `statements` as a shorter body that is unrolled `copies` times. Returns, for each
/// statement of that body, the positions of its copies in the order of the iterations. `next` gives
/// a statement as it is one copy later.
pub(crate) fn copies_of<T>(
    statements: &[T],
    (copies, budget): (i64, &Budget),
    mut next: impl FnMut(&T) -> T,
    is_same: impl Fn(&T, &T) -> bool,
) -> Option<Vec<Vec<usize>>> {
    (statements.len() as i64 % copies == 0).then_some(())?;
    let successors: Vec<T> = statements.iter().map(&mut next).collect();
    let (mut left, mut found) = (Vec::from_iter(0..statements.len()), Vec::new());
    while !left.is_empty() {
        budget.spend(left.len().pow(2) / 4).ok()?;
        let follows =
            |&later: &usize, &earlier: &usize| is_same(&successors[earlier], &statements[later]);
        let is_first = |own| !left.iter().any(|other| follows(own, other));
        let mut positions = vec![left.remove(left.iter().position(is_first).unwrap_or(0))];
        for copy in 1..copies as usize {
            let at = left
                .iter()
                .position(|own| follows(own, &positions[copy - 1]))?;
            positions.push(left.remove(at));
        }
        found.push(positions);
    }
    Some(found)
}
