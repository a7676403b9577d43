//! `--invoke`: calls an export with arguments from the command line, and gives its results as text.

use flyjib::cli::Guest;
use wasmtime::component::types::ComponentItem;
use wasmtime::component::wasm_wave::{self, untyped::UntypedFuncCall};
use wasmtime::component::{self, Component};
use wasmtime::{Instance, Result, Store, Val, ValType, bail, ensure, format_err};

/// Calls a module's export. There is a line for each result.
pub fn core(
    store: &mut Store<Guest>,
    instance: Instance,
    name: &str,
    args: &[String],
) -> Result<String> {
    let Some(func) = instance.get_func(&mut *store, name) else {
        bail!("no function named `{name}` is exported");
    };
    let ty = func.ty(&*store);
    // A function with no parameters may still read the arguments through WASI.
    let (wanted, given) = (ty.params().len(), args.len());
    ensure!(
        wanted == given || wanted == 0,
        "`{name}` takes {wanted} arguments, not {given}"
    );
    let params = ty.params().zip(args).map(|(ty, arg)| {
        parse_value(&ty, arg).ok_or_else(|| format_err!("`{arg}` is not a value of type {ty}"))
    });
    let params = params.collect::<Result<Vec<_>>>()?;
    let mut results = vec![Val::I32(0); ty.results().len()];
    func.call(store, &params, &mut results)?;
    Ok(results.iter().map(|val| show_value(val) + "\n").collect())
}

fn parse_value(ty: &ValType, text: &str) -> Option<Val> {
    Some(match ty {
        ValType::I32 => Val::I32(parse_bits(text, 32)? as i32),
        ValType::I64 => Val::I64(parse_bits(text, 64)? as i64),
        ValType::F32 => text.parse::<f32>().ok()?.into(),
        ValType::F64 => text.parse::<f64>().ok()?.into(),
        ValType::V128 => Val::V128(parse_bits(text, 128)?.into()),
        ValType::Ref(ty) if ty.is_nullable() && text == "null" => Val::null_ref(ty.heap_type()),
        ValType::Ref(_) => return None,
    })
}

/// A decimal or hexadecimal integer that fits in `width` bits, as signed or as unsigned.
fn parse_bits(text: &str, width: u32) -> Option<u128> {
    let negated = text.strip_prefix('-');
    let digits = negated.unwrap_or(text);
    let magnitude = match digits.strip_prefix("0x") {
        Some(hex) => u128::from_str_radix(hex, 16).ok()?,
        None => digits.parse().ok()?,
    };
    match negated {
        Some(_) => (magnitude <= 1 << (width - 1)).then(|| magnitude.wrapping_neg()),
        None => (magnitude <= u128::MAX >> (128 - width)).then_some(magnitude),
    }
}

fn show_value(val: &Val) -> String {
    match *val {
        Val::I32(int) => int.to_string(),
        Val::I64(int) => int.to_string(),
        Val::F32(bits) => f32::from_bits(bits).to_string(),
        Val::F64(bits) => f64::from_bits(bits).to_string(),
        Val::V128(bits) => bits.as_u128().to_string(),
        _ if val.ref_().is_some_and(|r| r.is_null()) => "null".to_owned(),
        _ => "<reference>".to_owned(),
    }
}

/// Calls a component's export. `call` is `name(arguments)` in the WAVE syntax, or a bare name whose
/// arguments are `args`.
pub fn component(
    store: &mut Store<Guest>,
    component: &Component,
    instance: component::Instance,
    call: &str,
    args: &[String],
) -> Result<String> {
    let call = if call.contains('(') {
        call.to_owned()
    } else {
        format!("{call}({})", args.join(", "))
    };
    let bad_call = |error| format_err!("cannot invoke `{call}`: {error}");
    let parsed = UntypedFuncCall::parse(&call).map_err(bad_call)?;
    let func = find_export(store, component, instance, &parsed)?;
    let ty = func.ty(&*store);
    let types: Vec<_> = ty.params().map(|(_, ty)| ty).collect();
    let params: Vec<component::Val> = parsed.to_wasm_params(&types).map_err(bad_call)?;
    let mut results = vec![component::Val::Bool(false); ty.results().len()];
    func.call(store, &params, &mut results)?;
    let lines = results
        .iter()
        .map(|val| Ok(wasm_wave::to_string(val)? + "\n"));
    lines.collect()
}

/// A name without an interface is looked for at the top level, and then in every interface.
fn find_export(
    store: &mut Store<Guest>,
    component: &Component,
    instance: component::Instance,
    call: &UntypedFuncCall,
) -> Result<component::Func> {
    let item = call.item_name().map_err(wasmtime::Error::from_anyhow)?;
    let (name, named_interface) = (&item.name, item.instance_name());
    if named_interface.is_none()
        && let Some(func) = instance.get_func(&mut *store, name)
    {
        return Ok(func);
    }
    let ty = component.component_type();
    let mut found = Vec::new();
    for (interface, export) in ty.exports(component.engine()) {
        if let ComponentItem::ComponentInstance(_) = export.ty
            && named_interface
                .as_ref()
                .is_none_or(|named| named == interface)
        {
            let interface = component.get_export_index(None, interface);
            let index = component.get_export_index(interface.as_ref(), name);
            found.extend(index.and_then(|index| instance.get_func(&mut *store, index)));
        }
    }
    match found[..] {
        [func] => Ok(func),
        [] => bail!("no function named `{name}` is exported"),
        _ => bail!("several interfaces export `{name}`: write `package:name/interface.{name}`"),
    }
}
