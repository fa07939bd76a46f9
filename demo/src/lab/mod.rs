//! The lab's server side. A button is an `Action`, which takes steps on a `System` of two real servers.
//! The system writes all that happens into one `Record`, and `view.rs` makes the page's state from that.

mod action;
mod captions;
mod clients;
mod comparison;
mod conclusion;
mod lazy;
mod machines;
mod mode;
mod record;
mod server;
mod surface;
mod system;
mod tour;
mod traffic;
mod turns;
mod view;
mod wait;

use std::{sync::Arc, time::Duration};

use anyhow::{Context, Result, ensure};
use parking_lot::Mutex;

pub(crate) use self::{action::Action, lazy::LazyLab, machines::Setup};
use self::{
    comparison::Comparison,
    machines::NO_REDIS,
    mode::Mode,
    record::Record,
    surface::{SURFACES, Surface},
    system::{Step, System},
    tour::Scene,
    traffic::Traffic,
    turns::Turns,
};

/// A visitor's own traffic is slow enough that they can break something in the middle of it.
const VISITOR_PACE: Duration = Duration::from_millis(100);
const TOUR_PACE: Duration = Duration::from_millis(25);

struct Lab {
    setup: Setup,
    turns: Turns,
    shown: Mutex<Shown>,
}

/// What the page shows.
#[derive(Clone)]
struct Shown {
    system: Arc<System>,
    /// The mode that the visitor last chose for each surface.
    modes: [Mode; 3],
    tour_page: usize,
    /// Whether the system is as the tour's page left it. If not, that page's lesson may be wrong.
    is_on_tour: bool,
    comparisons: Vec<Comparison>,
}

impl Shown {
    fn new(system: System) -> Self {
        Self {
            system: Arc::new(system),
            modes: SURFACES.map(|surface| surface.facts().default_mode),
            tour_page: 0,
            is_on_tour: true,
            comparisons: Vec::new(),
        }
    }
}

impl Lab {
    async fn start(setup: Setup) -> Result<Self> {
        let system = first_system(&setup).await?;
        Ok(Self { setup, turns: Turns::default(), shown: Mutex::new(Shown::new(system)) })
    }

    fn has_redis(&self) -> bool {
        self.setup.redis.is_some()
    }

    fn system(&self) -> Arc<System> {
        Arc::clone(&self.shown.lock().system)
    }

    async fn perform(&self, action: Action) -> Result<()> {
        ensure!(self.has_redis() || !action.needs_redis(), NO_REDIS);
        match action {
            Action::Step(step) => self.take(step).await,
            Action::Choose(surface, mode) => self.choose(surface, mode).await,
            Action::Tour(page) => self.show_tour_page(page).await,
            Action::TourBack => {
                let page = self.shown.lock().tour_page;
                self.show_tour_page(page.saturating_sub(1)).await
            }
            Action::Compare => self.compare().await,
            Action::Reset => self.reset().await,
            Action::GuessAgain if self.system().record.lock().surface == Surface::Auth => {
                self.take(Step::Send(Traffic::Attack)).await
            }
            Action::GuessAgain => self.play_a_round(Surface::Auth).await,
            Action::Round(surface) => self.play_a_round(surface).await,
        }
    }

    async fn take(&self, step: Step) -> Result<()> {
        self.shown.lock().is_on_tour = false;
        self.system().take(step, VISITOR_PACE).await
    }

    /// Redis stays as it is, so a visitor can try each mode in one outage.
    async fn choose(&self, surface: Surface, mode: Option<Mode>) -> Result<()> {
        let mode = mode.unwrap_or_else(|| self.shown.lock().modes[surface as usize]);
        let record = Record::new(surface, mode).shared();
        let system = System::start(&self.setup, record, self.is_redis_down().await?).await?;
        let mut shown = self.shown.lock();
        shown.system = Arc::new(system);
        shown.modes[surface as usize] = mode;
        shown.is_on_tour = false;
        Ok(())
    }

    async fn play_a_round(&self, surface: Surface) -> Result<()> {
        self.choose(surface, None).await?;
        self.take(Step::Send(Traffic::Attack)).await?;
        self.take(Step::Send(Traffic::User)).await
    }

    async fn show_tour_page(&self, index: usize) -> Result<()> {
        let pages = tour::pages(self.has_redis());
        let scene = &pages.get(index).context("The tour has no such page.")?.scene;
        {
            let mut shown = self.shown.lock();
            let shares_the_shown_scene =
                index != shown.tour_page && pages[shown.tour_page].scene == *scene;
            if shown.is_on_tour && shares_the_shown_scene {
                shown.tour_page = index;
                return Ok(());
            }
        }
        let played = self.play(scene, index).await;
        // The lesson would describe steps that were not taken.
        self.shown.lock().is_on_tour &= played.is_ok();
        played
    }

    async fn play(&self, scene: &Scene, tour_page: usize) -> Result<()> {
        self.restart_redis().await?;
        let record = Record::new(scene.surface, scene.mode).shared();
        let system = Arc::new(System::start(&self.setup, record, false).await?);
        {
            let mut shown = self.shown.lock();
            shown.system = Arc::clone(&system);
            shown.tour_page = tour_page;
            shown.is_on_tour = true;
        }
        for step in scene.steps {
            system.take(*step, TOUR_PACE).await?;
        }
        Ok(())
    }

    async fn compare(&self) -> Result<()> {
        self.shown.lock().comparisons.clear();
        for surface in SURFACES {
            let comparison = Comparison::new(surface);
            self.shown.lock().comparisons.push(comparison.clone());
            comparison.play(&self.setup).await?;
            self.shown.lock().comparisons[surface as usize].is_finished = true;
        }
        Ok(())
    }

    async fn reset(&self) -> Result<()> {
        self.restart_redis().await?;
        let system = first_system(&self.setup).await?;
        *self.shown.lock() = Shown::new(system);
        Ok(())
    }

    async fn is_redis_down(&self) -> Result<bool> {
        let system = self.system();
        system.observe().await?;
        Ok(system.record.lock().is_redis_down())
    }

    async fn restart_redis(&self) -> Result<()> {
        if let Some(redis) = &self.setup.redis {
            redis.lock().await.restart_empty().await?;
        }
        Ok(())
    }
}

async fn first_system(setup: &Setup) -> Result<System> {
    let record = Record::new(Surface::Auth, Surface::Auth.facts().default_mode);
    System::start(setup, record.shared(), false).await
}
