//! Packets over UDP, both ways.

use std::io::ErrorKind;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr, UdpSocket};
use std::time::{Duration, Instant};

use rustix::event::{PollFd, PollFlags, Timespec, poll};
use strehl_centroid::Pixels;

use super::{Arrival, Assembler, Header, Kind, Placed, Sink, Source, now_ns, packet};
use crate::State;
use crate::error::{ControlError, Result};
use crate::mirror::Mirror;

/// The most bytes of values in a packet that we send.
const MOST_PAYLOAD: usize = 64_000;
/// Room for a stall of some frames. The system may grant less.
const SOCKET_BUFFER_BYTES: usize = 16 << 20;

/// Receives on one or more sockets.
pub(crate) struct UdpSource {
    sockets: Vec<UdpSocket>,
    kind: Kind,
    buffer: Vec<u32>,
    /// The socket that gave the last packet.
    last: usize,
    first_channel: u8,
}

impl UdpSource {
    /// Binds each address once, however often it is listed.
    pub fn bind(addresses: &[SocketAddr], kind: Kind) -> Result<Self> {
        let mut sockets = Vec::new();
        for (_, address) in addresses.iter().enumerate().filter(|(place, own)| !addresses[..*place].contains(own)) {
            let socket = UdpSocket::bind(address).and_then(|socket| socket.set_nonblocking(true).map(|()| socket));
            let socket = socket.map_err(|error| match error.kind() {
                ErrorKind::AddrInUse => ControlError::input(
                    format_args!("udp://{address} is in use"),
                    "stop the other program, which may be another loop, or choose another port",
                ),
                _ => ControlError::input(
                    format_args!("cannot listen on udp://{address}: {error}"),
                    "give one of this machine's addresses, with a port over 1023",
                ),
            })?;
            let _ = rustix::net::sockopt::set_socket_recv_buffer_size(&socket, SOCKET_BUFFER_BYTES);
            #[cfg(target_os = "linux")]
            let _ = rustix::net::sockopt::set_socket_recv_buffer_size_force(&socket, SOCKET_BUFFER_BYTES);
            sockets.push(socket);
        }
        Ok(Self { sockets, kind, buffer: vec![1; 1 << 14], last: 0, first_channel: 0 })
    }

    /// Counts channels from this one, for a process that reads only some of the sensors.
    pub fn starting_at(self, channel: usize) -> Self {
        Self { first_channel: channel as u8, ..self }
    }

    /// Binds a free port of loopback.
    pub fn private(kind: Kind) -> Result<(Self, SocketAddr)> {
        let source = Self::bind(&[(Ipv4Addr::LOCALHOST, 0).into()], kind)?;
        let address = source.sockets[0].local_addr().map_err(|error| ControlError::failed("no port", error))?;
        Ok((source, address))
    }

    fn try_each(&mut self) -> Option<(usize, SocketAddr)> {
        (0..self.sockets.len()).find_map(|_| {
            self.last = (self.last + 1) % self.sockets.len();
            self.sockets[self.last].recv_from(bytemuck::cast_slice_mut(&mut self.buffer)).ok()
        })
    }

    fn sleep(&self, wait: Duration) {
        let count = self.sockets.len();
        let mut watched: [PollFd; 64] =
            std::array::from_fn(|place| PollFd::new(&self.sockets[place % count], PollFlags::IN));
        // A signal only ends the wait early.
        let _ = poll(&mut watched[..count], Timespec::try_from(wait).ok().as_ref());
    }
}

impl Source for UdpSource {
    fn receive(&mut self, wait: Duration) -> Arrival<'_> {
        if !wait.is_zero() {
            self.sleep(wait);
        }
        let Some((len, sender)) = self.try_each() else { return Arrival::Nothing };
        let Some(mut piece) = packet::parse(&bytemuck::cast_slice(&self.buffer)[..len], self.kind) else {
            return Arrival::Malformed;
        };
        piece.header.channel = piece.header.channel.wrapping_sub(self.first_channel);
        if !sender.ip().is_loopback() {
            piece.header.stamp_ns = 0;
        }
        Arrival::Piece(piece)
    }

    #[cfg(all(target_os = "linux", target_pointer_width = "64"))]
    #[allow(unsafe_code, reason = "no library wraps this call")]
    fn arrival_ns(&self) -> Option<u64> {
        use std::os::fd::AsRawFd;
        const SIOCGSTAMPNS: u32 = 0x8907;
        let mut time = libc::timespec { tv_sec: 0, tv_nsec: 0 };
        // SAFETY: this request writes one `timespec`.
        let status = unsafe { libc::ioctl(self.sockets[self.last].as_raw_fd(), SIOCGSTAMPNS as _, &raw mut time) };
        (status == 0).then(|| time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64)
    }
}

