//! Plays one outage of one surface under all modes.

use std::{sync::Arc, time::Duration};

use anyhow::Result;
use chaos::Redis;
use futures_util::future::try_join_all;
use tokio::sync::Mutex;

use super::{
    captions::trial_picture,
    conclusion::conclusion,
    machines::Setup,
    mode::Mode,
    record::{Record, SharedRecord},
    surface::Surface,
    system::{Step, System},
    traffic::Traffic,
};
use crate::state::{self, Trial};

const SCRIPT: [Step; 7] = [
    Step::KillRedis,
    Step::Send(Traffic::Attack),
    Step::Restart(0),
    Step::Send(Traffic::Attack),
    Step::Send(Traffic::Attack),
    Step::Send(Traffic::User),
    Step::StartRedis,
];
const PACE: Duration = Duration::from_millis(1);

#[derive(Clone)]
pub(super) struct Comparison {
    pub surface: Surface,
    /// One for each mode.
    records: [SharedRecord; 5],
    pub is_finished: bool,
}

impl Comparison {
    pub fn new(surface: Surface) -> Self {
        let records = Mode::ALL.map(|mode| Record::new(surface, mode).shared());
        Self { surface, records, is_finished: false }
    }

    /// The modes play at the same time. Each has a system and a Redis of its own, so the
    /// visitor's system stays as it is.
    pub async fn play(&self, setup: &Setup) -> Result<()> {
        try_join_all(self.records.iter().map(|record| play_one_mode(setup, record))).await?;
        Ok(())
    }

    pub fn state(&self) -> state::Comparison {
        let facts = self.surface.facts();
        let records = self.records.each_ref().map(|record| record.lock().clone());
        let trial = |record: &Record| Trial {
            mode: record.mode.to_string(),
            meaning: record.mode.meaning().into(),
            is_default: record.mode == facts.default_mode,
            picture: trial_picture(record),
        };
        let (default, others): (Vec<_>, Vec<_>) =
            records.iter().partition(|record| record.mode == facts.default_mode);
        let default = default.first().filter(|_| self.is_finished);
        state::Comparison {
            surface: facts.name.into(),
            reason: facts.reason.into(),
            trials: records.iter().map(trial).collect(),
            conclusion: default.map(|default| conclusion(default, &others)),
        }
    }
}

async fn play_one_mode(setup: &Setup, record: &SharedRecord) -> Result<()> {
    let redis = Some(Arc::new(Mutex::new(Redis::start().await?)));
    let system =
        System::start(&Setup { redis, ..setup.clone() }, Arc::clone(record), false).await?;
    for step in SCRIPT {
        system.take(step, PACE).await?;
    }
    Ok(())
}
