//! Functions of URLs.

use super::conversions::parsed;
use super::overload::{Overload, overloads};
use crate::Value;
use crate::context::Context;
use crate::error::Result;
use crate::order::{key_order, sort_by_key};
use crate::scalars::url::{decode, escaped_path, is_url, parse};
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

fn decoded<'a>(context: &mut Context<'a>, text: &str) -> Result<&'a str> {
    context.text(&String::from_utf8_lossy(&decode(text).unwrap_or_default()))
}

/// Parses a URL's query. Malformed pairs are left out.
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