/// Sends one channel's packets, and never waits.
pub(crate) struct UdpSender {
    socket: UdpSocket,
    pub header: Header,
    buffer: Vec<u8>,
}

impl UdpSender {
    pub fn connect(to: SocketAddr, kind: Kind, channel: usize) -> Result<Self> {
        let from: IpAddr = match to.ip() {
            loopback if loopback.is_loopback() => loopback,
            IpAddr::V4(_) => Ipv4Addr::UNSPECIFIED.into(),
            IpAddr::V6(_) => Ipv6Addr::UNSPECIFIED.into(),
        };
        let socket = UdpSocket::bind((from, 0)).and_then(|socket| {
            socket.connect(to)?;
            socket.set_nonblocking(true)?;
            Ok(socket)
        });
        let socket = socket.map_err(|error| {
            ControlError::input(format_args!("cannot send to udp://{to}: {error}"), "check the address and the network")
        })?;
        let _ = rustix::net::sockopt::set_socket_send_buffer_size(&socket, SOCKET_BUFFER_BYTES);
        let header = Header { channel: channel as u8, ..Header::new(kind) };
        Ok(Self { socket, header, buffer: Vec::with_capacity(size_of::<Header>() + MOST_PAYLOAD) })
    }

    /// Sends the `part` of `values`, which are `u16` or `f32`, in as few packets as hold it.
    ///
    /// Each is stamped as it leaves, unless there is a `stamp_ns`.
    pub fn send_part<T: bytemuck::Pod>(
        &mut self,
        values: &[T],
        part: std::ops::Range<usize>,
        stamp_ns: Option<u64>,
    ) -> bool {
        let most = MOST_PAYLOAD / size_of::<T>();
        (self.header.total, self.header.is_float) = (values.len() as u32, u8::from(size_of::<T>() == 4));
        let mut is_sent = true;
        for (first, run) in (part.start..).step_by(most).zip(values[part].chunks(most)) {
            self.buffer.resize(size_of::<Header>(), 0);
            self.buffer.extend_from_slice(bytemuck::cast_slice(run));
            (self.header.first, self.header.stamp_ns) = (first as u32, stamp_ns.unwrap_or_else(now_ns));
            self.buffer[..size_of::<Header>()].copy_from_slice(bytemuck::bytes_of(&self.header));
            // An earlier packet's refusal is reported in place of sending this one.
            let sent = self.socket.send(&self.buffer);
            if sent.as_ref().is_err_and(|error| error.kind() == ErrorKind::ConnectionRefused) {
                let _ = self.socket.send(&self.buffer);
            }
            is_sent &= sent.is_ok();
        }
        is_sent
    }
}

impl Sink for UdpSender {
    fn send(&mut self, commands: &[f32], frame: u32, state: State) -> (u64, bool) {
        (self.header.frame, self.header.state) = (frame, state as u8);
        let is_sent = self.send_part(commands, 0..commands.len(), None);
        self.header.number = self.header.number.wrapping_add(1);
        (self.header.stamp_ns, is_sent)
    }
}

/// The mirror's side: puts the packets of every mirror's commands together.
pub(crate) struct CommandReceiver {
    source: UdpSource,
    assembler: Assembler,
    /// Where each mirror's commands start.
    starts: Vec<usize>,
    commands: Vec<f32>,
}

impl CommandReceiver {
    pub fn new(source: UdpSource, mirrors: &[Mirror]) -> Self {
        let actuators = Vec::from_iter(mirrors.iter().map(|mirror| mirror.flat.len()));
        let starts = (0..actuators.len()).map(|mirror| actuators[..mirror].iter().sum()).collect();
        let (assembler, commands) = (Assembler::new(actuators.iter().copied()), vec![0.0; actuators.iter().sum()]);
        Self { source, assembler, starts, commands }
    }

    /// The next whole command, if it comes within `wait`.
    pub fn receive(&mut self, wait: Duration) -> Option<(Header, &[f32])> {
        let end = Instant::now() + wait;
        loop {
            let left = end.saturating_duration_since(Instant::now());
            match self.source.receive(left) {
                Arrival::Piece(piece) => {
                    let header = piece.header;
                    if let Pixels::F32(values) = piece.values
                        && self.assembler.place(&header, values.len()) != Placed::Refused
                    {
                        let first = self.starts[usize::from(header.channel)] + header.first as usize;
                        self.commands[first..][..values.len()].copy_from_slice(values);
                        if !self.assembler.is_open() {
                            return Some((header, &self.commands));
                        }
                        continue;
                    }
                }
                Arrival::Nothing | Arrival::Malformed => {}
            }
            if left.is_zero() {
                return None;
            }
        }
    }
}
