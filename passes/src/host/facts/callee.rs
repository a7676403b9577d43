//! The facts of a `; callee NAME: ...` line.

use super::ownership;
use super::syntax::Item;
use crate::host::{CalleeFacts, Extent};

const KNOWN: &str = "`reads(ARG[, BYTES])`, `writes(ARG[, BYTES])`, `initializes(ARG[, BYTES])`, \
                     `captures(ARG)` or `ignores(ARG)`";

/// Adds one fact.
pub(super) fn read(facts: CalleeFacts, item: &Item) -> Result<CalleeFacts, String> {
    Ok(match (item.name, item.args.as_slice()) {
        ("reads", [arg, bytes @ ..]) => facts.reads(item.number(arg)?, extent(item, bytes)?),
        ("writes", [arg, bytes @ ..]) => facts.writes(item.number(arg)?, extent(item, bytes)?),
        ("initializes", [arg, bytes @ ..]) => {
            facts.initializes(item.number(arg)?, extent(item, bytes)?)
        }
        ("captures", [arg]) => facts.captures(item.number(arg)?),
        ("ignores", [arg]) => facts.ignores(item.number(arg)?),
        _ => {
            let unknown = || item.unknown(&format!("{}, {KNOWN}", ownership::KNOWN));
            ownership::read(facts, item)?.ok_or_else(unknown)?
        }
    })
}

/// Reads nothing, `16`, `8..16` or `8..`.
pub(super) fn extent(item: &Item, bytes: &[&str]) -> Result<Extent, String> {
    let bytes = match bytes {
        [] => return Ok(Extent::REST),
        [bytes] => bytes,
        _ => return Err(format!("`{}` takes one extent at most", item.name)),
    };
    let (start, end) = bytes.split_once("..").unwrap_or(("0", bytes));
    let start = item.number(start)?;
    let end = (!end.is_empty()).then(|| item.number(end)).transpose()?;
    if end.is_some_and(|end| end < start) {
        return Err(format!("the extent `{bytes}` ends before it starts"));
    }
    Ok(Extent { start, end })
}

/// Each fact, as [`read`] takes it.
pub(super) fn print(facts: &CalleeFacts) -> Vec<String> {
    let mut items = Vec::new();
    for (arg, pointer) in facts.pointers() {
        let writes = pointer.writes.filter(|&w| Some(w) != pointer.initializes);
        for (name, extent) in [
            ("reads", pointer.reads),
            ("writes", writes),
            ("initializes", pointer.initializes),
        ] {
            items.extend(extent.map(|extent| match (extent.start, extent.end) {
                (0, None) => format!("{name}({arg})"),
                (0, Some(end)) => format!("{name}({arg}, {end})"),
                (start, None) => format!("{name}({arg}, {start}..)"),
                (start, Some(end)) => format!("{name}({arg}, {start}..{end})"),
            }));
        }
        if pointer.captures {
            items.push(format!("captures({arg})"));
        } else if pointer.reads.or(pointer.writes).is_none() {
            items.push(format!("ignores({arg})"));
        }
    }
    items.extend(ownership::print(&facts.ownership));
    items
}
