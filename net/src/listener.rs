//! Listening sockets.

use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::Path;

use socket2::{Domain, Socket, Type};

/// A socket on which clients connect, by TCP or by a path.
pub struct Listener {
    pub socket: Socket,
    pub is_tls: bool,
}

impl Listener {
    /// Takes the place of a socket file that nothing listens on any more, and of no other file.
    pub fn unix(path: &Path, mode: u32) -> io::Result<Self> {
        let is_socket = fs::symlink_metadata(path).is_ok_and(|file| file.file_type().is_socket());
        if is_socket && UnixStream::connect(path).is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
            fs::remove_file(path)?;
        }
        let socket = UnixListener::bind(path)?.into();
        fs::set_permissions(path, Permissions::from_mode(mode))?;
        Ok(Self { socket, is_tls: false })
    }
}

pub fn listen_tcp(address: SocketAddr, backlog: i32) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    socket.set_reuse_address(true)?;
    if address.is_ipv6() {
        socket.set_only_v6(true)?;
    }
    socket.bind(&address.into())?;
    socket.listen(backlog)?;
    Ok(socket.into())
}

/// The far and the near address of a connection. Those of a Unix socket are loopback's, with port 0.
pub fn ends_of(socket: &Socket) -> io::Result<[SocketAddr; 2]> {
    let ends = [socket.peer_addr()?, socket.local_addr()?];
    Ok(ends.map(|end| end.as_socket().unwrap_or((Ipv4Addr::LOCALHOST, 0).into())))
}
