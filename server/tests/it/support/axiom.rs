use std::{collections::VecDeque, sync::Arc};

use axum::{
    Json, Router,
    http::{HeaderMap, StatusCode},
    response::{IntoResponse, Response},
    routing::post,
};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::net::TcpListener;
use tokio_util::task::AbortOnDropHandle;

pub const AXIOM_TOKEN: &str = "xaat-not-a-real-token";

/// A local server that answers as Axiom's ingest API is documented to.
pub struct Axiom {
    url: String,
    state: Arc<Mutex<State>>,
    _task: AbortOnDropHandle<std::io::Result<()>>,
}

#[derive(Default)]
struct State {
    script: VecDeque<Response>,
    offered: Vec<Value>,
    ingested: Vec<Value>,
}

impl Axiom {
    pub async fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}/v1/ingest/catraca", listener.local_addr().unwrap());
        let state = Arc::new(Mutex::new(State::default()));
        let shared = Arc::clone(&state);
        let ingest =
            async move |headers: HeaderMap, Json(events)| shared.lock().ingest(&headers, events);
        let server = axum::serve(listener, Router::new().route("/v1/ingest/catraca", post(ingest)));
        Self { url, state, _task: AbortOnDropHandle::new(tokio::spawn(server.into_future())) }
    }

    pub fn settings(&self) -> [(&str, &str); 2] {
        [("AXIOM_URL", &self.url), ("AXIOM_TOKEN", AXIOM_TOKEN)]
    }

    /// Gives this answer to a coming batch, and ingests nothing of it.
    pub fn answer_once(&self, answer: impl IntoResponse) {
        self.state.lock().script.push_back(answer.into_response());
    }

    /// Every event that was sent, once for each time.
    pub fn offered(&self) -> Vec<Value> {
        self.state.lock().offered.clone()
    }

    pub fn events(&self, name: &str) -> Vec<Value> {
        self.state.lock().ingested.iter().filter(|event| event["event"] == name).cloned().collect()
    }
}

impl State {
    fn ingest(&mut self, headers: &HeaderMap, events: Vec<Value>) -> Response {
        if headers["authorization"] != format!("Bearer {AXIOM_TOKEN}") {
            return StatusCode::FORBIDDEN.into_response();
        }
        for event in &events {
            event["_time"].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        }
        self.offered.extend_from_slice(&events);
        self.script.pop_front().unwrap_or_else(|| {
            let receipt = json!({ "ingested": events.len(), "failed": 0, "failures": [] });
            self.ingested.extend(events);
            Json(receipt).into_response()
        })
    }
}
