//! Changes a few fields of an object in Kubernetes' protobuf encoding, and keeps the bytes of all others.
//!
//! Generated types would drop the fields of a later Kubernetes release, and a PUT would then erase them.

/// Field numbers, from Kubernetes' `generated.proto` files.
pub mod field {
    /// The field of the envelope, `runtime.Unknown`, that holds the object.
    pub const RAW: u64 = 2;
    pub const METADATA: u64 = 1;
    pub const STATUS: u64 = 3;
    pub const RESOURCE_VERSION: u64 = 6;
    pub const ANNOTATIONS: u64 = 12;
    pub const FINALIZERS: u64 = 14;
    pub const MAP_KEY: u64 = 1;
    pub const MAP_VALUE: u64 = 2;
    pub const RESERVED_FOR: u64 = 2;
    pub const CONSUMER_RESOURCE: u64 = 3;
    pub const CONSUMER_NAME: u64 = 4;
    pub const CONSUMER_UID: u64 = 5;
}

const MAGIC: &[u8] = b"k8s\0";
const VARINT: u64 = 0;
const FIXED_64: u64 = 1;
const LENGTH_DELIMITED: u64 = 2;
const FIXED_32: u64 = 5;

/// A message as a list of fields. Each has its tag, which holds its number and wire type, and its value's bytes.
pub struct Message(Vec<(u64, Vec<u8>)>);

impl Message {
    /// Parses the envelope from the body of an answer.
    pub fn from_body(body: &[u8]) -> Option<Self> {
        Self::parse(body.strip_prefix(MAGIC)?)
    }

    pub fn to_body(&self) -> Vec<u8> {
        [MAGIC, &self.encode()].concat()
    }

    pub fn of_texts<const N: usize>(fields: [(u64, &str); N]) -> Self {
        Self(fields.map(|(number, text)| (tag(number), text.into())).into())
    }

    pub fn parse(mut rest: &[u8]) -> Option<Self> {
        let mut fields = Vec::new();
        while !rest.is_empty() {
            let tag = read_varint(&mut rest)?;
            let length = match tag & 7 {
                VARINT => varint_length(rest)?,
                FIXED_64 => 8,
                LENGTH_DELIMITED => read_varint(&mut rest)?.try_into().ok()?,
                FIXED_32 => 4,
                _ => return None,
            };
            fields.push((tag, rest.split_off(..length)?.to_vec()));
        }
        Some(Self(fields))
    }

    pub fn encode(&self) -> Vec<u8> {
        let mut bytes = Vec::new();
        for (tag, value) in &self.0 {
            write_varint(*tag, &mut bytes);
            if tag & 7 == LENGTH_DELIMITED {
                write_varint(value.len() as u64, &mut bytes);
            }
            bytes.extend(value);
        }
        bytes
    }

    /// The bytes of a string or message field. They are empty if the field is absent.
    pub fn bytes(&self, number: u64) -> &[u8] {
        self.0.iter().find(|(own, _)| *own == tag(number)).map_or(&[], |(_, value)| value)
    }

    pub fn part(&self, number: u64) -> Option<Self> {
        Self::parse(self.bytes(number))
    }

    pub fn push(&mut self, number: u64, value: Vec<u8>) {
        self.0.push((tag(number), value));
    }

    pub fn remove(&mut self, number: u64, is_unwanted: impl Fn(&[u8]) -> bool) {
        self.0.retain(|(own, value)| *own != tag(number) || !is_unwanted(value));
    }

    pub fn replace(&mut self, number: u64, part: &Self) {
        self.remove(number, |_| true);
        self.push(number, part.encode());
    }
}

/// The tag of a string or message field.
fn tag(number: u64) -> u64 {
    number << 3 | LENGTH_DELIMITED
}

fn varint_length(bytes: &[u8]) -> Option<usize> {
    Some(bytes.iter().take(10).position(|byte| byte & 0x80 == 0)? + 1)
}

fn read_varint(rest: &mut &[u8]) -> Option<u64> {
    let bytes = rest.split_off(..varint_length(rest)?)?;
    Some(bytes.iter().rfold(0, |value, byte| value << 7 | u64::from(byte & 0x7f)))
}

fn write_varint(mut value: u64, bytes: &mut Vec<u8>) {
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    bytes.push(value as u8);
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_of_every_wire_type_keep_their_bytes_and_cut_ones_are_refused() {
        let mut bytes = vec![0x08, 0x96, 0x01, 0x11, 1, 2, 3, 4, 5, 6, 7, 8, 0x1d, 1, 2, 3, 4, 0xa2, 0x06, 0xc8, 0x01];
        bytes.extend([b'x'; 200]);
        let message = Message::parse(&bytes).unwrap();
        assert_eq!(message.bytes(100), [b'x'; 200]);
        assert_eq!(message.encode(), bytes);
        for length in [1, 2, 5, 14, 18, 20, 220] {
            assert!(Message::parse(&bytes[..length]).is_none(), "{length}");
        }
    }
}
