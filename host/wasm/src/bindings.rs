//! The host's side of `wit/`.

// One world with both exports, so that spouts and bolts share their types. Each is looked up alone.
wasmtime::component::bindgen!({
    path: "../../wit",
    inline: "
        package gale:host;
        world any {
            import gale:component/host@0.1.0;
            export gale:component/processor@0.1.0;
            export gale:component/source@0.1.0;
        }
    ",
    world: "gale:host/any",
    exports: { default: async },
    ownership: Borrowing { duplicate_if_necessary: true },
});

pub use exports::gale::component::{processor, source};
pub use gale::component::{host, types};
