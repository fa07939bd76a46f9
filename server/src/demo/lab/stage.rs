//! All that can be done in the lab: break Redis, restart servers, and play a round.

use std::{path::Path, time::Duration};

use anyhow::{Context, Result, bail};
use app::islands::lab::RedisState;
use chaos::Redis;
use futures_util::future::try_join_all;
use parking_lot::Mutex;
use sink::Sink;
use tokio::{
    sync::Mutex as AsyncMutex,
    time::{Instant, interval, sleep, timeout},
};

use super::{
    board::{Board, Guesser},
    cast::Cast,
    round::Round,
    servers::{NAMES, Servers},
    surface::{DEFAULT_MODES, Modes, SURFACES, Surface},
};
use crate::{accounts::hasher::PasswordHash, db};

/// The abuser sends this many times the limit: more than two servers can admit between them.
pub(super) const LIMITS_SENT: u32 = 3;

/// A round is spread over this long, so that Redis can be broken in the middle of it.
const ROUND_TIME: Duration = Duration::from_secs(2);

/// Shorter than the window, after which a guesser would have the whole limit again.
const GUESSER_STAYS: Duration = Duration::from_secs(10 * 60);

const PATIENCE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Fault {
    Kill,
    Freeze,
    Thaw,
    Restart,
}

pub(super) struct Stage {
    pub board: Mutex<Board>,
    redis: AsyncMutex<Option<Redis>>,
    servers: Servers,
    cast: Cast,
}

impl Stage {
    /// It has a database, an inbox and Redis keys of its own, so the visitor's budgets are left alone.
    pub async fn start(
        folder: &Path,
        redis: Option<Redis>,
        timeout: Duration,
        hash: PasswordHash,
    ) -> Result<Self> {
        let (database, inbox) =
            (format!("sqlite://{}", folder.join("lab.db").display()), Sink::start().await?);
        let db = db::prepare(&database).await?;
        let servers = Servers::new(vec![
            ("DATABASE_URL", database),
            ("SMTP_URL", format!("smtp://{}", inbox.address())),
            ("REDIS_URL", redis.as_ref().map(Redis::url).unwrap_or_default()),
            ("REDIS_PREFIX", "lab".into()),
            ("REDIS_TIMEOUT", format!("{}ms", timeout.as_millis())),
        ])?;
        let board =
            Board::new(if redis.is_some() { RedisState::Running } else { RedisState::Missing });
        let stage = Self {
            board: board.into(),
            redis: redis.into(),
            servers,
            cast: Cast::new(db, inbox, hash)?,
        };
        stage.restart_both(DEFAULT_MODES)?;
        Ok(stage)
    }

    pub async fn strike(&self, fault: Fault) -> Result<()> {
        let mut guard = self.redis.lock().await;
        let redis = guard.as_mut().context("The demo has no Redis: install redis-server.")?;
        let before = self.board.lock().redis;
        let (after, news) = match (fault, before) {
            (Fault::Kill, _) => {
                redis.kill();
                (RedisState::Killed, "Redis was killed.")
            }
            (Fault::Freeze, RedisState::Running) => {
                (redis.freeze().map(|()| RedisState::Frozen)?, "Redis was frozen.")
            }
            (Fault::Freeze, _) => bail!("Only a running Redis can be frozen."),
            (Fault::Thaw, RedisState::Frozen) => {
                (redis.thaw().map(|()| RedisState::Running)?, "Redis was thawed.")
            }
            (Fault::Thaw, _) => bail!("Only a frozen Redis can be thawed."),
            (Fault::Restart, _) => {
                redis.restart_empty().await?;
                (RedisState::Running, "Redis was restarted, and has lost its data.")
            }
        };
        let mut board = self.board.lock();
        board.redis = after;
        board.tell(news.into());
        for round in board.rounds.iter_mut().flatten().filter(|round| !round.is_over) {
            round.redis = None;
        }
        Ok(())
    }

    /// Does whatever it takes for Redis to be down or up, and for the servers to have these modes.
    pub async fn set_up(&self, redis_down: bool, modes: Modes) -> Result<()> {
        let redis = self.board.lock().redis;
        match (redis, redis_down) {
            (RedisState::Running | RedisState::Frozen | RedisState::Missing, true) => {
                self.strike(Fault::Kill).await?
            }
            (RedisState::Frozen | RedisState::Killed, false) => self.strike(Fault::Restart).await?,
            _ => {}
        }
        self.choose(modes).await
    }

