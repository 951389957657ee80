//! What the ends of both bounded channels share.

/// Implements the common methods of a channel's end, which is a tuple struct around a pointer to the
/// channel. That has methods of the same names, and `add_sender` and `add_receiver`.
macro_rules! channel_end {
    ($name:ident, $add:ident, len: $len:literal, is_empty: $is_empty:literal) => {
        impl<T> $name<T> {
            /// Closes the channel for all senders. Receivers still get what it holds.
            pub fn close(&self) {
                self.0.close();
            }

            /// Whether the channel is closed.
            pub fn is_closed(&self) -> bool {
                self.0.is_closed()
            }

            #[doc = $len]
            pub fn len(&self) -> usize {
                self.0.len()
            }

            #[doc = $is_empty]
            pub fn is_empty(&self) -> bool {
                self.len() == 0
            }

            /// How many messages it can hold.
            #[doc(alias = "max_capacity")]
            pub fn capacity(&self) -> usize {
                self.0.capacity()
            }
        }

        impl<T> Clone for $name<T> {
            fn clone(&self) -> Self {
                self.0.$add();
                Self(self.0.clone())
            }
        }

        impl<T> std::fmt::Debug for $name<T> {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.debug_struct(stringify!($name))
                    .field("len", &self.len())
                    .field("is_closed", &self.is_closed())
                    .finish()
            }
        }
    };
    ($($docs:tt)*) => {
        channel_end!(Sender, add_sender, $($docs)*);
        channel_end!(Receiver, add_receiver, $($docs)*);
    };
}
pub(super) use channel_end;
