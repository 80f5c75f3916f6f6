//! The generated bindings. Each exported interface has a world of its own, so that a component
//! exports only what its policy answers.
//!
//! Policies build and match these records field by field, so the contract grows only by new imports.
#![allow(missing_docs, clippy::undocumented_unsafe_blocks)]

wit_bindgen::generate!({
    path: "wit/0.3.0",
    world: "imports",
    additional_derives: [PartialEq, Eq],
    generate_unused_types: true,
});

macro_rules! plugin_world {
    ($module:ident, $world:tt, $macro_name:tt, $path:tt) => {
        pub mod $module {
            wit_bindgen::generate!({
                path: "wit/0.3.0",
                world: $world,
                additional_derives: [PartialEq, Eq],
                pub_export_macro: true,
                export_macro_name: $macro_name,
                default_bindings_module: $path,
                with: {
                    "offramp:policy/types@0.3.0": crate::bindings::offramp::policy::types,
                    "offramp:policy/io@0.3.0": crate::bindings::offramp::policy::io,
                    "offramp:policy/http@0.3.0": crate::bindings::offramp::policy::http,
                    "offramp:policy/tcp@0.3.0": crate::bindings::offramp::policy::tcp,
                    "offramp:policy/exec@0.3.0": crate::bindings::offramp::policy::exec,
                    "offramp:policy/secrets@0.3.0": crate::bindings::offramp::policy::secrets,
                    "offramp:policy/objects@0.3.0": crate::bindings::offramp::policy::objects,
                    "offramp:policy/log@0.3.0": crate::bindings::offramp::policy::log,
                    "offramp:policy/clock@0.3.0": crate::bindings::offramp::policy::clock,
                    "offramp:policy/http2@0.3.0": crate::bindings::offramp::policy::http2,
                    "offramp:policy/tls-upgrade@0.3.0": crate::bindings::offramp::policy::tls_upgrade,
                    "offramp:policy/pods@0.3.0": crate::bindings::offramp::policy::pods,
                    "offramp:policy/call@0.3.0": crate::bindings::offramp::policy::call,
                    "offramp:policy/questions@0.3.0": crate::bindings::offramp::policy::questions,
                    "offramp:policy/download@0.3.0": crate::bindings::offramp::policy::download,
                    "offramp:policy/exec-read-only@0.3.0": crate::bindings::offramp::policy::exec_read_only,
                },
            });
        }
    };
}

plugin_world!(settings, "settings-plugin", "export_settings", "offramp_sdk::bindings::settings");
plugin_world!(removal, "removal-plugin", "export_removal", "offramp_sdk::bindings::removal");
plugin_world!(preview, "preview-plugin", "export_preview", "offramp_sdk::bindings::preview");
plugin_world!(order, "order-plugin", "export_order", "offramp_sdk::bindings::order");
plugin_world!(cleanup, "cleanup-plugin", "export_cleanup", "offramp_sdk::bindings::cleanup");
plugin_world!(repair, "repair-plugin", "export_repair", "offramp_sdk::bindings::repair");
plugin_world!(joining, "joining-plugin", "export_joining", "offramp_sdk::bindings::joining");
