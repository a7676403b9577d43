//! Loads a precompiled module with no imports, and makes the calls that its input lists.
//!
//! A line of input is an export's name and its integer arguments. A line of output is that call's
//! integer results, or `trap: ` and the cause.

use std::io;
use wasmtime::{
    Config, Engine, Instance, Module, Result, Store, Trap, UpdateDeadline, Val, ValType,
};
use wasmtime::{bail, format_err};

fn main() -> Result<()> {
    let mut config = Config::new();
    let path = match &std::env::args().collect::<Vec<_>>()[1..] {
        [path] => path.clone(),
        [flag, path] if flag == "--explicit-checks" => {
            config.memory_reservation(0).memory_guard_size(0);
            path.clone()
        }
        [flag, path] if flag == "--epochs" => {
            config.epoch_interruption(true);
            path.clone()
        }
        _ => bail!("usage: flyjib-aarch64-runner [--explicit-checks | --epochs] FILE.cwasm"),
    };
    let engine = Engine::new(&config)?;
    // SAFETY: the file is Wasmtime's own output, from the test that started this program.
    let module = unsafe { Module::deserialize_file(&engine, path)? };
    let mut store = Store::new(&engine, ());
    // Under epochs, every poll makes its call.
    store.epoch_deadline_callback(|_| Ok(UpdateDeadline::Continue(0)));
    let instance = Instance::new(&mut store, &module, &[])?;
    for line in io::stdin().lines() {
        println!("{}", call(&mut store, instance, &line?)?);
    }
    Ok(())
}

fn call(store: &mut Store<()>, instance: Instance, line: &str) -> Result<String> {
    let mut words = line.split_whitespace();
    let name = words.next().unwrap_or_default();
    let func = instance.get_func(&mut *store, name);
    let func = func.ok_or_else(|| format_err!("no function is exported as `{name}`"))?;
    let ty = func.ty(&*store);
    let args = ty.params().zip(words).map(|(ty, word)| match ty {
        ValType::I32 => Ok(Val::I32(word.parse()?)),
        ValType::I64 => Ok(Val::I64(word.parse()?)),
        _ => bail!("`{name}` takes a {ty}"),
    });
    let args = args.collect::<Result<Vec<_>>>()?;
    let mut results = vec![Val::I32(0); ty.results().len()];
    if let Err(error) = func.call(store, &args, &mut results) {
        return Ok(format!("trap: {}", error.downcast::<Trap>()?));
    }
    let results = results.iter().map(|result| match result {
        Val::I32(value) => Ok(value.to_string()),
        Val::I64(value) => Ok(value.to_string()),
        _ => bail!("`{name}` returns {result:?}"),
    });
    Ok(results.collect::<Result<Vec<_>>>()?.join(" "))
}
