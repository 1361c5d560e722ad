//! Raw requests, as the owner or as another user of the machine.

use std::io::{Read, Write};
use std::net::{SocketAddr, TcpStream};
use std::time::Duration;

use nix::libc;

pub const STRANGER: u32 = 4242;

/// Runs `work` as a user who is neither root nor the owner. Needs root.
pub fn as_user<T: Send>(user: u32, work: impl FnOnce() -> T + Send) -> T {
    let on_own_thread = || {
        // SAFETY: it takes only numbers. Unlike the C library's function, it changes this thread alone.
        assert_eq!(unsafe { libc::syscall(libc::SYS_setresuid, user, user, user) }, 0);
        work()
    };
    std::thread::scope(|scope| scope.spawn(on_own_thread).join().unwrap())
}

/// `line` is a method and a path. `headers` each end in CRLF, and may replace `Host`.
pub fn http(address: SocketAddr, line: &str, headers: &str, body: &str) -> Vec<u8> {
    let host = if headers.contains("Host:") { String::new() } else { format!("Host: {address}\r\n") };
    let length = body.len();
    format!("{line} HTTP/1.1\r\n{host}{headers}Connection: close\r\nContent-Length: {length}\r\n\r\n{body}").into()
}

/// All that comes back until `is_enough`, the end, or a silence of `seconds`.
pub fn exchange(address: SocketAddr, request: &[u8], seconds: u64, is_enough: impl Fn(&str) -> bool) -> String {
    let limit = Duration::from_secs(seconds);
    let Ok(mut stream) = TcpStream::connect_timeout(&address, limit) else { return String::new() };
    stream.set_read_timeout(Some(limit)).unwrap();
    let (mut answer, mut bytes) = (String::new(), [0; 8192]);
    let _ = stream.write_all(request);
    while !is_enough(&answer)
        && let Ok(length @ 1..) = stream.read(&mut bytes)
    {
        answer += &String::from_utf8_lossy(&bytes[..length]);
    }
    answer
}

pub fn address_of(url: &str) -> SocketAddr {
    url.rsplit('/').next().unwrap().parse().unwrap()
}

pub fn get(url: &str, path: &str, headers: &str) -> String {
    let address = address_of(url);
    exchange(address, &http(address, &format!("GET {path}"), headers, ""), 60, |_| false)
}
