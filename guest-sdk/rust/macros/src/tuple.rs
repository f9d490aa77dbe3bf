//! `#[derive(Tuple)]`.

use proc_macro2::TokenStream;
use quote::{quote, quote_spanned};
use syn::ext::IdentExt;
use syn::spanned::Spanned;
use syn::{Data, DeriveInput, Error, Expr, Fields, Ident, LitStr, Result, Type};

struct Field<'a> {
    ident: &'a Ident,
    ty: &'a Type,
    name: String,
    default: Option<Expr>,
}

impl<'a> Field<'a> {
    fn parse(field: &'a syn::Field) -> Result<Self> {
        let ident = field.ident.as_ref().ok_or_else(|| Error::new_spanned(field, "a tuple's fields have names"))?;
        let mut parsed = Self { ident, ty: &field.ty, name: ident.unraw().to_string(), default: None };
        for attribute in field.attrs.iter().filter(|attribute| attribute.path().is_ident("tuple")) {
            attribute.parse_nested_meta(|key| {
                if key.path.is_ident("name") {
                    parsed.name = key.value()?.parse::<LitStr>()?.value();
                } else if key.path.is_ident("default") {
                    parsed.default = Some(key.value()?.parse()?);
                } else {
                    return Err(key.error("expected `name = \"...\"` or `default = VALUE`"));
                }
                Ok(())
            })?;
        }
        Ok(parsed)
    }

    fn info(&self) -> TokenStream {
        let (Self { ty, name, .. }, has_default) = (self, self.default.is_some());
        quote_spanned! {ty.span()=>
            ::gale::internal::FieldInfo {
                name: match <#ty as ::gale::Value>::RESERVED_NAME {
                    Some(reserved) => reserved,
                    None => #name,
                },
                kind: <#ty as ::gale::Value>::KIND,
                is_required: !(#has_default | <#ty as ::gale::Value>::IS_NULLABLE),
            }
        }
    }

    fn read(&self, index: usize) -> TokenStream {
        let Self { ident, name, .. } = self;
        let fallback = match &self.default {
            // So that a `String` can have a literal for its default.
            Some(text @ Expr::Lit(syn::ExprLit { lit: syn::Lit::Str(_), .. })) => quote!(Some(#text.into())),
            Some(default) => quote!(Some(#default)),
            None => quote!(fallback().map(|fallback| fallback.#ident)),
        };
        quote!(#ident: ::gale::internal::read_field(&columns[#index], row, #name, || #fallback)?)
    }
}

pub fn derive(input: DeriveInput) -> Result<TokenStream> {
    let name = &input.ident;
    let fields: &Fields = match &input.data {
        Data::Struct(data) => &data.fields,
        _ => return Err(Error::new_spanned(name, "a tuple is a struct")),
    };
    let (own, at) = match (input.generics.lifetimes().next(), input.generics.params.len()) {
        (None, 0) => (quote!(), quote!()),
        (Some(lifetime), 1) => (quote!(<#lifetime>), quote!(<'at>)),
        _ => return Err(Error::new_spanned(&input.generics, "a tuple has no generic parameter but one lifetime")),
    };
    let fields: Vec<Field<'_>> = fields.iter().map(Field::parse).collect::<Result<_>>()?;
    let infos = fields.iter().map(Field::info);
    let reads = fields.iter().enumerate().map(|(index, field)| field.read(index));
    let (idents, indexes, count) = (fields.iter().map(|field| field.ident), 0..fields.len(), fields.len());
    Ok(quote! {
        #[automatically_derived]
        impl #own ::gale::Tuple for #name #own {
            type At<'at> = #name #at;

            const FIELDS: &'static [::gale::internal::FieldInfo] = &[#(#infos),*];

            #[inline(always)]
            fn read<'at>(
                columns: &[::gale::internal::Reader<'at>],
                row: usize,
                fallback: impl Fn() -> Option<Self::At<'at>>,
            ) -> ::gale::Result<Self::At<'at>> {
                Ok(#name { #(#reads),* })
            }

            #[inline(always)]
            fn write(tuple: &Self::At<'_>, columns: &mut [::gale::internal::Writer]) -> usize {
                let columns = &mut columns[..#count];
                0 #(+ ::gale::Value::write(&tuple.#idents, &mut columns[#indexes]))*
            }
        }
    })
}
