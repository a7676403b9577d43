//! Keeps the value labels, by which a debugger finds variables, when one value replaces another.

use cranelift_codegen::ir::{Function, Value, ValueLabelAssignments};

/// Gives `to` the labels of `from` as well as its own.
pub(crate) fn carry(func: &mut Function, from: Value, to: Value) {
    use ValueLabelAssignments::Starts;
    let Some(labels) = &mut func.dfg.values_labels else {
        return;
    };
    match (labels.get(&from).cloned(), labels.get_mut(&to)) {
        (Some(Starts(more)), Some(Starts(own))) => own.extend(more),
        (Some(carried), None) => drop(labels.insert(to, carried)),
        _ => {}
    }
}

/// Resolves all aliases and keeps their labels, which Cranelift's `resolve_all_aliases` alone would
/// drop.
pub(crate) fn resolve_aliases(func: &mut Function) {
    // `resolve_all_aliases` rewrites every instruction that ever was, so looking for an alias first
    // is cheaper.
    if !func
        .dfg
        .values()
        .any(|value| func.dfg.value_is_alias(value))
    {
        return;
    }
    let labelled = func.dfg.values_labels.iter().flat_map(|all| all.keys());
    let is_alias =
        |&value: &Value| func.dfg.value_is_valid(value) && func.dfg.value_is_alias(value);
    for alias in Vec::from_iter(labelled.copied().filter(is_alias)) {
        carry(func, alias, func.dfg.resolve_aliases(alias));
    }
    func.dfg.resolve_all_aliases();
}
