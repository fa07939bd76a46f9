use leptos::prelude::*;

use crate::{
    Page,
    islands::{Lab, lab::LabState},
};

pub struct LabPage(pub LabState);

impl Page for LabPage {
    fn title(&self) -> String {
        "Break Redis, and see who suffers".into()
    }

    fn view(self) -> AnyView {
        view! { <Lab initial=self.0 /> }.into_any()
    }
}
