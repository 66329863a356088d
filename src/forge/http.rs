//! Addresses of servers, and connections to them.

use std::time::Duration;
use ureq::tls::{RootCerts, TlsConfig};

/// A URL, without its credentials.
pub(super) struct Address {
    /// Scheme, host and port of the web server.
    pub origin: String,
    pub host: String,
    pub path: String,
}

impl Address {
    /// Takes `https://host/path`, `ssh://user@host:port/path` and `user@host:path`.
    pub fn parse(url: &str) -> Option<Self> {
        let (scheme, (authority, path)) = match url.split_once("://") {
            Some((scheme, rest)) => (scheme.to_lowercase(), rest.split_once('/').unwrap_or((rest, ""))),
            None => ("ssh".to_owned(), url.split_once(':').filter(|(host, _)| host.len() > 1 && !host.contains('/'))?),
        };
        let server = authority.rsplit('@').next()?.to_lowercase();
        let has_port = |(_, port): &(&str, &str)| port.bytes().all(|byte| byte.is_ascii_digit());
        let host = server.rsplit_once(':').filter(has_port).map_or(server.as_str(), |(host, _)| host);
        let is_plain = |c: char| c.is_ascii_alphanumeric() || "-._".contains(c);
        if host.is_empty() || !(host.chars().all(is_plain) || host.starts_with('[')) || path.contains('@') {
            return None;
        }
        let origin = match (scheme.as_str(), host) {
            ("http" | "https", _) => format!("{scheme}://{server}"),
            (_, "ssh.github.com" | "altssh.gitlab.com") => format!("https://{}", host.split_once('.')?.1),
            _ => format!("https://{host}"),
        };
        let path = path.split(['?', '#']).next()?.trim_matches('/');
        Some(Self { origin, host: host.to_owned(), path: path.strip_suffix(".git").unwrap_or(path).to_owned() })
    }
}

pub(super) fn agent(url: &str, timeout: Duration) -> ureq::Agent {
    let config = ureq::Agent::config_builder()
        .http_status_as_error(false)
        .max_redirects(0)
        // The system's certificates, since a company's server often has its own authority.
        .tls_config(TlsConfig::builder().root_certs(RootCerts::PlatformVerifier).build())
        .timeout_global(Some(timeout))
        .user_agent(concat!("dbt-idem/", env!("CARGO_PKG_VERSION")));
    let is_local = Address::parse(url).is_some_and(|url| matches!(&*url.host, "localhost" | "127.0.0.1" | "[::1]"));
    if is_local { config.proxy(None) } else { config }.build().new_agent()
}
