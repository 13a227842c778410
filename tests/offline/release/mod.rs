//! What is shipped: the archive and the container image.

mod archive;
#[cfg(target_os = "linux")]
mod image;
