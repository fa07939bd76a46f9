use std::{
    io,
    os::unix::process::CommandExt,
    process::{Child, Command, ExitStatus, Stdio},
};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

/// A child process that cannot be left behind.
#[derive(Debug)]
pub struct Process {
    child: Child,
    /// Kills the child when its standard input closes, which covers the death of this process.
    watchdog: Child,
}

impl Process {
    pub fn spawn(command: &mut Command) -> io::Result<Self> {
        // Each gets its own process group, so Ctrl-C reaches only their owner.
        let mut child = command.process_group(0).spawn()?;
        let watchdog = Command::new("/bin/sh")
            .args(["-c", r#"read -r _; kill -9 "$0""#, &child.id().to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::null())
            .stderr(Stdio::null())
            .process_group(0)
            .spawn()
            .inspect_err(|_| end(&mut child))?;
        Ok(Self { child, watchdog })
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Sends `signal`, unless the process has ended and its id may be another's.
    pub fn signal(&mut self, signal: Signal) -> io::Result<()> {
        if self.exit_status()?.is_none() {
            kill_process(Pid::from_child(&self.child), signal)?;
        }
        Ok(())
    }

    /// How the process ended, if it has.
    pub fn exit_status(&mut self) -> io::Result<Option<ExitStatus>> {
        let status = self.child.try_wait()?;
        if status.is_some() {
            end(&mut self.watchdog);
        }
        Ok(status)
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        end(&mut self.watchdog);
        end(&mut self.child);
    }
}

fn end(child: &mut Child) {
    // Both fail only if the child is already gone.
    let _ = child.kill();
    let _ = child.wait();
}
