//! Ways to see inside a graph and its plan. Nothing here changes what runs.

mod barrier;
mod critical;
mod dot;
mod edges;
mod listing;
mod names;
mod order;

pub use critical::{Place, critical_path};
pub use names::Path;
pub(crate) use order::Order;
