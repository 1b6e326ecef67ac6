//! Declares the kinds of finding of one analysis, each with its name and how grave it is.

macro_rules! codes {
    (
        $(#[$meta:meta])* fn $method:ident -> $grades:ident;
        $(#[doc = $doc:literal] $variant:ident = $name:literal, $grade:ident;)*
    ) => {
        /// The kind of a finding. Its name is stable.
        #[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[non_exhaustive]
        pub enum Code {
            $(#[doc = $doc] $variant,)*
        }

        impl Code {
            /// Every code.
            pub const ALL: &[Self] = &[$(Self::$variant),*];

            /// The name used in reports and on the command line.
            pub fn as_str(self) -> &'static str {
                match self {
                    $(Self::$variant => $name,)*
                }
            }

            /// What it means, in one sentence.
            pub fn synopsis(self) -> &'static str {
                match self {
                    $(Self::$variant => $doc.trim_ascii(),)*
                }
            }

            $(#[$meta])*
            pub fn $method(self) -> $grades {
                match self {
                    $(Self::$variant => $grades::$grade,)*
                }
            }
        }
    };
}

pub(crate) use codes;
