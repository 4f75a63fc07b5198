//! What a loop of a given size needs. Each element of the matrix is read once a frame, so memory sets the time.

use serde::Serialize;
use strehl_compute::matvec::Precision;

use crate::error::{Result, require};

/// A system to size.
#[derive(Clone, Copy, Debug)]
pub struct System {
    /// The matrix's rows.
    pub commands: usize,
    /// Its columns.
    pub slopes: usize,
    /// How it is stored.
    pub precision: Precision,
    /// Frames a second.
    pub rate_hz: f64,
    /// The share of the frame time that the product and the exchange may take.
    pub share: f64,
    /// The rate at which one device multiplies.
    pub gb_per_s: f64,
    /// The time to gather the products of several devices.
    pub exchange_us: f64,
}

/// A prediction of what a [`System`] needs.
#[derive(Clone, Copy, Debug, Serialize)]
pub struct Needs {
    /// The matrix's size.
    pub matrix_gb: f64,
    /// Multiplications and additions a second, in thousands of millions.
    pub gmac_per_s: f64,
    /// The least number of devices.
    pub devices: usize,
    /// The memory that each needs, for its share of the matrix and of a spare.
    pub gb_per_device: f64,
    /// The time from all slopes at once to the commands.
    pub time_us: f64,
}

impl System {
    /// Fails where the exchange alone takes too long.
    pub fn needs(&self) -> Result<Needs> {
        let Self { rate_hz, share, gb_per_s, exchange_us, .. } = *self;
        let elements = self.commands as f64 * self.slopes as f64;
        let is_sound = [elements, rate_hz, share, gb_per_s].iter().all(|value| value.is_normal() && *value > 0.0);
        require!(
            is_sound && share <= 1.0 && exchange_us >= 0.0,
            "a size, rate or share is out of range",
            "give positive numbers"
        );
        let (matrix_gb, allowed_us) = (1e-9 * elements * self.precision.bytes() as f64, 1e6 * share / rate_hz);
        let alone_us = 1e6 * matrix_gb / gb_per_s;
        let exchange_us = if alone_us <= allowed_us { 0.0 } else { exchange_us };
        require!(
            exchange_us < allowed_us,
            "one device takes {alone_us:.0} µs, and the exchange alone takes {exchange_us} of the {allowed_us:.0} µs allowed",
            "use a faster device or network, or a lower rate",
        );
        // Rounding must not call for another device.
        let devices = (alone_us / (allowed_us - exchange_us) * (1.0 - 1e-12)).ceil();
        Ok(Needs {
            matrix_gb,
            gmac_per_s: 1e-9 * elements * rate_hz,
            devices: devices as usize,
            gb_per_device: 2.0 * matrix_gb / devices,
            time_us: alone_us / devices + exchange_us,
        })
    }
}
