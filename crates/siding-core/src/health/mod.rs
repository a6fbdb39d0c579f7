//! Facts about a cluster in, findings and alerts out.
