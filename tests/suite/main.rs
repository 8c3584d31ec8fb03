//! The whole suite as one binary: it links once, shares its devices, and can be copied alone to
//! another machine.
//!
//! Each case runs on both back ends with the optimiser on and off. A message from Vulkan's
//! validation layer fails it, and so does a plan that the [`checker`] finds fault with.

mod checker;
mod harness;
mod ops;
mod user;

mod bounds;
mod buffers;
mod control_flow;
mod copies;
mod deadlocks;
mod device;
mod drawings;
mod drops;
mod failure_model;
mod failure_propagation;
mod fallbacks;
mod faults;
mod fuzz;
mod host_tasks;
mod kernels;
mod lifetimes;
mod limits;
mod listings;
mod local_memory;
mod memory_bounds;
mod memory_use;
mod misuse;
mod optimizer;
mod ordering;
mod profiles;
mod queues;
mod random;
mod reductions;
mod relays;
mod safety_net;
mod shader_constants;
mod shader_differential;
mod shader_errors;
mod shader_fusion;
mod shader_images;
mod shader_kernels;
mod shader_sources;
mod shader_synchronization;
mod shader_text;
mod sharing;
mod software_device;
mod spans;
mod subgraphs;
mod subgroups;
mod textures;
mod transfers;
mod transients;
mod updates;
mod waiting;
