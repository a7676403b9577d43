//! Takes apart the vectors that another compiler put into a nest.
//!
//! ```text
//! v1 = load.f64x2 v0                 v3 = load.f64 v0
//! v2 = fadd v1, v1          =>       v4 = load.f64 v0+8
//! store v2, v0                       store (fadd v3, v3), v0
//!                                    store (fadd v4, v4), v0+8
//! ```
//!
//! A vector loop then looks unrolled, and [`canonicalize`](super::canonicalize) rolls it up. Only
//! [`lift`](super::lift) reads the result, which is a scratch copy of the function with the same
//! blocks and edges. Each lane gets the operation that it had, and every byte that a vector access
//! touched is still touched. Only integer [reductions] change their order.

mod elements;
mod lanes;
mod reductions;
mod scalars;

use super::region::{Control, Region};
use crate::analysis::expr::Graph;
use crate::budget::Budget;
use crate::ir::flow::Edge;
use crate::ir::insts::{self, labels};
use crate::loops::Refusal;
use crate::loops::analysis::{Class, Spaces, classify, is_plain};
use cranelift_codegen::ir::{
    Block, Endianness, Function, Inst, InstBuilder, InstructionData, Opcode, Type, Value,
};
use lanes::{Lane, Lanes};
use std::collections::BTreeSet;

const VECTOR_BYTES: u32 = 16;
/// The steps for copying an instruction of the function, and for going over it twice.
const COPY_STEPS: usize = 12;

/// Whether `inst` computes with vectors, or makes or stores one.
pub(super) fn has_vectors(func: &Function, inst: Inst) -> bool {
    value_types(func, inst).any(Type::is_vector)
}

/// Whether the vector instruction `inst` can be taken apart.
pub(super) fn precheck(func: &Function, inst: Inst) -> Result<(), Refusal> {
    use Opcode::*;
    let data = func.dfg.insts[inst];
    let is_known = match data.opcode() {
        Vconst | Splat | ScalarToVector | Insertlane | Extractlane | Shuffle | Bitselect
        | SwidenLow | SwidenHigh | UwidenLow | UwidenHigh | Snarrow | Unarrow | Uunarrow
        | IaddPairwise | FvpromoteLow | Fvdemote | Load | Store | Uload8x8 | Sload8x8
        | Uload16x4 | Sload16x4 | Uload32x2 | Sload32x2 => true,
        SelectSpectreGuard => false,
        opcode => classify(opcode) == Class::Pure,
    };
    if !is_known {
        return Err(Refusal::Instruction(data.opcode()));
    }
    let flags = data.memflags_data(&func.dfg);
    if flags.is_some_and(|flags| flags.explicit_endianness() == Some(Endianness::Big)) {
        return Err(Refusal::ByteOrder);
    }
    let is_odd =
        |ty: &Type| !is_plain(ty.lane_type()) || ty.is_vector() && ty.bytes() != VECTOR_BYTES;
    (value_types(func, inst).find(is_odd)).map_or(Ok(()), |ty| Err(Refusal::Type(ty)))
}

fn value_types(func: &Function, inst: Inst) -> impl Iterator<Item = Type> {
    let values = func.dfg.inst_args(inst).iter();
    let values = values.chain(func.dfg.inst_results(inst));
    values.map(|&value| func.dfg.value_type(value))
}

