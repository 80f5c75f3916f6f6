//! Adapts the earlier versions of `offramp:policy`. The newest has each of their interfaces unchanged, and components
//! match types by their shape, so the same code serves them all under their own names.

use anyhow::Result;
use wasmtime::component::{HasSelf, Linker};

use super::v0_3::bindings;
use crate::plugin::guest::Guest;

pub fn add_to_linker(linker: &mut Linker<Guest>) -> Result<()> {
    macro_rules! link {
        ($version:literal: $($interface:ident),*) => {$(
            let name = stringify!($interface).replace('_', "-");
            let mut instance = linker.instance(&format!("offramp:policy/{name}@{}", $version))?;
            bindings::$interface::add_to_linker_instance::<_, HasSelf<_>>(&mut instance, |guest| guest)?;
        )*};
    }
    link!("0.1.0": types, io, http, tcp, exec, secrets, objects, log, clock);
    link!("0.2.0": types, io, http, tcp, exec, secrets, objects, log, clock, http2, tls_upgrade, pods, call);
    Ok(())
}
