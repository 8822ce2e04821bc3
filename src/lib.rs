#![allow(missing_docs)]
pub mod change;
pub mod document;
pub mod ignition;
pub mod manifest;
pub mod refusal;
pub mod render;
pub mod resource;
