//! A part of a value that is seldom there.

use std::mem::ManuallyDrop;
use std::ops::{Deref, DerefMut};

/// Dropping a plain `Option<Box<T>>` is a call even when it is `None`, which every OpenCL call would pay for.
pub struct Seldom<T>(ManuallyDrop<Option<Box<T>>>);

impl<T> Default for Seldom<T> {
    fn default() -> Self {
        Seldom(ManuallyDrop::new(None))
    }
}

impl<T: Default> Seldom<T> {
    #[inline]
    pub fn get_or_make(&mut self) -> &mut T {
        #[cold]
        #[inline(never)]
        fn make<T: Default>() -> Box<T> {
            Box::default()
        }
        self.0.get_or_insert_with(make)
    }
}

impl<T> Deref for Seldom<T> {
    type Target = Option<Box<T>>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T> DerefMut for Seldom<T> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<T> Drop for Seldom<T> {
    #[inline]
    fn drop(&mut self) {
        #[cold]
        #[inline(never)]
        fn free<T>(_: Box<T>) {}
        if let Some(part) = self.0.take() {
            free(part);
        }
    }
}
