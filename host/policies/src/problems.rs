//! Collects all the problems of one object or file, and joins them into one message.

use wasched_manifests::Problem;

/// A status holds 2,048 bytes of a message. This leaves room for the count of omitted problems and for the caller's own
/// words.
const MAX_MESSAGE_BYTES: usize = 1800;
/// One long name must not crowd out the other problems.
const MAX_PART_BYTES: usize = 400;
/// More problems than this never fit in a message, so further ones are only counted.
const MAX_LISTED: usize = 64;

/// Problems in the order in which they were found.
#[derive(Debug, Default)]
pub struct Problems {
    kept: Vec<Problem>,
    count: usize,
}

impl Problems {
    pub fn add(&mut self, problem: Problem) {
        self.count += 1;
        if self.kept.len() < MAX_LISTED {
            self.kept.push(problem);
        }
    }

    /// Like `Result::ok`, but adds the error to the list.
    pub fn ok<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.add(problem)).ok()
    }

    pub fn count(&self) -> usize {
        self.count
    }

    /// A single problem is returned as it is. Several become sentences, each of which starts with its field.
    pub fn finish(mut self) -> Result<(), Problem> {
        if self.count <= 1 {
            return self.kept.pop().map_or(Ok(()), Err);
        }
        let mut message = String::new();
        let mut unlisted = self.count;
        for problem in &self.kept {
            let part = cut(&problem.to_string(), MAX_PART_BYTES);
            let start = if message.is_empty() { "" } else { " Also " };
            let end = if part.ends_with(['?', '.']) { "" } else { "." };
            let sentence = format!("{start}{part}{end}");
            if message.len() + sentence.len() > MAX_MESSAGE_BYTES {
                break;
            }
            message += &sentence;
            unlisted -= 1;
        }
        if unlisted > 0 {
            message += &format!(" And {unlisted} more.");
        }
        Err(Problem::new(message))
    }
}

/// Cuts `text` to `max_bytes`, and adds an ellipsis if it was longer.
pub fn cut(text: &str, max_bytes: usize) -> String {
    let kept = &text[..text.floor_char_boundary(max_bytes)];
    format!("{kept}{}", if kept.len() < text.len() { "..." } else { "" })
}
