//! Repeats on our copy of a function what Wasmtime's inliner did to its own.

use super::MAX_RIVALS;
use cranelift_codegen::Context;
use cranelift_codegen::inline::{Inline, InlineCommand};
use cranelift_codegen::ir::{
    ExternalName, FuncRef, Function, Inst, Opcode, UserExternalName, Value,
};
use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Instant;
use wasmtime_environ::FuncKey;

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

/// A function that may be the one that a call is replaced by.
#[derive(Clone)]
pub(super) struct Body {
    pub func: Arc<Function>,
    /// When it was translated. The functions of one compilation are close in time.
    pub kept_at: Instant,
}

/// What the inliner has decided so far on the calls of one function, in their order.
#[derive(Default)]
pub(super) struct Decisions {
    caller_size: Option<usize>,
    /// Each call's callee, and whether it is inlined.
    calls: Vec<(Key, bool)>,
    /// The size of the latest callee.
    callee_size: usize,
    /// The candidates for each callee that is inlined.
    bodies: BTreeMap<Key, Vec<Body>>,
    pub has_intrinsic: bool,
}

impl Decisions {
    /// The inliner has come to the next call.
    pub fn call(&mut self, callee: Key) {
        self.calls.push((callee, false));
    }

    /// It has measured both functions. The caller has its first size only the first time.
    pub fn measure(&mut self, caller_size: usize, callee_size: usize) {
        self.caller_size.get_or_insert(caller_size);
        self.callee_size = callee_size;
    }

    /// It inlines the latest call. Returns the callee, if its bodies are yet to be [given](Self::offer).
    pub fn inline(&mut self) -> Option<Key> {
        let (callee, is_inlined) = self.calls.last_mut()?;
        *is_inlined = true;
        self.has_intrinsic |= callee.starts_with("UnsafeIntrinsic");
        (!self.bodies.contains_key(callee)).then(|| callee.clone())
    }

    /// The latest callee is one of `bodies`.
    pub fn offer(&mut self, callee: Key, mut bodies: Vec<Body>) {
        bodies.retain(|body| size(&body.func) == self.callee_size);
        self.bodies.insert(callee, bodies);
    }

    /// Whether any call is inlined.
    pub fn inlines(&self) -> bool {
        !self.bodies.is_empty()
    }

    /// A number that changes whenever the outcome of a replay may.
    pub fn revision(&self) -> usize {
        let is_inlined = self.calls.last().is_some_and(|call| call.1);
        2 * self.calls.len() + usize::from(is_inlined) + self.bodies.len()
    }

    /// What `caller` may become, the likeliest first. That is nothing if no call is inlined, if the
    /// decisions were made on another function, or if a callee's body is unknown.
    pub fn replay(&self, caller: &Body) -> Vec<Arc<Function>> {
        if self.caller_size != Some(size(&caller.func)) {
            return Vec::new();
        }
        let mut bodies = self.bodies.clone();
        for rivals in bodies.values_mut() {
            let distance = |at: Instant| at.max(caller.kept_at) - at.min(caller.kept_at);
            rivals.sort_by_key(|body| distance(body.kept_at));
        }
        let counts = bodies.values().map(Vec::len);
        let combinations = counts.reduce(usize::saturating_mul).unwrap_or(0);
        let replay = |mut combination: usize| {
            // Its digits, in mixed radices, choose each callee's body.
            let chosen = bodies.iter().map(|(callee, rivals)| {
                let body = &rivals[combination % rivals.len()];
                combination /= rivals.len();
                (callee, &*body.func)
            });
            let mut replay = Replay {
                calls: self.calls.iter(),
                bodies: chosen.collect(),
                fits: true,
            };
            let mut context = Context::for_function(Function::clone(&caller.func));
            context.inline(&mut replay).ok()?;
            (replay.fits && replay.calls.len() == 0).then(|| Arc::new(context.func))
        };
        (0..combinations.min(MAX_RIVALS))
            .filter_map(replay)
            .collect()
    }
}

/// As the inliner measures it.
pub(super) fn size(func: &Function) -> usize {
    func.dfg.num_values()
}

struct Replay<'a> {
    calls: std::slice::Iter<'a, (Key, bool)>,
    bodies: BTreeMap<&'a Key, &'a Function>,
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
        let call = self.calls.next().filter(|call| call.0 == key);
        self.fits &= call.is_some();
        let Some(&body) = call
            .filter(|call| call.1)
            .and_then(|_| self.bodies.get(&key))
        else {
            return InlineCommand::KeepCall;
        };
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
