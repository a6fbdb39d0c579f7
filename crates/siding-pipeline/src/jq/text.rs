//! Strings that share the buffer they were cut from.

use std::hash::{Hash, Hasher};
use std::ops::{Deref, Range};
use std::rc::Rc;

use super::budget;

/// Usually UTF-8. A record's key or header need not be, and keeps its bytes for `@base64` and `@uri`.
#[derive(Clone, Debug)]
pub struct Text {
    buffer: Rc<Vec<u8>>,
    start: u32,
    end: u32,
}

impl Text {
    pub fn slice(&self, range: Range<usize>) -> Self {
        let start = self.start as usize;
        Self { buffer: self.buffer.clone(), start: (start + range.start) as u32, end: (start + range.end) as u32 }
    }

    /// `part` without a copy if it lies within this text, and copied otherwise.
    #[inline]
    pub fn share(&self, part: &[u8]) -> Self {
        match part.as_ptr().addr().checked_sub(self.as_ptr().addr()) {
            Some(start) if start + part.len() <= self.len() => self.slice(start..start + part.len()),
            _ => part.into(),
        }
    }

    /// Appends in place when nothing else shares the buffer, so that joining many parts takes linear time.
    pub fn append(mut self, tail: &[u8]) -> Self {
        match Rc::get_mut(&mut self.buffer) {
            Some(buffer) => {
                budget::spend_bytes(tail.len());
                buffer.truncate(self.end as usize);
                buffer.extend_from_slice(tail);
                self.end = length(buffer);
                self
            }
            None => [&self, tail].concat().into(),
        }
    }

    /// Where each character starts.
    pub fn char_starts(&self) -> impl Iterator<Item = usize> {
        budget::spend_bytes(self.len());
        self.iter().enumerate().filter(|&(_, byte)| byte & 0xc0 != 0x80).map(|(at, _)| at)
    }
}

fn length(buffer: &[u8]) -> u32 {
    u32::try_from(buffer.len()).unwrap_or_else(|_| budget::stop("the program was stopped: a string is too long"))
}

impl From<Vec<u8>> for Text {
    fn from(buffer: Vec<u8>) -> Self {
        budget::spend_bytes(buffer.len());
        Self { start: 0, end: length(&buffer), buffer: Rc::new(buffer) }
    }
}

impl From<&[u8]> for Text {
    fn from(bytes: &[u8]) -> Self {
        bytes.to_vec().into()
    }
}

impl Deref for Text {
    type Target = [u8];

    #[inline]
    fn deref(&self) -> &[u8] {
        &self.buffer[self.start as usize..self.end as usize]
    }
}

impl PartialEq for Text {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}

impl Eq for Text {}

impl Hash for Text {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (**self).hash(state);
    }
}

impl std::borrow::Borrow<[u8]> for Text {
    fn borrow(&self) -> &[u8] {
        self
    }
}
