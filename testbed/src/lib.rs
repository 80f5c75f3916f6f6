//! A real etcd, API server and controller manager on loopback, with a stand-in node.
//!
//! One control plane serves a whole process. Each [`Bed`] has its own namespace, install and host.
//! Everything here panics on failure, as a test should.

mod api;
mod bed;
mod control_plane;
mod host;
mod node;
mod process;
pub mod proof;
mod proxy;
mod server;
mod wait;
pub mod workloads;

use std::net::{Ipv4Addr, TcpListener};
use std::path::PathBuf;
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};

pub use api::{Api, Refusal};
pub use bed::{Bed, Setup};
pub use control_plane::{ControlPlane, PlaneSetup, control_plane};
pub use host::Host;
pub use node::Node;
pub use process::{Output, Process, memory_mib, run};
pub use proxy::{Meddler, Moment, Proxy, Traffic, Watches};
pub use server::Server;
pub use wait::{Outcome, eventually, within};

static RUNTIME: LazyLock<tokio::runtime::Runtime> =
    LazyLock::new(|| tokio::runtime::Runtime::new().expect("a runtime"));

/// Cargo's folder for this profile, where `cargo xtask` leaves `offramp` and `plugins`.
pub fn built(name: &str) -> PathBuf {
    // An installed copy, or the release build for the benchmarks.
    if let Some(installed) = std::env::var_os("OFFRAMP_PROGRAM").filter(|_| name == "offramp") {
        return installed.into();
    }
    let program = std::env::current_exe().expect("this program's path");
    let dir = program.ancestors().skip(1).find(|dir| !dir.ends_with("deps")).expect("a parent folder");
    let path = dir.join(name);
    assert!(path.exists(), "{} is missing; `cargo xtask test` builds it", path.display());
    path
}

/// A file of this repository.
pub fn source(path: &str) -> PathBuf {
    PathBuf::from(env!("CARGO_MANIFEST_DIR")).with_file_name(path)
}

/// A loopback address that nothing else uses, so that every port on it is free.
pub fn fresh_address() -> Ipv4Addr {
    // Holding one port on 127.N.0.1 claims all of 127.N.0.0/16 against other test processes.
    static BLOCK: LazyLock<(u8, TcpListener)> = LazyLock::new(|| {
        let claim = |n| TcpListener::bind((Ipv4Addr::new(127, n, 0, 1), 10_999)).ok().map(|listener| (n, listener));
        (100..=250).find_map(claim).expect("a free block of loopback addresses, which takes Linux")
    });
    static NEXT: AtomicU32 = AtomicU32::new(0);
    let n = NEXT.fetch_add(1, Ordering::Relaxed);
    Ipv4Addr::new(127, BLOCK.0, 1 + (n / 250) as u8, 1 + (n % 250) as u8)
}

/// A folder under `target`, removed when dropped or by the next run.
pub fn scratch() -> tempfile::TempDir {
    static ROOT: LazyLock<PathBuf> = LazyLock::new(|| {
        let all = built("").join("testbed");
        for entry in std::fs::read_dir(&all).into_iter().flatten().flatten() {
            let ended = !PathBuf::from("/proc").join(entry.file_name()).exists()
                && std::env::var_os("OFFRAMP_PRIVATE_MACHINE").is_none();
            if ended {
                std::fs::remove_dir_all(entry.path()).ok();
            }
        }
        // Process ids mean nothing across a private machine's walls.
        let own = match std::env::var_os("OFFRAMP_PRIVATE_MACHINE") {
            Some(_) => PathBuf::from("/var/lib/testbed"),
            None => all.join(std::process::id().to_string()),
        };
        std::fs::create_dir_all(&own).expect("a scratch folder");
        own
    });
    tempfile::tempdir_in(&*ROOT).expect("a scratch folder")
}
