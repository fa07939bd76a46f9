//! Gives a Redis a clock that a test can set, with libfaketime.

use std::{env, fs, io, path::Path, process::Command, time::SystemTime};

/// libfaketime reads this file each time that Redis asks the time. It holds an offset in seconds.
const OFFSET_FILE: &str = "clock-offset";

/// Makes `command` run on the clock of the folder `dir`. That starts as the machine's.
pub(crate) fn fake(command: &mut Command, dir: &Path) -> io::Result<()> {
    let library = env::var("TEST_FAKETIME")
        .map_err(|_| io::Error::other("TEST_FAKETIME must name libfaketime, as ./dev makes it"))?;
    if !dir.join(OFFSET_FILE).exists() {
        set(dir, SystemTime::now())?;
    }
    // With libc in front of Redis's jemalloc, libfaketime can allocate while jemalloc asks it the time.
    command.env("LD_PRELOAD", format!("{library} libc.so.6"));
    command.env("FAKETIME_TIMESTAMP_FILE", dir.join(OFFSET_FILE));
    command.env("FAKETIME_NO_CACHE", "1").env("FAKETIME_DONT_FAKE_MONOTONIC", "1");
    Ok(())
}

/// The clock runs on from `time`.
pub(crate) fn set(dir: &Path, time: SystemTime) -> io::Result<()> {
    let offset = match time.duration_since(SystemTime::now()) {
        Ok(ahead) => ahead.as_secs_f64(),
        Err(behind) => -behind.duration().as_secs_f64(),
    };
    // Renamed into place, so that Redis never reads half a file.
    let new = dir.join("new-offset");
    fs::write(&new, format!("{offset:+.6}\n"))?;
    fs::rename(new, dir.join(OFFSET_FILE))
}

/// libfaketime makes two files for its process, and would leave them behind if that were killed.
pub(crate) fn remove_shared_memory(process: u32) {
    for name in ["faketime_shm", "sem.faketime_sem"] {
        let _ = fs::remove_file(format!("/dev/shm/{name}_{process}"));
    }
}
