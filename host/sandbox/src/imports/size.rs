//! The fuel for copying a function's arguments out of the guest.

use wasmtime::component::Resource;

use super::bindings::wit;

/// What a string or a list costs besides its contents: an allocation.
const ALLOCATION: usize = 64;

/// An argument of an imported function.
pub trait Size {
    /// The fuel that passing the argument costs.
    fn size(&self) -> usize;
}

macro_rules! plain {
    ($($type:ty),*) => {
        $(impl Size for $type {
            fn size(&self) -> usize {
                size_of::<Self>()
            }
        })*
    };
}
plain!((), bool, u8, u32, u64, i64, wit::AffinityKind);

macro_rules! tuple {
    ($($member:ident $index:tt),*) => {
        impl<$($member: Size),*> Size for ($($member,)*) {
            fn size(&self) -> usize {
                [$(self.$index.size()),*].iter().sum()
            }
        }
    };
}
tuple!(A 0);
tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);
tuple!(A 0, B 1, C 2, D 3, E 4);

impl<T> Size for Resource<T> {
    fn size(&self) -> usize {
        16
    }
}

impl Size for String {
    fn size(&self) -> usize {
        ALLOCATION + self.len()
    }
}

impl<T: Size> Size for Vec<T> {
    fn size(&self) -> usize {
        ALLOCATION + self.iter().map(T::size).sum::<usize>()
    }
}

impl<T: Size> Size for Option<T> {
    fn size(&self) -> usize {
        self.as_ref().map_or(1, T::size)
    }
}

impl Size for wit::Requirement {
    fn size(&self) -> usize {
        self.key.size() + self.operator.size() + self.values.size()
    }
}

impl Size for wit::ObjectName {
    fn size(&self) -> usize {
        self.namespace.size() + self.name.size()
    }
}

impl Size for wit::TextColumn {
    fn size(&self) -> usize {
        self.values.size() + self.index.size()
    }
}
