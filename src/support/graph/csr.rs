//! Many short lists of numbers in two allocations.

#[derive(Default)]
pub struct Lists {
    /// Where each list starts and ends.
    spans: Vec<(u32, u32)>,
    items: Vec<u32>,
}

impl Lists {
    pub fn with_capacity(lists: usize, items: usize) -> Self {
        Self {
            spans: Vec::with_capacity(lists),
            items: Vec::with_capacity(items),
        }
    }

    pub fn clear(&mut self) {
        self.spans.clear();
        self.items.clear();
    }

    /// Adds the list of what `append` appends.
    #[inline]
    pub fn push_with(&mut self, append: impl FnOnce(&mut Vec<u32>)) -> &mut [u32] {
        let start = self.items.len();
        append(&mut self.items);
        self.spans.push((start as u32, self.items.len() as u32));
        &mut self.items[start..]
    }

    #[inline]
    pub fn push(&mut self, items: impl IntoIterator<Item = u32>) -> &mut [u32] {
        self.push_with(|all| all.extend(items))
    }

    #[inline]
    pub fn of(&self, list: u32) -> &[u32] {
        let (start, end) = self.spans[list as usize];
        &self.items[start as usize..end as usize]
    }

    /// The items of all lists.
    pub fn all(&self) -> &[u32] {
        &self.items
    }
}
