//! The OpenAPI document: what the handlers declare, and what the middleware adds to each of them.

use serde_json::{Map, Value, json};
use utoipa::{OpenApi, openapi};

use crate::http::Problem;

#[derive(OpenApi)]
#[openapi(
    info(
        title = "Catraca",
        description = "Every call spends from one budget: the user's with a valid token, else the \
                       IP address's. Errors are application/problem+json."
    ),
    components(schemas(Problem))
)]
struct Outline;

const HEADERS: [(&str, &str, &str); 5] = [
    ("RateLimit-Policy", "string", r#"The limit and its window in seconds: "api";q=100;w=60."#),
    (
        "RateLimit",
        "string",
        r#"What is left, and for how many seconds: "api";r=42;t=17. Left out while Redis is down."#,
    ),
    ("X-RateLimit-Limit", "integer", "The limit."),
    ("X-RateLimit-Remaining", "integer", "What is left. Left out while Redis is down."),
    (
        "X-RateLimit-Reset",
        "integer",
        "When the window ends, in epoch seconds. Left out while Redis is down.",
    ),
];

pub(super) fn outline() -> openapi::OpenApi {
    Outline::openapi()
}

pub(super) fn complete(declared: &openapi::OpenApi) -> Value {
    let mut document = json!(declared);
    let components = &mut document["components"];
    components["securitySchemes"]["token"] = json!({ "type": "http", "scheme": "bearer" });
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
        (is_post, "413", "The body is over 64 KiB."),
        (has_body, "415", "The body is not application/json."),
        (has_body, "422", "A field is missing or cannot be used."),
        (true, "429", "Over the `api` limit."),
        (true, "503", "The server is busy, or its database is down."),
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
