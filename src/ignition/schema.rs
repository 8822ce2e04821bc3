//! What every field of a model can do. `objects!` derives it all from one declaration, so a new
//! field is decoded, written, merged and refused on downgrade without further code.

use std::ops::{Deref, DerefMut};

use serde::Serialize;

use super::Spec;
use super::decode::Decoder;
use crate::document::{At, Code, Data, Element, Findings, Text};

pub trait Field: Default {
    /// Decodes over the present value. That is how Go treats a repeated key.
    fn decode(&mut self, node: &Element, at: &At<'_>, decoder: &mut Decoder);

    /// Whether the field is left out of the JSON.
    fn is_absent(&self) -> bool;

    /// Whether leaving the field out would mean the same to a machine.
    fn is_inert(&self) -> bool {
        self.is_absent()
    }

    /// Clears the inert fields that `target` lacks, and reports the others.
    fn restrict(&mut self, _target: Spec, _at: &At<'_>, _findings: &mut Findings) {}

    /// Lists the keys beneath this field.
    fn catalog(_parent: &str, _known: &mut Vec<KnownKey>) {}
}

/// What a list holds.
pub trait Item: Field {
    /// What identifies the item when lists are merged or checked for repeats.
    fn key(&self) -> Key<'_> {
        Key::Text(self.name().map_or("", |name| name))
    }

    /// How messages refer to the item. Never a secret.
    fn name(&self) -> Option<&Text> {
        None
    }

    /// Whether the item removes its parent's twin instead of merging with it.
    fn cancels(&self) -> bool {
        false
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Key<'a> {
    Text(&'a str),
    Number(i64),
}

pub struct KnownKey {
    /// Dotted, without list positions.
    pub parent: String,
    pub key: &'static str,
}

/// A list whose items have no key: it may hold repeats, and merging concatenates.
#[derive(Debug, Clone, Default, PartialEq, Hash, Serialize)]
pub struct Sequence<T>(pub Vec<T>);

impl<T> Deref for Sequence<T> {
    type Target = Vec<T>;

    fn deref(&self) -> &Vec<T> {
        &self.0
    }
}

impl<T> DerefMut for Sequence<T> {
    fn deref_mut(&mut self) -> &mut Vec<T> {
        &mut self.0
    }
}

/// The one flag whose default is true.
#[derive(Debug, Clone, Copy, Default, PartialEq, Hash, Serialize)]
pub struct ShouldExist(pub Option<bool>);

/// Each item of a list, with its position.
pub fn each<'a, T: Item>(list: &'a [T], at: &'a At<'a>) -> impl Iterator<Item = (&'a T, At<'a>)> {
    list.iter().enumerate().map(|(index, item)| (item, at.item(index, item.name())))
}

pub fn each_mut<T: Item>(list: &mut [T], at: &At<'_>, mut visit: impl FnMut(&mut T, &At<'_>)) {
    for (index, item) in list.iter_mut().enumerate() {
        let name = item.name().cloned();
        visit(item, &at.item(index, name.as_ref()));
    }
}

/// The text, unless it is absent or empty.
pub fn filled(text: &Option<Text>) -> Option<&Text> {
    text.as_ref().filter(|text| !text.is_empty())
}

macro_rules! scalars {
    ($($type:ty: $expected:literal, $pattern:pat => $value:expr, inert: $inert:expr;)*) => {$(
        impl Field for Option<$type> {
            fn decode(&mut self, node: &Element, at: &At<'_>, decoder: &mut Decoder) {
                match &node.data {
                    Data::Null => *self = None,
                    $pattern => *self = Some($value),
                    _ => decoder.mismatch($expected, node, at),
                }
            }

            fn is_absent(&self) -> bool {
                self.is_none()
            }

            fn is_inert(&self) -> bool {
                self.as_ref().is_none_or($inert)
            }
        }

        /// A plain scalar: absence reads as zero, and null changes nothing.
        impl Field for $type {
            fn decode(&mut self, node: &Element, at: &At<'_>, decoder: &mut Decoder) {
                let mut value: Option<$type> = None;
                value.decode(node, at, decoder);
                if let Some(value) = value {
                    *self = value;
                }
            }

            fn is_absent(&self) -> bool {
                *self == <$type>::default()
            }
        }
    )*};
}

scalars! {
    Text: "a string", Data::Text(text) => text.clone(), inert: |text| text.is_empty();
    i64: "an integer", Data::Int(number) => *number, inert: |_| false;
    bool: "true or false", Data::Bool(flag) => *flag, inert: |flag| !flag;
}

impl Item for Text {
    fn key(&self) -> Key<'_> {
        Key::Text(self)
    }
}

impl Field for ShouldExist {
    fn decode(&mut self, node: &Element, at: &At<'_>, decoder: &mut Decoder) {
        self.0.decode(node, at, decoder);
    }

    fn is_absent(&self) -> bool {
        self.0.is_none()
    }

    fn is_inert(&self) -> bool {
        self.0 != Some(false)
    }
}

/// An object whose mere presence means something.
impl<T: Field> Field for Option<Box<T>> {
    fn decode(&mut self, node: &Element, at: &At<'_>, decoder: &mut Decoder) {
        match node.data {
            Data::Null => *self = None,
            _ => self.get_or_insert_default().decode(node, at, decoder),
        }
    }

