//! Follows the file of `--policy-settings`.

use std::path::PathBuf;

use super::directory::{INTERVAL, stamp};
use crate::settings::Settings;

/// A file that is cut short can be valid, and lack its signing keys. So it must stand still for this many looks.
const SETTLING_LOOKS: u32 = 5;

/// Reads the file on a thread of its own whenever it has changed, until `deliver` returns false.
pub fn follow(path: PathBuf, deliver: impl Fn(Result<Settings, String>) -> bool + Send + 'static) {
    std::thread::spawn(move || {
        // It may have changed since the start already, so it is read once in any case.
        let mut seen = stamp(&path);
        let mut unchanged_looks = 0;
        loop {
            std::thread::sleep(INTERVAL);
            let is_unchanged = std::mem::replace(&mut seen, stamp(&path)) == seen;
            unchanged_looks = if is_unchanged { (unchanged_looks + 1).min(SETTLING_LOOKS + 1) } else { 0 };
            if unchanged_looks != SETTLING_LOOKS {
                continue;
            }
            let settings = Settings::read(&path).map_err(|error| error.to_string());
            if stamp(&path) == seen && !deliver(settings) {
                return;
            }
        }
    });
}
