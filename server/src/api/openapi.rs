//! Builds the OpenAPI document. Each handler declares its own responses, and this file adds the
//! responses and headers that come from middleware and extractors.

use limiter::Policy;
use serde_json::{Map, Value, json};
use utoipa::{OpenApi, openapi};

use crate::{http::Problem, policies::Limits};

#[derive(OpenApi)]
#[openapi(info(title = "Catraca"), components(schemas(Problem)))]
struct Outline;

/// The name, JSON type and description of each rate-limit header.
const HEADERS: [(&str, &str, &str); 5] = [
    (
        "RateLimit-Policy",
        "string",
        r#"The limit and its window in seconds: "api";q=100;w=60. A smooth rate adds its burst: catraca-burst=20."#,
    ),
    (
        "RateLimit",
        "string",
        r#"How many calls are left, and in how many seconds there are more: "api";r=42;t=17;a=42;w=17. a and w are the newer names of r and t. Left out while an outage stops the counting."#,
    ),
    ("X-RateLimit-Limit", "integer", "The limit, or the burst of a smooth rate."),
    (
        "X-RateLimit-Remaining",
        "integer",
        "How many calls are left. Left out while an outage stops the counting.",
    ),
    (
        "X-RateLimit-Reset",
        "integer",
        "When the whole limit is available again, in epoch seconds. Left out while an outage stops the counting.",
    ),
];

/// The document without any operations: its title, description and error schema.
pub(super) fn outline(limits: &Limits) -> openapi::OpenApi {
    let [auth, email, api] =
        [limits.auth.policy(), limits.email.policy(), limits.api.policy()].map(Policy::outage);
    let mut outline = Outline::openapi();
    outline.info.description = Some(format!(
        "Every call spends from one budget: the user's with a valid token, else the IP address's. \
         Errors are application/problem+json. While Redis is down, the outage modes are: api {api}, \
         email {email}, auth {auth}."
    ));
    outline
}

/// Adds the bearer scheme, the rate-limit headers and the shared errors to the `declared` document.
pub(super) fn complete(declared: &openapi::OpenApi) -> Value {
    let mut document = json!(declared);
    let components = &mut document["components"];
    components["securitySchemes"]["token"] = json!({ "type": "http", "scheme": "bearer" });
    components["schemas"]["Problem"]["properties"]["violated-policies"] = json!({
        "description": "On a 429: the policies that refused.",
        "type": "array",
        "items": { "type": "string" },
    });
    let wait = ("Retry-After", "integer", "On a 429 or a 503: the seconds to wait.");
    for (name, kind, description) in HEADERS.into_iter().chain([wait]) {
        components["headers"][name] =
            json!({ "description": description, "schema": { "type": kind } });
    }
    for (_, path) in entries(&mut document["paths"]) {
        for (method, operation) in entries(path) {
            add_shared_answers(method, operation);
        }
    }
    document
}

fn add_shared_answers(method: &str, operation: &mut Value) {
    let (is_post, has_body) = (method == "post", operation.get("requestBody").is_some());
    let shared = [
        (has_body, "400", "The JSON is malformed."),
        (operation.get("security").is_some(), "401", "The token is missing or not valid."),
        (is_post, "403", "A browser sent this from another site."),
        (is_post, "413", "The body is over 64 KiB, or 128 KiB for a note."),
        (has_body, "415", "The body is not application/json."),
        (has_body, "422", "A field is missing or cannot be used."),
        (true, "429", "Over the `api` limit."),
        (
            true,
            "503",
            "The server is busy, its database is down, or the store of a limit is down and the outage mode is `refuse`.",
        ),
    ];
    let answers = &mut operation["responses"];
    for (applies, status, description) in shared {
        if applies && answers.get(status).is_none() {
            answers[status] = json!({ "description": description });
        }
    }
    for (status, answer) in entries(answers) {
        let wait = matches!(status.as_str(), "429" | "503").then_some("Retry-After");
        for name in HEADERS.map(|(name, ..)| name).into_iter().chain(wait) {
            answer["headers"][name] = json!({ "$ref": format!("#/components/headers/{name}") });
        }
        if !status.starts_with('2') {
            let problem = json!({ "$ref": "#/components/schemas/Problem" });
            answer["content"]["application/problem+json"]["schema"] = problem;
        }
    }
}

fn entries(object: &mut Value) -> impl Iterator<Item = (&String, &mut Value)> {
    object.as_object_mut().into_iter().flat_map(Map::iter_mut)
}
