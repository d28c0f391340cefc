//! Queries, a feed and a web console over the audit trail.
