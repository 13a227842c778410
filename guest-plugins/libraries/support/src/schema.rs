//! Keeps each built-in's `schema.json` equal to the schema that its arguments derive.
//!
//! A built-in embeds that file, since deriving the schema in the component would add a third to the code that the first
//! start compiles. After changing an argument or its doc comment, run `UPDATE_SCHEMAS=1 cargo test` in `guest-plugins`.

use std::{env, fs};

use schemars::JsonSchema;

/// Declares the test that the crate's `schema.json` is the schema of `$policy`.
#[macro_export]
macro_rules! test_schema {
    ($policy:ty) => {
        #[test]
        fn the_schema_file_is_current() {
            $crate::schema::assert_current::<$policy>(concat!(env!("CARGO_MANIFEST_DIR"), "/schema.json"));
        }
    };
}

/// Panics unless the file holds the schema of `T`. With `UPDATE_SCHEMAS` set, it writes the file first.
pub fn assert_current<T: JsonSchema>(path: &str) {
    let derived = serde_json::to_string_pretty(&schemars::schema_for!(T)).expect("a schema is JSON") + "\n";
    if env::var_os("UPDATE_SCHEMAS").is_some() {
        fs::write(path, &derived).unwrap_or_else(|error| panic!("writing {path}: {error}"));
    }
    let is_current = fs::read_to_string(path).is_ok_and(|written| written == derived);
    assert!(is_current, "{path} is out of date; run `UPDATE_SCHEMAS=1 cargo test` in guest-plugins");
}
