//! Makes the state of the lab's page.

use words::counted;

use super::{
    Lab, Shown,
    action::Action,
    captions,
    comparison::Comparison,
    mode::Mode,
    record::{Health, Record},
    surface::{SURFACES, Surface},
    system::FULL,
    tour,
    turns::Status,
};
use crate::state::{Button, Choice, Entry, LabState, Part, Parts, SERVERS, Sender, Tour};

/// The lab at one moment.
struct View {
    has_redis: bool,
    status: Status,
    shown: Shown,
    record: Record,
}

pub(super) fn state(lab: &Lab) -> LabState {
    // The status is read first, so a page that is told that an action is over also has its result.
    let status = lab.turns.status();
    let shown = lab.shown.lock().clone();
    let record = shown.system.record.lock().clone();
    View { has_redis: lab.has_redis(), status, shown, record }.state()
}

impl View {
    fn state(&self) -> LabState {
        LabState {
            busy: self.progress(),
            problem: self.status.problem.clone().or(self.record.is_full().then(|| FULL.into())),
            tour: self.tour(),
            choice: self.choice(),
            parts: self.parts(),
            title: self.title(),
            picture: captions::main_picture(&self.record),
            metrics: self.shown.system.metrics.clone(),
            compare: self.button("Compare the modes", "compare"),
            comparisons: self.shown.comparisons.iter().map(Comparison::state).collect(),
            reset: Button {
                note: Some("Also clears the comparison, your locks and the inbox.".into()),
                ..self.button("Reset the demo", "reset")
            },
        }
    }

    /// The button is enabled if the lab would accept a post to `path` now.
    fn button(&self, label: impl Into<String>, path: &str) -> Button {
        let is_enabled = Action::parse(path).is_some_and(|action| {
            let needs_a_new_picture = matches!(action, Action::Step(_)) && self.record.is_full();
            let lacks_redis = action.needs_redis() && !self.has_redis;
            self.status.has_room_for(action) && !needs_a_new_picture && !lacks_redis
        });
        Button {
            label: label.into(),
            action: format!("/lab/{path}"),
            is_enabled,
            ..Button::default()
        }
    }

    fn title(&self) -> String {
        let name = self.record.surface.facts().name;
        let how = match self.record.mode {
            _ if !self.has_redis => return format!("{name} with no Redis"),
            Mode::Redis(outage) => format!("under {outage}"),
            Mode::Database => "in the database".into(),
        };
        let had_an_outage = self.record.entries.contains(&Entry::RedisDown);
        format!("{name} {how}{}", if had_an_outage { "" } else { " (no outage yet)" })
    }

    fn progress(&self) -> Option<String> {
        let action = self.status.running.last()?;
        let mut progress = action.progress().to_owned();
        let comparisons = &self.shown.comparisons;
        if let (Action::Compare, Some(comparison)) = (action, comparisons.last()) {
            let name = comparison.surface.facts().name;
            progress += &format!(": {name}, {} of {}", comparisons.len(), SURFACES.len());
        }
        progress += "…";
        if self.status.has_refused_one {
            progress += " Another button was ignored meanwhile.";
        }
        Some(progress)
    }

    fn tour(&self) -> Tour {
        let pages = tour::pages(self.has_redis);
        let index = self.shown.tour_page;
        let last = pages.len() - 1;
        let page = &pages[index];
        let (heading, lesson) = match index {
            0 => (page.heading.into(), page.lesson),
            _ if self.shown.is_on_tour => {
                (format!("{index} of {last}: {}", page.heading), page.lesson)
            }
            _ => (
                format!("The tour is paused at {index} of {last}"),
                &["Each part of the tour sets the system up again, so you can go on at any time."]
                    [..],
            ),
        };
        let next = match index {
            0 => self.button("Start the tour", "tour/0"),
            _ if index == last => self.button("Compare", "compare"),
            _ => self.button("Next", &format!("tour/{index}")),
        };
        let mut back = self.button("Back", "tour/back");
        back.is_enabled &= index > 0;
        let again = self.button("Start again", "tour/again");
        Tour {
            heading,
            lesson: lesson.iter().map(|line| line.to_string()).collect(),
            next,
            back,
            again,
        }
    }

    fn choice(&self) -> Choice {
        let facts = self.record.surface.facts();
        let surface_button = |surface: Surface| Button {
            is_chosen: Some(surface == self.record.surface),
            ..self.button(surface.facts().name, &format!("surface/{}", surface.facts().policy))
        };
        let mode_button = |mode: Mode| {
            let suffix = if mode == facts.default_mode { " (default)" } else { "" };
            let path = format!("mode/{}/{mode}", facts.policy);
            Button {
                note: Some(mode.meaning().into()),
                is_chosen: Some(self.has_redis && mode == self.record.mode),
                ..self.button(format!("{mode}{suffix}"), &path)
            }
        };
        Choice {
            surfaces: SURFACES.map(surface_button),
            limit: facts.rule.into(),
            modes: Mode::ALL.map(mode_button),
        }
    }

    fn parts(&self) -> Parts {
        let user_button = self.record.surface.facts().user_button;
        Parts {
            clients: [
                self.client(Sender::Attacker, "Attack", "attack"),
                self.client(Sender::User, user_button, "user"),
            ],
            servers: [self.server(0), self.server(1)],
            redis: self.redis(),
            database: self.database(),
        }
    }

    fn database(&self) -> Part {
        let counts = if self.record.mode == Mode::Database { "keeps the counts, and " } else { "" };
        let locks = counted(self.record.locks_in_database, "lock");
        Part {
            name: "Database".into(),
            state: format!("{counts}has recorded {locks}"),
            ..Part::default()
        }
    }

    fn client(&self, sender: Sender, label: &str, path: &str) -> Part {
        let sent = self.record.outcomes(sender).count();
        let served = self.record.served(sender);
        Part {
            name: sender.name().into(),
            state: if sent == 0 { "idle".into() } else { format!("{served} of {sent} served") },
            is_down: false,
            button: Some(self.button(label, path)),
        }
    }

    fn server(&self, index: usize) -> Part {
        let health = self.record.servers[index];
        let state = match (health, self.record.mode) {
            (Health::Starting, _) => "starting",
            (Health::Stopped, _) => "stopped",
            (_, Mode::Database) => "counts in the database",
            (Health::RedisUp, _) => "counts in Redis",
            (Health::RedisDown, Mode::ALLOW) => "counts nothing",
            (Health::RedisDown, Mode::REFUSE) => "refuses everyone",
            _ => "counts in its own memory",
        };
        let name = SERVERS[index];
        let path = format!("restart-{}", name.to_lowercase());
        Part {
            name: format!("Server {name}"),
            state: state.into(),
            is_down: matches!(health, Health::Starting | Health::Stopped),
            button: Some(self.button(format!("Restart {name}"), &path)),
        }
    }

    fn redis(&self) -> Part {
        let is_down = self.record.is_redis_down();
        let (state, button) = if !self.has_redis {
            ("not installed", None)
        } else if is_down {
            ("down", Some(self.button("Start Redis", "restart")))
        } else {
            let is_used = self.record.mode != Mode::Database;
            (
                if is_used { "keeps the counts" } else { "not needed" },
                Some(self.button("Kill Redis", "kill")),
            )
        };
        Part {
            name: "Redis".into(),
            state: state.into(),
            is_down: is_down || !self.has_redis,
            button,
        }
    }
}
