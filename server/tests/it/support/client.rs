use std::{net::SocketAddr, sync::Arc};

use reqwest::{
    Method, RequestBuilder,
    cookie::{CookieStore, Jar},
    header::HeaderMap,
    redirect,
};
use serde_json::{Value, json};

use super::{NOBODY, PASSWORD};

/// A browser: one address and one cookie jar. It follows no redirect.
#[derive(Clone)]
pub struct Client {
    http: reqwest::Client,
    jar: Arc<Jar>,
    server: SocketAddr,
    ip: String,
    token: Option<String>,
    database_url: String,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
}

impl Client {
    pub fn new(server: SocketAddr, database_url: &str, ip: &str) -> Self {
        #[allow(deprecated, reason = "as in the binary")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let jar = Arc::new(Jar::default());
        let http = reqwest::Client::builder()
            .no_proxy()
            .tls_certs_only([])
            .cookie_provider(Arc::clone(&jar))
            .redirect(redirect::Policy::none())
            .timeout(chaos::PATIENCE);
        Self {
            http: http.build().unwrap(),
            jar,
            server,
            ip: ip.into(),
            token: None,
            database_url: database_url.into(),
        }
    }

    /// The same browser, on another network.
    pub fn moved_to(&self, ip: &str) -> Self {
        Self { ip: ip.into(), ..self.clone() }
    }

    /// The same browser, served by another instance.
    pub fn on(&self, server: &super::Server) -> Self {
        Self { server: server.address(), ..self.clone() }
    }

    /// The same browser, except that the cookies which it is sent do not reach the original.
    pub fn with_a_copy_of_its_cookies(&self) -> Self {
        let copy = Self::new(self.server, &self.database_url, &self.ip);
        for name in ["catraca_forms", "catraca_session", "catraca_browser"] {
            self.cookie(name).inspect(|value| copy.set_cookie(name, value));
        }
        copy
    }

    pub fn with_token(&self, token: &str) -> Self {
        Self { token: Some(token.into()), ..self.clone() }
    }

    /// The value of a cookie.
    pub fn cookie(&self, name: &str) -> Option<String> {
        let all = self.jar.cookies(&self.url("/").parse().unwrap())?;
        let mut cookies = all.to_str().unwrap().split("; ");
        cookies.find_map(|cookie| Some(cookie.strip_prefix(name)?.strip_prefix('=')?.into()))
    }

    pub fn copy_cookie(&self, name: &str, from: &Self) {
        self.set_cookie(name, &from.cookie(name).unwrap());
    }

    pub fn set_cookie(&self, name: &str, value: &str) {
        self.jar.add_cookie_str(&format!("{name}={value}"), &self.url("/").parse().unwrap());
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}{path}", self.server)
    }

    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        let request = self.http.request(method, self.url(path)).header("x-forwarded-for", &self.ip);
        self.token.iter().fold(request, RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &str, form: &[(&str, &str)]) -> Reply {
        Reply::to(self.request(Method::POST, path).form(form)).await
    }

    pub async fn post_json(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::POST, path).json(&body)).await
    }

    pub async fn try_password(&self, email: &str, password: &str) -> Reply {
        self.post("/login", &[("email", email), ("password", password)]).await
    }

    /// Tries the right password, and returns the status.
    pub async fn sign_in(&self, email: &str) -> u16 {
        self.try_password(email, PASSWORD).await.status
    }

    pub async fn signed_in(self, email: &str) -> Self {
        assert_eq!(self.sign_in(email).await, 303);
        self
    }

    pub async fn is_signed_in(&self) -> bool {
        self.get("/account").await.status == 200
    }

    /// Tries wrong passwords, one after the other, and returns the statuses.
    pub async fn guess(&self, email: &str, times: usize) -> Vec<u16> {
        let mut statuses = Vec::new();
        for _ in 0..times {
            statuses.push(self.try_password(email, "a guess").await.status);
        }
        statuses
    }

    /// Gets this client's address locked.
    pub async fn lock_the_address(&self) {
        assert_eq!(self.guess(NOBODY, 10).await.last(), Some(&429));
    }

    pub async fn new_token(&self, email: &str) -> String {
        let reply =
            self.post_json("/api/v1/tokens", json!({ "email": email, "password": PASSWORD })).await;
        assert_eq!(reply.status, 201, "{reply:?}");
        reply.json()["token"].as_str().unwrap().into()
    }

    /// This client, with a token that was put straight into the database, and so caused no mail.
    pub async fn authorised(&self, email: &str) -> Self {
        let (id, token) = (uuid::Uuid::now_v7(), hex::encode(rand::random::<[u8; 20]>()));
        let hash = hex::encode(<sha2::Sha256 as sha2::Digest>::digest(&token));
        let row =
            format!("SELECT '{id}', id, '{hash}', 'A test', 0 FROM users WHERE email = '{email}'");
        super::database::execute(&self.database_url, format!("INSERT INTO api_tokens {row}")).await;
        self.with_token(&token)
    }

    pub async fn send_note(&self, subject: &str) -> Reply {
        self.post_json("/api/v1/notifications", json!({ "subject": subject, "body": "Hello." }))
            .await
    }

    pub async fn ask_for(&self, path: &str, email: &str) -> Reply {
        self.post(path, &[("email", email)]).await
    }

    pub async fn call_api(&self) -> Reply {
        self.get("/api/v1/policies").await
    }

    /// The newest page of the caller's mail.
    pub async fn notifications(&self) -> Vec<Value> {
        self.get("/api/v1/notifications").await.json()["notifications"].as_array().unwrap().clone()
    }
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.unwrap();
        let (status, headers) = (response.status().as_u16(), response.headers().clone());
        // Leptos parts its text nodes with empty comments.
        Self { status, headers, text: response.text().await.unwrap().replace("<!>", "") }
    }

    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name).map(|value| value.to_str().unwrap())
    }

    pub fn json(&self) -> Value {
        serde_json::from_str(&self.text).unwrap_or_else(|_| panic!("not JSON: {self:?}"))
    }

    pub fn retry_after(&self) -> u64 {
        self.header("retry-after").unwrap().parse().unwrap()
    }

    /// The text between the first `before` and the next `after`.
    pub fn between(&self, before: &str, after: &str) -> &str {
        self.text.split_once(before).unwrap().1.split_once(after).unwrap().0
    }

    /// The page, without what differs in every answer.
    pub fn without_nonce(&self) -> String {
        let page = self.text.replace(self.nonce(), "");
        self.once().map_or(page.clone(), |once| page.replace(once, ""))
    }

    pub fn nonce(&self) -> &str {
        let policy = self.header("content-security-policy").unwrap();
        policy.split_once("nonce-").unwrap().1.split_once('\'').unwrap().0
    }

    /// The hidden `once` field of the page's forms.
    pub fn once(&self) -> Option<&str> {
        Some(self.text.split_once(r#"name="once" value=""#)?.1.split_once('"')?.0)
    }

    #[track_caller]
    pub fn assert(&self, status: u16, text: &str) -> &Self {
        assert!(
            self.status == status && self.text.contains(text),
            "expected {status} with {text:?}: {self:?}"
        );
        self
    }
}
