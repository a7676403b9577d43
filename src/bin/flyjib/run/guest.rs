//! What a guest runs in: a store with WASI and its limits, and the linkers that go with it.

use anyhow::{Context, Result, bail, ensure};
use std::env;
use std::ffi::OsStr;
use wasmtime::{Engine, Linker, Store, StoreLimits, StoreLimitsBuilder, component};
use wasmtime_cli_flags::{CommonOptions, WasiOptions, WasmOptions};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::{FsPerms, WasiCtxBuilder, WasiCtxView, WasiView, p0, p1, p2, p3};

/// What a guest may see of the host.
#[derive(clap::Args)]
pub struct GuestFlags {
    /// Let the guest use a folder, under another name if one is given
    #[arg(long = "dir", value_name = "HOST[::GUEST]")]
    dirs: Vec<String>,

    /// Set an environment variable; with no value, pass on the host's
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    vars: Vec<String>,
}

impl GuestFlags {
    /// A WASI context as these flags and `-S` describe it. The caller adds the arguments.
    pub fn wasi(&self, flags: &CommonOptions) -> Result<WasiCtxBuilder> {
        check_wasi(&flags.wasi)?;
        let mut wasi = WasiCtxBuilder::new();
        configure_wasi(&mut wasi, &flags.wasi)?;
        // Blocking is faster, but no timer could end it.
        wasi.allow_blocking_current_thread(flags.wasm.timeout.is_none());
        for dir in &self.dirs {
            let (host, guest) = dir.split_once("::").unwrap_or((dir, dir));
            wasi.preopened_dir(host, guest, FsPerms::ReadWrite)
                .map_err(anyhow::Error::from)
                .with_context(|| format!("{host}: cannot open the folder"))?;
        }
        for var in &self.vars {
            if let Some((name, value)) = var.split_once('=') {
                wasi.env(name, value);
            } else if let Some(value) = env::var_os(var) {
                inherit(&mut wasi, var.as_ref(), &value)?;
            }
        }
        Ok(wasi)
    }
}

/// WASI has no other strings. `what` names the string in the error.
pub fn utf8(text: &OsStr, what: impl Fn() -> String) -> Result<&str> {
    (text.to_str()).with_context(|| format!("{} is not UTF-8, which WASI requires", what()))
}

fn inherit(wasi: &mut WasiCtxBuilder, name: &OsStr, value: &OsStr) -> Result<()> {
    let what = || format!("the variable {name:?}");
    wasi.env(utf8(name, what)?, utf8(value, what)?);
    Ok(())
}

fn on(flag: Option<bool>) -> bool {
    flag == Some(true)
}

/// Refuses what `-S` asks for in vain.
fn check_wasi(flags: &WasiOptions) -> Result<()> {
    let tunes_http = flags.http_outgoing_body_buffer_chunks.is_some()
        || flags.http_outgoing_body_chunk_size.is_some()
        || flags.max_http_fields_size.is_some();
    let has_keys = !flags.keyvalue_in_memory_data.is_empty();
    let only_in_wasmtime = [
        ("config", on(flags.config) || !flags.config_var.is_empty()),
        ("http", on(flags.http) || tunes_http),
        ("keyvalue", on(flags.keyvalue) || has_keys),
        ("nn", on(flags.nn) || !flags.nn_graph.is_empty()),
        ("tls", on(flags.tls)),
    ];
    if let Some((name, _)) = only_in_wasmtime.iter().find(|(_, asked)| *asked) {
        bail!("`-S {name}` is not supported; use `flyjib compile`, and run the result in Wasmtime");
    }
    let removed = [
        ("listenfd", on(flags.listenfd)),
        ("preview2=n", flags.preview2 == Some(false)),
        ("tcplisten", !flags.tcplisten.is_empty()),
        ("threads", on(flags.threads)),
    ];
    if let Some((name, _)) = removed.iter().find(|(_, asked)| *asked) {
        bail!("`-S {name}` is not supported: Wasmtime 48 no longer has it");
    }
    ensure!(
        flags.cli.is_none() || flags.common.is_none(),
        "`-S common` is an older name of `-S cli`; give only one"
    );
    if flags.cli_exit_with_code == Some(false) {
        log::warn!("`-S cli-exit-with-code` can no longer be turned off");
    }
    Ok(())
}

