//! Admission: checks a sequence, and binds it to the values that its buffers hold now.
//!
//! A vote cannot catch a wrong argument, since every lane would agree on the wrong answer. A
//! sequence that is refused changes nothing, and gets no number and no record.
//!
//! | File | Job |
//! |---|---|
//! | `bind` | Makes a `Launch` of a sequence that passes |
//! | `check` | Checks the sequence, its ranges and its arguments |
//! | `layouts` | Checks the structs and shapes of arguments |
//! | `members` | Compares two structs member by member |

mod bind;
mod check;
mod layouts;
mod members;

pub(crate) use bind::{Admission, Placement};