    fn is_absent(&self) -> bool {
        self.is_none()
    }

    fn is_inert(&self) -> bool {
        self.as_ref().is_none_or(|object| object.is_inert())
    }

    fn restrict(&mut self, target: Spec, at: &At<'_>, findings: &mut Findings) {
        for object in self.iter_mut() {
            object.restrict(target, at, findings);
        }
    }

    fn catalog(parent: &str, known: &mut Vec<KnownKey>) {
        T::catalog(parent, known);
    }
}

impl<T: Item> Field for Vec<T> {
    fn decode(&mut self, node: &Element, at: &At<'_>, decoder: &mut Decoder) {
        if !matches!(node.data, Data::Null | Data::List(_)) {
            return decoder.mismatch("a list", node, at);
        }
        self.reserve_exact(node.items().len().saturating_sub(self.len()));
        self.resize_with(node.items().len(), T::default);
        for (index, (item, node)) in self.iter_mut().zip(node.items()).enumerate() {
            item.decode(node, &at.item(index, None), decoder);
        }
    }

    fn is_absent(&self) -> bool {
        self.is_empty()
    }

    fn restrict(&mut self, target: Spec, at: &At<'_>, findings: &mut Findings) {
        each_mut(self, at, |item, at| item.restrict(target, at, findings));
    }

    fn catalog(parent: &str, known: &mut Vec<KnownKey>) {
        T::catalog(parent, known);
    }
}

impl<T: Item> Field for Sequence<T> {
    fn decode(&mut self, node: &Element, at: &At<'_>, decoder: &mut Decoder) {
        self.0.decode(node, at, decoder);
    }

    fn is_absent(&self) -> bool {
        self.0.is_empty()
    }

    fn restrict(&mut self, target: Spec, at: &At<'_>, findings: &mut Findings) {
        self.0.restrict(target, at, findings);
    }

    fn catalog(parent: &str, known: &mut Vec<KnownKey>) {
        T::catalog(parent, known);
    }
}

pub fn restrict_field<T: Field>(field: &mut T, since: &[Spec], target: Spec, at: &At<'_>, findings: &mut Findings) {
    if target.has(since) {
        return field.restrict(target, at, findings);
    }
    if !field.is_inert() {
        let first = since.iter().find(|first| **first > target).map_or("", |first| first.short());
        findings
            .error(at, format!("spec {} has no such field; it came with {first}", target.short()))
            .code(Code::Untranslatable);
    }
    *field = T::default();
}

/// Declares models. A field reads `name: Type = "jsonKey"`, then, unless every spec has it, the
/// first spec of each major version that does: `[V2_4, V3_1]`.
macro_rules! objects {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty = $key:literal $([$($since:ident),+])?,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Default, PartialEq, Hash, serde::Serialize)]
        pub struct $name {$(
            #[serde(rename = $key, skip_serializing_if = "Field::is_absent")]
            pub $field: $type,
        )*}

        impl Field for $name {
            fn decode(&mut self, node: &Element, at: &At<'_>, decoder: &mut Decoder) {
                for entry in decoder.object(node, at) {
                    $(if entry.folds_to($key) {
                        if decoder.admits(entry, $key, &[$($(Spec::$since),+)?], at) {
                            self.$field.decode(&entry.node, &at.key($key), decoder);
                        }
                        continue;
                    })*
                    decoder.unknown(entry, at);
                }
            }

            fn is_absent(&self) -> bool {
                $(self.$field.is_absent())&&*
            }

            fn is_inert(&self) -> bool {
                $(self.$field.is_inert())&&*
            }

            fn restrict(&mut self, target: Spec, at: &At<'_>, findings: &mut Findings) {
                $(restrict_field(&mut self.$field, &[$($(Spec::$since),+)?], target, &at.key($key), findings);)*
            }

            fn catalog(parent: &str, known: &mut Vec<KnownKey>) {
                $(
                    known.push(KnownKey { parent: parent.into(), key: $key });
                    <$type>::catalog([parent, $key].join(".").trim_start_matches('.'), known);
                )*
            }
        }
    )*};
}

/// `objects!`, for models that also merge field by field.
macro_rules! merging_objects {
    ($($(#[$doc:meta])* $name:ident { $($field:ident: $type:ty = $key:literal $([$($since:ident),+])?,)* })*) => {$(
        objects! { $(#[$doc])* $name { $($field: $type = $key $([$($since),+])?,)* } }

        impl Merge for $name {
            fn merge(mut layers: Vec<Self>) -> Self {
                if layers.len() <= 1 {
                    return layers.pop().unwrap_or_default();
                }
                Self {$(
                    $field: if layers.iter().all(|layer| layer.$field.is_absent()) {
                        Default::default()
                    } else {
                        Merge::merge(layers.iter_mut().map(|layer| std::mem::take(&mut layer.$field)).collect())
                    },
                )*}
            }
        }
    )*};
}

/// Declares list items that one of their fields names and identifies.
macro_rules! named_items {
    ($($name:ident.$field:ident),* $(,)?) => {$(
        impl Item for $name {
            fn name(&self) -> Option<&Text> {
                Some(&self.$field)
            }
        }
    )*};
}

pub(super) use {merging_objects, named_items, objects};
