//! Real servers, as the pods of the stand-in node. `cargo xtask test-servers [NAME]` runs these.
//!
//! To add a server, write `NAME.rs`, which implements [`harness::Server`], and list it here. Lines such as these in the
//! comment that opens the file say what to install, and [`harness::installed`] finds it.
//!
//! ```text
//! //! From conda-forge: python=3.11 postgresql=18
//! //! From PyPI: patroni[etcd3]==4.1.5
//! //! From Maven Central: org.apache.kafka:kafka_2.13:4.3.0
//! //! From Debian: haproxy
//! //! From npm: mongosh@2.12.0
//! //! From Go: github.com/nats-io/nats-server/v2@v2.15.3
//! ```

mod harness;

mod cassandra;
mod celery;
mod etcd;
mod haproxy;
mod kafka;
mod kubelet;
mod mongodb;
mod nats;
mod opensearch;
mod patroni;
mod rabbitmq;
mod sentinel;
mod vault;
