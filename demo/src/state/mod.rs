//! Everything that the lab's page shows. The demo keeps this state and writes its sentences, and
//! the island polls it.

mod picture;

use serde::{Deserialize, Serialize};

pub use self::picture::{Caption, Entry, Outcome, Phrase, Picture, Sender};

/// The names of the two servers. Elsewhere a server is an index into this array.
pub const SERVERS: [&str; 2] = ["A", "B"];

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabState {
    /// What the lab is doing, if anything.
    pub busy: Option<String>,
    /// Why the last action failed, if it did.
    pub problem: Option<String>,
    pub tour: Tour,
    pub choice: Choice,
    pub parts: Parts,
    /// The heading of the picture.
    pub title: String,
    pub picture: Picture,
    /// The URLs of the two servers' metrics.
    pub metrics: [String; 2],
    pub compare: Button,
    /// One for each surface whose comparison has begun.
    pub comparisons: Vec<Comparison>,
    pub reset: Button,
}

/// A button, which posts to `action`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Button {
    pub label: String,
    /// A smaller line under the label.
    pub note: Option<String>,
    pub action: String,
    pub is_enabled: bool,
    /// `None` unless the button is one of several to choose from.
    pub is_chosen: Option<bool>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Tour {
    pub heading: String,
    /// One paragraph, or several.
    pub lesson: Vec<String>,
    pub next: Button,
    pub back: Button,
    pub again: Button,
}

/// The buttons that choose a surface and its mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub surfaces: [Button; 3],
    /// The chosen surface's limit, as a sentence.
    pub limit: String,
    pub modes: [Button; 5],
}

/// The boxes in the drawing of the system.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Parts {
    pub clients: [Part; 2],
    pub servers: [Part; 2],
    pub redis: Part,
    pub database: Part,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Part {
    pub name: String,
    pub state: String,
    pub is_down: bool,
    pub button: Option<Button>,
}

/// The same outage of one surface, played under each mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Comparison {
    pub surface: String,
    /// Why the surface has its default mode.
    pub reason: String,
    pub trials: Vec<Trial>,
    /// `None` until all trials have finished.
    pub conclusion: Option<Conclusion>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Trial {
    pub mode: String,
    pub meaning: String,
    pub is_default: bool,
    pub picture: Picture,
}

/// How the default mode did against the others.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Conclusion {
    pub buys: Vec<String>,
    pub gives_up: Vec<String>,
    /// Names the modes that did as well as the default, or says that none did.
    pub as_good: String,
}
