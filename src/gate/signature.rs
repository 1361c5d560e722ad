//! TCP MD5 signatures (RFC 2385): a login that the kernel checks, for a server that has none.

use std::io;
use std::os::fd::AsFd;

/// The socket then signs each packet, and takes no unsigned one, whatever its peer's address.
#[cfg(target_os = "linux")]
pub fn require(socket: &impl AsFd, key: &str) -> io::Result<()> {
    use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
    use std::os::fd::AsRawFd;

    use nix::libc;
    use rustix::net::addr::{SocketAddrArg, SocketAddrStorage};
    use rustix::net::{AddressFamily, sockopt};

    /// `struct tcp_md5sig` of linux/tcp.h.
    #[repr(C)]
    struct Key {
        peers: SocketAddrStorage,
        flags: u8,
        prefix_length: u8,
        length: u16,
        interface: i32,
        bytes: [u8; libc::TCP_MD5SIG_MAXKEYLEN],
    }
    const FLAG_PREFIX: u8 = 1;

    let networks: &[SocketAddr] = match sockopt::socket_domain(socket)? {
        AddressFamily::INET6 => {
            &[(Ipv6Addr::UNSPECIFIED, 0).into(), (Ipv4Addr::UNSPECIFIED.to_ipv6_mapped(), 0).into()]
        }
        _ => &[(Ipv4Addr::UNSPECIFIED, 0).into()],
    };
    for network in networks {
        let mut option = Key {
            peers: SocketAddrStorage::zeroed(),
            flags: FLAG_PREFIX,
            prefix_length: 0,
            length: 0,
            interface: 0,
            bytes: [0; _],
        };
        option.length = io::Write::write(&mut &mut option.bytes[..], key.as_bytes())? as u16;
        // SAFETY: `peers` can hold any address, and the pointer and the size are those of `option`.
        let status = unsafe {
            network.write_sockaddr(&raw mut option.peers);
            let (fd, size) = (socket.as_fd().as_raw_fd(), size_of::<Key>() as libc::socklen_t);
            libc::setsockopt(fd, libc::IPPROTO_TCP, libc::TCP_MD5SIG_EXT, (&raw const option).cast(), size)
        };
        nix::errno::Errno::result(status)?;
    }
    Ok(())
}

#[cfg(not(target_os = "linux"))]
pub fn require(_socket: &impl AsFd, _key: &str) -> io::Result<()> {
    Err(io::ErrorKind::Unsupported.into())
}
