//! Asks the system which user a loopback socket belongs to.

use std::net::{Ipv4Addr, SocketAddr};

use nix::unistd::Uid;

const NOWHERE: SocketAddr = SocketAddr::new(std::net::IpAddr::V4(Ipv4Addr::UNSPECIFIED), 0);

pub fn owner_of_listener(address: SocketAddr) -> Option<Uid> {
    owner_of(address, NOWHERE)
}

/// Of the socket that is at `local` and connected to `remote`. Nothing if no process has it open any more.
#[cfg(target_os = "linux")]
pub fn owner_of(local: SocketAddr, remote: SocketAddr) -> Option<Uid> {
    use netlink_packet_core::{NLM_F_REQUEST, NetlinkMessage, NetlinkPayload};
    use netlink_packet_sock_diag::inet::{ExtensionFlags, InetRequest, SocketId, StateFlags};
    use netlink_packet_sock_diag::{AF_INET, AF_INET6, IPPROTO_TCP, SockDiagMessage};
    use netlink_sys::Socket;

    const ANY_COOKIE: [u8; 8] = [0xff; 8];
    let socket_id = SocketId {
        source_address: local.ip(),
        source_port: local.port(),
        destination_address: remote.ip(),
        destination_port: remote.port(),
        interface_id: 0,
        cookie: ANY_COOKIE,
    };
    let family = if local.is_ipv4() { AF_INET } else { AF_INET6 };
    let extensions = ExtensionFlags::empty();
    let request = InetRequest { family, protocol: IPPROTO_TCP, extensions, states: StateFlags::all(), socket_id };
    let mut message = NetlinkMessage::from(SockDiagMessage::InetRequest(request));
    message.header.flags = NLM_F_REQUEST;
    message.finalize();
    let mut bytes = vec![0; message.buffer_len()];
    message.serialize(&mut bytes);

    let kernel = Socket::new(nix::libc::NETLINK_SOCK_DIAG).ok()?;
    kernel.send(&bytes, 0).ok()?;
    let answer = NetlinkMessage::deserialize(&kernel.recv_from_full().ok()?.0).ok()?.payload;
    let NetlinkPayload::InnerMessage(SockDiagMessage::InetResponse(found)) = answer else { return None };
    // A socket that has been closed has no inode, and may be reported as root's. For one that is gone altogether,
    // the kernel offers a listener on the same port.
    let is_that_socket = found.header.inode != 0 && found.header.socket_id.destination_port == remote.port();
    is_that_socket.then(|| Uid::from_raw(found.header.uid))
}

/// Of the socket that is at `local` and connected to `remote`. Nothing if no process that can be seen has it open.
#[cfg(target_os = "macos")]
pub fn owner_of(local: SocketAddr, remote: SocketAddr) -> Option<Uid> {
    use netstat2::{AddressFamilyFlags, ProtocolFlags, ProtocolSocketInfo, iterate_sockets_info};
    use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System, UpdateKind};

    let mut sockets = iterate_sockets_info(AddressFamilyFlags::all(), ProtocolFlags::TCP).ok()?.flatten();
    let found = sockets.find(|socket| {
        let ProtocolSocketInfo::Tcp(tcp) = &socket.protocol_socket_info else { return false };
        // Java's sockets are IPv6, and may have their IPv4 address in either of its spellings.
        let address = match tcp.local_addr {
            std::net::IpAddr::V6(address) if local.is_ipv4() => address.to_ipv4().map_or(tcp.local_addr, Into::into),
            address => address,
        };
        (address == local.ip() || address.is_unspecified())
            && [tcp.local_port, tcp.remote_port] == [local.port(), remote.port()]
    })?;
    let pid = Pid::from_u32(*found.associated_pids.first()?);
    let mut system = System::new().ok()?;
    let user_only = ProcessRefreshKind::nothing().with_user(UpdateKind::Always);
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[pid]), true, user_only);
    Some(Uid::from_raw(**system.process(pid)?.effective_user_id()?))
}

#[cfg(test)]
mod tests {
    use std::net::{TcpListener, TcpStream};

    use super::*;

    #[test]
    fn a_socket_has_an_owner_only_while_it_is_open() {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let server = listener.local_addr().unwrap();
        let client = TcpStream::connect(server).unwrap();
        let (_accepted, peer) = listener.accept().unwrap();
        assert_eq!([owner_of(peer, server), owner_of_listener(server)], [Some(Uid::effective()); 2]);
        assert_eq!(owner_of(server, SocketAddr::new(server.ip(), 1)), None);
        drop(client);
        assert_eq!(owner_of(peer, server), None);
    }
}
