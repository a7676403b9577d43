//! What a guest runs in: a store with WASI and its limits, and the linkers that go with it.

use anyhow::{Context, Result, bail};
use std::thread;
use wasmtime::{Engine, Linker, Store, StoreLimits, StoreLimitsBuilder, component};
use wasmtime_cli_flags::{CommonOptions, WasiOptions, WasmOptions};
use wasmtime_wasi::p1::WasiP1Ctx;
use wasmtime_wasi::p2::bindings::sync::LinkOptions;
use wasmtime_wasi::{FsPerms, WasiCtxBuilder, WasiCtxView, WasiView};

/// What a guest may see of the host.
#[derive(clap::Args, Clone, Debug, Default)]
pub struct GuestFlags {
    /// Let the guest use a folder, under another name if one is given
    #[arg(long = "dir", value_name = "HOST[::GUEST]")]
    pub dirs: Vec<String>,

    /// Set an environment variable; with no value, pass on the host's
    #[arg(long = "env", value_name = "NAME[=VALUE]")]
    pub vars: Vec<String>,
}

impl GuestFlags {
    /// A WASI context as these flags and `-S` describe it. The caller adds the arguments.
    pub fn wasi(&self, flags: &CommonOptions) -> Result<WasiCtxBuilder> {
        let mut wasi = WasiCtxBuilder::new();
        configure_wasi(&mut wasi, &flags.wasi)?;
        wasi.allow_blocking_current_thread(true);
        for dir in &self.dirs {
            let (host, guest) = dir.split_once("::").unwrap_or((dir, dir));
            wasi.preopened_dir(host, guest, FsPerms::ReadWrite)
                .map_err(anyhow::Error::from)
                .with_context(|| format!("{host}: cannot open the folder"))?;
        }
        for var in &self.vars {
            if let Some((name, value)) = var.split_once('=') {
                wasi.env(name, value);
            } else if let Some(value) = std::env::var_os(var) {
                let value = value.to_str();
                wasi.env(var, value.with_context(|| format!("`{var}` is not UTF-8"))?);
            }
        }
        Ok(wasi)
    }
}

fn configure_wasi(wasi: &mut WasiCtxBuilder, flags: &WasiOptions) -> Result<()> {
    let on = |flag: Option<bool>| flag == Some(true);
    let unsupported = [
        ("config", on(flags.config) || !flags.config_var.is_empty()),
        ("http", on(flags.http)),
        ("keyvalue", on(flags.keyvalue)),
        ("listenfd", on(flags.listenfd)),
        ("nn", on(flags.nn) || !flags.nn_graph.is_empty()),
        ("p3", on(flags.p3)),
        ("preview2=n", flags.preview2 == Some(false)),
        ("tcplisten", !flags.tcplisten.is_empty()),
        ("threads", on(flags.threads)),
        ("tls", on(flags.tls)),
    ];
    if let Some((name, _)) = unsupported.iter().find(|(_, asked)| *asked) {
        bail!("`-S {name}` is not supported; use `flyjib compile`, and run the result in Wasmtime");
    }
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
        wasi.inherit_env();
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
    /// A store with the fuel and the limits of `-W`. Its timeout starts now.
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
        }
        store.set_epoch_deadline(1);
        if let Some(timeout) = flags.wasm.timeout {
            let engine = engine.clone();
            thread::spawn(move || {
                thread::sleep(timeout);
                engine.increment_epoch();
            });
        }
        Ok(store)
    }

    /// A linker for modules, with WASI preview 1 unless `-S cli=n` says otherwise.
    pub fn module_linker(engine: &Engine, flags: &CommonOptions) -> Result<Linker<Self>> {
        let mut linker = Linker::new(engine);
        linker.allow_unknown_exports(flags.wasm.unknown_exports_allow == Some(true));
        if wants_wasi(&flags.wasi) {
            wasmtime_wasi::p1::add_to_linker_sync(&mut linker, |guest: &mut Self| &mut guest.wasi)?;
            if flags.wasi.preview0 != Some(false) {
                wasmtime_wasi::p0::add_to_linker_sync(&mut linker, |guest| &mut guest.wasi)?;
            }
        }
        Ok(linker)
    }

    /// A linker for components, with WASI 0.2 unless `-S cli=n` says otherwise.
    pub fn component_linker(
        engine: &Engine,
        flags: &CommonOptions,
    ) -> Result<component::Linker<Self>> {
        let mut linker = component::Linker::new(engine);
        if wants_wasi(&flags.wasi) {
            let mut options = LinkOptions::default();
            options.network_error_code(flags.wasi.network_error_code == Some(true));
            wasmtime_wasi::p2::add_to_linker_with_options_sync(&mut linker, &options)?;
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
    let trap = flags.trap_on_grow_failure == Some(true);
    limits.trap_on_grow_failure(trap).build()
}
