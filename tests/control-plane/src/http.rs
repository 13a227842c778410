//! Blocking HTTP requests to servers on loopback.

use crate::wait::{PATIENCE, RUNTIME};

/// An HTTP client that trusts only `roots`, and ignores the environment's proxies.
pub fn client(roots: Vec<reqwest::Certificate>) -> reqwest::Result<reqwest::Client> {
    #[allow(deprecated, reason = "ring is the provider that the workspace builds")]
    let _ = rustls::crypto::ring::default_provider().install_default();
    reqwest::Client::builder().no_proxy().tls_certs_only(roots).build()
}

/// Sends a request, and returns the status and body of the response.
pub fn exchange(request: reqwest::RequestBuilder) -> reqwest::Result<(u16, String)> {
    RUNTIME.block_on(async {
        let response = request.timeout(PATIENCE).send().await?;
        Ok((response.status().as_u16(), response.text().await?))
    })
}
