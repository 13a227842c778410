//! Makes HTTP requests that are bounded in size and time, and go only to allowed hosts.

use std::error::Error;
use std::sync::OnceLock;
use std::time::Duration;

use reqwest::header::{HeaderName, LOCATION};
use reqwest::{Client, Method, RequestBuilder, Response, Url};

use crate::refusal::{LoadRefusal, Reason};

const MAX_REDIRECTS: usize = 5;

/// The hosts that a fetch may contact.
#[derive(Clone, Debug, Default)]
pub struct AllowedHosts {
    /// The hosts that may be contacted without TLS.
    pub plain_http: Vec<String>,
    /// If set, no other host is contacted at all. Tenants' fetches set it.
    pub only: Option<Vec<String>>,
}

impl AllowedHosts {
    pub fn scheme(&self, host: &str) -> &'static str {
        if self.plain_http.iter().any(|listed| listed == host) { "http" } else { "https" }
    }

    /// Sends one request, and follows no redirect. Every request passes through here.
    pub async fn send(
        &self,
        method: Method,
        url: &Url,
        prepare: impl FnOnce(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, LoadRefusal> {
        let is_among = |hosts: &[String]| hosts.iter().any(|listed| is_at(url, listed));
        if self.only.as_ref().is_some_and(|only| !is_among(only)) {
            let text = format!("the registry refers to {}, which the administrator does not list", host(url));
            return Err(Reason::Forbidden.at_source(text));
        }
        if !(url.scheme() == "https" || url.scheme() == "http" && is_among(&self.plain_http)) {
            let text = format!("the server refers to {}://{}, which is not https", url.scheme(), host(url));
            return Err(Reason::Forbidden.at_source(text));
        }
        prepare(client()?.request(method, url.clone())).send().await.map_err(|error| transport_error(url, &error))
    }

    /// Sends a GET request and follows redirects. `prepare` applies only to the origin of `url`, so that no other
    /// server sees its credentials.
    pub async fn get(
        &self,
        url: &Url,
        prepare: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, LoadRefusal> {
        let mut next = url.clone();
        for _ in 0..=MAX_REDIRECTS {
            let is_first = next.origin() == url.origin();
            let response = self.send(Method::GET, &next, |get| if is_first { prepare(get) } else { get }).await?;
            match location(&response).filter(|_| response.status().is_redirection()) {
                Some(elsewhere) => next = elsewhere,
                None => return Ok(response),
            }
        }
        Err(Reason::Unavailable.at_source(format!("{} redirects more than {MAX_REDIRECTS} times", host(url))))
    }
}

fn client() -> Result<&'static Client, LoadRefusal> {
    static CLIENT: OnceLock<Result<Client, String>> = OnceLock::new();
    let build = || {
        // This fails only if a provider is installed already.
        #[allow(deprecated, reason = "the Kubernetes client uses ring, and a process has one provider")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let builder = Client::builder()
            .user_agent(concat!("wasched/", env!("CARGO_PKG_VERSION")))
            .redirect(reqwest::redirect::Policy::none())
            .connect_timeout(Duration::from_secs(10))
            .timeout(Duration::from_secs(120))
            // Fetches are rare, and a kept connection would be tied to the runtime that opened it.
            .pool_max_idle_per_host(0);
        builder.build().map_err(|error| format!("cannot set up TLS: {}", cause(&error)))
    };
    CLIENT.get_or_init(build).as_ref().map_err(|text| Reason::Unavailable.at_source(text))
}

/// The host, with its port unless that is the usual one. Messages show no more of a URL, since it may hold a token.
pub fn host(url: &Url) -> String {
    let name = url.host_str().unwrap_or_default();
    url.port().map_or_else(|| name.to_owned(), |port| format!("{name}:{port}"))
}

fn is_at(url: &Url, listed: &str) -> bool {
    Url::parse(&format!("{}://{listed}", url.scheme())).is_ok_and(|listed| listed.origin() == url.origin())
}

pub fn header(response: &Response, name: HeaderName) -> Option<&str> {
    response.headers().get(name)?.to_str().ok()
}

pub fn location(response: &Response) -> Option<Url> {
    response.url().join(header(response, LOCATION)?).ok()
}

/// Returns the response if its status is a success. `what` names the requested thing in the error.
pub fn success(response: Response, what: &str) -> Result<Response, LoadRefusal> {
    match response.status() {
        status if status.is_success() => Ok(response),
        status => Err(Reason::Unavailable.at_source(format!("{} answered {status} for {what}", host(response.url())))),
    }
}

/// The body of a successful response, which may have at most `max` bytes.
pub async fn body(response: Response, what: &str, max: usize) -> Result<Vec<u8>, LoadRefusal> {
    let mut response = success(response, what)?;
    let mut bytes = Vec::new();
    let url = response.url().clone();
    while let Some(chunk) = response.chunk().await.map_err(|error| transport_error(&url, &error))? {
        if bytes.len() + chunk.len() > max {
            return Err(too_large(what, max));
        }
        bytes.extend(chunk);
    }
    Ok(bytes)
}

pub fn too_large(what: &str, max: usize) -> LoadRefusal {
    Reason::InvalidComponent.at_source(format!("{what} is larger than the limit of {} KiB", max >> 10))
}

fn transport_error(url: &Url, error: &reqwest::Error) -> LoadRefusal {
    let cause = cause(error);
    // This is how rustls describes an answer that is not TLS.
    let hint = if cause.contains("InvalidContentType") { "; it seems to speak plain HTTP" } else { "" };
    Reason::Unavailable.at_source(format!("cannot reach {}: {cause}{hint}", host(url)))
}

fn cause(error: &(dyn Error + 'static)) -> String {
    error.source().map_or_else(|| error.to_string(), cause)
}
