use maud::html;

use crate::{
    figures::{Figure, Who},
    report::{Samples, short},
};

const PANELS: [(Figure, &str, &str); 4] = [
    (Figure::Decisions, "Decisions a second on Redis (more is better)", "rate-limiter-flexible"),
    (Figure::Http, "HTTP requests a second (more is better)", "Express, every core"),
    (Figure::OneCaller, "One caller, µs a decision (less is better)", "rate-limiter-flexible"),
    (Figure::InMemory, "In memory, ns a decision (less is better)", "governor"),
];
const PANEL_HEIGHT: usize = 84;
const LONGEST_BAR: f64 = 400.0;

pub fn svg(samples: &Samples) -> String {
    let panels = PANELS.iter().filter_map(|&(figure, title, peer)| {
        let (ours, theirs) =
            (samples.median(figure, Who::Ours)?, samples.median(figure, Who::Peer)?);
        Some((
            title,
            ours.max(theirs),
            [("Catraca", ours, "#0b6b62", 22), (peer, theirs, "#8d9693", 46)],
        ))
    });
    let chart = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 640 360" font-family="system-ui, sans-serif" font-size="13" {
            rect width="640" height="360" rx="8" fill="#fff" {}
            @for (index, (title, top, bars)) in panels.enumerate() {
                g transform={ "translate(16 " (14 + index * PANEL_HEIGHT) ")" } fill="#1b2422" {
                    text y="14" font-weight="700" { (title) }
                    @for (name, value, colour, y) in bars {
                        @let width = (value / top * LONGEST_BAR).round();
                        text y=(y + 14) { (name) }
                        rect x="145" y=(y) width=(width) height="19" rx="3" fill=(colour) {}
                        text x=(151.0 + width) y=(y + 14) { (short(value)) }
                    }
                }
            }
        }
    };
    chart.into_string() + "\n"
}
