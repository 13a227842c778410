//! Kubernetes' named formats, such as `dns1123Label`, and the strings that each accepts.

use super::{timestamp, url};

/// A rule for strings.
#[derive(Debug)]
pub struct Format {
    pub(crate) name: &'static str,
    pub(crate) accepts: fn(&str) -> bool,
}

static FORMATS: [Format; 13] = [
    Format { name: "dns1123Label", accepts: is_dns_label },
    Format { name: "dns1123Subdomain", accepts: is_subdomain },
    Format { name: "dns1035Label", accepts: is_rfc_1035_label },
    Format { name: "dns1123LabelPrefix", accepts: |text| is_dns_label(&completed(text)) },
    Format { name: "dns1123SubdomainPrefix", accepts: |text| is_subdomain(&completed(text)) },
    Format { name: "dns1035LabelPrefix", accepts: |text| is_rfc_1035_label(&completed(text)) },
    Format { name: "qualifiedName", accepts: is_qualified_name },
    Format { name: "labelValue", accepts: |text| text.is_empty() || is_name(text) },
    Format { name: "uri", accepts: url::is_url },
    Format { name: "uuid", accepts: is_uuid },
    Format { name: "byte", accepts: is_base64 },
    Format { name: "date", accepts: |text| timestamp::parse_date(text).is_some() },
    Format { name: "datetime", accepts: |text| timestamp::parse(&text.to_ascii_uppercase()).is_some() },
];

pub(crate) fn find(name: &str) -> Option<&'static Format> {
    FORMATS.iter().find(|format| format.name == name)
}

/// A prefix may end in a dash. Kubernetes checks it with a letter in place of the dash and the character before it.
fn completed(prefix: &str) -> String {
    match prefix.strip_suffix('-') {
        Some(start) if !start.is_empty() => [&start[..start.floor_char_boundary(start.len() - 1)], "a"].concat(),
        _ => prefix.to_owned(),
    }
}

/// Whether the text has letters and digits, and these marks anywhere but at its ends.
fn is_word(text: &str, marks: &[char]) -> bool {
    let is_allowed = |character: char| character.is_ascii_alphanumeric() || marks.contains(&character);
    !text.is_empty() && text.chars().all(is_allowed) && !text.starts_with(marks) && !text.ends_with(marks)
}

fn is_dns_word(text: &str) -> bool {
    is_word(text, &['-']) && !text.bytes().any(|byte| byte.is_ascii_uppercase())
}

fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_word(text)
}

fn is_rfc_1035_label(text: &str) -> bool {
    is_dns_label(text) && !text.as_bytes()[0].is_ascii_digit()
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(is_dns_word)
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, &['-', '_', '.'])
}

fn is_qualified_name(text: &str) -> bool {
    text.split_once('/').map_or(is_name(text), |(prefix, name)| is_subdomain(prefix) && is_name(name))
}

/// Whether the text is a UUID. Each of the dashes may be left out.
fn is_uuid(text: &str) -> bool {
    let rest = [8, 4, 4, 4, 12].into_iter().try_fold(text, |rest, length| {
        let rest = rest.strip_prefix('-').filter(|_| length != 8).unwrap_or(rest);
        let (group, rest) = rest.split_at_checked(length)?;
        group.bytes().all(|byte| byte.is_ascii_hexdigit()).then_some(rest)
    });
    rest == Some("")
}

fn is_base64(text: &str) -> bool {
    let digits = text.strip_suffix("==").or(text.strip_suffix('=')).unwrap_or(text);
    let is_digit = |byte: u8| byte.is_ascii_alphanumeric() || byte == b'+' || byte == b'/';
    !text.is_empty() && text.len().is_multiple_of(4) && digits.bytes().all(is_digit)
}
