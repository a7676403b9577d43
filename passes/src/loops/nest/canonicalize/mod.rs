//! Undoes what an earlier compiler did to a nest, so that its statements look like the source's.
//!
//! ```text
//! s = c[i]
//! for k < n / 2:
//!     s = s + a[2k];      c[i] = s               for k < n:
//!     s = s + a[2k + 1];  c[i] = s       =>          c[i] = c[i] + a[k]
//! if n is odd:
//!     c[i] = s + a[n - 1]
//! ```
//!
//! Every step is guessed freely and then proved, given that different arrays do not overlap. A step
//! that fails leaves a nest that is still right, but has fewer legal orders.

mod accumulators;
mod dead;
mod forward;
mod merge;
mod reroll;
mod sink;
mod substitution;
mod versions;

use super::logic::Logic;
use super::tree::Nest;
use forward::Reach;

/// The most sweeps of forward substitution. A recurrence of order `n` takes `n` of them.
const MAX_SWEEPS: usize = 4;

/// Runs the steps that need no subscripts.
pub(super) fn restore_loops(nest: &mut Nest, logic: &mut Logic) {
    versions::choose(&mut nest.body, logic);
    forward::sweep(nest, logic, Reach::Leaves);
    dead::remove(nest, &logic.budget);
    sink_racing_loads(nest, logic);
    for _ in 0..MAX_SWEEPS {
        if !forward::sweep(nest, logic, Reach::Iterations) {
            break;
        }
        dead::remove(nest, &logic.budget);
    }
    forward::sweep(nest, logic, Reach::Terms);
    dead::remove(nest, &logic.budget);
    sink_racing_loads(nest, logic);
    merge::pieces(&mut nest.body, logic, &[]);
    dead::remove(nest, &logic.budget);
    sink::repeated_updates(&mut nest.body, logic);
}

/// Runs the steps that tell elements of one array apart.
pub(super) fn restore_cells(nest: &mut Nest, logic: &Logic) {
    if forward::sweep(nest, logic, Reach::Terms) {
        dead::remove(nest, &logic.budget);
    }
    sink_racing_loads(nest, logic);
    // Another thread could see a partial sum in the cell, or overwrite it.
    if !logic.may_race {
        accumulators::into_cells(nest, logic);
    }
}

/// Sinks loads to their single uses where accesses may race, since [`forward`] then proves nothing
/// of cells.
fn sink_racing_loads(nest: &mut Nest, logic: &Logic) {
    if logic.may_race {
        sink::single_uses(nest, logic);
        dead::remove(nest, &logic.budget);
    }
}
