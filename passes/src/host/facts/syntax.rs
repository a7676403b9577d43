//! The words that all kinds of fact share: lists of `name(argument, ...)`, numbers and callees.

use crate::host::Callee;
use cranelift_codegen::ir::UserExternalName;

/// One fact of a list, such as `reads(1, 16)`.
#[derive(Debug)]
pub(in crate::host) struct Item<'a> {
    pub name: &'a str,
    pub args: Vec<&'a str>,
}

/// Splits `a, b(1, 2)` at the commas outside parentheses.
pub(in crate::host) fn items(list: &str) -> Result<Vec<Item<'_>>, String> {
    let mut items = Vec::new();
    let mut rest = list.trim();
    while !rest.is_empty() {
        let (name, mut after) = rest.split_at(rest.find([',', '(']).unwrap_or(rest.len()));
        let mut args = Vec::new();
        if let Some(open) = after.strip_prefix('(') {
            let unclosed = || format!("expected `)` in `{rest}`");
            let (inside, tail) = open.split_once(')').ok_or_else(unclosed)?;
            args.extend(inside.split(',').map(str::trim));
            after = tail.trim_start();
        }
        let name = name.trim();
        items.push(Item { name, args });
        rest = match after.strip_prefix(',') {
            Some(next) => next.trim_start(),
            None if after.is_empty() => after,
            None => return Err(format!("expected `,` before `{after}`")),
        };
    }
    Ok(items)
}

impl Item<'_> {
    /// Reads `digits`, a part of this fact, as a decimal or hexadecimal number.
    pub fn number<T: TryFrom<u64>>(&self, digits: &str) -> Result<T, String> {
        let number = number(digits).map_err(|error| {
            let (name, args) = (self.name, self.args.join(", "));
            format!("bad number in `{name}({args})`: {error}")
        })?;
        T::try_from(number).map_err(|_| format!("{number} is too large"))
    }

    /// The error for a fact that is none of those `known`.
    pub fn unknown(&self, known: &str) -> String {
        format!("unknown host fact `{}`: expected {known}", self.name)
    }
}

fn number(digits: &str) -> Result<u64, std::num::ParseIntError> {
    let digits = digits.trim().replace('_', "");
    match digits.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16),
        None => digits.parse(),
    }
}

/// Reads `%name`, `u0:7` or an address.
pub(in crate::host) fn callee(text: &str) -> Result<Callee, String> {
    let user = || {
        let (namespace, index) = text.strip_prefix('u')?.split_once(':')?;
        let name = UserExternalName::new(namespace.parse().ok()?, index.parse().ok()?);
        Some(Callee::User(name))
    };
    let named = || {
        let name = text.strip_prefix('%')?;
        let is_word = !name.is_empty() && name.chars().all(|c| c.is_alphanumeric() || c == '_');
        is_word.then(|| {
            name.parse()
                .map_or(Callee::Named(name.into()), Callee::LibCall)
        })
    };
    let address = || number(text).ok().map(Callee::Address);
    let found = named().or_else(user).or_else(address);
    found.ok_or_else(|| format!("bad callee `{text}`: expected `%name`, `u0:7` or an address"))
}
