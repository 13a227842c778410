//! Whole directories are embedded, and the compiler alone would not notice a file that is added to one.

fn main() {
    println!("cargo::rerun-if-changed=../../sdks");
    println!("cargo::rerun-if-changed=../../guest-plugins/sdk/src");
}
