//! A library's native build, as a shared object in this process.

use crate::bench::case::Run;
use crate::bench::clock::timed;
use crate::bench::kernels;
use anyhow::{Result, ensure};
use std::ffi::{CStr, CString, c_void};
use std::mem::transmute;
use std::os::unix::ffi::OsStrExt;
use std::path::{self, Path};

type Setup = extern "C" fn(u32, u32);
type Rounds = extern "C" fn(u32);
type Checksum = extern "C" fn() -> u64;

/// A kernel's exports, in native code.
pub(in crate::bench) struct Native {
    setup: Setup,
    run: Rounds,
    checksum: Checksum,
    /// Whether its checksum must be that of the Wasm builds.
    pub is_exact: bool,
}

impl Native {
    /// The object stays loaded, because it may have registered destructors for this thread.
    pub fn load(path: &Path, is_exact: bool) -> Result<Self> {
        // A name without a slash would be looked for in the system's folders.
        let file = CString::new(path::absolute(path)?.as_os_str().as_bytes())?;
        // SAFETY: the object is the user's own build, and is trusted as the harness is.
        let object = unsafe { libc::dlopen(file.as_ptr(), libc::RTLD_NOW | libc::RTLD_LOCAL) };
        // SAFETY: after a failure, `dlerror` returns a string.
        let cause = || unsafe { CStr::from_ptr(libc::dlerror()) }.to_string_lossy();
        ensure!(!object.is_null(), "cannot load native code: {}", cause());
        let export = |name: &CStr| {
            // SAFETY: the handle is open.
            let address = unsafe { libc::dlsym(object, name.as_ptr()) };
            ensure!(!address.is_null(), "{} lacks {name:?}", path.display());
            Ok(address)
        };
        // SAFETY: the drivers define these functions with these types.
        unsafe {
            Ok(Self {
                setup: transmute::<*mut c_void, Setup>(export(c"setup")?),
                run: transmute::<*mut c_void, Rounds>(export(c"run")?),
                checksum: transmute::<*mut c_void, Checksum>(export(c"checksum")?),
                is_exact,
            })
        }
    }

    /// Does what a Wasm build does in a sample.
    pub fn run(&self, size: u32, rounds: u32) -> Run {
        (self.setup)(kernels::seed(size), size);
        (self.run)(kernels::warm_up(rounds));
        let ((), time) = timed(|| (self.run)(rounds));
        let output = (self.checksum)().to_le_bytes().to_vec();
        Run { time, output }
    }
}
