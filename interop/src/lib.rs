//! Tests onbeat against the real crates that it works with. They are a package of their own, so that
//! onbeat's other tests need neither these crates nor a C compiler.

/// Has the tests compile and run the code in the manual's page.
#[cfg(doctest)]
#[doc = include_str!("../../docs/libraries.md")]
mod manual {}
