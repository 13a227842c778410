//! A client for one repository of an OCI registry: logins, manifests, referrers and blobs.

use reqwest::header::{ACCEPT, CONTENT_TYPE, HeaderName, LINK, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;
use wasched_sandbox::digest;

use super::reference::is_digest;
use super::{Credentials, ManifestCache, Reference};
use crate::refusal::{LoadRefusal, Reason};
use crate::web::{self, AllowedHosts};

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
/// The size limit on manifests, tokens and signatures.
pub const MAX_DOCUMENT_BYTES: usize = 256 << 10;

const MAX_REFERRER_PAGES: usize = 32;

pub struct Registry {
    allowed_hosts: AllowedHosts,
    /// The repository's URL, with a slash at the end.
    base: Url,
    scope: String,
    credentials: Option<Credentials>,
    login: Login,
    manifests: ManifestCache,
}

/// How requests are authenticated. They are anonymous until the registry sends a challenge.
enum Login {
    Anonymous,
    Basic { user: String, password: String },
    Token(String),
}

impl Login {
    fn sign(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::Anonymous => request,
            Self::Basic { user, password } => request.basic_auth(user, Some(password)),
            Self::Token(token) => request.bearer_auth(token),
        }
    }
}

impl Registry {
    /// `actions` is `pull` or `pull,push`. The registry's own host is added to the allowed ones.
    pub fn new(
        reference: &Reference,
        actions: &str,
        credentials: Option<Credentials>,
        mut allowed_hosts: AllowedHosts,
        manifests: ManifestCache,
    ) -> Result<Self, LoadRefusal> {
        let host = if reference.host == "docker.io" { "registry-1.docker.io" } else { &reference.host };
        let base = Url::parse(&format!("{}://{host}/v2/{}/", allowed_hosts.scheme(host), reference.repository))
            .map_err(|error| Reason::InvalidSpec.at_source(format!("{host} is not a host: {error}")))?;
        if let Some(only) = &mut allowed_hosts.only {
            only.push(host.to_owned());
        }
        let scope = format!("repository:{}:{actions}", reference.repository);
        Ok(Self { allowed_hosts, base, scope, credentials, login: Login::Anonymous, manifests })
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path()));
        url
    }

    /// Sends a request. After a 401 from the registry, logs in and sends it once more.
    async fn request(
        &mut self,
        method: Method,
        url: &Url,
        prepare: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, LoadRefusal> {
        let mut has_logged_in = false;
        loop {
            let is_registry = url.origin() == self.base.origin();
            let prepare = |request| if is_registry { self.login.sign(prepare(request)) } else { prepare(request) };
            let response = match method {
                Method::GET => self.allowed_hosts.get(url, prepare).await?,
                _ => self.allowed_hosts.send(method.clone(), url, prepare).await?,
            };
            // A redirect's target must not get the registry's password, even if it asks for one.
            if response.status() != StatusCode::UNAUTHORIZED || response.url().origin() != self.base.origin() {
                return Ok(response);
            }
            if has_logged_in {
                return Err(self.unauthorized());
            }
            self.login = self.log_in(web::header(&response, WWW_AUTHENTICATE).unwrap_or_default()).await?;
            has_logged_in = true;
        }
    }

    fn unauthorized(&self) -> LoadRefusal {
        let why = if self.credentials.is_some() { "refused the login" } else { "wants a login" };
        Reason::Unavailable.at_source(format!("{} {why}", web::host(&self.base)))
    }

    async fn log_in(&self, challenge: &str) -> Result<Login, LoadRefusal> {
        let direct = match self.credentials.clone() {
            Some(Credentials::RegistryToken(token)) => return Ok(Login::Token(token)),
            Some(Credentials::Password { user, password }) => Login::Basic { user, password },
            Some(Credentials::IdentityToken(_)) | None => Login::Anonymous,
        };
        let Some((_, parameters)) = challenge.split_once(' ').filter(|(kind, _)| kind.eq_ignore_ascii_case("bearer"))
        else {
            return Ok(direct);
        };
        let realm = parameter(parameters, "realm").and_then(|realm| Url::parse(realm).ok());
        let realm = realm.ok_or_else(|| self.unauthorized())?;
        let service = parameter(parameters, "service").map(|service| ("service", service));
        let mut token_url = realm.clone();
        token_url.query_pairs_mut().extend_pairs(service).append_pair("scope", &self.scope);
        let response = match &self.credentials {
            Some(Credentials::IdentityToken(token)) => {
                let grant = [("grant_type", "refresh_token"), ("client_id", "wasched"), ("refresh_token", token)];
                token_url.query_pairs_mut().extend_pairs(grant);
                let form = token_url.query().unwrap_or_default().to_owned();
                let prepare =
                    |post: RequestBuilder| post.header(CONTENT_TYPE, "application/x-www-form-urlencoded").body(form);
                self.allowed_hosts.send(Method::POST, &realm, prepare).await?
            }
            _ => self.allowed_hosts.get(&token_url, |request| direct.sign(request)).await?,
        };
        let answer = web::body(response, "a token", MAX_DOCUMENT_BYTES).await?;
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        token.map(|token| Login::Token(token.to_owned())).ok_or_else(|| self.unauthorized())
    }

    /// The manifest or index under a tag or digest, with its digest; `None` if the registry has none.
    pub async fn manifest(&mut self, version: &str) -> Result<Option<(Value, String)>, LoadRefusal> {
        let url = self.url(&format!("manifests/{version}"));
        let accepted = [MANIFEST, INDEX, DOCKER_MANIFEST].join(", ");
        let accepting = |request: RequestBuilder| request.header(ACCEPT, &accepted);
        let mut cached = self.manifests.get(version);
        if cached.is_some() && !is_digest(version) {
            // A HEAD tells whether the tag has moved, and does not count as a pull.
            let head = self.request(Method::HEAD, &url, accepting).await?;
            let present = web::header(&head, HeaderName::from_static("docker-content-digest"));
            cached = cached.filter(|bytes| present == Some(&digest(bytes)));
        }
        let bytes = match cached {
            Some(bytes) => bytes,
            None => {
                let response = self.request(Method::GET, &url, accepting).await?;
                if response.status() == StatusCode::NOT_FOUND {
                    return Ok(None);
                }
                let bytes = web::body(response, "the manifest", MAX_DOCUMENT_BYTES).await?;
                self.manifests.insert(version, &bytes);
                bytes
            }
        };
        Ok(Some((serde_json::from_slice(&bytes).unwrap_or_default(), digest(&bytes))))
    }

    /// Lists the descriptors of the artifacts attached to a manifest. Returns `None` if the registry lacks the
    /// referrers API.
    pub async fn referrers(&mut self, digest: &str) -> Result<Option<Vec<Value>>, LoadRefusal> {
        let what = "the list of signatures";
        let mut url = self.url(&format!("referrers/{digest}"));
        let mut referrers = Vec::new();
        for page in 0..MAX_REFERRER_PAGES {
            let response = self.request(Method::GET, &url, |get| get.header(ACCEPT, INDEX)).await?;
            if page == 0 && matches!(response.status().as_u16(), 400 | 404..=406 | 501) {
                return Ok(None);
            }
            let next = next_page(&response);
            let bytes = web::body(response, what, MAX_DOCUMENT_BYTES).await?;
            let mut index: serde_json::Map<String, Value> = serde_json::from_slice(&bytes)
                .map_err(|error| Reason::Unavailable.at_source(format!("{what} cannot be read: {error}")))?;
            if let Some(Value::Array(manifests)) = index.remove("manifests") {
                referrers.extend(manifests);
            }
            let Some(next) = next else { return Ok(Some(referrers)) };
            url = next;
        }
        Err(Reason::Unavailable.at_source(format!("{what} has more than {MAX_REFERRER_PAGES} pages")))
    }

    /// Downloads the blob that a descriptor names, and checks its digest. The descriptor's `urls` are never followed.
    pub async fn blob(&mut self, descriptor: &Value, what: &str, max: usize) -> Result<Vec<u8>, LoadRefusal> {
        let wanted = descriptor["digest"].as_str().filter(|text| is_digest(text));
        let wanted =
            wanted.ok_or_else(|| Reason::InvalidComponent.at_source(format!("{what} has no sha256 digest")))?;
        if descriptor["size"].as_u64().is_some_and(|size| size > max as u64) {
            return Err(web::too_large(what, max));
        }
        let url = self.url(&format!("blobs/{wanted}"));
        let bytes = web::body(self.request(Method::GET, &url, |get| get).await?, what, max).await?;
        check_digest(what, &digest(&bytes), wanted).map(|()| bytes)
    }

    pub async fn put_blob(&mut self, bytes: &[u8]) -> Result<(), LoadRefusal> {
        let start = self.url("blobs/uploads/");
        let started = self.request(Method::POST, &start, |post| post.header("content-length", 0)).await?;
        let mut url = web::location(&web::success(started, "the upload")?)
            .ok_or_else(|| Reason::Unavailable.at_source("the registry did not say where to upload to"))?;
        url.query_pairs_mut().append_pair("digest", &digest(bytes));
        self.put(&url, "application/octet-stream", bytes).await
    }

    pub async fn put_manifest(&mut self, version: &str, manifest: &[u8]) -> Result<(), LoadRefusal> {
        self.put(&self.url(&format!("manifests/{version}")), MANIFEST, manifest).await
    }

    async fn put(&mut self, url: &Url, media_type: &str, bytes: &[u8]) -> Result<(), LoadRefusal> {
        let prepare = |put: RequestBuilder| put.header(CONTENT_TYPE, media_type).body(bytes.to_vec());
        web::success(self.request(Method::PUT, url, prepare).await?, "the upload").map(drop)
    }
}

