//! Sanitizes text that comes from plugins: it bounds the length, and escapes whatever a terminal or a log would act on.

/// The longest reason, detail or error that is kept.
const MAX_TEXT_BYTES: usize = 1024;
pub const MAX_BRIEF_BYTES: usize = 120;
const MAX_LOG_BYTES: usize = 4096;

/// Writes control characters, and those that reorder text, as escapes such as `\n` and `\u{1b}`.
pub fn printable(text: &str) -> String {
    let mut plain = String::with_capacity(text.len());
    for c in text.chars() {
        if c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}') {
            plain.extend(c.escape_default());
        } else {
            plain.push(c);
        }
    }
    plain
}

/// One printable line of bounded length.
pub fn line(text: &str) -> String {
    cut(text, MAX_TEXT_BYTES)
}

/// As [`line`], for a name or a value that is one of several in a line.
pub fn brief(text: &str) -> String {
    cut(text, MAX_BRIEF_BYTES)
}

fn cut(text: &str, max_bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(max_bytes)];
    printable(kept) + if kept.len() < text.len() { "..." } else { "" }
}

/// As [`line`], for text from a worker. A well-behaved worker has sanitized its text already, and such text is left
/// unchanged.
pub fn worker_line(text: &str) -> String {
    printable(&text[..text.floor_char_boundary(8 * MAX_TEXT_BYTES)])
}

/// The tail of what a call logged or printed.
#[derive(Debug, Default, serde::Serialize, serde::Deserialize)]
pub struct Log(Vec<u8>);

impl Log {
    pub fn write(&mut self, bytes: &[u8]) {
        self.0.extend(&bytes[bytes.len().saturating_sub(MAX_LOG_BYTES)..]);
        // Trimming only now and then keeps the cost of a write in proportion to its length.
        if self.0.len() > 2 * MAX_LOG_BYTES {
            self.0.drain(..self.0.len() - MAX_LOG_BYTES);
        }
    }

    pub fn append(&mut self, other: &Self) {
        self.write(&other.0);
    }

    pub fn into_lines(self) -> Vec<String> {
        let text = String::from_utf8_lossy(&self.0[self.0.len().saturating_sub(MAX_LOG_BYTES)..]);
        text.lines().filter(|line| !line.trim().is_empty()).map(|line| printable(&line.replace('\t', "  "))).collect()
    }
}
