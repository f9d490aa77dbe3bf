//! The guest's side of `wit/`. A component exports one of the two worlds.
#![allow(missing_docs, reason = "generated")]

pub mod bolt {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "bolt",
        pub_export_macro: true,
        export_macro_name: "export_bolt",
        default_bindings_module: "gale::internal::bolt_world",
    });
}

pub mod spout {
    wit_bindgen::generate!({
        path: "../../wit",
        world: "spout",
        pub_export_macro: true,
        export_macro_name: "export_spout",
        default_bindings_module: "gale::internal::spout_world",
        with: {
            "gale:component/types@0.1.0": crate::bindings::types,
            "gale:component/host@0.1.0": crate::bindings::host,
        },
    });
}

pub use bolt::exports::gale::component::processor;
pub use bolt::gale::component::{host, types};
pub use spout::exports::gale::component::source;
