//! Large buffers on huge pages, which spare a stream through them most of its address look-ups.

use std::io;
use std::ops::{Deref, DerefMut, Range};

use memmap2::MmapMut;

const HUGE_PAGE_BYTES: usize = 2 << 20;

/// Zeros that start on a page.
#[derive(Debug)]
pub(crate) struct Pages {
    map: MmapMut,
    bytes: Range<usize>,
}

impl Pages {
    pub fn zeros(len: usize) -> io::Result<Self> {
        let bytes = len * size_of::<f32>();
        let page = if bytes > HUGE_PAGE_BYTES / 8 { HUGE_PAGE_BYTES } else { size_of::<f32>() };
        let map = MmapMut::map_anon(bytes.next_multiple_of(page) + page)?;
        // Only advice: a system without huge pages refuses it.
        #[cfg(target_os = "linux")]
        let _ = map.advise(memmap2::Advice::HugePage);
        let start = map.as_ptr().align_offset(page);
        Ok(Self { map, bytes: start..start + bytes })
    }
}

impl Deref for Pages {
    type Target = [f32];
    #[inline(always)]
    fn deref(&self) -> &[f32] {
        bytemuck::cast_slice(&self.map[self.bytes.clone()])
    }
}

impl DerefMut for Pages {
    fn deref_mut(&mut self) -> &mut [f32] {
        bytemuck::cast_slice_mut(&mut self.map[self.bytes.clone()])
    }
}
