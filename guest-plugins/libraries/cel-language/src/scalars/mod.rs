//! What a value can hold besides Rust's own types, each with its text form. Nothing here knows of `Value`.

mod double;
pub(crate) mod duration;
pub(crate) mod format;
pub(crate) mod network;
pub(crate) mod quantity;
pub(crate) mod semver;
pub(crate) mod timestamp;
pub(crate) mod url;

pub(crate) use double::double_text;
pub(crate) use duration::duration_text;
pub use format::Format;
pub use network::Cidr;
pub use quantity::Quantity;
pub use semver::Semver;
pub use timestamp::Timestamp;
pub use url::Url;
