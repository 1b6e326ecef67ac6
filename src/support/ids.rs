//! Positions in lists, each kind with a type of its own so that mixing two does not compile.

pub trait Id: Copy + Eq {
    fn new(index: usize) -> Self;
    fn index(self) -> usize;

    /// The ids of a list of this length.
    #[inline]
    fn all(length: usize) -> impl DoubleEndedIterator<Item = Self> + Clone {
        (0..length).map(Self::new)
    }

    /// Each item with its id.
    #[inline]
    fn zip<T>(items: impl IntoIterator<Item = T>) -> impl Iterator<Item = (Self, T)> {
        (0..).map(Self::new).zip(items)
    }
}

impl Id for u32 {
    #[inline]
    fn new(index: usize) -> Self {
        index as Self
    }

    #[inline]
    fn index(self) -> usize {
        self as usize
    }
}

/// Declares a 32-bit [`Id`] that indexes vectors and slices.
macro_rules! id {
    ($(#[$meta:meta])* $name:ident) => {
        $(#[$meta])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        pub struct $name(pub u32);

        impl $crate::support::ids::Id for $name {
            #[inline]
            fn new(index: usize) -> Self {
                Self(index as u32)
            }

            #[inline]
            fn index(self) -> usize {
                self.0 as usize
            }
        }

        $crate::support::ids::id!($name indexes Vec<T>, [T]);
    };
    ($name:ident indexes $($list:ty),*) => {$(
        impl<T> std::ops::Index<$name> for $list {
            type Output = T;

            #[inline]
            fn index(&self, id: $name) -> &T {
                &self[id.0 as usize]
            }
        }

        impl<T> std::ops::IndexMut<$name> for $list {
            #[inline]
            fn index_mut(&mut self, id: $name) -> &mut T {
                &mut self[id.0 as usize]
            }
        }
    )*};
}

pub(crate) use id;
