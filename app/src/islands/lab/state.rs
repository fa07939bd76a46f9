//! All that the lab shows. The server keeps it, and the island polls it.

use std::ops::AddAssign;

use serde::{Deserialize, Serialize};

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct LabState {
    pub redis: RedisState,
    pub breaker_open: bool,
    pub lanes: Vec<Lane>,
    /// Newest first.
    pub events: Vec<LabEvent>,
    pub tour: Tour,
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
    pub outage: String,
    pub controls: Vec<Control>,
    pub total: Tally,
    /// One for each of the last seconds, oldest first.
    pub history: Vec<Second>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Second {
    pub tally: Tally,
    pub redis_down: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tally {
    pub allowed: u32,
    pub refused: u32,
    pub unmetered: u32,
}

impl Tally {
    pub fn sum(self) -> u32 {
        self.allowed + self.refused + self.unmetered
    }
}

impl AddAssign for Tally {
    fn add_assign(&mut self, other: Self) {
        self.allowed += other.allowed;
        self.refused += other.refused;
        self.unmetered += other.unmetered;
    }
}

/// A button, which posts to `action`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Control {
    pub label: String,
    pub action: String,
}

impl Control {
    pub fn new(label: impl Into<String>, action: &str) -> Self {
        Self { label: label.into(), action: format!("/lab/{action}") }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct LabEvent {
    pub time: String,
    pub name: String,
    pub detail: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Tour {
    pub done: usize,
    pub steps: usize,
    /// What the last step showed.
    pub lesson: String,
    pub who_pays: Option<String>,
    pub next: Option<Control>,
}
