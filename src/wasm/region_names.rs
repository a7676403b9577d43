//! Names the alias regions that the [host](super::host) knows, for a Wasmtime that leaves them nameless.
//!
//! Such a region is a hash of one byte, so a guest can give a global the region of a memory's base.
//! A region is therefore named only if every access in it goes to the right field, by its path from
//! the `vmctx`. The path of a base is one that an access of a linear memory starts from.

use super::guards::Address;
use super::host::{BASE_REGION, EPOCH_REGION, FUEL_REGION, length_region};
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{
    AliasRegion, AliasRegionData, ArgumentPurpose, Function, Inst, Opcode, Value,
};
use std::collections::{HashMap, HashSet};
use wasmtime_environ::PtrSize;

/// No hash is as large as these ids.
const BASE_ID: u32 = 0x100;
const FUEL_ID: u32 = 0x200;
const EPOCH_ID: u32 = 0x300;

/// A field of the `vmctx`, or of what a pointer there leads to.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
struct Path {
    pointer: Option<i32>,
    offset: i32,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Field {
    Base,
    Length,
    Fuel,
    Epoch,
}

pub(super) fn add(func: &mut Function, pointer_bytes: u8) {
    let region = |user_id, name: &'static str| AliasRegionData {
        user_id,
        description: name.into(),
    };
    let fields = fields(func, pointer_bytes);
    let mut named = HashSet::new();
    let nameless = func.dfg.alias_regions.clone();
    func.dfg.alias_regions.clear();
    for (old, data) in nameless.iter() {
        // No two regions may have one id.
        let field = fields.get(&old).copied().flatten();
        func.dfg
            .alias_regions
            .push(match field.filter(|&field| named.insert(field)) {
                Some(Field::Base) => region(BASE_ID, BASE_REGION),
                Some(Field::Length) => length_region(&region(BASE_ID, BASE_REGION), pointer_bytes),
                Some(Field::Fuel) => region(FUEL_ID, FUEL_REGION),
                Some(Field::Epoch) => region(EPOCH_ID, EPOCH_REGION),
                None => data.clone(),
            });
    }
}

/// The field that all accesses of each region go to, if there is one.
fn fields(func: &Function, pointer_bytes: u8) -> HashMap<AliasRegion, Option<Field>> {
    let mut paths = Paths::new(func);
    let mut known = HashMap::new();
    let bases = insts(func).filter_map(|inst| Address::of(func, inst));
    for load in bases.filter_map(|address| func.dfg.value_def(address.base).inst()) {
        if let Some(base) = paths.of(load) {
            let offset = base.offset + i32::from(pointer_bytes);
            known.extend([
                (base, Field::Base),
                (Path { offset, ..base }, Field::Length),
            ]);
        }
    }
    let vmctx = pointer_bytes.vmctx();
    for (pointer, field) in [
        (vmctx.store_context(), Field::Fuel),
        (vmctx.epoch_ptr(), Field::Epoch),
    ] {
        let pointer = Some(pointer.into());
        known.insert(Path { pointer, offset: 0 }, field);
    }

    let mut fields = HashMap::new();
    for inst in insts(func) {
        let flags = func.dfg.insts[inst].memflags_data(&func.dfg);
        let region = flags.and_then(|flags| flags.alias_region());
        if let Some(region) = region.filter(|region| fields.get(region) != Some(&None)) {
            let field = paths.of(inst).and_then(|path| known.get(&path).copied());
            let shared = fields.entry(region).or_insert(field);
            *shared = field.filter(|_| *shared == field);
        }
    }
    fields
}

fn insts(func: &Function) -> impl Iterator<Item = Inst> {
    (func.layout.blocks()).flat_map(|block| func.layout.block_insts(block))
}

struct Paths<'a> {
    func: &'a Function,
    /// What each block parameter is given. None stands for the result of a call.
    incoming: SecondaryMap<Value, Vec<Option<Value>>>,
}

impl<'a> Paths<'a> {
    fn new(func: &'a Function) -> Self {
        let (dfg, mut incoming) = (&func.dfg, SecondaryMap::<_, Vec<_>>::new());
        for inst in insts(func) {
            for call in dfg.insts[inst].branch_destination(&dfg.jump_tables, &dfg.exception_tables)
            {
                let params = dfg.block_params(call.block(&dfg.value_lists));
                for (&param, arg) in params.iter().zip(call.args(&dfg.value_lists)) {
                    incoming[param].push(arg.as_value());
                }
            }
        }
        Self { func, incoming }
    }

    fn of(&mut self, access: Inst) -> Option<Path> {
        let func = self.func;
        let vmctx = func.special_param(ArgumentPurpose::VMContext)?;
        let (mut address, offset) = self.operands(access)?;
        let mut pointer = None;
        if address != vmctx {
            let (outer, at) = self.operands(func.dfg.value_def(address).inst()?)?;
            (address, pointer) = (outer, Some(at));
        }
        (address == vmctx).then_some(Path { pointer, offset })
    }

    /// The address and the offset of a plain load or store.
    fn operands(&mut self, access: Inst) -> Option<(Value, i32)> {
        let dfg = &self.func.dfg;
        let data = &dfg.insts[access];
        matches!(data.opcode(), Opcode::Load | Opcode::Store).then_some(())?;
        Some((
            self.source(*dfg.inst_args(access).last()?)?,
            data.load_store_offset()?,
        ))
    }

    /// The one value that block parameters hand on as `value`.
    fn source(&mut self, value: Value) -> Option<Value> {
        let (mut source, mut params, mut work) = (None, HashSet::new(), vec![Some(value)]);
        while let Some(next) = work.pop() {
            let next = self.func.dfg.resolve_aliases(next?);
            if self.incoming[next].is_empty() {
                (*source.get_or_insert(next) == next).then_some(())?;
            } else if params.insert(next) {
                work.extend(&self.incoming[next]);
            }
        }
        // So no chain of parameters is followed twice.
        for param in params {
            self.incoming[param] = vec![source];
        }
        source
    }
}
