//! Secret and PII scanning.
