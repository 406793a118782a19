//! The test network, the mock provider and the end-to-end tests.
