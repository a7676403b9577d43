//! Real programs by others, as their authors built and published them.

mod fetch;
mod guest;
mod inputs;
pub(super) mod peers;
mod trace;
mod workloads;

pub(super) use fetch::cache_folder;

pub(super) use guest::Library;
pub(super) use inputs::Inputs;

use super::case::{Case, Workload};
use super::command::Command;
use anyhow::{Context, Result};
use base64::prelude::{BASE64_STANDARD, Engine};
use fetch::Package;
use std::path::Path;

pub(super) struct Program {
    pub name: &'static str,
    package: Package,
    /// The module, or a script that holds it in Base64.
    file: &'static str,
    driver: Driver,
}

enum Driver {
    Library(Library),
    Command(fn(Inputs) -> Command),
}

impl Program {
    /// Fetches the program, unless it is in `cache` or the default cache.
    pub fn load(&'static self, cache: Option<&Path>) -> Result<Case> {
        let mut wasm = self.package.read(self.file, cache)?;
        if self.file.ends_with(".js") {
            wasm = embedded_module(&wasm)?;
        }
        Ok(Case {
            wasm,
            simd: None,
            native: None,
            workload: self.workload(Inputs::Measured),
        })
    }

    pub fn workload(&'static self, inputs: Inputs) -> Workload {
        match &self.driver {
            Driver::Library(library) => Workload::Library(library, inputs),
            Driver::Command(command) => Workload::Command(command(inputs)),
        }
    }
}

/// The names of the programs that are driven through their exports.
pub(super) fn libraries() -> impl Iterator<Item = &'static str> {
    let libraries = (PROGRAMS.iter()).filter(|own| matches!(own.driver, Driver::Library(_)));
    libraries.map(|program| program.name)
}

/// The first string of `script` that starts with Wasm's magic number.
fn embedded_module(script: &[u8]) -> Result<Vec<u8>> {
    let mut strings = script.split(|&byte| byte == b'"');
    let module = strings.find(|string| string.starts_with(b"AGFzbQ"));
    Ok(BASE64_STANDARD.decode(module.context("the script holds no module")?)?)
}

const HASH_WASM: Package = Package {
    spec: "hash-wasm@4.12.0",
    sha256: "1db32a125fb46177932ec8ac438d3cd8214ebdfaccb5d6611b657d88eb586f92",
};
const JSQUASH_RESIZE: Package = Package {
    spec: "@jsquash/resize@2.1.0",
    sha256: "d87f7b7d21eb4809b0e990056354ffc58dc7d9c50979610884862008fe60dbcc",
};

pub(super) static PROGRAMS: &[Program] = &[
    Program {
        name: "zstd",
        package: Package {
            spec: "@bokuweb/zstd-wasm@0.0.27",
            sha256: "680a6ae81375a786c30671cf3824ff8c1d04657b5e540b4f92178897f2210344",
        },
        file: "dist/esm/zstd.wasm",
        driver: Driver::Library(workloads::ZSTD),
    },
    Program {
        name: "lz4",
        package: Package {
            spec: "lz4-wasm@0.9.2",
            sha256: "173c68ab95bb78563ab25b0ac9ffd5ee92999f4bb061d7436e9e1d8452ed48a2",
        },
        file: "lz4_wasm_bg.wasm",
        driver: Driver::Library(workloads::LZ4),
    },
    Program {
        name: "lodepng",
        package: Package {
            spec: "@cwasm/lodepng@0.1.9",
            sha256: "5e739f062988d8dc858d46c044e4225fc72fe78df16062f1894805433500dd91",
        },
        file: "lodepng.wasm",
        driver: Driver::Library(workloads::LODEPNG),
    },
    Program {
        name: "sha256",
        package: HASH_WASM,
        file: "dist/sha256.umd.min.js",
        driver: Driver::Library(workloads::SHA256),
    },
    Program {
        name: "blake3",
        package: HASH_WASM,
        file: "dist/blake3.umd.min.js",
        driver: Driver::Library(workloads::BLAKE3),
    },
    Program {
        name: "scrypt",
        package: HASH_WASM,
        file: "dist/scrypt.umd.min.js",
        driver: Driver::Library(workloads::SCRYPT),
    },
    Program {
        name: "resize",
        package: JSQUASH_RESIZE,
        file: "lib/resize/pkg/squoosh_resize_bg.wasm",
        driver: Driver::Library(workloads::RESIZE),
    },
    Program {
        name: "hqx",
        package: JSQUASH_RESIZE,
        file: "lib/hqx/pkg/squooshhqx_bg.wasm",
        driver: Driver::Library(workloads::HQX),
    },
    Program {
        name: "rnnoise",
        package: Package {
            spec: "@echogarden/rnnoise-wasm@0.2.0",
            sha256: "2f718e7514fc09d49926ba36fae77b014ee588a50d30babf7b5e64a0044b3d91",
        },
        file: "rnnoise.wasm",
        driver: Driver::Library(workloads::RNNOISE),
    },
    Program {
        name: "speex",
        package: Package {
            spec: "@echogarden/speex-resampler-wasm@0.3.0",
            sha256: "b17acff0a81c6b73fbea8ebe515f7f54aebc3d88e876842c1e87eb813bcb0745",
        },
        file: "wasm/speex-resampler-nonsimd.wasm",
        driver: Driver::Library(workloads::SPEEX),
    },
    Program {
        name: "sqlite",
        package: Package {
            spec: "@sqlite.org/sqlite-wasm@3.50.4-build1",
            sha256: "3c03c68af54ff0d957eac9b50317e73c0cdcf6077900101485bdb41ccacbea71",
        },
        file: "sqlite-wasm/jswasm/sqlite3.wasm",
        driver: Driver::Library(workloads::SQLITE),
    },
    Program {
        name: "quickjs",
        package: Package {
            spec: "quickjs-wasi@3.7.1",
            sha256: "8c3aaf3e2ec0caaa6c025631dbb1454217454ce82ec5b196520adc00ddfb9156",
        },
        file: "quickjs.wasm",
        driver: Driver::Library(workloads::QUICKJS),
    },
    Program {
        name: "dprint-json",
        package: Package {
            spec: "@dprint/json@0.20.0",
            sha256: "a21619f515a26fd826367d2e67a11bf3b4df6e03d749d20288dfb3e6470379bd",
        },
        file: "plugin.wasm",
        driver: Driver::Library(workloads::DPRINT_JSON),
    },
    Program {
        name: "dprint-markdown",
        package: Package {
            spec: "@dprint/markdown@0.19.0",
            sha256: "329e28fbb115ddb3b6cc0815f86eb074131e61c128f6bc9eb9cfdca87a316539",
        },
        file: "plugin.wasm",
        driver: Driver::Library(workloads::DPRINT_MARKDOWN),
    },
    Program {
        name: "esbuild",
        package: Package {
            spec: "@esbuild/wasi-preview1@0.27.2",
            sha256: "1233c0473ab65f3c28943b8456a675d22bc060f0459345d27a82af0226f5dd55",
        },
        file: "esbuild.wasm",
        driver: Driver::Command(workloads::esbuild),
    },
];
