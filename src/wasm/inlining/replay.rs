//! Repeats on our copy of a function what Wasmtime's inliner did to its own.

use cranelift_codegen::Context;
use cranelift_codegen::inline::{Inline, InlineCommand};
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, Inst, Opcode, UserExternalName, Value,
};
use std::borrow::Cow;
use std::sync::Arc;
use wasmtime_environ::FuncKey;

/// How many combinations of callees are tried when concurrent compilations leave a choice.
const MAX_CHOICES: usize = 16;

/// A function's `FuncKey`, as the log spells it.
pub(super) type Key = String;

/// The key of the function called `name`, if it is of a kind that takes part in inlining.
pub(super) fn key_of(name: &UserExternalName) -> Option<Key> {
    let key = FuncKey::from_raw_parts(name.namespace, name.index);
    let takes_part = matches!(
        key,
        FuncKey::DefinedWasmFunction(..) | FuncKey::UnsafeIntrinsic(..)
    );
    takes_part.then(|| format!("{key:?}"))
}

/// What the inliner has decided so far on the calls of one function, in their order.
#[derive(Default)]
pub(super) struct Decisions {
    caller_size: Option<usize>,
    calls: Vec<Call>,
}

struct Call {
    callee: Key,
    callee_size: Option<usize>,
    /// If the call is inlined, the candidates for the callee's body.
    bodies: Option<Vec<Arc<Function>>>,
}

impl Decisions {
    /// The inliner has come to the next call.
    pub fn call(&mut self, callee: Key) {
        self.calls.push(Call {
            callee,
            callee_size: None,
            bodies: None,
        });
    }

    /// It has measured both functions. The caller has its first size only the first time.
    pub fn measure(&mut self, caller_size: usize, callee_size: usize) {
        self.caller_size.get_or_insert(caller_size);
        if let Some(call) = self.calls.last_mut() {
            call.callee_size = Some(callee_size);
        }
    }

    /// It inlines the latest call, whose callee is one of `bodies`.
    pub fn inline(&mut self, mut bodies: Vec<Arc<Function>>) {
        if let Some(call) = self.calls.last_mut() {
            bodies.retain(|body| call.callee_size == Some(size(body)));
            call.bodies = Some(bodies);
        }
    }

    pub fn last_callee(&self) -> Option<&Key> {
        self.calls.last().map(|call| &call.callee)
    }

    /// A number that changes whenever the outcome of a replay may.
    pub fn revision(&self) -> usize {
        let is_inlined = self.calls.last().is_some_and(|call| call.bodies.is_some());
        2 * self.calls.len() + usize::from(is_inlined)
    }

    /// What `caller` may become. That is nothing if the decisions were made on another function, or
    /// if a callee's body is unknown.
    pub fn replay(&self, caller: &Arc<Function>) -> Vec<Arc<Function>> {
        if self.caller_size.is_some_and(|known| known != size(caller)) {
            return Vec::new();
        }
        let inlined = self.calls.iter().filter_map(|call| call.bodies.as_ref());
        let Some(choices) = inlined.map(Vec::len).reduce(usize::saturating_mul) else {
            return vec![caller.clone()];
        };
        let replay = |choice| {
            let mut context = Context::for_function(Function::clone(caller));
            let mut replay = Replay {
                calls: self.calls.iter(),
                choice,
                fits: true,
            };
            context.inline(&mut replay).ok()?;
            (replay.fits && replay.calls.len() == 0).then(|| Arc::new(context.func))
        };
        (0..choices.min(MAX_CHOICES)).filter_map(replay).collect()
    }
}

/// As the inliner measures it.
fn size(func: &Function) -> usize {
    func.dfg.num_values()
}

struct Replay<'a> {
    calls: std::slice::Iter<'a, Call>,
    /// Which body each call takes, as the digits of a number with mixed radices.
    choice: usize,
    fits: bool,
}

impl Inline for Replay<'_> {
    fn inline(
        &mut self,
        caller: &Function,
        _: Inst,
        _: Opcode,
        callee: FuncRef,
        _: &[Value],
    ) -> InlineCommand<'_> {
        let callee = &caller.dfg.ext_funcs[callee];
        let ExternalName::User(name) = callee.name else {
            return InlineCommand::KeepCall;
        };
        let Some(key) = key_of(&caller.params.user_named_funcs()[name]) else {
            return InlineCommand::KeepCall;
        };
        let call = self.calls.next().filter(|call| call.callee == key);
        self.fits &= call.is_some();
        let Some(bodies) = call.and_then(|call| call.bodies.as_ref()) else {
            return InlineCommand::KeepCall;
        };
        let body = &bodies[self.choice % bodies.len()];
        self.choice /= bodies.len();
        // Cranelift's inliner panics on a body that is not the call's.
        self.fits &= body.signature == caller.dfg.signatures[callee.signature];
        match self.fits {
            true => InlineCommand::Inline {
                callee: Cow::Borrowed(body),
                visit_callee: false,
            },
            false => InlineCommand::KeepCall,
        }
    }
}
