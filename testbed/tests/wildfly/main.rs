//! Real WildFly on the real node, with an app that writes each order to two PostgreSQL databases in one XA transaction.
//! `cargo xtask test-servers wildfly` runs these.
//!
//! From conda-forge: openjdk=21 postgresql=18 unzip
//! From Maven Central: org.wildfly:wildfly-dist:39.0.1.Final:zip org.postgresql:postgresql:42.7.7:jar

#[path = "../node/machine.rs"]
#[expect(dead_code, reason = "the node's own tests use the rest")]
mod machine;

mod databases;
mod proof;
mod recovery;
mod shop;
