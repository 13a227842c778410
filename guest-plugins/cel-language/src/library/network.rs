//! IP addresses and CIDR ranges. As in Kubernetes, zones and IPv4 addresses in IPv6's form are refused.

use std::fmt;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use super::Overload;
use super::conversions::parsed;
use crate::error::Result;

pub const OVERLOADS: &[Overload] = overloads! { context;
    fn "ip"(text: Text) -> Ip = context.arena.alloc(address(text)?);
    fn "isIP"(text: Text) -> Bool = parse_address(text).is_some();
    fn "ip.isCanonical"(text: Text) -> Bool = address(text)?.to_string() == text;
    fn "string"(address: Ip) -> Text = context.text(&address.to_string())?;
    method "family"(address: Ip) -> Int = if address.is_ipv4() { 4 } else { 6 };
    method "isUnspecified"(address: Ip) -> Bool = address.is_unspecified();
    method "isLoopback"(address: Ip) -> Bool = address.is_loopback();
    method "isLinkLocalMulticast"(address: Ip) -> Bool = is_link_local_multicast(address);
    method "isLinkLocalUnicast"(address: Ip) -> Bool = is_link_local_unicast(address);
    method "isGlobalUnicast"(address: Ip) -> Bool = is_global_unicast(address);

    fn "cidr"(text: Text) -> Cidr = context.arena.alloc(range(text)?);
    fn "isCIDR"(text: Text) -> Bool = parse_range(text).is_some();
    fn "string"(range: Cidr) -> Text = context.text(&range.to_string())?;
    method "ip"(range: Cidr) -> Ip = &range.address;
    method "prefixLength"(range: Cidr) -> Int = range.length.into();
    method "masked"(range: Cidr) -> Cidr = context.arena.alloc(range.masked());
    method "containsIP"(range: Cidr, address: Ip) -> Bool = range.contains_address(*address);
    method "containsIP"(range: Cidr, text: Text) -> Bool = range.contains_address(address(text)?);
    method "containsCIDR"(outer: Cidr, inner: Cidr) -> Bool = outer.contains(inner);
    method "containsCIDR"(outer: Cidr, text: Text) -> Bool = outer.contains(&range(text)?);
};

/// An address and the length of its prefix. Bits after the prefix may be set.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Cidr {
    address: IpAddr,
    length: u8,
}

impl Cidr {
    fn masked(&self) -> Self {
        let length = self.length.into();
        let address = match self.address {
            IpAddr::V4(address) => Ipv4Addr::from_bits(address.to_bits() & !u32::MAX.unbounded_shr(length)).into(),
            IpAddr::V6(address) => Ipv6Addr::from_bits(address.to_bits() & !u128::MAX.unbounded_shr(length)).into(),
        };
        Self { address, ..*self }
    }

    fn contains_address(&self, address: IpAddr) -> bool {
        Self { address, ..*self }.masked() == self.masked()
    }

    fn contains(&self, inner: &Self) -> bool {
        self.length <= inner.length && self.contains_address(inner.address)
    }
}

impl fmt::Display for Cidr {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{}/{}", self.address, self.length)
    }
}

fn address(text: &str) -> Result<IpAddr> {
    parsed(parse_address(text), text, "an IP address")
}

fn range(text: &str) -> Result<Cidr> {
    parsed(parse_range(text), text, "a CIDR range such as '10.0.0.0/8'")
}

fn parse_address(text: &str) -> Option<IpAddr> {
    text.parse().ok().filter(|address: &IpAddr| address.to_canonical() == *address)
}

fn parse_range(text: &str) -> Option<Cidr> {
    let (address, digits) = text.split_once('/')?;
    let address = parse_address(address)?;
    let length: u8 = digits.parse().ok()?;
    let is_plain = digits == "0" || !digits.starts_with(['0', '+']);
    (is_plain && length <= if address.is_ipv4() { 32 } else { 128 }).then_some(Cidr { address, length })
}

fn is_link_local_multicast(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => matches!(address.octets(), [224, 0, 0, _]),
        IpAddr::V6(address) => address.segments()[0] & 0xff0f == 0xff02,
    }
}

fn is_link_local_unicast(address: &IpAddr) -> bool {
    match address {
        IpAddr::V4(address) => address.is_link_local(),
        IpAddr::V6(address) => address.is_unicast_link_local(),
    }
}

/// Private addresses count as global, as they do in Go.
fn is_global_unicast(address: &IpAddr) -> bool {
    let is_special = address.is_unspecified() || address.is_loopback() || *address == Ipv4Addr::BROADCAST;
    !is_special && !address.is_multicast() && !is_link_local_unicast(address)
}
