//! IP addresses and CIDR ranges. As in Kubernetes, zones and IPv4 addresses in IPv6's form are refused.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

/// An address and the length of its prefix. Bits after the prefix may be set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cidr {
    pub(crate) address: IpAddr,
    pub(crate) length: u8,
}

impl Cidr {
    pub(crate) fn masked(&self) -> Self {
        let length = self.length.into();
        let address = match self.address {
            IpAddr::V4(address) => Ipv4Addr::from_bits(address.to_bits() & !u32::MAX.unbounded_shr(length)).into(),
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & !u128::MAX.unbounded_shr(length)).into(),
        };
        Self { address, ..*self }
    }

    pub(crate) fn contains_address(&self, address: IpAddr) -> bool {
        Self { address, ..*self }.masked() == self.masked()
    }

    pub(crate) fn contains(&self, inner: &Self) -> bool {
        self.length <= inner.length && self.contains_address(inner.address)
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.address, self.length)
    }
}

pub(crate) fn parse_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address)
}

pub(crate) fn parse_range(text: &str) -> Option<Cidr> {
    let (address, digits) = text.split_once('/')?;
    let address = parse_address(address)?;
    let length: u8 = digits.parse().ok()?;
    let is_plain = digits == "0" || !digits.starts_with(['0', '+']);
    (is_plain && length <= if address.is_ipv4() { 32 } else { 128 }).then_some(Cidr { address, length })
}
