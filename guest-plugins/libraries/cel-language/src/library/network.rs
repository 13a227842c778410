//! Functions of IP addresses and CIDR ranges.

use std::net::{IpAddr, Ipv4Addr};

use super::conversions::parsed;
use super::overload::{Overload, overloads};
use crate::error::Result;
use crate::scalars::network::{Cidr, parse_address, parse_range};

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

fn address(text: &str) -> Result<IpAddr> {
    parsed(parse_address(text), text, "an IP address")
}

fn range(text: &str) -> Result<Cidr> {
    parsed(parse_range(text), text, "a CIDR range such as '10.0.0.0/8'")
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
