//! The fit against the simulator's truth and the Cramér-Rao bound.

mod classic;
mod damage;
mod faint;
mod kernels;
mod learning;
mod memory;
mod precision;
mod rows;
mod scene;
