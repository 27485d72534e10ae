//! The ledger's scripts, typed.

mod hold;

pub use hold::{Hold, HoldId, HoldState, Line, Touched};
