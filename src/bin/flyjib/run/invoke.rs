//! `--invoke`: calls an export with arguments from the command line, and gives its results as text.

use super::guest::Guest;
use wasmtime::component::wasm_wave::untyped::UntypedFuncCall;
use wasmtime::component::wasm_wave::wasm::DisplayFuncResults;
use wasmtime::component::{self, Component};
use wasmtime::{Instance, Result, Store, Val, ValType, bail, ensure, format_err};

/// Calls a module's export. There is a line for each result.
pub async fn core(
    store: &mut Store<Guest>,
    instance: Instance,
    name: &str,
    args: &[String],
) -> Result<String> {
    let Some(func) = instance.get_func(&mut *store, name) else {
        bail!("no function named `{name}` is exported");
    };
    let ty = func.ty(&*store);
    // The function may read further arguments through WASI.
    let (wanted, given) = (ty.params().len(), args.len());
    ensure!(
        wanted <= given,
        "`{name}` takes {wanted} arguments, not {given}"
    );
    let params = ty.params().zip(args).map(|(ty, arg)| {
        parse_value(&ty, arg).ok_or_else(|| format_err!("`{arg}` is not a value of type {ty}"))
    });
    let params = params.collect::<Result<Vec<_>>>()?;
    let mut results = vec![Val::I32(0); ty.results().len()];
    func.call_async(store, &params, &mut results).await?;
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
    let magnitude = match digits.strip_prefix("0x").or(digits.strip_prefix("0X")) {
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
        Val::ExternRef(it) => reference("externref", it),
        Val::FuncRef(it) => reference("funcref", it),
        Val::AnyRef(it) => reference("anyref", it),
        Val::ExnRef(it) => reference("exnref", it),
        Val::ContRef(it) => reference("contref", it),
    }
}

fn reference<T>(ty: &str, referent: Option<T>) -> String {
    match referent {
        Some(_) => format!("<{ty}>"),
        None => format!("<null {ty}>"),
    }
}

/// Calls a component's export. `call` is `name(arguments)` in the WAVE syntax, or a bare name whose
/// arguments are `args`.
pub async fn component(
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
    if store.engine().get_concurrency_support() {
        // The tasks that the call starts make progress too.
        let call = async |store: &_| func.call_concurrent(store, &params, &mut results).await;
        store.run_concurrent(call).await??;
    } else {
        func.call_async(store, &params, &mut results).await?;
    }
    Ok(format!("{}\n", DisplayFuncResults(&results)))
}

/// A name without an interface is looked for at the top level, and then in every interface.
fn find_export(
    store: &mut Store<Guest>,
    component: &Component,
    instance: component::Instance,
    call: &UntypedFuncCall,
) -> Result<component::Func> {
    let item = call.item_name().map_err(wasmtime::Error::from_anyhow)?;
    let name = &item.name;
    let ty = component.component_type();
    let interfaces = match item.instance_name() {
        Some(named) => vec![named],
        None => match instance.get_func(&mut *store, name) {
            Some(func) => return Ok(func),
            None => (ty.exports(component.engine()).map(|(name, _)| name.into())).collect(),
        },
    };
    let found = interfaces.iter().filter_map(|interface| {
        let interface = component.get_export_index(None, interface)?;
        let index = component.get_export_index(Some(&interface), name)?;
        instance.get_func(&mut *store, index)
    });
    match found.collect::<Vec<_>>()[..] {
        [func] => Ok(func),
        [] => bail!("no function named `{name}` is exported"),
        _ => bail!("several interfaces export `{name}`: write `package:name/interface.{name}`"),
    }
}