fn configure_wasi(wasi: &mut WasiCtxBuilder, flags: &WasiOptions) -> Result<()> {
    if flags.inherit_stdin != Some(false) {
        wasi.inherit_stdin();
    }
    if flags.inherit_stdout != Some(false) {
        wasi.inherit_stdout();
    }
    if flags.inherit_stderr != Some(false) {
        wasi.inherit_stderr();
    }
    if on(flags.inherit_env) {
        for (name, value) in env::vars_os() {
            inherit(wasi, &name, &value)?;
        }
    }
    if on(flags.inherit_network) {
        wasi.inherit_network().allow_tcp(true).allow_udp(true);
    }
    if let Some(allow) = flags.allow_ip_name_lookup {
        wasi.allow_ip_name_lookup(allow);
    }
    if let Some(allow) = flags.tcp {
        wasi.allow_tcp(allow);
    }
    if let Some(allow) = flags.udp {
        wasi.allow_udp(allow);
    }
    if let Some(cwd) = &flags.cwd {
        wasi.initial_cwd(cwd);
    }
    if let Some(size) = flags.max_random_size {
        wasi.max_random_size(size);
    }
    Ok(())
}

/// The data of a guest's store.
pub struct Guest {
    wasi: WasiP1Ctx,
    limits: StoreLimits,
}

impl WasiView for Guest {
    fn ctx(&mut self) -> WasiCtxView<'_> {
        self.wasi.ctx()
    }
}

impl Guest {
    /// A store with the fuel and the limits of `-W`.
    pub fn store(
        engine: &Engine,
        flags: &CommonOptions,
        wasi: &mut WasiCtxBuilder,
    ) -> Result<Store<Self>> {
        let guest = Self {
            wasi: wasi.build_p1(),
            limits: limits(&flags.wasm),
        };
        let mut store = Store::new(engine, guest);
        store.limiter(|guest| &mut guest.limits);
        if let Some(fuel) = flags.wasm.fuel {
            store.set_fuel(fuel)?;
        }
        if let Some(fuel) = flags.wasi.hostcall_fuel {
            store.set_hostcall_fuel(fuel);
        }
        if let Some(count) = flags.wasi.max_component_handles {
            store.set_max_component_handles(count);
        }
        if let Some(count) = flags.wasi.max_resources {
            store.data_mut().ctx().table.set_max_capacity(count);
            if let Some(table) = store.concurrent_resource_table() {
                table.set_max_capacity(count);
            }
        }
        store.set_epoch_deadline(1);
        Ok(store)
    }

    /// A linker for modules, with WASI preview 1 unless `-S cli=n` says otherwise.
    pub fn module_linker(engine: &Engine, flags: &WasiOptions) -> wasmtime::Result<Linker<Self>> {
        let mut linker = Linker::new(engine);
        if wants_wasi(flags) {
            p1::add_to_linker_async(&mut linker, |guest: &mut Self| &mut guest.wasi)?;
            if flags.preview0 != Some(false) {
                p0::add_to_linker_async(&mut linker, |guest| &mut guest.wasi)?;
            }
        }
        Ok(linker)
    }

    /// A linker for components, with WASI 0.2 and 0.3 unless `-S` says otherwise.
    pub fn component_linker(
        engine: &Engine,
        flags: &WasiOptions,
    ) -> wasmtime::Result<component::Linker<Self>> {
        let mut linker = component::Linker::new(engine);
        if wants_wasi(flags) {
            let mut options = p2::bindings::LinkOptions::default();
            options.network_error_code(on(flags.network_error_code));
            p2::add_to_linker_with_options_async(&mut linker, &options)?;
            // WASI 0.3 cannot be linked without concurrency.
            if flags.p3.unwrap_or(engine.get_concurrency_support()) {
                p3::add_to_linker(&mut linker)?;
            }
        }
        Ok(linker)
    }
}

fn wants_wasi(flags: &WasiOptions) -> bool {
    flags.cli.or(flags.common) != Some(false)
}

fn limits(flags: &WasmOptions) -> StoreLimits {
    type Setter = fn(StoreLimitsBuilder, usize) -> StoreLimitsBuilder;
    let setters: [(_, Setter); 5] = [
        (flags.max_memory_size, StoreLimitsBuilder::memory_size),
        (flags.max_table_elements, StoreLimitsBuilder::table_elements),
        (flags.max_instances, StoreLimitsBuilder::instances),
        (flags.max_tables, StoreLimitsBuilder::tables),
        (flags.max_memories, StoreLimitsBuilder::memories),
    ];
    let mut limits = StoreLimitsBuilder::new();
    for (limit, set) in setters {
        if let Some(limit) = limit {
            limits = set(limits, limit);
        }
    }
    let trap = on(flags.trap_on_grow_failure);
    limits.trap_on_grow_failure(trap).build()
}
