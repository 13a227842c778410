//! The lines of a segment's stream of objects, with a tab between their parts.
//!
//! ```text
//! ["Pod","shop","web-0"]  "node-3"  {"apiVersion":"v1",...}     the object is there, with this spec.nodeName or null
//! ["Pod","shop","web-0"]                                        it is gone
//! ```
//!
//! The JSON is what the scheduler keeps of an object, so it has no Secret's data, environment value or last-applied
//! annotation.

use wasched_cluster::json::Json;
use wasched_cluster::{Cluster, Key, Object, Written};

pub fn put_line(out: &mut Vec<u8>, written: &Written) {
    let (Written::Present(object) | Written::Removed(object)) = written;
    let identity = [object.kind(), object.namespace(), object.name()];
    serde_json::to_writer(&mut *out, &identity).expect("strings serialize");
    if let Written::Present(object) = written {
        out.push(b'\t');
        serde_json::to_writer(&mut *out, &object.node_name()).expect("strings serialize");
        out.push(b'\t');
        out.extend(object.text().as_bytes());
    }
    out.push(b'\n');
}

/// Splits a line at its first tab, into the object's identity and the rest. Compact JSON never contains a tab.
pub fn split(line: &[u8]) -> (&[u8], &[u8]) {
    memchr::memchr(b'\t', line).map_or((line, &[]), |tab| (&line[..tab], &line[tab + 1..]))
}

/// Applies one line, as [`split`] returns it, to `cluster`.
pub fn apply(identity: &[u8], rest: &[u8], cluster: &mut Cluster) -> Result<(), String> {
    let [kind, namespace, name]: [String; 3] = serde_json::from_slice(identity).map_err(|error| error.to_string())?;
    let key = Key::new(&namespace, &name);
    if rest.is_empty() {
        cluster.remove(&kind, &key);
        return Ok(());
    }
    let object = parse(rest).map_err(|error| format!("{kind} {key} cannot be read: {error}"))?;
    cluster.apply(object);
    Ok(())
}

fn parse(rest: &[u8]) -> Result<Object, Box<dyn std::error::Error>> {
    let (node, text) = split(rest);
    let node: Option<String> = serde_json::from_slice(node)?;
    Ok(Object::from_tree(Json::parse_object(str::from_utf8(text)?)?)?.on_node(node.as_deref()))
}
