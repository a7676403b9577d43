// The chosen releases of Cranelift and Wasmtime, under the names of the default ones. An `extern crate`
// names a crate for every module only from the root, so `lib.rs` includes this file.

#[cfg(feature = "cranelift-0.135")]
pub extern crate cranelift_codegen;
#[cfg(feature = "cranelift-0.134")]
pub extern crate cranelift_codegen_134 as cranelift_codegen;
#[cfg(feature = "cranelift-0.136")]
pub extern crate cranelift_codegen_136 as cranelift_codegen;
#[cfg(feature = "cranelift-0.137")]
pub extern crate cranelift_codegen_137 as cranelift_codegen;
#[cfg(feature = "cranelift-0.138")]
pub extern crate cranelift_codegen_138 as cranelift_codegen;
#[cfg(feature = "cranelift-0.139")]
pub extern crate cranelift_codegen_139 as cranelift_codegen;
#[cfg(feature = "cranelift-0.135")]
pub extern crate cranelift_frontend;
#[cfg(feature = "cranelift-0.134")]
pub extern crate cranelift_frontend_134 as cranelift_frontend;
#[cfg(feature = "cranelift-0.136")]
pub extern crate cranelift_frontend_136 as cranelift_frontend;
#[cfg(feature = "cranelift-0.137")]
pub extern crate cranelift_frontend_137 as cranelift_frontend;
#[cfg(feature = "cranelift-0.138")]
pub extern crate cranelift_frontend_138 as cranelift_frontend;
#[cfg(feature = "cranelift-0.139")]
pub extern crate cranelift_frontend_139 as cranelift_frontend;
#[cfg(feature = "cranelift-0.135")]
pub extern crate cranelift_module;
#[cfg(feature = "cranelift-0.134")]
pub extern crate cranelift_module_134 as cranelift_module;
#[cfg(feature = "cranelift-0.136")]
pub extern crate cranelift_module_136 as cranelift_module;
#[cfg(feature = "cranelift-0.137")]
pub extern crate cranelift_module_137 as cranelift_module;
#[cfg(feature = "cranelift-0.138")]
pub extern crate cranelift_module_138 as cranelift_module;
#[cfg(feature = "cranelift-0.139")]
pub extern crate cranelift_module_139 as cranelift_module;
#[cfg(feature = "wasmtime-48")]
pub extern crate wasmtime;
#[cfg(feature = "wasmtime-52")]
pub extern crate wasmtime_52 as wasmtime;
#[cfg(feature = "wasmtime-52")]
extern crate wasmtime_environ_52 as wasmtime_environ;
