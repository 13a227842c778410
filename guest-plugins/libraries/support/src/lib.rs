//! Code that several built-ins share and that is too particular for the SDK. It uses only the SDK's public interface.

pub mod args;
pub mod checks;
pub mod device_classes;
pub mod domains;
pub mod float;
pub mod gangs;
pub mod resources;
pub mod rows;
pub mod schema;
pub mod shape;
