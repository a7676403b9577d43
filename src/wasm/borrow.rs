//! Borrows the function that a log record of Wasmtime's would print. This is the seam's only `unsafe`.
//!
//! A `fmt::Arguments` is two words: a pointer to a template, which ends in a zero byte, and one to
//! an array of arguments. Each argument is a pointer to a value and a pointer to its `fmt`. Rust
//! promises none of that, so three steps make a change fail safe:
//!
//! 1. Nothing is read unless the types have the expected sizes.
//! 2. Which word is which is found on a message of our own, whose addresses we know.
//! 3. A record must have that message's template, and so one argument. That argument must have the
//!    `fmt` of our `DisplayFunction`, which proves its type: another release of Wasmtime in the
//!    process logs the same words with another `Function`, and any crate may use its log target.

use cranelift_codegen::ir::Function;
use cranelift_codegen::ir::function::DisplayFunction;
use std::fmt::{Arguments, Display};
use std::hint::black_box;
use std::mem::transmute_copy;
use std::ptr;
use std::sync::OnceLock;

type Words = [*const u8; 2];

/// More bytes than the template has.
const MAX_TEMPLATE: usize = 64;
/// More bytes than lie between two locals of [`Layout::discover`].
const MAX_FRAME: usize = 1 << 14;

/// Where this build of the standard library keeps the parts of a message.
pub(super) struct Layout {
    /// Which word of `Arguments` points to the array. The other points to the template.
    array_word: usize,
    /// Which word of an argument points to the value. The other points to its `fmt`.
    value_word: usize,
    /// The template of Wasmtime's record, with its final zero.
    template: Vec<u8>,
}

impl Layout {
    /// The layout, or the way in which it is not as expected.
    pub fn get() -> Result<&'static Self, &'static str> {
        static LAYOUT: OnceLock<Result<Layout, &str>> = OnceLock::new();
        LAYOUT.get_or_init(Self::discover).as_ref().map_err(|e| *e)
    }

    #[inline(never)]
    fn discover() -> Result<Self, &'static str> {
        if size_of::<Arguments>() != size_of::<Words>()
            || size_of::<DisplayFunction>() != size_of::<&Function>()
        {
            return Err("`fmt::Arguments` or `DisplayFunction` has another size");
        }
        let func = Function::new();
        let shown = func.display();
        let message = format_args!("translated Wasm to CLIF:\n{}", shown);
        let message = black_box(&message);
        let shown = ptr::from_ref(&shown).cast::<u8>();

        // SAFETY: the sizes are equal, and any bits make a raw pointer.
        let words: Words = unsafe { transmute_copy(message) };
        let array_word = the_one(words, |word| word.addr().abs_diff(shown.addr()) < MAX_FRAME)
            .filter(|&own| words[own].cast::<Words>().is_aligned())
            .filter(|&own| words[1 - own].addr() >= MAX_FRAME)
            .ok_or("`fmt::Arguments` is not a pointer to its arguments and one to a template")?;
        // SAFETY: the pointer is aligned, and points into this function's own frame.
        let argument = unsafe { words[array_word].cast::<Words>().read() };
        let value_word = the_one(argument, |word| word == shown)
            .filter(|&own| argument[1 - own] == formatter())
            .ok_or("a format argument is not a pointer to its value and one to its `fmt`")?;

        let mut template = Vec::new();
        while template.last() != Some(&0) {
            if template.len() == MAX_TEMPLATE {
                return Err("a format template does not end in a zero byte");
            }
            // SAFETY: the remaining word points to the template, whose end has not been passed.
            template.push(unsafe { words[1 - array_word].add(template.len()).read() });
        }
        let layout = Self {
            array_word,
            value_word,
            template,
        };
        match layout.function(message) {
            Some(found) if ptr::eq(found, &func) => Ok(layout),
            _ => Err("`DisplayFunction` is not a reference to its function"),
        }
    }

    /// The function that `message` prints, if it is Wasmtime's record of a translation.
    pub fn function<'a>(&self, message: &Arguments<'a>) -> Option<&'a Function> {
        // A plain string has no template, and its second word is no pointer.
        if message.as_str().is_some() {
            return None;
        }
        // SAFETY: `discover` has compared the sizes.
        let words: Words = unsafe { transmute_copy(message) };
        let template = words[1 - self.array_word];
        // SAFETY: each byte before this one equals ours, so that template does not end before it.
        let is_ours = |(at, &byte)| unsafe { template.add(at).read() } == byte;
        if !self.template.iter().enumerate().all(is_ours) {
            return None;
        }
        // SAFETY: the template has a placeholder, so the array has an argument.
        let argument = unsafe { words[self.array_word].cast::<Words>().read() };
        // SAFETY: its `fmt` shows the value to be a `DisplayFunction` that lives for `'a`. That is
        // one word, which `discover` has found to be the reference.
        (argument[1 - self.value_word] == formatter())
            .then(|| unsafe { argument[self.value_word].cast::<&Function>().read() })
    }
}

fn formatter() -> *const u8 {
    <DisplayFunction as Display>::fmt as *const u8
}

/// The position of the only word that passes `test`.
fn the_one(words: Words, test: impl Fn(*const u8) -> bool) -> Option<usize> {
    match words.map(test) {
        [true, false] => Some(0),
        [false, true] => Some(1),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_wasmtimes_words_on_our_own_type_give_a_function() {
        let (func, text) = (Function::new(), black_box("text"));
        let address = |message: Arguments| {
            let found = Layout::get().unwrap().function(&message);
            found.map(ptr::from_ref)
        };
        let shown = func.display();
        assert_eq!(
            address(format_args!("translated Wasm to CLIF:\n{shown}")),
            Some(&raw const func)
        );
        for message in [
            format_args!(""),
            format_args!("translated Wasm to CLIF:\n"),
            format_args!("translated Wasm to CLIF:\n{text}"),
            format_args!("translated Wasm to CLIF:\n{func}"),
            format_args!("translated Wasm to CLIF:\n{}", &shown),
            format_args!("translated Wasm to CLIF:\n{:1$}", shown, text.len()),
            format_args!("translated Wasm to CLIF:\n{shown}{text}"),
            format_args!("translated Wasm to CLIF:{shown}"),
            format_args!("{shown}"),
        ] {
            assert_eq!(address(message), None, "{message}");
        }
    }
}
