//! Result files, each written whole or not at all.

pub(crate) mod atomic;
pub(crate) mod fits;
pub(crate) mod npy;
pub(crate) mod table;
