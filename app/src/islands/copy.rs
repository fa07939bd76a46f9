use js_sys::{Function, Promise, Reflect};
use leptos::{prelude::*, task::spawn_local};
use wasm_bindgen::{JsCast, JsValue};

/// A button that copies `text` to the clipboard. It is hidden until the island runs in the browser.
#[island]
pub fn CopyButton(text: String) -> impl IntoView {
    let label = RwSignal::new(None);
    Effect::new(move || label.set(Some("Copy")));
    let copy = move |_| {
        let text = text.clone();
        spawn_local(async move {
            let copied = write_to_clipboard(&text).await.is_ok();
            label.set(Some(if copied { "Copied" } else { "Select it, and copy by hand" }));
        });
    };
    view! {
        <button on:click=copy hidden=move || label.get().is_none() aria-live="polite">{move || label.get()}</button>
    }
}

/// Fails on a site without HTTPS, other than localhost, because browsers offer no clipboard there.
async fn write_to_clipboard(text: &str) -> Result<JsValue, JsValue> {
    let navigator = Reflect::get(&window(), &"navigator".into())?;
    let clipboard = Reflect::get(&navigator, &"clipboard".into())?;
    let write: Function = Reflect::get(&clipboard, &"writeText".into())?.dyn_into()?;
    let written: Promise = write.call1(&clipboard, &text.into())?.dyn_into()?;
    written.await
}
