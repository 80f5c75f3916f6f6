//! Finds the functions that a plugin exports. The generated code would find them only under this version's names.

use anyhow::{Context as _, Result};
use wasmtime::Store;
use wasmtime::component::{Component, ComponentExportIndex, ComponentNamedList, Instance, Lift, Lower, TypedFunc};

use super::bindings::types::{Context, Departure, Pod, Verdict, Workload};
use super::bindings::{cleanup, joining, order, removal, repair};
use crate::domain::model::Interfaces;
use crate::plugin::guest::Guest;

/// Declares each function with its interface, its name there, and its signature.
macro_rules! exports {
    ($($function:ident in $interface:ident as $name:literal: $parameters:ty => $result:ty;)*) => {
        /// None where the plugin does not export the interface.
        pub struct Exports {
            $($function: Option<ComponentExportIndex>,)*
        }

        impl Exports {
            pub fn find(component: &Component, has: Interfaces, version: &str) -> Result<Self> {
                let find = |interface, name| find(component, &format!("offramp:policy/{interface}@{version}"), name);
                Ok(Self { $($function: has.$interface.then(|| find(stringify!($interface), $name)).transpose()?,)* })
            }

            /// Fails if any function has the wrong signature.
            pub fn check(&self, store: &mut Store<Guest>, instance: &Instance) -> wasmtime::Result<()> {
                $(self.$function(store, instance)?;)*
                Ok(())
            }

            $(pub fn $function<'a>(
                &self,
                store: &mut Store<Guest>,
                instance: &Instance,
            ) -> wasmtime::Result<Option<TypedFunc<$parameters, ($result,)>>> {
                typed(self.$function, store, instance)
            })*
        }
    };
}

exports! {
    validate in settings as "validate": (&'a str,) => Result<(), String>;
    prepare in removal as "prepare": (&'a Context, &'a Departure, &'a [u8]) => removal::Prepared;
    finish in removal as "finish": (&'a Context, &'a Departure, &'a removal::Outcome, &'a [u8]) => removal::Finished;
    join in joining as "join": (&'a Context, &'a joining::Arrival, &'a [u8]) => joining::Joined;
    preview in preview as "preview": (&'a Context, &'a Departure) => Verdict;
    next in order as "next": (&'a Context, &'a Workload, &'a [String]) => order::Choice;
    review in cleanup as "review": (&'a Context, &'a Pod) => cleanup::Disposal;
    check_pod in repair as "check-pod": (&'a Context, &'a Workload, &'a Pod) => repair::Diagnosis;
    check_set in repair as "check-set": (&'a Context, &'a Workload) => repair::Diagnosis;
}

fn find(component: &Component, interface: &str, name: &str) -> Result<ComponentExportIndex> {
    let instance = component.get_export_index(None, interface).with_context(|| format!("it lacks {interface}"))?;
    component.get_export_index(Some(&instance), name).with_context(|| format!("its {interface} lacks `{name}`"))
}

fn typed<P: ComponentNamedList + Lower, R: ComponentNamedList + Lift>(
    index: Option<ComponentExportIndex>,
    store: &mut Store<Guest>,
    instance: &Instance,
) -> wasmtime::Result<Option<TypedFunc<P, R>>> {
    index.map(|index| instance.get_typed_func(store, index)).transpose()
}
