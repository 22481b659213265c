//! Flows run through the real binary: control flow, and the rules of "never twice, never lost".

mod control;
mod effects;
mod fallbacks;
mod generated;
mod items;
mod memory;
mod once;
mod pauses;
mod resume;
mod secrets;
mod store;
