//! The ownership facts of a `; callee NAME: ...` line, and the `; ownership: ...` line.

use super::syntax::{Item, callee, items};
use crate::host::{CalleeFacts, Constructor, Counting, Ownership, OwnershipFacts, Role, Yield};
use cranelift_codegen::ir::types::{I8, I16, I32, I64};

pub(super) const KNOWN: &str = "`retain(ARG)`, `release(ARG)`, `owned-result`, `borrows(ARG)`, \
    `consumes(ARG)`, `barrier`, `early`, `projects(ARG)`, `forwards(ARG)`, `pure`, \
    `debug-use(ARG)`, `clone(DST, SRC[, BYTES])`, `bit-copy`, `drop(ARG[, BYTES])`, \
    `part(OFFSET, BYTES, DROP)`, `takes(ARG[, BYTES])`, `twin(ARG, CALLEE)`, \
    `constructs(ARG, BYTES, CLONE, DROP)`";

const SETTINGS: &str = "`calls(RETAIN, RELEASE)`, `counter(OFFSET, TYPE, FREE)`, \
    `atomic-counter(OFFSET, TYPE, FREE)`, `keep-lifetimes`, `debug-uses-keep-alive`, `calls-never-unwind` or \
    `readonly-loads-are-fields`";

/// Adds `item` to `facts`. None if it is not an ownership fact.
pub(super) fn read(facts: CalleeFacts, item: &Item) -> Result<Option<CalleeFacts>, String> {
    let OwnershipFacts { role, result, .. } = facts.ownership;
    let size = |bytes: &[&str]| match bytes {
        [] => Ok(CalleeFacts::REST),
        [bytes] => item.number(bytes),
        _ => Err(format!("`{}` takes one size at most", item.name)),
    };
    let facts = match (item.name, item.args.as_slice()) {
        ("retain", [arg]) => facts.retain(item.number(arg)?),
        ("release", [arg]) => facts.release(item.number(arg)?),
        ("debug-use", [arg]) => facts.debug_use(item.number(arg)?),
        ("clone", [dst, src, bytes @ ..]) => {
            facts.clones(item.number(dst)?, item.number(src)?, size(bytes)?)
        }
        ("drop", [arg, bytes @ ..]) => facts.drops(item.number(arg)?, size(bytes)?),
        ("owned-result", []) => facts.owned_result(),
        ("projects", [arg]) => facts.projects(item.number(arg)?),
        ("forwards", [arg]) => facts.forwards(item.number(arg)?),
        ("borrows", [arg]) => facts.borrows(item.number(arg)?),
        ("consumes", [arg]) => facts.consumes(item.number(arg)?),
        ("takes", [arg, bytes @ ..]) => facts.takes(item.number(arg)?, size(bytes)?),
        ("twin", [arg, twin]) => facts.twin(item.number(arg)?, callee(twin)?),
        ("part", [offset, bytes, drop]) => {
            facts.part(item.number(offset)?, item.number(bytes)?, callee(drop)?)
        }
        ("constructs", [arg, bytes, clone, drop]) => facts.constructs(
            item.number(arg)?,
            item.number(bytes)?,
            callee(clone)?,
            callee(drop)?,
        ),
        ("barrier", []) => facts.barrier(),
        ("early", []) => facts.early(),
        ("bit-copy", []) => facts.bit_copy(),
        ("pure", []) => facts.pure(),
        _ => return Ok(None),
    };
    let now = &facts.ownership;
    if role.is_some_and(|role| now.role != Some(role))
        || result.is_some_and(|result| now.result != Some(result))
        || now.borrows.iter().any(|arg| now.consumes.contains(arg))
    {
        return Err(format!("`{}` contradicts an earlier fact", item.name));
    }
    Ok(Some(facts))
}

pub(super) fn print(facts: &OwnershipFacts) -> Vec<String> {
    let mut items = Vec::new();
    let size = |bytes| match bytes {
        CalleeFacts::REST => String::new(),
        _ => format!(", {bytes}"),
    };
    items.extend(facts.role.map(|role| match role {
        Role::Retain(arg) => format!("retain({arg})"),
        Role::Release(arg) => format!("release({arg})"),
        Role::DebugUse(arg) => format!("debug-use({arg})"),
        Role::Clone { dst, src, bytes } => format!("clone({dst}, {src}{})", size(bytes)),
        Role::Drop { arg, bytes } => format!("drop({arg}{})", size(bytes)),
    }));
    items.extend(facts.borrows.iter().map(|arg| format!("borrows({arg})")));
    items.extend(facts.consumes.iter().map(|arg| format!("consumes({arg})")));
    items.extend(facts.result.map(|result| match result {
        Yield::Owned => "owned-result".to_owned(),
        Yield::Projects(arg) => format!("projects({arg})"),
        Yield::Forwards(arg) => format!("forwards({arg})"),
    }));
    for (arg, bytes) in &facts.takes {
        items.push(format!("takes({arg}{})", size(*bytes)));
    }
    for (arg, twin) in &facts.twins {
        items.push(format!("twin({arg}, {twin})"));
    }
    for part in &facts.parts {
        let (offset, bytes, drop) = (part.offset, part.bytes, &part.drop);
        items.push(format!("part({offset}, {bytes}, {drop})"));
    }
    if let Some(Constructor {
        arg,
        bytes,
        clone,
        drop,
    }) = &facts.constructs
    {
        items.push(format!("constructs({arg}, {bytes}, {clone}, {drop})"));
    }
    items.extend(flags([
        (facts.barrier, "barrier"),
        (facts.early, "early"),
        (facts.bit_copy, "bit-copy"),
        (facts.pure, "pure"),
    ]));
    items
}

