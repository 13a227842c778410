//! Writes the few ASN.1 types that certificates and timestamps are made of.

pub fn tagged(tag: u8, content: &[u8]) -> Vec<u8> {
    let [high, low] = u16::try_from(content.len()).unwrap().to_be_bytes();
    let length: &[u8] = match content.len() {
        0..128 => &[low],
        128..256 => &[0x81, low],
        _ => &[0x82, high, low],
    };
    [&[tag], length, content].concat()
}

pub fn sequence(parts: &[&[u8]]) -> Vec<u8> {
    tagged(0x30, &parts.concat())
}

/// The caller sorts the parts.
pub fn set(parts: &[&[u8]]) -> Vec<u8> {
    tagged(0x31, &parts.concat())
}

/// A constructed value under the context tag `[number]`.
pub fn context(number: u8, content: &[u8]) -> Vec<u8> {
    tagged(0xa0 | number, content)
}

/// Up to 127.
pub fn integer(value: u8) -> Vec<u8> {
    tagged(0x02, &[value])
}

pub fn bits(bytes: &[u8]) -> Vec<u8> {
    tagged(0x03, &[&[0], bytes].concat())
}

pub fn octets(bytes: &[u8]) -> Vec<u8> {
    tagged(0x04, bytes)
}

pub fn text(text: &str) -> Vec<u8> {
    tagged(0x0c, text.as_bytes())
}

pub const TRUE: &[u8] = &[0x01, 1, 0xff];

pub fn oid(dotted: &str) -> Vec<u8> {
    let arcs: Vec<u32> = dotted.split('.').map(|arc| arc.parse().unwrap()).collect();
    let mut bytes = vec![(arcs[0] * 40 + arcs[1]) as u8];
    for arc in &arcs[2..] {
        let leading = [21, 14, 7].into_iter().filter(|shift| arc >> shift > 0);
        bytes.extend(leading.map(|shift| 0x80 | (arc >> shift) as u8));
        bytes.push(*arc as u8 & 0x7f);
    }
    tagged(0x06, &bytes)
}

pub fn utc_time(second: i64) -> Vec<u8> {
    tagged(0x17, &digits(second).as_bytes()[2..])
}

pub fn generalized_time(second: i64) -> Vec<u8> {
    tagged(0x18, digits(second).as_bytes())
}

fn digits(second: i64) -> String {
    jiff::Timestamp::from_second(second).unwrap().to_string().replace(['-', ':', 'T'], "")
}
