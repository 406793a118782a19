//! The made-up addresses.
//!
//! Many agents refuse a host whose address is in any reserved range, so these must look public.
//! IPv6 has unassigned space for that. IPv4 has none, so its addresses come from a block in which no
//! public service is known, and never include one that the run may mean literally.

use std::collections::{HashMap, HashSet};
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, PoisonError};

use intutic_egress::{Egress, Host};
use sha2::{Digest, Sha256};

const BLOCK: RangeInclusive<Ipv4Addr> =
    Ipv4Addr::new(28, 0, 0, 0)..=Ipv4Addr::new(29, 255, 255, 255);
/// A name's IPv6 address is this prefix followed by its IPv4 address.
const PREFIX_V6: Ipv6Addr = Ipv6Addr::new(0x3e69, 0x6e74, 0x7574, 1, 0, 0, 0, 0);

/// The most names, and the most literal addresses, that are remembered.
const MAX_REMEMBERED: usize = 1 << 16;

pub(crate) struct Names {
    egress: Arc<Egress>,
    table: Mutex<Table>,
}

#[derive(Default)]
struct Table {
    names: HashMap<Ipv4Addr, Arc<str>>,
    addresses: HashMap<Arc<str>, Ipv4Addr>,
    /// The addresses in [`BLOCK`] that the agent has dialled without being given them.
    literals: HashSet<Ipv4Addr>,
}

impl Names {
    pub(super) fn new(egress: Arc<Egress>) -> Self {
        Self { egress, table: Mutex::default() }
    }

    /// Returns `None` for a new name once the table is full.
    pub(super) fn addresses_of(&self, name: &str) -> Option<(Ipv4Addr, Ipv6Addr)> {
        let mut table = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        let known = table.addresses.get(name).copied();
        // A rule that is added later can take a name's address away.
        let v4 = match known.filter(|own| !self.egress.singles_out(*own, &BLOCK)) {
            Some(address) => address,
            None if table.names.len() == MAX_REMEMBERED => return None,
            None => {
                let address = candidates(name).find(|own| {
                    !table.names.contains_key(own)
                        && !table.literals.contains(own)
                        && !self.egress.singles_out(*own, &BLOCK)
                })?;
                let name = Arc::<str>::from(name);
                table.names.insert(address, name.clone());
                table.addresses.insert(name, address);
                address
            }
        };
        Some((v4, (PREFIX_V6.to_bits() | u128::from(v4.to_bits())).into()))
    }

    /// The name that the address was given out for, or else the address itself.
    pub(crate) fn host_at(&self, address: IpAddr) -> Host {
        let v4 = match address {
            IpAddr::V4(v4) if BLOCK.contains(&v4) && !self.egress.singles_out(v4, &BLOCK) => v4,
            IpAddr::V6(v6) if v6.to_bits() >> 32 == PREFIX_V6.to_bits() >> 32 => {
                Ipv4Addr::from_bits(v6.to_bits() as u32)
            }
            _ => return Host::Address(address),
        };
        let mut table = self.table.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(name) = table.names.get(&v4) {
            return Host::Name(name.to_string());
        }
        if table.literals.len() < MAX_REMEMBERED {
            table.literals.insert(v4);
        }
        Host::Address(address)
    }
}

/// The addresses that a name may get, in order. They are spread over the whole block, so that a
/// literal address is very unlikely to be one that was given out, and are the same in every run.
fn candidates(name: &str) -> impl Iterator<Item = Ipv4Addr> {
    let (first, last) = (BLOCK.start().to_bits(), BLOCK.end().to_bits());
    (0..=u8::MAX).map(move |attempt| {
        let digest = Sha256::new().chain_update([attempt]).chain_update(name).finalize();
        let number = u32::from_be_bytes([digest[0], digest[1], digest[2], digest[3]]);
        Ipv4Addr::from_bits(first + number % (last - first + 1))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "a.example.com";

    fn under(rules: &[&str]) -> Names {
        let rules = rules.iter().map(|rule| rule.parse().unwrap()).collect();
        Names::new(Arc::new(Egress::new(rules, false)))
    }

    fn address_in(names: &Names) -> IpAddr {
        let address = names.addresses_of(NAME).unwrap().0.into();
        assert_eq!(names.host_at(address), Host::Name(NAME.to_owned()));
        address
    }

    #[test]
    fn every_name_keeps_its_own_addresses_until_the_table_is_full() {
        let names = under(&[]);
        let name = |index| format!("h{index}.example.com");
        let given = Vec::from_iter((0..MAX_REMEMBERED).map(|n| names.addresses_of(&name(n))));
        assert_eq!(names.addresses_of(&name(MAX_REMEMBERED)), None);
        for (index, addresses) in given.into_iter().enumerate() {
            assert_eq!(names.addresses_of(&name(index)), addresses);
            let (v4, v6) = addresses.unwrap();
            assert_eq!(names.host_at(v4.into()), Host::Name(name(index)));
            assert_eq!(names.host_at(v6.into()), Host::Name(name(index)));
        }
        for bare in ["192.0.2.1", "198.19.0.1", "255.255.255.255", "2001:db8::1", "ffff::1"] {
            let bare = bare.parse().unwrap();
            assert_eq!(names.host_at(bare), Host::Address(bare));
        }
    }

    #[test]
    fn no_name_gets_an_address_that_a_rule_names() {
        let usual = address_in(&under(&[]));
        for rule in [format!("{usual}"), format!("{usual}/24:5432"), format!("{usual}/8")] {
            let names = under(&[&rule, "0.0.0.0/0"]);
            assert_ne!(address_in(&names), usual, "{rule}");
            assert_eq!(names.host_at(usual), Host::Address(usual));
        }
        assert_eq!(address_in(&under(&["0.0.0.0/0", "::/0"])), usual);
    }

    #[test]
    fn an_address_that_was_dialled_literally_stays_literal() {
        let (usual, names) = (address_in(&under(&[])), under(&[]));
        assert_eq!(names.host_at(usual), Host::Address(usual));
        assert_ne!(address_in(&names), usual);
        assert_eq!(names.host_at(usual), Host::Address(usual));
    }

    #[test]
    fn a_later_rule_takes_its_address_back() {
        let names = under(&[]);
        let first = address_in(&names);
        names.egress.allow(first.to_string().parse().unwrap());
        assert_eq!(names.host_at(first), Host::Address(first));
        assert_ne!(address_in(&names), first);
    }
}
