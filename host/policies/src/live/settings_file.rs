//! Polls the `--policy-settings` file for changes.

use std::path::PathBuf;

use super::directory::{POLL_INTERVAL, stamp};
use crate::settings::Settings;

/// A half-written file can be valid and lack its signing keys. So it is read only once it is unchanged for this many
/// polls.
const SETTLING_POLLS: u32 = 5;

/// Reads the file on a thread of its own whenever it has changed, until `deliver` returns false.
pub fn follow(path: PathBuf, deliver: impl Fn(Result<Settings, String>) -> bool + Send + 'static) {
    std::thread::spawn(move || {
        // The file may have changed since the process read it at the start, so it is read once in any case.
        let mut seen = stamp(&path);
        let mut unchanged_polls = 0;
        loop {
            std::thread::sleep(POLL_INTERVAL);
            let present = stamp(&path);
            let is_unchanged = present == seen;
            seen = present;
            unchanged_polls = if is_unchanged { (unchanged_polls + 1).min(SETTLING_POLLS + 1) } else { 0 };
            if unchanged_polls != SETTLING_POLLS {
                continue;
            }
            let settings = Settings::read(&path).map_err(|error| error.to_string());
            if stamp(&path) == seen && !deliver(settings) {
                return;
            }
        }
    });
}
