//! The standard library's printing macros, made to reach the call's log.

use std::fmt::Arguments;

/// The log is made of lines, so each use of a macro adds one.
pub fn write(text: Arguments) {
    crate::log(&text.to_string());
}

/// Adds a line to the call's log. Import it by name: `use wasched_sdk::println;`.
#[macro_export]
macro_rules! println {
    () => { $crate::log("") };
    ($($format:tt)+) => { $crate::__private::write(::core::format_args!($($format)+)) };
}

/// As [`println!`].
#[macro_export]
macro_rules! eprintln {
    ($($format:tt)*) => { $crate::println!($($format)*) };
}

/// As [`println!`].
#[macro_export]
macro_rules! print {
    ($($format:tt)+) => { $crate::println!($($format)+) };
}

/// As [`println!`].
#[macro_export]
macro_rules! eprint {
    ($($format:tt)+) => { $crate::println!($($format)+) };
}

/// Adds an expression and its value to the call's log, and returns the value. Import it by name: `use wasched_sdk::dbg;`.
#[macro_export]
macro_rules! dbg {
    () => { $crate::println!("[{}:{}]", ::core::file!(), ::core::line!()) };
    ($value:expr $(,)?) => {
        match $value {
            value => {
                $crate::println!("[{}:{}] {} = {:?}", ::core::file!(), ::core::line!(), ::core::stringify!($value), &value);
                value
            }
        }
    };
    ($($value:expr),+ $(,)?) => { ($($crate::dbg!($value)),+,) };
}
