//! Generates the contract's code from its WIT.

use anyhow::Result;
use wasmtime::component::{HasSelf, Linker};

use crate::plugin::guest::Guest;

pub use self::exports::offramp::policy::{cleanup, joining, order, removal, repair};
pub use self::offramp::policy::{
    call, clock, download, dying_node, exec, exec_read_only, http, http2, io, log, objects, pods, questions, secrets,
    tcp, tls_upgrade, types,
};

wasmtime::component::bindgen!({
    path: "wit/0.3.0",
    inline: "
        package offramp:host;
        world everything {
            include offramp:policy/settings-plugin@0.3.0;
            include offramp:policy/removal-plugin@0.3.0;
            include offramp:policy/preview-plugin@0.3.0;
            include offramp:policy/order-plugin@0.3.0;
            include offramp:policy/cleanup-plugin@0.3.0;
            include offramp:policy/repair-plugin@0.3.0;
            include offramp:policy/joining-plugin@0.3.0;
        }
    ",
    world: "offramp:host/everything",
    imports: { default: async | trappable },
    exports: { default: async },
});

pub fn add_to_linker(linker: &mut Linker<Guest>) -> Result<()> {
    Ok(Everything::add_to_linker::<_, HasSelf<_>>(linker, |guest| guest)?)
}
