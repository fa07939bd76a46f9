//! Plays one outage of one surface under all four modes.

use std::{sync::Arc, time::Duration};

use crate::drawing::{self as lab, Trial, comparison_html};
use anyhow::Result;
use chaos::Redis;
use futures_util::future::try_join_all;
use tokio::sync::Mutex;

use super::{
    captions::trial_picture,
    machines::Setup,
    record::{Record, SharedRecord},
    surface::{MODES, Surface, meaning},
    system::{Step, System},
    traffic::Traffic,
    verdict::verdict,
};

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
    records: [SharedRecord; 4],
    /// The HTML of a comparison that has finished, which need not be rendered for each poll.
    final_html: Option<String>,
}

impl Comparison {
    pub fn new(surface: Surface) -> Self {
        let records = MODES.map(|mode| Record::new(surface, mode).shared());
        Self { surface, records, final_html: None }
    }

    /// The four modes play at the same time. Each has a system and a Redis of its own, so the
    /// visitor's system stays as it is.
    pub async fn play(&self, setup: &Setup) -> Result<()> {
        try_join_all(self.records.iter().map(|record| play_one_mode(setup, record))).await?;
        Ok(())
    }

    pub fn finish(&mut self) {
        self.final_html = Some(comparison_html(self.view(true)));
    }

    pub fn html(&self) -> String {
        self.final_html.clone().unwrap_or_else(|| comparison_html(self.view(false)))
    }

    fn view(&self, is_finished: bool) -> lab::Comparison {
        let facts = self.surface.facts();
        let records = self.records.each_ref().map(|record| record.lock().clone());
        let trial = |record: &Record| Trial {
            mode: record.mode.to_string(),
            meaning: meaning(record.mode).into(),
            is_default: record.mode == facts.default_mode,
            picture: trial_picture(record),
        };
        let (default, others): (Vec<_>, Vec<_>) =
            records.iter().partition(|record| record.mode == facts.default_mode);
        let default = default.first().filter(|_| is_finished);
        lab::Comparison {
            surface: facts.name.into(),
            reason: facts.reason.into(),
            legend: self.surface.outcomes(),
            trials: records.iter().map(trial).collect(),
            verdict: default.map(|default| verdict(default, &others)),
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
