//! A viewer for the OpenAPI document. It needs no JavaScript, so it works under the site's strict
//! Content-Security-Policy.

use leptos::prelude::*;

use crate::Page;

pub struct ApiDocs {
    pub description: String,
    /// The command that sets `$TOKEN`.
    pub set_token: String,
    pub operations: Vec<Operation>,
    pub headers: Vec<Property>,
}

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

impl Page for ApiDocs {
    fn title(&self) -> String {
        "The JSON API".into()
    }

    fn view(self) -> AnyView {
        view! {
            <p class="lead">{self.description} " " <a href="/api/openapi.json">"OpenAPI document"</a></p>
            <section class="card">
                <h2>"Get a token"</h2>
                <p>"The examples use " <code>"$TOKEN"</code> ". Set it with this, or to a token from your " <a href="/account">"account"</a> "."</p>
                <pre>{self.set_token}</pre>
            </section>
            {self.operations.into_iter().map(operation).collect_view()}
            <section class="card">
                <h2>"Rate-limit headers"</h2>
                {properties(self.headers)}
            </section>
        }
        .into_any()
    }
}

fn operation(operation: Operation) -> AnyView {
    let Operation { id, method, path, summary, description, curl, takes, answers } = operation;
    let takes = (!takes.is_empty()).then(|| view! { <h3>"Takes"</h3> {properties(takes)} });
    view! {
        <section class="card operation" id=id>
            <h2><span class="badge queued">{method}</span> " " <code>{path}</code></h2>
            <p>{summary} " " {description}</p>
            <pre>{curl}</pre>
            {takes}
            <h3>"Answers"</h3>
            {answers.into_iter().map(answer).collect_view()}
        </section>
    }
    .into_any()
}

fn answer(answer: Answer) -> impl IntoView {
    let open = answer.status.starts_with('2');
    view! {
        <details open=open>
            <summary><code>{answer.status}</code> " " {answer.description}</summary>
            {properties(answer.properties)}
        </details>
    }
}

fn properties(properties: Vec<Property>) -> AnyView {
    let rows = properties.into_iter().map(|Property { name, kind, description }| {
        view! {
            <dt><code>{name}</code> " " <span class="hint">{kind}</span></dt>
            <dd>{description}</dd>
        }
    });
    view! { <dl class="properties">{rows.collect_view()}</dl> }.into_any()
}
