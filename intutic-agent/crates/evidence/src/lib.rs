//! The event log, reconciliation, signing and verifying.
