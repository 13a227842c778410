//! Loads the credentials for the API server, and renews them after a 401.
//!
//! The kube crate renews a token whose expiry it knows. Only a 401 shows the expiry of other tokens, of an exec
//! plugin's client certificate, or of anything that is rotated in the kubeconfig. The kubeconfig is then read again,
//! and its exec plugin is run again.

use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError, RwLock};
use std::time::{Duration, Instant};

use anyhow::{Context, bail, ensure};
use kube::Config;
use kube::client::ConfigExt;
use kube::client::middleware::AuthLayer;
use kube::config::{KubeConfigOptions, Kubeconfig};
use wasched_sandbox::printable;

/// While the API server refuses every credential, an exec plugin is run no more often than this.
const RENEWAL_INTERVAL: Duration = Duration::from_secs(2);

/// Where the configuration of a connection is read from.
#[derive(Clone)]
pub enum ConfigSource {
    Kubeconfig {
        /// `None` stands for `$KUBECONFIG`, or else `~/.kube/config`.
        path: Option<PathBuf>,
        context: Option<String>,
    },
    ServiceAccount,
}

impl ConfigSource {
    pub fn choose(path: Option<&Path>, context: Option<&str>) -> anyhow::Result<Self> {
        let is_named = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        let is_at_home = std::env::home_dir().is_some_and(|home| home.join(".kube/config").exists());
        if path.is_some() || context.is_some() || is_named || is_at_home {
            return Ok(Self::Kubeconfig { path: path.map(PathBuf::from), context: context.map(String::from) });
        }
        if std::env::var_os("KUBERNETES_SERVICE_HOST").is_none() {
            bail!("there is no cluster to connect to; give --kubeconfig, or set KUBECONFIG");
        }
        Ok(Self::ServiceAccount)
    }

    /// Reads the configuration. The first call pins the context, so a later `kubectl config use-context` has no effect.
    pub async fn read(&mut self) -> anyhow::Result<Config> {
        let Self::Kubeconfig { path, context } = self else {
            return Config::incluster().context("cannot use the pod's service account");
        };
        let name = path.as_ref().map_or("cannot use the kubeconfig".into(), |path| path.display().to_string());
        let file = path.as_ref().map_or_else(Kubeconfig::read, Kubeconfig::read_from).context(name.clone())?;
        *context = context.take().or(file.current_context.clone());
        let options = KubeConfigOptions { context: context.clone(), ..KubeConfigOptions::default() };
        Config::from_custom_kubeconfig(file, &options).await.context(name)
    }
}

/// One set of credentials.
pub struct Identity {
    pub tls: rustls::ClientConfig,
    pub header: Option<AuthLayer>,
    /// The settings of the kubeconfig's `auth-provider`.
    provider: Option<HashMap<String, String>>,
}

impl Identity {
    /// Runs the exec plugin, if there is one, and so may block.
    fn new(config: &Config) -> anyhow::Result<Self> {
        let mut tls = config.rustls_client_config().context("cannot use the certificates")?;
        // With HTTP/2, which kube's own client does not offer, a batch of requests costs one system call.
        tls.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        let header = config.auth_layer().context("cannot use the credentials")?;
        Ok(Self { tls, header, provider: config.auth_info.auth_provider.clone().map(|provider| provider.config) })
    }
}

/// The current [`Identity`], which all clients of one connection share.
pub struct Credentials {
    source: ConfigSource,
    server: http::Uri,
    current: RwLock<Arc<Identity>>,
    /// When the last renewal began. The lock is held throughout a renewal, so that only one runs at a time.
    last_renewal: tokio::sync::Mutex<Option<Instant>>,
}

impl Credentials {
    pub fn new(source: ConfigSource, config: &Config) -> anyhow::Result<Self> {
        let current = RwLock::new(Arc::new(Identity::new(config)?));
        Ok(Self { source, server: config.cluster_url.clone(), current, last_renewal: Default::default() })
    }

    pub fn is_service_account(&self) -> bool {
        matches!(self.source, ConfigSource::ServiceAccount)
    }

    pub fn current(&self) -> Arc<Identity> {
        self.current.read().unwrap_or_else(PoisonError::into_inner).clone()
    }

    /// Returns newer credentials than the `refused` ones, or `None` if none can be had now.
    pub async fn renew(&self, refused: &Arc<Identity>) -> Option<Arc<Identity>> {
        let mut last_renewal = self.last_renewal.lock().await;
        let current = self.current();
        if !Arc::ptr_eq(&current, refused) {
            return Some(current);
        }
        if last_renewal.is_some_and(|then| then.elapsed() < RENEWAL_INTERVAL) {
            return None;
        }
        *last_renewal = Some(Instant::now());
        let renewed = match self.read_again().await {
            Ok(renewed) => Arc::new(renewed),
            Err(error) => {
                // The causes quote what an exec plugin printed, which may be a credential.
                tracing::warn!(error = printable(&error.to_string()), "cannot renew the credentials");
                return None;
            }
        };
        // An OIDC provider renews its own token, and may by now hold a newer refresh token than the file does.
        if renewed.provider.is_some() && renewed.provider == current.provider {
            return None;
        }
        *self.current.write().unwrap_or_else(PoisonError::into_inner) = renewed.clone();
        Some(renewed)
    }

    async fn read_again(&self) -> anyhow::Result<Identity> {
        let config = self.source.clone().read().await?;
        ensure!(config.cluster_url == self.server, "the kubeconfig now names another server");
        tokio::task::spawn_blocking(move || Identity::new(&config)).await?
    }
}
