//! A record's headers as Kafka writes them.

use siding_core::Header;

/// Fills the start of `into`, and says how far. `None` if they are malformed or there are more.
#[inline]
pub(crate) fn headers<'a>(mut bytes: &'a [u8], into: &mut [Header<'a>]) -> Option<usize> {
    let count = length(&mut bytes)??;
    for header in into.get_mut(..count)? {
        *header = Header { name: field(&mut bytes)??, value: field(&mut bytes)? };
    }
    bytes.is_empty().then_some(count)
}

#[inline]
fn field<'a>(bytes: &mut &'a [u8]) -> Option<Option<&'a [u8]>> {
    length(bytes)?.map_or(Some(None), |len| bytes.split_off(..len).map(Some))
}

/// A zigzag varint. The inner `None` is -1, which means null.
#[inline]
fn length(bytes: &mut &[u8]) -> Option<Option<usize>> {
    let mut zigzag = 0;
    for shift in [0, 7, 14, 21] {
        let byte = bytes.split_off_first()?;
        zigzag |= usize::from(byte & 0x7f) << shift;
        if byte & 0x80 == 0 {
            return if zigzag & 1 == 0 { Some(Some(zigzag >> 1)) } else { (zigzag == 1).then_some(None) };
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_whole_list_that_fits_is_read() {
        let bytes = [b"\x06\x02a\x01\x00\x00\x02b\x80\x01".as_slice(), &[7; 64]].concat();
        let mut read = [Header::text("", ""); 3];
        assert_eq!(headers(&bytes, &mut read), Some(3));
        let expected = [(&b"a"[..], None), (b"", Some(&[][..])), (b"b", Some(&[7; 64]))];
        assert_eq!(read.map(|header| (header.name, header.value)), expected);
        assert_eq!(headers(&bytes, &mut read[..2]), None);
        assert!((0..bytes.len()).all(|cut| headers(&bytes[..cut], &mut read).is_none()));
    }
}
