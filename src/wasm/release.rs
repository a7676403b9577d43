//! What the seam sees differently in the releases of Wasmtime.

#[cfg(feature = "wasmtime-48")]
mod chosen {
    use cranelift_codegen::CompiledCode;
    use cranelift_codegen::ir::{Function, MemFlagsData};
    pub use cranelift_codegen::{
        FinalizedMachExceptionHandler as MachExceptionHandler, FinalizedMachReloc as MachReloc,
        FinalizedRelocTarget as RelocTarget,
    };
    use std::sync::Arc;

    pub const TAKES_APPENDIX: bool = true;

    pub fn alignment(code: &CompiledCode) -> u32 {
        code.buffer.alignment
    }

    pub fn with_region_names(func: &Arc<Function>, _pointer_bytes: u8) -> Arc<Function> {
        Arc::clone(func)
    }

    pub fn constant_load() -> MemFlagsData {
        MemFlagsData::trusted().with_readonly().with_can_move()
    }
}

#[cfg(feature = "wasmtime-52")]
mod chosen {
    use cranelift_codegen::CompiledCode;
    use cranelift_codegen::ir::{Function, MemFlagsData};
    pub use cranelift_codegen::{MachExceptionHandler, MachReloc, RelocTarget};
    use std::sync::Arc;

    /// Its cache stores the private tables of the code in another form.
    pub const TAKES_APPENDIX: bool = false;

    pub fn alignment(code: &CompiledCode) -> u32 {
        code.buffer.min_alignment
    }

    pub fn with_region_names(func: &Arc<Function>, pointer_bytes: u8) -> Arc<Function> {
        let mut func = Function::clone(func);
        crate::wasm::region_names::add(&mut func, pointer_bytes);
        Arc::new(func)
    }

    pub fn constant_load() -> MemFlagsData {
        MemFlagsData::trusted()
            .with_readonly(true)
            .with_can_move(true)
    }
}

pub(super) use chosen::*;
