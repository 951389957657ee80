//! A real-time I/O scheduler.
