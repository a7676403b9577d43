//! Gives each variable its registers.
//!
//! regalloc2 follows one thread of control, and believes that a register whose value is dead on
//! the path taken is free. Here both arms of a branch run, while other lanes wait with their values
//! in the same registers. Three rules make its view a true one:
//!
//! 1. It is given the control flow of a single lane, and only the values that vary. A lane has the
//!    same cell of a register, bit of a flag and place in scratch whatever they hold, and every
//!    write to them obeys the mask, inserted moves too. So each lane has, in effect, a register file
//!    of its own, and runs exactly the moves on its own path.
//! 2. Uniform values, whose writes ignore the mask, have registers apart. Each keeps one place from
//!    its first mention to its last in the order in which the *thread* runs the code, so no move is
//!    needed on a path that might be skipped. See [`Scalars`]. regalloc2 could not promise that: it
//!    may put a move on any edge, and on the edge by which a thread skips an arm nothing runs.
//! 3. What it calls a register is a run of them that holds one value for all lanes. Runs for 4 and
//!    for 8 bytes a lane are two classes that share no byte, and the flags are the third.
//!
//! A run takes several instructions to fill. `writes` asks the chains which of them start a value,
//! and `ssa` ties the others to the one before with a reuse constraint.

mod emit;
mod graph;
mod merges;
mod pressure;
mod scalars;
mod ssa;
mod tidy;
mod writes;

pub(super) use scalars::Scalars;
pub(super) use writes::list_chains;

use super::isa::{FLAG_REGISTERS, MAX_SCRATCH_BYTES};
use super::program::{Bank, Program};
use super::{CompileError, Kernel, Options, Width};
use graph::Graph;
use pressure::Pressure;
use regalloc2::checker::Checker;
use regalloc2::{MachineEnv, PReg, PRegSet, RegClass, RegallocOptions};
use ssa::Ssa;

/// The bank of each of regalloc2's classes, by number. The classes' names mean nothing here.
const BANKS: [Bank; 3] = [Bank::Narrow, Bank::Wide, Bank::Flag];
const CLASSES: [RegClass; 3] = [RegClass::Int, RegClass::Float, RegClass::Vector];

/// The fewest runs that a class needs: three sources and a destination.
const FEWEST_IN_CLASS: u32 = 4;
const MOST_IN_CLASS: u32 = PReg::MAX as u32;

/// The size of one of regalloc2's spill slots, for each lane.
const SPILL_UNIT_BYTES: u32 = 4;

pub(super) fn fewest_lane_registers(width: Width) -> u32 {
    FEWEST_IN_CLASS * (Bank::Narrow.registers(width) + Bank::Wide.registers(width))
}

pub(super) fn run(
    program: Program,
    scalars: &Scalars,
    options: &Options,
) -> Result<Kernel, CompileError> {
    let graph = Graph::of(&program.kernel);
    let writes = writes::classify(&program, &graph, options.partial_writes);
    let ssa = Ssa::build(&program, &graph, &writes);
    let pressure = Pressure::of(&ssa, options.width);
    let reserved = program.slot_registers + scalars.registers();
    let file = File::divide(reserved, &pressure, options);

    let environment = file.environment();
    let settings = RegallocOptions {
        validate_ssa: options.check_allocation,
        ..RegallocOptions::default()
    };
    let output = regalloc2::run(&ssa, &environment, &settings)
        .map_err(|error| CompileError::Internal(format!("regalloc2 gave up: {error}")))?;
    if options.check_allocation {
        let mut checker = Checker::new(&ssa, &environment);
        checker.prepare(&output);
        let objection = |errors| format!("regalloc2's checker objects: {errors:?}");
        checker
            .run()
            .map_err(objection)
            .map_err(CompileError::Internal)?;
    }
    if output.num_spillslots > (MAX_SCRATCH_BYTES / SPILL_UNIT_BYTES) as usize {
        return Err(CompileError::TooLarge(format!(
            "{} spills more than {MAX_SCRATCH_BYTES} bytes for each lane",
            program.kernel.name
        )));
    }

    let allocated = emit::Allocated {
        program: &program,
        scalars,
        file: &file,
    };
    let kernel = Kernel {
        code: tidy::branches(allocated.code(&graph, &ssa, &output)),
        peak_registers: reserved + pressure.registers,
        spill_bytes: output.num_spillslots as u32 * SPILL_UNIT_BYTES,
        ..program.kernel
    };
    kernel.validated().map_err(CompileError::Internal)
}

/// The register file: those reserved for slots and scalars, then the narrow runs, then the wide ones.
struct File {
    width: Width,
    reserved: u32,
    /// The number of runs or flags in each class.
    counts: [u32; 3],
}

impl File {
    /// Hands out runs one by one, to the class that has the smaller part of what it needs.
    fn divide(reserved: u32, pressure: &Pressure, options: &Options) -> Self {
        let needs = pressure.values;
        let size = |class: usize| BANKS[class].registers(options.width);
        let mut counts = needs.map(|need| FEWEST_IN_CLASS * need.min(1));
        counts[2] = FLAG_REGISTERS;
        let mut left = options.registers - reserved - counts[0] * size(0) - counts[1] * size(1);
        while let Some(class) = (0..2)
            .filter(|&class| {
                needs[class] > 0 && counts[class] < MOST_IN_CLASS && size(class) <= left
            })
            .min_by_key(|&class| u64::from(counts[class]) * u64::from(needs[1 - class]))
        {
            counts[class] += 1;
            left -= size(class);
        }
        Self {
            width: options.width,
            reserved,
            counts,
        }
    }

    fn environment(&self) -> MachineEnv {
        let set = |class: RegClass| {
            let all = (0..self.counts[class as usize]).map(|n| PReg::new(n as usize, class));
            all.fold(PRegSet::empty(), PRegSet::with)
        };
        MachineEnv {
            preferred_regs_by_class: CLASSES.map(set),
            non_preferred_regs_by_class: [PRegSet::empty(); 3],
            scratch_by_class: [None; 3],
            fixed_stack_slots: Vec::new(),
        }
    }

    /// The number of the flag, or of the first register of the run.
    fn number(&self, preg: PReg) -> u32 {
        let (bank, index) = (BANKS[preg.class() as usize], preg.hw_enc() as u32);
        let below = match bank {
            Bank::Flag => return index,
            Bank::Wide => self.counts[0] * Bank::Narrow.registers(self.width),
            _ => 0,
        };
        self.reserved + below + index * bank.registers(self.width)
    }
}
