//! Runs each contender in turn on one Redis, round after round, so that only ratios from one run
//! are compared. Start it with `./dev bench`.

mod callers;
mod chart;
mod cold_build;
mod contender;
mod database;
mod decisions;
mod figures;
mod floods;
mod http;
mod in_memory;
mod layers;
mod overrides;
mod report;
mod servers;
mod tools;
mod wrk;

use std::{fs, path::PathBuf, time::Duration};

use anyhow::Result;
use chaos::Redis;
use clap::{Parser, ValueEnum};

use crate::report::Samples;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

#[derive(Parser)]
struct Options {
    #[arg(long, default_value_t = 5)]
    rounds: u32,
    /// How long each measurement lasts
    #[arg(long, default_value_t = 2)]
    seconds: u64,
    /// A PostgreSQL URL. `./dev bench` starts a server and passes it
    #[arg(long, default_value = "", hide_default_value = true)]
    postgres: String,
    /// Run one part only
    #[arg(long)]
    only: Option<Part>,
    /// Write a chart of the results to this SVG file
    #[arg(long)]
    chart: Option<PathBuf>,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Part {
    Decisions,
    /// Every kind of call, beside the baseline
    Cases,
    OneCaller,
    InMemory,
    Http,
    Floods,
    Overrides,
    /// PostgreSQL and SQLite as stores
    Database,
    /// Only on request, since it builds the project twice
    ColdBuild,
}

#[tokio::main]
async fn main() -> Result<()> {
    let options = Options::parse();
    let length = Duration::from_secs(options.seconds);
    let wanted = |part| options.only.is_none_or(|only| only == part);

    let (mut redis, mut samples) = (Redis::start().await?, Samples::default());
    for round in 1..=options.rounds {
        eprintln!("round {round} of {}", options.rounds);
        if wanted(Part::Decisions) {
            decisions::on_cluster(length, &mut samples).await?;
            decisions::beside_peers(&mut redis, length, &mut samples).await?;
            decisions::beyond_the_limit(&redis, &mut samples).await?;
        }
        if wanted(Part::Cases) {
            decisions::cases(&mut redis, length, &mut samples).await?;
        }
        if wanted(Part::OneCaller) {
            decisions::one_caller(&mut redis, length, &mut samples).await?;
        }
        if wanted(Part::InMemory) {
            in_memory::round(&mut samples)?;
            layers::round(length, &mut samples).await?;
        }
        if wanted(Part::Http) {
            http::round(&mut redis, &options.postgres, length, &mut samples).await?;
        }
        if wanted(Part::Floods) {
            floods::round(&redis, length, &mut samples).await?;
        }
        if wanted(Part::Overrides) {
            overrides::round(&redis, length, &mut samples).await?;
        }
        if wanted(Part::Database) {
            database::round(&options.postgres, length, &mut samples).await?;
        }
        if options.only == Some(Part::ColdBuild) {
            cold_build::round(&mut samples).await?;
        }
    }
    samples.print();
    if let Some(path) = options.chart {
        fs::write(path, chart::svg(&samples))?;
    }
    Ok(())
}
