//! Infers what a function reads, writes and initializes through each of its parameters.
//!
//! A parameter gets facts only if every use of it, and of its sums with constants, is the address of a
//! plain access, or an argument of which the same is known. The cost is linear.

use crate::frontend::callees::Accesses;
use crate::frontend::sroa::memory_routine;
use crate::host::{CallSite, CalleeFacts, Extent, Host, PointerFacts};
use crate::ir::flow::Flow;
use crate::ir::insts;
use cranelift_codegen::entity::SecondaryMap;
use cranelift_codegen::ir::{ArgumentPurpose, Block, Function, Inst, Opcode, Value};

/// The parameters that are followed.
const MAX_PARAMS: usize = 16;

/// A bit for each of the first bytes at each parameter.
type Written = [u128; MAX_PARAMS];

struct Inference<'a> {
    func: &'a Function,
    host: &'a dyn Host,
    uses: SecondaryMap<Value, u32>,
    /// The parameter that a value points from, and how far.
    places: SecondaryMap<Value, Option<(usize, i64)>>,
    /// For each parameter, what may happen through it. None if anything may.
    facts: Vec<Option<CalleeFacts>>,
    /// What every path to here has written.
    written: Written,
}

pub(super) fn infer(func: &Function, host: &dyn Host) -> CalleeFacts {
    let flow = Flow::of(func);
    let mut inference = Inference::new(func, host);
    let mut at_ends = SecondaryMap::<Block, Written>::new();
    let mut at_returns = None;
    for &block in flow.domtree.cfg_rpo() {
        // A back edge brings all that its header has. Any other edge from a later block brings nothing yet.
        let edges =
            (flow.incoming(block).iter()).filter(|edge| !flow.dominates(block, edge.source));
        inference.written = edges
            .map(|edge| at_ends[edge.source])
            .reduce(common)
            .unwrap_or_default();
        for inst in func.layout.block_insts(block) {
            inference.visit(inst);
            if insts::opcode(func, inst).is_return() {
                at_returns = Some(common(
                    at_returns.unwrap_or(inference.written),
                    inference.written,
                ));
            }
        }
        at_ends[block] = inference.written;
    }

    let params = inference
        .facts
        .iter()
        .zip(at_returns.unwrap_or_default())
        .enumerate();
    params.fold(CalleeFacts::new(), |facts, (param, (own, written))| {
        let Some(own) = own.as_ref().and_then(|own| own.pointer(0)) else {
            return facts;
        };
        let facts = own
            .reads
            .into_iter()
            .fold(facts.ignores(param), |f, bytes| f.reads(param, bytes));
        let facts = own
            .writes
            .into_iter()
            .fold(facts, |f, bytes| f.writes(param, bytes));
        match written.trailing_zeros() {
            u128::BITS => facts,
            start => facts.initializes(
                param,
                Extent::range(start..start + (written >> start).trailing_ones()),
            ),
        }
    })
}

fn common(a: Written, b: Written) -> Written {
    std::array::from_fn(|param| a[param] & b[param])
}

impl<'a> Inference<'a> {
    fn new(func: &'a Function, host: &'a dyn Host) -> Self {
        let (mut places, mut facts) = (SecondaryMap::new(), Vec::new());
        let params = func
            .layout
            .entry_block()
            .map_or(&[][..], |entry| func.dfg.block_params(entry));
        for (&param, abi) in params.iter().zip(&func.signature.params).take(MAX_PARAMS) {
            let is_plain = matches!(
                abi.purpose,
                ArgumentPurpose::Normal | ArgumentPurpose::StructReturn
            );
            places[param] = Some((facts.len(), 0));
            facts
                .push((is_plain && abi.value_type.is_int()).then(|| CalleeFacts::new().ignores(0)));
        }
        Self {
            func,
            host,
            uses: insts::use_counts(func),
            places,
            facts,
            written: Written::default(),
        }
    }

