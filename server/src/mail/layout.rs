//! Renders a mail as plain text, and as HTML in the site's colours.

use maud::{DOCTYPE, PreEscaped, html};

const STYLE: &str = "
body { margin: 0; padding: 16px; background: #f5f4ef; color: #1b2422; font: 16px/1.5 system-ui, sans-serif }
main { display: block; max-width: 480px; margin: auto; padding: 24px; border-radius: 12px; background: #fff }
h1 { margin: 0 0 16px; font-size: 22px; line-height: 1.2 }
h1, p { overflow-wrap: anywhere }
.brand { margin: 0 0 8px; color: #0b6b62; font-weight: 700 }
.code { font: 700 22px ui-monospace, monospace; letter-spacing: 2px }
a { display: inline-block; padding: 10px 16px; border-radius: 8px; background: #0b6b62; color: #fff; font-weight: 600; text-decoration: none }
@media (prefers-color-scheme: dark) {
  body { background: #111716; color: #e8eeec }
  main { background: #1a2321 }
  .brand { color: #5fd3c4 }
  a { background: #5fd3c4; color: #08211e }
}";

pub(super) struct Letter {
    pub subject: String,
    pub blocks: Vec<Block>,
}

pub(super) enum Block {
    Text(String),
    /// A label and a URL.
    Button(&'static str, String),
    Code(String),
}

impl Letter {
    pub fn text(&self) -> String {
        let paragraphs = self.blocks.iter().map(|block| match block {
            Block::Text(text) | Block::Code(text) => text.clone(),
            Block::Button(label, url) => format!("{label}:\n{url}"),
        });
        paragraphs.collect::<Vec<_>>().join("\n\n")
    }

    pub fn html(&self) -> String {
        let page = html! {
            (DOCTYPE)
            html lang="en" {
                head {
                    meta charset="utf-8";
                    meta name="viewport" content="width=device-width, initial-scale=1";
                    meta name="color-scheme" content="light dark";
                    title { (self.subject) }
                    style { (PreEscaped(STYLE)) }
                }
                body { main {
                    p.brand { "Catraca" }
                    h1 { (self.subject) }
                    @for block in &self.blocks {
                        @match block {
                            Block::Text(text) => p { @for line in text.lines() { (line) br; } },
                            Block::Button(label, url) => p { a href=(url) { (label) } },
                            Block::Code(code) => p.code { (code) },
                        }
                    }
                } }
            }
        };
        page.into_string()
    }
}