    /// Modes are settings, so it takes a restart to change them.
    pub async fn choose(&self, modes: Modes) -> Result<()> {
        if self.board.lock().modes != modes {
            self.restart_both(modes)?;
            let chosen = SURFACES
                .iter()
                .zip(modes)
                .map(|(surface, mode)| format!("{} {mode}", surface.facts().name));
            self.board.lock().tell(format!(
                "Both servers were restarted, with {}.",
                chosen.collect::<Vec<_>>().join(", ")
            ));
        }
        self.settle().await
    }

    pub async fn restart(&self, server: usize) -> Result<()> {
        self.read_logs();
        let modes = self.board.lock().modes;
        self.servers.restart(server, modes)?;
        self.board.lock().tell(format!("Server {} was killed and started again.", NAMES[server]));
        self.settle().await
    }

    pub async fn reset(&self) -> Result<()> {
        if self.board.lock().redis != RedisState::Missing {
            self.strike(Fault::Restart).await?;
        }
        self.restart_both(DEFAULT_MODES)?;
        self.settle().await?;
        let mut board = self.board.lock();
        *board = Board::new(board.redis);
        Ok(())
    }

    fn restart_both(&self, modes: Modes) -> Result<()> {
        self.read_logs();
        self.board.lock().modes = modes;
        (0..NAMES.len()).try_for_each(|server| self.servers.restart(server, modes))
    }

    /// Waits until both servers answer, and know how Redis is.
    pub async fn settle(&self) -> Result<()> {
        let is_down = || matches!(self.board.lock().redis, RedisState::Frozen | RedisState::Killed);
        let settled = async {
            while !self.servers.have_noticed(&self.cast.client, is_down()).await? {
                sleep(Duration::from_millis(50)).await;
            }
            self.read_logs();
            Ok(())
        };
        timeout(PATIENCE, settled)
            .await
            .context("The servers did not notice what happened to Redis.")?
    }

    pub fn read_logs(&self) {
        // Locked first, so that whoever comes second finds these lines taken in.
        let mut board = self.board.lock();
        for (server, line) in self.servers.new_lines() {
            board.read(server, &line);
        }
    }

    /// A round in every lane at once, with new people.
    pub async fn play_all(&self) -> Result<Vec<Round>> {
        self.board.lock().guesser = None;
        try_join_all(SURFACES.map(|surface| self.play(surface))).await
    }

    /// Everybody is new, except a guesser who is on the board.
    pub async fn play(&self, surface: Surface) -> Result<Round> {
        self.settle().await?;
        let facts = surface.facts();
        let is_back =
            |guesser: &Guesser| surface == Surface::Auth && guesser.since.elapsed() < GUESSER_STAYS;
        let returning = self.board.lock().guesser.clone().filter(is_back);
        let mut abuser = match returning {
            Some(guesser) => guesser,
            None => {
                Guesser { person: self.cast.newcomer().await?, since: Instant::now(), spent: 0 }
            }
        };
        let honest = self.cast.newcomer().await?;
        {
            let mut board = self.board.lock();
            let round = Round::new(
                surface,
                board.modes,
                board.redis,
                facts.limit.saturating_sub(abuser.spent),
            );
            board.rounds[surface as usize] = Some(round);
        }

        let abuse = paced(
            facts.limit * LIMITS_SENT,
            |turn| self.cast.abuse(&self.servers, surface, turn, &abuser.person, &honest),
            |served| {
                self.board.lock().count(surface, |round| {
                    *(if served { &mut round.served } else { &mut round.refused }) += 1
                });
            },
        );
        let tries = paced(
            facts.honest_tries,
            |turn| self.cast.try_honestly(&self.servers, surface, turn, &honest),
            |worked| {
                self.board.lock().count(surface, |round| {
                    round.tries += 1;
                    round.turned_away += u32::from(!worked);
                });
            },
        );
        let played = tokio::try_join!(abuse, tries);

        self.read_logs();
        let mut board = self.board.lock();
        board.count(surface, |round| round.is_over = true);
        let round = board.rounds[surface as usize].clone().context("The round is gone.")?;
        if surface == Surface::Auth {
            abuser.spent += round.through();
            board.guesser = Some(abuser);
        }
        board.tell(format!("{}: {}", facts.name, round.result()));
        played.map(|_| round)
    }
}

/// Sends so many requests one after another, spread over a round, and has each result counted.
async fn paced<F: Future<Output = Result<bool>>>(
    times: u32,
    send: impl Fn(usize) -> F,
    count: impl Fn(bool),
) -> Result<()> {
    let mut pace = interval(ROUND_TIME / times);
    for turn in 0..times as usize {
        pace.tick().await;
        count(send(turn).await?);
    }
    Ok(())
}
