//! What a person calls each function of a Wasm binary, and where it lies.
//!
//! Wasmtime's symbols do not serve: they cut a name short, after which it cannot be demangled.

use std::collections::{BTreeSet, HashMap};
use std::ops::Range;
use wasmparser::{
    BinaryReader, Encoding, ExternalKind, FunctionBody, KnownCustom, Name, Operator, Parser,
    Payload, TypeRef,
};

/// The functions of a module, or of each module of a component.
#[derive(Default)]
pub struct Names {
    modules: Vec<Module>,
}

#[derive(Default)]
struct Module {
    names: HashMap<u32, String>,
    /// Where each function's body lies. An import has none.
    bodies: Vec<Option<Range<usize>>>,
    has_name_section: bool,
}

impl Names {
    /// Reads what it can. Telling of a broken binary is the compiler's job.
    pub fn of(binary: &[u8]) -> Self {
        let (mut modules, mut open) = (Vec::new(), None);
        for payload in Parser::new(0).parse_all(binary).map_while(Result::ok) {
            match (payload, &mut open) {
                (Payload::Version { encoding, .. }, _) => {
                    open = (encoding == Encoding::Module).then(Module::default);
                }
                (Payload::End(_), _) => modules.extend(open.take()),
                (payload, Some(module)) => module.read(payload),
                (_, None) => {}
            }
        }
        Self { modules }
    }

    /// Its demangled name from the name section, or the name of its first export, or its numbers.
    pub fn name(&self, module: u32, index: u32) -> String {
        let known = self.modules.get(module as usize);
        match known.and_then(|known| known.names.get(&index)) {
            Some(name) if !name.is_empty() => demangle(name),
            _ => format!("wasm[{module}]::function[{index}]"),
        }
    }

    /// Where its body starts. The adapters that Wasmtime adds to a component lie nowhere.
    pub fn offset(&self, module: u32, index: u32) -> Option<usize> {
        Some(self.body(module, index)?.start)
    }

    /// Whether no module has a name section.
    pub fn is_stripped(&self) -> bool {
        !self.modules.iter().any(|module| module.has_name_section)
    }

    /// The indexes of the functions that it calls directly in `binary`, each once.
    pub fn callees(&self, binary: &[u8], module: u32, index: u32) -> BTreeSet<u32> {
        let body = self
            .body(module, index)
            .map(|at| BinaryReader::new(&binary[at.clone()], at.start));
        let operators = body.and_then(|body| FunctionBody::new(body).get_operators_reader().ok());
        let callee = |operator| match operator {
            Operator::Call { function_index } | Operator::ReturnCall { function_index } => {
                Some(function_index)
            }
            _ => None,
        };
        operators
            .into_iter()
            .flatten()
            .map_while(Result::ok)
            .filter_map(callee)
            .collect()
    }

    fn body(&self, module: u32, index: u32) -> Option<&Range<usize>> {
        self.modules
            .get(module as usize)?
            .bodies
            .get(index as usize)?
            .as_ref()
    }
}

impl Module {
    fn read(&mut self, payload: Payload) {
        match payload {
            Payload::ImportSection(section) => {
                let imports = section.into_imports().map_while(Result::ok);
                let is_function = |ty| matches!(ty, TypeRef::Func(_) | TypeRef::FuncExact(_));
                let functions = imports.filter(|import| is_function(import.ty));
                self.bodies.extend(functions.map(|_| None));
            }
            Payload::ExportSection(section) => {
                for export in section.into_iter().map_while(Result::ok) {
                    if export.kind == ExternalKind::Func {
                        self.names.entry(export.index).or_insert(export.name.into());
                    }
                }
            }
            Payload::CodeSectionEntry(body) => self.bodies.push(Some(body.range())),
            Payload::CustomSection(section) => {
                let KnownCustom::Name(parts) = section.as_known() else {
                    return;
                };
                for part in parts.map_while(Result::ok) {
                    if let Name::Function(map) = part {
                        self.has_name_section = true;
                        let names = map.into_iter().map_while(Result::ok);
                        self.names
                            .extend(names.map(|it| (it.index, it.name.into())));
                    }
                }
            }
            _ => {}
        }
    }
}

/// How many functions `binary` defines.
pub fn count(binary: &[u8]) -> u64 {
    let payloads = Parser::new(0).parse_all(binary).map_while(Result::ok);
    let bodies = payloads.filter(|payload| matches!(payload, Payload::CodeSectionEntry(_)));
    bodies.count() as u64
}

/// A Rust or C++ symbol as its source would write it. Any other name stays as it is.
pub fn demangle(symbol: &str) -> String {
    let mut name = String::new();
    // Without its prefix, a name such as `f` would be taken for the C++ type `float`.
    let is_mangled = symbol.starts_with("_Z") || symbol.starts_with("_R");
    if !is_mangled || wasmtime_environ::demangle_function_name(&mut name, symbol).is_err() {
        name = symbol.to_owned();
    }
    let is_hash = |text: &str| text.len() > 8 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
    // Rust's older scheme ends in a hash, which linkers leave when they demangle.
    if let Some((path, _)) = name.rsplit_once("::h").filter(|(_, hash)| is_hash(hash)) {
        return path.to_owned();
    }
    // Its newer scheme puts one in brackets after each crate's name.
    let mut pieces = name.split('[');
    let first = pieces.next().unwrap_or_default().to_owned();
    pieces.fold(first, |name, piece| match piece.split_once(']') {
        Some((hash, rest)) if is_hash(hash) && rest.starts_with("::") => name + rest,
        _ => name + "[" + piece,
    })
}
