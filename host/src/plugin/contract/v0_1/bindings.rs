//! Generates the contract's code from its WIT, and finds the interfaces that a plugin exports.

use anyhow::Result;
use wasmtime::component::{HasSelf, InstancePre, Linker};

use crate::domain::model::Interfaces;
use crate::plugin::guest::Guest;

pub use self::exports::offramp::policy::{cleanup, order, preview, removal, repair, settings};
pub use self::offramp::policy::{clock, exec, http, io, log, objects, secrets, tcp, types};

wasmtime::component::bindgen!({
    path: "wit/0.1.0",
    inline: "
        package offramp:host;
        world everything {
            include offramp:policy/settings-plugin@0.1.0;
            include offramp:policy/removal-plugin@0.1.0;
            include offramp:policy/preview-plugin@0.1.0;
            include offramp:policy/order-plugin@0.1.0;
            include offramp:policy/cleanup-plugin@0.1.0;
            include offramp:policy/repair-plugin@0.1.0;
        }
    ",
    world: "offramp:host/everything",
    imports: { default: async | trappable },
    exports: { default: async },
});

pub fn add_to_linker(linker: &mut Linker<Guest>) -> Result<()> {
    Ok(Everything::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?)
}

/// Each interface is looked up alone, since a plugin exports only some.
pub struct Exports {
    pub settings: Option<settings::GuestIndices>,
    pub removal: Option<removal::GuestIndices>,
    pub preview: Option<preview::GuestIndices>,
    pub order: Option<order::GuestIndices>,
    pub cleanup: Option<cleanup::GuestIndices>,
    pub repair: Option<repair::GuestIndices>,
}

impl Exports {
    pub fn find(instance: &InstancePre<Guest>, has: Interfaces) -> Result<Self> {
        Ok(Self {
            settings: has.settings.then(|| settings::GuestIndices::new(instance)).transpose()?,
            removal: has.removal.then(|| removal::GuestIndices::new(instance)).transpose()?,
            preview: has.preview.then(|| preview::GuestIndices::new(instance)).transpose()?,
            order: has.order.then(|| order::GuestIndices::new(instance)).transpose()?,
            cleanup: has.cleanup.then(|| cleanup::GuestIndices::new(instance)).transpose()?,
            repair: has.repair.then(|| repair::GuestIndices::new(instance)).transpose()?,
        })
    }
}
