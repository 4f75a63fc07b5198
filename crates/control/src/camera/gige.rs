//! GigE Vision cameras, through Aravis. They are taken as they are set up, and give whole frames.

use std::net::{IpAddr, Ipv4Addr, UdpSocket};

use aravis::prelude::*;
use aravis::{AcquisitionMode, Buffer, BufferStatus, Camera, GvDevice, GvPacketSizeAdjustment, PixelFormat, Stream};
use gio::InetAddress;
use gio::prelude::ObjectExt;
use ndarray::Array2;
use strehl_formats::Frame;

use super::{Exposed, Lighting, Scene};
use crate::config::Endpoint;
use crate::error::{ControlError, Result};
use crate::link::CommandReceiver;

const CONTROL_PORT: u16 = 3956;
const BUFFERS: usize = 16;
/// Aravis's own buffer loses packets at a kilohertz.
const SOCKET_BUFFER_BYTES: i32 = 4 << 20;
/// How long a damaged frame holds up the next ones; Aravis would wait 100 ms.
const RETENTION_US: u32 = 10_000;
const WAIT_US: u64 = 50_000;
const UNPACKED: [PixelFormat; 5] =
    [PixelFormat::MONO_8, PixelFormat::MONO_10, PixelFormat::MONO_12, PixelFormat::MONO_14, PixelFormat::MONO_16];

struct Live {
    // Declared first, so that it stops before its camera does.
    stream: Stream,
    camera: Camera,
    size: [usize; 2],
    pixel_bytes: usize,
}

struct GigE {
    cameras: Vec<Live>,
    /// The first camera's last block number, and that count without its wraps.
    counts: (u64, u32),
}

pub(super) fn open(inputs: &[Endpoint]) -> Result<Box<dyn Scene>> {
    let addresses =
        inputs.iter().filter_map(|input| if let Endpoint::GigE(address) = input { Some(*address) } else { None });
    let named = |address| {
        let cure = "check its address, and that no other program controls it; use an unpacked mono format";
        connect(address).map_err(|error| ControlError::input(format_args!("gige://{address}: {error}"), cure))
    };
    Ok(Box::new(GigE { cameras: addresses.map(named).collect::<Result<_>>()?, counts: (0, 0) }))
}

fn connect(address: Ipv4Addr) -> std::result::Result<Live, Box<dyn std::error::Error>> {
    // Connecting sends nothing, but tells which interface leads there; so nothing is broadcast to find it.
    let route = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    route.connect((address, CONTROL_PORT))?;
    let device = GvDevice::new(&InetAddress::from(route.local_addr()?.ip()), &InetAddress::from(IpAddr::V4(address)))?;
    device.set_packet_size_adjustment(GvPacketSizeAdjustment::Never);
    let camera = Camera::with_device(&device)?;
    let ((_, _, width, height), format) = (camera.region()?, camera.pixel_format()?);
    if !UNPACKED.contains(&format) {
        return Err(format!("its pixel format is {}", camera.pixel_format_as_string()?).into());
    }
    let stream = camera.create_stream()?;
    stream.set_property("socket-buffer-size", SOCKET_BUFFER_BYTES);
    stream.set_property("frame-retention", RETENTION_US);
    for _ in 0..BUFFERS {
        stream.push_buffer(Buffer::new_allocate(camera.payload()? as usize));
    }
    camera.set_acquisition_mode(AcquisitionMode::Continuous)?;
    camera.start_acquisition()?;
    let pixel_bytes = if format == PixelFormat::MONO_8 { 1 } else { 2 };
    Ok(Live { stream, camera, size: [width as usize, height as usize], pixel_bytes })
}

impl Live {
    /// The newest frame's number and time of arrival, unless none comes or it is damaged.
    #[allow(unsafe_code, reason = "Aravis lends its pixels as a pointer")]
    fn take(&self, frame: &mut Frame) -> Option<(u64, u64)> {
        let mut buffer = self.stream.timeout_pop_buffer(WAIT_US)?;
        while let Some(newer) = self.stream.try_pop_buffer() {
            self.stream.push_buffer(std::mem::replace(&mut buffer, newer));
        }
        let ((start, len), [width, height]) = (buffer.data(), self.size);
        let is_whole = buffer.status() == BufferStatus::Success && len >= width * height * self.pixel_bytes;
        let taken = is_whole.then(|| {
            // SAFETY: the buffer holds `len` bytes, and is ours until it is pushed back.
            let bytes = unsafe { std::slice::from_raw_parts(start, len) };
            let count = |at: usize| {
                if self.pixel_bytes == 1 {
                    bytes[at].into()
                } else {
                    u16::from_le_bytes([bytes[2 * at], bytes[2 * at + 1]])
                }
            };
            *frame = Frame::U16(Array2::from_shape_fn((height, width), |(row, column)| count(row * width + column)));
            (buffer.frame_id(), buffer.system_timestamp())
        });
        self.stream.push_buffer(buffer);
        taken
    }
}

impl Drop for Live {
    fn drop(&mut self) {
        let _ = self.camera.stop_acquisition();
    }
}

impl Scene for GigE {
    fn sizes(&self) -> Vec<[usize; 2]> {
        self.cameras.iter().map(|camera| camera.size).collect()
    }

    fn expose(&mut self, number: u64, _: Lighting, _: &mut CommandReceiver, frames: &mut [Frame]) -> Result<Exposed> {
        let taken: Option<Vec<_>> = self.cameras.iter().zip(frames).map(|(camera, frame)| camera.take(frame)).collect();
        let Some(taken) = taken else { return Ok(Exposed::Nothing) };
        // Block numbers may have 16 bits, and then skip zero.
        let (block, (last, count)) = (taken[0].0, self.counts);
        let wrapped = (block + 0xFFFF).checked_sub(last).filter(|step| (1..0x400).contains(step));
        // Any other step backwards is a restart.
        let step = if block > last { block - last } else { wrapped.unwrap_or(1) };
        self.counts = (block, if number == 0 { 0 } else { count.wrapping_add(step as u32) });
        Ok(Exposed::Arrived { number: self.counts.1, stamp_ns: taken[taken.len() - 1].1 })
    }
}
