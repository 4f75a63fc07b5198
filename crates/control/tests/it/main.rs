//! The engines against the law's definition, and the real-time threads' use of memory.
//!
//! The loop as a lab sees it, through the program, is tested by `tests/` at the repository's root.

#[cfg(unix)]
mod emulator;
mod engines;
#[cfg(target_os = "linux")]
mod memory;
