//! Serves the OpenAPI document, and the `/api/docs` page that is generated from it.

use std::sync::Arc;

use app::pages::{Answer, ApiDocs, ApiReference, Operation, Property};
use axum::{Router, body::Bytes, http::header::CONTENT_TYPE, routing::get};
use leptos::prelude::*;
use serde_json::{Value, json};

use super::PageContext;
use crate::services::{Services, Site};

/// Both the JSON and the page's content are rendered once, at start-up. They do not change, and
/// these routes have no rate limit, so a request must be cheap.
pub fn routes(document: &Value, site: &Site) -> Router<Services> {
    let json = ([(CONTENT_TYPE, "application/json")], Bytes::from(document.to_string()));
    let reference: Arc<str> = reference(document, site).to_html().into();
    let show = async move |context: PageContext| {
        context.show(move || view! { <ApiDocs reference /> }).await
    };
    Router::new().route("/api/openapi.json", get(json)).route("/api/docs", get(show))
}

fn reference(document: &Value, site: &Site) -> impl IntoView {
    let operations = entries(&document["paths"]).flat_map(|(path, methods)| {
        entries(methods).map(move |(method, spec)| operation(document, site, method, path, spec))
    });
    let mut operations: Vec<_> = operations.collect();
    // List the operations that need no token first, since a new user starts with those.
    operations.sort_by_key(|operation| operation.curl.contains("Bearer"));
    let description = text(&document["info"]["description"]);
    let create_token = operations.iter().find(|operation| operation.id == "createToken");
    let set_token = create_token.map_or_else(String::new, |create| {
        format!("TOKEN=$({} | jq -r .token)", create.curl.replace("curl -i", "curl -s"))
    });
    let headers = entries(&document["components"]["headers"]);
    let headers = headers.map(|(name, header)| property(name, header, &header["schema"])).collect();
    view! { <ApiReference description set_token operations headers /> }
}

fn operation(document: &Value, site: &Site, method: &str, path: &str, spec: &Value) -> Operation {
    let body = schema_of(document, &spec["requestBody"]);
    let mut curl = format!("curl -i -X {} {}", method.to_uppercase(), site.link(path));
    if spec.get("security").is_some() {
        curl += " \\\n  -H \"Authorization: Bearer $TOKEN\"";
    }
    if let Some(example) = body["examples"].get(0) {
        let account = site.additions.example_account.filter(|_| example.get("password").is_some());
        let example = account.map_or(
            example.clone(),
            |(email, password)| json!({ "email": email, "password": password }),
        );
        curl += &format!(" \\\n  --json '{example}'");
    }
    let parameters =
        items(&spec["parameters"]).map(|p| property(&text(&p["name"]), p, &p["schema"]));
    let answers = entries(&spec["responses"]).map(|(status, answer)| Answer {
        status: status.clone(),
        description: text(&answer["description"]),
        properties: properties(document, schema_of(document, answer), ""),
    });
    Operation {
        id: text(&spec["operationId"]),
        method: method.to_uppercase(),
        path: path.into(),
        summary: text(&spec["summary"]),
        description: text(&spec["description"]),
        curl,
        takes: parameters.chain(properties(document, body, "")).collect(),
        answers: answers.collect(),
    }
}

/// Lists the fields of `schema`. A field of the objects in an array is named like `list[].field`.
fn properties(document: &Value, schema: &Value, prefix: &str) -> Vec<Property> {
    let schema = resolve(document, schema);
    let mut all: Vec<_> =
        items(&schema["allOf"]).flat_map(|part| properties(document, part, prefix)).collect();
    for (name, field) in entries(&schema["properties"]) {
        all.push(property(&format!("{prefix}{name}"), field, field));
        all.extend(properties(document, &field["items"], &format!("{prefix}{name}[].")));
    }
    all
}

fn property(name: &str, described: &Value, schema: &Value) -> Property {
    let kind = match &schema["type"] {
        Value::Array(kinds) => kinds.iter().map(text).collect::<Vec<_>>().join(" or "),
        kind => text(kind),
    };
    Property { name: name.into(), kind, description: text(&described["description"]) }
}

/// The schema of a request body or a response. Each has at most one media type in this API.
fn schema_of<'a>(document: &'a Value, message: &'a Value) -> &'a Value {
    let media = entries(&message["content"]).next();
    media.map_or(&Value::Null, |(_, media)| resolve(document, &media["schema"]))
}

fn resolve<'a>(document: &'a Value, schema: &'a Value) -> &'a Value {
    let target = schema["$ref"].as_str().and_then(|path| document.pointer(path.strip_prefix('#')?));
    target.unwrap_or(schema)
}

fn entries(object: &Value) -> impl Iterator<Item = (&String, &Value)> {
    object.as_object().into_iter().flatten()
}

fn items(array: &Value) -> impl Iterator<Item = &Value> {
    array.as_array().into_iter().flatten()
}

fn text(value: &Value) -> String {
    value.as_str().unwrap_or_default().replace('`', "")
}
