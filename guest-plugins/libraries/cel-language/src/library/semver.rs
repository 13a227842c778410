//! Functions of semantic versions.

use super::conversions::parsed;
use super::overload::{Overload, overloads};
use crate::context::Context;
use crate::error::Result;
use crate::scalars::semver::{Semver, parse};

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "semver"(text: Text) -> Semver = version(context, text, false)?;
    fn "semver"(text: Text, normalize: Bool) -> Semver = version(context, text, normalize)?;
    fn "isSemver"(text: Text) -> Bool = parse(text, false).is_some();
    fn "isSemver"(text: Text, normalize: Bool) -> Bool = parse(text, normalize).is_some();
    method "major"(version: Semver) -> Int = version.numbers[0] as i64;
    method "minor"(version: Semver) -> Int = version.numbers[1] as i64;
    method "patch"(version: Semver) -> Int = version.numbers[2] as i64;
    method "compareTo"(left: Semver, right: Semver) -> Int = left.compare(right) as i64;
    method "isLessThan"(left: Semver, right: Semver) -> Bool = left.compare(right).is_lt();
    method "isGreaterThan"(left: Semver, right: Semver) -> Bool = left.compare(right).is_gt();
};

fn version<'a>(context: &Context<'a>, text: &'a str, normalize: bool) -> Result<&'a Semver<'a>> {
    let version = parse(text, normalize);
    let wanted = match version.is_none() && parse(text, true).is_some() {
        true => "a strict semantic version; semver(text, true) takes it",
        false => "a semantic version such as '1.2.3'",
    };
    Ok(context.arena.alloc(parsed(version, text, wanted)?))
}
