//! Functions of named formats: `format.dns1123Label().validate(name)` is empty if the name is valid.
//!
//! Otherwise it holds a list with one message, whose words are not those of Kubernetes.

use super::overload::{Overload, overloads};
use crate::Value;
use crate::context::Context;
use crate::error::Result;
use crate::scalars::format::{Format, find};

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "format.named"(name: Text) -> Optional<Format> = context.optional(find(name).map(Value::Format));
    fn "format.dns1123Label"() -> Format = known("dns1123Label");
    fn "format.dns1123Subdomain"() -> Format = known("dns1123Subdomain");
    fn "format.dns1035Label"() -> Format = known("dns1035Label");
    fn "format.dns1123LabelPrefix"() -> Format = known("dns1123LabelPrefix");
    fn "format.dns1123SubdomainPrefix"() -> Format = known("dns1123SubdomainPrefix");
    fn "format.dns1035LabelPrefix"() -> Format = known("dns1035LabelPrefix");
    fn "format.qualifiedName"() -> Format = known("qualifiedName");
    fn "format.labelValue"() -> Format = known("labelValue");
    fn "format.uri"() -> Format = known("uri");
    fn "format.uuid"() -> Format = known("uuid");
    fn "format.byte"() -> Format = known("byte");
    fn "format.date"() -> Format = known("date");
    fn "format.datetime"() -> Format = known("datetime");
    method "validate"(format: Format, text: Text) -> Optional<List<Text>> = validate(context, format, text)?;
};

fn known(name: &str) -> &'static Format {
    find(name).expect("each function is named after a format")
}

fn validate<'a>(context: &mut Context<'a>, format: &Format, text: &str) -> Result<Option<&'a Value<'a>>> {
    if (format.accepts)(text) {
        return Ok(None);
    }
    let message = Value::String(context.text(&format!("does not have the format {}", format.name))?);
    let messages = Value::List(context.list(&[message])?);
    Ok(context.optional(Some(messages)))
}
