//! The processor's model, and its count of instructions. Both are known only on Linux.

use std::fs::{self, File};
use std::io::Read;

/// The model's name, with the numbers that tell its generation where a hypervisor hides that.
pub fn model() -> String {
    let info = fs::read_to_string("/proc/cpuinfo").unwrap_or_default();
    let field = |name: &str| {
        let mut fields = info.lines().filter_map(|line| line.split_once(':'));
        fields.find_map(|(key, value)| (key.trim() == name).then(|| value.trim()))
    };
    match ["model name", "cpu family", "model"].map(field) {
        [Some(name), Some(family), Some(model)] => {
            format!("{name} (family {family}, model {model})")
        }
        _ => format!("an unknown {} processor", std::env::consts::ARCH),
    }
}

/// The hardware's counter of the instructions that this thread retires in user mode.
pub struct Instructions(File);

impl Instructions {
    /// None where there is no such counter, as in most virtual machines.
    #[cfg(target_os = "linux")]
    pub fn open() -> Option<Self> {
        use std::os::fd::FromRawFd;

        /// The first version of the kernel's `perf_event_attr`.
        #[repr(C)]
        #[derive(Default)]
        struct Attributes {
            kind: u32,
            size: u32,
            config: u64,
            sampling: [u64; 3],
            flags: u64,
            rest: [u64; 2],
        }
        const COUNT_HW_INSTRUCTIONS: u64 = 1;
        const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 0b11 << 5;
        const CLOSE_ON_EXEC: libc::c_ulong = 8;
        let attributes = Attributes {
            size: size_of::<Attributes>() as u32,
            config: COUNT_HW_INSTRUCTIONS,
            flags: EXCLUDE_KERNEL_AND_HYPERVISOR,
            ..Attributes::default()
        };
        let (call, attributes) = (libc::SYS_perf_event_open, &raw const attributes);
        // SAFETY: the call only reads `attributes`, which is as large as it says.
        let fd = unsafe { libc::syscall(call, attributes, 0, -1, -1, CLOSE_ON_EXEC) };
        // SAFETY: the descriptor is new, so nothing else owns it.
        (fd >= 0).then(|| Self(unsafe { File::from_raw_fd(fd as i32) }))
    }

    #[cfg(not(target_os = "linux"))]
    pub fn open() -> Option<Self> {
        None
    }

    pub fn read(&self) -> std::io::Result<u64> {
        let mut bytes = [0; 8];
        (&self.0).read_exact(&mut bytes)?;
        Ok(u64::from_ne_bytes(bytes))
    }
}