    fn place(&self, value: Value) -> Option<(usize, i64)> {
        self.places[self.func.dfg.resolve_aliases(value)]
    }

    fn visit(&mut self, inst: Inst) {
        let (func, opcode) = (self.func, insts::opcode(self.func, inst));
        if let &[sum] = func.dfg.inst_results(inst)
            && let Some((pointer, term)) = insts::as_sum(func, sum)
            && let Some((param, offset)) = self.place(pointer)
            && let Some(offset) = offset.checked_add(term)
        {
            self.places[sum] = Some((param, offset));
        } else if let Some(position) = insts::address_position(func, inst) {
            self.access(inst, position);
        } else if let Some(call) = CallSite::of(func, inst)
            .filter(|_| opcode == Opcode::Call || opcode == Opcode::CallIndirect)
        {
            self.call(&call);
        } else {
            func.dfg
                .inst_values(inst)
                .for_each(|value| self.note(value, 0, None));
        }
    }

    fn access(&mut self, inst: Inst, position: usize) {
        let (func, args) = (self.func, self.func.dfg.inst_args(inst));
        let bytes = insts::access_size(func, inst)
            .filter(|&size| size > 0)
            .map(Extent::first);
        let facts = bytes.and_then(|bytes| match position {
            0 => CalleeFacts::new().reads(0, bytes).pointer(0),
            _ => CalleeFacts::new().initializes(0, bytes).pointer(0),
        });
        let offset = func.dfg.insts[inst].load_store_offset().unwrap_or(0);
        self.note(args[position], offset.into(), facts);
        args[..position]
            .iter()
            .for_each(|&stored| self.note(stored, 0, None));
    }

    fn call(&mut self, call: &CallSite) {
        let dfg = &self.func.dfg;
        (dfg.inst_fixed_args(call.inst).iter()).for_each(|&target| self.note(target, 0, None));
        let accesses = Accesses::of(self.host, call);
        let returns_first = memory_routine(self.func, call.inst).is_some()
            && (dfg.inst_results(call.inst).iter()).any(|&result| self.uses[result] > 0);
        let signature = &dfg.signatures[dfg
            .call_signature(call.inst)
            .expect("a call has a signature")];
        for (position, (&arg, abi)) in call.args.iter().zip(&signature.params).enumerate() {
            let facts = match abi.purpose {
                ArgumentPurpose::StructArgument(size) => {
                    CalleeFacts::new().reads(0, Extent::first(size)).pointer(0)
                }
                _ if returns_first && position == 0 => None,
                _ => accesses.through(position),
            };
            self.note(arg, 0, facts);
        }
    }

    /// Adds that `facts` happen at `value + offset`, or with none, that anything may.
    fn note(&mut self, value: Value, offset: i64, facts: Option<PointerFacts>) {
        let Some((param, base)) = self.place(value) else {
            return;
        };
        let shift = |bytes: Extent| {
            let moved = |at: u32| {
                base.checked_add(offset)?
                    .checked_add(at.into())?
                    .try_into()
                    .ok()
            };
            let start = moved(bytes.start)?;
            Some(Extent {
                start,
                end: bytes.end.map_or(Some(None), |end| moved(end).map(Some))?,
            })
        };
        let add = |mut own: CalleeFacts| {
            let facts = facts.filter(|facts| !facts.captures)?;
            if let Some(bytes) = facts.reads {
                own = own.reads(0, shift(bytes)?);
            }
            if let Some(bytes) = facts.writes {
                own = own.writes(0, shift(bytes)?);
            }
            Some(own)
        };
        self.facts[param] = self.facts[param].take().and_then(add);
        if let Some(Extent {
            start,
            end: Some(end),
        }) = facts.and_then(|facts| shift(facts.initializes?))
        {
            let below = |bytes| 1_u128.checked_shl(bytes).unwrap_or(0).wrapping_sub(1);
            self.written[param] |= below(end) & !below(start);
        }
    }
}
