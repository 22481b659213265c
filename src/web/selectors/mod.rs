//! Finding selectors for `scrape`: for a page that nobody has scraped yet, and for one that has been redesigned.

mod css;
mod groups;
mod kind;
mod look;
mod names;
mod naming;
mod nearest;
mod next;
mod outline;
mod portrait;
mod review;
mod search;
mod state;
pub mod suggest;
mod wanted;

pub use portrait::Portrait;
pub use review::{Change, Part, Review, Shift, review};
