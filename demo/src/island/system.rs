//! Draws the system: clients on the left, the two servers in the middle, and Redis and the database
//! on the right. Widths are percentages and heights are pixels, so text keeps its size on a phone.

use leptos::prelude::*;

use super::remote::Remote;
use crate::state::{Part, Parts};

const HEIGHT: usize = 200;
const GAP: usize = 8;

/// One column of boxes, which share the drawing's height.
#[derive(Clone, Copy)]
struct Tier {
    left: usize,
    right: usize,
    boxes: usize,
}

const CLIENTS: Tier = Tier { left: 0, right: 28, boxes: 2 };
const SERVERS: Tier = Tier { left: 35, right: 64, boxes: 2 };
const STORES: Tier = Tier { left: 71, right: 100, boxes: 2 };

impl Tier {
    fn box_height(self) -> usize {
        (HEIGHT + GAP) / self.boxes - GAP
    }

    fn top_of(self, index: usize) -> usize {
        index * (self.box_height() + GAP)
    }

    fn middle_of(self, index: usize) -> usize {
        self.top_of(index) + self.box_height() / 2
    }
}

#[component]
pub(super) fn SystemDiagram(remote: Remote) -> impl IntoView {
    let redis_is_down = remote.watch(|state| state.parts.redis.is_down);
    let (mut wires, mut boxes) = (Vec::new(), Vec::new());
    for server in 0..SERVERS.boxes {
        for client in 0..CLIENTS.boxes {
            wires.push(wire((CLIENTS, client), (SERVERS, server), false.into()));
        }
        wires.push(wire((SERVERS, server), (STORES, 0), redis_is_down.into()));
        wires.push(wire((SERVERS, server), (STORES, 1), false.into()));
    }
    for index in 0..CLIENTS.boxes {
        boxes.push(part(remote, CLIENTS, index, |parts, index| &parts.clients[index]));
    }
    for index in 0..SERVERS.boxes {
        boxes.push(part(remote, SERVERS, index, |parts, index| &parts.servers[index]));
    }
    boxes.push(part(remote, STORES, 0, |parts, _| &parts.redis));
    boxes.push(part(remote, STORES, 1, |parts, _| &parts.database));
    view! {
        <section class="system" aria-label="The system">
            <svg width="100%" height=HEIGHT role="none">{wires} {boxes}</svg>
        </section>
    }
}

fn wire(from: (Tier, usize), to: (Tier, usize), is_cut: Signal<bool>) -> impl IntoView {
    let (from_tier, from_index) = from;
    let (to_tier, to_index) = to;
    view! {
        <line
            class:cut=is_cut
            x1=percent(from_tier.right)
            y1=from_tier.middle_of(from_index)
            x2=percent(to_tier.left)
            y2=to_tier.middle_of(to_index)
        />
    }
}

/// A box, with its text and its button as HTML inside it.
fn part(
    remote: Remote,
    tier: Tier,
    index: usize,
    pick: fn(&Parts, usize) -> &Part,
) -> impl IntoView {
    let part = remote.watch(move |state| pick(&state.parts, index).clone());
    let button = part.get_untracked().button.map(|_| {
        remote.button("", move |state| pick(&state.parts, index).button.clone().unwrap_or_default())
    });
    let x = percent(tier.left);
    let y = tier.top_of(index);
    let width = percent(tier.right - tier.left);
    let height = tier.box_height();
    view! {
        <rect class:down=move || part.read().is_down x=x.clone() y=y width=width.clone() height=height rx="8" />
        <foreignObject x=x y=y width=width height=height>
            <div class="part" role="group" aria-label=move || part.get().name>
                <strong>{move || part.get().name}</strong>
                <span class:cost=move || part.read().is_down>{move || part.get().state}</span>
                {button}
            </div>
        </foreignObject>
    }
}

fn percent(number: usize) -> String {
    format!("{number}%")
}
