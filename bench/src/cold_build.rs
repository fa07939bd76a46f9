//! What `./dev demo` builds on a fresh clone, beside the same for the first release.

use std::time::Instant;

use anyhow::Result;
use tempfile::TempDir;
use tokio::process::Command;

use crate::{
    figures::{Figure, Who},
    report::Samples,
    tools::last_line,
};

const REPOSITORY: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

pub async fn round(samples: &mut Samples) -> Result<()> {
    for (who, commit) in [(Who::Ours, "HEAD"), (Who::Peer, "5b2ee46")] {
        let clone = TempDir::new()?;
        let run = async |program, arguments: &[&str]| {
            let mut command = Command::new(program);
            command.args(arguments).current_dir(&clone).env_remove("CARGO_TARGET_DIR");
            last_line(&mut command).await
        };
        run("git", &["clone", REPOSITORY, "."]).await?;
        run("git", &["checkout", commit]).await?;
        run("bash", &["dev", "cargo", "fetch", "--locked"]).await?;
        let start = Instant::now();
        run("bash", &["dev", "cargo", "build", "--locked", "-p", "catraca"]).await?;
        samples.add(Figure::ColdBuild, who, start.elapsed().as_secs_f64());
    }
    Ok(())
}
