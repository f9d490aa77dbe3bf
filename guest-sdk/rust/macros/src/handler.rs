//! One of a component's functions, and the calls that describe and run it.

use proc_macro2::TokenStream;
use quote::{format_ident, quote};
use syn::ext::IdentExt;
use syn::{Error, FnArg, Ident, LitStr, Result, Signature, Type};

#[derive(Clone, Copy, PartialEq)]
pub enum Duty {
    Open,
    Port,
    Tick,
    Next,
    Splits,
    Committed,
}

struct Param {
    /// What the reference points to.
    ty: Type,
    is_mutable: bool,
    stream: String,
}

impl Param {
    fn kind(&self) -> String {
        match &self.ty {
            Type::Path(path) => path.path.segments.last().map_or(String::new(), |last| last.ident.to_string()),
            _ => String::new(),
        }
    }

    /// Why this parameter makes no sense in such a handler, if it does not.
    fn misuse(&self, duty: Duty) -> Option<&'static str> {
        let may_change = matches!(duty, Duty::Port | Duty::Tick | Duty::Next);
        match self.kind().as_str() {
            "Keyed" if duty != Duty::Port => {
                Some("only a handler of tuples or of a timer has a key, and so keyed state")
            }
            "Broadcast" if self.is_mutable && duty != Duty::Port => {
                Some("only a handler of tuples may write broadcast state")
            }
            "Output" | "DirectOutput" if !may_change => Some("this handler cannot emit"),
            "TaskState" | "Broadcast" if matches!(duty, Duty::Next | Duty::Splits | Duty::Committed) => {
                Some("a spout's state is its `Position`")
            }
            "Watermark" if !matches!(duty, Duty::Port | Duty::Tick) => {
                Some("only a bolt's handlers of tuples, timers and ticks have a watermark")
            }
            "Position" | "Split" if !matches!(duty, Duty::Next | Duty::Committed) => {
                Some("only a spout's `next` and `committed` have a split")
            }
            _ if self.is_mutable && !may_change => Some("this handler can change nothing, so take this as `&`"),
            _ => None,
        }
    }

    /// Two parameters with the same answer would be two owners of one thing.
    fn subject(&self) -> String {
        match self.kind().as_str() {
            "Output" | "DirectOutput" => {
                format!("the stream `{}`; name another with `#[stream(\"name\")]`", self.stream)
            }
            "TaskState" | "Broadcast" => "the task state".to_owned(),
            _ => format!("`{}`", quote::ToTokens::to_token_stream(&self.ty)),
        }
    }
}

pub struct Handler {
    pub duty: Duty,
    pub ident: Ident,
    pub takes_self: bool,
    /// For the handler of a timer, the name of its port.
    pub timer: Option<&'static str>,
    tuple: Option<Type>,
    params: Vec<Param>,
}

impl Handler {
    /// Also takes the `#[stream]` marks off the parameters, since they mean nothing to the compiler.
    pub fn parse(duty: Duty, signature: &mut Signature) -> Result<Self> {
        let takes_self = signature.receiver().is_some();
        let mut handler =
            Self { duty, ident: signature.ident.clone(), takes_self, timer: None, tuple: None, params: Vec::new() };
        for argument in &mut signature.inputs {
            let FnArg::Typed(argument) = argument else { continue };
            let marks: Vec<_> =
                argument.attrs.extract_if(.., |attribute| attribute.path().is_ident("stream")).collect();
            let stream = marks
                .first()
                .map(|mark| mark.parse_args::<LitStr>())
                .transpose()?
                .map_or("default".to_owned(), |name| name.value());
            match &*argument.ty {
                Type::Reference(reference) => {
                    let param =
                        Param { ty: (*reference.elem).clone(), is_mutable: reference.mutability.is_some(), stream };
                    if let Some(misuse) = param.misuse(duty) {
                        return Err(Error::new_spanned(reference, misuse));
                    } else if handler.params.iter().any(|other| other.subject() == param.subject()) {
                        return Err(Error::new_spanned(reference, format!("another parameter is {}", param.subject())));
                    }
                    handler.params.push(param);
                }
                tuple if duty == Duty::Port && handler.tuple.is_none() && handler.params.is_empty() => {
                    handler.tuple = Some(tuple.clone())
                }
                other => {
                    return Err(Error::new_spanned(
                        other,
                        "take this by reference; only a bolt's tuple, which comes first, is taken by value",
                    ));
                }
            }
        }
        if duty == Duty::Port && handler.tuple.is_none() {
            return Err(Error::new_spanned(
                &signature.ident,
                "the first parameter must be the tuple, or for a timer its key, by value",
            ));
        }
        Ok(handler)
    }

    /// Statements that add to `description`.
    pub fn describe(&self, is_default_port: bool) -> TokenStream {
        let given = self.timer.or(is_default_port.then_some("default"));
        let name = given.map_or_else(|| self.ident.unraw().to_string(), str::to_owned);
        let port =
            self.tuple.iter().map(|tuple| quote!(description.add_port(#name, <#tuple as ::gale::Tuple>::FIELDS);));
        let params = self.params.iter().map(|Param { ty, is_mutable, stream }| quote!(<#ty as ::gale::internal::Param>::describe(description, #stream, #is_mutable);));
        quote!(#(#port)* #(#params)*)
    }

    /// An expression that runs it, given `frame`. `owner` is what comes before its name in a call.
    pub fn run(&self, owner: &TokenStream) -> TokenStream {
        let ident = &self.ident;
        let names: Vec<Ident> = (0..self.params.len()).map(|index| format_ident!("param_{index}")).collect();
        let pattern = names.iter().rev().fold(quote!(()), |rest, name| quote!((#name, #rest)));
        let types = self.params.iter().rev().fold(quote!(()), |rest, Param { ty, .. }| quote!((#ty, #rest)));
        let streams = self.params.iter().map(|param| &param.stream);
        let streams = quote!(&[#(#streams),*]);
        let callee = if self.takes_self { quote!(self.0.#ident) } else { quote!(#owner #ident) };
        match (self.duty, &self.tuple) {
            (_, Some(tuple)) => {
                quote!(::gale::internal::on_tuples::<#tuple, #types, _>(frame, #streams, |tuple, #pattern| #callee(tuple, #(#names),*)))
            }
            (Duty::Next, _) => {
                quote!(::gale::internal::read::<#types, _>(frame, #streams, limit, |#pattern| #callee(#(#names),*)))
            }
            _ => quote!(::gale::internal::once::<_, #types, _>(frame, #streams, |#pattern| #callee(#(#names),*))),
        }
    }
}
