//! Hands a stored value to the next iteration in a register, where that would load it again.
//!
//! ```text
//!                                           last = a[0]
//! for i: a[i] = x[i] - a[i - 1]     =>      for i: last = a[i] = x[i] - last
//! ```
//!
//! The register only joins what straight-line code knows memory to hold. So a store that may reach
//! the cell has it loaded after all.

use super::straight::Located;
use super::{Offsets, Variable, Writer};
use crate::analysis::sets::Poly;
use crate::loops::kernel::{Code, CodeLoop, Lanes};
use cranelift_codegen::ir::Value;

/// More would leave too few registers for the loop's own work.
const MAX_CARRIED: usize = 8;

/// A cell that an iteration reads, and the same cell as the iteration before has written it.
pub(super) type Carried = [Located; 2];

impl Writer<'_> {
    /// Loads what the iteration `first` of `lp`, an innermost loop, would have been handed.
    pub(super) fn start_carrying(&mut self, lp: &CodeLoop, lanes: Lanes, first: Value) {
        let outer_lanes = self.lanes.len();
        (self.lanes).extend((lanes.iterations() > 1).then_some((lp.var, lanes)));
        let next = Poly::from(lp.var) + lp.step * lanes.iterations();
        let (mut reads, mut writes) = (Vec::new(), Vec::new());
        for offsets in self.copies() {
            let locate = |cell| {
                let located = self.locate(cell, &offsets);
                let is_scalar = located.stride.is_none() && cell.address.has(lp.var);
                is_scalar.then(|| (Offsets::from(&offsets[..outer_lanes]), located))
            };
            for assign in lp.body.iter().filter_map(Code::as_assign) {
                let cells = assign.value.reads().filter_map(|place| place.as_cell());
                reads.extend(cells.filter_map(locate));
                let cell = assign.place.as_cell().filter(|_| !assign.is_conditional);
                writes.extend(cell.and_then(locate));
            }
        }
        self.lanes.truncate(outer_lanes);

        // What one outer lane hands to another is no recurrence, and may as well go through memory.
        for (lane, read) in reads {
            let later = read.cell.map(&|poly| poly.replace(lp.var, &next));
            let is_new = self.carried.iter().all(|known| known[0].cell != read.cell);
            if let Some((_, write)) = writes
                .iter()
                .find(|own| own.0 == lane && own.1.cell == later)
                && is_new
                && self.carried.len() < MAX_CARRIED
            {
                self.carried.push([read, write.clone()]);
            }
        }
        self.unknowns.insert(lp.var, first);
        let carried = self.carried.clone();
        self.choose_bases(carried.iter().flat_map(|own| own[0].pieces()).collect());
        for (number, [read, _]) in carried.iter().enumerate() {
            let value = self.load(read);
            self.variables.insert(Variable::Carried(number), value);
        }
    }

    /// Tells the straight-line code that starts here what it was handed.
    pub(super) fn receive_carried(&mut self) {
        for (number, [read, _]) in self.carried.iter().enumerate() {
            let value = self.variables[&Variable::Carried(number)];
            self.loaded.push((read.clone(), value));
        }
    }

    /// Ends an iteration, and hands on what it has written.
    pub(super) fn hand_on(&mut self) {
        for (number, [_, write]) in std::mem::take(&mut self.carried).into_iter().enumerate() {
            let value = self.read_cell(write);
            self.variables.insert(Variable::Carried(number), value);
        }
    }
}
