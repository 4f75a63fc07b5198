//! Keeps on the feature of `syn` that `mpi` needs, so that builds with and without MPI share their dependencies.

use syn as _;

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
}
