//! URLs, read as Go reads the target of a request: an absolute URL, or an absolute path.

/// The parts are as they were written, with their escapes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Url<'a> {
    pub(crate) text: &'a str,
    pub(crate) scheme: &'a str,
    /// The host, with its port.
    pub(crate) host: &'a str,
    pub(crate) path: &'a str,
    pub(crate) query: &'a str,
}

impl<'a> Url<'a> {
    pub(crate) fn host_and_port(&self) -> (&'a str, &'a str) {
        let (host, port) = self.host.rsplit_once(':').filter(|(_, port)| is_port(port)).unwrap_or((self.host, ""));
        (host.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(host), port)
    }
}

pub(crate) fn is_url(text: &str) -> bool {
    split(text, true).is_some()
}

/// Kubernetes checks the text as a request's target, in which `#` is nothing special, and then reads it as any URL.
pub(crate) fn parse(text: &str) -> Option<Url<'_>> {
    let (before, fragment) = text.split_once('#').unwrap_or((text, ""));
    let url = split(before, false).filter(|_| is_url(text) && decode(fragment).is_some())?;
    Some(Url { text, ..url })
}

fn split(text: &str, is_request: bool) -> Option<Url<'_>> {
    if text.bytes().any(|byte| byte.is_ascii_control()) {
        return None;
    }
    let is_scheme =
        |name: &str| name.starts_with(|first: char| first.is_ascii_alphabetic()) && consists_of(name, "+-.");
    let (scheme, rest) = text.split_once(':').filter(|(name, _)| is_scheme(name)).unwrap_or(("", text));
    let (mut path, query) = rest.split_once('?').unwrap_or((rest, ""));
    let mut url = Url { text, scheme, query, ..Url::default() };
    if !path.starts_with('/') && text != "*" {
        // Such as `mailto:someone`, which has neither a host nor a path.
        return (!scheme.is_empty()).then_some(url);
    }
    if let Some(rest) = path.strip_prefix("//")
        && (!scheme.is_empty() || (!is_request && !rest.starts_with('/')))
    {
        let authority;
        (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (user, host) = authority.rsplit_once('@').unwrap_or(("", authority));
        if !consists_of(user, "-._:~!$&'()*+,;=%@") || decode(user).is_none() || !is_host(host) {
            return None;
        }
        url.host = host;
    }
    decode(path).map(|_| Url { path, ..url })
}

/// Whether the text has only ASCII letters, digits and these marks.
fn consists_of(text: &str, marks: &str) -> bool {
    text.bytes().all(|byte| is_one_of(byte, marks))
}

fn is_one_of(byte: u8, marks: &str) -> bool {
    byte.is_ascii_alphanumeric() || marks.as_bytes().contains(&byte)
}

fn is_port(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

fn is_host(host: &str) -> bool {
    let has_valid_port = match host.strip_prefix('[') {
        Some(rest) => rest.rsplit_once(']').is_some_and(|(address, after)| {
            let address = address.split_once("%25").map_or(address, |(address, _zone)| address);
            address.parse::<std::net::Ipv6Addr>().is_ok()
                && (after.is_empty() || after.strip_prefix(':').is_some_and(is_port))
        }),
        None => host.rsplit_once(':').is_none_or(|(_, port)| is_port(port)),
    };
    // Only what is not ASCII may be escaped, and the percent sign before a zone.
    let is_allowed_escape = |escape: &str| escape.starts_with("25") || escape.bytes().next() >= Some(b'8');
    has_valid_port
        && host.bytes().all(|byte| !byte.is_ascii() || is_one_of(byte, "-_.~!$&'()*+,;=:[]<>\"%"))
        && host.split('%').skip(1).all(is_allowed_escape)
        && decode(host).is_some()
}

/// Undoes escapes such as `%20`. `None` if one is malformed.
pub(crate) fn decode(text: &str) -> Option<Vec<u8>> {
    let mut decoded = Vec::new();
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        decoded.push(if byte == b'%' { (digit()? * 16 + digit()?) as u8 } else { byte });
    }
    Some(decoded)
}

/// The path as it was written if that is properly escaped, and otherwise escaped anew.
pub(crate) fn escaped_path(path: &str) -> String {
    if consists_of(path, "-_.~$&+,/:;=@!'()*[]%") {
        return path.to_owned();
    }
    let escape = |byte| if is_one_of(byte, "-_.~$&+,/:;=@") { char::from(byte).into() } else { format!("%{byte:02X}") };
    decode(path).unwrap_or_default().into_iter().map(escape).collect()
}
