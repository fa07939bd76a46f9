//! A viewer for the OpenAPI document. It needs no JavaScript, so it works under the site's strict
//! Content-Security-Policy.

use std::sync::Arc;

use leptos::prelude::*;

use crate::Main;

pub struct Operation {
    pub id: String,
    pub method: String,
    pub path: String,
    pub summary: String,
    pub description: String,
    pub curl: String,
    pub takes: Vec<Property>,
    pub answers: Vec<Answer>,
}

pub struct Answer {
    pub status: String,
    pub description: String,
    pub properties: Vec<Property>,
}

pub struct Property {
    pub name: String,
    pub kind: String,
    pub description: String,
}

/// `reference` is the HTML of an [`ApiReference`], which the server renders once.
#[component]
pub fn ApiDocs(reference: Arc<str>) -> impl IntoView {
    view! { <Main title="The JSON API"><div inner_html=reference></div></Main> }
}

#[component]
pub fn ApiReference(
    description: String,
    /// The command that sets `$TOKEN`.
    set_token: String,
    operations: Vec<Operation>,
    headers: Vec<Property>,
) -> impl IntoView {
    view! {
        <p class="lead">{description} " " <a href="/api/openapi.json">"OpenAPI document"</a></p>
        <section class="card">
            <h2>"Get a token"</h2>
            <p>"The examples use " <code>"$TOKEN"</code> ". Set it with this, or to a token from your " <a href="/account">"account"</a> "."</p>
            <pre>{set_token}</pre>
        </section>
        {operations.into_iter().map(|operation| view! { <OperationCard operation /> }).collect_view()}
        <section class="card">
            <h2>"Rate-limit headers"</h2>
            <Properties list=headers />
        </section>
    }
}

#[component]
fn OperationCard(operation: Operation) -> impl IntoView {
    let Operation { id, method, path, summary, description, curl, takes, answers } = operation;
    let takes = (!takes.is_empty()).then(|| view! { <h3>"Takes"</h3> <Properties list=takes /> });
    view! {
        <section class="card operation" id=id>
            <h2><span class="badge queued">{method}</span> " " <code>{path}</code></h2>
            <p>{summary} " " {description}</p>
            <pre>{curl}</pre>
            {takes}
            <h3>"Answers"</h3>
            {answers.into_iter().map(|answer| view! { <AnswerDetails answer /> }).collect_view()}
        </section>
    }
}

#[component]
fn AnswerDetails(answer: Answer) -> impl IntoView {
    let open = answer.status.starts_with('2');
    view! {
        <details open=open>
            <summary><code>{answer.status}</code> " " {answer.description}</summary>
            <Properties list=answer.properties />
        </details>
    }
}

#[component]
fn Properties(list: Vec<Property>) -> impl IntoView {
    let rows = list.into_iter().map(|Property { name, kind, description }| {
        view! {
            <dt><code>{name}</code> " " <span class="hint">{kind}</span></dt>
            <dd>{description}</dd>
        }
    });
    view! { <dl class="properties">{rows.collect_view()}</dl> }
}
