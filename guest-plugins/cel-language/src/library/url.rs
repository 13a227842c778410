//! URLs, read as Go reads the target of a request: an absolute URL, or an absolute path.

use super::conversions::parsed;
use super::{Context, Overload};
use crate::Value;
use crate::compare::{key_order, sort_by_key};
use crate::error::Result;
use crate::value::Entry;

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "url"(text: Text) -> Url = context.arena.alloc(parsed(parse(text), text, "an absolute URL or path")?);
    fn "isURL"(text: Text) -> Bool = is_url(text);
    method "getScheme"(url: Url) -> Text = context.text(&url.scheme.to_ascii_lowercase())?;
    method "getHost"(url: Url) -> Text = decoded(context, url.host)?;
    method "getHostname"(url: Url) -> Text = decoded(context, url.host_and_port().0)?;
    method "getPort"(url: Url) -> Text = url.host_and_port().1;
    method "getEscapedPath"(url: Url) -> Text = context.text(&escaped_path(url.path))?;
    method "getQuery"(url: Url) -> Map<Text, List<Text>> = query(context, url.query)?;
};

/// The parts are as they were written, with their escapes.
#[derive(Clone, Copy, Debug, Default)]
pub struct Url<'a> {
    pub(crate) text: &'a str,
    scheme: &'a str,
    /// With the port.
    host: &'a str,
    path: &'a str,
    query: &'a str,
}

impl<'a> Url<'a> {
    fn host_and_port(&self) -> (&'a str, &'a str) {
        let (host, port) = self.host.rsplit_once(':').filter(|(_, port)| is_port(port)).unwrap_or((self.host, ""));
        (host.strip_prefix('[').and_then(|inner| inner.strip_suffix(']')).unwrap_or(host), port)
    }
}

pub fn is_url(text: &str) -> bool {
    split(text, true).is_some()
}

/// Kubernetes checks the text as a request's target, in which `#` is nothing special, and then reads it as any URL.
fn parse(text: &str) -> Option<Url<'_>> {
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
fn decode(text: &str) -> Option<Vec<u8>> {
    let mut decoded = Vec::new();
    let mut bytes = text.bytes();
    while let Some(byte) = bytes.next() {
        let mut digit = || char::from(bytes.next()?).to_digit(16);
        decoded.push(if byte == b'%' { (digit()? * 16 + digit()?) as u8 } else { byte });
    }
    Some(decoded)
}

fn decoded<'a>(context: &mut Context<'a>, text: &str) -> Result<&'a str> {
    context.text(&String::from_utf8_lossy(&decode(text).unwrap_or_default()))
}

/// The path as it was written if that is properly escaped, and otherwise escaped anew.
fn escaped_path(path: &str) -> String {
    if consists_of(path, "-_.~$&+,/:;=@!'()*[]%") {
        return path.to_owned();
    }
    let escape = |byte| if is_one_of(byte, "-_.~$&+,/:;=@") { char::from(byte).into() } else { format!("%{byte:02X}") };
    decode(path).unwrap_or_default().into_iter().map(escape).collect()
}

/// Pairs that are malformed are left out.
fn query<'a>(context: &mut Context<'a>, query: &str) -> Result<&'a [Entry<'a>]> {
    context.charge(query.len())?;
    let mut pairs = Vec::new();
    for pair in query.split('&').filter(|pair| !pair.is_empty() && !pair.contains(';') && decode(pair).is_some()) {
        let pair = pair.replace('+', " ");
        let (key, value) = pair.split_once('=').unwrap_or((&pair, ""));
        pairs.push((Value::String(decoded(context, key)?), Value::String(decoded(context, value)?)));
    }
    sort_by_key(&mut pairs);
    let mut entries = Vec::new();
    for group in pairs.chunk_by(|left, right| key_order(left.0, right.0).is_eq()) {
        let values: Vec<Value> = group.iter().map(|pair| pair.1).collect();
        entries.push((group[0].0, Value::List(context.list(&values)?)));
    }
    Ok(context.arena.alloc_slice_copy(&entries))
}
