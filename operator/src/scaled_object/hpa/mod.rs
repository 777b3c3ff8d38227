//! The object's HPA: `sync` writes it when it differs from what is `wanted`, as far as the `index` can tell.

mod fingerprint;
mod index;
mod sync;
mod view;
mod wanted;

pub use self::{
    index::{HpaHealth, Hpas, controller},
    wanted::wanted,
};
