//! Each property, on small queries.
