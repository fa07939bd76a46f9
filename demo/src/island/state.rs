//! Everything that the lab's page shows. The demo keeps this state and writes its sentences, and
//! the island polls it.

use serde::{Deserialize, Serialize};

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
    /// The HTML of the requests' drawing, with its title, legend and captions.
    pub picture: String,
    /// The HTML of the same requests as a table.
    pub table: String,
    /// The URLs of the two servers' metrics.
    pub metrics: [String; 2],
    pub compare: Button,
    /// The HTML of each surface that has been compared.
    pub comparisons: Vec<String>,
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
    pub lesson: String,
    pub next: Button,
    pub back: Button,
    pub again: Button,
}

/// The buttons that choose a surface and its outage mode.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Choice {
    pub surfaces: [Button; 3],
    /// The chosen surface's limit, as a sentence.
    pub limit: String,
    pub modes: [Button; 4],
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
