//! Ownership that a frontend states outright, and a verifier for it.
//!
//! ```
//! # use flyjib::cranelift_codegen::ir::{AbiParam, Function, InstBuilder, types::I64};
//! # use flyjib::cranelift_frontend::{FunctionBuilder, FunctionBuilderContext};
//! use flyjib::ownership::{OwnershipBuilder, ViolationKind, verify};
//!
//! # let (mut func, mut context) = (Function::new(), FunctionBuilderContext::new());
//! # func.signature.params.push(AbiParam::new(I64));
//! let mut builder = FunctionBuilder::new(&mut func, &mut context);
//! let entry = builder.create_block();
//! builder.append_block_params_for_function_params(entry);
//! builder.switch_to_block(entry);
//! let list = builder.own_borrowed(builder.block_params(entry)[0]);
//! let copy = builder.own_copy(list);
//! builder.ins().return_(&[]);
//!
//! let violations = verify(&func, &flyjib::NoHost).unwrap_err();
//! assert_eq!((violations[0].kind, violations[0].value), (ViolationKind::Leak, Some(copy)));
//! ```

pub use flyjib_passes::ownership::{Marker, Violation, ViolationKind, verify};

use cranelift_codegen::ir::{AbiParam, ExtFuncData, ExternalName, InstBuilder, Signature, Value};
use cranelift_frontend::FunctionBuilder;

mod sealed {
    use super::{Marker, Value};

    pub trait Sealed {
        fn mark(&mut self, marker: Marker, args: &[Value], results: usize) -> &[Value];
    }
}

impl sealed::Sealed for FunctionBuilder<'_> {
    fn mark(&mut self, marker: Marker, args: &[Value], results: usize) -> &[Value] {
        let dfg = &self.func.dfg;
        let param = |&arg| AbiParam::new(dfg.value_type(arg));
        let mut signature = Signature::new(self.func.signature.call_conv);
        signature.params.extend(args.iter().map(param));
        signature.returns = vec![signature.params[0]; results];
        let name = ExternalName::testcase(marker.name());
        // Looking at only the latest callees keeps this quick; a repeated declaration does no harm.
        let mut latest = dfg.ext_funcs.iter().rev().take(64);
        let known =
            latest.find(|(_, f)| f.name == name && dfg.signatures[f.signature] == signature);
        let callee = known.map(|(callee, _)| callee).unwrap_or_else(|| {
            let signature = self.import_signature(signature);
            self.import_function(ExtFuncData {
                name,
                signature,
                colocated: false,
                patchable: false,
            })
        });
        let call = self.ins().call(callee, args);
        self.inst_results(call)
    }
}

/// Lets a [`FunctionBuilder`] state ownership. Each method adds one [`Marker`].
///
/// A branch consumes an owned argument, and hands a borrow scope on. Any other instruction only
/// borrows, unless the host's facts say otherwise or it stores or returns an owned value for good.
pub trait OwnershipBuilder: sealed::Sealed {
    /// States that the function owns one count of `raw`, under the returned name.
    fn own_owned(&mut self, raw: Value) -> Value {
        self.mark(Marker::Owned, &[raw], 1)[0]
    }

    /// States that something else keeps `raw` alive until the function returns.
    fn own_borrowed(&mut self, raw: Value) -> Value {
        self.mark(Marker::Borrowed, &[raw], 1)[0]
    }

    /// States that `raw`, read from a field that never changes, lives for as long as `parent`.
    fn own_field(&mut self, parent: Value, raw: Value) -> Value {
        self.mark(Marker::Field, &[parent, raw], 1)[0]
    }

    /// Consumes `value`. Its count goes with the returned bits, into memory or to a callee.
    fn own_give(&mut self, value: Value) -> Value {
        self.mark(Marker::Give, &[value], 1)[0]
    }

    /// A new owned value for the same object.
    fn own_copy(&mut self, value: Value) -> Value {
        self.mark(Marker::Copy, &[value], 1)[0]
    }

    /// Consumes `value`, and frees the object if that was its last count.
    fn own_destroy(&mut self, value: Value) {
        self.mark(Marker::Destroy, &[value], 0);
    }

    /// Consumes `value`, and returns a new name that owns its count.
    fn own_move(&mut self, value: Value) -> Value {
        self.mark(Marker::Move, &[value], 1)[0]
    }

    /// Opens a borrow scope, in which `value` may not be consumed.
    fn own_borrow(&mut self, value: Value) -> Value {
        self.mark(Marker::Borrow, &[value], 1)[0]
    }

    /// Closes a borrow scope.
    fn own_end_borrow(&mut self, scope: Value) {
        self.mark(Marker::EndBorrow, &[scope], 0);
    }

    /// Keeps the destroys of `value`, its copies and its parents from moving up across barriers.
    fn own_lexical(&mut self, value: Value) {
        self.mark(Marker::Lexical, &[value], 0);
    }

    /// States that a debugger may look at `value` here.
    fn own_debug(&mut self, value: Value) {
        self.mark(Marker::Debug, &[value], 0);
    }

    /// Consumes references or aggregates, and returns an owned aggregate of them that costs nothing.
    ///
    /// # Panics
    ///
    /// If there is no field.
    fn own_aggregate(&mut self, fields: &[Value]) -> Value {
        assert!(!fields.is_empty(), "an aggregate needs a field");
        self.mark(Marker::Aggregate, fields, 1)[0]
    }

    /// One field, borrowed from `aggregate`. `index` must be an `iconst` of the aggregate's type.
    fn own_extract(&mut self, aggregate: Value, index: Value) -> Value {
        self.mark(Marker::Extract, &[aggregate, index], 1)[0]
    }

    /// Consumes an aggregate of `count` fields, and returns them, owned.
    fn own_destructure(&mut self, aggregate: Value, count: usize) -> Vec<Value> {
        self.mark(Marker::Destructure, &[aggregate], count).to_vec()
    }
}

impl OwnershipBuilder for FunctionBuilder<'_> {}
