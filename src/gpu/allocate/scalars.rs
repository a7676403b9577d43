//! Places uniform values, by a linear scan in the order in which a thread runs the code.
//!
//! A value holds its place through both arms of every branch between its first mention and its
//! last, and to the end of every loop that it enters. One that finds no place is never spilled,
//! since the spill might be skipped with the arm that it is in: it is given to the lanes instead.

use crate::gpu::isa::{Op, Operand, REGISTER_BYTES};
use crate::gpu::program::{Bank, Program};
use cranelift_codegen::ir::Value;

const PLACE_BYTES: u32 = 8;

pub(crate) struct Scalars {
    /// The place of each variable.
    places: Vec<u32>,
    count: u32,
}

impl Scalars {
    /// Places the uniform variables in `registers` registers. The error holds values without which
    /// the rest would fit.
    pub fn assign(program: &Program, registers: u32) -> Result<Self, Vec<Value>> {
        let capacity = (registers * REGISTER_BYTES / PLACE_BYTES) as usize;
        let origin = |variable: usize| program.variables[variable].origin;
        let (starts, ends) = intervals(program);
        let mut places = vec![0; program.variables.len()];
        let (mut holders, mut crowded) = (Vec::<usize>::new(), None::<Vec<_>>);
        for (start, variable) in starts {
            let place = match holders.iter().position(|&holder| ends[holder] < start) {
                Some(free) => free,
                None if holders.len() < capacity => {
                    holders.push(variable);
                    holders.len() - 1
                }
                None => {
                    let longest = (0..capacity).max_by_key(|&place| ends[holders[place]]);
                    let place = longest.filter(|&place| ends[holders[place]] > ends[variable]);
                    let loser = place.map_or(variable, |place| holders[place]);
                    crowded.get_or_insert_default().extend(origin(loser));
                    let Some(place) = place else { continue };
                    place
                }
            };
            holders[place] = variable;
            places[variable] = place as u32;
        }
        let count = holders.len() as u32;
        crowded.map_or(Ok(Self { places, count }), Err)
    }

    pub fn registers(&self) -> u32 {
        (self.count * PLACE_BYTES).div_ceil(REGISTER_BYTES)
    }

    /// The address of `variable` among the scalar registers.
    pub fn address(&self, variable: u32) -> u32 {
        self.places[variable as usize] * PLACE_BYTES
    }
}

/// The uniform variables with their starts, in order, and the end of each variable.
fn intervals(program: &Program) -> (Vec<(usize, usize)>, Vec<usize>) {
    let kernel = &program.kernel;
    let partners = kernel.partners().expect("selected branches nest");
    let mut firsts = vec![None; program.variables.len()];
    let (mut starts, mut ends, mut loops) = (Vec::new(), vec![0; firsts.len()], Vec::new());
    for (position, inst) in kernel.code.iter().enumerate() {
        match inst.op {
            Op::Do => loops.push(position),
            Op::Loop => drop(loops.pop()),
            _ => {}
        }
        let variables = inst
            .operands()
            .filter_map(Operand::number)
            .map(|n| n as usize);
        for variable in variables.filter(|&v| program.variables[v].bank == Bank::Scalar) {
            let first = *firsts[variable].get_or_insert_with(|| {
                starts.push((position, variable));
                position
            });
            let entered = loops.get(loops.partition_point(|&start| start < first));
            ends[variable] = entered.map_or(position, |&start| partners[start]);
        }
    }
    (starts, ends)
}
