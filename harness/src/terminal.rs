//! Runs a command on a pseudo-terminal, to test what a person would see.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::FromRawFd;
use std::process::Command;
use std::ptr::null_mut;

/// Wide enough that no line of a test wraps.
const COLUMNS: u16 = 400;

/// What a command did to its terminal.
#[derive(Debug)]
pub struct Screen {
    /// All that it wrote, with the control sequences.
    pub written: String,
    /// What is to be seen at the end.
    pub left: String,
}

/// Runs `command` with a terminal as its stdout and stderr.
pub fn watch(mut command: Command) -> io::Result<Screen> {
    let (mut ours, mut theirs) = (0, 0);
    let mut size = libc::winsize {
        ws_row: 50,
        ws_col: COLUMNS,
        ws_xpixel: 0,
        ws_ypixel: 0,
    };
    // SAFETY: the pointers are to live variables, or null where the call allows that.
    if unsafe {
        libc::openpty(
            &mut ours,
            &mut theirs,
            null_mut(),
            null_mut(),
            &raw mut size,
        )
    } != 0
    {
        return Err(io::Error::last_os_error());
    }
    // SAFETY: both descriptors are open, and nothing else owns them.
    let (mut ours, theirs) = unsafe { (File::from_raw_fd(ours), File::from_raw_fd(theirs)) };
    command.stdout(theirs.try_clone()?).stderr(theirs);
    let mut child = command.spawn()?;
    drop(command);

    let mut bytes = Vec::new();
    match ours.read_to_end(&mut bytes) {
        // That is how Linux says that the other end is closed.
        Err(error) if error.raw_os_error() == Some(libc::EIO) => {}
        result => drop(result?),
    }
    child.wait()?;
    let written = String::from_utf8_lossy(&bytes).replace("\r\n", "\n");
    let lines = written.split_inclusive('\n');
    let left = lines.filter_map(|line| line.rsplit("\r\x1b[2K").next());
    Ok(Screen {
        left: left.collect(),
        written,
    })
}
