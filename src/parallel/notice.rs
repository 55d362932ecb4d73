//! Tells other Tenon processes on the machine that this one is short of cores.
//!
//! To them it would otherwise look like any busy neighbour, beside which a helper is worth keeping.
//! The notice is a name in Linux's abstract socket namespace: it carries no data, and goes with its process.

pub use system::Notice;

#[derive(Clone, Copy, Debug)]
pub enum Topic {
    /// It shares its cores with something, and keeps its threads for now.
    Strained,
    GaveWay,
}

#[cfg(target_os = "linux")]
mod system {
    use std::io;
    use std::net::Shutdown;
    use std::os::linux::net::SocketAddrExt;
    use std::os::unix::net::{SocketAddr, UnixDatagram};

    use super::Topic;

    pub struct Notice {
        _socket: UnixDatagram,
    }

    fn address(topic: Topic, round: u128) -> io::Result<SocketAddr> {
        SocketAddr::from_abstract_name(format!("tenon-{topic:?}-{round}"))
    }

    impl Notice {
        /// `None` if another process has posted it, or sockets are forbidden.
        pub fn post(topic: Topic, round: u128) -> Option<Self> {
            let socket = UnixDatagram::bind_addr(&address(topic, round).ok()?).ok()?;
            socket.shutdown(Shutdown::Read).ok()?;
            Some(Self { _socket: socket })
        }

        pub fn is_posted(topic: Topic, round: u128) -> bool {
            address(topic, round).and_then(|address| UnixDatagram::unbound()?.connect_addr(&address)).is_ok()
        }
    }
}

#[cfg(not(target_os = "linux"))]
mod system {
    use super::Topic;

    pub struct Notice;

    impl Notice {
        pub fn post(_topic: Topic, _round: u128) -> Option<Self> {
            None
        }

        pub fn is_posted(_topic: Topic, _round: u128) -> bool {
            false
        }
    }
}
