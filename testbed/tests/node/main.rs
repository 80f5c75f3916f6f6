//! The shipped image and manifests, on a real kubelet and containerd. `cargo xtask test-node` runs these.

mod connections;
mod etcd;
mod host;
mod lagging;
mod machine;
mod networks;
mod quick_start;
mod reach;
mod upheaval;
mod valkey;
