//! What the ends of both bounded channels share.

/// Implements `Debug` for ends that have `len` and `is_closed`.
macro_rules! debug_ends {
    ($($name:ident),*) => {$(
        impl<T> std::fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("len", &self.len())
                    .field("is_closed", &self.is_closed())
                    .finish()
            }
        }
    )*};
}
pub(super) use debug_ends;
