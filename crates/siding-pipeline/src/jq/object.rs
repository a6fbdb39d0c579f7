//! Arrays and objects, which know how deep they are so that no value is too deep to drop or to write.

use std::rc::Rc;

use foldhash::HashMap;
use siding_core::diagnosis::MAX_DEPTH;

use super::budget;
use super::text::Text;
use super::value::Value;

/// Up to this many keys, a scan is faster than a hash.
const SCANNED_KEYS: usize = 24;

/// Records the depth of a new child. Removing one leaves the depth as it was: an upper bound is enough.
#[inline]
fn deepen(depth: &mut u8, child: &Value) {
    *depth = (*depth).max(child.depth());
    if usize::from(*depth) >= MAX_DEPTH + 16 {
        budget::stop("the program was stopped: it builds a value that is nested too deeply");
    }
}

#[derive(Clone, Debug, Default)]
pub struct Array {
    items: Vec<Value>,
    /// That of the deepest item.
    pub depth: u8,
}

impl Array {
    /// The array to change, copied first if it is shared.
    pub fn edit(this: &mut Rc<Self>) -> &mut Self {
        if Rc::strong_count(this) > 1 {
            budget::spend(this.len());
        }
        Rc::make_mut(this)
    }

    #[inline]
    pub fn push(&mut self, item: Value) {
        budget::spend(1);
        deepen(&mut self.depth, &item);
        self.items.push(item);
    }

    /// Leaves null in its place.
    pub fn take(&mut self, at: usize) -> Value {
        std::mem::take(&mut self.items[at])
    }

    /// Pads with nulls when `at` lies past the end.
    pub fn set(&mut self, at: usize, item: Value) {
        if at >= self.items.len() {
            budget::spend(at - self.items.len());
            self.items.resize(at + 1, Value::Null);
        }
        deepen(&mut self.depth, &item);
        self.items[at] = item;
    }

    pub fn remove(&mut self, at: usize) {
        budget::spend_bytes(self.items.len() - at);
        self.items.remove(at);
    }

    pub fn into_items(mut this: Rc<Self>) -> Vec<Value> {
        budget::spend(this.len());
        std::mem::take(&mut Rc::make_mut(&mut this).items)
    }
}

impl std::ops::Deref for Array {
    type Target = [Value];

    fn deref(&self) -> &[Value] {
        &self.items
    }
}

/// Keys keep the order in which they were first given.
#[derive(Clone, Debug, Default)]
pub struct Object {
    entries: Vec<(Text, Value)>,
    /// Empty while there are few keys.
    places: Option<HashMap<Text, usize>>,
    /// That of the deepest value.
    pub depth: u8,
}

impl Object {
    pub fn with_capacity(keys: usize) -> Self {
        Self { entries: Vec::with_capacity(keys), places: None, depth: 0 }
    }

    /// The object to change, copied first if it is shared.
    pub fn edit(this: &mut Rc<Self>) -> &mut Self {
        if Rc::strong_count(this) > 1 {
            budget::spend(2 * this.len());
        }
        Rc::make_mut(this)
    }

    #[inline]
    fn place(&self, key: &[u8]) -> Option<usize> {
        budget::spend_bytes(key.len());
        match &self.places {
            Some(places) => places.get(key).copied(),
            None => self.entries.iter().position(|(name, _)| **name == *key),
        }
    }

    pub fn field(&self, key: &[u8]) -> Option<&Value> {
        self.place(key).map(|at| &self.entries[at].1)
    }

    /// Leaves null in its place.
    pub fn take(&mut self, key: &[u8]) -> Option<Value> {
        self.place(key).map(|at| std::mem::take(&mut self.entries[at].1))
    }

    #[inline]
    pub fn insert(&mut self, key: Text, value: Value) {
        deepen(&mut self.depth, &value);
        if let Some(at) = self.place(&key) {
            self.entries[at].1 = value;
            return;
        }
        if let Some(places) = &mut self.places {
            places.insert(key.clone(), self.entries.len());
        }
        self.entries.push((key, value));
        if self.places.is_none() && self.entries.len() > SCANNED_KEYS {
            self.places = Some(self.entries.iter().enumerate().map(|(at, (key, _))| (key.clone(), at)).collect());
        }
    }

    pub fn remove(&mut self, key: &[u8]) {
        let Some(removed) = self.place(key) else { return };
        budget::spend(self.entries.len() / 4);
        self.entries.remove(removed);
        if let Some(places) = &mut self.places {
            places.remove(key);
            places.values_mut().filter(|at| **at > removed).for_each(|at| *at -= 1);
        }
    }

    pub fn into_entries(mut this: Rc<Self>) -> Vec<(Text, Value)> {
        Self::edit(&mut this);
        Rc::unwrap_or_clone(this).entries
    }
}

impl std::ops::Deref for Object {
    type Target = [(Text, Value)];

    fn deref(&self) -> &[(Text, Value)] {
        &self.entries
    }
}

impl FromIterator<(Text, Value)> for Object {
    fn from_iter<I: IntoIterator<Item = (Text, Value)>>(entries: I) -> Self {
        let mut object = Self::default();
        entries.into_iter().for_each(|(key, value)| object.insert(key, value));
        object
    }
}
