//! A session with one repository.

use reqwest::header::{ACCEPT, CONTENT_TYPE, WWW_AUTHENTICATE};
use reqwest::{Method, RequestBuilder, Response, StatusCode, Url};
use serde_json::Value;
use wasched_sandbox::digest;

use super::{Credentials, Reference};
use crate::refusal::{Reason, Refusal};
use crate::source::is_digest;
use crate::web::{self, Reach};

pub const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
const INDEX: &str = "application/vnd.oci.image.index.v1+json";
const DOCKER_MANIFEST: &str = "application/vnd.docker.distribution.manifest.v2+json";
/// For manifests, tokens and signatures.
pub const MAX_DOCUMENT_BYTES: usize = 256 << 10;

pub struct Registry {
    reach: Reach,
    /// The repository's URL, with a slash at the end.
    base: Url,
    scope: String,
    credentials: Option<Credentials>,
    login: Login,
}

/// What the registry has asked for so far.
enum Login {
    Anonymous,
    Basic(Credentials),
    Token(String),
}

impl Login {
    fn sign(&self, request: RequestBuilder) -> RequestBuilder {
        match self {
            Self::Anonymous => request,
            Self::Basic(login) => request.basic_auth(&login.user, Some(&login.password)),
            Self::Token(token) => request.bearer_auth(token),
        }
    }
}

impl Registry {
    /// `actions` is `pull` or `pull,push`. The registry itself is added to what may be reached.
    pub fn new(
        reference: &Reference,
        actions: &str,
        credentials: Option<Credentials>,
        mut reach: Reach,
    ) -> Result<Self, Refusal> {
        let host = if reference.host == "docker.io" { "registry-1.docker.io" } else { &reference.host };
        let base = Url::parse(&format!("{}://{host}/v2/{}/", reach.scheme(host), reference.repository))
            .map_err(|error| Reason::InvalidSpec.of_source(format!("{host} is not a host: {error}")))?;
        reach.only.iter_mut().for_each(|only| only.push(host.to_owned()));
        let scope = format!("repository:{}:{actions}", reference.repository);
        Ok(Self { reach, base, scope, credentials, login: Login::Anonymous })
    }

    fn url(&self, path: &str) -> Url {
        let mut url = self.base.clone();
        url.set_path(&format!("{}{path}", self.base.path()));
        url
    }

    /// Logs in and asks again if the registry wants that.
    async fn request(
        &mut self,
        method: Method,
        url: &Url,
        prepare: impl Fn(RequestBuilder) -> RequestBuilder,
    ) -> Result<Response, Refusal> {
        let mut has_logged_in = false;
        loop {
            let is_registry = url.origin() == self.base.origin();
            let prepare = |request| if is_registry { self.login.sign(prepare(request)) } else { prepare(request) };
            let response = match method {
                Method::GET => self.reach.get(url, prepare).await?,
                _ => self.reach.send(method.clone(), url, prepare).await?,
            };
            // A server that we were redirected to has no claim on the registry's password.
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

    fn unauthorized(&self) -> Refusal {
        let why = if self.credentials.is_some() { "refused the login" } else { "wants a login" };
        Reason::Unavailable.of_source(format!("{} {why}", web::host(&self.base)))
    }

    async fn log_in(&self, challenge: &str) -> Result<Login, Refusal> {
        let basic = self.credentials.clone().map_or(Login::Anonymous, Login::Basic);
        let Some((_, parameters)) = challenge.split_once(' ').filter(|(kind, _)| kind.eq_ignore_ascii_case("bearer"))
        else {
            return Ok(basic);
        };
        let realm = parameter(parameters, "realm").and_then(|realm| Url::parse(realm).ok());
        let mut realm = realm.ok_or_else(|| self.unauthorized())?;
        let service = parameter(parameters, "service").map(|service| ("service", service));
        realm.query_pairs_mut().extend_pairs(service).append_pair("scope", &self.scope);
        let response = self.reach.get(&realm, |request| basic.sign(request)).await?;
        let answer = web::body(response, "a token", MAX_DOCUMENT_BYTES).await?;
        let answer: Value = serde_json::from_slice(&answer).unwrap_or_default();
        let token = answer["token"].as_str().or(answer["access_token"].as_str());
        token.map(|token| Login::Token(token.to_owned())).ok_or_else(|| self.unauthorized())
    }

    /// A manifest or index with its digest, or `None` if the registry has nothing at `path`.
    pub async fn document(&mut self, path: &str) -> Result<Option<(Value, String)>, Refusal> {
        let (url, accepted) = (self.url(path), [MANIFEST, INDEX, DOCKER_MANIFEST].join(", "));
        let response = self.request(Method::GET, &url, |get| get.header(ACCEPT, &accepted)).await?;
        if response.status() == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let bytes = web::body(response, "the manifest", MAX_DOCUMENT_BYTES).await?;
        Ok(Some((serde_json::from_slice(&bytes).unwrap_or_default(), digest(&bytes))))
    }

    /// The blob that a manifest's descriptor names. Its `urls` are never followed.
    pub async fn blob(&mut self, descriptor: &Value, what: &str, most: usize) -> Result<Vec<u8>, Refusal> {
        let wanted = descriptor["digest"].as_str().filter(|text| is_digest(text));
        let wanted =
            wanted.ok_or_else(|| Reason::InvalidComponent.of_source(format!("{what} has no sha256 digest")))?;
        if descriptor["size"].as_u64().is_some_and(|size| size > most as u64) {
            return Err(web::too_large(what, most));
        }
        let url = self.url(&format!("blobs/{wanted}"));
        let bytes = web::body(self.request(Method::GET, &url, |get| get).await?, what, most).await?;
        unaltered(what, &digest(&bytes), wanted).map(|()| bytes)
    }

    pub async fn put_blob(&mut self, bytes: &[u8]) -> Result<(), Refusal> {
        let start = self.url("blobs/uploads/");
        let started = self.request(Method::POST, &start, |post| post.header("content-length", 0)).await?;
        let mut url = web::location(&web::success(started, "the upload")?)
            .ok_or_else(|| Reason::Unavailable.of_source("the registry did not say where to upload to"))?;
        url.query_pairs_mut().append_pair("digest", &digest(bytes));
        self.put(&url, "application/octet-stream", bytes).await
    }

    pub async fn put_manifest(&mut self, version: &str, manifest: &[u8]) -> Result<(), Refusal> {
        self.put(&self.url(&format!("manifests/{version}")), MANIFEST, manifest).await
    }

    async fn put(&mut self, url: &Url, media_type: &str, bytes: &[u8]) -> Result<(), Refusal> {
        let prepare = |put: RequestBuilder| put.header(CONTENT_TYPE, media_type).body(bytes.to_vec());
        web::success(self.request(Method::PUT, url, prepare).await?, "the upload").map(drop)
    }
}

pub fn unaltered(what: &str, found: &str, wanted: &str) -> Result<(), Refusal> {
    if found == wanted {
        return Ok(());
    }
    Err(Reason::Unverified.of_source(format!("{what} has been altered: its digest is {found}, not {wanted}")))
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
