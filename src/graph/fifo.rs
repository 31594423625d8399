//! A queue that moves an item in or out in a handful of instructions, which `VecDeque` does not.

#[derive(Default)]
pub struct Fifo<T> {
    /// A ring whose length is a power of two.
    items: Box<[T]>,
    popped: usize,
    len: usize,
}

impl<T: Copy + Default> Fifo<T> {
    #[inline(always)]
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.len).map(|nth| &self.items[self.popped.wrapping_add(nth) & (self.items.len() - 1)])
    }

    #[inline(always)]
    pub fn pop(&mut self) -> Option<&T> {
        self.len = self.len.checked_sub(1)?;
        let oldest = self.popped & self.items.len().wrapping_sub(1);
        self.popped = self.popped.wrapping_add(1);
        Some(&self.items[oldest])
    }

    #[inline(always)]
    pub fn push(&mut self, item: T) {
        if self.len == self.items.len() {
            self.grow();
        }
        self.items[self.popped.wrapping_add(self.len) & self.items.len().wrapping_sub(1)] = item;
        self.len += 1;
    }

    #[cold]
    fn grow(&mut self) {
        let items = self.iter().copied().chain(std::iter::repeat(T::default()));
        (self.items, self.popped) = (items.take((2 * self.len).max(4)).collect(), 0);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use std::collections::VecDeque;

    proptest! {
        #[test]
        fn behaves_as_a_deque(steps in prop::collection::vec(prop::option::weighted(0.6, any::<u8>()), 0..300)) {
            let (mut fifo, mut deque) = (Fifo::default(), VecDeque::new());
            for step in steps {
                match step {
                    Some(item) => {
                        fifo.push(item);
                        deque.push_back(item);
                    }
                    None => prop_assert_eq!(fifo.pop().copied(), deque.pop_front()),
                }
                prop_assert!(fifo.len() == deque.len() && fifo.iter().eq(&deque));
            }
        }
    }
}
