//! The system that the lab breaks, and the steps that can be taken on it.
//!
//! A system keeps one surface and one mode for life. To change either, the lab starts a new system,
//! which has an empty database, new Redis keys and a new record.

use std::{sync::Arc, time::Duration};

use anyhow::{Result, ensure};
use tokio::{
    sync::Mutex,
    time::{MissedTickBehavior, interval},
};

use super::{
    machines::{Machines, Setup},
    record::SharedRecord,
    traffic::Traffic,
};

pub(super) const FULL: &str =
    "The picture is full. Choose Sign-in, Email or API to start a new one.";

/// The buttons, the tour and the comparison all work by taking these steps.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Step {
    Send(Traffic),
    Restart(usize),
    KillRedis,
    /// Starts Redis with no data. If it is running, it is killed first.
    StartRedis,
    FreezeRedis,
    ThawRedis,
}

pub(super) struct System {
    pub record: SharedRecord,
    /// The URLs of the two servers' metrics.
    pub metrics: [String; 2],
    /// Each request and each fault holds this lock until it is over. So the record has them in their
    /// true order, and no request goes to a server that is restarting.
    machines: Mutex<Machines>,
}

impl System {
    /// Starts a system for the record's surface and mode. A new server takes a moment to report an
    /// outage, so the caller says whether there is one to wait for.
    pub async fn start(setup: &Setup, record: SharedRecord, is_redis_down: bool) -> Result<Self> {
        let mut machines = Machines::start(setup, Arc::clone(&record)).await?;
        machines.wait_until_servers_report(is_redis_down).await?;
        Ok(Self { record, metrics: machines.metrics(), machines: Mutex::new(machines) })
    }

    /// `pace` is the shortest time from one request to the next.
    pub async fn take(&self, step: Step, pace: Duration) -> Result<()> {
        ensure!(!self.record.lock().is_full(), FULL);
        match step {
            Step::Send(traffic) => self.send(traffic, pace).await,
            Step::Restart(server) => self.machines.lock().await.restart(server).await,
            Step::KillRedis => self.machines.lock().await.kill_redis().await,
            Step::StartRedis => self.machines.lock().await.start_redis().await,
            Step::FreezeRedis => self.machines.lock().await.freeze_redis().await,
            Step::ThawRedis => self.machines.lock().await.thaw_redis().await,
        }
    }

    async fn send(&self, traffic: Traffic, pace: Duration) -> Result<()> {
        let requests = {
            let mut machines = self.machines.lock().await;
            machines.observe().await?;
            machines.plan(traffic)
        };
        let mut ticks = interval(pace);
        ticks.set_missed_tick_behavior(MissedTickBehavior::Delay);
        for request in requests {
            ticks.tick().await;
            self.machines.lock().await.send(request).await?;
        }
        self.machines.lock().await.observe().await
    }

    /// Adds to the record what has happened by itself, or from outside the lab. This does nothing
    /// while a request or a fault is under way.
    pub async fn observe(&self) -> Result<()> {
        match self.machines.try_lock() {
            Ok(mut machines) => machines.observe().await,
            Err(_) => Ok(()),
        }
    }
}
