//! The `--inject` option, which a build without fault injection refuses.

std::cfg_select! {
    feature = "inject" => {
        pub use tercet::inject::Fault;
    }
    _ => {
        /// No text parses as one.
        #[derive(Clone)]
        pub enum Fault {}

        impl std::str::FromStr for Fault {
            type Err = tercet::Error;

            fn from_str(_: &str) -> tercet::Result<Self> {
                Err(tercet::dynamic::faults::no_injection())
            }
        }
    }
}
