//! What a plugin can do and reach, and the plugins that are shipped.

mod confinement;
pub mod contract;
mod languages;
mod lending;
mod opensearch;
mod recipes;
mod recording;
mod redpanda;
mod registry;
mod steps;
mod tls;
mod trial;
mod tutorial;
mod unruly;
mod wildfly;
