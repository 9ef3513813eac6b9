//! The memories that functions can be given pointers to.

use tercet_policies::named_enum;

named_enum! {
    /// Where the buffers lie that a function is given.
    pub enum AddressSpace {
        /// In the host's memory.
        Host = "host",
        /// On an NVIDIA GPU.
        Cuda = "cuda",
    }
}