pub(super) fn read_settings(settings: &mut Ownership, list: &str) -> Result<(), String> {
    for item in items(list)? {
        match (item.name, item.args.as_slice()) {
            ("calls", [retain, release]) => {
                let (retain, release) = (callee(retain)?, callee(release)?);
                settings.counting = Some(Counting::Calls { retain, release });
            }
            ("counter" | "atomic-counter", [offset, ty, free]) => {
                let mut types = [I8, I16, I32, I64].into_iter();
                let found = types.find(|known| known.to_string() == *ty);
                settings.counting = Some(Counting::Inline {
                    offset: match offset.strip_prefix('-') {
                        Some(digits) => (item.number::<i32>(digits)?.checked_neg())
                            .ok_or_else(|| format!("bad offset `{offset}`"))?,
                        None => item.number(offset)?,
                    },
                    ty: found.ok_or_else(|| format!("bad counter type `{ty}`"))?,
                    atomic: item.name == "atomic-counter",
                    free: callee(free)?,
                });
            }
            ("keep-lifetimes", []) => settings.keep_lifetimes = true,
            ("debug-uses-keep-alive", []) => settings.debug_uses_keep_alive = true,
            ("calls-never-unwind", []) => settings.calls_never_unwind = true,
            ("readonly-loads-are-fields", []) => settings.readonly_loads_are_fields = true,
            _ => return Err(item.unknown(SETTINGS)),
        }
    }
    Ok(())
}

pub(super) fn print_settings(settings: &Ownership) -> Vec<String> {
    let counting = settings.counting.iter().map(|counting| match counting {
        Counting::Calls { retain, release } => format!("calls({retain}, {release})"),
        Counting::Inline {
            offset,
            ty,
            atomic,
            free,
        } => {
            let prefix = if *atomic { "atomic-" } else { "" };
            format!("{prefix}counter({offset}, {ty}, {free})")
        }
    });
    let flags = flags([
        (settings.keep_lifetimes, "keep-lifetimes"),
        (settings.debug_uses_keep_alive, "debug-uses-keep-alive"),
        (settings.calls_never_unwind, "calls-never-unwind"),
        (
            settings.readonly_loads_are_fields,
            "readonly-loads-are-fields",
        ),
    ]);
    counting.chain(flags).collect()
}

fn flags<const N: usize>(flags: [(bool, &str); N]) -> impl Iterator<Item = String> {
    let set = flags.into_iter().filter(|flag| flag.0);
    set.map(|flag| flag.1.to_owned())
}

#[cfg(test)]
mod tests {
    use crate::host::Facts;

    #[test]
    fn ownership_facts_print_as_they_were_read() {
        let text = "; ownership: atomic-counter(-8, i32, %free), keep-lifetimes\n\
                    ; callee %append: borrows(0), consumes(1), owned-result, barrier\n\
                    ; callee %clone: clone(0, 1, 16), bit-copy\n\
                    ; callee %drop: drop(0, 24), part(8, 16, 0x1000), early\n\
                    ; callee %len: reads(0, 8), takes(0, 8), twin(0, u1:2)\n\
                    ; callee %literal: constructs(0, 16, %clone, %drop)\n\
                    ; callee %push: takes(0), takes(1, 8)\n\
                    ; callee %release: release(1)\n";
        assert_eq!(Facts::parse(text).unwrap().to_string(), text);
    }

    #[test]
    fn a_bad_ownership_fact_names_its_cause() {
        for (text, cause) in [
            ("; callee %f: retain(0), release(0)", "contradicts"),
            ("; callee %f: borrows(0), consumes(0)", "contradicts"),
            ("; callee %f: retain", "`retain(ARG)`"),
            ("; ownership: counter(0, f32, %free)", "bad counter type"),
            ("; ownership: fast", "`keep-lifetimes`"),
        ] {
            let error = Facts::parse(text).unwrap_err();
            assert!(error.message.contains(cause), "{error}");
        }
    }
}