/// A copy of the function with no vector in `region`. None if the region has none anyway. Adds
/// to `undone` the counters for what it finds.
pub(super) fn scalarize(
    region: &Region,
    budget: &Budget,
    undone: &mut BTreeSet<&'static str>,
) -> Result<Option<Function>, Refusal> {
    let original = region.control.func;
    let vectors: Vec<_> = (region.blocks.insts(original))
        .filter(|&inst| has_vectors(original, inst))
        .collect();
    if vectors.is_empty() {
        return Ok(None);
    }
    for &inst in &vectors {
        if insts::address_position(original, inst).is_some() {
            check_access(region, inst, budget)?;
        }
    }
    budget.afford(COPY_STEPS * original.dfg.num_insts())?;
    check_boundary(region)?;

    undone.insert("with vectors");
    let mut lanes = Lanes::new(region, budget);
    let mut extracted = Vec::new();
    for &inst in &vectors {
        match original.dfg.insts[inst] {
            InstructionData::Store {
                args: [vector, _], ..
            } => {
                store(&mut lanes, inst, elements::type_of(region, inst, vector))?;
            }
            InstructionData::BinaryImm8 { arg, imm, .. } => {
                let result = original.dfg.first_result(inst);
                let lane = Lane::of(arg, original.dfg.value_type(result), imm.into());
                let scalar = match reductions::serialize(&mut lanes, inst, lane)? {
                    Some(total) => {
                        undone.insert("with a reduction in lanes");
                        total
                    }
                    None => lanes.get(lane)?,
                };
                extracted.push((inst, result, scalar));
            }
            _ => {}
        }
    }
    let mut func = lanes.finish(&vectors)?;

    for &inst in &vectors {
        func.layout.remove_inst(inst);
    }
    for (inst, result, scalar) in extracted {
        func.dfg.clear_results(inst);
        func.dfg.change_to_alias(result, scalar);
    }
    for &block in region.blocks.blocks() {
        remove_vector_params(&mut func, block, region.control.flow.incoming(block));
    }
    labels::resolve_aliases(&mut func);
    Ok(Some(func))
}

/// Whether the load or store `inst` may be split. Where another thread could see that, a lane is
/// not known to be a whole element.
fn check_access(region: &Region, inst: Inst, budget: &Budget) -> Result<(), Refusal> {
    let Control { func, host, .. } = region.control;
    let mut spaces = Spaces::default();
    match spaces.locate(&mut Graph::new(budget.clone()), func, host, inst)? {
        None => Err(Refusal::RuntimeState(insts::opcode(func, inst))),
        Some((space, ..)) if spaces.is_concurrent(space) => Err(Refusal::VectorsMayRace),
        Some(_) => Ok(()),
    }
}

/// Refuses a region that carries a vector through its outermost loop, or leaves with a value that a
/// vector instruction made. The fast copy would have to supply those.
fn check_boundary(region: &Region) -> Result<(), Refusal> {
    let func = region.control.func;
    let passed = region.blocks.exits(func).flat_map(|edge| edge.args(func));
    let passed = passed.filter_map(|arg| arg.as_value());
    let used = region.outside_uses().into_iter().map(|own| own.0);
    let carried = func.dfg.block_params(region.header()).iter().copied();
    let is_vectors = |&value: &Value| {
        let inst = func.dfg.value_def(value).inst();
        func.dfg.value_type(value).is_vector() || inst.is_some_and(|inst| has_vectors(func, inst))
    };
    let found = carried.chain(passed).chain(used).find(is_vectors);
    found.map_or(Ok(()), |value| Err(Refusal::VectorEscapes(value)))
}

/// Stores each lane of what `inst` stores, as a `ty`.
fn store(lanes: &mut Lanes, inst: Inst, ty: Type) -> Result<(), Refusal> {
    let &[vector, address] = lanes.func.dfg.inst_args(inst) else {
        return Err(Refusal::Instruction(Opcode::Store));
    };
    for lane in Lane::all(vector, ty) {
        let value = lanes.get(lane)?;
        let (flags, offset) = lanes.access(inst, lane.offset)?;
        (insts::before(&mut lanes.func, inst).ins()).store(flags, value, address, offset);
    }
    Ok(())
}

fn remove_vector_params(func: &mut Function, block: Block, incoming: &[Edge]) {
    let params = func.dfg.block_params(block).to_vec();
    let is_vector = Vec::from_iter(func.dfg.block_param_types(block).map(Type::is_vector));
    if !is_vector.contains(&true) {
        return;
    }
    for edge in incoming {
        let args = edge.args(func).zip(&is_vector);
        let args: Vec<_> = args.filter(|own| !own.1).map(|own| own.0).collect();
        edge.set_args(func, args);
    }
    for (param, _) in params.into_iter().zip(is_vector).filter(|own| own.1) {
        func.dfg.remove_block_param(param);
    }
}
