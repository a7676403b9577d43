//! Finds the Wasm function and instruction that an address of machine code belongs to.

use anyhow::{Context, Result};
use wasmtime::{Module, ModuleFunction};

/// The machine code of a loaded module.
pub(super) struct Code {
    start: usize,
    /// By their offsets in the code.
    functions: Vec<ModuleFunction>,
    /// Offsets in the code, and in the Wasm binary.
    places: Vec<(usize, u32)>,
}

impl Code {
    pub fn of(module: &Module) -> Result<Self> {
        let places = module.address_map();
        let places = places.context("`--refusals` needs Wasmtime's address map")?;
        let mut functions = Vec::from_iter(module.functions());
        functions.sort_by_key(|function| function.offset);
        Ok(Self {
            start: module.text().as_ptr().addr(),
            functions,
            places: Vec::from_iter(places.filter_map(|(code, wasm)| Some((code, wasm?)))),
        })
    }

    /// The function's index, and the Wasm offset. Code with none, such as a spill, has the last one before it.
    pub fn locate(&self, address: usize) -> Option<(u32, u32)> {
        let offset = address.checked_sub(self.start)?;
        let after = self.functions.partition_point(|it| it.offset <= offset);
        let function = &self.functions[after.checked_sub(1)?];
        let after = self.places.partition_point(|&(code, _)| code <= offset);
        let (_, place) = self.places[after.checked_sub(1)?];
        (offset < function.offset + function.len).then_some((function.index.as_u32(), place))
    }

    pub fn name(&self, index: u32) -> String {
        let function = self.functions.iter().find(|it| it.index.as_u32() == index);
        let name = function.and_then(|function| function.name.as_deref());
        name.map_or_else(|| format!("function[{index}]"), shortened)
    }
}

/// Without the types in brackets, which can take pages in C++, and without Rust's hashes.
fn shortened(symbol: &str) -> String {
    let mut name = String::new();
    // Without its prefix, a name such as `f` would be taken for the C++ type `float`.
    let is_mangled = symbol.starts_with("_Z") || symbol.starts_with("_R");
    if !is_mangled || wasmtime_environ::demangle_function_name(&mut name, symbol).is_err() {
        name = symbol.to_owned();
    }
    // Rust names a trait's method `<Type as Trait>::method`.
    let name = name.strip_prefix('<').unwrap_or(&name);
    let is_hash = |text: &str| text.len() == 16 && text.bytes().all(|it| it.is_ascii_hexdigit());
    let name = match name.rsplit_once("::h") {
        Some((path, hash)) if is_hash(hash) => path,
        _ => name,
    };
    let mut depth = 0_u32;
    let is_outside = |&letter: &char| {
        match letter {
            '<' | '(' | '[' => depth += 1,
            '>' | ')' | ']' => depth = depth.saturating_sub(1),
            _ => {}
        }
        depth == 0 && !matches!(letter, '>' | ')' | ']')
    };
    String::from_iter(name.chars().filter(is_outside))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_keeps_only_its_path() {
        assert_eq!(shortened("a::b<c<int>, 4>::run(int (*)())"), "a::b::run");
        assert_eq!(shortened("_ZN1a4hash17h0123456789abcdefE"), "a::hash");
        assert_eq!(shortened("<A<T> as B>::next"), "A as B::next");
        assert_eq!(shortened("a::hash"), "a::hash");
    }
}
