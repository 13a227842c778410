//! Keeps users' and plugins' text from being read as markup.

use crate::output::printable;

pub fn escape(text: &str) -> String {
    printable(text).replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;")
}