/// Checks that the digest `found` is the one that was `wanted`.
pub fn check_digest(what: &str, found: &str, wanted: &str) -> Result<(), LoadRefusal> {
    if found == wanted {
        return Ok(());
    }
    Err(Reason::Unverified.at_source(format!("{what} has been altered: its digest is {found}, not {wanted}")))
}

/// The target of a `Link` header with `rel="next"`.
fn next_page(response: &Response) -> Option<Url> {
    let headers = response.headers().get_all(LINK).into_iter().filter_map(|value| value.to_str().ok());
    let mut links = headers.flat_map(|value| value.split('<').filter_map(|link| link.split_once('>')));
    let (target, _) = links.find(|(_, parameters)| parameters.replace(['"', ' '], "").contains("rel=next"))?;
    response.url().join(target).ok()
}

/// The quoted value of one parameter of a challenge.
fn parameter<'a>(parameters: &'a str, name: &str) -> Option<&'a str> {
    let mut pieces = parameters.split('"');
    std::iter::from_fn(|| pieces.next().zip(pieces.next()))
        .find_map(|(key, value)| key.trim_matches([',', ' ', '=']).eq_ignore_ascii_case(name).then_some(value))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_challenges_values_may_hold_commas_and_other_parameters_names() {
        let challenge = r#"scope="repository:realm=x:pull,push", Realm="https://auth.example/token",service="r""#;
        assert_eq!(parameter(challenge, "realm"), Some("https://auth.example/token"));
        assert_eq!(parameter(challenge, "service"), Some("r"));
        assert_eq!(parameter(challenge, "error"), None);
    }
}
