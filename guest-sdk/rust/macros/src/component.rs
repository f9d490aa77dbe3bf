//! `#[bolt]` and `#[spout]`: finds the handlers, and exports a world that calls them.

use proc_macro2::TokenStream;
use quote::{ToTokens, quote};
use syn::{Error, ImplItem, ImplItemFn, Item, Result, Type};

use crate::handler::{Duty, Handler};

/// The function that each timer calls, and its port.
const TIMERS: [(&str, &str); 2] = [("timer", "$timer"), ("clock_timer", "$clock-timer")];

#[derive(Clone, Copy, PartialEq)]
pub enum World {
    Bolt,
    Spout,
}

pub fn expand(world: World, arguments: TokenStream, item: TokenStream) -> TokenStream {
    let expanded = || {
        if !arguments.is_empty() {
            return Err(Error::new_spanned(&arguments, "this takes no arguments"));
        }
        let mut item: Item = syn::parse2(item)?;
        let export = Component::parse(world, &mut item)?.export(world);
        Ok(quote!(#item #export))
    };
    expanded().unwrap_or_else(Error::into_compile_error)
}

struct Component {
    /// The type of the `impl`, if it is one.
    owner: Option<Type>,
    /// The default port's comes first.
    handlers: Vec<Handler>,
}

impl Component {
    fn parse(world: World, item: &mut Item) -> Result<Self> {
        let main = if world == World::Bolt { Duty::Port } else { Duty::Next };
        let block = match item {
            Item::Fn(function) => {
                return Ok(Self { owner: None, handlers: vec![Handler::parse(main, &mut function.sig)?] });
            }
            Item::Impl(block) if block.trait_.is_none() => block,
            other => return Err(Error::new_spanned(other, "this goes on a function, or on an `impl` with no trait")),
        };
        let mut handlers = Vec::new();
        for item in &mut block.items {
            if let ImplItem::Fn(function) = item
                && let Some(duty) = duty(world, function)
            {
                let mut handler = Handler::parse(duty, &mut function.sig)?;
                handler.timer = TIMERS.iter().find(|(name, _)| handler.ident == name).map(|(_, port)| *port);
                handlers.push(handler);
            }
        }
        if handlers.iter().all(|handler| handler.duty != main || handler.timer.is_some()) {
            let needed = if world == World::Bolt {
                "a bolt needs a function `process`, or one marked `#[port]`"
            } else {
                "a spout needs a function `next`"
            };
            return Err(Error::new_spanned(&block.self_ty, needed));
        }
        handlers.sort_by_key(|handler| (handler.timer.is_some(), handler.ident != "process"));
        Ok(Self { owner: Some((*block.self_ty).clone()), handlers })
    }

    fn runs(&self, duty: Duty) -> Vec<TokenStream> {
        let owner = self.owner.as_ref().map_or(quote!(), |owner| quote!(<#owner>::));
        self.handlers.iter().filter(|handler| handler.duty == duty).map(|handler| handler.run(&owner)).collect()
    }

    fn export(&self, world: World) -> TokenStream {
        let open = self.runs(Duty::Open).pop();
        let has_value = open.is_some() || self.handlers.iter().any(|handler| handler.takes_self);
        let value = self.owner.as_ref().filter(|_| has_value).map_or(quote!(()), ToTokens::to_token_stream);
        let open = open.unwrap_or(quote!(Ok(<#value as Default>::default())));
        let describe =
            self.handlers.iter().map(|handler| handler.describe(self.owner.is_none() || handler.ident == "process"));
        let ticks = !self.runs(Duty::Tick).is_empty();
        let (behaviour, methods, exported, export) = match world {
            World::Bolt => (quote!(Bolt), self.bolt_methods(), quote!(ExportedBolt), quote!(bolt_world::export_bolt)),
            World::Spout => {
                (quote!(Spout), self.spout_methods(), quote!(ExportedSpout), quote!(spout_world::export_spout))
            }
        };
        quote! {
            // Built for any other target, as for its unit tests, the crate exports nothing.
            #[cfg_attr(not(target_family = "wasm"), allow(dead_code))]
            const _: () = {
                struct GaleComponent(#value);

                impl ::gale::internal::#behaviour for GaleComponent {
                    fn describe(description: &mut ::gale::internal::Description) {
                        #(#describe)*
                        description.ticks = #ticks;
                    }

                    fn open(frame: &mut ::gale::internal::Frame) -> ::gale::Result<Self> {
                        #open.map(Self)
                    }

                    #methods
                }

                type GaleExport = ::gale::internal::#exported<GaleComponent>;
                #[cfg(target_family = "wasm")]
                ::gale::internal::#export!(GaleExport);
            };
        }
    }

    fn bolt_methods(&self) -> TokenStream {
        let ports = self.runs(Duty::Port);
        let (indexes, tick) = (0..ports.len() as u32, self.runs(Duty::Tick).pop().unwrap_or(quote!(Ok(()))));
        quote! {
            fn tuples(&mut self, port: u32, frame: &mut ::gale::internal::Frame) -> ::gale::Result {
                match port {
                    #(#indexes => #ports,)*
                    _ => unreachable!("the host calls only described ports"),
                }
            }

            fn tick(&mut self, frame: &mut ::gale::internal::Frame) -> ::gale::Result {
                #tick
            }
        }
    }

    fn spout_methods(&self) -> TokenStream {
        let (next, splits, committed) = (self.runs(Duty::Next), self.runs(Duty::Splits), self.runs(Duty::Committed));
        quote! {
            #(fn next(&mut self, limit: usize, frame: &mut ::gale::internal::Frame) -> ::gale::Result<::gale::Progress> { #next })*
            #(fn splits(&mut self, frame: &mut ::gale::internal::Frame) -> ::gale::Result<Vec<String>> { #splits })*
            #(fn committed(&mut self, frame: &mut ::gale::internal::Frame) -> ::gale::Result { #committed })*
        }
    }
}

/// What a function of the `impl` is for, if anything. Takes its `#[port]` mark off.
fn duty(world: World, function: &mut ImplItemFn) -> Option<Duty> {
    if world == World::Bolt && function.attrs.extract_if(.., |attribute| attribute.path().is_ident("port")).count() > 0
    {
        return Some(Duty::Port);
    }
    match (world, function.sig.ident.to_string().as_str()) {
        (_, "open") => Some(Duty::Open),
        (World::Bolt, "process" | "timer" | "clock_timer") => Some(Duty::Port),
        (World::Bolt, "tick") => Some(Duty::Tick),
        (World::Spout, "next") => Some(Duty::Next),
        (World::Spout, "splits") => Some(Duty::Splits),
        (World::Spout, "committed") => Some(Duty::Committed),
        _ => None,
    }
}
