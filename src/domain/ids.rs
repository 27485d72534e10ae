//! Names for gateways, requests and passes.

use std::fmt;
use std::sync::Arc;

/// One run of one gateway: a restart gets a new id.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct NodeId(u64);

impl NodeId {
    pub fn random() -> Self {
        Self(fastrand::u64(..))
    }
}

impl fmt::Display for NodeId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:016x}", self.0)
    }
}

/// Ties a request's log lines together. Unique, but not secret.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RequestId(u128);

impl RequestId {
    pub fn random() -> Self {
        Self(fastrand::u128(..))
    }

    pub fn hex(self) -> [u8; 32] {
        let mut digits = [b'0'; 32];
        // Fails only when the lengths disagree.
        let _ = hex::encode_to_slice(self.0.to_be_bytes(), &mut digits);
        digits
    }
}

impl fmt::Display for RequestId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{:032x}", self.0)
    }
}

/// Names a fan's slot in a room. The room writes and reads it; the ledger only keeps it beside a hold,
/// so that a payment arriving by webhook can free the slot.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct PassRef(pub Arc<str>);
