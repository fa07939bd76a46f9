//! The lab's server side: what its buttons do, and the state that its page shows.

mod board;
mod routes;
mod tour;
mod traffic;
mod view;

use std::{sync::Arc, time::Duration};

use anyhow::Context;
use app::islands::lab::RedisState;
use chaos::Redis;
use limiter::Health;
use parking_lot::Mutex;
use serde::Deserialize;
use sink::Sink;
use tokio::{
    sync::{Mutex as AsyncMutex, broadcast},
    time::{MissedTickBehavior, interval, sleep, timeout},
};
use tokio_util::task::AbortOnDropHandle;

pub(super) use self::routes::routes;
use self::{
    board::{Board, Surface},
    traffic::Traffic,
};
use crate::{
    accounts::{EmailAddress, Visitor},
    services::{AllServices, Services},
    support::{self, Change},
    telemetry::Event,
};

/// How long a button waits for the breaker to follow what it did.
const BREAKER_PATIENCE: Duration = Duration::from_secs(20);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "kebab-case")]
enum Action {
    Guess,
    GuessElsewhere,
    Mail,
    Api,
    Kill,
    Freeze,
    Thaw,
    Restart,
}

pub struct Lab {
    services: Services,
    traffic: Traffic,
    redis: AsyncMutex<Option<Redis>>,
    sink: Arc<Sink>,
    board: Arc<Mutex<Board>>,
    touring: AsyncMutex<()>,
    _recorder: AbortOnDropHandle<()>,
}

impl Lab {
    pub async fn start(
        services: Services,
        redis: Option<Redis>,
        sink: Arc<Sink>,
        events: broadcast::Receiver<Event>,
    ) -> anyhow::Result<Self> {
        let state = if redis.is_some() { RedisState::Running } else { RedisState::Missing };
        let board = Arc::new(Mutex::new(Board::new(state)));
        let recorder = tokio::spawn(record(Arc::clone(&services), Arc::clone(&board), events));
        Ok(Self {
            traffic: Traffic::new(Arc::clone(&services)).await?,
            services,
            redis: redis.into(),
            sink,
            board,
            touring: AsyncMutex::default(),
            _recorder: AbortOnDropHandle::new(recorder),
        })
    }

    async fn act(&self, action: Action) -> anyhow::Result<()> {
        let surface = match action {
            Action::Guess => Surface::Auth,
            Action::GuessElsewhere => {
                self.traffic.move_the_guesser();
                Surface::Auth
            }
            Action::Mail => Surface::Email,
            Action::Api => Surface::Api,
            fault => return self.strike(fault).await,
        };
        self.traffic.burst(surface, |answer| self.board.lock().count(surface, answer)).await
    }

    async fn strike(&self, fault: Action) -> anyhow::Result<()> {
        let mut redis = self.redis.lock().await;
        let redis = redis.as_mut().context("The demo has no Redis: install redis-server.")?;
        let before = self.board.lock().redis;
        let after = match (fault, before) {
            (Action::Kill, _) => {
                redis.kill();
                RedisState::Killed
            }
            (Action::Freeze, RedisState::Running) => redis.freeze().map(|()| RedisState::Frozen)?,
            (Action::Thaw, RedisState::Frozen) => redis.thaw().map(|()| RedisState::Running)?,
            (Action::Restart, _) => redis.restart_empty().await.map(|()| RedisState::Running)?,
            _ => before,
        };
        self.board.lock().redis = after;

        let expected = if after == RedisState::Running { Health::Up } else { Health::Down };
        let followed = async {
            while self.services.limiter.health() != expected {
                sleep(Duration::from_millis(50)).await;
            }
        };
        timeout(BREAKER_PATIENCE, followed).await.context("The breaker did not follow.")
    }

    /// A step is taken once, however often its button is pressed.
    async fn take_step(&self, step: usize) -> anyhow::Result<()> {
        let _one_at_a_time = self.touring.lock().await;
        let next = tour::steps(self.board.lock().redis).get(step);
        let Some(next) = next.filter(|_| self.board.lock().tour_step == step) else {
            return Ok(());
        };
        self.act(next.action).await?;
        self.board.lock().tour_step = step + 1;
        Ok(())
    }

    /// An empty Redis frees nobody, so the lab takes new identities and the visitor is unlocked.
    async fn reset(&self, visitor: &Visitor) -> anyhow::Result<()> {
        let _no_step_under_way = self.touring.lock().await;
        if matches!(self.board.lock().redis, RedisState::Frozen | RedisState::Killed) {
            self.strike(Action::Restart).await?;
        }
        let AllServices { limits, locks, db, .. } = &*self.services;
        let mut counters = support::of_ip(visitor.ip.0);
        for email in super::ACCOUNTS {
            let email: EmailAddress = email.parse()?;
            counters.extend(support::of_sign_ins(db, &email).await?);
            counters.extend(support::of_budgets(db, &email).await?);
        }
        for counter in counters {
            if let Some(standing) = counter.apply(limits, Some(Change::Unlock)).await? {
                locks.record(&standing.policy, &counter.key, None).await;
            }
        }
        self.traffic.start_afresh().await?;
        self.sink.clear();
        self.board.lock().clear();
        Ok(())
    }
}

/// Moves the charts on each second, and keeps the latest events.
async fn record(
    services: Services,
    board: Arc<Mutex<Board>>,
    mut events: broadcast::Receiver<Event>,
) {
    let mut seconds = interval(Duration::from_secs(1));
    seconds.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            _ = seconds.tick() => board.lock().next_second(services.limiter.health() == Health::Down),
            Ok(event) = events.recv() => board.lock().add_event(&event),
        }
    }
}
