//! A cache of the columns that one call has fetched from the host.

use std::cell::RefCell;

/// Columns by key. They are leaked so that references outlive later insertions; an instance serves one call only.
pub struct Fetched<T: 'static>(RefCell<Vec<(String, &'static T)>>);

impl<T> Fetched<T> {
    pub fn new() -> Self {
        Self(RefCell::new(Vec::new()))
    }

    #[inline]
    pub fn get(&self, key: &str, fetch: impl FnOnce() -> T) -> &'static T {
        let known =
            self.0.borrow().iter().find(|(known, _)| same_key(known.as_bytes(), key.as_bytes())).map(|entry| entry.1);
        known.unwrap_or_else(|| self.insert(key, fetch()))
    }

    #[cold]
    fn insert(&self, key: &str, column: T) -> &'static T {
        let column = Box::leak(Box::new(column));
        self.0.borrow_mut().push((key.to_owned(), column));
        column
    }
}

/// Equality, eight bytes at a time. It runs once per node and column, and `memcmp` on wasm goes byte by byte.
#[inline]
fn same_key(left: &[u8], right: &[u8]) -> bool {
    let word = |bytes: &[u8; 8]| u64::from_ne_bytes(*bytes);
    left.len() == right.len()
        && match (left.last_chunk(), right.last_chunk()) {
            (Some(left_end), Some(right_end)) => {
                let mut words = left.as_chunks().0.iter().zip(right.as_chunks().0);
                word(left_end) == word(right_end) && words.all(|(left, right)| word(left) == word(right))
            }
            _ => left.iter().zip(right).all(|(left, right)| left == right),
        }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn keys_that_differ_in_any_one_byte_are_told_apart() {
        for length in 0..30 {
            let key = vec![b'a'; length];
            assert!(same_key(&key, &key.clone()));
            assert!(!same_key(&key, &vec![b'a'; length + 1]));
            for at in 0..length {
                let mut other = key.clone();
                other[at] = b'b';
                assert!(!same_key(&key, &other), "length {length}, byte {at}");
            }
        }
    }
}
