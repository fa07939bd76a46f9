use maud::{Markup, html};

use crate::{
    figures::{Figure, Who},
    report::{Samples, short},
};

/// A title, our figure, and each peer's.
type Panel = (&'static str, Figure, &'static [(&'static str, Figure)]);

const PANELS: [Panel; 4] = [
    (
        "Decisions a second on Redis (more is better)",
        Figure::Decisions,
        &[
            ("limitador, cached", Figure::CachedLimitador),
            ("limitador", Figure::Limitador),
            ("rate-limiter-flexible", Figure::Decisions),
        ],
    ),
    (
        "HTTP requests a second, with Redis (more is better)",
        Figure::Http,
        &[("Express, every core", Figure::ExpressOnEveryCore)],
    ),
    (
        "HTTP requests a second, with no Redis (more is better)",
        Figure::Layer,
        &[("tower-governor", Figure::Layer)],
    ),
    (
        "In memory, ns a decision (less is better)",
        Figure::InMemory,
        &[("governor", Figure::InMemory)],
    ),
];
const LINE: usize = 24;
const LONGEST_BAR: f64 = 400.0;

pub fn svg(samples: &Samples) -> String {
    let (mut panels, mut height) = (Vec::new(), LINE / 2);
    for (title, figure, peers) in PANELS {
        let Some(ours) = samples.median(figure, Who::Ours) else { continue };
        let peers = peers.iter().filter_map(|&(name, figure)| {
            Some((name, samples.median(figure, Who::Peer)?, "#8d9693"))
        });
        let bars: Vec<_> = [("Catraca", ours, "#0b6b62")].into_iter().chain(peers).collect();
        panels.push(panel(title, &bars, height));
        height += (bars.len() + 1) * LINE + LINE / 2;
    }
    let chart = html! {
        svg xmlns="http://www.w3.org/2000/svg" viewBox={ "0 0 640 " (height) } font-family="system-ui, sans-serif" font-size="13" {
            rect width="640" height=(height) rx="8" fill="#fff" {}
            @for panel in panels { (panel) }
        }
    };
    chart.into_string() + "\n"
}

/// Each bar is a name, a value and a colour.
fn panel(title: &str, bars: &[(&str, f64, &str)], top: usize) -> Markup {
    let longest = bars.iter().map(|bar| bar.1).fold(0.0, f64::max);
    html! {
        g transform={ "translate(16 " (top) ")" } fill="#1b2422" {
            text y="16" font-weight="700" { (title) }
            @for (line, &(name, value, colour)) in (1..).zip(bars) {
                @let (y, width) = (line * LINE, (value / longest * LONGEST_BAR).round());
                text y=(y + 14) { (name) }
                rect x="145" y=(y) width=(width) height="19" rx="3" fill=(colour) {}
                text x=(151.0 + width) y=(y + 14) { (short(value)) }
            }
        }
    }
}
