//! Makes every form act once, whatever is done with its button, Reload or Back.
//!
//! A form carries a random `once` field, and a browser has a random cookie. The first post with
//! those and the same content runs to its end, even if the browser hangs up, and its answer is
//! kept. A repeat, on any instance, gets that answer and runs nothing.
//!
//! The answer is always a redirect, so the browser's history holds no post to send again. If the
//! handler made a page, the redirect leads to a copy of it.
//!
//! A post without the field or the cookie goes straight to its handler.

mod answer;
mod posts;

use std::{sync::Arc, time::Duration};

use axum::{
    body::Bytes,
    extract::{Request, State},
    http::{Method, Uri},
    middleware::Next,
    response::{IntoResponse, Redirect, Response},
};
use limiter::{Charge, Key, Limiter, Outage, Policy, Quota, http::ClientIp, per_request};
use tokio::{
    sync::Semaphore,
    time::{Instant, sleep},
};

use self::{
    answer::Answer,
    posts::{Post, Progress},
};
use tracing::Instrument;

pub use self::{
    answer::{ForAMember, LivesAt},
    posts::clean_up,
};
use crate::{
    accounts::{Secret, sessions},
    error::Fault,
    http::{Problem, body, cookies},
    services::Services,
};

const MOST_RUNNING: usize = 1024;
const MOST_WAITING_REPEATS: usize = 64;
const WAIT_FOR_THE_FIRST: Duration = Duration::from_secs(30);
const LOOK_EVERY: Duration = Duration::from_millis(50);

pub struct Forms {
    services: Services,
    running: Arc<Semaphore>,
    waiting: Semaphore,
    /// The KiB of answers that this process stores for one address, and for all. Beyond them forms
    /// still work, but can act twice.
    budgets: [Quota; 2],
}

impl Forms {
    pub fn new(services: Services) -> anyhow::Result<Arc<Self>> {
        let memory = Limiter::builder().instance(&services.site.instance).start()?;
        let budget =
            |name, rate: &str| memory.quota(Policy::new(name, rate.parse()?, Outage::LimitLocally));
        Ok(Arc::new(Self {
            budgets: [budget("forms", "8192/1h")?, budget("all-forms", "262144/1h")?],
            running: Semaphore::new(MOST_RUNNING).into(),
            waiting: Semaphore::new(MOST_WAITING_REPEATS),
            services,
        }))
    }

    async fn room_for(&self, ClientIp(ip): ClientIp) -> Option<Charge> {
        let [of_address, of_all] = &self.budgets;
        let claim = of_address.claim(&Key::ip(ip)).and(of_all.claim(&Key::new("all")));
        // Looked at first, since having no room refuses nobody and so is no violation.
        let fits = claim.clone().peek().await.iter().all(|(_, decision)| decision.is_allowed());
        if fits { claim.spend().await.ok() } else { None }
    }

    /// Runs the handler, and keeps its answer.
    async fn first(&self, post: Post, room: Charge, request: Request, next: Next) -> Response {
        let Self { services, .. } = self;
        let (uri, session) =
            (request.uri().clone(), cookies::session(&services.site, request.headers()));
        let answer = Answer::of(next.run(request).await, &services.site, session).await;
        match post.finish(&services.db, &answer).await {
            Ok(bytes) => {
                room.settle(bytes.div_ceil(1024) as u32).await;
                answer.redirect(&uri, &post)
            }
            // A redirect could lead to no copy.
            Err(_) => answer.into_response(),
        }
    }

    async fn repeat(&self, post: Post, uri: &Uri) -> Result<Response, Fault> {
        let _place = self.waiting.try_acquire().map_err(|_| Fault::Busy)?;
        let (db, deadline) = (&self.services.db, Instant::now() + WAIT_FOR_THE_FIRST);
        loop {
            match post.progress(db).await? {
                Progress::Running if Instant::now() < deadline => sleep(LOOK_EVERY).await,
                Progress::Running => return Err(Fault::Busy),
                Progress::Answered(answer) if self.is_still_good(&answer).await? => {
                    return Ok(answer.redirect(uri, &post));
                }
                // The form's own page says where things stand now.
                _ => return Ok(Redirect::to(uri.path()).into_response()),
            }
        }
    }

    /// The copy of a page that the address names, for the session that it was made for.
    async fn copy(
        &self,
        browser: &Secret,
        uri: &Uri,
        session: Option<Secret>,
    ) -> sqlx::Result<Option<Response>> {
        let Some(post) = answer::id_in(uri).map(|id| Post::with_id(browser, id)) else {
            return Ok(None);
        };
        let Progress::Answered(answer) = post.progress(&self.services.db).await? else {
            return Ok(None);
        };
        let is_theirs = answer.session() == session && self.is_still_good(&answer).await?;
        Ok(is_theirs.then(|| answer.page()))
    }

    /// An answer ends with its session.
    async fn is_still_good(&self, answer: &Answer) -> sqlx::Result<bool> {
        match answer.session().filter(|_| answer.needs_its_session()) {
            Some(session) => Ok(sessions::find(&self.services.db, &session).await?.is_some()),
            None => Ok(true),
        }
    }
}

pub async fn act_once(
    State(forms): State<Arc<Forms>>,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let (site, db) = (&forms.services.site, &forms.services.db);
    let Some(browser) = cookies::forms(site, request.headers()) else {
        return Ok(next.run(request).await);
    };
    if request.method() != Method::POST {
        let session = cookies::session(site, request.headers());
        return match forms.copy(&browser, &request.uri().clone(), session).await? {
            Some(page) => Ok(page),
            None => Ok(next.run(request).await),
        };
    }

    let (request, form): (_, Bytes) = body::copy(request).await;
    let ip = request.extensions().get().copied().filter(|_| body::field(&form, "once").is_some());
    let room = match ip {
        Some(ip) => forms.room_for(ip).await,
        None => None,
    };
    let (Some(room), Ok(place)) = (room, Arc::clone(&forms.running).try_acquire_owned()) else {
        return Ok(next.run(request).await);
    };
    let (post, uri) = (Post::new(&browser, request.uri().path(), &form), request.uri().clone());
    // Spawned, since a second click makes the browser hang up on the first.
    let (forms, db) = (Arc::clone(&forms), db.clone());
    let submit = tokio::spawn(
        per_request(async move {
            let _place = place;
            match post.begin(&db).await {
                Ok(true) => Ok(forms.first(post, room, request, next).await),
                Ok(false) => forms.repeat(post, &uri).await,
                // The handler meets the same database, and shows its form again with the reason.
                Err(_) => Ok(next.run(request).await),
            }
        })
        .in_current_span(),
    );
    Ok(submit.await.map_err(Fault::from)??)
}
