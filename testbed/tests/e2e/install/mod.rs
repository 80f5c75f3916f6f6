//! The host itself: installing it, its rights, its outages and its removal.

mod applying;
mod availability;
mod bystanders;
mod chart;
mod doctor;
mod host_rights;
mod outage;
mod platforms;
mod shipping;
mod uninstall;
