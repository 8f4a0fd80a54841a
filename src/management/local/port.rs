//! Ports for child processes, which bind them only a while after they are chosen.

use std::net::{Ipv4Addr, TcpListener, UdpSocket};

use crate::management::{Result, SetupError};

/// A TCP port on loopback that no other harness picks while this lives.
pub struct Port {
    pub number: u16,
    /// The UDP port of that number. It serves as a lock across processes, and leaves the TCP one to the child.
    _claim: UdpSocket,
}

impl Port {
    /// One below the kernel's own range, where no outgoing connection can take it first.
    pub fn free() -> Result<Self> {
        let mut candidates = std::iter::repeat_with(|| fastrand::u16(22_000..32_000)).take(100);
        candidates.find_map(Self::claim).ok_or_else(|| SetupError("no port is free on loopback".into()))
    }

    fn claim(number: u16) -> Option<Self> {
        let _claim = UdpSocket::bind((Ipv4Addr::LOCALHOST, number)).ok()?;
        TcpListener::bind((Ipv4Addr::LOCALHOST, number)).is_ok().then_some(Self { number, _claim })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_is_not_picked_again_before_its_process_has_bound_it() {
        let port = Port::free().unwrap();
        assert!(Port::claim(port.number).is_none());
    }
}
