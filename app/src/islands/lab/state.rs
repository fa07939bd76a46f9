//! All that the lab shows. The server keeps it and writes its sentences, and the island polls it.

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabState {
    pub redis: RedisState,
    /// What the lab is doing, if anything.
    pub busy: Option<String>,
    /// Why the last action failed, if it did.
    pub problem: Option<String>,
    pub tour: Tour,
    pub lanes: Vec<Lane>,
    /// A row for each mode.
    pub comparison: Vec<Row>,
    /// Newest first.
    pub events: Vec<LabEvent>,
}

/// What has been done to the demo's Redis.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum RedisState {
    Missing,
    Running,
    Frozen,
    Killed,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Lane {
    pub name: String,
    pub policy: String,
    /// Who the abuser and the honest user are.
    pub cast: String,
    pub modes: Vec<Control>,
    /// What the chosen mode does.
    pub meaning: String,
    /// Why the default mode is what it is.
    pub reason: String,
    pub controls: Vec<Control>,
    /// Of the last round.
    pub score: Option<Score>,
    pub story: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Score {
    /// The abuser's requests that got through beyond the limit.
    pub too_many: u32,
    /// The honest user's tries, and how many of them failed.
    pub tries: u32,
    pub turned_away: u32,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Row {
    pub mode: String,
    /// One for each lane.
    pub cells: Vec<Cell>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Cell {
    pub score: Option<Score>,
    pub is_default: bool,
}

/// A button, which posts to `action`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Control {
    pub label: String,
    pub action: String,
    /// For one of several choices.
    pub chosen: Option<bool>,
}

impl Control {
    pub fn new(label: impl Into<String>, action: &str) -> Self {
        Self { label: label.into(), action: format!("/lab/{action}"), chosen: None }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LabEvent {
    /// Since the Unix epoch.
    pub seconds: i64,
    pub text: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tour {
    pub heading: String,
    pub lesson: String,
    /// A lane's name, and a sentence about it.
    pub findings: Vec<(String, String)>,
    pub next: Control,
    pub can_go_back: bool,
}
