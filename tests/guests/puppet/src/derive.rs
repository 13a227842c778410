//! Derived values, well and badly made. The key says which.

use wasched_sdk::prelude::*;
use wasched_sdk::{derived, log};

use crate::survey;

pub fn derive(key: &str) -> Result<Vec<u8>> {
    log(&format!("deriving {}", &key[..key.len().min(20)]));
    let (what, argument) = key.split_once(' ').unwrap_or((key, "0"));
    let number = || argument.split(' ').next().unwrap_or_default().parse::<usize>();
    Ok(match what {
        "survey" => survey::derive(number()?).to_string().into_bytes(),
        "spin" => spin(number()?).to_string().into_bytes(),
        "bytes" => vec![b'a'; number()?],
        "label" => Object::get("Namespace", "", argument).label("team").unwrap_or_default().into_bytes(),
        "kind" => Object::get(argument, "", "any").exists().to_string().into_bytes(),
        "nested" => derived("bytes 1"),
        _ => return Err("the puppet cannot derive that".into()),
    })
}

/// Takes about ten units of fuel a turn.
#[inline(never)]
fn spin(turns: usize) -> usize {
    (0..turns).map(std::hint::black_box).fold(0, usize::wrapping_add)
}
